"""What the private fitter must learn first: where the rows lie, and what their columns allow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from retain.sketching.accounting import Accountant
from retain.sketching.columns import Columns
from retain.sketching.mixture import Mixture, noise_units, padded
from retain.sketching.releases import (
    Lengths,
    noisy_kinds,
    noisy_lengths,
    noisy_magnitudes,
    noisy_sums,
)

# The most that one statistic of single columns may take of the budget.
COLUMN_SHARE = 0.06
# Columns within this factor of the typical one keep their units.
SIMILAR = 8
# More are pixels or features, which share a unit and often rest on a small constant.
MOST_UNLIKE_COLUMNS = 256
# Scaled values are held below this, so that their squares can be summed in float32.
LARGEST = 1e15


@dataclass(frozen=True)
class Rules:
    """What each column may hold. A bound is infinite where none was found."""

    low: Tensor
    high: Tensor
    is_flag: Tensor

    def columns(self, mean: Tensor, reach: Tensor) -> Columns:
        """With `mean` ± `reach` in place of the bounds that were not found."""
        mean = mean.clamp(self.low, self.high)
        low = torch.where(self.low.isfinite(), self.low, mean - reach)
        high = torch.where(self.high.isfinite(), self.high, mean + reach)
        return Columns(low, high, -self.is_flag.cumsum(0) * self.is_flag)


@dataclass(frozen=True)
class Frame:
    """Coordinates in which the rows lie about the origin."""

    centre: Tensor
    scale: Tensor
    lengths: Lengths


def find_rules(rows: Tensor, count: float, old: Sequence[Mixture], accountant: Accountant) -> Rules:
    """Which columns are flags, and which stop at 0 or 1. Too few rows inherit the old flags."""
    width = rows.shape[1]
    has_floor = has_ceiling = is_flag = _old_flags(old, width)
    if count > 12 * math.sqrt(width) * accountant.noise(COLUMN_SHARE):
        share = accountant.share_for(count / 200 / math.sqrt(width), COLUMN_SHARE)
        noise = math.sqrt(width) * accountant.noise(share)
        below, zeros, between, ones, above = noisy_kinds(rows, (0, 1), accountant, share)

        def is_absent(counts: Tensor, among: Tensor) -> bool:
            """Summed over many columns, a kind of value shows that is too rare in any one."""
            return bool(counts[among].sum() < 4 * noise * among.sum().sqrt())

        has_floor = below < 4 * noise
        has_floor &= (zeros + ones > 4 * noise) | is_absent(below, has_floor)
        has_ceiling = has_floor & (above < 4 * noise)
        has_ceiling &= (ones > 4 * noise) | is_absent(above, has_ceiling)
        is_flag = has_ceiling & (between < 4 * noise)
        is_flag &= (ones > 4 * noise) | bool(between[is_flag].sum() < ones[is_flag].sum())
    low = torch.where(has_floor, 0.0, -torch.inf)
    return Rules(low, torch.where(has_ceiling, 1.0, torch.inf), is_flag)


def move_to_frame(
    rows: Tensor, count: float, old: Sequence[Mixture], accountant: Accountant
) -> Frame:
    """Centre and scale `rows` in place. The old mixtures are free, and give the first guess."""
    width = rows.shape[1]
    centre, scale = torch.zeros(width), torch.ones(width)
    together = torch.zeros(len(rows), dtype=torch.int64)

    def shift(offset: Tensor) -> None:
        rows.sub_(offset.float()).clamp_(-LARGEST, LARGEST)
        centre.addcmul_(offset.float(), scale)

    def recentre(radius: float, error: float) -> None:
        share = accountant.share_for(error * count / math.sqrt(width), 0.1)
        shift(noisy_sums(rows, together, 1, radius, accountant, share)[0] / count)

    def rescale(units: Tensor) -> None:
        rows.div_(units).clamp_(-LARGEST, LARGEST)
        scale.mul_(units)

    rows.clamp_(-LARGEST, LARGEST)
    largest = max(old, key=lambda mixture: mixture.rows, default=None)
    if count > 20 * math.sqrt(width) * accountant.noise(COLUMN_SHARE):
        share = accountant.share_for(count / 60 / math.sqrt(width), COLUMN_SHARE)
        # A column may be large by its offset alone, which shows once it has been centred.
        for _ in range(5):
            units, typical = _units(*noisy_magnitudes(rows, accountant, share), count, scale != 1)
            rescale(units)
            # An enlarged column's rare large values would set the radius, and so all the noise.
            limits = torch.where(units < 1, 2 * SIMILAR * typical, LARGEST)
            rows.clamp_(-limits, limits)
            if units.log2().abs().max() <= 1 or accountant.left < 0.75:
                break
            recentre(typical * math.sqrt(width), 0.005)
    elif largest is not None and largest.error is not None:
        shift(padded(largest.mean, width))
        rescale(noise_units([largest], width))

    guess = math.sqrt(width) / 2
    if largest is not None:
        guess = (
            float((largest.variance / scale[: largest.columns.width] ** 2).sum().sqrt()) or guess
        )
    lengths = noisy_lengths(rows, count, guess, accountant)
    for _ in range(3):  # rows far from the origin take several steps to reach
        if count < 2 * math.sqrt(width) * accountant.noise(0.1) or accountant.left < 0.5:
            break
        radius = lengths.quantile(0.6)
        recentre(radius, 0.1)
        lengths = noisy_lengths(rows, count, radius, accountant)
        if lengths.quantile(0.6) > radius / 4:
            break
    return Frame(centre, scale, lengths)


def _units(
    magnitudes: Tensor, covered: Tensor, count: float, is_rescaled: Tensor
) -> tuple[Tensor, float]:
    """Divisors that bring outlying columns to the typical magnitude, and that magnitude."""
    typical = magnitudes.nanmedian().nan_to_num(1)
    ratios = (magnitudes / typical).nan_to_num(1)
    # A column that is small on only some rows may hide large values, which must not be enlarged.
    is_small = ((ratios < 1 / (2 * SIMILAR)) | is_rescaled) & (covered > count / 2)
    is_small &= len(ratios) <= MOST_UNLIKE_COLUMNS
    return torch.where((ratios >= SIMILAR) | is_small, ratios, 1), float(typical)


def _old_flags(old: Sequence[Mixture], width: int) -> Tensor:
    is_flag = torch.zeros(width, dtype=torch.bool)
    if old:
        columns = max(old, key=lambda mixture: mixture.rows).columns
        is_flag[: columns.width] = (columns.group != 0) & (columns.low == 0) & (columns.high == 1)
    return is_flag
