"""Holding a linear head's weights for old classes that are only inferred.

Inferred features lie near the new rows, so they cannot show what a change does to real old rows.
With their weights held, those classes keep their order on every input.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from retain.core.task import Task
from retain.samplers.base import Sampler


def hold_inferred(task: Task, sampler: Sampler) -> Callable[[nn.Module], None] | None:
    """A hook for after each step, or None unless the model is one linear layer on features."""
    if not task.inputs_are_features or sampler.inferred_classes is None or task.new_classes is None:
        return None
    parameters, held = list(task.model.parameters()), sampler.inferred_classes & ~task.new_classes
    is_head = sum(p.ndim > 1 for p in parameters) == 1
    is_head &= all(len(p) == len(held) for p in parameters)
    if not (is_head and held.any() and task.old_model):
        return None
    rows = held.nonzero()[:, 0]
    return partial(_restore, rows, [old[rows] for old in task.old_model.parameters()])


@torch.no_grad()
def _restore(rows: Tensor, values: list[Tensor], model: nn.Module) -> None:
    """Zero gradients would not do, since weight decay would then be all that moves the rows."""
    for parameter, old in zip(model.parameters(), values, strict=True):
        parameter.index_copy_(0, rows, old)
