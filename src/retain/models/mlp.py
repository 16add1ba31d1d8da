"""The multilayer perceptron. With no hidden layer it is the linear model."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal, cast

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from retain.core.checks import checked

Activation = Literal["relu", "sigmoid", "tanh", "identity"]

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "identity": lambda values: values,
}


class MLP(nn.Module):
    """Fully connected layers on flattened inputs.

    `error_rule="raw"` is the rule of Huh's listing: a layer passes back Wᵀe without the
    activation's derivative, which enters only that layer's own update.
    `init_range=r` draws weights and biases from (−r, r) in place of PyTorch's default.
    """

    @checked
    def __init__(
        self,
        input_shape: Sequence[PositiveInt],
        outputs: PositiveInt,
        hidden: Sequence[PositiveInt] = (),
        activation: Activation = "relu",
        output_activation: Activation = "identity",
        bias: bool = True,
        error_rule: Literal["gradient", "raw"] = "gradient",
        init_range: PositiveFloat | None = None,
    ) -> None:
        super().__init__()
        widths = [math.prod(input_shape), *hidden, outputs]
        self.layers = nn.ModuleList(nn.Linear(*pair, bias=bias) for pair in pairwise(widths))
        self.activations = [activation] * len(hidden) + [output_activation]
        self.error_rule = error_rule
        self.init_range = init_range
        self.reset_parameters()

    @property
    def linears(self) -> list[nn.Linear]:
        return cast(list[nn.Linear], list(self.layers))

    def reset_parameters(self) -> None:
        if self.init_range is not None:
            for parameter in self.parameters():
                nn.init.uniform_(parameter, -self.init_range, self.init_range)

    def forward(self, inputs: Tensor) -> Tensor:
        values = inputs.flatten(1)
        for layer, name in zip(self.linears, self.activations, strict=True):
            activation = ACTIVATIONS[name]
            if self.error_rule == "raw" and self.training and values.requires_grad:
                # Adds zero, along a path whose derivative with respect to `values` is W alone.
                bypass = functional.linear(values, layer.weight.detach())
                values = activation(layer(values.detach())) + (bypass - bypass.detach())
            else:
                values = activation(layer(values))
        return values
