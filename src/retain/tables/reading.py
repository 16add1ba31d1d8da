"""Opening a table, whatever its format."""

import re
import stat
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pyarrow as pa

from retain.core.errors import RetainError, one_line
from retain.tables.arrays import read_npz, read_parquet
from retain.tables.delimited import read_delimited
from retain.tables.grid import are_blank
from retain.tables.limits import MAX_BYTES, require_at_most
from retain.tables.schema import Schema
from retain.tables.table import Table, key_of, quoted
from retain.tables.workbook import read_workbook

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
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?")


def read_table(path: str | Path, target: str | None = None, schema: Schema | None = None) -> Table:
    """The `target`'s name or a known `schema` settles where the header is."""
    path = Path(path).expanduser()
    names = [] if schema is None else [schema.target, *(column.name for column in schema.columns)]
    known = {key_of(name) for name in (names if target is None else [target, *names])}
    try:
        table = _read(path, known)
    except OSError as error:
        raise RetainError(one_line(error)) from error
    if not table.columns:
        raise RetainError(f"{path} has no named columns")
    if not table.has_header:
        table = _numbered_as_before(table, schema)
    _refuse_totals(table)
    return table


def _read(path: Path, known: Collection[str]) -> Table:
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
        return read_delimited(path, known)
    try:
        return read_parquet(path) if is_parquet else _read_archive(path, known)
    except (RetainError, KeyboardInterrupt, SystemExit):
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
            raise RetainError(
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


def _refuse_totals(table: Table) -> None:
    """A spreadsheet's line of totals would pass for one huge row."""
    last = [cells[-1].as_py() for cells in table.columns.values()]
    words = [cell for cell in last if isinstance(cell, str) and _TOTAL.fullmatch(key_of(cell))]
    for cells in table.columns.values() if words and len(table) > 2 else ():
        if cells.type == pa.float64():
            values = cells.to_numpy()
            with np.errstate(all="ignore"):
                is_sum = values[-1] and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3)
            if is_sum:
                place = f"{table.path}, {table.line(len(table) - 1)}"
                raise RetainError(f"{place}: {quoted(words[0])} sums the rows above: delete it")
