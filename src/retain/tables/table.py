"""A table as it was read."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Table:
    path: Path
    frame: pd.DataFrame

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    def take(self, rows: np.ndarray) -> "Table":
        """The rows with these numbers, or those where a mask is true."""
        return Table(self.path, self.frame.iloc[rows])

    def place(self, row: int, name: str) -> str:
        return f"{self.path}, line {self.frame.index[row] + 2}, column {name!r}"
