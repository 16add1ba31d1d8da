"""The learning rate through one task. It changes only between chunks."""

import copy
import math
import warnings
from statistics import fmean
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from retain.core.errors import RetainError
from retain.training.configuration import build
from retain.training.schedule import Chunk, Stage


class Rates:
    """Follows from the chunks' losses alone, so a resumed run replays them and saves no state."""

    def __init__(self, optimizer: Optimizer, stage: Stage) -> None:
        self.groups, self.stage, plan = optimizer.param_groups, stage, stage.plan
        given = {"lr": plan.lr, "weight_decay": plan.weight_decay}
        for group in self.groups:
            group.update({key: value for key, value in given.items() if value is not None})
        self.initial = [group["lr"] for group in self.groups]
        self.scheduler = (
            _build(plan.scheduler, optimizer, stage.intervals) if plan.scheduler else None
        )
        self.intervals_done = 0
        self.losses: list[tuple[float, int]] = []  # with their rows, since the scheduler's step

    def advance(self, chunk: Chunk, loss: float) -> None:
        """Set the rate for what follows a chunk that has trained."""
        if self.stage.plan.anneal:
            for group, initial in zip(self.groups, self.initial, strict=True):
                group["lr"] = initial * ((1 + math.cos(math.pi * chunk.stop / chunk.total)) / 2)
        if self.scheduler is None or chunk.is_last:
            return
        self.losses.append((loss, chunk.stop - chunk.start))
        due = chunk.stop // self.stage.interval_rows - self.intervals_done
        on_plateau = isinstance(self.scheduler, ReduceLROnPlateau)
        metrics: Any = [fmean(*zip(*self.losses, strict=True))] if on_plateau else []
        with warnings.catch_warnings():  # it cannot see the engines' steps
            warnings.filterwarnings("ignore", r".*`lr_scheduler.step\(\)` before")
            for _ in range(due):
                self.scheduler.step(*metrics)
        if due:
            self.intervals_done, self.losses = self.intervals_done + due, []


def _build(node: dict[str, Any], optimizer: Optimizer, intervals: int) -> LRScheduler:
    # A scheduler wraps its optimiser's `step`, which would bar the fast engines. The copy shares
    # the parameter groups, and so the rates.
    node = {key: value for key, value in node.items() if key != "interval"}
    scheduler = build(
        "scheduler", node, copy.copy(optimizer), T_max=intervals, total_steps=intervals
    )
    if not isinstance(scheduler, LRScheduler):
        raise RetainError("scheduler._target_ must make a torch.optim.lr_scheduler.LRScheduler")
    return scheduler
