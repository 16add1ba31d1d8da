"""Opening a table, whatever its format."""

import os
import re
import stat
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retain.core.errors import RetainError, one_line
from retain.core.files import user_path
from retain.tables.arrays import read_frame, read_npz, read_parquet
from retain.tables.cells import matches
from retain.tables.delimited import joined, read_delimited
from retain.tables.grid import are_blank
from retain.tables.layout import HEAD_ROWS
from retain.tables.limits import MAX_BYTES, require_at_most
from retain.tables.numerals import decimal_mark_of, plain_numbers
from retain.tables.schema import Schema
from retain.tables.table import Ambiguous, Mark, Table, key_of
from retain.tables.totals import refuse_totals
from retain.tables.workbook import read_workbook

if TYPE_CHECKING:
    from pandas import DataFrame

PIECE_BYTES = 2**25
_FORMATS = "CSV, TSV, Parquet, xlsx or npz"
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed",
    rb"\x93NUMPY": "a single NumPy array",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"%PDF": "a PDF",
    rb'\s*(\[\s*)?\{\s*"|\s*\[\s*\[': "JSON",
    rb"(?i)\s*<(\?xml|!doctype|html|table)": "HTML or XML",
}
_CODE = r" *(0\d.*|[+-]?\d{16,}) *"  # as floats these would lose zeros or digits


def read_table(
    source: "str | os.PathLike[str] | DataFrame",
    target: str | None = None,
    schema: Schema | None = None,
    verbatim: Collection[str] = (),
) -> Table:
    """A file or a DataFrame. The `target`'s name or a known `schema` settles where the header is.

    The cells of the `verbatim` columns are kept as they are written, even if they are numbers.
    """
    (table,) = read_pieces(source, target, schema, verbatim)
    return table


def read_pieces(
    source: "str | os.PathLike[str] | DataFrame",
    target: str | None = None,
    schema: Schema | None = None,
    verbatim: Collection[str] = (),
    piece_bytes: int | None = None,
) -> Iterator[Table]:
    """As `read_table`, but a CSV or Parquet file comes in tables of about `piece_bytes`."""
    names = [] if schema is None else [schema.target, *(column.name for column in schema.columns)]
    known = {key_of(name) for name in (names if target is None else [target, *names])}
    try:
        is_file = isinstance(source, str | os.PathLike)
        for table in (
            _read(user_path(source), known, piece_bytes) if is_file else [read_frame(source)]
        ):
            yield _interpreted(table, target, schema, verbatim)
    except OSError as error:
        raise RetainError(one_line(error)) from error


def _interpreted(
    table: Table, target: str | None, schema: Schema | None, verbatim: Collection[str]
) -> Table:
    if not table.columns:
        raise RetainError(f"{table.path} has no named columns")
    if not table.has_header:
        table = _numbered_as_before(table, schema)
    if table.source != "typed":
        table = replace(table, decimal_mark=_decimal_mark(table, schema))
        if schema is not None:
            labels = (c.name for c in schema.columns if c.kind not in ("number", "date"))
            verbatim = [*verbatim, schema.target, *labels]
        _convert_numbers(table, {key_of(name) for name in (*verbatim, target or "")})
    refuse_totals(table)
    return table


def _decimal_mark(table: Table, schema: Schema | None) -> Mark | None:
    """The mark that the first rows prove, unless the model knows the columns to differ in it."""
    names = table.names
    if schema is not None:
        conventions = {c.name: c.conventions for c in schema.columns if c.kind == "number"}
        if schema.task == "regression":
            conventions[schema.target] = schema.target_conventions
        marks = {known.decimal_mark for known in conventions.values()}
        if {".", ","} <= marks:
            return None
        if marks - {None}:
            names = [name for name in conventions if name in table]
    head = [chunk for name in names for chunk in table.cells(name)[:HEAD_ROWS].chunks]
    texts = pa.chunked_array(head, pa.string()).combine_chunks()
    return decimal_mark_of(pc.utf8_trim_whitespace(texts))


def _convert_numbers(table: Table, verbatim: Collection[str]) -> None:
    """Replace the columns of plain numbers by floats, which are smaller and quicker to use."""

    def convert(name: str) -> None:
        cells = table.columns[name]
        values = None if key_of(name) in verbatim else plain_numbers(cells, table.decimal_mark)
        if values is not None:
            is_whole = not (values > np.floor(values)).any()
            if not matches(cells if is_whole else cells[:HEAD_ROWS], _CODE).any():
                table.columns[name] = pa.chunked_array([values])

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(convert, table.names))


def _read(path: Path, known: Collection[str], piece_bytes: int | None) -> Iterator[Table]:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise RetainError(f"{path} is not a file: give a {_FORMATS} file")
    if not status.st_size:
        raise RetainError(f"{path} is empty")
    require_at_most(path, status.st_size, MAX_BYTES, "bytes")
    with path.open("rb") as file:
        start = file.read(64)
    for pattern, kind in _OTHER_FORMATS.items():
        if re.match(pattern, start):
            raise RetainError(f"{path} is {kind}: save the table as {_FORMATS}")

    suffix = path.suffix.lower()
    is_parquet = start.startswith(b"PAR1\x15") or suffix == ".parquet"
    if not (is_parquet or start.startswith(b"PK\x03\x04") or suffix in (".xlsx", ".npz")):
        pieces = read_delimited(path, known, piece_bytes or PIECE_BYTES)
        yield from pieces if piece_bytes else [joined(pieces)]
        return
    try:
        yield from read_parquet(path, piece_bytes) if is_parquet else [_read_archive(path, known)]
    except (RetainError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # the workbook reader's panics in Rust are no `Exception`
        cause = one_line(error)[:200]
        raise RetainError(f"{path} is damaged or not of the type it seems ({cause})") from error


def _read_archive(path: Path, known: Collection[str]) -> Table:
    with ZipFile(path) as archive:
        names = archive.namelist()
    if "xl/workbook.xml" in names:
        return read_workbook(path, known)
    if all(name.endswith(".npy") for name in names):
        return read_npz(path)
    raise RetainError(f"{path} is an archive of another kind: save the table as {_FORMATS}")


def _numbered_as_before(table: Table, schema: Schema | None) -> Table:
    """Columns without names are known only by place, so their number must be as it was."""
    columns = list(table.columns.values())
    expected = [] if schema is None else schema.numbered_columns
    blank = [are_blank([cells], len(table)).all() for cells in columns]
    while len(columns) > max(1, len(expected)) and blank[len(columns) - 1]:
        columns.pop()  # separators at the ends of the lines
    names = table.names[: len(columns)]
    if schema is not None and expected:
        # A blank last column may be a missing value, or a stray separator and no target.
        if len(columns) == len(expected) and schema.target != names[-1] and blank[len(names) - 1]:
            raise Ambiguous(
                f"{table.path} has no header and its last column is empty, so it is unclear "
                f"which column is which: add a first line that numbers them from 0"
            )
        if len(columns) == len(expected) - 1:
            names = [name for name in expected if name != schema.target]
        elif len(columns) != len(expected):
            raise RetainError(
                f"{table.path} has no header and {len(columns)} columns, where the model needs "
                f"{len(expected)}, or {len(expected) - 1} without the target"
            )
    return replace(table, columns=dict(zip(names, columns, strict=True)))
