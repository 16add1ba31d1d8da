"""Replay inputs from the teacher and the new rows alone: the first paper's open problem."""

from torch import Tensor

from retain.core.checks import Share, checked
from retain.core.rows import Rows
from retain.core.task import Task
from retain.samplers.base import Sampler
from retain.samplers.inversion import InputPrior


class Inferred(Sampler):
    """Inverts the teacher, starting near the new inputs, and keeps nothing."""

    @checked
    def __init__(self, doubt: Share = 0.14) -> None:
        super().__init__()
        self.doubt = doubt

    def begin_task(self, task: Task) -> None:
        self.infer(task, task.old_classes)

    def infer(self, task: Task, classes: Tensor | None) -> None:
        """Begin a task in which these old classes need inferred inputs."""
        self.prior, self.inversions = InputPrior(task.rows.inputs), None
        self.inferred_share, known = 1.0, task.old_classes
        if classes is None or known is None or task.objective.is_thresholded:
            return
        assert task.old_model is not None
        directions = task.objective.encode(self.prior.labels_to_invert(classes))
        if known.sum() > 1:  # only the outputs' differences have a meaning
            directions = (directions - directions[:, known].mean(1, keepdim=True)) * known
        self.inversions = self.prior.invert(task.old_model, directions)
        self.inferred_classes = classes

    def draw(self, task: Task, batch: Rows) -> Tensor:
        if self.inversions is None:
            return self.prior.sample(len(batch))
        return self.prior.near(self.inversions, len(batch))

    def end_task(self, task: Task) -> None:
        self.inversions = self.inferred_classes = None
