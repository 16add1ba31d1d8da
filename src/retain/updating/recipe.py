"""How long and how fast to train, from the number of rows alone."""

import math
from dataclasses import dataclass
from typing import Any

from torch import nn

from retain.core.rows import Rows
from retain.training.schedule import Plan
from retain.updating.settings import UpdateSettings


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch_size: int
    lr: float
    weight_decay: float
    bolder_lr: float | None = None  # to be tried beside `lr`

    @classmethod
    def for_tables(cls, new_rows: int, all_rows: int, is_regression: bool) -> "Recipe":
        """For the network of `retain fit`, whose inputs and targets are standardised.

        Weight decay stands for a fixed prior on the weights, so it fades as the rows add up.
        A regression's is multiplied in training by the squared error that is left, its noise.
        """
        batch_size = _clamp(2 ** int(math.log2(math.sqrt(all_rows))), 64, 512)
        steps = max(_clamp(round(25 * math.sqrt(all_rows)), 500, 5000), 5 * new_rows // batch_size)
        decay = min(20 / all_rows if is_regression else 10 / all_rows**1.25, 0.02)
        return cls(steps, batch_size, lr=0.01, weight_decay=decay)

    @classmethod
    def for_pretrained(cls, rows: Rows, model: nn.Module) -> "Recipe":
        """Gentler, since the network's size and the scale of its weights are anyone's guess.

        Samples of large images have a grain, by which convolutions tell them from real ones
        unless the rate is low. Small images are sketched too well for that. A regression
        may have to reach targets far from its outputs, for which the low rate is too slow.
        """
        new_rows, convolves = len(rows), any(weights.ndim > 2 for weights in model.parameters())
        lr = 0.0003 if convolves and rows.inputs[0].numel() > 256 else 0.001
        batch_size = 64 if new_rows < 10_000 else 128
        steps = max(1000, 4 * new_rows // batch_size)
        bolder_lr = 10 * lr if rows.targets.is_floating_point() else None
        return cls(steps, batch_size, lr, weight_decay=0.0, bolder_lr=bolder_lr)

    def plan(self, settings: UpdateSettings) -> Plan:
        chosen = settings.training
        return Plan(chosen.batch_size or self.batch_size, chosen.steps or self.steps, anneal=True)

    def optimizer(self, settings: UpdateSettings) -> dict[str, Any]:
        chosen = {name: value for name, value in settings.optimizer.items() if value is not None}
        return {"lr": self.lr, "weight_decay": self.weight_decay} | chosen


def _clamp(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)
