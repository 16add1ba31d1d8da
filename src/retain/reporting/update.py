"""What a fit or an update measured."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from retain.reporting.text import align

Metrics = dict[str, float]

_TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced",
    "log_loss": "log loss",
    "auc": "AUC",
    "average_precision": "avg precision",
    "rmse": "RMSE",
    "mae": "MAE",
    "bias": "bias",
}
_SKEWED_SHARE = 0.8
_MODELS = {"before": "old model", "after": "this model", "constant": "constant"}


@dataclass(frozen=True)
class Scores:
    """Accuracy as a fraction, or RMSE in the target's units. A fit has no `before`."""

    before: float | None
    after: float
    rows: int


@dataclass(frozen=True)
class Report:
    """What a fit or an update measured. Print it to read it. What was not measured is None.

    `metrics` holds every score behind `held_out` and `check`, such as
    `metrics["held_out"]["after"]["log_loss"]`, for "before", "after" and "constant".

    `agreement` compares the new model with the old on fresh samples of the old sketch: the share
    that get the same class, or for regression the R² of the new values against the old. It is not
    accuracy, since the models differ most where the old one was unsure or wrong.
    """

    metric: str  # "accuracy" or "rmse"
    strategy: str | None  # its name; None for a fit
    new_rows: int  # how many it learned now
    old_rows: int | None  # how many it had learned before
    held_out: Scores | None  # `metric` on held-out new rows, as .before, .after and .rows
    check: Scores | None  # the same on the old rows given as `check`
    agreement: float | None  # see above
    sketch_bytes: int  # the new sketch's size
    seconds: float  # of training and scoring
    notes: list[str] = field(default_factory=list)  # the most important first
    metrics: dict[str, dict[str, Metrics]] = field(default_factory=dict)  # see above
    chosen: dict[str, float] = field(default_factory=dict)  # settings that held-out rows chose
    guarantee: str | None = None  # of the sketch's privacy

    def as_dict(self) -> dict[str, Any]:
        """The report in JSON's types."""
        return asdict(self)

    def __str__(self) -> str:
        lines = [self._headline(), f"  new data: {self._scores(self.held_out, 'held-out')}"]
        lines += self._table("held_out")
        if self.strategy and (self.check or self.agreement is None):
            lines += [f"  old data: {self._scores(self.check, 'checked')}", *self._table("check")]
        if self.agreement is not None:
            value = f"R² {self.agreement:.3f}" if self.metric == "rmse" else f"{self.agreement:.1%}"
            lines.append(f"  agreement with the old model on fresh samples: {value}")
        if self.chosen:
            chosen = (f"{k.replace('_', ' ')} {_number(v, 2)}" for k, v in self.chosen.items())
            lines.append(f"  chosen on held-out rows: {', '.join(chosen)}")
        guarantee = f"; {self.guarantee}" if self.guarantee else ""
        lines.append(f"  sketch for the next update: {self.sketch_bytes:,} bytes{guarantee}")
        return "\n".join([*lines, *(f"  note: {note}" for note in dict.fromkeys(self.notes))])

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

    def _table(self, rows: str) -> list[str]:
        return format_metrics(self.metrics[rows]) if rows in self.metrics else []


def format_score(metric: str, value: float) -> str:
    if metric.endswith("accuracy"):
        return f"{value:.1%}"
    return _number(value, 4) if metric in ("rmse", "mae", "bias") else f"{value:.3f}"


def format_metrics(metrics: Mapping[str, Metrics]) -> list[str]:
    """The lines of a table, with a row for each of "before", "after" and "constant"."""
    names = [name for name in _TITLES if name in metrics["after"]]
    rows = [["", *(_TITLES[name] for name in names)]]
    for model, scores in metrics.items():
        rows.append([_MODELS[model], *(format_score(name, scores[name]) for name in names)])
    return [f"    {line}" for line in align(rows).splitlines()]


def skew_note(metrics: Mapping[str, Metrics]) -> str | None:
    """For rows on which always naming the commonest class would look good."""
    if not _SKEWED_SHARE < metrics["constant"].get("accuracy", 0) < 1:
        return None
    figures = f"{metrics['after']['balanced_accuracy']:.1%}"
    if "before" in metrics:
        figures = f"{metrics['before']['balanced_accuracy']:.1%} before, {figures} after"
    return f"one class has most of the rows; the mean accuracy over classes is {figures}"


def _number(value: float, digits: int) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"
