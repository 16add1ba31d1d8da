"""CSV and TSV files, parsed by Arrow."""

import codecs
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from bs4 import UnicodeDammit
from pyarrow import csv

from retain.core.errors import RetainError
from retain.tables.grid import Block, Heading, first_records, grid_table
from retain.tables.layout import HEAD_ROWS, Record, find_named_header, usual_width
from retain.tables.limits import MAX_LINE_BYTES, require_shape
from retain.tables.table import Table, first_remarks

_SEPARATORS = "\t;|, "  # a tie goes to the earlier, since commas and spaces also occur in cells
_NEWLINE = r"\r\n|\r|\n"
_FIRST_LINES = re.compile(rf"(?:\s*+[^\r\n]++){{1,{HEAD_ROWS}}}")
_QUOTED = r'"(?:[^"]++|"")*+"'
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_WESTERN = "read as Western European; if its letters come out wrong, save it as UTF-8"


def read_delimited(path: Path, known: Collection[str], piece_bytes: int) -> Iterator[Table]:
    """The file in pieces of whole rows, and of about this size."""
    rest, lines_above, heading, separator, width = "", 0, None, "", 0
    with path.open("rb") as file:
        if file.peek(4).startswith(_WIDE_MARKS):  # a byte may look like a newline there
            piece_bytes = -1
        while file.peek(1):
            text, encoding = _decoded(path, file.read(piece_bytes) + file.readline())
            text, rest = rest + text, ""
            if "\0" in text:
                line = lines_above + _line_at(text, text.index("\0"))
                raise RetainError(f"{path}, line {line} is not text: damaged, or not a table")
            if not separator:
                separator, width = _dialect(path, text, known)
            if file.peek(1) and '"' in text:
                text, rest = _whole_rows(text, separator)
                if not text:
                    continue
            lines = text.count("\n") or text.count("\r")
            require_shape(path, lines - 1, width)
            text = _tidied(text, separator)
            _require_closed_quotes(path, text, separator, lines_above)
            content = text.encode()
            del text
            blocks = _parse(path, content, separator, width, lines_above)
            del content
            lines_above += lines
            heading = heading or Heading.find(path, blocks, known)
            if any(len(block.lines) for block in blocks):
                table = grid_table(path, blocks, heading, "line")
                del blocks
                if encoding == "cp1252":
                    table = table.remarking(f"{path}: {_WESTERN}")
                yield replace(table, semicolons=separator == ";")


def joined(pieces: Iterable[Table]) -> Table:
    """Parsing in pieces is faster than all at once, and holds less text in memory."""
    tables, rows = [], 0
    for table in pieces:
        tables.append(table)
        require_shape(table.path, rows := rows + len(table), len(table.columns))
    columns = {
        name: pa.chunked_array([chunk for each in tables for chunk in each.columns[name].chunks])
        for name in tables[0].columns
    }
    remarks = first_remarks(text for each in tables for text in each.remarks)
    lines = np.concatenate([each.lines for each in tables])
    return replace(tables[0], columns=columns, lines=lines, remarks=remarks)


def _decoded(path: Path, content: bytes) -> tuple[str, str]:
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    if decoded.contains_replacement_characters or not encoding.startswith(("utf", "cp1252")):
        raise RetainError(f"{path} is not text in a known encoding: save it as CSV UTF-8")
    text = re.sub("(?m)^\ufeff+", "", text) if "\ufeff" in text else text
    return text.removesuffix("\x1a"), encoding  # DOS's end of file


def _dialect(path: Path, text: str, known: Collection[str]) -> tuple[str, int]:
    """The separator, and the usual number of cells in a row."""
    sample = first[0] if (first := _FIRST_LINES.match(text)) else ""
    candidates = [one for one in _SEPARATORS if one in sample or one == "\t"]  # or one column
    heads = {
        one: first_records(_parse(path, _tidied(sample, one).encode(), one)) for one in candidates
    }
    separator = max(heads, key=lambda one: _fitness(heads[one], known, one))
    if not heads[separator]:
        raise RetainError(f"{path} is empty")
    return separator, usual_width(heads[separator])


