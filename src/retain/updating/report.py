"""Scoring a fit or an update beside the old model, and refusing a bad one."""

import time
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from retain.core.rows import Rows, hold_out
from retain.reporting.update import Metrics, Report, Scores, skew_note
from retain.updating import verdict
from retain.updating.metrics import Comparison, headline, truth_of
from retain.updating.training import Start, Trained

_MOST_SCREENED = 20_000
_MOST_SCREENED_OUTPUTS = 2**20
AGREEMENT_SAMPLES = 2048
_FLAT = 1e-6


@dataclass
class Judge:
    """Follows one fit or update of `rows`. Without `force`, it refuses a bad update."""

    old: Start | None  # a copy that is not trained; None in a fit
    rows: Rows
    seed: int
    force: bool
    retires_columns: bool = False  # so the old model is scored without inputs that it needs
    old_check: Tensor | None = None  # the check rows' inputs with those columns
    began: float = field(default_factory=time.perf_counter)
    held_out: Comparison | None = None
    objection: str | None = None  # why it would be refused without `force`
    notes: list[str] = field(default_factory=list)

    def compare(self, model: Start, rows: Rows, old_inputs: Tensor | None = None) -> Comparison:
        old_inputs = rows.inputs if old_inputs is None else old_inputs
        before = self._old_predictions(old_inputs) if self.old else None
        classes = self._classes_after() if self.old else None
        truth = truth_of(rows.targets, model.decode)
        return Comparison(before, model.predictions(rows.inputs, classes), truth)

    def try_out(
        self, trial: Start, held_out: Rows, is_tuned: bool = False, overruled: bool = False
    ) -> None:
        """Score a trial on rows that it never saw."""
        self.held_out = self.compare(trial, held_out)
        if self.old:
            most = min(_MOST_SCREENED, _MOST_SCREENED_OUTPUTS // trial.objective.outputs)
            rows = self.rows[hold_out(len(self.rows), max(most, 5000), self.seed)]
            before, truth = self._old_predictions(rows.inputs), truth_of(rows.targets, trial.decode)
            self.notes = verdict.objections(self.held_out, before, truth, self.force, is_tuned)
            self.objection = next(iter(self.notes), None)
            if not self.notes and (overruled or not self.retires_columns):
                self.notes = verdict.on_contradiction(self.held_out, overruled)
        self.notes += verdict.on_new_rows(self.held_out)

    def old_model_misses(self) -> bool:
        assert self.old
        truth = truth_of(self.rows.targets, self.old.decode)
        return verdict.clearly_misses(self._old_predictions(self.rows.inputs), truth)

    def report(
        self, model: Start, trained: Trained, strategy: str | None, check: Rows | None
    ) -> Report:
        checked = None if check is None else self.compare(model, check, self.old_check)
        metrics, scores = summaries(self.held_out, checked)
        history, sketch = model.history, trained.history.sketch
        assert sketch is not None
        notes = [*self.notes, *verdict.on_old_rows(checked), *trained.notes]
        return Report(
            model.objective.metric,
            strategy,
            len(self.rows),
            history.rows if history else 0,
            scores.get("held_out"),
            scores.get("check"),
            self._agreement(model),
            sketch.nbytes,
            time.perf_counter() - self.began,
            [*notes, *_history_notes(model), *_skew_notes(metrics)],
            metrics,
            guarantee=sketch.guarantee,
        )

    def _old_predictions(self, inputs: Tensor) -> np.ndarray:
        assert self.old and self.old.history
        return self.old.predictions(inputs, self.old.history.classes)

    def _classes_after(self) -> list[int] | None:
        assert self.old and self.old.history
        old = self.old.history.classes
        return None if old is None else [*old, *self.rows.targets.unique().tolist()]

    def _agreement(self, model: Start) -> float | None:
        """Inferred inputs would not do: they are a guess, and the update trained on it."""
        if model.sketch is None:
            return None
        inputs = model.sketch.sample(AGREEMENT_SAMPLES, self.seed).cpu()
        truth = truth_of(self.rows.targets, model.decode)
        return agreement(self._old_predictions(inputs), model.predictions(inputs), truth)


def summaries(
    held_out: Comparison | None, check: Comparison | None
) -> tuple[dict[str, dict[str, Metrics]], dict[str, Scores]]:
    """A report's `metrics`, and its `held_out` and `check` by name."""
    scored = {name: rows for name, rows in (("held_out", held_out), ("check", check)) if rows}
    metrics = {name: rows.metrics() for name, rows in scored.items()}
    return metrics, {name: headline(metrics[name], len(scored[name].truth)) for name in scored}


def agreement(old: np.ndarray, new: np.ndarray, truth: np.ndarray) -> float | None:
    """The share of like classes, or the R² of new values against old. `truth` gives the scale."""
    if truth.dtype.kind != "f":
        return float((old.argmax(1) == new.argmax(1)).mean())
    variance = float(old.var(0).mean())
    if variance <= _FLAT * float(truth.var(0).mean()):
        return None  # R² against a constant means nothing
    return 1 - float(np.square(old - new).mean()) / variance


def _skew_notes(metrics: dict[str, dict[str, Metrics]]) -> list[str]:
    """One note, however many sets of rows it is true of."""
    data = {"check": "old", "held_out": "new"}
    notes = ((data[rows], skew_note(metrics[rows])) for rows in data if rows in metrics)
    return [f"in the {name} data, {note}" for name, note in notes if note][:1]


def _history_notes(start: Start) -> list[str]:
    if start.history and start.history.rows is None:
        alike = "every class weighs" if start.objective.classes else "old and new weigh"
        return [f"the number of old rows is unknown, so {alike} alike"]
    classes = start.history.classes if start.history else None
    if classes is None or start.sketch is None or not start.sketch.labelled:
        return []
    lacking = len(set(classes) - set(start.sketch.classes))
    note = f"the sketch lacks {lacking} of the old classes, and agreement does not cover them"
    return [note] if lacking else []
