"""Writing files safely."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_HARMLESS = re.compile(r"[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|[+-]")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write; it replaces `path` only once all of it is on the disk."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft{path.suffix}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        error.filename = str(path)  # in place of the draft, which means nothing to a user
        raise
    finally:
        draft.unlink(missing_ok=True)


def as_cell(text: str) -> str:
    """Text for a CSV file that no spreadsheet will run as a formula. Numbers stay as they are.

    >>> as_cell("=1+1"), as_cell("-1")
    ("'=1+1", '-1')
    """
    text = "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text
    # A spreadsheet that splits at semicolons or tabs starts a new cell after each.
    return re.sub(r'([;\t\r][ "]*)(?=[=+@-])', r"\1'", text)
