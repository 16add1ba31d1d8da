"""The linear theory of Al-Mashouq, Abu-Mostafa and Al-Ghoneim (2001), eq. 1–8, in float64.

R = E{xxᵀ} and P = E{xy} are uncentred. For a model with a bias, append a column of ones to x.
Where R is singular the data leaves some directions free. A fresh fit then takes the shortest
solution, and an update the one nearest to the old weights, as gradient descent would.

>>> r1, p1 = [[2, 1], [1, 2]], [1, 1]
>>> r2, p2 = [[2, -1], [-1, 2]], [-1, 1]
>>> w1 = least_squares(r1, p1)
>>> bool(np.allclose(sampling(r2, p2, w1, r3=r1), optimum(r1, p1, r2, p2)))
True
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from retain.core.errors import RetainError

Array = NDArray[np.float64]


def moments(inputs: ArrayLike, targets: ArrayLike) -> tuple[Array, Array]:
    """R and P of inputs [n, d] and targets [n] or [n, k]."""
    x, y = _floats(inputs), _floats(targets)
    return x.T @ x / len(x), x.T @ y / len(x)


def least_squares(r: ArrayLike, p: ArrayLike) -> Array:
    """Eq. 1 and 3: w = R⁻¹P."""
    return _floats(np.linalg.lstsq(_floats(r), _floats(p), rcond=1e-13)[0])


def optimum(
    r1: ArrayLike, p1: ArrayLike, r2: ArrayLike, p2: ArrayLike, share: float = 0.5
) -> Array:
    """Eq. 2, the fit to both sets: w* = (λR₁ + (1−λ)R₂)⁻¹ (λP₁ + (1−λ)P₂), λ = n₁ / (n₁ + n₂)."""
    return least_squares(_mix(r1, r2, share), _mix(p1, p2, share))


def combine(w1: ArrayLike, w2: ArrayLike, share: float = 0.5) -> Array:
    """Eq. 4, as a mean: w = λw₁ + (1−λ)w₂. The paper's sum is right only up to scale."""
    return _mix(w1, w2, share)


def constraint(r2: ArrayLike, p2: ArrayLike, w1: ArrayLike, alpha: float = 1.0) -> Array:
    """Eq. 6, the minimiser of eq. 5: w = R₂⁻¹(P₂ + αR₂w₁) / (1 + α)."""
    if not alpha >= 0:
        raise RetainError(f"alpha={alpha} should be 0 or more")
    return _floats(w1) + least_squares(r2, _residual(r2, p2, w1)) / (1 + alpha)


def sampling(
    r2: ArrayLike, p2: ArrayLike, w1: ArrayLike, r3: ArrayLike, share: float = 0.5
) -> Array:
    """Eq. 7 and 8: w = (λR₃ + (1−λ)R₂)⁻¹ (λR₃w₁ + (1−λ)P₂), with λ the sampled rows' share."""
    return _floats(w1) + (1 - share) * least_squares(_mix(r3, r2, share), _residual(r2, p2, w1))


def _residual(r2: ArrayLike, p2: ArrayLike, w1: ArrayLike) -> Array:
    """E₂{x(y − xᵀw₁)}: what the old weights leave unexplained in the new data."""
    return _floats(p2) - _floats(r2) @ _floats(w1)


def _mix(old: ArrayLike, new: ArrayLike, share: float) -> Array:
    if not 0 <= share <= 1:
        raise RetainError(f"share={share} should be between 0 and 1")
    return share * _floats(old) + (1 - share) * _floats(new)


def _floats(values: ArrayLike) -> Array:
    return np.asarray(values, dtype=np.float64)
