"""Where a table's header is among its first rows, if it has one, and where its data begins."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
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
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    start: int  # the first record that is data
    width: int


def names_in(record: Record) -> list[str]:
    names = [" ".join(cell.split()) for cell in record.cells]
    return [names[0].removeprefix("# "), *names[1:]]  # NumPy writes its header as a comment


def find_named_header(head: Sequence[Record], known: Collection[str]) -> tuple[int, int]:
    """How many known names the likeliest header has, and which record that is."""
    words = {key for key in known if not key.isdigit()}  # a data row may hold any number
    scores = [
        (len(words.intersection(map(key_of, names_in(record)))), record.filled, -index)
        for index, record in enumerate(head[:_MAX_TITLE_ROWS] if words else [])
    ]
    found = max(scores, default=(0, 0, 0))[0]
    # A title may name a column too, but a data row that does must not outdo the header.
    likely = [score for score in scores if score[0] == found]
    widest = max((filled for _, filled, _ in likely), default=0)
    return found, next((-index for _, filled, index in likely if 3 * filled > 2 * widest), 0)


def usual_width(head: Sequence[Record]) -> int:
    # The later rows come first so that they win a tie with titles.
    return Counter(len(record.cells) for record in reversed(head)).most_common(1)[0][0]


def find_layout(path: Path, head: Sequence[Record], known: Collection[str]) -> Layout:
    """`known` holds the keys of the names that the caller expects."""
    found, index = find_named_header(head, known)
    if not found:
        index, is_header = _first_row(path, head, expects_numbered=bool(known))
        if not is_header:
            return Layout(None, index, usual_width(head[index:]))
    header = names_in(head[index])
    while header and not header[-1]:
        header.pop()
    return Layout(header, index + 1, len(header))


def _first_row(path: Path, head: Sequence[Record], expects_numbered: bool) -> tuple[int, bool]:
    """The first record below any titles, and whether it is a header: words above numbers."""
    width = usual_width(head)
    texts = pa.array([cell.strip() for _, row in head for cell in (row + [""] * width)[:width]])
    values = (look_like_numbers(texts) | look_like_dates(texts)).reshape(-1, width)
    words = ~values & ~is_among(texts, NO_NUMBER).reshape(-1, width)
    below = slice(len(head) // 2, None)
    of_values = values[below].sum(0) > words[below].sum(0)
    used = (values | words).any(0).sum()

    filled = (values | words).sum(1)
    is_short = np.array([len(record.cells) < width for record in head])
    is_heading = words[:, of_values].sum(1) > values[:, of_values].sum(1)
    is_sparse = words.any(1) & (2 * filled <= used)
    is_above_data = is_heading | (is_sparse & is_short)
    start = int(is_above_data.argmin()) if not is_above_data.all() else len(head)
    # A padded title over a column of text passes for data, until a header follows it.
    leading = int(np.append(is_above_data | is_sparse, False).argmin())
    headings = [row for row in range(leading) if is_heading[row] and not is_sparse[row]]
    if headings:
        return max(headings, key=lambda row: filled[row]), True
    start = min(start, len(head) - 1)
    if _numbers_the_columns(path, head[start:]):
        return start, True
    if of_values.any() or values[start].any():
        return start, False
    return start, _heads_text(head[start:], expects_numbered)


def _numbers_the_columns(path: Path, rows: Sequence[Record]) -> bool:
    """pandas writes 0,1,2 above columns that have no names."""
    names = names_in(rows[0])
    names = names[1:] if not names[0] else names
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


def _heads_text(rows: Sequence[Record], expects_numbered: bool) -> bool:
    """Above nothing but text, a header shows only in that its words do not come again."""
    first = rows[0].cells
    recurs = any(a == b != "" for row in rows[1:] for a, b in zip(first, row.cells, strict=False))
    return not recurs and not expects_numbered
