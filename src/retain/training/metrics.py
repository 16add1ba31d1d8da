"""Summaries of R, where R[i][j] is the score on task j after training on task i.

Each is None where it has nothing to measure, never a default 0.
"""

from collections.abc import Sequence

import numpy as np

Matrix = Sequence[Sequence[float]]


def final_score(matrix: Matrix) -> float:
    """The mean of R[T][·].

    >>> final_score([[1.0, 0.0], [0.5, 1.0]])
    0.75
    """
    return float(np.mean(matrix[-1]))


def backward_transfer(matrix: Matrix) -> float | None:
    """The mean over j < T of R[T][j] − R[j][j]."""
    scores = np.asarray(matrix)
    return float((scores[-1] - scores.diagonal())[:-1].mean()) if len(scores) > 1 else None


def forgetting(matrix: Matrix, higher_is_better: bool = True) -> float | None:
    """The mean over j < T of the best R[i][j] with i < T, minus R[T][j]. For an error, its rise.

    >>> forgetting([[1.0, 0.0], [0.75, 1.0]])
    0.25
    """
    scores = np.asarray(matrix) * (1 if higher_is_better else -1)
    if len(scores) < 2:
        return None
    return float((scores[:-1, :-1].max(axis=0) - scores[-1, :-1]).mean())


def forward_transfer(matrix: Matrix, untrained: Sequence[float]) -> float | None:
    """The mean over j > 1 of R[j−1][j] minus the untrained network's score on task j."""
    scores = np.asarray(matrix)
    return float((scores.diagonal(1) - untrained[1:]).mean()) if len(scores) > 1 else None


def stream_statistics(initial: float, scores: Sequence[float]) -> dict[str, float]:
    """The seven statistics of a stream's curve, with its starting point and its length."""
    quantiles = np.quantile(scores, [0, 0.25, 0.5, 0.75, 1]).tolist()
    return {
        "initial": initial,
        "mean": float(np.mean(scores)),
        "std": float(np.std(scores)),
        **dict(zip(("min", "q1", "median", "q3", "max"), quantiles, strict=True)),
        "count": len(scores),
    }
