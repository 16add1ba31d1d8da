"""Notes on the values of a table that is read in pieces, as if it had been read whole."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from retain.tables.encoding import EncodedColumn
from retain.tables.inputs import Flag
from retain.tables.table import Table, listed, quoted


@dataclass
class RowNote:
    """Of the first row that it is true of, with a count of them all."""

    text: str
    rows: int

    @classmethod
    def of(cls, table: Table, name: str, rows: np.ndarray, what: str) -> "RowNote":
        return cls(f"{table.place(int(rows.argmax()), name)}: {what}", int(rows.sum()))

    def __str__(self) -> str:
        others = self.rows - 1
        more = f" (and {others:,} more {'row' if others == 1 else 'rows'})" if others else ""
        return self.text + more


class Tally:
    def __init__(self) -> None:
        self.rows = 0
        self.is_consistent = True  # whether all pieces were read by the same conventions
        self._conventions: dict[tuple[str, str], object] = {}
        self._notes: dict[tuple[str, str], RowNote] = {}
        self._held_columns: dict[str, None] = {}
        self._held_rows, self._first_held, self._path = 0, "", ""

    def add(self, columns: Iterable[EncodedColumn], table: Table) -> "Tally":
        outside = np.zeros(len(table), bool)
        for encoded in columns:
            column, inputs = encoded.column, list(encoded.inputs.values())
            for name, shown in encoded.choices.items():
                if shown and self._conventions.setdefault((column.name, name), shown) != shown:
                    self.is_consistent = False
            if (held := encoded.outside()).any():
                outside |= held
                self._held_columns[column.name] = None
            if column.kind == "category":
                labels = encoded.labels
                unknown = labels.numbered(dict.fromkeys(column.keys(inputs), 0)) < 0
                if (unknown := unknown & ~encoded.missing).any():
                    example = quoted(labels.spellings[labels.codes[unknown.argmax()]])
                    what = f"{example} is rare or new, so it counts as none of the known categories"
                    self._count((column.name, "new"), RowNote.of(table, column.name, unknown, what))
            if encoded.missing.any() and not any(isinstance(one, Flag) for one in inputs):
                what = "missing, as it never was in training"
                note = RowNote.of(table, column.name, encoded.missing, what)
                self._count((column.name, "missing"), note)
        if outside.any() and not self._held_rows:
            self._path, self._first_held = str(table.path), table.line(int(outside.argmax()))
        self._held_rows += int(outside.sum())
        self.rows += len(table)
        return self

    def notes(self) -> Iterator[str]:
        if self._held_rows:
            yield (
                f"{self._path}: {self._held_rows:,} of {self.rows:,} rows are outside the range "
                f"seen in {listed(list(self._held_columns))}, and are held at its edge; "
                f"the first is {self._first_held}"
            )
        yield from map(str, self._notes.values())

    def _count(self, key: tuple[str, str], note: RowNote) -> None:
        self._notes.setdefault(key, RowNote(note.text, 0)).rows += note.rows
