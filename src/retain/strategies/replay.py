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
        old_terms = self.old_terms(task, self.draw(len(batch)), share)
        return [task.labelled(batch, 1 - share), *old_terms]

    def draw(self, count: int) -> Tensor:
        """Random places in the buffer."""
        return draw_evenly(len(self.kept["targets"]), count)

    def stored(self, task: Task, index: Tensor) -> Rows:
        """The rows at these places, freshly augmented."""
        targets = self.kept["targets"][index].to(task.rows.targets.dtype)
        return Rows(task.augment(unpack(self.kept, index)), targets)

    def old_terms(self, task: Task, index: Tensor, weight: float) -> list[Term]:
        return [task.labelled(self.stored(task, index), weight)]

    def end_task(self, task: Task) -> None:
        self.store(task, task.rows)

    def store(self, task: Task, rows: Rows, **extras: Tensor) -> None:
        """Append rows, and any further tensors that have an entry for each."""
        extras["targets"] = rows.targets if task.objective.classes is None else rows.targets.int()
        if self.kept:
            extras = {name: torch.cat([self.kept[name], new]) for name, new in extras.items()}
        self.kept = packed_with(self.kept, rows.inputs) | extras


class Replay(Joint, plain_first_task=True):
    """Experience replay: `buffer_per_class` random rows of each class, or in all for regression.

    `buffer_size` fixes the total instead, and the classes seen so far share it equally.
    """

    @checked
    def __init__(
        self,
        buffer_per_class: PositiveInt = 100,
        share: Share | None = None,
        buffer_size: PositiveInt | None = None,
    ) -> None:
        super().__init__(share=share)
        self.buffer_per_class, self.buffer_size = buffer_per_class, buffer_size

    def end_task(self, task: Task) -> None:
        self.refill(task)

    def rank(self, task: Task, old: Tensor, new: Tensor, places: int) -> tuple[Tensor, Tensor]:
        """One class's stored rows and its new rows, each with those most worth keeping first."""
        return old[torch.randperm(len(old))], new[torch.randperm(len(new))]

    def refill(self, task: Task) -> None:
        """Give the task's rows their places in the buffer."""
        new_groups = self._groups(task, task.rows.targets)
        old_groups = self._groups(task, self.kept.get("targets", task.rows.targets[:0]))
        groups = torch.cat([old_groups, new_groups]).unique()
        staying, joining = [], []
        for number, group in enumerate(groups):
            places = self.buffer_per_class
            if self.buffer_size:
                places = self.buffer_size // len(groups) + (number < self.buffer_size % len(groups))
            old, new = ((each == group).nonzero()[:, 0] for each in (old_groups, new_groups))
            old, new = self.rank(task, old, new, places)
            # A class that comes back shares its places between old and new as the loss does.
            staying.append(old[: max(round(places * task.old_share), places - len(new))])
            joining.append(new[: places - len(staying[-1])])
        if self.kept:
            index = torch.cat(staying)
            extras = {k: v[index] for k, v in self.kept.items() if k not in ("inputs", "scale")}
            self.kept = pack(unpack(self.kept, index)) | extras if len(index) else {}
        if len(index := torch.cat(joining)):
            self.store(task, task.rows[index])

    @staticmethod
    def _groups(task: Task, targets: Tensor) -> Tensor:
        if task.objective.classes is None:
            return targets.new_zeros(len(targets), dtype=torch.int64)
        return targets.long()
