"""What is known of one column, and the inputs that new rows of it call for."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from retain.tables import spread
from retain.tables.conventions import UNKNOWN, Conventions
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
from retain.tables.labels import Labels, label_conventions, natural_order, read_labels
from retain.tables.numerals import Reading, require_numbers
from retain.tables.spread import Range
from retain.tables.table import Table

_FAR_SHARE = 0.1
_WAVE_SCALE = 2.0  # a date has up to six waves, which must not drown the other columns


class Column(Stored):
    name: str
    kind: Kind
    ranges: dict[Part, tuple[Finite, Finite]] = {}  # noqa: RUF012 (pydantic copies it)
    baseline: str | None = None  # the first table's only category, which is 0 in every input
    conventions: Conventions = UNKNOWN
    held: bool = False  # values beyond the range seen count as its edge; not so in format 1
    optional: bool = False  # an update added it, so older tables lack it
    retired: bool = False  # it is not read, and its inputs are 0

    @property
    def trend(self) -> Part:
        """The part that has a size, unlike a date's waves."""
        return "days" if self.kind == "date" else "value"

    @property
    def limits(self) -> Range:
        """What the trend is held to."""
        return self.ranges.get(self.trend, (-np.inf, np.inf)) if self.held else (-np.inf, np.inf)

    def values(self, table: Table) -> np.ndarray:
        """Of a column of numbers or dates; NaN where missing."""
        return self.reading(table).values

    def labels(self, table: Table, inputs: Sequence[Input]) -> Labels:
        """Of a column of categories, with the keys that its `inputs` have."""
        return read_labels(table, self.name, self.conventions, self.keys(inputs))

    def keys(self, inputs: Sequence[Input]) -> set[str]:
        keys = {self.baseline, *(one.key for one in inputs if isinstance(one, Category))}
        return {key for key in keys if key is not None}

    def extended(
        self, table: Table, inputs: Sequence[Input], is_first: bool
    ) -> tuple["Column", list[Input]]:
        """The column after this table, and the inputs to append, which are 0 on earlier rows."""
        column, added = self, list[Input]()
        was_empty = self.kind == "empty" or (self.optional and not inputs)
        if self.kind == "empty":
            column = self.changed(kind=kind_of(table, self.name))
        if column.kind in ("empty", "category") and not inputs:
            column = column._with_baseline(table)
            # "None" alone reads as empty, but it was a category if other categories follow it.
            was_empty &= not (self.baseline and column.kind == "category")
        if column.kind == "category":
            column, added, missing = column._with_labels(table, inputs)
        elif column.kind in ("number", "date"):
            column, added, missing = column._with_values(table, inputs)
        else:
            return column, []

        if was_empty and not is_first:
            added.append(Flag(kind="present", column=self.name))
        elif missing.any() and not any(isinstance(one, Flag) for one in inputs):
            added.append(Flag(kind="missing", column=self.name))
        return column, added

    def reading(self, table: Table) -> Reading:
        if self.kind == "date":
            return require_dates(table, self.name, self.conventions)
        seen = self.ranges.get("value") if self.held else None
        return require_numbers(table, self.name, self.conventions, seen)

    def _with_baseline(self, table: Table) -> "Column":
        column = self
        if self.kind == "category" and self.conventions.codes is None:
            column = self.changed(conventions=label_conventions(table, self.name))
        labels = read_labels(table, self.name, column.conventions)
        keys = storable_categories(labels)
        alone = keys[0] if len(keys) == len(labels.keys) == 1 else None
        return column.changed(baseline=self.baseline or alone)

    def _with_labels(
        self, table: Table, inputs: Sequence[Input]
    ) -> tuple["Column", list[Input], np.ndarray]:
        column = self
        if self.conventions.codes is False:  # format 1 has None, and keys that lack their zeros
            column = self.changed(conventions=label_conventions(table, self.name, self.conventions))
        labels = column.labels(table, inputs)
        new = sorted(set(storable_categories(labels)) - self.keys(inputs), key=natural_order)
        return column, [Category(column=self.name, key=key) for key in new], labels.codes < 0

    def _with_values(
        self, table: Table, inputs: Sequence[Input]
    ) -> tuple["Column", list[Input], np.ndarray]:
        reading = self.reading(table)
        missing = np.isnan(reading.values)
        if missing.all():
            return self.changed(held=True), [], missing
        values = reading.values[~missing]
        usual = spread.ordinary(values)
        ranges, added = dict(self.ranges), list[Input]()
        parts: tuple[Part, ...] = get_args(Part)[1:] if self.kind == "date" else ("value",)
        for part in parts:
            series, before = part_of(usual, part), ranges.get(part)
            if not (
                seen := spread.widened(before, values if part == self.trend else series, series)
            ):
                continue
            ranges[part] = seen
            existing = [one for one in inputs if isinstance(one, Scaled) and one.part == part]
            if before is not None and existing:
                added += self._for_far_values(part, series, _reach(before, existing))
                added += self._for_swamped_values(part, series, before, existing)
            elif spread.varies(*seen):
                added += self._first_inputs(part, series, before)
        binary = self.conventions.binary is not False and bool(np.isin(usual, (0, 1)).all())
        conventions = self.conventions.joined(reading.conventions).changed(binary=binary)
        return self.changed(ranges=ranges, conventions=conventions, held=True), added, missing

    def _first_inputs(self, part: Part, series: np.ndarray, before: Range | None) -> list[Scaled]:
        """A series that was constant is centred on that constant, which keeps old rows at 0."""
        centre, scale = spread.centre_and_scale(series, before[0] if before else None)
        if part == "days":
            scale *= 12**0.5  # the whole span, since time will run on past it
        elif part != "value":
            scale = _WAVE_SCALE  # a few days show only a sliver of the yearly wave
        first = [Scaled(column=self.name, part=part, centre=centre, scale=scale)]
        if before is not None and series.std() < scale / 10:
            return first + self._for_far_values(part, series, before)
        return first

    def _for_swamped_values(
        self, part: Part, series: np.ndarray, before: Range, inputs: Sequence[Scaled]
    ) -> list[Scaled]:
        """In format 1 one bad cell could set the scale, and leave all other values near 0."""
        first = inputs[0]
        if self.held or part != self.trend or len(np.unique(series)) < 2:
            return []
        had_outlier = np.abs(np.subtract(before, first.centre)).max() > LINEAR_RANGE * first.scale
        centre, scale = spread.centre_and_scale(series)
        if had_outlier and 10 * scale < first.scale > abs(centre - first.centre):
            return [Scaled(column=self.name, part=part, centre=centre, scale=scale)]
        return []

    def _for_far_values(self, part: Part, series: np.ndarray, reach: Range) -> list[Scaled]:
        """Where many values lie beyond `reach` they are squashed together; spread them out."""
        added = []
        sides: list[tuple[Side, int, float]] = [("above", 1, reach[1]), ("below", -1, -reach[0])]
        for side, sign, edge in sides if part == self.trend else ():
            far = sign * series[sign * series > edge]
            if len(far) >= _FAR_SHARE * len(series) and spread.varies(far.min(), far.max()):
                start = max(edge, spread.beyond(float(far.min()), float(far.max())))
                scale = spread.centre_and_scale(far, start)[1]
                added.append(
                    Scaled(column=self.name, part=part, centre=sign * start, scale=scale, side=side)
                )
        return added


def _reach(seen: Range, inputs: Sequence[Scaled]) -> Range:
    """The values that old rows had, and those that existing inputs pass unsquashed."""
    lows = [one.centre - LINEAR_RANGE * one.scale for one in inputs if one.side != "above"]
    highs = [one.centre + LINEAR_RANGE * one.scale for one in inputs if one.side != "below"]
    return min([seen[0], *lows]), max([seen[1], *highs])
