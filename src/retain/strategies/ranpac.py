"""The head of RanPAC, of McDonnell, Gong, Parvaneh, Abbasnejad and van den Hengel (2023)."""

from collections.abc import Iterator

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from retain.core.checks import checked
from retain.core.errors import RetainError
from retain.core.task import Task
from retain.strategies.closed_form import ClosedForm

_BLOCK_ROWS = 2048


class RanPAC(ClosedForm):
    """Ridge regression on h = relu(xW), with W random: scores h (G + λI)⁻¹ C.

    G = Σ hhᵀ is `width` × `width`, and C holds each class's sum of h. λ is `ridge` times G's
    mean diagonal, where the paper searches for λ in each task. Only the seed of W is kept.
    """

    @checked
    def __init__(self, width: PositiveInt = 10000, ridge: PositiveFloat = 0.03) -> None:
        super().__init__()
        self.width, self.ridge = width, ridge

    def end_task(self, task: Task) -> None:
        inputs, labels, classes = task.rows.inputs, task.rows.targets, task.objective.outputs
        kept = self.kept = self.kept or {
            "seed": torch.randint(2**62, ()),
            "gram": inputs.new_zeros(self.width, self.width),
            "sums": inputs.new_zeros(classes, self.width),
            "counts": labels.new_zeros(classes),
        }
        for hidden, own in zip(self._hidden(inputs), labels.split(_BLOCK_ROWS), strict=True):
            kept["gram"].addmm_(hidden.T, hidden)
            kept["sums"].index_add_(0, own, hidden)
        kept["counts"] += labels.bincount(minlength=classes)

        matrix = kept["gram"].clone()
        matrix.diagonal().add_(self.ridge * (float(matrix.diagonal().mean()) or 1.0))
        factor, has_failed = torch.linalg.cholesky_ex(matrix)
        if has_failed:
            raise RetainError(f"strategy.ridge={self.ridge} is too small to solve for; raise it")
        kept["weights"] = torch.cholesky_solve(kept["sums"].T, factor)

    def scores(self, inputs: Tensor) -> Tensor:
        return torch.cat([hidden @ self.kept["weights"] for hidden in self._hidden(inputs)])

    def _hidden(self, inputs: Tensor) -> Iterator[Tensor]:
        inputs, generator = inputs.flatten(1), torch.Generator().manual_seed(int(self.kept["seed"]))
        projection = torch.randn(inputs.shape[1], self.width, generator=generator).to(inputs)
        return ((block @ projection).relu_() for block in inputs.split(_BLOCK_ROWS))
