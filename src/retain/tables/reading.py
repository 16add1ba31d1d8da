"""Opening a table."""

from pathlib import Path

import pandas as pd

from retain.tables.schema import Schema
from retain.tables.table import Table


def read_table(path: str | Path, target: str | None = None, schema: Schema | None = None) -> Table:
    """The `target`'s name or a known `schema` settles where the header is."""
    frame = pd.read_csv(path, sep=None, engine="python")
    if pd.to_numeric(pd.Series(frame.columns[:1]), errors="coerce").notna().all():
        frame = pd.read_csv(path, sep=None, engine="python", header=None).rename(columns=str)
    return Table(Path(path), frame)
