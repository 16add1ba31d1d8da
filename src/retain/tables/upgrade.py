"""Erasing from a format 1 schema the values that may be a single row's."""

import numpy as np

from retain.tables import spread
from retain.tables.columns import Column
from retain.tables.inputs import Category, Flag, Input, Scaled
from retain.tables.schema import Schema

_LEAST_SHARE = 1e-4  # a sketch cannot tell smaller shares apart


def without_rare_values(schema: Schema, means: np.ndarray, rows: int) -> Schema:
    """`means` holds each input's mean over the `rows` learned, as the sketch estimates it."""
    encoding = [_rounded(one, mean, rows) for one, mean in zip(schema.encoding, means, strict=True)]
    filled = {
        one.column: rows * (mean if one.kind == "present" else 1 - mean)
        for one, mean in zip(schema.encoding, means, strict=True)
        if isinstance(one, Flag)
    }
    columns = [_coarse(column, filled.get(column.name, rows)) for column in schema.columns]
    return schema.changed(columns=tuple(columns), encoding=tuple(encoding))


def _rounded(one: Input, mean: float, rows: int) -> Input:
    if isinstance(one, Category) and (round(mean * rows) < spread.MIN_ROWS or mean < _LEAST_SHARE):
        return one.changed(key=None)
    if isinstance(one, Scaled) and one.side:  # its centre was next to the least of the far values
        return one.changed(centre=spread.blurred(one.centre, one.scale / 16))
    return one


def _coarse(column: Column, filled_rows: float) -> Column:
    is_rare = round(filled_rows) < spread.MIN_ROWS
    ranges = {}
    for part, (low, high) in column.ranges.items():
        if spread.varies(low, high):
            ranges[part] = spread.beyond(low, high), spread.beyond(high, low)
        elif not is_rare:
            ranges[part] = low, low
    return column.changed(ranges=ranges, baseline=None if is_rare else column.baseline)
