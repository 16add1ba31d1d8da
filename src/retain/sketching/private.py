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
from retain.sketching.releases import noisy_counts, noisy_moments, noisy_radius, noisy_sums
from retain.sketching.reservoir import ClassSample, row_limit
from retain.sketching.storage import quantise
from retain.sketching.survey import Frame, Rules, find_rules, move_to_frame

COUNT_SHARE = 0.02
# A second moment is worth its share only from this many rows for each √width × noise multiplier.
ROWS_FOR_MOMENT = 40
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
    rest: Tensor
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
    is_large = counts > 2 * ROWS_FOR_MOMENT * math.sqrt(width) * accountant.multiplier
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
    classes: list[Tensor], counts: Tensor, frame: Frame, may_cluster: bool, accountant: Accountant
) -> list[Gaussian]:
    """A mean for each class, and one covariance for all."""
    rows = torch.cat(classes)
    labels = torch.repeat_interleave(torch.tensor([len(members) for members in classes]))
    width, total, typical = rows.shape[1], float(counts.sum()), float(counts.median())
    strength = total / (math.sqrt(width) * accountant.multiplier)
    has_moment = strength > ROWS_FOR_MOMENT
    most = accountant.left * (0.65 if has_moment else 0.8)
    share = accountant.share_for(0.03 * typical / math.sqrt(width), most)

    # A rough mean first, about which the rows can be clipped more tightly.
    first_share = 0.3 * share
    sums = noisy_sums(rows, labels, len(classes), frame.radius.length, accountant, first_share)
    first = sums / counts[:, None]
    first_error = frame.radius.length * accountant.noise(first_share) / counts[:, None]
    centres = shrunk_vectors(first, first_error, sparse=False)
    rows -= centres.float()[labels]
    quantile = min(max(1 - 100 / strength, 0.5), 0.99)
    radius = noisy_radius(rows, total, quantile, frame.radius.length * 0.7, accountant)

    share = min(0.7 * share, 0.7 * accountant.left) if has_moment else accountant.left
    sums = noisy_sums(rows, labels, len(classes), radius.length, accountant, share)
    second_error = radius.length * accountant.noise(share) / counts[:, None]
    weight = first_error**2 / (first_error**2 + second_error**2)
    means = torch.lerp(first, centres + sums / counts[:, None], weight)
    errors = (weight.sqrt() * second_error)[:, 0].tolist()

    axes, variances = torch.zeros(0, width), torch.zeros(0)
    rest = torch.full((width,), radius.mean_square / width)
    if has_moment:
        share = accountant.left * (0.6 if may_cluster else 1)
        # Of very wide rows, only the columns furthest from zero get their covariances.
        chosen = (frame.centre / frame.scale).abs().topk(min(width, WIDEST_MOMENT)).indices
        moment = noisy_moments([rows[:, chosen]], radius.length, accountant, share)[0] / total
        noise = radius.length**2 * accountant.noise(share) / total
        values, vectors = shrunk_spectrum(moment, noise)
        variances = values[values > 0].float()
        axes = torch.zeros(len(variances), width)
        axes[:, chosen] = vectors[values > 0].float()
        unexplained = moment.diagonal() - (variances @ axes.square())[chosen]
        level = unexplained.mean()
        rest[:] = max(radius.mean_square - float(moment.trace()), 0) / max(width - len(chosen), 1)
        rest[chosen] = (level + shrunk_vectors(unexplained - level, noise)).clamp_min(0).float()
    is_found = radius.is_found and frame.radius.is_found
    return [
        Gaussian(mean.float(), error, axes, radius.lost * variances, radius.lost * rest, is_found)
        for mean, error in zip(means, errors, strict=True)
    ]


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
    room = (most - gaussian.variances @ gaussian.axes.square()).clamp_min(0)
    rest = torch.where(rules.is_flag, room, torch.minimum(gaussian.rest, room))
    return replace(gaussian, mean=mean, rest=rest)


class _ClassFit:
    """Turns one class's Gaussian into a stored mixture, within the byte budget."""

    def __init__(self, gaussian: Gaussian, frame: Frame, rules: Rules, rows: int, budget: int):
        self.gaussian, self.frame, self.rows = gaussian, frame, rows
        self.mean = frame.centre + frame.scale * gaussian.mean
        self.variance = gaussian.variances @ gaussian.axes.square() + gaussian.rest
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
