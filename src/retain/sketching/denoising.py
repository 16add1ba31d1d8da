"""Estimates that are closer to the truth than a noisy answer itself. They cost no privacy."""

import math

import torch
from torch import Tensor


def shrunk_vectors(noisy: Tensor, noise: float | Tensor, sparse: bool = True) -> Tensor:
    """Each vector times James and Stein's 1 − width · noise² / ‖vector‖², or 0.

    If `sparse`, a value that stands well clear of the noise is shrunk less than the rest.
    """
    factor = 1 - noise**2 / noisy.square().mean(-1, keepdim=True).clamp_min(1e-30)
    if sparse:
        factor = factor.maximum(1 - (3 * noise) ** 2 / noisy.square().clamp_min(1e-30))
    return noisy * factor.clamp_min(0)


def shrunk_counts(noisy: Tensor, noise: float) -> Tensor:
    """Counts of at least 1, drawn toward their mean as far as noise can explain their spread."""
    if len(noisy) > 3:
        noisy = noisy.mean() + shrunk_vectors(noisy - noisy.mean(), noise, sparse=False)
    return noisy.clamp_min(1)


def shrunk_spectrum(noisy: Tensor, noise: float) -> tuple[Tensor, Tensor]:
    """A symmetric matrix's eigenvalues, falling, and its eigenvectors as rows.

    Noise alone, of this size on the diagonal, gives eigenvalues up to edge = noise · √(2 width).
    Those become 0, and larger ones ±√(λ² − edge²), which is best in squared error.
    """
    values, vectors = torch.linalg.eigh(noisy.float())
    edge = noise * math.sqrt(2 * noisy.shape[-1])
    values = values.double()
    values = values.sign() * (values.square() - edge**2).clamp_min(0).sqrt()
    return values.flip(-1), vectors.mT.flip(-2).double()
