"""Fitting and updating a model file: from the user's data to rows, and on to the next file."""

import copy
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch

from retain.core.errors import RetainError
from retain.core.networks import standard_torch
from retain.core.rows import Rows
from retain.models.head import add_classes, add_inputs
from retain.models.mlp import MLP, Activation
from retain.sketching import Sketch
from retain.tables import Schema
from retain.tables.events import Request, note_new_classes
from retain.tables.importing import read_mlp, schema_for
from retain.tables.model_file import ModelFile, objective_of, require_size
from retain.tables.sources import FILE_COLUMN, LABEL_COLUMN, Data, Source, is_folder
from retain.tables.table import key_of
from retain.tables.upgrade import without_rare_values
from retain.training.configuration import build
from retain.training.history import History
from retain.training.schedule import reseed
from retain.updating.inputs import InputMaker
from retain.updating.network import Update, update_network
from retain.updating.settings import UpdateSettings
from retain.updating.table_learning import LearnedTable, Past, learn_table
from retain.updating.working_copy import WorkingCopy


@dataclass(frozen=True)
class Columns:
    """What the user says of a first table's columns."""

    target: str | None = None
    task: str | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()


@dataclass(frozen=True)
class Changes:
    """How a new table differs from the earlier ones."""

    add: Sequence[str]
    categorical: Sequence[str]
    retire: Sequence[str]
    rename: Mapping[str, str]


def fit(
    data: Data, columns: Columns, encoder: str | Path | None, overrides: Sequence[str]
) -> tuple[ModelFile, InputMaker]:
    settings = UpdateSettings.compose("fit", overrides)
    if settings.names["model"] not in ("mlp", "linear"):
        raise RetainError("a model file holds model=mlp or linear; for others, use retain.update")
    source, schema = _first_source(data, columns)
    inputs = InputMaker()
    inputs.accelerator = settings.hardware.accelerator
    if schema.text_columns:
        inputs.use_encoder(encoder, "image" if source.images else "text")
    elif encoder is not None:
        raise RetainError("an encoder reads images or texts: name the column with --text")
    objective = objective_of(schema)
    make = partial(
        build,
        "model",
        _network_settings(settings, schema),
        input_shape=[inputs.width(schema)],
        outputs=objective.outputs,
    )
    with torch.device("meta"):  # which takes no memory
        require_size("the model", sum(weights.nbytes for weights in make().parameters()))
    has_text_labels = source.images is not None or _holds_texts(data, schema.target)
    source.give_notes(schema)
    source = source.labelled(schema)
    rows, request = inputs.rows(schema, source), Request.of(source, schema, overrides)
    del source

    reseed(torch.device("cpu"), settings.seed)
    network = make()
    learned = learn_table(network, schema, rows, settings)
    events = [request.event(learned.report)]
    history = _counted(learned.history, 0, rows)
    file = ModelFile(
        network, learned.schema, history, events, False, inputs.stored, has_text_labels
    )
    return file, inputs


def update(
    old: ModelFile,
    inputs: InputMaker,
    data: Data,
    check: "Data | None",
    changes: Changes,
    force: bool,
    overrides: Sequence[str],
) -> ModelFile:
    settings = UpdateSettings.compose("update", overrides)
    inputs.accelerator = settings.hardware.accelerator
    if (old.imported or old.takes_images) and any(
        (changes.add, changes.categorical, changes.retire)
    ):
        raise RetainError("a model of images or imported weights cannot gain or retire columns")
    old_schema = _without_rare_values(old)
    schema = old_schema.retired(changes.retire).renamed(changes.rename)
    known = schema.labels
    source = Source.read(data, None, schema, [*changes.add, *changes.categorical], old.takes_images)
    if old.imported:
        schema = schema.with_labels_of(source.table)
    else:
        schema = schema.extended(source.table, changes.add, changes.categorical)
    labelled = source.labelled(schema)
    request = Request.of(labelled, schema, overrides)
    if not force:
        request.refuse_repeat(old.events)
    checked = _check_rows(check, schema, inputs, old.takes_images)
    rows = inputs.rows(schema, labelled)
    source.give_notes(schema)
    del source, labelled

    network, width = copy.deepcopy(old.network), inputs.width(schema)
    add_inputs(network.linears[0], width)
    history = replace(old.history, sketch=old.sketch.widened(width))
    learned: Update | LearnedTable
    if old.imported:
        working = WorkingCopy(network, rows)
        learned = update_network(working, history, rows, settings, check=checked, force=force)
        network = cast(MLP, learned.model)
    else:
        add_classes(network.linears[-1], objective_of(schema).outputs)
        past = Past(old_schema, history)
        if check is not None and changes.retire:
            with suppress(RetainError):  # the check rows may lack those columns too
                full = _check_rows(check, _before_retiring(schema, old_schema), inputs, False)
                past = replace(past, check=full.inputs if full else None)
        learned = learn_table(network, schema, rows, settings, past, check=checked, force=force)
    note_new_classes(learned.report, known, schema.labels)
    return replace(
        old,
        network=network,
        schema=schema,
        has_rare_values=False,
        history=_counted(learned.history, old.rows, rows),
        events=[*old.events, request.event(learned.report)],
    )


