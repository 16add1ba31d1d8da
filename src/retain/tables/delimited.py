"""CSV and TSV files. Arrow reads the regular bulk, and Python's reader whatever is irregular."""

import csv
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from retain.core.errors import RetainError
from retain.tables.cells import MISSING
from retain.tables.grid import Grid
from retain.tables.layout import HEAD_ROWS, Record, find_named_header, usual_width
from retain.tables.limits import MAX_LINE_BYTES, MAX_ROWS, require_at_most
from retain.tables.table import Table

if TYPE_CHECKING:
    from _csv import Reader

# A tie goes to the earlier, since commas and spaces also occur inside cells.
_SEPARATORS = "\t;|, "
# A few accented letters fit dozens of code pages, and a wrong one would rename categories.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_BLOCK_BYTES = 2**20
_MOST_BYTES_AT_ONCE = 2**30  # a larger file may pass a limit, which must be noticed early
_FIRST_STRETCH_ROWS = 20_000


def read_delimited(path: Path, known: Collection[str]) -> Table:
    encoding = _encoding_of(path)
    try:
        first_lines = list(islice(_lines(path, encoding), HEAD_ROWS))
        separator = max(_SEPARATORS, key=partial(_fitness, first_lines, known))
        head = list(islice(_records(path, encoding, separator), HEAD_ROWS + 1))
        grid = Grid(path, head[:HEAD_ROWS], known, "line")
        following, stretch = head[HEAD_ROWS:], _FIRST_STRETCH_ROWS
        while following and (line := _add_regular_rows(grid, encoding, separator, following[0])):
            records = _records(path, encoding, separator, line)
            grid.add_records(islice(records, stretch))
            following = list(islice(records, 1))
            stretch *= 4  # each return to Arrow skips lines from the start, so they must be few
    except UnicodeError as error:
        raise RetainError(f"{path} mixes text encodings: save it as CSV UTF-8") from error
    remark = f"{path}: read as Western European; if its letters come out wrong, save it as UTF-8"
    table = replace(grid.table(), semicolons=separator == ";")
    return table.remarking(remark) if encoding == "cp1252" else table


def _encoding_of(path: Path) -> str:
    """Judged on the first block that is not plain ASCII, which would fit nearly any."""
    with path.open("rb") as file:
        while (block := file.read(_BLOCK_BYTES)) and b"\0" not in block:
            block += file.readline(MAX_LINE_BYTES)  # so that it ends on a whole character
            if not block.isascii():
                break
    matches = charset_normalizer.from_bytes(block, cp_isolation=_ENCODINGS, threshold=np.inf)
    fitting = [name for match in matches for name in match.could_be_from_charset]
    if not fitting:
        raise RetainError(f"{path} is not text in a known encoding: save it as CSV UTF-8")
    # The library ranks by how much like prose the result is, which a table never is.
    return min(fitting, key=_ENCODINGS.index)


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with path.open(encoding=encoding, newline="") as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES), ""), 1):
            if len(line) == MAX_LINE_BYTES:
                raise RetainError(f"{path}, line {number} is over {MAX_LINE_BYTES:,} bytes long")
            if "\0" in line:
                raise RetainError(f"{path}, line {number} is not text: damaged, or not a table")
            require_at_most(path, number, 2 * MAX_ROWS, "lines")
            yield line.lstrip("\ufeff").removesuffix("\x1a")


def _split(lines: Iterable[str], separator: str, strict: bool) -> "Reader":
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _fitness(lines: list[str], known: Collection[str], separator: str) -> tuple[int, float]:
    """How many known names a separator reveals, then the share of rows that it cuts alike."""
    head: list[Record] = []
    with suppress(csv.Error):
        head.extend(Record(0, row) for row in _split(lines, separator, False) if any(row))
    if not head:
        return 0, 1.0  # nothing but separators
    found, index = find_named_header(head, known)
    width = len(head[index].cells) if found else usual_width(head)
    share = sum(len(record.cells) == width for record in head) / len(head)
    return found, share * (0.25 if width == 1 and not found else 0.5 if separator == " " else 1)


def _records(path: Path, encoding: str, separator: str, first_line: int = 1) -> Iterator[Record]:
    reader = _split(islice(_lines(path, encoding), first_line - 1, None), separator, strict=True)
    line = first_line
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Record(line, cells)
            line = first_line + reader.line_num
    except csv.Error as error:
        raise RetainError(
            f"{path}, line {line}: a quotation mark is not closed, or a cell is too long ({error})"
        ) from error


def _add_regular_rows(grid: Grid, encoding: str, separator: str, first: Record) -> int | None:
    """Add rows from `first` on while they are regular. Returns the line to go on from, if any."""
    width, line = grid.layout.width, first.line
    if separator in (" ", grid.decimal_mark) or len(first.cells) < width:
        return line
    names = [str(number) for number in range(len(first.cells))]
    numeric = [name for name, is_numeric in zip(names, grid.is_numeric, strict=False) if is_numeric]
    reading = pyarrow.csv.ReadOptions(
        column_names=names, skip_rows=line - 1, encoding=encoding, block_size=MAX_LINE_BYTES
    )
    parsing = pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False)
    converting = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()) | dict.fromkeys(numeric, pa.float64()),
        null_values=[*MISSING, *map(str.upper, MISSING)],
        decimal_point=grid.decimal_mark or "\x01",  # while it is unknown, fractions are irregular
    )
    with suppress(pa.ArrowInvalid):
        for batch in _batches(grid.path, reading, parsing, converting):
            columns = batch.columns
            if any(map(_is_irregular, columns)) or not all(map(_is_all_empty, columns[width:])):
                return line
            if reduce(pc.and_, map(_is_empty, columns)).true_count:
                return line  # a blank row is to be skipped, but a row of NA is not
            grid.add_columns(columns[:width], np.arange(line, line + len(batch)))
            line += len(batch)
        return None
    return line


def _batches(path: Path, *options: object) -> Iterator[pa.RecordBatch]:
    """Reading at once uses every core. Only streaming gives the rows before an invalid one."""
    # Opened here, since Arrow would take a name that ends in .gz or .bz2 at its word.
    if _BLOCK_BYTES < path.stat().st_size <= _MOST_BYTES_AT_ONCE:
        with suppress(pa.ArrowInvalid), pa.OSFile(str(path)) as file:
            yield from pyarrow.csv.read_csv(file, *options).to_batches()
            return
    with pa.OSFile(str(path)) as file:
        yield from pyarrow.csv.open_csv(file, *options)


def _is_irregular(cells: pa.Array) -> bool:
    """Cells that span lines upset the count of lines, and may come from an unclosed quote."""
    if cells.type != pa.string():
        return False
    return bool(pc.match_substring_regex(cells, r'[\r\n\x00\x1a]|^ +"').true_count)


def _is_empty(cells: pa.Array) -> pa.Array:
    if cells.type != pa.string():
        return cells.is_null()
    return pc.equal(pc.utf8_trim_whitespace(cells), "")


def _is_all_empty(cells: pa.Array) -> bool:
    return not _is_empty(cells).false_count
