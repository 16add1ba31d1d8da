"""Sizes past which a table is refused, before it can fill the memory."""

from pathlib import Path

from retain.core.errors import RetainError

MAX_BYTES = 8 * 2**30  # of a file, and of what it unpacks to
MAX_ROWS = 50_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 500_000_000
MAX_WORKBOOK_BYTES = 2 * 2**30
MAX_WORKBOOK_CELLS = 50_000_000
MAX_LINE_BYTES = 4 * 2**20
MAX_INPUTS = 50_000
MAX_ENCODED_VALUES = 1_000_000_000
MAX_CLASSES = 10_000
MAX_TASKS = 1000


def require_at_most(path: Path, amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise RetainError(f"{path} is too large: {amount:,} {what}, and the limit is {limit:,}")


def require_shape(path: Path, rows: int, columns: int) -> None:
    require_at_most(path, rows, MAX_ROWS, "rows")
    require_at_most(path, columns, MAX_COLUMNS, "columns")
    require_at_most(path, rows * columns, MAX_CELLS, "cells")
