"""The hooks of a sampler."""

from torch import Tensor

from retain.memory import Memory
from retain.rows import Rows
from retain.task import Task


class Sampler(Memory):
    """A source of inputs at which to ask the old network. The rules of `Strategy` apply."""

    def begin_task(self, task: Task) -> None:
        """Called before each task that has an old network."""

    def draw(self, task: Task, batch: Rows) -> Tensor:
        """One input for each row of `batch`."""
        raise NotImplementedError

    def end_task(self, task: Task) -> None:
        """Called after every task, the first included."""
