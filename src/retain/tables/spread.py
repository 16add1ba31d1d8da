"""Summaries of a column's numbers that one bad cell cannot sway, and that give no row away."""

import math

import numpy as np

Range = tuple[float, float]
MIN_ROWS = 5  # a value on fewer rows than this is never stored
_FEW_ROWS = 20  # the exact mean and spread of fewer say too much about each
_GAP, _GAP_AMONG_FEW, _FEW_VALUES = 5, 100, 8
_MOST_OUTLIERS = 0.25
_RANGE_STEPS = 16


def varies(low: float, high: float) -> bool:
    """A constant that has been through float32 is still that constant."""
    return high - low > 1e-7 * max(abs(low), abs(high)) + 1e-140


def outliers(values: np.ndarray) -> np.ndarray:
    """Which values lie beyond a wide gap, as a typing slip or a -9999 for "unknown" does.

    The gap must be wider where the other values have a long tail, so that the tail is kept.

    >>> outliers(np.array([3, 1, 4, -9999, 5, 9])).nonzero()[0].tolist()
    [3]
    """
    distinct = np.unique(values)
    if len(distinct) < 3:
        return np.zeros(len(values), bool)
    middle = distinct[len(distinct) // 2]
    distances = np.sort(np.abs(distinct - float(middle)))[1:]
    usual = np.hypot.accumulate(distances) / np.sqrt(np.arange(len(distances)) + 1)
    gap = np.maximum(distances / usual, _GAP if len(distinct) >= _FEW_VALUES else _GAP_AMONG_FEW)
    is_last = distances[1:] > (gap * distances)[:-1]
    is_last[: -max(2, len(distinct) // 20)] = False
    far = np.abs(values - middle) > distances[:-1][is_last].min(initial=np.inf)
    return far & (far.mean() <= _MOST_OUTLIERS)


def ordinary(values: np.ndarray) -> np.ndarray:
    """Without outliers, and without the few exceptions in a column that is otherwise constant."""
    if len(values) >= _FEW_ROWS:
        is_usual = values == np.median(values[:_FEW_ROWS])
        if len(values) - is_usual.sum() < MIN_ROWS:
            return values[is_usual]
    return values[~outliers(values)]


def centre_and_scale(values: np.ndarray, centre: float | None = None) -> tuple[float, float]:
    """The mean, or the `centre` given, and the root mean square distance from it.

    They are rounded where they would give a row's value away.
    """
    mean = float(values.mean()) if centre is None else centre
    scale = max(float(np.sqrt(np.mean((values - mean) ** 2))), 1e-150)
    exceptions = np.count_nonzero(values != np.median(values[:_FEW_ROWS]))
    rows = [exceptions, np.count_nonzero(values == mean), np.count_nonzero(values == scale)]
    if len(values) >= _FEW_ROWS and not any(0 < count < MIN_ROWS for count in rows):
        return mean, scale
    return blurred(mean, scale / 4) if centre is None else mean, blurred(scale, scale / 4)


def blurred(value: float, precision: float) -> float:
    """A number near `value`, on a grid that round numbers are not on."""
    step = _power_of_two(precision)
    return (math.floor(value / step) + 1 / math.e) * step


def beyond(value: float, anchor: float) -> float:
    """A round number a little further from `anchor` than `value` is.

    >>> beyond(63557, 20000), beyond(0, 1)
    (65536.0, -0.0625)
    """
    step = math.copysign(_power_of_two(abs(value - anchor) / _RANGE_STEPS), value - anchor)
    return (math.floor(value / step) + 1) * step


def widened(seen: Range | None, values: np.ndarray, usual: np.ndarray) -> Range | None:
    """The range `seen`, widened to the `usual` values and to outliers that many rows share."""
    ends = [usual.min(), usual.max(), *(seen or ())]
    least, greatest = float(min(ends)), float(max(ends))
    others, counts = np.unique(values[(values < least) | (values > greatest)], return_counts=True)
    ends += others[counts >= MIN_ROWS].tolist()
    if not varies(least, greatest):
        return seen or ((least, least) if len(usual) >= MIN_ROWS else None)
    low, high = float(min(ends)), float(max(ends))
    return (
        low if seen and low == seen[0] else beyond(low, greatest),
        high if seen and high == seen[1] else beyond(high, least),
    )


def _power_of_two(size: float) -> float:
    return 2.0 ** math.floor(math.log2(size))
