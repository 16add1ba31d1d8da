"""Training on stored old rows: all of them (`joint`), or a few of each class (`replay`)."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from retain.core.checks import Share, checked
from retain.core.packing import pack, packed_with, unpack
from retain.core.rows import Rows, draw_evenly
from retain.core.task import Task
from retain.core.terms import Term
from retain.strategies.base import Strategy


class Joint(Strategy, plain_first_task=True):
    """(1 − λ) · loss on new rows + λ · loss on old rows, all of which it keeps.

    With `restart`, each task trains a fresh network on the lot.
    """

    needs_old_task = True

    @checked
    def __init__(self, share: Share | None = None, restart: bool = False) -> None:
        super().__init__()
        self.share = share
        self.restart = restart

    def terms(self, task: Task, batch: Rows) -> list[Term]:
        share = task.old_share if self.share is None else self.share
        index = draw_evenly(len(self.kept["targets"]), len(batch))
        return [task.labelled(batch, 1 - share), *self.old_terms(task, index, share)]

    def old_terms(self, task: Task, index: Tensor, weight: float) -> list[Term]:
        targets = self.kept["targets"][index].to(task.rows.targets.dtype)
        return [task.labelled(Rows(unpack(self.kept, index), targets), weight)]

    def end_task(self, task: Task) -> None:
        self.store(task, task.rows)

    def store(self, task: Task, rows: Rows, **extras: Tensor) -> None:
        """Append rows, and any further tensors that have an entry for each."""
        extras["targets"] = rows.targets if task.objective.classes is None else rows.targets.int()
        if self.kept:
            extras = {name: torch.cat([self.kept[name], new]) for name, new in extras.items()}
        self.kept = packed_with(self.kept, rows.inputs) | extras


class Replay(Joint, plain_first_task=True):
    """Experience replay: `buffer_per_class` random rows of each class, or in all for regression."""

    @checked
    def __init__(self, buffer_per_class: PositiveInt = 100, share: Share | None = None) -> None:
        super().__init__(share=share)
        self.buffer_per_class = buffer_per_class

    def end_task(self, task: Task) -> None:
        new_groups = self._groups(task, task.rows.targets)
        old_groups = self._groups(task, self.kept.get("targets", task.rows.targets[:0]))
        staying, joining = [], []
        for group in torch.cat([old_groups, new_groups]).unique():
            old, new = _shuffled(old_groups == group), _shuffled(new_groups == group)
            # A class that comes back shares its places between old and new as the loss does.
            places = max(
                round(self.buffer_per_class * task.old_share), self.buffer_per_class - len(new)
            )
            staying.append(old[:places])
            joining.append(new[: self.buffer_per_class - len(staying[-1])])
        if self.kept:
            index = torch.cat(staying)
            extras = {k: v[index] for k, v in self.kept.items() if k not in ("inputs", "scale")}
            self.kept = pack(unpack(self.kept, index)) | extras if len(index) else {}
        self.store(task, task.rows[torch.cat(joining)])

    @staticmethod
    def _groups(task: Task, targets: Tensor) -> Tensor:
        if task.objective.classes is None:
            return targets.new_zeros(len(targets), dtype=torch.int64)
        return targets.long()


def _shuffled(members: Tensor) -> Tensor:
    index = members.nonzero()[:, 0]
    return index[torch.randperm(len(index))]
