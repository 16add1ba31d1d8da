"""Replay inputs from the teacher and the new rows alone: the first paper's open problem."""

from torch import Tensor

from retain.core.checks import Share, checked
from retain.core.rows import Rows, draw_evenly
from retain.core.task import Task
from retain.samplers.base import Sampler
from retain.samplers.feature_inversion import invert_features
from retain.samplers.prior import InputPrior, labels_to_invert


class Inferred(Sampler):
    """Inverts the teacher, starting near the new inputs, and keeps nothing."""

    @checked
    def __init__(self, doubt: Share = 0.14) -> None:
        super().__init__()
        self.doubt = doubt

    def begin_task(self, task: Task) -> None:
        self.infer(task, task.old_classes, task.rows)

    def infer(self, task: Task, classes: Tensor | None, rows: Rows) -> None:
        """Begin a task in which these old classes need inputs, to be found from `rows`."""
        self.inferred_share, self.inversions, known = 1.0, None, task.old_classes
        can_invert = classes is not None and known is not None and not task.objective.is_thresholded
        if not (can_invert and task.inputs_are_features):
            self.prior = InputPrior(rows.inputs)
        if classes is None or known is None or not can_invert:
            return
        assert task.old_model is not None
        labels, self.inferred_classes = labels_to_invert(classes), classes
        directions = task.objective.encode(labels)
        if known.sum() > 1:  # only the outputs' differences have a meaning
            directions = (directions - directions[:, known].mean(1, keepdim=True)) * known
        if task.inputs_are_features:
            self.inversions = invert_features(task.old_model, directions, known, rows)
        else:
            self.inversions = self.prior.invert(task.old_model, directions)

    def draw(self, task: Task, batch: Rows) -> Tensor:
        if self.inversions is None:
            return self.prior.sample(len(batch))
        if task.inputs_are_features:
            return self.inversions[draw_evenly(len(self.inversions), len(batch))]
        return self.prior.near(self.inversions, len(batch))

    def end_task(self, task: Task) -> None:
        self.inversions = self.inferred_classes = None
