"""Writing predictions."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from retain.core.files import as_cell, replacing

Columns = Mapping[str, np.ndarray | Sequence]
_BATCH_CELLS = 200_000


def write_predictions(path: str | Path, blocks: Iterable[Columns]) -> None:
    """A CSV in UTF-8, from one block of rows after another.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    with replacing(Path(path)) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        for number, columns in enumerate(blocks):
            if not number:
                writer.writerow(map(as_cell, columns))
            rows = max(1, _BATCH_CELLS // len(columns))
            for start in range(0, max(map(len, columns.values())), rows):
                batch = [_cells(vector[start : start + rows]) for vector in columns.values()]
                writer.writerows(zip(*batch, strict=True))


def _cells(vector: np.ndarray | Sequence) -> list[str]:
    if isinstance(vector, np.ndarray) and vector.dtype.kind in "iuf":
        return vector.astype(str).tolist()  # a float32 gets no more digits than it has
    texts = list(map(str, vector))
    safe = {text: as_cell(text) for text in set(texts)}
    return [safe[text] for text in texts]
