"""A table as it was read, before anything is decided about what its columns mean."""

from __future__ import annotations

import difflib
import string
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retain.core.errors import RetainError
from retain.tables.cells import as_shown, numbers_as_text

Mark = Literal[".", ","]
_SHOWN_CHARACTERS = 40
_SHOWN_NAMES = 8


class Ambiguous(RetainError):
    """These rows could be read in two ways. Others of the same file might show which is meant."""


def key_of(text: str) -> str:
    """What names and labels are compared by: letter case and stray spaces do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def first_remarks(remarks: Iterable[str]) -> tuple[str, ...]:
    """Without those that differ from an earlier one only in the line that they end with."""
    firsts: dict[str, str] = {}
    for text in remarks:
        firsts.setdefault(text.rstrip(string.digits), text)
    return tuple(firsts.values())


def quoted(text: str) -> str:
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…")


def listed(texts: Sequence[str]) -> str:
    more = len(texts) - _SHOWN_NAMES
    return ", ".join(map(quoted, texts[:_SHOWN_NAMES])) + (f" and {more} more" if more > 0 else "")


@dataclass(frozen=True, eq=False)
class Table:
    """Each column holds floats where the file left no doubt about that, and text otherwise."""

    path: Path
    columns: dict[str, pa.ChunkedArray]
    lines: np.ndarray  # where in the file each row is, from 1
    line_word: str = "line"
    has_header: bool = True
    decimal_mark: Mark | None = None  # if the file as a whole shows which it uses
    semicolons: bool = False  # common in countries that write 1234 as 1.234
    source: Literal["text", "sheet", "typed"] = "text"  # typed: Parquet, npz or a DataFrame
    categorical: frozenset[str] = frozenset()  # columns whose type says that they hold labels
    remarks: tuple[str, ...] = ()  # about parts of the file that were not read
    selection: np.ndarray | None = None  # so that taking rows copies no cells

    def __len__(self) -> int:
        return len(self.lines if self.selection is None else self.selection)

    def __contains__(self, name: str) -> bool:
        return key_of(name) in self._names_by_key

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def find(self, name: str) -> str:
        """A column's name as this file spells it."""
        if name in self:
            return self._names_by_key[key_of(name)]
        if not self.has_header:
            hint = f"it has no header, so its columns are named {listed(self.names)}"
        elif close := difflib.get_close_matches(key_of(name), self._names_by_key, 1, 0.8):
            hint = f"the closest is {quoted(self._names_by_key[close[0]])}"
        else:
            hint = f"it has {listed(self.names)}"
        raise RetainError(f"{self.path} has no column {quoted(name)}: {hint}")

    def require(self, names: Iterable[str]) -> None:
        absent = [name for name in names if name not in self]
        if len(absent) > 1 and self.has_header:
            has = listed(self.names)
            raise RetainError(f"{self.path} has no columns {listed(absent)}: it has {has}")
        for name in absent:
            self.find(name)

    def cells(self, name: str) -> pa.ChunkedArray:
        cells = self.columns[self.find(name)]
        return cells if self.selection is None else cells.take(self.selection)

    def texts(self, name: str) -> list[str]:
        """A column's cells as the file has them, if it was read `verbatim`; "" where empty."""
        cells = self.cells(name)
        if pa.types.is_floating(cells.type):
            cells = pc.if_else(cells.is_nan(), None, numbers_as_text(cells.combine_chunks()))
        return as_shown(cells).fill_null("").to_pylist()

    def take(self, rows: np.ndarray) -> Table:
        """The rows with these numbers, or those where a mask is true."""
        current = np.arange(len(self)) if self.selection is None else self.selection
        return replace(self, selection=current[rows])

    def remarking(self, remark: str) -> Table:
        return replace(self, remarks=(*self.remarks, remark))

    def line(self, row: int) -> str:
        number = self.lines[row if self.selection is None else self.selection[row]]
        return f"{self.line_word} {number}"

    def place(self, row: int, name: str) -> str:
        return f"{self.path}, {self.line(row)}, column {quoted(self.find(name))}"

    def refuse(
        self, name: str, wrong: np.ndarray, problem: str, error: type[RetainError] = RetainError
    ) -> None:
        """Raise for the first cell of a column that is marked as wrong, if any is."""
        if wrong.any():
            row = int(wrong.argmax())
            text = self.take(np.array([row])).texts(name)[0].strip()
            raise error(f"{self.place(row, name)}: {quoted(text)} {problem}")

    @cached_property
    def _names_by_key(self) -> dict[str, str]:
        return {key_of(name): name for name in self.columns}
