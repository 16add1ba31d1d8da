"""One run of the loop on a user's rows."""

import copy
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor, nn

from retain.core.errors import RetainError
from retain.core.networks import outputs_of
from retain.core.objective import Objective
from retain.core.rows import Rows
from retain.core.task import Task
from retain.samplers.auto import Auto
from retain.samplers.sketch import SketchSampler
from retain.sketching import Sketch
from retain.strategies.base import Strategy
from retain.strategies.references import Finetune
from retain.training.assembly import make_learner, make_strategy
from retain.training.configuration import build
from retain.training.hardware import choose_device, threads
from retain.training.history import History
from retain.training.scenario import Scenario
from retain.training.schedule import Stage
from retain.updating.metrics import Decode, predictions_of
from retain.updating.recipe import Recipe
from retain.updating.settings import UpdateSettings, epsilon_override


@dataclass(frozen=True)
class Start:
    """A model whose outputs already fit `objective`, and what is known of its past."""

    model: nn.Module
    objective: Objective
    history: History | None = None  # None for an untrained model
    decode: Decode | None = None  # None where the outputs are in the target's units already
    is_top: bool = False  # whether the rows are a frozen encoder's features

    @property
    def sketch(self) -> Sketch | None:
        return self.history.sketch if self.history else None

    def predictions(self, inputs: Tensor, classes: Sequence[int] | None = None) -> np.ndarray:
        outputs = outputs_of(self.model, inputs)
        return predictions_of(outputs, self.objective, self.decode, classes)

    def copied(self) -> "Start":
        return replace(self, model=copy.deepcopy(self.model))


@dataclass(frozen=True)
class Trained:
    history: History  # a trial's has no sketch
    notes: list[str]
    loss: float  # of the last chunk


def choose_strategy(settings: UpdateSettings, given: Strategy | None = None) -> Strategy:
    """Refuses a strategy that a model and its sketch cannot serve."""
    if given is None and not settings.strategy:
        return Finetune()
    strategy = make_strategy(settings) if given is None else given
    if not isinstance(strategy, Strategy):
        raise RetainError("the strategy should be a name or a retain.Strategy")
    name = settings.names["strategy"] if given is None else type(given).__name__
    if strategy.predict:
        raise RetainError(f"{name} predicts with more than the one network; use strategy=sampling")
    strategy.require_no_old_task(name)
    return strategy


def train(
    start: Start,
    rows: Rows,
    strategy: Strategy,
    recipe: Recipe,
    settings: UpdateSettings,
    *,
    is_trial: bool = False,
) -> Trained:
    """Train `start.model` in place, and leave it on the CPU."""
    strategy = copy.deepcopy(strategy)
    keeper = sketch_keeper(strategy, start.history, settings)
    stages = [Stage(rows, recipe.plan(settings))]
    scenario = Scenario(
        stages,
        start.objective.classes,
        prior=start.history,
        is_trial=is_trial,
        inputs_are_features=start.is_top,
    )
    chosen = settings.model_copy(update={"optimizer": recipe.optimizer(settings)})
    learner = make_learner(chosen, start.model, strategy, scenario, start.objective)
    learner.shows_progress = sys.stderr is not None and sys.stderr.isatty()
    with threads(settings.hardware, learner):
        learner.to(choose_device(settings.hardware, learner))
        learner.run()
        assert learner.task is not None
        history = history_after(learner.task, start.history, strategy, keeper)
    start.model.cpu()
    return Trained(history, learner.notes, learner.losses[-1][1] if learner.losses else math.nan)


def sketch_keeper(
    strategy: Strategy, history: History | None, settings: UpdateSettings
) -> SketchSampler:
    """The sampler that carries the sketch forward: the strategy's own, if it has such a one."""
    keeper = next((part for part in strategy.modules() if isinstance(part, SketchSampler)), None)
    if keeper is None:
        if settings.names["sampler"] not in ("auto", "sketch"):
            settings = UpdateSettings.compose("update", [epsilon_override(settings.sketch_epsilon)])
        keeper = build("sampler", settings.sampler)
    elif (asked := settings.sampler.get("epsilon")) is not None and keeper.epsilon is not None:
        keeper.epsilon = min(keeper.epsilon, asked)  # of a strategy that was passed as an instance
    if isinstance(keeper, Auto):
        keeper.old_rows = history.rows if history else None
    keeper.keep(history.sketch if history else None)
    return keeper


def history_after(
    task: Task, before: History | None, strategy: Strategy, keeper: SketchSampler
) -> History:
    """Call it once the strategy has ended the task."""
    seen = task.seen_classes
    classes = None if seen is None else tuple(seen.nonzero()[:, 0].tolist())
    if task.is_trial:
        return History(classes=classes)
    if keeper not in strategy.modules():
        if task.old_model is not None:
            keeper.begin_task(task)
        keeper.end_task(task)
    sketch = keeper.kept_sketch()
    assert sketch is not None
    if before is None:
        return History(sketch, sketch.rows, classes)
    added = keeper.added_rows
    new_classes = None if task.new_classes is None else int(task.new_classes.sum())
    return History(sketch, before.rows_beside(added, new_classes) + added, classes)
