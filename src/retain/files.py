"""Writing files safely."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write; it replaces `path` only once all of it is on the disk."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft{path.suffix}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def as_cell(text: str) -> str:
    """Text for a CSV file that no spreadsheet will run as a formula. Numbers stay as they are.

    >>> as_cell("=1+1"), as_cell("-1")
    ("'=1+1", '-1')
    """
    is_risky = text.lstrip()[:1] in ("=", "+", "-", "@") or text[:1] in ("\t", "\r")
    return f"'{text}" if is_risky and not _NUMBER.fullmatch(text) else text
