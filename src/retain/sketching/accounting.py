"""The privacy budget, and the only way in which a statistic of the rows gets out."""

import math
import os
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import torch
from torch import Tensor

from retain.core.errors import RetainError

DEFAULT_EPSILON = 5.0
DELTA = 1e-6
EPSILON_RANGE = (0.01, 1000)
# One part in ten of δ is set aside for the reservoir's overflow, which is far less likely.
GAUSSIAN_DELTA = 0.9 * DELTA
# What dp-accounting gives for the default, rounded up. Importing it would take a second.
DEFAULT_NOISE = 0.984


def noise_multiplier(epsilon: float) -> float:
    """The Gaussian noise that makes one statistic of L2 sensitivity 1 (ε, δ)-private."""
    low, high = EPSILON_RANGE
    if isinstance(epsilon, bool) or not isinstance(epsilon, Real) or not low <= epsilon <= high:
        raise RetainError(
            f"epsilon should be from {low} to {high}, or None for an exact sketch, not {epsilon!r}"
        )
    if epsilon == DEFAULT_EPSILON:
        return DEFAULT_NOISE
    from dp_accounting import get_sigma_gaussian

    return float(get_sigma_gaussian(epsilon, GAUSSIAN_DELTA))


@dataclass
class Accountant:
    """Releases statistics with Gaussian noise, each for a share of the budget.

    Noise of σ/√share on statistics whose shares sum to 1 is as private as σ on one statistic,
    even if each statistic and share is chosen from the earlier answers (Gaussian differential
    privacy under fully adaptive composition).
    """

    multiplier: float
    left: float = 1.0

    def noise(self, share: float) -> float:
        return self.multiplier / math.sqrt(share)

    def share_for(self, noise: float, most: float) -> float:
        """The share that brings the noise down to this, if that takes no more than `most`."""
        return min((self.multiplier / noise) ** 2, most, self.left)

    def release(self, statistic: Tensor, share: float) -> Tensor:
        """Adding or removing a row must move `statistic` by an L2 norm of at most 1."""
        if not 0 < share <= self.left + 1e-12:
            raise RuntimeError(f"cannot spend {share} of the privacy budget: {self.left} is left")
        self.left -= share
        return statistic.double() + self.noise(share) * system_normal(statistic.shape)

    def branch(self) -> "Accountant":
        """All that is left, for rows that no other branch will see."""
        return replace(self)


def system_normal(shape: tuple[int, ...]) -> Tensor:
    """Standard normal float64 from the system's entropy, which no seed can repeat."""
    bits = np.frombuffer(os.urandom(8 * math.prod(shape)), np.uint64) >> np.uint64(12)
    return torch.special.ndtri(torch.from_numpy((bits + 0.5) / 2**52)).reshape(shape)
