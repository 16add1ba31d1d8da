"""The private fitter: mixtures from noisy counts, sums and second moments.

The rows are read only by the functions of `releases`. Every choice made here, such as how to
share the budget, rests on earlier noisy answers or on the old sketch.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from retain.sketching.accounting import Accountant
from retain.sketching.budget import allocate
from retain.sketching.denoising import shrunk_counts, shrunk_spectrum, shrunk_vectors
from retain.sketching.fitting import calibrated, stored_components
from retain.sketching.mixture import Mixture
from retain.sketching.private_clustering import Clusters, affordable_clusters, noisy_clusters
from retain.sketching.releases import (
    Lengths,
    noisy_counts,
    noisy_lengths,
    noisy_moments,
    noisy_sums,
)
from retain.sketching.reservoir import ClassSample, row_limit
from retain.sketching.storage import quantise
from retain.sketching.survey import Frame, Rules, find_rules, move_to_frame

COUNT_SHARE = 0.02
# Noise in a mean of this share of the rows' length is not worth lowering further.
MEAN_ERROR = 0.01
MOMENT_SHARE = 0.65
# A class has its own covariance from this many rows for each √width × noise multiplier.
LARGE_CLASS = 80
WIDEST_MOMENT = 2048
# Unbounded columns are cut at this many standard deviations.
REACH = 5


@dataclass(frozen=True)
class Gaussian:
    """A class in the frame's coordinates: covariance = axesᵀ diag(variances) axes + diag(rest)."""

    mean: Tensor
    error: float  # the standard deviation of the noise in each value of the mean
    axes: Tensor
    variances: Tensor
    rest: Tensor  # negative where noise has given the axes too much
    is_found: bool


def fit_private(
    samples: Mapping[int, ClassSample],
    old: Mapping[int, Mixture],
    accountant: Accountant,
    budget: int,
    generator: torch.Generator,
) -> dict[int, Mixture]:
    """A mixture for each class of these rows alone. `old` must itself be noised."""
    true_counts = torch.tensor([sample.count for sample in samples.values()])
    noise = accountant.noise(COUNT_SHARE)
    released = noisy_counts(true_counts, accountant, COUNT_SHARE)
    totals = shrunk_counts(released, noise)
    width = next(iter(samples.values())).rows.shape[1]

    # Keeping a fixed number of rows would let one row push another out. Each is instead kept
    # by its own key, at a rate so low that the reservoir is all but sure to have had room.
    room = row_limit(width, len(samples))
    rates = ((room - 8 * math.sqrt(room)) / (released.clamp_min(1) + 8 * noise)).clamp_max(1)
    masks = [sample.keys < rate for sample, rate in zip(samples.values(), rates, strict=True)]
    sizes = [int(mask.sum()) for mask in masks]
    table = torch.empty(sum(sizes), width)
    classes = table.split(sizes)
    for rows, sample, mask in zip(classes, samples.values(), masks, strict=True):
        torch.index_select(sample.rows, 0, mask.nonzero()[:, 0], out=rows)
    counts = (totals * rates).clamp_min(1)

    rules = find_rules(table, float(counts.sum()), list(old.values()), accountant)
    frame = move_to_frame(table, float(counts.sum()), list(old.values()), accountant)

    # A large class has its own covariance, and the small ones share one.
    is_large = counts > LARGE_CLASS * math.sqrt(width) * accountant.multiplier
    groups = [[index] for index in is_large.nonzero()[:, 0].tolist()]
    groups += [(~is_large).nonzero()[:, 0].tolist()] if not is_large.all() else []
    labels, mixtures = list(samples), {}
    for group in groups:
        branch = accountant.branch()
        may_cluster = bool(is_large[group[0]])
        members = [classes[index] for index in group]
        gaussians = _fit_gaussians(members, counts[group], frame, may_cluster, branch)
        for index, gaussian in zip(group, gaussians, strict=True):
            label = labels[index]
            gaussian = _within_rules(gaussian, old.get(label), frame, rules)
            part = _ClassFit(gaussian, frame, rules, round(float(totals[index])), budget)
            clusters = part.single_cluster()
            if may_cluster:
                clusters = part.clustered(classes[index], float(counts[index]), branch, generator)
            mixtures[label] = part.mixture(clusters, generator)
    return mixtures


