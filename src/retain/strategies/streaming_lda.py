"""Streaming linear discriminant analysis, of Hayes and Kanan (2020)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from retain.core.checks import checked
from retain.core.task import Task
from retain.strategies.nearest_mean import NearestMean


class StreamingLDA(NearestMean):
    """Scores xᵀΛμ_c − ½ μ_cᵀΛμ_c, with Λ = ((1 − s) Σ + s σ² I)⁻¹.

    Σ is the covariance within classes, σ² its mean diagonal and s the `shrinkage`. Σ is merged
    exactly, a task at a time, where the paper's running estimate depends on the order of the rows.
    """

    @checked
    def __init__(self, shrinkage: Annotated[float, Field(gt=0, le=1)] = 0.01) -> None:
        super().__init__()
        self.shrinkage = shrinkage

    def end_task(self, task: Task) -> None:
        old = dict(self.kept)
        super().end_task(task)
        means = self.kept["means"].double()
        residuals = task.rows.inputs.flatten(1) - means[task.rows.targets]
        scatter = residuals.T @ residuals
        if old:  # the old rows' scatter was about the old means
            moves = means - old["means"]
            scatter += old["scatter"] + (moves.T * old["counts"]) @ moves
        self.kept["scatter"] = scatter.float()

    def scores(self, inputs: Tensor) -> Tensor:
        means = self.kept["means"].double()
        covariance = self.kept["scatter"].double() / self.kept["counts"].sum()
        variance = float(covariance.diagonal().mean()) or 1.0
        covariance *= 1 - self.shrinkage
        covariance.diagonal().add_(self.shrinkage * variance)
        weights = torch.linalg.solve(covariance, means.T)
        return inputs.double() @ weights - (means.T * weights).sum(0) / 2
