"""X3 from the old network and the new rows alone: the first paper's open problem."""

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from retain.core.checks import Share, checked
from retain.core.networks import frozen_copy
from retain.core.rows import Rows, draw_evenly
from retain.core.task import Task
from retain.core.terms import Term
from retain.samplers.base import Sampler
from retain.samplers.inference.doubt import Doubt
from retain.samplers.inference.inversion import Surroundings, invert
from retain.samplers.inference.nearness import Nearness

_INVERSIONS = 4096
_SETTLING_ROWS = 4096
_FLOOR = 0.2  # of the ridge
_NEW_ROW_SHARE = 0.3
_PEAK_SHARE = 0.25
_ROWS_PER_PEAK = 32


class Inferred(Sampler):
    """Climbs N1's outputs from the surroundings of the new inputs, and keeps nothing.

    In a run that splits the classes, the loss is `Nearness` from the first task on, and `ridge`
    is the variance that it adds to each class's. Any other network trains on the usual loss, and
    `doubt` is the share of the new classes' rows that `Doubt` may leave to absent old classes.
    """

    @checked
    def __init__(self, doubt: Share = 0.14, ridge: PositiveFloat = 0.1) -> None:
        super().__init__()
        self.doubted_share, self.ridge = doubt, ridge
        self.inversions: Tensor | None = None
        self.nearness: Nearness | None = None
        self.doubt: Doubt | None = None

    @property
    def uses_share(self) -> bool:
        return self.nearness is None

    def begin_first_task(self, task: Task) -> None:
        self._study_new_rows(task)

    def begin_task(self, task: Task) -> None:
        self.protect(task, task.old_classes)

    def protect(self, task: Task, classes: Tensor | None) -> None:
        """Begin a task in which these old classes need inferred inputs."""
        self._study_new_rows(task)
        known, new = task.old_classes, task.new_classes
        if classes is None or known is None or new is None or task.objective.is_thresholded:
            return
        assert task.old_model is not None
        labels = classes.nonzero()[:, 0]
        directions = task.objective.encode(labels[draw_evenly(len(labels), _INVERSIONS)])
        if not self.nearness and known.sum() > 1:  # only the outputs' differences have a meaning
            directions = (directions - directions[:, known].mean(1, keepdim=True)) * known
        self.inversions = self._invert(task.old_model, directions)
        absent = classes & ~new
        competing = task.heads is None and absent.any() and (new & ~known).any()
        if competing and self.doubted_share and not self.nearness:
            self.doubt = Doubt(task, absent, self.doubted_share)

    def default_share(self, task: Task, inferred_part: float = 1.0) -> float:
        """Inferred inputs overlap a new class's rows, so they must not outweigh the new rows.

        `inferred_part` is the share of the drawn inputs that are inferred.
        """
        new, old = task.new_classes, task.old_classes
        if new is None or old is None or not (new & ~old).any():
            return task.old_share
        return min(task.old_share, 1 / (1 + inferred_part))

    def draw(self, task: Task, batch: Rows) -> Tensor:
        """Points on the way from an anchor to the surroundings, most of them near the anchor."""
        around = self.surroundings.sample(len(batch))
        if self.inversions is None and not self.nearness:
            return around
        return self._anchors(task, batch).lerp(around, _random_column(around).square())

    def first_terms(self, task: Task, batch: Rows) -> list[Term]:
        if self.nearness:
            return self.nearness.terms(task, batch, self.draw(task, batch))
        return super().first_terms(task, batch)

    def terms(self, task: Task, batch: Rows, drawn: Tensor, share: float) -> list[Term]:
        if self.nearness:
            return self.nearness.terms(task, batch, drawn)
        if self.doubt:
            return [self.doubt.labelled(task, batch, 1 - share), *task.distilled(drawn, share)]
        return super().terms(task, batch, drawn, share)

    def end_task(self, task: Task) -> None:
        if self.nearness:
            batch = task.rows[draw_evenly(len(task.rows), _SETTLING_ROWS)]
            self.nearness.settle(task, batch, self.draw(task, batch))
        self.inversions = self.nearness = self.doubt = None
        del self.surroundings

    def _study_new_rows(self, task: Task) -> None:
        by_distance = task.splits_classes and task.objective.loss == "cross_entropy"
        self.nearness = Nearness(task, self.ridge) if by_distance else None
        self.inversions = self.doubt = None
        self.surroundings = Surroundings(task.rows.inputs, _FLOOR * self.ridge * by_distance)

    def _anchors(self, task: Task, batch: Rows) -> Tensor:
        anchors = batch.inputs
        if self.inversions is not None:
            anchors = self.inversions[draw_evenly(len(self.inversions), len(batch))]
        if not self.nearness:
            return anchors
        anchors = torch.where(_random_column(anchors) < _NEW_ROW_SHARE, batch.inputs, anchors)
        # A later task will climb the new logits, so find their false peaks while the rows are here.
        labels = batch.targets[::_ROWS_PER_PEAK]
        peaks = self._invert(frozen_copy(task.model), task.objective.encode(labels))
        peaks = peaks[draw_evenly(len(peaks), len(batch))]
        return torch.where(_random_column(anchors) < _PEAK_SHARE, peaks, anchors)

    def _invert(self, model: nn.Module, directions: Tensor) -> Tensor:
        starts = self.surroundings.sample(len(directions))
        return invert(model, starts, directions, self.surroundings)


def _random_column(rows: Tensor) -> Tensor:
    """One uniform number for each row, shaped to broadcast over it."""
    return rows.new_empty(len(rows), *[1] * (rows.ndim - 1)).uniform_()
