"""A moving average of the weights, served in place of the network that is being trained."""

import torch
from torch import Tensor, nn

from retain.core.networks import outputs_of


class Average:
    """mean ← decay · mean + (1 − decay) · weights after every step, from the task's first weights.

    As the task ends the network takes the average's weights, so no second copy outlives it.
    """

    def __init__(self, model: nn.Module, decay: float) -> None:
        self.model, self.decay = model, decay
        self.weights = [p.detach() for p in model.parameters() if p.requires_grad]
        self.means = [weight.clone() for weight in self.weights]

    def update(self) -> None:
        torch._foreach_lerp_(self.means, self.weights, 1 - self.decay)

    def outputs(self, inputs: Tensor) -> Tensor:
        trained = [weight.clone() for weight in self.weights]
        self.adopt()
        try:
            return outputs_of(self.model, inputs)
        finally:
            torch._foreach_copy_(self.weights, trained)

    def adopt(self) -> None:
        torch._foreach_copy_(self.weights, self.means)

    def restore(self, means: list[Tensor]) -> None:
        for mean, saved in zip(self.means, means, strict=True):
            mean.copy_(saved)
