"""Excel workbooks."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from retain.core.errors import RetainError
from retain.tables.grid import Block, first_records, grid_table
from retain.tables.layout import find_named_header
from retain.tables.limits import MAX_WORKBOOK_BYTES, MAX_WORKBOOK_CELLS, require_at_most
from retain.tables.table import Table, listed, quoted

_BLOCK_ROWS = 2000
_FILLED_CELL = re.compile(rb"""\br=["']([A-Za-z]{1,7})([0-9]{1,12})["'][^<>/]{0,200}>""")
_THREE_DECIMALS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def read_workbook(path: Path, known: Collection[str]) -> Table:
    """Reads the visible sheet with the most known names, and the first of those."""
    _require_modest_size(path)
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    sheets = {
        about.name: blocks
        for about in book.sheets_metadata
        if about.visible == SheetVisibleEnum.Visible and about.typ == SheetTypeEnum.WorkSheet
        if (blocks := list(_blocks(book.get_sheet_by_name(about.name, load_merged_cells=False))))
    }
    if not sheets:
        raise RetainError(f"{path} is empty")
    name = max(sheets, key=lambda name: find_named_header(first_records(sheets[name]), known)[0])
    table = grid_table(path, sheets.pop(name), known, f"sheet {quoted(name)}, row")
    remark = f"{path}: read the sheet {quoted(name)}, and not {listed(list(sheets))}"
    return table.remarking(remark) if sheets else table


def _require_modest_size(path: Path) -> None:
    """The reader fills in a sheet's whole rectangle, so two distant cells can exhaust memory."""
    with ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        require_at_most(path, unpacked, MAX_WORKBOOK_BYTES, "bytes unpacked")
        for member in archive.infolist():
            rows, columns, tail = 0, 0, b""
            with archive.open(member) as file:  # read to its end, which checks its stated size
                while block := file.read(2**22):
                    if cells := _FILLED_CELL.findall(tail + block):
                        letters, numbers = (set(part) for part in zip(*cells, strict=True))
                        rows = max(rows, *map(int, numbers))
                        columns = max(columns, *map(_column_number, letters))
                        require_at_most(path, rows * columns, MAX_WORKBOOK_CELLS, "cells")
                    tail = block[-256:]


def _column_number(letters: bytes) -> int:
    return sum(26**place * (code - 64) for place, code in enumerate(reversed(letters.upper())))


def _blocks(sheet: CalamineSheet) -> Iterator[Block]:
    rows, line = iter(sheet.iter_rows() if sheet.start else ()), 1
    while batch := [list(map(_text, row)) for row in islice(rows, _BLOCK_ROWS)]:
        columns = [pa.chunked_array([cells]) for cells in zip(*batch, strict=True)]
        if len((block := Block(np.arange(len(batch)) + line, columns)).lines):
            yield block
        line += len(batch)


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    return text + "0" if _THREE_DECIMALS.fullmatch(text) else text  # 1.234 could be read as 1234
