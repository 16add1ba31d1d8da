"""`retain fit`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch

from retain.commands.shared import event_of, labelled_rows, print_notes, save_and_report
from retain.core.errors import RetainError
from retain.tables import Schema, read_table
from retain.tables.model_file import ModelFile, objective_of, require_size
from retain.training.configuration import build
from retain.training.schedule import reseed
from retain.updating.learning import learn
from retain.updating.recipe import Recipe
from retain.updating.settings import UpdateSettings
from retain.updating.training import Start


def run(
    table: Path,
    output: Path,
    target: str,
    task: str | None,
    drop: Sequence[str],
    as_json: bool,
    overrides: Sequence[str],
) -> None:
    settings = UpdateSettings.compose("fit", overrides)
    if settings.names["model"] not in ("mlp", "linear"):
        raise RetainError("a model file holds model=mlp or linear; for others, use retain.update")
    data = read_table(table, target=target)
    schema = Schema.infer(data, target, task, drop)
    rows, objective = labelled_rows(schema, data), objective_of(schema)
    print_notes(schema, data)
    del data
    reseed(torch.device("cpu"), settings.seed)
    make = partial(
        build, "model", settings.model, input_shape=[schema.width], outputs=objective.outputs
    )
    with torch.device("meta"):  # which takes no memory
        require_size(output, sum(weights.nbytes for weights in make().parameters()))
    network = make()

    start = Start(network, objective, unit=schema.target_scale)
    recipe = Recipe.for_tables(len(rows), len(rows), schema.classes is None)
    learned = learn(start, rows, recipe, settings)
    assert learned.history.sketch is not None
    history = [event_of(learned.report, table, overrides)]
    save_and_report(ModelFile(network, schema, learned.history.sketch, history), output, as_json)
