"""A subspace whose points, once cut at the range, are close to the rows."""

import torch
from torch import Tensor

ITERATIONS = 12
MOMENTUM = 0.8


def fit_subspace(
    unit: Tensor, shares: Tensor, dimensions: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Return the rows with their censored values filled in, and an orthonormal basis for them.

    A value at the end of its range is read as "this or beyond". Letting such values move outward
    while the subspace is fitted gives blank backgrounds and sharp edges from few dimensions,
    where plain principal components give a grey blur. `shares` are row weights that sum to 1.
    """
    varying = (unit.amax(0) > unit.amin(0)).nonzero()[:, 0]
    if len(varying) <= dimensions:
        return unit, torch.eye(unit.shape[1])[varying] if len(varying) else unit[:1] * 0

    filled = unit[:, varying]
    floor = filled.masked_fill(filled <= 0, -torch.inf)
    ceiling = filled.masked_fill(filled >= 1, torch.inf)
    directions = torch.randn(len(varying), dimensions, generator=generator)
    previous, ahead = filled.clone(), filled.clone()
    is_censored = (floor.isinf() | ceiling.isinf()).float().mean() > 0.01
    for iteration in range(-2, ITERATIONS if is_censored else 2):
        centre = shares @ ahead
        codes = torch.addmm(-centre @ directions, ahead, directions)
        directions = torch.linalg.qr(ahead.T @ (codes * shares[:, None])).Q
        if iteration >= 0:  # the first rounds only find the principal components
            codes = torch.addmm(-centre @ directions, ahead, directions)
            filled, previous = previous, filled
            torch.addmm(centre, codes, directions.T, out=filled).clamp_(floor, ceiling)
            torch.lerp(previous, filled, 1 + MOMENTUM, out=ahead)

    basis = torch.zeros(dimensions, unit.shape[1]).index_copy_(1, varying, directions.T)
    return unit.index_copy(1, varying, filled), basis
