"""Low-rank Gaussians of the new rows. They last for one task and are never kept."""

from dataclasses import dataclass

import torch
from torch import Tensor

from retain.core.rows import Rows

_MOST_ROWS = 4096


@dataclass(frozen=True)
class Gaussian:
    """The mean and the leading principal axes of some rows, flattened."""

    mean: Tensor  # [columns]
    axes: Tensor  # [rank, columns], orthonormal
    variances: Tensor  # [rank], along the axes
    column_variances: Tensor  # [columns]

    @classmethod
    def fit(cls, rows: Tensor, rank: int = 64) -> "Gaussian":
        table = rows[torch.randperm(len(rows))[:_MOST_ROWS]].flatten(1)
        mean = table.mean(0)
        centred = table - mean
        _, lengths, axes = torch.svd_lowrank(centred, q=min(rank, *centred.shape))
        return cls(mean, axes.T, lengths.square() / len(table), centred.square().mean(0))

    def distance(self, rows: Tensor, ridge: float) -> Tensor:
        """√((x − μ)ᵀ (Σ + ridge·I)⁻¹ (x − μ)) for each row."""
        centred = rows.flatten(1) - self.mean
        explained = (centred @ self.axes.T).square() @ (self.variances / (self.variances + ridge))
        return ((centred.square().sum(1) - explained).clamp_min(0) / ridge).sqrt()


def fit_each_class(rows: Rows) -> dict[int, Gaussian]:
    labels = rows.targets.unique().tolist()
    return {label: Gaussian.fit(rows.inputs[rows.targets == label]) for label in labels}


def distances(gaussians: dict[int, Gaussian], rows: Tensor, ridge: float) -> Tensor:
    """[rows, gaussians]."""
    return torch.stack([gaussian.distance(rows, ridge) for gaussian in gaussians.values()], 1)
