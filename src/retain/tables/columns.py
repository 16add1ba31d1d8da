"""What is known of one column, and the inputs that new rows of it call for."""

from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np

from retain.tables.dates import require_dates
from retain.tables.inputs import (
    LINEAR_RANGE,
    Category,
    Finite,
    Flag,
    Input,
    Part,
    Scaled,
    Side,
    Stored,
    part_of,
)
from retain.tables.kinds import Kind, kind_of, storable_categories
from retain.tables.labels import natural_order, read_labels
from retain.tables.numerals import require_numbers
from retain.tables.table import Table

Range = tuple[Finite, Finite]
_FAR_SHARE = 0.1
_WAVE_SCALE = 2.0  # a date has up to six waves, which must not drown the other columns


class Column(Stored):
    name: str
    kind: Kind
    ranges: dict[Part, Range] = {}  # noqa: RUF012 (pydantic copies it)
    baseline: str | None = None  # the first table's only category, which is 0 in every input

    def values(self, table: Table) -> np.ndarray:
        """Of a column of numbers or dates; NaN where missing."""
        return (require_dates if self.kind == "date" else require_numbers)(table, self.name)

    def encode(self, table: Table, inputs: Sequence[Input]) -> Iterator[np.ndarray]:
        """The values of this column's inputs, one after another."""
        if self.kind == "category":
            labels = read_labels(table, self.name)
            code_of_key = {key: code for code, key in enumerate(labels.keys)}
            missing = labels.codes < 0
        else:
            values = self.values(table)
            missing = np.isnan(values)
        for one in inputs:
            if isinstance(one, Scaled):
                yield one.encode(values)
            elif isinstance(one, Category):
                yield labels.codes == code_of_key.get(one.key, -2)
            else:
                yield missing if one.kind == "missing" else ~missing

    def extended(
        self, table: Table, inputs: Sequence[Input], is_first: bool
    ) -> tuple["Column", list[Input]]:
        """The column after this table, and the inputs to append, which are 0 on earlier rows."""
        column, added = self, list[Input]()
        was_empty = self.kind == "empty"
        if was_empty:
            column = self._with_kind(table)
            # "None" alone reads as empty, but it was a category if other categories follow it.
            was_empty = not (self.baseline and column.kind == "category")
        if column.kind in ("empty", "identifier", "dropped"):
            return column, []

        if column.kind == "category":
            labels = read_labels(table, self.name)
            known = {one.key for one in inputs if isinstance(one, Category)}
            new = set(storable_categories(labels)) - known - {column.baseline}
            added += [Category(column=self.name, key=key) for key in sorted(new, key=natural_order)]
            missing = labels.codes < 0
        else:
            values = column.values(table)
            missing = np.isnan(values)
            if not missing.all():
                column, scaled = column._with_values(values[~missing], inputs)
                added += scaled

        if was_empty and not is_first:
            added.append(Flag(kind="present", column=self.name))
        elif missing.any() and not any(isinstance(one, Flag) for one in inputs):
            added.append(Flag(kind="missing", column=self.name))
        return column, added

    def _with_kind(self, table: Table) -> "Column":
        kind, baseline = kind_of(table, self.name), None
        if kind in ("empty", "category"):
            labels = read_labels(table, self.name)
            keys = storable_categories(labels)
            baseline = self.baseline or (keys[0] if len(keys) == len(labels.keys) == 1 else None)
        return Column(name=self.name, kind=kind, baseline=baseline)

    def _with_values(
        self, values: np.ndarray, inputs: Sequence[Input]
    ) -> tuple["Column", list[Scaled]]:
        ranges, added = dict(self.ranges), []
        parts: tuple[Part, ...] = get_args(Part)[1:] if self.kind == "date" else ("value",)
        for part in parts:
            series, before = part_of(values, part), ranges.get(part)
            low, high = float(series.min()), float(series.max())
            if before is not None:
                low, high = min(low, before[0]), max(high, before[1])
            ranges[part] = low, high
            existing = [one for one in inputs if isinstance(one, Scaled) and one.part == part]
            if before is not None and existing:
                added += self._for_far_values(part, series, _reach(before, existing))
            elif varies(low, high):
                added += self._first_inputs(part, series, before)
        return Column(name=self.name, kind=self.kind, ranges=ranges), added

    def _first_inputs(self, part: Part, series: np.ndarray, before: Range | None) -> list[Scaled]:
        """A series that was constant is centred on that constant, which keeps old rows at 0."""
        centre = float(series.mean()) if before is None else before[0]
        scale = max(float(np.sqrt(np.mean((series - centre) ** 2))), 1e-150)
        if part == "days":
            scale *= 12**0.5  # the whole span, since time will run on past it
        elif part != "value":
            scale = _WAVE_SCALE  # a few days show only a sliver of the yearly wave
        first = [Scaled(column=self.name, part=part, centre=centre, scale=scale)]
        if before is not None and series.std() < scale / 10:
            return first + self._for_far_values(part, series, before)
        return first

    def _for_far_values(self, part: Part, series: np.ndarray, reach: Range) -> list[Scaled]:
        """Where many values lie beyond `reach` they are squashed together; spread them out."""
        added = []
        for sign, edge in ((1, reach[1]), (-1, reach[0])) if part in ("value", "days") else ():
            far = sign * series[sign * series > sign * edge]
            if len(far) >= _FAR_SHARE * len(series) and varies(far.min(), far.max()):
                start = float(np.quantile(far, 0.01))
                scale = max(float(np.sqrt(np.mean((far - start) ** 2))), 1e-150)
                side: Side = "above" if sign > 0 else "below"
                where = {"centre": sign * start, "scale": scale, "side": side}
                added.append(Scaled(column=self.name, part=part, **where))
        return added


def varies(low: float, high: float) -> bool:
    """A constant that has been through float32 is still that constant."""
    return high - low > 1e-7 * max(abs(low), abs(high)) + 1e-140


def _reach(seen: Range, inputs: Sequence[Scaled]) -> Range:
    """The values that old rows had, and those that existing inputs pass unsquashed."""
    lows = [one.centre - LINEAR_RANGE * one.scale for one in inputs if one.side != "above"]
    highs = [one.centre + LINEAR_RANGE * one.scale for one in inputs if one.side != "below"]
    return min([seen[0], *lows]), max([seen[1], *highs])
