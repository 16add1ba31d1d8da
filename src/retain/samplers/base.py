"""The hooks of a sampler."""

from torch import Tensor

from retain.core.memory import Memory
from retain.core.rows import Rows
from retain.core.task import Task
from retain.core.terms import Term


class Sampler(Memory):
    """A source of inputs at which to ask the old network. The rules of `Strategy` apply."""

    @property
    def uses_share(self) -> bool:
        """Whether `terms` heeds its `share`, in the task that has begun."""
        return True

    def begin_first_task(self, task: Task) -> None:
        """Called before a task that has no old network."""

    def begin_task(self, task: Task) -> None:
        """Called before each task that has an old network."""

    def default_share(self, task: Task) -> float:
        """The weight of the drawn inputs, unless the user has set it."""
        return task.old_share

    def draw(self, task: Task, batch: Rows) -> Tensor:
        """One input for each row of `batch`."""
        raise NotImplementedError

    def first_terms(self, task: Task, batch: Rows) -> list[Term]:
        """The loss while there is no old network."""
        return [task.labelled(batch)]

    def terms(self, task: Task, batch: Rows, drawn: Tensor, share: float) -> list[Term]:
        """The loss for `batch` and the inputs `drawn` for it, of which `share` is the weight."""
        return [task.labelled(batch, 1 - share), *task.distilled(drawn, share)]

    def end_task(self, task: Task) -> None:
        """Called after every task, the first included."""
