"""How a table's columns become a network's inputs and targets."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import ValidationError, model_validator

from retain.core.errors import RetainError
from retain.tables import limits, wording
from retain.tables.columns import Column
from retain.tables.inputs import Category, Finite, Input, Scale, Scaled, Stored
from retain.tables.labels import label_key
from retain.tables.numerals import require_numbers
from retain.tables.table import Table, key_of, quoted
from retain.tables.target import (
    TaskType,
    centre_and_scale,
    choose_task,
    labels_like,
    rows_with_target,
    with_new_labels,
)


class Schema(Stored):
    """It only ever grows at the end, so a trained network and its sketch stay valid."""

    target: str
    task: TaskType
    labels: tuple[str, ...] = ()  # the classes' names, in the order of the outputs
    target_centre: Finite = 0.0  # a value is output * target_scale + target_centre
    target_scale: Scale = 1.0
    columns: tuple[Column, ...]
    encoding: tuple[Input, ...] = ()

    @classmethod
    def infer(
        cls, table: Table, target: str, task: str | None = None, drop: Sequence[str] = ()
    ) -> "Schema":
        """Rows without a target play no part, here or in `extended`."""
        target, dropped = table.find(target), {table.find(name) for name in drop}
        if target in dropped:
            raise RetainError(f"{quoted(target)} cannot be both the target and dropped")
        columns = tuple(
            Column(name=name, kind="dropped" if name in dropped else "empty")
            for name in table.names
            if name != target
        )
        schema = cls.model_construct(
            target=target, task=choose_task(table, target, task), columns=columns
        )
        table = schema.labelled(table)
        if schema.task == "regression":
            centre, scale = centre_and_scale(table, target)
            schema = schema.model_copy(update={"target_centre": centre, "target_scale": scale})
        schema = schema._extended(table)
        if not schema.width:
            raise RetainError(
                f"{table.path} has no column to learn from: "
                "all but the target are constant, empty, identifiers or dropped"
            )
        return schema

    def extended(self, table: Table) -> "Schema":
        """With new classes and inputs appended. Earlier rows are 0 in every new input."""
        table.require(self._places())
        return self._extended(self.labelled(table))

    def with_labels_of(self, table: Table) -> "Schema":
        """With new classes appended, and the same inputs."""
        if self.task == "regression":
            return self
        return self.model_copy(update={"labels": with_new_labels(self.labels, table, self.target)})

    @property
    def width(self) -> int:
        return len(self.encoding)

    @property
    def classes(self) -> int | None:
        return len(self.labels) if self.task == "classification" else None

    @property
    def input_names(self) -> list[str]:
        return [one.name for one in self.encoding]

    @property
    def numbered_columns(self) -> list[str]:
        """0, 1, … if those are the names of all the columns, and otherwise nothing."""
        names = {self.target, *(column.name for column in self.columns)}
        numbers = [str(number) for number in range(len(names))]
        return numbers if names == set(numbers) else []

    def labelled(self, table: Table) -> Table:
        """The rows that have a target."""
        return rows_with_target(table, self.target, self.task)

    def inputs(self, table: Table) -> np.ndarray:
        """float32 [rows, width]. The table need not hold the target."""
        table.require(self._places())
        size, most = len(table) * self.width, limits.MAX_ENCODED_VALUES
        limits.require_at_most(table.path, size, most, "values once encoded")
        encoded = np.empty((len(table), self.width), np.float32)
        places = self._places()
        for column in self.columns:
            if own := places[column.name]:
                values = column.encode(table, [self.encoding[place] for place in own])
                for place, vector in zip(own, values, strict=True):
                    encoded[:, place] = vector
        return encoded

    def targets(self, table: Table) -> np.ndarray:
        """int64 [rows], with -1 for a label that is not known, or scaled float32 [rows, 1]."""
        if self.task == "regression":
            values = require_numbers(table, self.target)
            table.refuse(self.target, np.isnan(values), "is no target: fill it or delete the row")
            scaled = (values - self.target_centre) / self.target_scale
            table.refuse(self.target, np.abs(scaled) > 1e15, "is too far from the other targets")
            return scaled.astype(np.float32)[:, None]
        labels = labels_like(self.labels, table, self.target)
        table.refuse(self.target, labels.codes < 0, "is no target: fill it or delete the row")
        return labels.numbered({label_key(label): n for n, label in enumerate(self.labels)})

    def decode(self, predictions: np.ndarray) -> np.ndarray:
        """Class numbers [n] to labels [n], or scaled values [n, 1] to the target's units [n]."""
        if self.task == "regression":
            values = np.asarray(predictions, np.float64).reshape(-1)
            return values * self.target_scale + self.target_centre
        return np.array(self.labels, object)[np.asarray(predictions)]

    def notes(self, table: Table) -> list[str]:
        """Lines for the user about whatever in this table the model does not get to see."""
        notes = [*table.remarks, *wording.column_notes(self.target, self.columns, table)]
        places = self._places()
        for column in self.columns:
            if column.name in table and (own := places[column.name]):
                notes += wording.value_notes(column, [self.encoding[n] for n in own], table)
        if self.target in table:
            notes += wording.target_notes(self.target, self.task, table)
        return notes

    def describe(self) -> str:
        """Several lines: the target, then how each input is made."""
        if self.task == "classification":
            outputs = "the classes, in order: " + ", ".join(map(repr, self.labels))
        else:
            outputs = f"output * {self.target_scale:.10g} + {self.target_centre:.10g}"
        target = f"target {quoted(self.target)} ({self.task}): {outputs}"
        return "\n".join([target, *wording.description(self.columns, self.encoding)])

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
        if len(set(map(label_key, self.labels))) < len(self.labels):
            raise ValueError("two classes share a label")
        if bool(self.labels) != (self.task == "classification") or not self.encoding:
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

    def _extended(self, table: Table) -> "Schema":
        columns, encoding, places = [], list(self.encoding), self._places()
        for column in self.columns:
            if column.name in table:
                own = [self.encoding[place] for place in places[column.name]]
                column, added = column.extended(table, own, is_first=not self.encoding)
                encoding += added
            columns.append(column)
        limits.require_at_most(table.path, len(encoding), limits.MAX_INPUTS, "inputs once encoded")
        grown = self.model_copy(update={"columns": tuple(columns), "encoding": tuple(encoding)})
        return grown.with_labels_of(table)

    def _places(self) -> dict[str, list[int]]:
        """The numbers of each column's inputs."""
        places = defaultdict(list)
        for place, one in enumerate(self.encoding):
            places[one.column].append(place)
        return places
