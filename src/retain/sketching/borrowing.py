"""Fills in what a sketch cannot know from the new rows, which cost no privacy.

Classes tend to vary in the same directions. So the new rows say in which directions a noisy mean
is mostly noise, and how a class varies in the directions that its sketch left out.
"""

import math
from collections.abc import Mapping
from statistics import median_low

import torch
from torch import Tensor

from retain.sketching.denoising import Shape
from retain.sketching.mixture import Mixture, noise_units, padded

MOST_ROWS = 2048
MOST_VALUES = 2**22
# A private class is rough if its mean is off by more than this share of its spread.
ROUGH_ERROR = 0.035
# A rough class is drawn wider than it is, by up to this share of its variance: the teacher labels
# the samples, so too wide costs little, and too narrow leaves real rows undefended.
WIDENING = 0.5
# A private one has this much of that along the lines to its nearest classes.
TOWARD_NEIGHBOURS = 0.2
NEIGHBOURS = 6
MOST_GRAIN = 0.4  # of the columns' mean variance
# Real rows have heavier tails than a Gaussian: the deviation of the log of their lengths.
RADIAL_SPREAD = 0.3


class BorrowingMixture(Mixture):
    """A mixture whose continuous columns take their remainder partly from real deviations.

    `shift` moves the mean, `borrowed` multiplies the deviations, and `kept` the mixture's own
    noise. `lines` are further directions to vary in. All are in the rows' units.
    """

    def __init__(
        self,
        own: Mixture,
        deviations: Tensor,
        shift: Tensor,
        borrowed: Tensor,
        kept: Tensor,
        lines: Tensor | None = None,
    ) -> None:
        vars(self).update(vars(own))
        columns = own.columns
        is_free = (columns.group == 0) & (columns.high > columns.low)
        self.centre = own.centre + is_free * shift / columns.span
        self.noise = torch.where(is_free, kept * own.noise, own.noise)
        self.deviations = deviations[:, : columns.width]
        self.borrowed = is_free * borrowed / columns.span / math.sqrt(2)
        self.lines = None if lines is None else is_free * lines / columns.span

    def remainder(self, count: int, generator: torch.Generator | None) -> Tensor:
        # The difference of two deviations is symmetric, and there are many more pairs than rows.
        pairs = torch.randint(len(self.deviations), (2, count), generator=generator)
        first, second = (self.deviations.index_select(0, chosen) for chosen in pairs)
        remainder, difference = super().remainder(count, generator), first.sub_(second)
        if self.lines is not None:
            draws = torch.randn(count, 1 + len(self.lines), generator=generator)
            difference *= (RADIAL_SPREAD * (draws[:, :1] - RADIAL_SPREAD)).exp()
            remainder.addmm_(draws[:, 1:], self.lines)
        return remainder.addcmul_(difference, self.borrowed)


