"""Estimates that are closer to the truth than a noisy answer itself. They cost no privacy."""

import math
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Shape:
    """A covariance of trace 1: falling `variances` along `axes`, plus `floor` in all directions."""

    axes: Tensor
    variances: Tensor
    floor: float

    @classmethod
    def of(cls, centred: Tensor) -> "Shape":
        trust = cls.trust(*centred.shape) if centred.any() else 0.0
        # In float32, blank columns such as an image's border can make the solver fail or give NaN.
        centred = centred.double()
        if len(centred) > centred.shape[1]:
            variances, vectors = torch.linalg.eigh(centred.T @ centred)
            variances, axes = variances.flip(0).clamp_min(0), vectors.T.flip(0)
        else:
            _, deviations, axes = torch.linalg.svd(centred, full_matrices=False)
            variances = deviations.square()
        variances /= variances.sum().clamp_min(1e-30)
        return cls(axes.float(), trust * variances.float(), (1 - trust) / centred.shape[1])

    @staticmethod
    def trust(rows: int, width: int) -> float:
        """How far to go by the covariance of this many rows, rather than by equal variances."""
        return 0.95 * rows / (rows + width / 8)

    def denoised(self, noisy: Tensor, noise: Tensor, least: float) -> Tensor:
        """The Wiener estimate of each row, given the standard deviation of its noise.

        The true rows are taken to have this shape, and a mean square length of at least `least`.
        """
        weights, variance = noise.min() / noise, noise.square()[:, None]
        excess = noisy.square().sum(1) - noisy.shape[1] * variance[:, 0]
        trace = max(float(weights @ excess / weights.sum()), least)
        along, across = trace * (self.variances + self.floor), trace * self.floor
        gain, floor_gain = along / (along + variance), across / (across + variance)
        return floor_gain * noisy + (noisy @ self.axes.T * (gain - floor_gain)) @ self.axes
