"""Holding a linear head's weights for old classes that are only inferred.

Inferred features lie near the new rows, so they cannot show what a change does to real old rows.
With their weights held, those classes keep their order on every input.
"""

from collections.abc import Callable
from functools import partial

from torch import Tensor

from retain.core.task import Task
from retain.samplers.base import Sampler


def hold_inferred(task: Task, sampler: Sampler) -> Callable[[Task], None] | None:
    """A hook for before each step, or None unless the model is one linear layer on features."""
    if not task.inputs_are_features or sampler.inferred_classes is None or task.new_classes is None:
        return None
    parameters, held = list(task.model.parameters()), sampler.inferred_classes & ~task.new_classes
    is_head = sum(p.ndim > 1 for p in parameters) == 1
    is_head &= all(len(p) == len(held) for p in parameters)
    return partial(_zero_gradients, held.nonzero()[:, 0]) if is_head and held.any() else None


def _zero_gradients(rows: Tensor, task: Task) -> None:
    for parameter in task.model.parameters():
        if parameter.grad is not None:
            parameter.grad.index_fill_(0, rows, 0)
