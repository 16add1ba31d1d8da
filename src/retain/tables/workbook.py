"""Excel workbooks."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from retain.core.errors import RetainError
from retain.tables.cells import cell_text
from retain.tables.grid import Block, Heading, first_records, grid_table
from retain.tables.layout import find_named_header
from retain.tables.limits import MAX_WORKBOOK_BYTES, MAX_WORKBOOK_CELLS, require_at_most
from retain.tables.table import Table, listed, quoted

_BLOCK_ROWS = 2000
_FILLED_CELL = re.compile(rb"""\br=["']([A-Za-z]{1,7})([0-9]{1,12})["'][^<>/]{0,200}>""")
_FORMULA_CELL = re.compile(
    rb"""<(?:\w+:)?c [^>]*?\br=["']([A-Z]+)(\d+)["']([^>]*)>\s*"""
    rb"<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*<[^>]*>)\s*"
    rb"(?:<(?:\w+:)?v>([^<]*))?"
)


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
    heading = Heading.find(path, sheets[name], known)
    table = grid_table(path, sheets.pop(name), heading, f"sheet {quoted(name)}, row")
    _require_computed(path, name, int(table.lines[0]))
    table = replace(table, source="sheet")
    remark = f"{path}: read the sheet {quoted(name)}, and not {listed(list(sheets))}"
    return table.remarking(remark) if sheets else table


def _require_computed(path: Path, sheet: str, first_row: int) -> None:
    """Programs write formulas without their values, and the reader takes those for empty or 0."""
    with ZipFile(path) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        about = next(one for one in book.iterfind(".//{*}sheet") if one.get("name") == sheet)
        link = next(value for key, value in about.items() if key.endswith("}id"))
        part = next(one.attrib["Target"] for one in links if one.get("Id") == link)
        content = archive.read(part[1:] if part.startswith("/") else f"xl/{part}")
    is_stale = any(one.get("fullCalcOnLoad") in ("1", "true") for one in book.iter())
    formulas = _FORMULA_CELL.findall(content)
    placeholder = b"0" if is_stale and all(value in b"0" for *_, value in formulas) else b""
    for letters, row, attributes, value in formulas:
        # A formula that gives text may rightly give none.
        if int(row) >= first_row and value in placeholder and b"str" not in attributes:
            raise RetainError(
                f"{path}, sheet {quoted(sheet)}, cell {(letters + row).decode()}: the formula has "
                "no stored value: open the workbook in a spreadsheet program and save it again"
            )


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
    while batch := [list(map(cell_text, row)) for row in islice(rows, _BLOCK_ROWS)]:
        columns = [pa.chunked_array([cells]) for cells in zip(*batch, strict=True)]
        if len((block := Block(np.arange(len(batch)) + line, columns)).lines):
            yield block
        line += len(batch)
