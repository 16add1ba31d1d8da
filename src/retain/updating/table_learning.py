"""Fitting and updating a table's network, with settings that its own held-out rows choose."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from retain.core.rows import Rows
from retain.reporting.update import Report
from retain.strategies.references import Finetune
from retain.strategies.sampling import Sampling
from retain.tables import Schema
from retain.tables.model_file import objective_of
from retain.tables.spread import blurred, centre_and_scale
from retain.training.history import History
from retain.updating.learning import require_enough_rows, set_aside
from retain.updating.metrics import truth_of
from retain.updating.recipe import Recipe
from retain.updating.report import Judge
from retain.updating.search import Search, Trainer
from retain.updating.settings import UpdateSettings
from retain.updating.table_replay import HeldNetwork, Layout
from retain.updating.training import Start, choose_strategy

_FEWEST_SEARCHED = 50  # with fewer rows, those held out would choose by chance
_SMALL_UPDATE = 150  # below this an update must be quick, and searches only where it has to
_USUAL_HOLDOUT = 0.2
_FEWEST_HELD_OUT = 21
_MOST_ZEROS = 0.2
_HEAVY_TAILS = 4.0  # kurtosis; a normal distribution has 3


@dataclass(frozen=True)
class Past:
    """What a network had before an update. The sketch has been widened as the network has."""

    schema: Schema
    history: History
    check: Tensor | None = None  # the check rows' inputs, with the columns now being retired


@dataclass(frozen=True)
class LearnedTable:
    schema: Schema  # a fit may have added a target transform
    history: History
    report: Report


def learn_table(
    network: nn.Module,
    schema: Schema,
    rows: Rows,
    settings: UpdateSettings,
    past: Past | None = None,
    *,
    check: Rows | None = None,
    force: bool = False,
) -> LearnedTable:
    """Train `network` in place. In an update it has been widened to `schema` already.

    Any inputs beyond the schema's are an encoder's features, and come first.
    """
    width, history = rows.inputs.shape[1], past.history if past else None
    layout = Layout(schema, width - schema.width, width)
    start = Start(network, objective_of(schema), history, schema.decode)
    require_enough_rows(start, rows)
    teacher = HeldNetwork(network, replace(layout, schema=past.schema)) if past else None
    judge = Judge(replace(start, model=teacher) if teacher else None, rows, settings.seed, force)
    trainer = Trainer(choose_strategy(settings), settings, teacher, layout)
    if past:
        judge.retires_columns = bool(_retired(schema) - _retired(past.schema))
        judge.old_check = past.check
    trend = layout.time(rows.inputs)
    times = None if trend is None else rows.inputs[:, trend]
    searches = (
        len(rows) >= _FEWEST_SEARCHED
        and (not past or len(rows) >= _SMALL_UPDATE or judge.old_model_misses())
        and settings.training.steps is None
        and type(trainer.strategy) in (Sampling, Finetune)
    )
    # holdout=0 drops the score but must not change the model, so the search still holds rows out.
    share = settings.holdout
    if searches:
        share = max(share or _USUAL_HOLDOUT, _FEWEST_HELD_OUT / len(rows))
    aside = set_aside(rows, share, settings.seed, times)

    recipe, chosen = Recipe.for_tables(rows, history), {}
    if searches:
        stages = Recipe.stages(rows, history)
        search = Search(trainer, start.copied(), rows, aside, stages)
        if history is None and (bent := _with_bent_target(schema, rows)):
            rival = replace(start.copied(), decode=bent[0].decode)
            search = search.better_of(Search(trainer, rival, bent[1], aside, stages))
            if search.rows is not rows:
                schema, rows = bent
                judge.rows, start = rows, replace(start, decode=schema.decode)
        search.run()
        overruled = search.lower_share(judge)
        judge.try_out(search.best, rows[aside], is_tuned=True, overruled=overruled)
        network.load_state_dict(search.best.model.state_dict())
        recipe, chosen = search.last_recipe(), search.chosen()
        if schema.target_bend and history is None:
            chosen["target_bend"] = schema.target_bend
    elif aside.any():
        trial = start.copied()
        trainer.run(trial, rows[~aside], recipe, is_trial=True)
        judge.try_out(trial, rows[aside])
    if not settings.holdout:
        judge.held_out = None
    trained = trainer.run(start, rows, recipe)
    report = judge.report(start, trained, settings.names.get("strategy"), check)
    network.zero_grad()
    network.eval()
    return LearnedTable(schema, trained.history, replace(report, chosen=chosen))


def _retired(schema: Schema) -> set[str]:
    return {column.name for column in schema.columns if column.retired}


def _with_bent_target(schema: Schema, rows: Rows) -> tuple[Schema, Rows] | None:
    """For a heavy-tailed target: asinh(y / bend), which is like log y but takes 0 and less."""
    if schema.classes is not None:
        return None
    values = truth_of(rows.targets, schema.decode)
    standard = rows.targets.double() - rows.targets.double().mean()
    if standard.pow(4).mean() <= _HEAVY_TAILS * standard.square().mean() ** 2:
        return None
    sizes = np.abs(values[np.abs(values) > 1e-6 * schema.target_scale])  # zeros, after rounding
    if len(sizes) < (1 - _MOST_ZEROS) * len(values):
        return None  # as with claims or purchases, whose mean matters and whose median is near 0
    usual = float(np.median(sizes))
    bend = blurred(usual, usual / 4)  # a median is one row's value
    bent = np.arcsinh(values / bend)
    centre, scale = centre_and_scale(bent[:, 0])
    fields = {"target_bend": bend, "target_centre": centre, "target_scale": scale}
    targets = torch.from_numpy((bent - centre) / scale).float()
    return schema.model_copy(update=fields), Rows(rows.inputs, targets)
