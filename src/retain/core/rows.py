"""Inputs with their targets."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Rows:
    """`inputs` is float [n, ...]; `targets` is int64 [n] for classes, float [n, k] for values."""

    inputs: Tensor
    targets: Tensor

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: Tensor | slice) -> Rows:
        if isinstance(index, Tensor) and index.dtype == torch.int64:
            index = index.to(self.inputs.device)
            return Rows(self.inputs.index_select(0, index), self.targets.index_select(0, index))
        return Rows(self.inputs[index], self.targets[index])

    def to(self, device: torch.device) -> Rows:
        """The rows on this device."""
        return Rows(self.inputs.to(device), self.targets.to(device))


def hold_out(rows: int, count: int, seed: int, labels: Tensor | None = None) -> Tensor:
    """Bool [rows]: `count` random rows, from each class in proportion if there are `labels`."""
    order = torch.randperm(rows, generator=torch.Generator().manual_seed(seed))
    if labels is None or count <= 0:
        return order < count
    order = order[labels[order].argsort(stable=True)]
    chosen = order[(2 * torch.arange(count) + 1) * rows // (2 * count)]
    return torch.zeros(rows, dtype=torch.bool).index_fill_(0, chosen, True)


def draw_evenly(available: int, count: int) -> Tensor:
    """Random row numbers: whole shuffled passes, so a full batch is exact, then a random rest."""
    passes, rest = divmod(count, available)
    whole = torch.rand(passes, available).argsort(dim=1).flatten()
    return torch.cat([whole, torch.randint(available, (rest,))])
