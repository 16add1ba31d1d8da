"""`retain update`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from retain.commands.importing import read_mlp, schema_for
from retain.commands.shared import (
    classes_beyond,
    event_of,
    labelled_rows,
    print_notes,
    save_and_report,
)
from retain.core.errors import RetainError
from retain.core.rows import Rows
from retain.models.head import add_inputs
from retain.models.mlp import MLP, Activation
from retain.tables import Schema, Table, read_table
from retain.tables.model_file import ModelFile, is_model_file
from retain.tables.table import listed
from retain.training.history import History
from retain.updating.network import update_network
from retain.updating.recipe import Recipe
from retain.updating.settings import UpdateSettings
from retain.updating.working_copy import WorkingCopy


def run(
    model: Path,
    table: Path,
    output: Path,
    check: Path | None,
    as_json: bool,
    overrides: Sequence[str],
    **described: Any,
) -> None:
    """`described` holds the flags that say what a bare file of weights cannot."""
    settings = UpdateSettings.compose("update", overrides)
    if not is_model_file(model):
        updated = _update_weights(model, table, check, settings, overrides, **described)
    elif given := [name for name, value in described.items() if value not in (None, [])]:
        flag = given[0].replace("_", "-")
        raise RetainError(f"--{flag} is for a bare file of weights; {model} knows that itself")
    else:
        updated = _update_model_file(ModelFile.load(model), table, check, settings, overrides)
    save_and_report(updated, output, as_json)


def _update_model_file(
    old: ModelFile,
    table: Path,
    check: Path | None,
    settings: UpdateSettings,
    overrides: Sequence[str],
) -> ModelFile:
    data = read_table(table, schema=old.schema)
    grow = old.schema.with_labels_of if old.imported else old.schema.extended
    schema = grow(data)
    rows, checked = _rows(schema, data, check, old.imported)
    added = classes_beyond(old.schema, data)
    del data

    add_inputs(old.network.linears[0], schema.width)
    classes = tuple(range(len(old.schema.labels))) or None
    past = History(old.sketch.widened(schema.width), old.rows, classes)
    recipe = Recipe.for_tables(len(rows), len(rows) + old.rows, schema.classes is None)
    learned = update_network(
        WorkingCopy(old.network, rows),
        past,
        rows,
        settings,
        recipe=None if old.imported else recipe,
        unit=schema.target_scale,
        check=checked,
    )
    if added:
        learned.report.notes.append(f"new classes, beside {listed(old.schema.labels)}: {added}")
    history = [*old.history, event_of(learned.report, table, overrides)]
    return ModelFile(cast(MLP, learned.model), schema, learned.sketch, history, old.imported)


def _update_weights(
    weights: Path,
    table: Path,
    check: Path | None,
    settings: UpdateSettings,
    overrides: Sequence[str],
    activation: Activation | None,
    target: str | None,
    old_rows: int | None,
    **columns: Any,
) -> ModelFile:
    network = read_mlp(weights, activation)
    if target is None:
        raise RetainError(f"{weights} holds only weights, so give --target")
    data = read_table(table, target=target)
    schema = schema_for(network, data, target, **columns)
    rows, checked = _rows(schema, data, check, imported=True)
    del data

    past = History(rows=old_rows)
    learned = update_network(WorkingCopy(network, rows), past, rows, settings, check=checked)
    history = [event_of(learned.report, table, overrides)]
    return ModelFile(cast(MLP, learned.model), schema, learned.sketch, history, imported=True)


def _rows(
    schema: Schema, data: Table, check: Path | None, imported: bool
) -> tuple[Rows, Rows | None]:
    rows = labelled_rows(schema, data, imported)
    checked = labelled_rows(schema, read_table(check, schema=schema), imported) if check else None
    print_notes(schema, data)
    return rows, checked
