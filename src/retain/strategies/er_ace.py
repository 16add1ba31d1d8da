"""Experience replay with asymmetric cross-entropy (ER-ACE), of Caccia et al. (2022)."""

from pydantic import PositiveInt
from torch import Tensor

from retain.core.checks import checked
from retain.core.rows import Rows
from retain.core.task import Task
from retain.core.terms import Term, row_losses
from retain.strategies.replay import Replay


class AsymmetricReplay(Replay, plain_first_task=True):
    """½ · CE(new rows, among the classes of their batch) + ½ · CE(stored rows, among all seen).

    New rows cannot push old classes down. Only stored rows set the classes against each other,
    so the new classes enter the buffer as their task begins.
    """

    needs_logits = True

    @checked
    def __init__(
        self, buffer_per_class: PositiveInt = 100, buffer_size: PositiveInt | None = None
    ) -> None:
        super().__init__(buffer_per_class=buffer_per_class, buffer_size=buffer_size)

    def begin_task(self, task: Task) -> None:
        self.refill(task)

    def terms(self, task: Task, batch: Rows) -> list[Term]:
        new = Term(batch.inputs, task.objective.encode(batch.targets), 0.5, _among_batch_classes)
        return [new, *self.old_terms(task, self.draw(len(batch)), 0.5)]

    def end_task(self, task: Task) -> None:
        """The buffer holds this task's rows already."""


def _among_batch_classes(logits: Tensor, targets: Tensor) -> Tensor:
    return row_losses("cross_entropy", logits, targets, classes=targets.any(0))
