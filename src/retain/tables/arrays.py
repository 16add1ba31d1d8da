"""Tables whose columns come with types: Parquet, NumPy's npz and pandas' DataFrame."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from retain.core.errors import RetainError
from retain.tables.cells import cell_text
from retain.tables.grid import by_name
from retain.tables.limits import MAX_BYTES, require_at_most, require_shape
from retain.tables.table import Table, listed


def read_parquet(path: Path, piece_bytes: int | None) -> Iterator[Table]:
    """The file in pieces of about this size once unpacked, or else as one table."""
    with pa.OSFile(str(path)) as source:
        about = pyarrow.parquet.read_metadata(source)
        groups = [about.row_group(number) for number in range(about.num_row_groups)]
        rows = sum(group.num_rows for group in groups)
        require_shape(path, rows, about.num_columns)
        unpacked = sum(group.total_byte_size for group in groups)
        require_at_most(path, unpacked, MAX_BYTES, "bytes unpacked")

        fields = about.schema.to_arrow_schema()
        names = [field.name for field in fields if _is_flat(field.type)]
        if len(set(names)) < len(names):
            by_name(path, names, [pa.chunked_array([], pa.float64())] * len(names))
        # Text stays a dictionary until its full size is known: a long value may repeat often.
        # In nanoseconds, Spark's dates would wrap around after the year 2262.
        file = pyarrow.parquet.ParquetFile(
            source,
            read_dictionary=names,
            coerce_int96_timestamp_unit="us",
            pre_buffer=False,
            buffer_size=2**16,
        )
        others = [field.name for field in fields if not _is_flat(field.type)]
        remark = f"{path}: left out {listed(others)}, as neither numbers, text nor dates"
        categorical = [field.name for field in fields if pa.types.is_dictionary(field.type)]

        def table_of(columns: Iterable[pa.ChunkedArray], size: int) -> Table:
            cells = []
            for column in columns:
                size += sum(map(_text_bytes, column.chunks))
                require_at_most(path, size, MAX_BYTES, "bytes unpacked")
                cells.append(_as_cells(column))
            table = _table(path, names, cells, categorical)
            return table.remarking(remark) if others else table

        unpacked = max(unpacked, 8 * rows * len(names))
        if piece_bytes is None or unpacked <= piece_bytes or not names:
            yield table_of((file.read([name]).column(name) for name in names), unpacked)
            return
        rows_above = 0
        for batch in file.iter_batches(1 + rows * piece_bytes // unpacked, columns=names):
            table = table_of((pa.chunked_array([batch.column(name)]) for name in names), 0)
            yield replace(table, lines=table.lines + rows_above)
            rows_above += len(table)


def read_frame(frame: object) -> Table:
    """Rows are numbered from 0, as for `iloc`. The index is a column only if it has a name."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise RetainError(f"a table is a file's path or a DataFrame, not {type(frame).__name__}")
    path = Path("the DataFrame")
    require_shape(path, *frame.shape)
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    named = [*((name, frame.index.get_level_values(name)) for name in levels), *frame.items()]
    columns = []
    for _, series in named:
        try:
            cells = pa.table({"cells": pa.array(series, from_pandas=True)}).column(0)
        except (pa.ArrowException, OverflowError, TypeError):
            cells = None  # cells of several types
        if cells is None or not _is_flat(cells.type):
            texts = [cell_text(cell) for cell in series]
            cells = pa.chunked_array(
                [pa.array(texts, pa.large_string(), mask=np.array(series.isna()))]
            )
        columns.append(_as_cells(cells))
    categorical = [str(name) for name, series in named if series.dtype == "category"]
    table = _table(path, [str(name) for name, _ in named], columns, categorical)
    return replace(table, lines=table.lines - 1)


def read_npz(path: Path) -> Table:
    """A vector is a column of its name. A matrix gives columns 0, 1, …, or x_0, … if not alone."""
    with ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    require_at_most(path, unpacked, MAX_BYTES, "bytes unpacked")
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = {name: array for name, array in file.items() if array.ndim}
    except MemoryError as error:
        raise RetainError(f"{path} is too large: {error}") from error
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise RetainError(
            f"{path} holds Python objects, which are unsafe to load: "
            "save its arrays with .astype(float) or .astype(str)"
        ) from error
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = listed([f"{name}: {len(array)}" for name, array in arrays.items()])
        raise RetainError(f"{path}: its arrays must have the same number of rows, not {lengths}")

    matrices = [name for name, array in arrays.items() if array.size > len(array)]
    vectors: list[tuple[str, np.ndarray]] = []
    for name, array in arrays.items():
        require_shape(path, len(array), array[:1].size)
        if array.dtype.names:
            vectors += [(field, array[field]) for field in array.dtype.names]
        elif name in matrices:
            prefix = f"{name}_" if len(matrices) > 1 else ""
            vectors += [(f"{prefix}{n}", v) for n, v in enumerate(array.reshape(len(array), -1).T)]
        elif array.size:
            vectors.append((name, array.reshape(-1)))
    require_shape(path, len(vectors[0][1]) if vectors else 0, len(vectors))
    columns = [_as_cells(pa.chunked_array([_native(vector)])) for _, vector in vectors]
    has_header = len(arrays) > 1 or not matrices
    return _table(path, [name for name, _ in vectors], columns, (), has_header)


def _table(
    path: Path,
    names: Sequence[str],
    columns: Sequence[pa.ChunkedArray],
    categorical: Sequence[str],
    has_header: bool = True,
) -> Table:
    if not columns or not len(columns[0]):
        raise RetainError(f"{path} is empty")
    lines = np.arange(1, len(columns[0]) + 1)
    named, labels = by_name(path, names, columns), {" ".join(n.split()) for n in categorical}
    return Table(
        path, named, lines, "row", has_header, source="typed", categorical=frozenset(labels)
    )


def _native(vector: np.ndarray) -> np.ndarray:
    if vector.dtype.kind == "S":
        return np.char.decode(vector)
    return vector.astype(
        np.float64 if vector.dtype == np.longdouble else vector.dtype.newbyteorder("=")
    )


def _is_flat(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    is_bytes = pa.types.is_binary(kind) or pa.types.is_large_binary(kind)
    is_opaque = pa.types.is_fixed_size_binary(kind) or isinstance(kind, pa.BaseExtensionType)
    return not (pa.types.is_nested(kind) or is_bytes or is_opaque)


def _text_bytes(cells: pa.Array) -> int:
    kind = cells.type
    if not pa.types.is_dictionary(kind) or "string" not in str(kind.value_type):
        return 0
    lengths = pc.binary_length(cells.dictionary.cast(pa.large_string()))
    return pc.sum(lengths.take(cells.indices)).as_py() or 0


def _as_cells(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells.validate(full=True)
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    kind = cells.type
    if pa.types.is_boolean(kind):
        return pc.if_else(cells, "True", "False")
    if pa.types.is_duration(kind):
        ticks = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return pc.divide(cells.cast(pa.int64()).cast(pa.float64(), safe=False), ticks)
    if kind in (pa.float32(), pa.float64()):
        return cells  # widening would turn the label 0.1 into 0.10000000149
    if pa.types.is_float16(kind):
        return pa.chunked_array([cells.to_numpy().astype(str).astype(np.float64)])
    if pa.types.is_decimal(kind):  # a direct cast is off in the last digit
        return cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_integer(kind):
        with suppress(pa.ArrowInvalid):  # numbers that a float cannot hold stay text
            return cells.cast(pa.float64())
    return cells.cast(pa.large_string())