def _whole_rows(text: str, separator: str) -> tuple[str, str]:
    """Cut before a last row that ends inside a quoted cell, unless it is too long for a row."""
    cell = rf'(?: *+{_QUOTED}|(?! *"))[^{separator}\r\n]*+'
    rows = re.match(rf'(?:[^"\n]*+\n|{cell}(?:[{separator}]{cell})*+(?:{_NEWLINE}))*+', text)
    end = rows.end() if rows and len(text) - rows.end() <= MAX_LINE_BYTES else len(text)
    return text[:end], text[end:]


def _fitness(head: list[Record], known: Collection[str], separator: str) -> tuple[int, float]:
    """How many known names a separator reveals, then the share of rows that it cuts alike."""
    if not head:
        return 0, 1.0  # nothing but separators
    found, index = find_named_header(head, known)
    width = len(head[index].cells) if found else usual_width(head)
    share = sum(len(record.cells) == width for record in head) / len(head)
    return found, share * (0.25 if width == 1 and not found else 0.5 if separator == " " else 1)


def _line_at(text: str, position: int) -> int:
    return 1 + len(re.findall(_NEWLINE, text[:position]))


def _require_closed_quotes(path: Path, text: str, separator: str, lines_above: int) -> None:
    """Arrow would let a quotation mark that is not closed swallow the rows below it."""
    inside = rf"[^{separator}\r\n]"
    cell = rf'{_QUOTED} *(?!{inside})|"(?:[^"\r\n]|"")*+"'
    sound = re.match(rf'(?:[^"]++|(?<={inside})"|{cell})*+', text) if '"' in text else None
    if sound and sound.end() < len(text):
        line = lines_above + _line_at(text, sound.end())
        raise RetainError(f"{path}, line {line}: a quotation mark is not closed")


def _tidied(text: str, separator: str) -> str:
    """Without the spaces that align cells, since Arrow honours a quote only at a cell's start."""
    is_padded = '"' in text and ' "' in text and re.search(rf'(?m)(^|[{separator}]) +"', text)
    if is_padded or separator == " ":
        padding = rf"(?<![^{separator}\r\n])(?: *+({_QUOTED})| ++)|(?<! ) ++(?![^\r\n])"
        text = re.sub(padding, r"\1", text)
    return text if text.endswith("\n") else text + "\n"


def _parse(
    path: Path, content: bytes, separator: str, width: int = 1, lines_above: int = 0
) -> list[Block]:
    """Arrow takes rows of one width at a time, so those of other widths are parsed apart."""
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: csv.InvalidRow) -> str:
        others[row.actual_columns][row.number - 1] = row.text
        return "skip"

    def columns_of(content: bytes, width: int) -> list[pa.ChunkedArray]:
        require_shape(path, 0, width)
        names = list(map(str, range(width)))
        reading = partial(csv.ReadOptions, column_names=names, block_size=MAX_LINE_BYTES)
        parsing = partial(csv.ParseOptions, delimiter=separator, ignore_empty_lines=False)
        as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        for handler in (None, set_aside):  # Arrow numbers the rows that it skips on one thread only
            layout = parsing(newlines_in_values=has_quotes, invalid_row_handler=handler)
            with suppress(pa.ArrowInvalid):
                source = pa.BufferReader(content)
                return csv.read_csv(
                    source, reading(use_threads=not handler), layout, as_text
                ).columns
        raise RetainError(f"{path} has a row that is over {MAX_LINE_BYTES:,} bytes long")

    has_quotes = b'"' in content
    usual = columns_of(content, width)
    groups = [
        (np.array(list(rows)), columns_of("\n".join([*rows.values(), ""]).encode(), count))
        for count, rows in others.items()
    ]
    heights = np.ones(len(usual[0]) + sum(map(len, others.values())), np.int64)
    set_apart = [number for rows in others.values() for number in rows]
    groups.append((np.delete(np.arange(len(heights)), set_apart), usual))
    if has_quotes and len(heights) != max(content.count(b"\n"), content.count(b"\r")):
        for rows, columns in groups:
            heights[rows] += sum(pc.count_substring_regex(c, _NEWLINE).to_numpy() for c in columns)
    lines = np.cumsum(heights) - heights + 1 + lines_above
    return [Block(lines[rows], columns) for rows, columns in groups]
