"""Calling a model whatever form its inputs and outputs take."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from retain.core.errors import RetainError

Inputs = Tensor | dict[str, Tensor]


def call(model: nn.Module, inputs: Inputs) -> Tensor:
    """On the model's own device and in its own precision. Token ids stay integers."""
    weight = next(p for p in model.parameters() if p.is_floating_point())

    def moved(values: Tensor) -> Tensor:
        dtype = weight.dtype if values.is_floating_point() else values.dtype
        return values.to(weight.device, dtype, copy=True)  # a model may write into its inputs

    if isinstance(inputs, Tensor):
        return logits_of(model(moved(inputs)))
    return logits_of(model(**{name: moved(values) for name, values in inputs.items()}))


def logits_of(outputs: Any) -> Tensor:
    """The tensor itself, the entry "logits", or the only tensor in a tuple."""
    if isinstance(outputs, Mapping):
        outputs = outputs.get("logits")
    elif hasattr(outputs, "logits"):
        outputs = outputs.logits
    elif isinstance(outputs, tuple | list) and sum(map(torch.is_tensor, outputs)) == 1:
        outputs = outputs[0]
    if not isinstance(outputs, Tensor):
        raise RetainError(
            'the model should return one tensor, with a row for each input, or it under "logits"'
        )
    return outputs
