"""How a table's columns become a network's inputs and targets."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import ValidationError, model_validator

from retain.core.errors import RetainError
from retain.tables import limits, wording
from retain.tables.cells import MISSING
from retain.tables.columns import Column
from retain.tables.conventions import Conventions
from retain.tables.encoding import EncodedColumn, bounds_of
from retain.tables.inputs import Category, Input, Scaled
from retain.tables.kinds import Kind
from retain.tables.table import Table, key_of, listed, quoted
from retain.tables.tally import Tally
from retain.tables.target import Target

BLOCK_VALUES = 2**22
_FEWEST_BLOCK_ROWS = 256


class Schema(Target):
    """It only ever grows at the end, so a trained network and its sketch stay valid."""

    columns: tuple[Column, ...]
    encoding: tuple[Input, ...] = ()

    @classmethod
    def infer(
        cls,
        table: Table,
        target: str,
        task: str | None = None,
        drop: Sequence[str] = (),
        categorical: Sequence[str] = (),
        text: Sequence[str] = (),
    ) -> "Schema":
        """Rows without a target play no part, here or in `extended`.

        A `text` column has no inputs here: the caller encodes its `texts`.
        """
        target = table.find(target)
        if target in map(table.find, categorical):
            categorical = [name for name in categorical if table.find(name) != target]
            task = task or "classification"
        kinds = _declared(table, target, {"dropped": drop, "category": categorical, "text": text})
        columns = tuple(_column(name, kinds.get(name)) for name in table.names if name != target)
        schema = cls.model_construct(**dict(Target.of(table, target, task)), columns=columns)
        schema = schema._extended(schema.labelled(table), is_first=True)
        if not schema.width and not schema.text_columns:
            raise RetainError(
                f"{table.path} has no column to learn from: all but the target are constant, "
                "empty, identifiers or dropped, or have no category on 5 rows; "
                "name a column of free text with --text"
            )
        return schema

    def extended(
        self, table: Table, add: Sequence[str] = (), categorical: Sequence[str] = ()
    ) -> "Schema":
        """With new classes and inputs appended. Earlier rows are 0 in every new input.

        `add` and `categorical` name columns to take in: new, dropped or retired ones.
        """
        columns = {key_of(column.name): column for column in self.columns}
        names = [name for name in add if table.find(name) not in map(table.find, categorical)]
        kinds = _declared(table, self.target, {"empty": names, "category": categorical})
        for name, kind in kinds.items():
            old = columns.get(key_of(name))
            if old is None or old.kind in ("dropped", "identifier", "empty"):
                columns[key_of(name)] = _column(name, kind).changed(optional=True)
            elif kind in ("empty", old.kind):
                columns[key_of(name)] = old.changed(retired=False)
            else:
                raise RetainError(
                    f"the model learned {quoted(name)} as a {old.kind}: to make it categorical, "
                    "retire it and add it under another name"
                )
        schema = self.changed(columns=tuple(columns.values()))
        schema._require_columns(table)
        return schema._extended(schema.labelled(table), is_first=False)

    def retired(self, names: Sequence[str]) -> "Schema":
        """Tables need no longer have these columns, and their inputs are 0 from now on."""
        columns = {key_of(column.name): column for column in self.columns}
        for name in names:
            if key_of(name) not in columns:
                has = listed([column.name for column in self.columns])
                raise RetainError(f"the model has no column {quoted(name)} to retire: it has {has}")
            columns[key_of(name)] = columns[key_of(name)].changed(retired=True)
        schema = self.changed(columns=tuple(columns.values()))
        if not schema.used_columns:
            raise RetainError(f"without {listed(names)} the model has no column to learn from")
        return schema

    @property
    def used_columns(self) -> list[Column]:
        """Those that the predictions depend on."""
        places = self._places()
        return [c for c in self.columns if not c.retired and (c.name in places or c.kind == "text")]

    @property
    def text_columns(self) -> list[str]:
        return [column.name for column in self.columns if column.kind == "text"]

    @property
    def width(self) -> int:
        return len(self.encoding)

    @property
    def input_names(self) -> list[str]:
        return [one.name for one in self.encoding]

    @property
    def numbered_columns(self) -> list[str]:
        """0, 1, … if those are the names of all the columns, and otherwise nothing."""
        names = {self.target, *(column.name for column in self.columns)}
        numbers = [str(number) for number in range(len(names))]
        return numbers if names == set(numbers) else []

    def inputs(self, table: Table) -> np.ndarray:
        """float32 [rows, width]. The table need not hold the target."""
        size, most = len(table) * self.width, limits.MAX_ENCODED_VALUES
        limits.require_at_most(table.path, size, most, "values once encoded")
        encoded, start = np.empty((len(table), self.width), np.float32), 0
        for block in self.blocks(table):
            encoded[start : start + len(block)] = block
            start += len(block)
        return encoded

    def blocks(self, table: Table, rows: int | None = None) -> Iterator[np.ndarray]:
        """`inputs`, so many `rows` at a time. A bad cell is refused before the first block."""
        self._require_columns(table)
        columns = list(self.encoded(table))
        rows = rows or max(_FEWEST_BLOCK_ROWS, BLOCK_VALUES // max(1, self.width))
        for start in range(0, len(table), rows):
            block = np.zeros((min(rows, len(table) - start), self.width), np.float32, order="F")
            for column in columns:
                column.write(slice(start, start + rows), block)
            yield np.ascontiguousarray(block)

    def texts(self, table: Table, name: str) -> list[str]:
        """The cells of a text column, for an encoder; "" where missing or retired."""
        if any(column.retired and column.name == name for column in self.columns):
            return [""] * len(table)
        texts = (text.strip() for text in table.texts(name))
        return ["" if text.lower() in MISSING else text for text in texts]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest value of each input, as float32 [width]."""
        columns = {column.name: column for column in self.columns}
        bounds = [bounds_of(columns[one.column], one) for one in self.encoding]
        low, high = np.array(bounds, np.float32).reshape(-1, 2).T.copy()
        return low, high

    def notes(self, table: Table) -> list[str]:
        """Lines for the user about whatever in this table the model does not get to see."""
        return [
            *table.remarks,
            *self.column_notes(table),
            *Tally().add(self.encoded(table), table).notes(),
            *(wording.target_notes(self, table) if self.target in table else ()),
        ]

    def column_notes(self, table: Table, kept: Collection[str] = ()) -> list[str]:
        """The notes that do not depend on the rows. Columns that are `kept` are not left out."""
        unused = set(map(key_of, kept)) - {key_of(column.name) for column in self.used_columns}
        columns = {
            name: cells for name, cells in table.columns.items() if key_of(name) not in unused
        }
        table = replace(table, columns=columns)
        return list(wording.column_notes(self.target, self.columns, self._places(), table))

    def describe(self) -> str:
        """Several lines: the target, then how each input is made."""
        return "\n".join(wording.description(self, self.columns, self.encoding))

    def to_json(self) -> str:
        return self.model_dump_json()

    @classmethod
    def from_json(cls, text: str | bytes) -> "Schema":
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            problem = " ".join(f"{'.'.join(map(str, first['loc']))} {first['msg']}".split())
            raise RetainError(f"the model's schema is damaged ({problem[:200]})") from error

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        names = [self.target, *(column.name for column in self.columns)]
        if len(set(map(key_of, names))) < len(names):
            raise ValueError("two columns share a name")
        if len(set(map(self._key, self.labels))) < len(self.labels):
            raise ValueError("two classes share a label")
        if not all(0 <= number < len(self.labels) for number in self.former_labels.values()):
            raise ValueError("a former label has no class")
        if bool(self.labels) != (self.task == "classification") or not self.used_columns:
            raise ValueError("it lacks inputs, or its labels do not suit its task")
        columns = {column.name: column for column in self.columns}
        for one in self.encoding:
            column = columns.get(one.column)
            if (
                column is None
                or column.kind not in ("number", "date", "category")
                or (isinstance(one, Category) and column.kind != "category")
                or (isinstance(one, Scaled) and column.kind == "category")
                or (isinstance(one, Scaled) and one.part not in column.ranges)
            ):
                raise ValueError(f"the input {quoted(one.name)} does not suit its column")
        return self

    def _extended(self, table: Table, is_first: bool) -> "Schema":
        columns, new, places = [], list[Input](), self._places()
        for column in self.columns:
            if column.name in table and not column.retired:
                own = [self.encoding[place] for place in places.get(column.name, ())]
                column, added = column.extended(table, own, is_first)
                new += added
            columns.append(column)
        if is_first:
            limits.require_at_most(table.path, len(new), limits.MAX_INPUTS, "inputs once encoded")
        elif self.width + len(new) > limits.MAX_INPUTS:
            # A model at the limit can still be updated: new categories then count as unknown.
            new = sorted(new, key=lambda one: isinstance(one, Category))
        encoding = (*self.encoding, *new)[: limits.MAX_INPUTS]
        return self.changed(columns=tuple(columns), encoding=encoding).with_labels_of(table)

    def _places(self) -> dict[str, list[int]]:
        """The numbers of the inputs of each column that has any."""
        places = defaultdict(list)
        for place, one in enumerate(self.encoding):
            places[one.column].append(place)
        return dict(places)

    def encoded(self, table: Table) -> Iterator[EncodedColumn]:
        places = self._places()
        for column in self.used_columns:
            if column.name in table and column.name in places:
                inputs = {place: self.encoding[place] for place in places[column.name]}
                yield EncodedColumn(column, inputs, table)

    def _require_columns(self, table: Table) -> None:
        table.require(column.name for column in self.used_columns if not column.optional)


def _declared(table: Table, target: str, names: dict[Kind, Sequence[str]]) -> dict[str, Kind]:
    """The kinds that the user gave, by the columns' names as the table spells them."""
    kinds: dict[str, Kind] = {}
    words = {"category": "categorical", "empty": "added"}
    for kind, given in names.items():
        for name in map(table.find, given):
            is_target = key_of(name) == key_of(target)
            if is_target or kinds.setdefault(name, kind) != kind:
                first = "the target" if is_target else words.get(kinds[name], kinds[name])
                both = f"{first} and {words.get(kind, kind)}"
                raise RetainError(f"{quoted(name)} cannot be both {both}")
    return kinds


def _column(name: str, kind: Kind | None) -> Column:
    conventions = Conventions(codes=True if kind == "category" else None)
    return Column(name=name, kind=kind or "empty", conventions=conventions)
