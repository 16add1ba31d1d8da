"""Fills in what a rough sketch cannot know from the new rows, which cost no privacy.

Classes tend to vary in the same directions. So the new rows say in which directions a noisy mean
is mostly noise, and how a class spreads where its own rows were too few to tell.
"""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from retain.sketching.mixture import Mixture

MOST_ROWS = 2048
BANK_VALUES = 2**22
# A rough class is drawn wider than it is, by up to this share of its variance: the old network
# labels the samples, so too wide costs little, and too narrow leaves real rows undefended.
WIDENING = 0.5


class BorrowingMixture(Mixture):
    """A mixture with another mean, whose remainder is partly drawn from a bank of deviations."""

    def __init__(self, own: Mixture, mean: Tensor, bank: Tensor, amount: float, kept: float):
        self.__dict__.update(copy.copy(own.__dict__))
        is_continuous = own.columns.group == 0
        self.centre = own.centre + is_continuous * (mean - own.mean) / own.columns.span
        self.bank = bank[:, : own.columns.width]
        self.bank_scale = (
            amount * (is_continuous & (own.columns.high > own.columns.low)) / own.columns.span
        )
        self.noise = torch.where(is_continuous, kept * own.noise, own.noise)

    def remainder(self, count: int, generator: torch.Generator | None) -> Tensor:
        # The difference of two deviations is symmetric, and there are many more pairs than rows.
        first, second = self.bank[torch.randint(len(self.bank), (2, count), generator=generator)]
        borrowed = first.sub_(second)
        return (
            super().remainder(count, generator).addcmul_(borrowed, self.bank_scale / math.sqrt(2))
        )


@dataclass(frozen=True)
class _Shape:
    """A covariance of trace 1: `variances` along `axes`, plus `floor` in every direction."""

    axes: Tensor
    variances: Tensor
    floor: float

    @classmethod
    def of(cls, centred: Tensor) -> "_Shape":
        trust = _trust(*centred.shape) if centred.any() else 0.0
        if len(centred) > centred.shape[1]:
            variances, vectors = torch.linalg.eigh(centred.T @ centred)
            axes = vectors.T
        else:
            _, deviations, axes = torch.linalg.svd(centred, full_matrices=False)
            variances = deviations.square()
        variances = variances.clamp_min(0) / variances.sum().clamp_min(1e-30)
        return cls(axes, trust * variances, (1 - trust) / centred.shape[1])

    def denoised(self, noisy: Tensor, noise: Tensor, least: float) -> Tensor:
        """The Wiener estimate of each row.

        The true rows are taken to have this shape, and a mean square length of at least `least`.
        """
        noise = noise.square().clamp_min(1e-30)[:, None]
        weights = (noise.min() / noise[:, 0]).sqrt()
        excess = noisy.square().sum(1) - noisy.shape[1] * noise[:, 0]
        trace = max(float(weights @ excess / weights.sum()), least)
        along, across = trace * (self.variances + self.floor), trace * self.floor
        gain, floor_gain = along / (along + noise), across / (across + noise)
        return floor_gain * noisy + (noisy @ self.axes.T * (gain - floor_gain)) @ self.axes


def is_rough(mixture: Mixture) -> bool:
    """Whether noise, or having fewer rows than columns, has left its covariance in doubt."""
    if mixture.error is not None:
        return len(mixture.sizes) == 1
    return mixture.rows < mixture.columns.width


def borrowing_from(
    mixtures: Mapping[int, Mixture], inputs: Tensor, labels: Tensor | None
) -> dict[int, Mixture]:
    """The mixtures, with the rough ones improved by these new rows. For sampling only."""
    rough = {label: mixture for label, mixture in mixtures.items() if is_rough(mixture)}
    if not rough or len(inputs) < 2:
        return dict(mixtures)
    generator = torch.Generator().manual_seed(0)
    width = inputs[0].numel()
    most = max(64, min(MOST_ROWS, BANK_VALUES // width))
    chosen = torch.randperm(len(inputs), generator=generator)[:most]
    rows = (
        inputs[chosen.to(inputs.device)].detach().reshape(len(chosen), -1).to("cpu", torch.float32)
    )
    classes = torch.zeros(len(rows)) if labels is None else labels.cpu()[chosen]

    def stacked(vectors: list[Tensor]) -> Tensor:
        return torch.stack([pad(vector, (0, width - len(vector))) for vector in vectors])

    # Work in the units in which the privacy noise is alike in every column.
    errors = stacked([torch.zeros(1) if m.error is None else m.error for m in rough.values()])
    units = (errors / errors.amax(1, keepdim=True).clamp_min(1e-30)).mean(0)
    units = torch.where(units > 0, units, units.median().item() or 1.0)
    noise, rows = (errors / units).amax(1), rows / units
    means = stacked([mixture.mean for mixture in rough.values()]) / units
    traces = (stacked([mixture.variance for mixture in rough.values()]) / units.square()).sum(1)
    if noise.all():
        means = _denoised_means(means, noise, float(traces.mean()), rows)

    bank = _within_classes(rows, classes)
    size = float(bank.square().sum(1).mean())
    trust = _trust(len(bank) - len(classes.unique()), width) if size else 0.0
    bank = bank * units / math.sqrt(size or 1)
    improved = {}
    for (label, own), mean, trace in zip(rough.items(), means, traces, strict=True):
        known = own.columns.width
        is_continuous = own.columns.group == 0
        rest = float((is_continuous * own.noise * own.columns.span / units[:known]).square().sum())
        wanted = rest + float(trace) * WIDENING * known / (known + own.rows)
        improved[label] = BorrowingMixture(
            own,
            (mean * units)[:known],
            bank,
            amount=math.sqrt(trust * wanted),
            kept=math.sqrt((1 - trust) * wanted / max(rest, 0.01 * wanted, 1e-30)),
        )
    return {**mixtures, **improved}


def _denoised_means(means: Tensor, noise: Tensor, trace: float, rows: Tensor) -> Tensor:
    """Each mean is shrunk toward the mean of all, and that toward the new rows' mean."""
    new_centre = rows.mean(0)
    shape = _Shape.of(rows - new_centre)
    precision = (noise.min() / noise).square()
    centre = precision @ means / precision.sum()
    centre_noise = noise.min() / precision.sum().sqrt()
    shift = shape.denoised((centre - new_centre)[None], centre_noise[None], trace / 8)
    offsets = shape.denoised(means - centre, noise, trace / 2)
    return new_centre + shift + offsets


def _within_classes(rows: Tensor, classes: Tensor) -> Tensor:
    _, members, counts = classes.unique(return_inverse=True, return_counts=True)
    sums = torch.zeros(len(counts), rows.shape[1]).index_add_(0, members, rows)
    return rows - (sums / counts[:, None])[members]


def _trust(rows: int, width: int) -> float:
    """How far to go by the covariance of this many rows, rather than by equal variances."""
    return 0.9 * rows / (rows + width / 8)
