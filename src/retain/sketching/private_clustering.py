"""k-means from noisy counts and sums, with a covariance for each cluster."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from retain.sketching.accounting import Accountant
from retain.sketching.clustering import nearest_centres
from retain.sketching.denoising import shrunk_spectrum
from retain.sketching.releases import noisy_counts, noisy_lengths, noisy_moments, noisy_sums

ROUNDS = 4
# Rows that a cluster needs, for each √dimensions × noise.
ROWS_FOR_CLUSTER = 30


@dataclass(frozen=True)
class Clusters:
    shares: Tensor
    means: Tensor
    covariances: Tensor


def affordable_clusters(count: float, dimensions: int, accountant: Accountant) -> int:
    return int(
        count / (ROWS_FOR_CLUSTER * math.sqrt(dimensions) * accountant.noise(accountant.left))
    )


def noisy_clusters(
    codes: Tensor,
    count: float,
    variances: Tensor,
    wanted: int,
    accountant: Accountant,
    generator: torch.Generator,
) -> Clusters:
    """Cluster about `count` centred rows, whose columns have these variances. Spends all."""
    dimensions = len(variances)
    share = 0.5 * accountant.left / ROUNDS
    count_share = share / (1 + math.sqrt(dimensions))
    count_noise = accountant.noise(count_share)
    # Seeds near the origin split the rows by direction, so that no cluster starts empty.
    centres = torch.randn(wanted, dimensions, generator=generator) * variances.sqrt()
    length = float(variances.sum().sqrt())
    centres *= 0.3 * length / centres.norm(dim=1, keepdim=True)
    for _ in range(ROUNDS):
        nearest = nearest_centres(codes, centres)
        sizes = noisy_counts(nearest.bincount(minlength=len(centres)), accountant, count_share)
        sums = noisy_sums(
            codes - centres[nearest], nearest, len(centres), length, accountant, share - count_share
        )
        is_kept = (sizes > 3 * count_noise) | (sizes == sizes.max())
        sizes = sizes.clamp_min(3 * count_noise)
        centres = (centres + sums / sizes[:, None]).float()[is_kept]

    # The last round's members are kept, since they are the ones that were counted.
    sizes, places = sizes[is_kept], is_kept.nonzero()[:, 0]
    members = [
        codes[nearest == place] - centre for place, centre in zip(places, centres, strict=True)
    ]
    lengths = noisy_lengths(torch.cat(members), count, 0.7 * length, accountant)
    radius = lengths.radius(30 * math.sqrt(dimensions) * len(sizes) / count)
    noise = radius**2 * accountant.noise(accountant.left)
    moments = noisy_moments(members, radius, accountant, accountant.left)

    # Each cluster has the pooled covariance, but for what stands out from the noise.
    pooled = moments.sum(0) / sizes.sum()
    values, vectors = shrunk_spectrum(moments - sizes[:, None, None] * pooled, noise)
    covariances = pooled + (vectors.mT * values[:, None]) @ vectors / sizes[:, None, None]
    return Clusters(
        (sizes / sizes.sum()).float(), centres, lengths.inflation(radius) * covariances.float()
    )
