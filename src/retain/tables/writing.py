"""Writing predictions."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from retain.errors import RetainError
from retain.files import replacing

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_HARMLESS = re.compile(r"[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|[+-]")
_BATCH_ROWS = 50_000


def write_predictions(path: str | Path, columns: Mapping[str, np.ndarray | Sequence]) -> None:
    """A CSV in UTF-8. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    vectors = [v if isinstance(v, np.ndarray) else np.array(v, object) for v in columns.values()]
    try:
        with replacing(Path(path)) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(map(_defused, columns))
            for start in range(0, max(map(len, vectors)), _BATCH_ROWS):
                batch = [_cells(vector[start : start + _BATCH_ROWS]) for vector in vectors]
                writer.writerows(zip(*batch, strict=True))
    except OSError as error:  # which would name the draft
        raise RetainError(f"cannot write {path}: {error.strerror}") from error


def _cells(vector: np.ndarray) -> list[str]:
    texts = vector.astype(str).tolist()  # a float32 gets no more digits than it has
    if vector.dtype.kind in "iuf":
        return texts
    safe = {text: _defused(text) for text in set(texts)}
    return [safe[text] for text in texts]


def _defused(text: str) -> str:
    text = "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text
    # A spreadsheet that splits at semicolons or tabs starts a new cell after each.
    return re.sub(r'([;\t\r][ "]*)(?=[=+@-])', r"\1'", text)
