"""Every statistic that the private fitter takes of the rows.

Each is scaled so that one row moves it by an L2 norm of at most 1, and goes straight to the
accountant. Whatever else a function does is arithmetic on the noisy answer.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from retain.sketching.accounting import Accountant
from retain.sketching.columns import CHUNK_VALUES

# Sizes are counted on a logarithmic scale from 2⁻²⁴ to 2⁴⁰.
LOWEST_OCTAVE, OCTAVES = -24, 64
RADIUS_BINS = 4  # to an octave
NARROW = 8  # columns
# Noise reaches this many standard deviations in one bin of a billion.
SURE = 6.0


@dataclass(frozen=True)
class Lengths:
    """The distribution of the rows' lengths."""

    octaves: Tensor  # log₂ of the middle of each bin
    mass: Tensor
    is_found: bool  # False if noise hid the rows, so that this is only a guess

    def quantile(self, share: float) -> float:
        below = self.mass.cumsum(0)
        last = int((below < share).sum())
        within = 0.5 - float((below[last] - share) / self.mass[last])
        return 2 ** (float(self.octaves[last]) + within / RADIUS_BINS)

    def radius(self, clipped: float) -> float:
        """The length that this share of the rows exceeds, or half of them at most."""
        return self.quantile(1 - min(max(clipped, 0.01), 0.5))

    def mean_square(self, radius: float) -> float:
        """Of the lengths once clipped."""
        return float(self.mass @ self.octaves.exp2().clamp_max(radius).square())

    def inflation(self, radius: float) -> float:
        """The factor that makes up for the variance lost by clipping, outliers aside."""
        return self.mean_square(2 * radius) / self.mean_square(radius)


def noisy_counts(counts: Tensor, accountant: Accountant, share: float) -> Tensor:
    return accountant.release(counts, share)


def noisy_lengths(rows: Tensor, count: float, guess: float, accountant: Accountant) -> Lengths:
    """From a histogram of about `count` rows, with the bins that hold only noise emptied."""
    # The lengths of narrow rows spread over many bins, and need less noise to show.
    tolerable = count / (30 if rows.shape[1] <= NARROW else 15)
    share = max(accountant.share_for(count / 200, 0.02), accountant.share_for(tolerable, 0.15))
    noise, bins = accountant.noise(share), OCTAVES * RADIUS_BINS
    places = _octave(rows.norm(dim=1), RADIUS_BINS)
    histogram = accountant.release(places.bincount(minlength=bins), share)
    octaves = LOWEST_OCTAVE + (torch.arange(bins, dtype=torch.float64) + 0.5) / RADIUS_BINS

    # The likeliest place of a window that holds most rows, where nearer the guess is likelier.
    windows = torch.nn.functional.pad(histogram, (2, 2)).unfold(0, 5, 1).sum(1)
    evidence = windows * 0.7 * count / (5 * noise**2)
    peak = int((evidence - (octaves - math.log2(guess)).abs()).argmax())
    if windows[peak] < 4 * math.sqrt(5) * noise:
        return Lengths(octaves.new_tensor([math.log2(guess)]), octaves.new_ones(1), is_found=False)
    is_near = ((torch.arange(bins) - peak).abs() <= 6) & (histogram > noise)
    mass = histogram * (is_near | (histogram > SURE * noise))
    return Lengths(octaves, mass / mass.sum(), is_found=True)


def noisy_sums(
    rows: Tensor, groups: Tensor, count: int, radius: float, accountant: Accountant, share: float
) -> Tensor:
    """[count, width]: the sum of each group's clipped rows."""
    sums = torch.zeros(count, rows.shape[1], dtype=torch.float64)
    for chunk, members in zip(_chunks(rows), _chunks(groups, rows.shape[1]), strict=True):
        sums.index_add_(0, members, _clipped(chunk, radius))
    return radius * accountant.release(sums, share)


def noisy_moments(
    groups: Sequence[Tensor], radius: float, accountant: Accountant, share: float
) -> Tensor:
    """[groups, width, width]: the sum of x xᵀ over each group's clipped rows."""
    width = groups[0].shape[1]
    moments = torch.zeros(len(groups), width, width, dtype=torch.float64)
    for moment, rows in zip(moments, groups, strict=True):
        for chunk in _chunks(rows):
            clipped = _clipped(chunk, radius)
            moment.addmm_(clipped.T, clipped)
    noisy = accountant.release(moments, share)
    return radius**2 * (noisy + noisy.mT) / 2


def noisy_kinds(
    rows: Tensor, ends: tuple[float, float], accountant: Accountant, share: float
) -> Tensor:
    """[5, width]: each column's values below, at, between, at and above the two ends."""
    low, high = ends
    counts = torch.zeros(5, rows.shape[1], dtype=torch.float64)
    for chunk in _chunks(rows):
        kinds = (chunk >= low).long() + (chunk > low) + (chunk >= high) + (chunk > high)
        counts.scatter_add_(0, kinds, counts.new_ones(1).expand_as(kinds))
    sensitivity = math.sqrt(rows.shape[1])
    return sensitivity * accountant.release(counts / sensitivity, share)


def noisy_magnitudes(rows: Tensor, accountant: Accountant, share: float) -> tuple[Tensor, Tensor]:
    """For each column, the largest power of two that many values come near (NaN if none is sure),
    and how many values are sure to be at most that, zeros aside."""
    counts = torch.zeros(OCTAVES, rows.shape[1], dtype=torch.float64)
    for chunk in _chunks(rows):
        counts.scatter_add_(0, _octave(chunk.abs(), 1), (chunk != 0).double())
    noisy = accountant.release(counts / math.sqrt(rows.shape[1]), share)
    is_sure = noisy > SURE * accountant.noise(share)
    top = (is_sure * torch.arange(1, OCTAVES + 1)[:, None]).amax(0)
    magnitudes = (top + LOWEST_OCTAVE).float().exp2().masked_fill(top == 0, torch.nan)
    return magnitudes, math.sqrt(rows.shape[1]) * (noisy * is_sure).sum(0)


def _octave(sizes: Tensor, bins: int) -> Tensor:
    """The bin of each size. A bin holds its upper edge, and the outer bins all beyond them."""
    places = ((sizes.log2() - LOWEST_OCTAVE) * bins).ceil() - 1
    return places.clamp(0, OCTAVES * bins - 1).long()


def _clipped(rows: Tensor, radius: float) -> Tensor:
    """The rows in units of the radius, shortened to at most 1."""
    rows = rows.double()
    return rows / rows.norm(dim=1, keepdim=True).clamp_min(radius)


def _chunks(rows: Tensor, width: int | None = None) -> tuple[Tensor, ...]:
    return rows.split(math.ceil(CHUNK_VALUES / (width or rows.shape[1])))
