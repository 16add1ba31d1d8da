"""A control for the backward query: the same step, with each class's mean input as its query."""

import torch

from retain.core.task import Task
from retain.strategies.backward_query import BackwardQuery


class ClassMeans(BackwardQuery, plain_first_task=True):
    """Keeps one mean a class. A class that is new has its mean taken from the new rows."""

    needs_old_task = True

    def begin_task(self, task: Task) -> None:
        new = self._means(task)
        old = self.kept.get("means", new)
        self.queries = torch.where(old.isnan(), new, old)

    def end_task(self, task: Task) -> None:
        self.kept = {"means": self.queries}

    def pictures(self, task: Task) -> dict[str, torch.Tensor]:
        return {"queries": self.queries.nan_to_num()}

    @staticmethod
    def _means(task: Task) -> torch.Tensor:
        """NaN for a class that has no rows."""
        rows, classes = task.rows, range(task.objective.classes or 0)
        return torch.stack([rows.inputs[rows.targets == label].mean(0) for label in classes])
