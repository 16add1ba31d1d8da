"""The references that keep nothing and protect nothing, or learn nothing."""

from retain.core.rows import Rows
from retain.core.task import Task
from retain.core.terms import Term
from retain.strategies.base import Strategy


class Finetune(Strategy, plain_first_task=True):
    """Go on training the old network, on the new rows alone."""

    def terms(self, task: Task, batch: Rows) -> list[Term]:
        return [task.labelled(batch)]


class Scratch(Finetune, plain_first_task=True):
    """Train a fresh network on the new rows alone."""

    restart = True


class Frozen(Strategy, plain_first_task=True):
    """Keep the first task's network as it is."""

    learns = False