@standard_torch()
def update_weights(
    weights: Path,
    data: Data,
    columns: Columns,
    *,
    activation: Activation | None,
    labels: Sequence[str] | None,
    sketch: Path | None,
    old_rows: int | None,
    force: bool,
    check: "Data | None",
    overrides: Sequence[str],
) -> ModelFile:
    """The first update of an MLP that was trained elsewhere."""
    settings = UpdateSettings.compose("update", overrides)
    network = read_mlp(weights, activation)
    if columns.target is None:
        raise RetainError(f"{weights} holds only weights, so give --target")
    source, inputs = Source.read(data, columns.target), InputMaker(imported=True)
    schema = schema_for(network, source.table, columns.target, columns.task, columns.drop, labels)
    labelled, checked = source.labelled(schema), _check_rows(check, schema, inputs, images=False)
    rows, request = inputs.rows(schema, labelled), Request.of(labelled, schema, overrides)
    source.give_notes(schema)
    del source, labelled

    history = History.from_sketch(None if sketch is None else Sketch.load(sketch))
    history = history if old_rows is None else replace(history, rows=old_rows)
    working = WorkingCopy(network, rows)
    learned = update_network(working, history, rows, settings, check=checked, force=force)
    events = [request.event(learned.report)]
    history = _counted(learned.history, history.rows, rows) if history.rows else learned.history
    return ModelFile(cast(MLP, learned.model), schema, history, events, imported=True)


def _network_settings(settings: UpdateSettings, schema: Schema) -> dict[str, Any]:
    """An encoder has done the deep work, and one wide layer above it keeps old classes best."""
    if settings.model["hidden"] is not None:
        return settings.model
    hidden = [512] if schema.text_columns else [128, 128]
    return settings.model | {"hidden": [] if settings.names["model"] == "linear" else hidden}


def _counted(history: History, old_rows: int, new: Rows) -> History:
    """A private sketch's count is noisy, but a model file's reports state the true one anyway."""
    return replace(history, rows=old_rows + len(new))


def _first_source(data: Data, columns: Columns) -> tuple[Source, Schema]:
    if is_folder(data):
        named = [columns.target, *columns.drop, *columns.categorical, *columns.text]
        if any(named) or columns.task == "regression":
            raise RetainError(f"{data} is a folder, whose images have classes and no columns")
        source = Source.read(data, images=True)
        columns = Columns(LABEL_COLUMN, "classification", text=[FILE_COLUMN])
    elif columns.target is None:
        raise RetainError("name the column to predict with --target (target= in Python)")
    else:
        source = Source.read(data, columns.target, verbatim=[*columns.categorical, *columns.text])
    return source, Schema.infer(source.table, **vars(columns))


def _without_rare_values(old: ModelFile) -> Schema:
    if not old.has_rare_values or old.imported:
        return old.schema
    sketch = old.sketch
    # A sketch's samples are calibrated to each category's share, and its components are not.
    means = sketch.sample(min(100 * sketch.rows, 2**24 // old.schema.width), seed=0).mean(0)
    return without_rare_values(old.schema, means.numpy(), sketch.rows)


def _before_retiring(schema: Schema, old: Schema) -> Schema:
    retired = {column.name for column in old.columns if column.retired}
    columns = (c.changed(retired=c.retired and c.name in retired) for c in schema.columns)
    return schema.changed(columns=tuple(columns))


def _check_rows(
    data: "Data | None", schema: Schema, inputs: InputMaker, images: bool
) -> Rows | None:
    if data is None:
        return None
    source = Source.read(data, schema=schema, images=images)
    return inputs.rows(schema, source.labelled(schema, scoring=True))


def _holds_texts(data: Data, target: str) -> bool:
    """Whether a DataFrame's labels are strings, even if they spell numbers."""
    if isinstance(data, str | os.PathLike):
        return False
    named = (cells for name, cells in data.items() if key_of(str(name)) == key_of(target))
    return any(isinstance(cell, str) for cells in named for cell in cells.unique())
