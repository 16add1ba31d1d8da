"""Files whose columns come with types: Parquet and NumPy's npz."""

from collections.abc import Sequence
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from retain.core.errors import RetainError
from retain.tables.grid import by_name
from retain.tables.limits import MAX_BYTES, require_at_most, require_shape
from retain.tables.table import Table, listed


def read_parquet(path: Path) -> Table:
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
        file = pyarrow.parquet.ParquetFile(source, read_dictionary=names)
        columns = []
        for name in names:
            cells = file.read([name]).column(name)
            unpacked += sum(map(_text_bytes, cells.chunks))
            require_at_most(path, unpacked, MAX_BYTES, "bytes unpacked")
            columns.append(_as_cells(cells))
    others = [field.name for field in fields if not _is_flat(field.type)]
    remark = f"{path}: left out {listed(others)}, as neither numbers, text nor dates"
    return _table(path, names, columns, (remark,) if others else ())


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
    remarks: tuple[str, ...],
    has_header: bool = True,
) -> Table:
    if not columns or not len(columns[0]):
        raise RetainError(f"{path} is empty")
    lines = np.arange(1, len(columns[0]) + 1)
    return Table(path, by_name(path, names, columns), lines, "row", has_header, remarks=remarks)


def _native(vector: np.ndarray) -> np.ndarray:
    if vector.dtype.kind == "S":
        return np.char.decode(vector)
    return vector.astype(np.float64 if vector.dtype.kind == "f" else vector.dtype.newbyteorder("="))


def _is_flat(kind: pa.DataType) -> bool:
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
    is_exact = pa.types.is_integer(kind) and (pc.max(cells).as_py() or 0) < 2**53
    if is_exact or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return cells.cast(pa.float64(), safe=False)
    return cells.cast(pa.large_string())
