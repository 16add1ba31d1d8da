"""What a fit or an update measured."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Scores:
    """Accuracy as a fraction, or RMSE in the target's units. A fit has no `before`."""

    before: float | None
    after: float
    rows: int


@dataclass(frozen=True)
class Report:
    """Whatever was not measured is None.

    `agreement` compares the new model with the old on fresh samples of the old sketch: the share
    that get the same class, or for regression the R² of the new values against the old. It is not
    accuracy, since the models differ most where the old one was unsure or wrong.
    """

    metric: str
    strategy: str | None  # None for a fit
    new_rows: int
    old_rows: int | None
    held_out: Scores | None
    check: Scores | None
    agreement: float | None
    sketch_bytes: int
    seconds: float
    notes: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [self._headline(), f"  new data: {self._scores(self.held_out, 'held-out')}"]
        if self.strategy and (self.check or self.agreement is None):
            lines.append(f"  old data: {self._scores(self.check, 'checked')}")
        if self.agreement is not None:
            value = f"R² {self.agreement:.3f}" if self.metric == "rmse" else f"{self.agreement:.1%}"
            lines.append(f"  agreement with the old model on fresh samples: {value}")
        lines.append(f"  sketch for the next update: {self.sketch_bytes:,} bytes")
        return "\n".join([*lines, *(f"  note: {note}" for note in self.notes)])

    def _headline(self) -> str:
        took = (
            f"{self.new_rows:,} {'row' if self.new_rows == 1 else 'rows'} in {self.seconds:.1f} s"
        )
        if self.strategy is None:
            return f"Fitted to {took}"
        before = "an unknown number" if self.old_rows is None else f"{self.old_rows:,}"
        return f"Updated by {self.strategy} with {took}, on top of {before}"

    def _scores(self, scores: Scores | None, kind: str) -> str:
        if scores is None:
            return f"unknown, with no {kind} rows"
        after = format_score(self.metric, scores.after)
        if scores.before is not None:
            after = f"{format_score(self.metric, scores.before)} before, {after} after,"
        return f"{self.metric} {after} on {scores.rows:,} {kind} rows"


def format_score(metric: str, value: float) -> str:
    return f"{value:.1%}" if metric == "accuracy" else f"{value:.4g}"
