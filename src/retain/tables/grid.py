"""Collecting the rows of a text file or a sheet into columns."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retain.core.errors import RetainError
from retain.tables.cells import MISSING, is_among, matches, numbers_as_text, to_floats
from retain.tables.layout import Record, find_layout
from retain.tables.limits import require_shape
from retain.tables.numerals import decimal_mark_of, plain_pattern
from retain.tables.table import Table, key_of, quoted

_BATCH_CELLS = 200_000
_CODE = r"0\d+|[+-]?\d{16,}"  # as floats these would lose zeros or digits
_ROW_LABELS = re.compile(r"|unnamed: 0|__index_level_\d+__")


class Grid:
    """Starts from a file's first records. Plain numbers are kept as floats, to save memory."""

    def __init__(
        self, path: Path, head: Sequence[Record], known: Collection[str], line_word: str
    ) -> None:
        if not head:
            raise RetainError(f"{path} is empty")
        self.path, self.line_word = path, line_word
        require_shape(path, 0, max(len(record.cells) for record in head))
        self.layout = find_layout(path, head, known)
        body = head[self.layout.start :]
        if not body:
            raise RetainError(f"{path} has a header and no rows")
        columns = self._transposed(body)
        self.decimal_mark = decimal_mark_of(pa.concat_arrays(columns))
        self.is_numeric = [not matches(texts, _CODE).any() for texts in columns]
        self._chunks: list[list[pa.Array]] = [[] for _ in columns]
        self._lines: list[np.ndarray] = []
        self._rows = 0
        self._add_texts(columns, body)

    def add_records(self, records: Iterable[Record]) -> None:
        records = iter(records)
        while batch := list(islice(records, max(100, _BATCH_CELLS // self.layout.width))):
            self._add_texts(self._transposed(batch), batch)

    def add_columns(self, columns: Sequence[pa.Array], lines: np.ndarray) -> None:
        self._rows += len(lines)
        require_shape(self.path, self._rows, self.layout.width)
        self._lines.append(lines)
        for chunks, column in zip(self._chunks, columns, strict=True):
            chunks.append(column)

    def table(self) -> Table:
        columns = [_joined(chunks) for chunks in self._chunks]
        names = self.layout.header or [str(number) for number in range(len(columns))]
        table = Table(
            self.path,
            by_name(self.path, names, columns),
            np.concatenate(self._lines),
            self.line_word,
            has_header=self.layout.header is not None,
            decimal_mark=self.decimal_mark,
        )
        before_gaps = np.flatnonzero(np.diff(table.lines) > 1)
        for cells in columns:
            if cells.type == pa.string():  # a cell that spans lines leaves a gap too
                before_gaps = before_gaps[~matches(cells.take(before_gaps), r"(?s).*\n.*")]
        if not len(before_gaps):
            return table
        first = f"{self.line_word} {table.lines[before_gaps[0]] + 1}"
        return table.remarking(f"{self.path}: skipped empty rows, the first at {first}")

    def _transposed(self, records: Sequence[Record]) -> list[pa.Array]:
        width = self.layout.width
        cells: list[str] = []
        for line, row in records:
            if len(row) != width:
                if len(row) < width or "".join(row[width:]).strip():
                    count = "1 cell" if len(row) == 1 else f"{len(row)} cells"
                    others = "the header has" if self.layout.header else "most rows have"
                    raise RetainError(
                        f"{self.path}, {self.line_word} {line}: {count} where {others} "
                        f"{width}: complete or delete it, and quote cells that hold the separator"
                    )
                row = row[:width]
            cells += row
        texts = pc.utf8_trim_whitespace(pa.array(cells, pa.string()))
        starts = np.arange(0, len(cells), width)
        return [texts.take(starts + column) for column in range(width)]

    def _add_texts(self, columns: list[pa.Array], records: Sequence[Record]) -> None:
        for index, texts in enumerate(columns):
            if self.is_numeric[index]:
                plain = matches(texts, plain_pattern(self.decimal_mark))
                self.is_numeric[index] = bool((plain | is_among(texts, MISSING)).all())
                if self.is_numeric[index]:
                    values = to_floats(pc.replace_substring(texts, ",", "."), plain)
                    columns[index] = pa.array(values, mask=~plain)
        self.add_columns(columns, np.array([record.line for record in records]))


def by_name(
    path: Path, names: Sequence[str], columns: Sequence[pa.ChunkedArray]
) -> dict[str, pa.ChunkedArray]:
    """Leaves out the row labels that pandas and R write, and columns with nothing in them."""
    named: dict[str, pa.ChunkedArray] = {}
    positions: dict[str, int] = {}
    for position, (name, cells) in enumerate(zip(names, columns, strict=True), 1):
        key = key_of(name)
        if not key and named and not is_blank(cells):
            raise RetainError(f"{path}: column {position} has values but no name in the header")
        if _ROW_LABELS.fullmatch(key):
            continue
        if positions.setdefault(key, position) != position:
            raise RetainError(
                f"{path}: columns {positions[key]} and {position} are both named {quoted(name)} "
                "(letter case does not count): rename one"
            )
        named[" ".join(name.split())] = cells
    return named


def is_blank(cells: pa.ChunkedArray) -> bool:
    if cells.type == pa.float64():
        return cells.null_count == len(cells)
    return bool(matches(cells.fill_null(""), r"\s*").all())


def _joined(chunks: list[pa.Array]) -> pa.ChunkedArray:
    if all(chunk.type == pa.float64() for chunk in chunks):
        return pa.chunked_array(chunks)
    texts = [numbers_as_text(chunk) if chunk.type == pa.float64() else chunk for chunk in chunks]
    return pa.chunked_array(texts)
