"""A whole fit or update: a trial that scores held-out rows, then the real run."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from torch import Tensor

from retain.core.errors import RetainError
from retain.core.rows import Rows, hold_out
from retain.models.head import shift_logits
from retain.reporting.update import Report
from retain.sketching.budget import FEWEST_ROWS
from retain.strategies.base import Strategy
from retain.strategies.sampling import Sampling
from retain.training.history import History
from retain.updating.balance import fair_offsets, rows_to_balance_on
from retain.updating.recipe import Recipe
from retain.updating.report import Judge
from retain.updating.settings import UpdateSettings
from retain.updating.training import Start, choose_strategy, train

MOST_HELD_OUT = 5000
_BALANCE_SHARE = 0.2
_PILOT_STEPS = 256
_CLEARLY_LOWER = 0.8


@dataclass(frozen=True)
class Learned:
    history: History
    report: Report
    objection: str | None


def learn(
    start: Start,
    rows: Rows,
    recipe: Recipe,
    settings: UpdateSettings,
    *,
    strategy: Strategy | None = None,
    check: Rows | None = None,
    settle: Callable[[Sequence[int] | None], None] = lambda classes: None,
    force: bool = True,
) -> Learned:
    """Train `start.model` in place. `settle` may adjust it, given its classes, before scoring.

    A bad update gets a note, and without `force` it is refused before the real run.
    """
    name = type(strategy).__name__ if strategy else settings.names.get("strategy")
    judge = Judge(start.copied() if start.history else None, rows, settings.seed, force)
    strategy = choose_strategy(settings, strategy)
    require_enough_rows(start, rows)
    recipe = _with_better_rate(start, rows, strategy, recipe, settings)
    aside = set_aside(rows, settings.holdout or _BALANCE_SHARE, settings.seed)
    # A share that was set is meant. Raw inputs are balanced by their soft labels.
    is_balanced = start.is_top and isinstance(strategy, Sampling) and strategy.share is None
    scored, offsets = rows_to_balance_on(start, rows, aside) if is_balanced else None, None
    if scored is not None or (settings.holdout and aside.any()):
        trial = start.copied()
        train(trial, rows[~aside], strategy, recipe, settings, is_trial=True)
        if scored is not None:
            shift_logits(trial.model, rows.inputs[:2], offsets := fair_offsets(trial, scored))
        if settings.holdout:
            judge.try_out(trial, rows[aside])
    trained = train(start, rows, strategy, recipe, settings)
    if offsets is not None:
        shift_logits(start.model, rows.inputs[:2], offsets)
    settle(trained.history.classes)
    return Learned(trained.history, judge.report(start, trained, name, check), judge.objection)


def require_enough_rows(start: Start, rows: Rows) -> None:
    if start.sketch is None and len(rows) < FEWEST_ROWS:
        raise RetainError(f"a model without a sketch needs {FEWEST_ROWS} rows, not {len(rows)}")


def set_aside(rows: Rows, share: float, seed: int, times: Tensor | None = None) -> Tensor:
    """Bool [n]: random rows, from each class in proportion.

    With `times`, a third are the latest rows instead, which stand for the rows to come.
    """
    count = min(int(share * len(rows)), MOST_HELD_OUT, len(rows) - FEWEST_ROWS)
    labels = None if rows.targets.is_floating_point() else rows.targets
    if times is None or count < 3:
        return hold_out(len(rows), count, seed, labels)
    # Rows of one time stay together, so that a sorted file's last class is not all held out.
    aside = times > times.kthvalue(len(rows) - count // 3).values
    if labels is not None:  # a class that is mostly late would be missing from the trial
        counts = labels.bincount()
        aside &= (2 * labels[aside].bincount(minlength=len(counts)) <= counts)[labels]
    earlier, rest = ~aside, count - int(aside.sum())
    labels = None if labels is None else labels[earlier]
    aside[earlier] = hold_out(int(earlier.sum()), rest, seed, labels)
    return aside


def _with_better_rate(
    start: Start, rows: Rows, strategy: Strategy, recipe: Recipe, settings: UpdateSettings
) -> Recipe:
    """Take the recipe's bolder rate if a short run at it clearly ends at a lower loss."""
    if recipe.bolder_lr is None or settings.optimizer.get("lr") is not None:
        return recipe
    training = settings.training.model_copy(update={"steps": _PILOT_STEPS})
    short = settings.model_copy(update={"training": training})

    def final_loss(candidate: Recipe) -> float:
        return train(start.copied(), rows, strategy, candidate, short, is_trial=True).loss

    bolder, to_beat = replace(recipe, lr=recipe.bolder_lr), _CLEARLY_LOWER * final_loss(recipe)
    with suppress(RetainError):  # only the rate differs, so it has diverged
        if final_loss(bolder) < to_beat:
            return bolder
    return recipe
