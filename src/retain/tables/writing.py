"""Writing predictions."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from retain.core.files import as_cell, replacing

_BATCH_ROWS = 50_000


def write_predictions(path: str | Path, columns: Mapping[str, np.ndarray | Sequence]) -> None:
    """A CSV in UTF-8. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    vectors = [v if isinstance(v, np.ndarray) else np.array(v, object) for v in columns.values()]
    with replacing(Path(path)) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_cell, columns))
        for start in range(0, max(map(len, vectors)), _BATCH_ROWS):
            batch = [_cells(vector[start : start + _BATCH_ROWS]) for vector in vectors]
            writer.writerows(zip(*batch, strict=True))


def _cells(vector: np.ndarray) -> list[str]:
    texts = vector.astype(str).tolist()  # a float32 gets no more digits than it has
    if vector.dtype.kind in "iuf":
        return texts
    safe = {text: as_cell(text) for text in set(texts)}
    return [safe[text] for text in texts]
