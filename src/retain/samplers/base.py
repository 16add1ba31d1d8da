"""The hooks of a sampler."""

from torch import Tensor

from retain.core.memory import Memory
from retain.core.rows import Rows
from retain.core.task import Task


class Sampler(Memory):
    """A source of replay inputs, which the teacher labels. The rules of `Strategy` apply."""

    # For the task that has begun: the share of the inputs that are guesses, and their classes.
    inferred_share = 0.0
    inferred_classes: Tensor | None = None
    doubt = 0.0  # the share of new classes' rows that may really belong to those classes

    def begin_task(self, task: Task) -> None:
        """Called before each task that has a teacher."""

    def draw(self, task: Task, batch: Rows) -> Tensor:
        """One input for each row of `batch`."""
        raise NotImplementedError

    def blurred(self, batch: Rows, drawn: Tensor) -> tuple[Rows, Tensor]:
        """The new rows and the drawn inputs, with any flaw hidden that would tell them apart."""
        return batch, drawn

    def end_task(self, task: Task) -> None:
        """Called after every task, the first included."""
