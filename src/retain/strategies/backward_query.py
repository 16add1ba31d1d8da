"""Backward-query replay, of Huh (2022), eq. 2."""

import torch
from torch import Tensor

from retain.core.errors import RetainError
from retain.core.objective import Objective
from retain.core.rows import Rows
from retain.core.task import Task
from retain.core.terms import Term
from retain.models.query import backward_queries
from retain.strategies.base import Strategy


class BackwardQuery(Strategy, plain_first_task=True):
    """½ · loss(f(x), y) + ½ · loss(f(query of class y), y): the mean of the two gradients."""

    protects_absent_classes = False

    def __init__(self) -> None:
        super().__init__()
        self.queries = torch.empty(0)

    def check(self, objective: Objective) -> None:
        if objective.classes is None:
            raise RetainError("backward_query makes one query a class, so it cannot do regression")

    def begin_task(self, task: Task) -> None:
        if task.old_model is not None:
            self.queries = backward_queries(task.old_model, task.objective, task.rows.inputs)

    def terms(self, task: Task, batch: Rows) -> list[Term]:
        paired = Rows(self.queries.index_select(0, batch.targets), batch.targets)
        return [task.labelled(batch, 0.5), task.labelled(paired, 0.5)]

    def pictures(self, task: Task) -> dict[str, Tensor]:
        return {"queries": self.queries}
