"""What an engine is given, and what it does."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from retain.core.features import Step
from retain.core.networks import outputs_of
from retain.core.terms import Term
from retain.core.whitening import Whitening
from retain.engines.ema import EMA

EngineChoice = Literal["auto", "autograd", "mlp", "fused"]
Precision = Literal["32", "bf16"]


@dataclass(frozen=True)
class Evaluation:
    """A request for the network's outputs on `inputs` at several points inside a chunk."""

    inputs: Tensor
    stops: Sequence[int]  # rising counts of the chunk's steps, each at least 1
    record: Callable[[int, Tensor], None]  # takes a stop and the outputs after that many steps
    timed: Callable[[], AbstractContextManager[None]]  # books the time inside as evaluation


@dataclass(frozen=True)
class Job:
    """All that stays the same through a task. The learning rate may change between chunks."""

    model: nn.Module
    optimizer: Optimizer
    penalty: Callable[[nn.Module], Tensor | None] | None = None
    after_step: Callable[[nn.Module], None] | None = None
    distributed_backward: Callable[[Tensor], None] | None = None  # synchronises the ranks
    precision: Precision = "32"
    ema: EMA | None = None  # updated at every step, and evaluated in the model's place
    whitening: Whitening | None = None
    step_loss: Callable[[Step], Tensor | None] | None = None
    before_step: Callable[[], None] | None = None

    def finish_step(self, steps_done: int, evaluation: Evaluation | None) -> None:
        """All that follows the optimiser's step."""
        if self.after_step:
            with torch.enable_grad():
                self.after_step(self.model)
        if self.ema:
            self.ema.update()
        if evaluation and steps_done in evaluation.stops:
            with evaluation.timed():
                inputs = evaluation.inputs
                outputs = self.ema.outputs(inputs) if self.ema else outputs_of(self.model, inputs)
                evaluation.record(steps_done, outputs)


class Engine(Protocol):
    """Keeps nothing between chunks that changes a result, so a run resumes exactly."""

    name: str

    def run(
        self, terms: Sequence[Term], batch_size: int, evaluation: Evaluation | None = None
    ) -> Tensor:
        """Take a step for each `batch_size` rows, a whole number of them; return the mean loss."""
