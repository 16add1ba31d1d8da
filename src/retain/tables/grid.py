"""From the cells of a text file or a sheet to named columns."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retain.core.errors import RetainError
from retain.tables.layout import HEAD_ROWS, Record, find_header, usual_width
from retain.tables.limits import require_shape
from retain.tables.table import Table, key_of, quoted

_ROW_LABELS = re.compile(r"|unnamed: 0|__index_level_\d+__")


class Block:
    """Rows of text that have the same number of cells, less the blank ones."""

    def __init__(self, lines: np.ndarray, columns: list[pa.ChunkedArray]) -> None:
        blank = are_blank(columns, len(lines))
        self.blank_lines, self.lines = lines[blank], lines[~blank]
        self.columns = [cells.filter(~blank) for cells in columns] if blank.any() else columns


def are_blank(columns: Sequence[pa.ChunkedArray], rows: int) -> np.ndarray:
    """Which rows have nothing in any of these columns."""
    blank = np.ones(rows, bool)
    for cells in columns:
        if blank.any():
            texts = pc.utf8_trim_whitespace(cells.filter(blank).cast(pa.large_string()))
            blank[blank.copy()] = pc.equal(texts.fill_null(""), "").to_numpy()
    return blank


def first_records(blocks: Sequence[Block]) -> list[Record]:
    last = np.sort(np.concatenate([block.lines[:HEAD_ROWS] for block in blocks]))[:HEAD_ROWS]
    records: list[Record] = []
    for block in blocks:
        lines = np.intersect1d(block.lines[:HEAD_ROWS], last).tolist()
        rows = zip(*(cells[: len(lines)].to_pylist() for cells in block.columns), strict=True)
        records += map(Record, lines, map(list, rows))
    return sorted(records)


class Heading(NamedTuple):
    names: list[str] | None
    width: int
    start: int  # the first line of data

    @classmethod
    def find(cls, path: Path, blocks: list[Block], known: Collection[str]) -> "Heading":
        names, body = find_header(path, first_records(blocks), known)
        if not body:
            raise RetainError(f"{path} has a header and no rows")
        return cls(names, len(names) if names else usual_width(body), body[0].line)


def grid_table(path: Path, blocks: list[Block], heading: Heading, line_word: str) -> Table:
    names, width, start = heading
    starts = {block: int(np.searchsorted(block.lines, start)) for block in blocks}
    if ragged := [row for block in blocks for row in _first_ragged(block, starts[block], width)]:
        line, count = min(ragged)
        raise RetainError(
            f"{path}, {line_word} {line}: {count} {'cell' if count == 1 else 'cells'} where "
            f"{'the header has' if names else 'most rows have'} {width}: "
            "complete or delete it, and quote cells that hold the separator"
        )
    starts = {block: row for block, row in starts.items() if row < len(block.lines)}
    lines = np.concatenate([block.lines[row:] for block, row in starts.items()])
    require_shape(path, len(lines), width)
    order = np.argsort(lines) if (np.diff(lines) < 0).any() else None
    columns = []
    for place in range(width):
        parts = [block.columns[place][row:] for block, row in starts.items()]
        cells = pa.chunked_array([chunk for part in parts for chunk in part.chunks])
        columns.append(cells if order is None else cells.take(order))
    named = by_name(path, names or list(map(str, range(width))), columns)
    table = Table(path, named, np.sort(lines), line_word, bool(names))
    blank = np.concatenate([block.blank_lines for block in blocks])
    if len(skipped := blank[(blank > start) & (blank < lines.max())]):
        remark = f"{path}: skipped empty rows, the first at {line_word} {skipped.min()}"
        return table.remarking(remark)
    return table


def _first_ragged(block: Block, start: int, width: int) -> list[tuple[int, int]]:
    """The line and length of the first row from `start` on that is too short or too long."""
    ragged = ~are_blank(block.columns[width:], len(block.lines)) | (len(block.columns) < width)
    return [(line, len(block.columns)) for line in block.lines[start:][ragged[start:]][:1]]


def by_name(
    path: Path, names: Sequence[str], columns: Sequence[pa.ChunkedArray]
) -> dict[str, pa.ChunkedArray]:
    """Leaves out the row labels that pandas and R write, and columns with nothing in them."""
    named: dict[str, pa.ChunkedArray] = {}
    positions: dict[str, int] = {}
    for position, (name, cells) in enumerate(zip(names, columns, strict=True), 1):
        key = key_of(name)
        if not key and named and not are_blank([cells], len(cells)).all():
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
