"""Many steps of SGD, and of its moving average, applied at once from their trace."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

Factors = Sequence[tuple[Tensor, Tensor]]  # for each parameter, its deltas and its inputs
Adder = Callable[[Tensor, Tensor, Tensor], None]


def add_to_matrix(parameter: Tensor, deltas: Tensor, inputs: Tensor) -> None:
    parameter.view(len(parameter), -1).addmm_(deltas.T, inputs)


def move_average(
    mean: Tensor,
    before: Tensor,
    deltas: Tensor,
    inputs: Tensor,
    decay: float,
    steps: int,
    add: Adder,
) -> None:
    """After n steps of mean ← β·mean + (1 − β)·weights, from weights that began as `before`,

    mean = βⁿ·mean + (1 − βⁿ)·before + Σₛ (1 − βⁿ⁻ˢ)·(the move of step s), counting s from 0.
    """
    shares = 1 - decay ** torch.arange(steps, 0, -1, dtype=torch.float64)
    mean.lerp_(before, float(shares[0]))
    add(mean, deltas * shares.float().repeat_interleave(len(deltas) // steps)[:, None], inputs)


@dataclass(frozen=True)
class Moving:
    """Parameters, or anything linear in them, with their averages if there are any."""

    weights: list[Tensor]
    means: list[Tensor]
    decay: float
    adders: Sequence[Adder]

    def move(self, factors: Factors, steps: int) -> None:
        for number, (deltas, inputs) in enumerate(factors):
            weight, add = self.weights[number], self.adders[number]
            if self.means:
                move_average(self.means[number], weight, deltas, inputs, self.decay, steps, add)
            add(weight, deltas, inputs)
