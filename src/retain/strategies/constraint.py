"""The weight constraint of Al-Mashouq, Abu-Mostafa and Al-Ghoneim (2001), eq. 5."""

from pydantic import NonNegativeFloat

from retain.core.checks import checked
from retain.core.rows import Rows
from retain.core.task import Task
from retain.core.terms import Term
from retain.strategies.base import Strategy


class Constraint(Strategy, plain_first_task=True):
    """loss(f(x), y) + α · loss(f(x), teacher(x)), both on the new inputs."""

    protects_absent_classes = False

    @checked
    def __init__(self, alpha: NonNegativeFloat = 1.0) -> None:
        super().__init__()
        self.alpha = alpha

    def terms(self, task: Task, batch: Rows) -> list[Term]:
        return [task.labelled(batch), *task.distilled(batch.inputs, self.alpha)]
