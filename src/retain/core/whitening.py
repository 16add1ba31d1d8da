"""A change of the inputs' basis, which gives each direction its own learning rate."""

from dataclasses import dataclass

from torch import Tensor, nn


@dataclass(frozen=True)
class Whitening:
    """`layer`'s rate is multiplied by `gain`, and by `shrinkage` along `directions`."""

    directions: Tensor  # [k, features], orthonormal
    shrinkage: Tensor  # [k]
    gain: float
    layer: nn.Linear

    def apply(self, rows: Tensor, power: float) -> Tensor:
        """`rows` times a power of the symmetric matrix of those factors."""
        flat = rows.flatten(1)
        change = (flat @ self.directions.T) * (self.shrinkage**power - 1)
        scale = self.gain**power
        return flat.addmm(change, self.directions, beta=scale, alpha=scale).view_as(rows)
