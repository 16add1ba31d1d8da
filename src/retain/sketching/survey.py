"""What the private fitter must learn first: where the rows lie, and what their columns allow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from retain.sketching.accounting import Accountant
from retain.sketching.columns import Columns
from retain.sketching.mixture import Mixture
from retain.sketching.releases import (
    Radius,
    noisy_kinds,
    noisy_magnitudes,
    noisy_radius,
    noisy_sums,
)

# The most that one statistic of single columns may take of the budget.
COLUMN_SHARE = 0.06
# Columns within this factor of the typical one keep their units.
SIMILAR = 8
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
    """Coordinates in which the rows lie about the origin, mostly within `radius`."""

    centre: Tensor
    scale: Tensor
    radius: Radius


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
    if count > 20 * math.sqrt(width) * accountant.noise(COLUMN_SHARE):
        share = accountant.share_for(count / 60 / math.sqrt(width), COLUMN_SHARE)
        units, typical = _units(noisy_magnitudes(rows, accountant, share))
        if (units != 1).any():  # a column may be large by its offset alone, so look again
            rescale(units)
            recentre(typical * math.sqrt(width), 0.002)
            rescale(_units(noisy_magnitudes(rows, accountant, share))[0])
    elif old:
        largest = max(old, key=lambda mixture: mixture.rows)
        known = largest.columns.width
        shift(torch.nn.functional.pad(largest.mean, (0, width - known)))
        if largest.error is not None:
            units = largest.error / largest.error.median().clamp_min(1 / LARGEST)
            rescale(
                torch.nn.functional.pad(units.clamp_min(1 / LARGEST), (0, width - known), value=1)
            )

    radius = noisy_radius(rows, count, 0.6, math.sqrt(width) / 2, accountant)
    for _ in range(3):  # rows far from the origin take several steps to reach
        if count < 2 * math.sqrt(width) * accountant.noise(0.1) or accountant.left < 0.5:
            break
        recentre(radius.length, 0.1)
        before, radius = radius, noisy_radius(rows, count, 0.6, radius.length / 2, accountant)
        if radius.length > before.length / 4:
            break
    return Frame(centre, scale, radius)


def _units(magnitudes: Tensor) -> tuple[Tensor, float]:
    """Divisors that bring outlying columns to the typical magnitude, and that magnitude."""
    typical = magnitudes.nanmedian().nan_to_num(1)
    ratios = (magnitudes / typical).nan_to_num(1)
    return torch.where((ratios >= SIMILAR) | (ratios < 1 / SIMILAR), ratios, 1), float(typical)


def _old_flags(old: Sequence[Mixture], width: int) -> Tensor:
    is_flag = torch.zeros(width, dtype=torch.bool)
    if old:
        columns = max(old, key=lambda mixture: mixture.rows).columns
        is_flag[: columns.width] = (columns.group != 0) & (columns.low == 0) & (columns.high == 1)
    return is_flag
