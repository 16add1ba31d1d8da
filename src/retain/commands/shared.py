"""What several commands do alike."""

import json
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from retain.core.rows import Rows
from retain.reporting.update import Report
from retain.tables import Schema, Table
from retain.tables.model_file import Event, ModelFile
from retain.tables.table import listed


def inputs_of(schema: Schema, table: Table, imported: bool) -> Tensor:
    """An imported network learned from plain numbers, so nothing may be squashed or filled in."""
    if not imported:
        return torch.from_numpy(schema.inputs(table))
    columns = {column.name: column for column in schema.columns}
    inputs = np.empty((len(table), schema.width), np.float32)
    for place, one in enumerate(schema.encoding):
        values = columns[one.column].values(table)
        table.refuse(
            one.column, ~(np.abs(values) < 1e30), "is no number that this network can take"
        )
        inputs[:, place] = values
    return torch.from_numpy(inputs)


def labelled_rows(schema: Schema, table: Table, imported: bool = False) -> Rows:
    table = schema.labelled(table)
    return Rows(inputs_of(schema, table, imported), torch.from_numpy(schema.targets(table)))


def print_notes(schema: Schema, table: Table) -> None:
    for note in schema.notes(table):
        print(f"note: {note}", file=sys.stderr)


def classes_beyond(schema: Schema, table: Table) -> str | None:
    """The labels of a table that the schema lacks, as a list in words."""
    added = schema.with_labels_of(table).labels[len(schema.labels) :]
    return listed(added) if added else None


def event_of(report: Report, table: Path, overrides: Sequence[str]) -> Event:
    return Event(
        time=datetime.now(UTC).isoformat(timespec="seconds"),
        version=version("retain"),
        data=table.name.encode(errors="replace").decode(),  # a file's name need not be Unicode
        overrides=list(overrides),
        report=report,
    )


def save_and_report(model: ModelFile, output: Path, as_json: bool) -> None:
    model.save(output)
    report = model.history[-1].report
    print(json.dumps(report.as_dict()) if as_json else f"{report}\nWrote {output}")
