"""Operations on any network."""

import copy

import torch
from torch import Tensor, nn

from retain.core.errors import RetainError

_BLOCK_ROWS = 1024


@torch.no_grad()
def outputs_of(model: nn.Module, inputs: Tensor) -> Tensor:
    """The outputs in evaluation mode, a block of rows at a time. Each layer keeps its mode."""
    training = [module for module in model.modules() if module.training]
    model.eval()
    try:
        first, *others = inputs.split(_BLOCK_ROWS)
        head = model(first)
        # A list of small results would pin the heap, and each block would get fresh pages.
        outputs = head.new_empty(len(inputs), *head.shape[1:])
        outputs[:_BLOCK_ROWS] = head
        for number, block in enumerate(others, 1):
            outputs[number * _BLOCK_ROWS :][:_BLOCK_ROWS] = model(block)
        return outputs
    finally:
        for module in training:
            module.training = True


def frozen_copy(model: nn.Module) -> nn.Module:
    return copy.deepcopy(model).eval().requires_grad_(False)


def reset_weights(model: nn.Module) -> None:
    """Draw new initial weights in place, so that optimisers and DDP keep their references."""
    model.apply(_reset)


def _reset(module: nn.Module) -> None:
    trains = [parameter.requires_grad for parameter in module.parameters(recurse=False)]
    if trains and not any(trains):
        return
    if reset := getattr(module, "reset_parameters", getattr(module, "_reset_parameters", None)):
        reset()
    elif trains:
        raise RetainError(f"fresh weights need {type(module).__name__}.reset_parameters()")


def hold_batch_statistics(model: nn.Module) -> None:
    """Stop batch norm from replacing the old data's statistics with the new data's."""
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.eval()