def _fit_gaussians(
    classes: list[Tensor], counts: Tensor, frame: Frame, is_large: bool, accountant: Accountant
) -> list[Gaussian]:
    """A mean for each class, and one covariance for all. A large class leaves budget to cluster."""
    rows = torch.cat(classes)
    labels = torch.repeat_interleave(torch.tensor([len(members) for members in classes]))
    width, total, typical = rows.shape[1], float(counts.sum()), float(counts.median())
    noise = math.sqrt(width) * accountant.multiplier  # its length in a sum, counted in rows
    # Wide rows spread thinly over many directions, so it takes more of them to lift any clear.
    has_moment = is_large or total > 10 * math.sqrt(width) * noise
    most = accountant.left * (0.25 if is_large else 0.65 if has_moment else 0.8)
    share = accountant.share_for(MEAN_ERROR * typical / math.sqrt(width), most)

    def noisy_means(lengths: Lengths, share: float) -> tuple[Tensor, Tensor]:
        radius = lengths.radius(10 * noise / typical)
        sums = noisy_sums(rows, labels, len(classes), radius, accountant, share)
        return sums / counts[:, None], radius * accountant.noise(share) / counts[:, None]

    # A rough mean first, about which the rows can be clipped more tightly.
    first, first_error = noisy_means(frame.lengths, 0.25 * share)
    centres = shrunk_vectors(first, first_error, sparse=False)
    rows -= centres.float()[labels]
    lengths = noisy_lengths(rows, total, frame.lengths.quantile(0.5), accountant)
    share = 0.75 * min(share, accountant.left) if has_moment else accountant.left
    second, second_error = noisy_means(lengths, share)
    weight = first_error**2 / (first_error**2 + second_error**2)
    means = torch.lerp(first, centres + second, weight).float()
    errors = (weight.sqrt() * second_error)[:, 0].tolist()

    radius = lengths.radius(100 * noise / total)
    axes, variances = torch.zeros(0, width), torch.zeros(0)
    rest = torch.full((width,), lengths.mean_square(2 * radius) / width)
    if is_large:
        rest = _column_variances(rows, total, radius, accountant)
    if has_moment:
        share = accountant.left * (MOMENT_SHARE if is_large else 1)
        chosen = rest.topk(min(width, WIDEST_MOMENT)).indices
        scale = lengths.inflation(radius) / total
        moment = scale * noisy_moments([rows[:, chosen]], radius, accountant, share)[0]
        moment_noise = scale * radius**2 * accountant.noise(share)
        values, vectors = shrunk_spectrum(moment, moment_noise)
        variances = values[values > 0].float()
        axes = torch.zeros(len(variances), width)
        axes[:, chosen] = vectors[values > 0].float()
        explained = variances @ axes.square()
        rest -= explained
        if not is_large:
            unexplained = moment.diagonal() - explained[chosen]
            level = unexplained.mean()
            rest[chosen] = (level + shrunk_vectors(unexplained - level, moment_noise)).float()
    is_found = lengths.is_found and frame.lengths.is_found
    return [
        Gaussian(mean, error, axes, variances, rest, is_found)
        for mean, error in zip(means, errors, strict=True)
    ]


def _column_variances(rows: Tensor, count: float, radius: float, accountant: Accountant) -> Tensor:
    """Far less noisy than a second moment's diagonal, as a row's squares make a short vector."""
    squares, width = (rows / radius).clamp_(-1e6, 1e6).square_(), rows.shape[1]
    lengths = noisy_lengths(squares, count, 2 / math.sqrt(width), accountant)
    share = accountant.share_for(MEAN_ERROR * count / math.sqrt(width), 0.12)
    limit = lengths.radius(10 * math.sqrt(width) / count)
    sums = noisy_sums(
        squares, torch.zeros(len(rows), dtype=torch.int64), 1, limit, accountant, share
    )
    return (radius**2 * sums[0] / count).float()


