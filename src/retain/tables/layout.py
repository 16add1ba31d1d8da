"""Where a table's header is among its first rows, if it has one, and where its data begins."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from retain.core.errors import RetainError
from retain.tables.cells import NO_NUMBER, is_among
from retain.tables.dates import look_like_dates
from retain.tables.numerals import look_like_numbers
from retain.tables.table import key_of

HEAD_ROWS = 200
_MAX_TITLE_ROWS = 50


class Record(NamedTuple):
    """A row of a file that is not blank."""

    line: int
    cells: list[str]

    @property
    def names(self) -> list[str]:
        names = [" ".join(cell.split()) for cell in self.cells]
        return [names[0].removeprefix("# "), *names[1:]]  # NumPy writes its header as a comment


def find_named_header(head: list[Record], known: Collection[str]) -> tuple[int, int]:
    """How many `known` names the likeliest header has, and which record that is."""
    words = {key for key in known if not key.isdigit()}  # a data row may hold any number
    rows = [record.names for record in head[:_MAX_TITLE_ROWS] if words]
    found = np.array([len(words.intersection(map(key_of, names))) for names in rows] or [0])
    filled = np.array([sum(map(bool, names)) for names in rows] or [0]) * (found == found.max())
    # A title may name a column too, so take the first such row that is about as full as any.
    return int(found.max()), int((3 * filled > 2 * filled.max()).argmax())


def usual_width(head: list[Record]) -> int:
    # The later rows come first so that they win a tie with titles.
    return Counter(len(record.cells) for record in reversed(head)).most_common(1)[0][0]


def find_header(
    path: Path, head: list[Record], known: Collection[str]
) -> tuple[list[str] | None, list[Record]]:
    """The columns' names, if the file gives them, and the records of `head` that are data."""
    found, index = find_named_header(head, known)
    if not found:
        index, is_header = _first_row(path, head, expects_numbered=bool(known))
        if not is_header:
            return None, head[index:]
    names = head[index].names
    return names[: np.flatnonzero(list(map(bool, names))).max(initial=0) + 1], head[index + 1 :]


def _first_row(path: Path, head: list[Record], expects_numbered: bool) -> tuple[int, bool]:
    """The first record below any titles, and whether it is a header: words above numbers."""
    width = usual_width(head)
    texts = pa.array([cell.strip() for _, row in head for cell in (row + [""] * width)[:width]])
    values = (look_like_numbers(texts) | look_like_dates(texts)).reshape(-1, width)
    words = ~values & ~is_among(texts, NO_NUMBER).reshape(-1, width)
    numeric = values[len(head) // 2 :].sum(0) > words[len(head) // 2 :].sum(0)
    filled = (values | words).sum(1)
    is_heading = words[:, numeric].sum(1) > values[:, numeric].sum(1)
    is_sparse = words.any(1) & (2 * filled <= (values | words).any(0).sum())
    # A sparse row may be a padded title or data, so look past such rows for a header.
    above_data = np.logical_and.accumulate(is_heading | is_sparse)
    if (headings := above_data & ~is_sparse).any():
        return int((filled * headings).argmax()), True
    is_title = is_heading | (is_sparse & [len(record.cells) < width for record in head])
    start = min(int(np.logical_and.accumulate(is_title).sum()), len(head) - 1)
    if _numbers_the_columns(path, head[start:]):
        return start, True
    # Above nothing but text, a header shows only in that its words do not come again.
    pairs = (zip(head[start].cells, row.cells, strict=False) for row in head[start + 1 :])
    recurs = any(first == cell != "" for pair in pairs for first, cell in pair)
    return start, not (numeric.any() or values[start].any() or recurs or expects_numbered)


def _numbers_the_columns(path: Path, rows: list[Record]) -> bool:
    """pandas writes 0,1,2 above columns that have no names."""
    names = rows[0].names if rows[0].names[0] else rows[0].names[1:]
    in_order = [str(number) for number in range(len(names))]
    if len(names) < 2 or set(names) != set(in_order) or len(rows) == 1:
        return False
    rest = [cell.strip() for record in rows[1:] for cell in record.cells]
    if sum(not re.fullmatch(r"-?\d*", cell) for cell in rest) >= len(rows) - 1:
        return True
    if names == in_order and 2 < len(names) < 5:
        raise RetainError(
            f"{path}, line {rows[0].line}: {', '.join(names)} could be a header or data: "
            "delete it if it is a header, or else move it below another row"
        )
    return names == in_order and len(names) >= 5
