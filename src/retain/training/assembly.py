"""From settings to a Learner."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import nn

from retain.core.errors import RetainError
from retain.core.objective import Objective
from retain.strategies.base import Strategy
from retain.training.configuration import build
from retain.training.learner import Learner
from retain.training.scenario import Scenario
from retain.training.scorecard import Scorecard
from retain.training.settings import Settings


def make_strategy(settings: Settings) -> Strategy:
    strategy = build("strategy", settings.strategy)
    if not isinstance(strategy, Strategy):
        raise RetainError("strategy._target_ must name a subclass of retain.Strategy")
    return strategy


def make_learner(
    settings: Settings,
    model: nn.Module,
    strategy: Strategy,
    scenario: Scenario,
    objective: Objective,
    scorecard: Scorecard | None = None,
) -> Learner:
    return Learner(
        model,
        strategy,
        scenario,
        objective,
        partial(make_optimizer, settings.optimizer),
        seed=settings.seed,
        engine=settings.engine,
        precision="bf16" if settings.hardware.precision == "bf16" else "32",
        scorecard=scorecard,
    )


def make_optimizer(
    node: dict[str, Any], parameters: Iterable[nn.Parameter]
) -> torch.optim.Optimizer:
    rate = node.get("lr", 0)
    if isinstance(rate, bool) or not isinstance(rate, int | float) or not rate >= 0:
        raise RetainError(f"optimizer.lr={rate} should be a number, 0 or more")
    return build("optimizer", node, parameters)
