"""Weighted k-means in which no cluster is small."""

import torch
from torch import Tensor

ITERATIONS = 15


def cluster(
    points: Tensor, weights: Tensor, count: int, least_weight: float, generator: torch.Generator
) -> Tensor:
    """Each point's cluster, numbered from 0. There may be fewer than `count` clusters."""
    # Seeds are drawn by weight alone: k-means++ would spend clusters on outliers.
    centres = points[torch.multinomial(weights, min(count, len(points)), generator=generator)]
    if len(centres) == 1:
        return torch.zeros(len(points), dtype=torch.int64)
    weighted = points * weights[:, None]
    for _ in range(ITERATIONS):
        nearest = nearest_centres(points, centres)
        sizes = nearest.bincount(weights, len(centres))
        sums = torch.zeros_like(centres).index_add_(0, nearest, weighted)
        centres = (sums / sizes[:, None])[sizes > 0]

    nearest = nearest_centres(points, centres)
    while len(centres) > 1:
        sizes = nearest.bincount(weights, len(centres))
        smallest = int(sizes.argmin())
        if sizes[smallest] >= least_weight:
            break
        centres = torch.cat([centres[:smallest], centres[smallest + 1 :]])
        orphans = nearest == smallest
        nearest -= (nearest > smallest).long()
        nearest[orphans] = nearest_centres(points[orphans], centres)
    return nearest


def nearest_centres(points: Tensor, centres: Tensor) -> Tensor:
    distances = torch.addmm(centres.square().sum(1), points, centres.T, alpha=-2)
    return torch.from_numpy(distances.numpy().argmin(1))  # four times as fast as torch's