def _within_rules(gaussian: Gaussian, old: Mixture | None, frame: Frame, rules: Rules) -> Gaussian:
    """Take out noise that would show as flags that are never on, or as a background's grain."""
    origin = -frame.centre / frame.scale
    prior = origin.clone()
    if old is not None:
        prior[: old.columns.width] += old.mean / frame.scale[: old.columns.width]
    mean = gaussian.mean.clone()
    if old is not None:
        mean = prior + shrunk_vectors(mean - prior, gaussian.error)
    else:
        is_faint = rules.high.isfinite() & (mean - origin < 2 * gaussian.error)
        mean[is_faint] = origin[is_faint]
    low, high = ((bound - frame.centre) / frame.scale for bound in (rules.low, rules.high))
    # No distribution within these bounds has more variance, and a flag has just this much.
    most = ((mean - low).clamp_min(0) * (high - mean).clamp_min(0)).nan_to_num(torch.inf)
    room = most - gaussian.variances @ gaussian.axes.square()
    rest = torch.where(rules.is_flag, room, torch.minimum(gaussian.rest, room))
    return replace(gaussian, mean=mean, rest=rest)


class _ClassFit:
    """Turns one class's Gaussian into a stored mixture, within the byte budget."""

    def __init__(self, gaussian: Gaussian, frame: Frame, rules: Rules, rows: int, budget: int):
        self.gaussian, self.frame, self.rows = gaussian, frame, rows
        self.mean = frame.centre + frame.scale * gaussian.mean
        self.variance = (gaussian.variances @ gaussian.axes.square() + gaussian.rest).clamp_min(0)
        reach = REACH * (self.variance + self.variance.mean() / 16 + gaussian.error**2).sqrt()
        self.columns = rules.columns(self.mean, frame.scale * reach)
        reserved = 4 * len(self.mean) + 1  # for `error` and `is_found`
        self.sizes = allocate(budget, self.columns, rows, max(1, len(gaussian.axes)), reserved)
        self.axes = gaussian.axes[: self.sizes.dimensions]
        self.variances = gaussian.variances[: self.sizes.dimensions]
        if not len(self.axes):
            self.axes, self.variances = torch.zeros(1, len(self.mean)), torch.ones(1)

    def single_cluster(self) -> Clusters:
        return Clusters(torch.ones(1), torch.zeros(1, len(self.axes)), self.variances.diag()[None])

    def clustered(
        self, rows: Tensor, count: float, accountant: Accountant, generator: torch.Generator
    ) -> Clusters:
        wanted = min(self.sizes.components, affordable_clusters(count, len(self.axes), accountant))
        if wanted < 2 or not self.axes.any():
            return self.single_cluster()
        codes = (rows - self.gaussian.mean) @ self.axes.T
        return noisy_clusters(codes, count, self.variances, wanted, accountant, generator)

    def mixture(self, clusters: Clusters, generator: torch.Generator) -> Mixture:
        columns, scales = self.columns, self.variances.sqrt()
        to_unit = self.frame.scale / columns.span
        rest = (self.variance - self.variances @ self.axes.square()).clamp_min(0)
        stored = quantise("basis", scales[:, None] * self.axes * to_unit, self.sizes.basis_bits)
        stored |= stored_components(
            clusters.shares * self.rows,
            clusters.means / scales,
            clusters.covariances,
            scales,
            self.sizes,
        )
        stored |= quantise("noise", rest.sqrt() * to_unit, 8) | columns.tensors()
        centre = columns.to_unit(self.mean).clamp(0, 1)
        stored |= {
            "rows": torch.tensor(self.rows),
            "centre": centre.half(),
            "gain": torch.ones_like(centre).half(),
            "error": self.gaussian.error * self.frame.scale,
            "is_found": torch.tensor(self.gaussian.is_found),
        }
        deviation = (self.variance.sqrt() * to_unit).minimum((centre * (1 - centre)).sqrt())
        return calibrated(Mixture(stored), centre, deviation, generator)
