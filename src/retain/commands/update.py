"""`retain update`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import torch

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
from retain.models.mlp import MLP, Activation
from retain.tables import Schema, Table, read_table
from retain.tables.model_file import ModelFile, is_model_file, objective_of
from retain.tables.table import listed
from retain.training.scenario import Prior
from retain.updating.growing import add_classes, add_inputs
from retain.updating.recipe import Recipe
from retain.updating.settings import Settings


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
    settings = Settings.compose("update", overrides)
    if not is_model_file(model):
        updated = _update_weights(model, table, check, settings, overrides, **described)
    elif given := [name for name, value in described.items() if value not in (None, [])]:
        flag = given[0].replace("_", "-")
        raise RetainError(f"--{flag} is for a bare file of weights; {model} knows that itself")
    else:
        updated = _update_model_file(ModelFile.load(model), table, check, settings, overrides)
    save_and_report(updated, output, as_json)


def _update_model_file(
    old: ModelFile, table: Path, check: Path | None, settings: Settings, overrides: Sequence[str]
) -> ModelFile:
    data = read_table(table, schema=old.schema)
    grow = old.schema.with_labels_of if old.imported else old.schema.extended
    schema = grow(data)
    rows, checked = _rows(schema, data, check, old.imported)
    added = classes_beyond(old.schema, data)
    del data

    network, sketch, classes = old.network, old.sketch.widened(schema.width), None
    add_inputs(network.linears[0], schema.width)
    if schema.classes is not None:
        add_classes(network.linears[-1], schema.classes)
        classes = torch.arange(schema.classes) < len(old.schema.labels)
    recipe = (
        Recipe.for_foreign_models(rows, network)
        if old.imported
        else Recipe.for_tables(len(rows), len(rows) + old.rows, schema.classes is None)
    )

    from retain.updating.learning import learn  # late, so that bad input fails fast
    from retain.updating.training import Start

    prior = Prior(old.rows, classes)
    start = Start(network, objective_of(schema), prior, sketch, schema.target_scale)
    learned = learn(start, rows, recipe, settings, check=checked)
    if added:
        learned.report.notes.append(f"new classes, beside {listed(old.schema.labels)}: {added}")
    history = [*old.history, event_of(learned.report, table, overrides)]
    return ModelFile(network, schema, learned.sketch, history, old.imported)


def _update_weights(
    weights: Path,
    table: Path,
    check: Path | None,
    settings: Settings,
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

    from retain.updating.elsewhere import update_copy  # late, as above

    trained, learned = update_copy(network, rows, settings, check=checked, old_rows=old_rows)
    history = [event_of(learned.report, table, overrides)]
    return ModelFile(cast(MLP, trained), schema, learned.sketch, history, imported=True)


def _rows(
    schema: Schema, data: Table, check: Path | None, imported: bool
) -> tuple[Rows, Rows | None]:
    rows = labelled_rows(schema, data, imported)
    checked = labelled_rows(schema, read_table(check, schema=schema), imported) if check else None
    print_notes(schema, data)
    return rows, checked