def borrowing_from(
    mixtures: Mapping[int, Mixture], inputs: Tensor, labels: Tensor | None
) -> dict[int, Mixture]:
    """The mixtures, improved by these new rows. They are for sampling, and must not be stored."""
    rough = {label: mixture for label, mixture in mixtures.items() if _is_rough(mixture)}
    fine = {label: m for label, m in mixtures.items() if m.error is not None and label not in rough}
    if not rough and not fine:
        return dict(mixtures)
    most = max(64, min(MOST_ROWS, MOST_VALUES // inputs[0].numel()))
    chosen = torch.randperm(len(inputs), generator=torch.Generator().manual_seed(0))[:most]
    rows = inputs[chosen.to(inputs.device)].reshape(len(chosen), -1).to("cpu", torch.float32)
    classes = torch.zeros(len(rows)) if labels is None else labels.cpu()[chosen]
    _, members, counts = classes.unique(return_inverse=True, return_counts=True)
    sums = torch.zeros(len(counts), rows.shape[1]).index_add_(0, members, rows)
    new_means = sums / counts[:, None]
    deviations = rows - new_means[members]
    trust = Shape.trust(len(rows) - len(counts), rows.shape[1]) if deviations.any() else 0.0
    return {
        **mixtures,
        **(_with_spread(rough, rows, new_means, deviations, trust) if rough else {}),
        **(_with_texture(fine, deviations, trust) if fine else {}),
    }


def grain_of(mixtures: Mapping[int, Mixture], width: int) -> Tensor | None:
    """For each column, the size of the detail that a private sketch of images has lost.

    Images are known by their many values at a bound. Samples of other rows look real enough.
    """
    own = max(mixtures.values(), key=lambda mixture: mixture.rows)
    is_free, span = own.columns.group == 0, own.columns.span
    is_cut = is_free & (own.mean - own.columns.low < 2 * own.variance.sqrt())
    if own.error is None or _is_rough(own) or is_cut.float().mean() < 0.25:
        return None
    units = noise_units([own], len(span))
    lost = (own.noise * span / units)[is_free].square().mean()
    most = MOST_GRAIN * (own.variance / units.square())[is_free].mean()
    return padded(is_free * units * lost.minimum(most).sqrt(), width)


def _is_rough(mixture: Mixture) -> bool:
    """Whether noise, or having fewer rows than columns, has left its covariance in doubt."""
    if mixture.error is None:
        return mixture.rows < mixture.columns.width
    return mixture.relative_error > ROUGH_ERROR


def _with_spread(
    mixtures: Mapping[int, Mixture],
    rows: Tensor,
    new_means: Tensor,
    deviations: Tensor,
    trust: float,
) -> dict[int, Mixture]:
    """Each has its mean denoised, and its remainder widened and given the new rows' covariance."""
    units, width = noise_units(mixtures.values(), rows.shape[1]), rows.shape[1]
    means = torch.stack([padded(own.mean, width) for own in mixtures.values()])
    traces = [
        float((own.variance / units[: len(own.mean)] ** 2).sum()) for own in mixtures.values()
    ]
    shifts = torch.zeros_like(means)
    errors = [own.error for own in mixtures.values() if own.error is not None]
    if errors:
        noise = torch.stack([(error / units[: len(error)]).median() for error in errors])
        typical = sum(traces) / len(traces)
        shifts = units * _denoised_means(means / units, noise, typical, rows / units) - means

    size = float((deviations / units).square().sum(1).mean()) or 1.0
    centres = torch.cat([means + shifts, new_means]) / units
    distances = torch.cdist(centres[: len(means)], centres)
    nearest = distances.topk(min(1 + NEIGHBOURS, len(centres)), largest=False).indices[:, 1:]
    improved: dict[int, Mixture] = {}
    for index, (label, own) in enumerate(mixtures.items()):
        known = own.columns.width
        noise = (own.columns.group == 0) * own.noise * own.columns.span / units[:known]
        rest = float(noise.square().sum())
        doubt = traces[index] * known / (known + own.rows)
        # An exact class knows its own main directions, and needs no lines for them.
        toward = 0 if own.error is None else TOWARD_NEIGHBOURS
        wanted = rest + (WIDENING - toward) * doubt
        borrowed = torch.tensor(trust * wanted / size).sqrt()
        kept = torch.tensor((1 - trust) * wanted / max(rest, 0.01 * wanted, 1e-30)).sqrt()
        lines = centres[nearest[index]] - centres[index]
        lines *= units * math.sqrt(toward * doubt) / lines.norm().clamp_min(1e-15)
        shift, lines = shifts[index, :known], lines[:, :known]
        improved[label] = BorrowingMixture(
            own, deviations, shift, borrowed, kept, lines if toward else None
        )
    return improved


def _with_texture(
    mixtures: Mapping[int, Mixture], deviations: Tensor, trust: float
) -> dict[int, Mixture]:
    """Each keeps its columns' means and variances, and its remainder gains real correlations.

    Independent noise would be a grain by which the student could tell samples from new rows.
    """
    units = noise_units(mixtures.values(), deviations.shape[1])
    texture, shape = deviations / units, Shape.of(deviations / units)
    # The mixtures have their own main directions, so as many of the new rows' are flattened.
    main = min(median_low(len(own.basis) for own in mixtures.values()), len(shape.axes) - 1)
    cuts = 1 - (shape.variances[main] / shape.variances[:main].clamp_min(1e-30)).sqrt()
    texture -= (texture @ shape.axes[:main].T * cuts) @ shape.axes[:main]
    sizes = texture.square().mean(0).sqrt()
    shares = trust * (sizes > 1e-4 * sizes.max())
    texture /= sizes.clamp_min(1e-30)
    improved: dict[int, Mixture] = {}
    for label, own in mixtures.items():
        share = shares[: own.columns.width]
        borrowed = share.sqrt() * own.noise * own.columns.span
        improved[label] = BorrowingMixture(own, texture, 0 * share, borrowed, (1 - share).sqrt())
    return improved


def _denoised_means(means: Tensor, noise: Tensor, trace: float, rows: Tensor) -> Tensor:
    """Each mean is shrunk toward the mean of all, and that toward the new rows' mean."""
    new_centre, noise = rows.mean(0), noise.clamp_min(1e-15)
    shape = Shape.of(rows - new_centre)
    precision = (noise.min() / noise).square()
    centre, centre_noise = precision @ means / precision.sum(), noise.min() / precision.sum().sqrt()
    shift = shape.denoised((centre - new_centre)[None], centre_noise[None], trace / 8)
    return new_centre + shift + shape.denoised(means - centre, noise, trace / 2)
