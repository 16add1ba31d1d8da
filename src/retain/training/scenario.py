"""A sequence of tasks, and what is known before it starts."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from retain.training.history import History
from retain.training.schedule import Stage


@dataclass(frozen=True)
class Scenario:
    stages: list[Stage]
    classes: int | None = None  # None for regression
    heads: Tensor | None = None  # int64 [classes]: each class's task, where tests are told it
    equal_tasks: bool = False  # weigh each task alike, whatever its size
    is_stream: bool = False
    inputs_are_features: bool = False
    is_trial: bool = False
    prior: History | None = None  # of a model that comes trained, and so is the first teacher
    task_classes: list[list[int]] | None = None  # in the data's own numbering
    augment: Callable[[Tensor], Tensor] | None = None  # of a batch of training inputs
    hold_batch_norm: bool = True  # keep the first task's statistics through the later ones

    @property
    def prior_classes(self) -> Tensor | None:
        """Bool [classes]: those learned before the first stage."""
        if self.prior is None or self.prior.classes is None or self.classes is None:
            return None
        return torch.isin(torch.arange(self.classes), torch.tensor(self.prior.classes))

    def old_share(self, stage: int) -> float:
        """The old data's share of all data once `stage` is learned."""
        sizes = [1 if self.equal_tasks else len(s.train) for s in self.stages[: stage + 1]]
        before = 0
        if self.prior:
            first = self.stages[0].train.targets
            before = self.prior.rows_beside(sizes[0], self.classes and len(first.unique()))
        return 1 - sizes[-1] / (before + sum(sizes))
