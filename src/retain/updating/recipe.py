"""How long and how fast to train."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import nn

from retain.core.rows import Rows
from retain.training.history import History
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
    def for_tables(cls, rows: Rows, history: History | None) -> "Recipe":
        """For the network of `retain fit`, where held-out rows cannot choose among `stages`."""
        steps = round(min(len(rows), 25 * math.sqrt(len(rows))))
        is_small_change = history and not _adds_classes(rows, history)
        steps = max(steps - 40, 60) if is_small_change else max(steps, 250)
        first = cls.stages(rows, history)[0]
        return replace(first, steps=steps, weight_decay=first.weight_decay / 10)

    @classmethod
    def stages(cls, rows: Rows, history: History | None) -> list["Recipe"]:
        """For the network of `retain fit`: ever longer runs under ever less weight decay.

        Each goes on from the one before, so a noisy table can stop early and a clean one late.
        Weight decay stands for a fixed prior on the weights, so it fades as the rows add up.
        """
        new_rows = len(rows)
        all_rows = new_rows + (history.rows_beside(new_rows, None) if history else 0)
        batch_size = _clamp(2 ** round(math.log2(1.5 * math.sqrt(new_rows))), 32, 512)
        batch_size = max(batch_size // 2, 64) if history else batch_size  # replay doubles it
        steps = max(2 * math.sqrt(new_rows), 60, new_rows / batch_size / 2)
        # Long input vectors, such as an encoder's features, make each step count for more.
        squared_length = float(rows.inputs[:: 1 + new_rows // 1024].square().sum(1).mean())
        lr = 0.01 * math.sqrt(32 / _clamp(round(squared_length), 32, 1024))
        count = 5
        if history and not _adds_classes(rows, history):  # a few rows call for a small change
            lr *= max(min(math.sqrt(2 * new_rows / all_rows), 1), 0.2)
            # Held-out rows show what a long run gains on them, and not what it costs all others.
            count = 3 if 10 * new_rows < all_rows else count
        # A squared error shrinks with the noise, so precise values call for a weaker decay.
        is_regression = rows.targets.is_floating_point()
        weakest = 0.05 / all_rows if is_regression else min(8 / all_rows**1.25, 0.005)
        decays = np.geomspace(min(40 / all_rows, 0.02), weakest, 5).tolist()[:count]
        return [cls(round(steps * 1.6**n), batch_size, lr, decay) for n, decay in enumerate(decays)]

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

    @classmethod
    def for_tops(cls, rows: Rows, top: nn.Module, has_sketch: bool) -> "Recipe":
        """For a layer or two over a frozen encoder, which settle sooner and bear a higher rate.

        Trained for long, a hidden layer learns to tell inferred features from any real ones.
        """
        general = cls.for_pretrained(rows, top)
        matrices = [weights for weights in top.parameters() if weights.ndim > 1]
        if not matrices or any(weights.ndim > 2 for weights in matrices):
            return general
        steps, lr = _clamp(len(rows) // 8, 300, general.steps), 0.003
        if len(matrices) > 1 and not has_sketch:
            steps, lr = 400, 0.0015
        # Adam moves a weight by at most the rate a step, and small features need large weights.
        size = min(float(weights.detach().square().mean().sqrt()) for weights in matrices)
        return replace(general, steps=steps, batch_size=128, lr=max(lr, 12 * size / steps))

    def plan(self, settings: UpdateSettings) -> Plan:
        chosen = settings.training
        batch_size, steps = chosen.batch_size or self.batch_size, chosen.steps or self.steps
        # Each chunk has a cost of its own, and a short run needs no finer fall of the rate.
        return Plan(batch_size, steps, anneal=True, anneal_chunks=_clamp(steps // 20, 6, 20))

    def optimizer(self, settings: UpdateSettings) -> dict[str, Any]:
        chosen = {name: value for name, value in settings.optimizer.items() if value is not None}
        if chosen.get("_target_") == "torch.optim.Adam":
            chosen["_target_"] = "retain.engines.adam.Adam"
        return {"lr": self.lr, "weight_decay": self.weight_decay} | chosen


def _adds_classes(rows: Rows, history: History) -> bool:
    labels = set(rows.targets.unique().tolist())
    return history.classes is not None and not labels <= set(history.classes)


def _clamp(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)
