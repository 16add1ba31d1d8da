"""Fine-tuning that spares the directions in which the old inputs lay."""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from retain.core.checks import checked
from retain.core.errors import RetainError
from retain.core.features import linear_calls
from retain.core.networks import outputs_of
from retain.core.task import Task
from retain.core.whitening import Whitening
from retain.strategies.references import Finetune


class WhitenedFinetune(Finetune, plain_first_task=True):
    """lr · gain / (1 + λ / damping) for the first linear layer, where its inputs' moment was λ.

    A step along a strong direction changes the answer for nearly every input, which is what makes
    online SGD noisy. It keeps the last task's strongest `directions` and their moments, no rows.
    """

    protects_absent_classes = False
    needs_old_task = True

    @checked
    def __init__(
        self,
        gain: PositiveFloat = 100.0,
        damping: PositiveFloat = 0.1,
        directions: PositiveInt = 128,
    ) -> None:
        super().__init__()
        self.gain, self.damping, self.directions = gain, damping, directions

    def begin_task(self, task: Task) -> None:
        layer, _ = _first_linear(task, task.rows.inputs[:1])
        self.layers = [layer]  # a list, so as not to be a submodule

    def whitening(self) -> Whitening | None:
        if not self.kept:
            return None
        shrinkage = 1 / (1 + self.kept["moments"] / self.damping)
        return Whitening(self.kept["directions"], shrinkage, self.gain, *self.layers)

    def end_task(self, task: Task) -> None:
        inputs = _first_linear(task, task.rows.inputs)[1]
        _, lengths, directions = torch.svd_lowrank(inputs, min(self.directions, *inputs.shape))
        self.kept = {"directions": directions.T.contiguous(), "moments": lengths**2 / len(inputs)}


def _first_linear(task: Task, rows: Tensor) -> tuple[nn.Linear, Tensor]:
    """The first trainable linear layer to run, and all that it is given for these rows."""
    with linear_calls(task.model) as calls:
        outputs_of(task.model, rows)
    first = next((layer for layer, _ in calls if _trains(layer)), None)
    if first is None:
        raise RetainError("whitened needs a network with a trainable nn.Linear")
    return first, torch.cat([given.flatten(0, -2) for layer, given in calls if layer is first])


def _trains(layer: nn.Linear) -> bool:
    return isinstance(layer.weight, nn.Parameter) and layer.weight.requires_grad
