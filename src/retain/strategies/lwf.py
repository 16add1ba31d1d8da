"""Learning without forgetting, of Li and Hoiem (2016)."""

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from retain.core.checks import checked
from retain.core.rows import Rows
from retain.core.task import Task
from retain.core.terms import Term, row_losses
from retain.strategies.base import Strategy


class LearningWithoutForgetting(Strategy, plain_first_task=True):
    """Distils the teacher's softened probabilities, among the old classes, on the new inputs."""

    protects_absent_classes = False
    needs_logits = True

    @checked
    def __init__(self, alpha: NonNegativeFloat = 1.0, temperature: PositiveFloat = 2.0) -> None:
        super().__init__()
        self.alpha = alpha
        self.temperature = temperature

    def terms(self, task: Task, batch: Rows) -> list[Term]:
        softened = task.old_outputs(batch.inputs) / self.temperature
        weight = self.alpha * task.old_share / len(task.old_heads)
        distilled = [
            Term(batch.inputs, task.objective.values(softened, head), weight, self._loss, head)
            for head in task.old_heads
        ]
        return [task.labelled(batch, 1 - task.old_share), *distilled]

    def _loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.temperature**2 * row_losses("cross_entropy", logits / self.temperature, targets)
