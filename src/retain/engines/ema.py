"""An exponential moving average of the weights, served in place of the network in training."""

from torch import Tensor, nn

from retain.core.networks import outputs_of


class EMA:
    """mean ← decay · mean + (1 − decay) · weights after every step, from the task's first weights.

    As the task ends the network takes the average's weights, so no second copy outlives it.
    """

    def __init__(self, model: nn.Module, decay: float) -> None:
        self.model, self.decay = model, decay
        self.weights = [p.detach() for p in model.parameters() if p.requires_grad]
        self.means = [weight.clone() for weight in self.weights]

    def update(self) -> None:
        for mean, weight in zip(self.means, self.weights, strict=True):
            mean.lerp_(weight, 1 - self.decay)

    def outputs(self, inputs: Tensor) -> Tensor:
        trained = [weight.clone() for weight in self.weights]
        self.adopt()
        try:
            return outputs_of(self.model, inputs)
        finally:
            _copy(self.weights, trained)

    def adopt(self) -> None:
        _copy(self.weights, self.means)

    def restore(self, means: list[Tensor]) -> None:
        _copy(self.means, means)


def _copy(destinations: list[Tensor], sources: list[Tensor]) -> None:
    for destination, source in zip(destinations, sources, strict=True):
        destination.copy_(source)
