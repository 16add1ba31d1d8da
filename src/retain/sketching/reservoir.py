"""One pass over batches that keeps a bounded, uniformly random sample of each class."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from retain.core.errors import RetainError
from retain.sketching.columns import CHUNK_VALUES

MOST_ROWS = 32768
LEAST_ROWS = 1024
MOST_VALUES = 2**25


def row_limit(width: int, classes: int) -> int:
    """The most rows that a class is fitted to."""
    return max(LEAST_ROWS, min(MOST_ROWS, MOST_VALUES // (classes * width)))


@dataclass(frozen=True)
class ClassSample:
    rows: Tensor  # float32 [n, width], on the CPU: those of the class with the lowest keys
    keys: Tensor  # uniform on [0, 1), one a row
    count: int  # the rows that the class had in all


class Reservoir:
    """Gives each row a random key, and keeps each class's lowest. No seed means fresh entropy."""

    def __init__(self, width: int, seed: int | None) -> None:
        self.width = width
        self.counts = Counter[int]()
        self._random = np.random.default_rng(seed)
        self._pieces: list[tuple[Tensor, Tensor, Tensor]] = []  # rows, labels and keys
        self._held = self._held_after_pruning = 0

    @property
    def limit(self) -> int:
        return row_limit(self.width, max(1, len(self.counts)))

    def add(self, table: Tensor, labels: Tensor) -> None:
        step = math.ceil(CHUNK_VALUES / self.width)
        for start in range(0, len(table), step):
            # Copied, as a loader may fill the same buffer again.
            rows = table[start : start + step].detach().to("cpu", torch.float32, copy=True)
            classes = labels[start : start + step].to("cpu", torch.int64, copy=True)
            if not (rows.amax() - rows.amin()).isfinite():
                raise RetainError("Cannot sketch inputs that hold NaN or infinite values.")
            self._pieces.append((rows, classes, torch.from_numpy(self._random.random(len(rows)))))
            self.counts.update(classes.tolist())
            self._held += len(rows)
            if self._held > 1.25 * self._held_after_pruning + step:
                self._prune()

    def drain(self) -> dict[int, ClassSample]:
        """The sample of each class, by rising label. The reservoir is left empty."""
        if not self._pieces:
            return {}
        self._prune()
        labels, keys = self._labels_and_keys()
        order = labels.argsort(stable=True)
        table = torch.empty(len(labels), self.width)
        for places in reversed(order.argsort().split([len(piece[1]) for piece in self._pieces])):
            table[places] = self._pieces.pop()[0]
        classes, sizes = (part.tolist() for part in labels.unique(return_counts=True))
        parts = zip(classes, table.split(sizes), keys[order].split(sizes), strict=True)
        return {label: ClassSample(rows, keys, self.counts[label]) for label, rows, keys in parts}

    def _prune(self) -> None:
        if max(self.counts.values()) > self.limit:
            labels, keys = self._labels_and_keys()
            order = keys.argsort()
            order = order[labels[order].argsort(stable=True)]
            rank = torch.arange(len(order)) - torch.searchsorted(labels[order], labels[order])
            stays = (rank < self.limit)[order.argsort()]
            for index, mask in enumerate(stays.split([len(piece[1]) for piece in self._pieces])):
                rows, labels, keys = self._pieces[index]
                self._pieces[index] = rows[mask], labels[mask], keys[mask]
            self._pieces = [piece for piece in self._pieces if len(piece[1])]
            self._held = int(stays.sum())
        self._held_after_pruning = self._held

    def _labels_and_keys(self) -> tuple[Tensor, Tensor]:
        _, labels, keys = zip(*self._pieces, strict=True)
        return torch.cat(labels), torch.cat(keys)
