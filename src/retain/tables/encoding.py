"""A column's cells as the values of its inputs, any rows at a time."""

from collections.abc import Mapping

import numpy as np

from retain.tables.columns import Column
from retain.tables.inputs import Category, Flag, Input, Scaled, part_of
from retain.tables.table import Table


class EncodedColumn:
    """The whole column is read at once, since one cell may show how the others are meant."""

    def __init__(self, column: Column, inputs: Mapping[int, Input], table: Table) -> None:
        """`inputs` are the column's own, by their place among all."""
        self.column, self.inputs = column, inputs
        self.choices: dict[str, object] = {}  # how the cells were taken to be meant
        if column.kind == "category":
            self.labels = column.labels(table, list(inputs.values()))
            self.missing = self.labels.codes < 0
            places = {one.key: place for place, one in inputs.items() if isinstance(one, Category)}
            self.places = self.labels.numbered({key: n for key, n in places.items() if key})
        else:
            reading = column.reading(table)
            self.values = reading.values
            self.choices = dict(reading.conventions, bare_numbers=reading.bare_numbers)
            self.missing = np.isnan(self.values)

    def write(self, rows: slice, block: np.ndarray) -> None:
        """Fill in this column's part of a block of zeros."""
        if self.column.kind == "category":
            known = np.flatnonzero(self.places[rows] >= 0)
            block[known, self.places[rows][known]] = 1
        for place, one in self.inputs.items():
            if isinstance(one, Flag):
                block[:, place] = self.missing[rows] == (one.kind == "missing")
            elif isinstance(one, Scaled) and one.part == self.column.trend:
                block[:, place] = one.scaled(self.values[rows].clip(*self.column.limits))
            elif isinstance(one, Scaled):
                block[:, place] = one.scaled(part_of(self.values[rows], one.part))

    def outside(self) -> np.ndarray:
        """Which rows have a value beyond the range seen, and so are held at its edge."""
        if not any(isinstance(one, Scaled) for one in self.inputs.values()):
            return np.zeros(len(self.missing), bool)
        low, high = self.column.limits
        return (self.values < low) | (self.values > high)


def bounds_of(column: Column, one: Input) -> tuple[float, float]:
    """The least and greatest value of an input, on cells within the range seen."""
    if column.retired or (isinstance(one, Category) and one.key is None):
        return 0.0, 0.0
    if not isinstance(one, Scaled):
        return 0.0, 1.0
    low, high = one.scaled(
        np.array(column.ranges[one.part] if one.part == column.trend else (-1, 1), float)
    )
    return min(low, 0.0), max(high, 0.0)  # a missing cell is 0
