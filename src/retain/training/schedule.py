"""The order of all of a run's rows, cut into chunks of steps.

A chunk's rows and random numbers depend on the seed and its place alone. So a checkpoint needs
no generator's state, only the number of chunks done.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from retain.core.errors import RetainError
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
    average: float | None = None  # serve a moving average of the weights, with this decay a step


@dataclass(frozen=True)
class Stage:
    """One task. `transform` makes its inputs when they are needed, to save memory."""

    train: Rows
    plan: Plan
    test: Rows | None = None
    transform: Callable[[Tensor], Tensor] | None = None

    def training_rows(self) -> Rows:
        if self.transform is None:
            return self.train
        return Rows(self.transform(self.train.inputs), self.train.targets)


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
        plan, available = stage.plan, len(stage.train)
        if available == 0:
            raise RetainError(f"task {number + 1} has no training rows")
        batch = plan.batch_size or available
        total = plan.epochs * available if plan.epochs else (plan.steps or 0) * batch
        if total == 0:
            raise RetainError("set scenario.steps or scenario.epochs")
        if plan.shuffle:
            total += -total % batch  # the next epoch fills the last batch
        whole = total - total % batch
        size = min(chunk_rows, _CHUNK_VALUES // stage.train.inputs[0].numel())
        if plan.anneal:
            size = min(size, total // 20)  # enough chunks for the rate to fall smoothly
        size = max(1, size // batch) * batch
        for start in range(0, whole, size):
            chunks.append(Chunk(number, start, min(start + size, whole), total, batch))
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


def rate_of(chunk: Chunk, plan: Plan, default: float) -> float:
    rate = default if plan.lr is None else plan.lr
    if plan.anneal:
        rate *= (1 + math.cos(math.pi * chunk.start / chunk.total)) / 2
    return rate


def reseed(device: torch.device, *place: int) -> None:
    """Seed torch's global generators from a run's seed and a place in the run."""
    seed = int(np.random.SeedSequence([len(place), *place]).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


@lru_cache(maxsize=1)
def _order(seed: int, stage: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, stage, epoch]).permutation(count)
