"""A whole fit or update: a trial that scores held-out rows, the real run, and the report."""

import copy
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from torch import Tensor, nn

from retain.core.errors import RetainError
from retain.core.networks import outputs_of
from retain.core.rows import Rows, hold_out
from retain.reporting.update import Report, Scores
from retain.sketching.budget import FEWEST_ROWS
from retain.strategies.base import Strategy
from retain.training.history import History
from retain.updating.recipe import Recipe
from retain.updating.report import SKEW_NOTE, balanced_accuracy, is_skewed, score_of
from retain.updating.settings import UpdateSettings
from retain.updating.training import Start, choose_strategy, train

MOST_HELD_OUT = 5000
_AGREEMENT_SAMPLES = 4096
_FLAT = 1e-6
_PILOT_STEPS = 256
_CLEARLY_LOWER = 0.8


@dataclass(frozen=True)
class Learned:
    history: History
    report: Report


def learn(
    start: Start,
    rows: Rows,
    recipe: Recipe,
    settings: UpdateSettings,
    *,
    strategy: Strategy | None = None,
    check: Rows | None = None,
    settle: Callable[[Sequence[int] | None], None] = lambda classes: None,
) -> Learned:
    """Train `start.model` in place. `settle` may adjust it, given its classes, before scoring."""
    began = time.perf_counter()
    name = type(strategy).__name__ if strategy else settings.names.get("strategy")
    strategy = choose_strategy(settings, strategy)
    if start.sketch is None and len(rows) < FEWEST_ROWS:
        raise RetainError(f"a model without a sketch needs {FEWEST_ROWS} rows, not {len(rows)}")
    old_model = copy.deepcopy(start.model)

    notes = []

    def scores(model: nn.Module, scored: Rows, name: str) -> Scores:
        if is_skewed(scored):
            models = {" before": old_model, " after": model} if start.history else {"": model}
            figures = [
                f"{balanced_accuracy(each, start.objective, scored):.1%}{when}"
                for when, each in models.items()
            ]
            notes.append(f"in the {name} data, {SKEW_NOTE} {', '.join(figures)}")
        before = score_of(old_model, start.objective, scored, start.unit) if start.history else None
        return Scores(before, score_of(model, start.objective, scored, start.unit), len(scored))

    recipe = _with_better_rate(start, rows, strategy, recipe, settings)
    held_out = None
    if (aside := _set_aside(rows, settings)).any():
        trial = replace(start, model=copy.deepcopy(start.model))
        train(trial, rows[~aside], strategy, recipe, settings, is_trial=True)
        held_out = scores(trial.model, rows[aside], "new")
    trained = train(start, rows, strategy, recipe, settings)
    settle(trained.history.classes)
    assert trained.history.sketch is not None
    report = Report(
        start.objective.metric,
        name,
        len(rows),
        start.history.rows if start.history else 0,
        held_out,
        None if check is None else scores(start.model, check, "old"),
        _agreement(start, old_model, rows, settings.seed),
        trained.history.sketch.nbytes,
        time.perf_counter() - began,
        [*notes, *trained.notes, *_history_notes(start)],
    )
    return Learned(trained.history, report)


def _with_better_rate(
    start: Start, rows: Rows, strategy: Strategy, recipe: Recipe, settings: UpdateSettings
) -> Recipe:
    """Take the recipe's bolder rate if a short run at it clearly ends at a lower loss."""
    if recipe.bolder_lr is None or settings.optimizer.get("lr") is not None:
        return recipe
    training = settings.training.model_copy(update={"steps": _PILOT_STEPS})
    short = settings.model_copy(update={"training": training})

    def final_loss(candidate: Recipe) -> float:
        pilot = replace(start, model=copy.deepcopy(start.model))
        return train(pilot, rows, strategy, candidate, short, is_trial=True).loss

    bolder, to_beat = replace(recipe, lr=recipe.bolder_lr), _CLEARLY_LOWER * final_loss(recipe)
    with suppress(RetainError):  # only the rate differs, so it has diverged
        if final_loss(bolder) < to_beat:
            return bolder
    return recipe


def _set_aside(rows: Rows, settings: UpdateSettings) -> Tensor:
    """Bool [n]: random rows, from each class in proportion."""
    count = min(int(settings.holdout * len(rows)), MOST_HELD_OUT, len(rows) - FEWEST_ROWS)
    labels = None if rows.targets.is_floating_point() else rows.targets
    return hold_out(len(rows), count, settings.seed, labels)


def _history_notes(start: Start) -> list[str]:
    if start.history and start.history.rows is None:
        alike = "every class weighs" if start.objective.classes else "old and new weigh"
        return [f"the number of old rows is unknown, so {alike} alike"]
    classes = start.history.classes if start.history else None
    if classes is None or start.sketch is None or not start.sketch.labelled:
        return []
    lacking = len(set(classes) - set(start.sketch.classes))
    note = f"the sketch lacks {lacking} of the old classes, and agreement does not cover them"
    return [note] if lacking else []


def _agreement(start: Start, old_model: nn.Module, rows: Rows, seed: int) -> float | None:
    """Inferred inputs would not do: they are a guess, and the one that the update trained on."""
    if start.sketch is None:
        return None
    inputs = start.sketch.sample(_AGREEMENT_SAMPLES, seed).cpu()
    old, new = (start.objective.decide(outputs_of(m, inputs)) for m in (old_model, start.model))
    if start.objective.classes is not None:
        return float((old == new).double().mean())
    variance = float(old.var(0, correction=0).mean())
    if variance <= _FLAT * float(rows.targets.var(0, correction=0).mean()):
        return None  # R² against a constant means nothing
    return 1 - float((old - new).square().mean()) / variance
