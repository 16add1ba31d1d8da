"""The order of all of a run's rows, cut into chunks of steps.

A chunk's rows and random numbers depend on the seed and its place alone. So a checkpoint needs
no generator's state, only the number of chunks done.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from retain.core.errors import RetainError
from retain.core.images import decoded
from retain.core.rows import Rows

CHUNK_ROWS = 4096
_CHUNK_VALUES = 2**22


@dataclass(frozen=True)
class Plan:
    """How to go through one task's rows. `epochs` counts if it is set, else `steps`."""

    batch_size: int | None  # None is the full batch
    steps: int | None = None
    epochs: int | None = None
    shuffle: bool = True
    lr: float | None = None  # in place of the optimiser's
    anneal: bool = False  # lower the rate to zero along a cosine, a chunk at a time
    anneal_chunks: int = 20  # at least so many, for the rate to fall smoothly
    average: float | None = None  # serve a moving average of the weights, with this decay a step
    weight_decay: float | None = None  # in place of the optimiser's
    scheduler: dict[str, Any] | None = None  # settings, as in conf/scheduler


@dataclass(frozen=True)
class Stage:
    """One task. `transform` makes its inputs when they are needed, to save memory."""

    train: Rows
    plan: Plan
    test: Rows | None = None
    transform: Callable[[Tensor], Tensor] | None = None

    def training_rows(self) -> Rows:
        if self.transform is None:
            return decoded(self.train)
        return decoded(Rows(self.transform(self.train.inputs), self.train.targets))

    @property
    def batch_size(self) -> int:
        return self.plan.batch_size or len(self.train)

    @property
    def planned_rows(self) -> int:
        epochs, steps = self.plan.epochs, self.plan.steps or 0
        return epochs * len(self.train) if epochs else steps * self.batch_size

    @property
    def interval_rows(self) -> int:
        """How many rows train between two steps of the scheduler."""
        interval = (self.plan.scheduler or {}).get("interval", "epoch")
        if interval not in ("epoch", "step"):
            raise RetainError(f"scheduler.interval={interval} should be epoch or step")
        return len(self.train) if interval == "epoch" else self.batch_size

    @property
    def intervals(self) -> int:
        return math.ceil(self.planned_rows / self.interval_rows)


@dataclass(frozen=True)
class Chunk:
    """Rows `start` to `stop` of the `total` that a stage trains on."""

    stage: int
    start: int
    stop: int
    total: int
    batch_size: int

    @property
    def is_last(self) -> bool:
        return self.stop == self.total

    def stops(self, every: int) -> list[int]:
        """The steps, counted from 1, in which the stage passes a multiple of `every` rows."""
        marks = range((self.start // every + 1) * every, self.stop + 1, every)
        return sorted({math.ceil((mark - self.start) / self.batch_size) for mark in marks})


def make_chunks(stages: Sequence[Stage], chunk_rows: int = CHUNK_ROWS) -> list[Chunk]:
    chunks = []
    for number, stage in enumerate(stages):
        if len(stage.train) == 0:
            raise RetainError(f"task {number + 1} has no training rows")
        plan, batch, total = stage.plan, stage.batch_size, stage.planned_rows
        if total == 0:
            raise RetainError("set scenario.steps or scenario.epochs")
        if plan.shuffle:
            total += -total % batch  # the next epoch fills the last batch
        whole = total - total % batch
        size = min(chunk_rows, _CHUNK_VALUES // stage.train.inputs[0].numel())
        if plan.anneal:
            size = min(size, total // plan.anneal_chunks)
        size = max(1, size // batch) * batch
        cuts = {*range(0, whole, size), whole}
        if plan.scheduler:  # a chunk has one rate, so it ends with the step that ends an interval
            cuts |= {end + -end % batch for end in range(0, whole, stage.interval_rows)}
        chunks += [Chunk(number, *ends, total, batch) for ends in pairwise(sorted(cuts))]
        if whole < total:
            chunks.append(Chunk(number, whole, total, total, total - whole))
    return chunks


def rows_of(chunk: Chunk, rows: Rows, plan: Plan, seed: int) -> Rows:
    count = len(rows)
    first, size = chunk.start % count, chunk.stop - chunk.start
    if (not plan.shuffle or plan.batch_size is None) and first + size <= count:
        return rows[first : first + size]
    parts = []
    for epoch in range(chunk.start // count, math.ceil(chunk.stop / count)):
        order = _order(seed, chunk.stage, epoch, count) if plan.shuffle else np.arange(count)
        parts.append(order[max(chunk.start - epoch * count, 0) : chunk.stop - epoch * count])
    return rows[torch.from_numpy(np.concatenate(parts))]


def reseed(device: torch.device, *place: int) -> int:
    """Seed torch's global generators from a run's seed and a place in the run."""
    seed = int(np.random.SeedSequence([len(place), *place]).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    return seed


def reseed_all(device: torch.device, *place: int) -> int:
    """Also NumPy's and Python's, on which a user's method, model or data may draw."""
    seed = reseed(device, *place)
    np.random.seed(seed)
    random.seed(seed)
    return seed


@lru_cache(maxsize=1)
def _order(seed: int, stage: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, stage, epoch]).permutation(count)
