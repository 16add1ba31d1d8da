"""Many steps of SGD, and of its moving average, applied at once from their trace."""

import torch
from torch import Tensor

from retain.engines.fused.products import add_to_panels


def add_update(weights: Tensor, deltas: Tensor, inputs: Tensor) -> None:
    """weights += deltasᵀ · inputs, for a vector, a matrix, or a matrix stored as panels."""
    if weights.ndim == 3:
        add_to_panels(weights.numpy(), deltas.contiguous().numpy(), inputs.numpy())
    else:
        weights.view(len(weights), -1).addmm_(deltas.T, inputs)


def move_ema(
    mean: Tensor, before: Tensor, deltas: Tensor, inputs: Tensor, decay: float, steps: int
) -> None:
    """After n steps of mean ← β·mean + (1 − β)·weights, from weights that began as `before`,

    mean = βⁿ·mean + (1 − βⁿ)·before + Σₛ (1 − βⁿ⁻ˢ)·(the update of step s), counting s from 0.
    """
    shares = 1 - decay ** torch.arange(steps, 0, -1, dtype=torch.float64)
    mean.lerp_(before, float(shares[0]))
    by_row = shares.float().repeat_interleave(len(deltas) // steps)
    add_update(mean, deltas * by_row[:, None], inputs)
