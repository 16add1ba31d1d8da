"""One run of the Learner on a user's rows, which always leaves a sketch."""

import copy
import math
import sys
from dataclasses import dataclass
from functools import partial
from typing import Any

from lightning.pytorch import Callback, Trainer
from torch import Tensor, nn

from retain.core.errors import RetainError
from retain.core.objective import Objective
from retain.core.rows import Rows
from retain.experiment.assembly import make_optimizer
from retain.experiment.hardware import threads, trainer_options
from retain.experiment.trainer import Progress, fit
from retain.samplers.base import Sampler
from retain.samplers.sketch import SketchSampler
from retain.sketching import Sketch
from retain.strategies.base import Strategy
from retain.strategies.references import Finetune
from retain.training.configuration import build, compose
from retain.training.learner import Learner
from retain.training.scenario import Prior, Scenario
from retain.training.schedule import Stage
from retain.updating.recipe import Recipe
from retain.updating.report import score_of
from retain.updating.settings import Settings

_NOISE_ROWS = 1024
_SKETCHING_SAMPLERS = ("auto", "sketch")


@dataclass(frozen=True)
class Start:
    """A model whose outputs already fit `objective`, and what is known of its past."""

    model: nn.Module
    objective: Objective
    prior: Prior | None = None  # None for an untrained model
    sketch: Sketch | None = None
    unit: float = 1.0  # what a regression output of 1 is worth, in the target's units


@dataclass(frozen=True)
class Trained:
    sketch: Sketch | None  # None after a trial
    classes: Tensor | None
    notes: list[str]
    loss: float  # of the last chunk


def choose_strategy(settings: Settings, given: Strategy | None = None) -> Strategy:
    """Refuses a strategy that a model and its sketch cannot serve."""
    if given is None and not settings.strategy:
        return Finetune()
    strategy = build("strategy", settings.strategy) if given is None else given
    if not isinstance(strategy, Strategy):
        raise RetainError("the strategy should be a name or a retain.Strategy")
    name = settings.names["strategy"] if given is None else type(given).__name__
    instead = "use strategy=sampling, or compare them with `retain train`"
    if strategy.overrides("predict"):
        raise RetainError(f"{name} predicts with more than the one updated network; {instead}")
    if strategy.overrides("end_task") and not _samplers(strategy) and not strategy.kept:
        raise RetainError(
            f"{name} needs what it keeps while training on the old data (rows, outputs or "
            f"importances), and a trained model comes without that; {instead}"
        )
    return strategy


def train(
    start: Start,
    rows: Rows,
    strategy: Strategy,
    recipe: Recipe,
    settings: Settings,
    *,
    is_trial: bool = False,
) -> Trained:
    """Train `start.model` in place. A trial need not leave a sketch."""
    strategy = copy.deepcopy(strategy)
    keeper = _Keeper(strategy, start.sketch, settings)
    stage = Stage(rows, recipe.plan(settings))
    learner = Learner(
        start.model,
        strategy,
        Scenario([stage], start.objective.classes, prior=start.prior),
        start.objective,
        partial(make_optimizer, recipe.optimizer(settings)),
        seed=settings.seed,
        engine=settings.engine,
        precision="bf16" if settings.hardware.precision == "bf16" else "32",
    )
    callbacks: list[Callback] = [] if is_trial else [keeper]
    if is_trial:  # its sketch would be thrown away, and can cost as much as its training
        keeper.sampler.end_task = lambda task: None  # type: ignore[method-assign]
    is_automatic = recipe.weight_decay and settings.optimizer.get("weight_decay") is None
    if is_automatic and start.objective.classes is None:
        callbacks.append(_DecayByNoise(recipe))
    if sys.stderr is not None and sys.stderr.isatty():
        callbacks.append(Progress())
    with threads(settings.hardware, learner):
        fit(learner, callbacks, **trainer_options(settings.hardware, learner))
    classes = None if learner.known_classes is None else learner.known_classes.cpu()
    loss = learner.losses[-1][1] if learner.losses else math.nan
    return Trained(keeper.sketch, classes, learner.notes, loss)


class _DecayByNoise(Callback):
    """Sets a regression's weight decay from the error that is left, after each chunk."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def on_train_batch_end(self, trainer: Trainer, learner: Any, *_: Any) -> None:
        rows = learner.task.rows
        error = score_of(learner.model, learner.objective, rows[:: 1 + len(rows) // _NOISE_ROWS])
        for group in trainer.optimizers[0].param_groups:
            group["weight_decay"] = self.recipe.weight_decay * min(error**2, 1.0)


class _Keeper(Callback):
    """Takes the sketch from the strategy's sampler, or runs `auto` beside one that keeps none."""

    def __init__(self, strategy: Strategy, sketch: Sketch | None, settings: Settings) -> None:
        self.sketch: Sketch | None = None
        is_chosen = settings.names["sampler"] in _SKETCHING_SAMPLERS
        node = settings.sampler if is_chosen else compose(["sampler=auto"], "update")["sampler"]
        self.sampler: Sampler = build("sampler", node)
        in_use = [s for s in _samplers(strategy) if isinstance(s, SketchSampler)]
        self.is_in_use = bool(in_use)
        if in_use:
            self.sampler = in_use[0]
        if sketch is not None:
            self.sampler.kept = sketch.tensors()

    def on_train_end(self, trainer: Trainer, learner: Any) -> None:
        task = learner.task
        if not self.is_in_use:
            if task.old_model is not None:
                self.sampler.begin_task(task)
            self.sampler.end_task(task)
        self.sketch = Sketch.from_tensors(self.sampler.kept)


def _samplers(strategy: Strategy) -> list[Sampler]:
    return [module for module in strategy.modules() if isinstance(module, Sampler)]
