"""Which of a classifier's outputs stand for classes that it has learned.

A head may have been built with room for later classes. Training has pushed those outputs down
everywhere, so they never win. Protecting them would teach the model to go on ignoring them.
"""

import torch
from torch import Tensor, nn

from retain.core.networks import frozen_copy, outputs_of
from retain.core.objective import Objective
from retain.core.rows import Rows
from retain.models.query import ascend
from retain.sketching import Sketch

_EVIDENCE_ROWS = 4096
_IMPROBABLE = 0.1  # of an even share


def known_classes(model: nn.Module, outputs: int, rows: Rows, sketch: Sketch | None) -> Tensor:
    """Bool [outputs]. `model` may be wider than that, and the rows may have further classes."""
    known = torch.zeros(outputs, dtype=torch.bool)
    known[sketch.classes if sketch else []] = True
    if known.all():
        return known
    rows = rows[:: 1 + len(rows) // _EVIDENCE_ROWS]
    logits = outputs_of(model, rows.inputs)
    probabilities = logits[:, :outputs].softmax(1)
    known[probabilities.argmax(1)] = True
    if sketch:
        samples = sketch.sample(_EVIDENCE_ROWS, seed=0).cpu()
        known[outputs_of(model, samples)[:, :outputs].argmax(1)] = True

    is_absent = ~torch.isin(torch.arange(outputs), rows.targets)
    for label in (~known & ~is_absent).nonzero()[:, 0].tolist():
        known[label] = probabilities[rows.targets == label, label].mean() > _IMPROBABLE / outputs
    if (is_absent & ~known).any():
        known |= is_absent & _can_win(model, logits.shape[1], rows.inputs)[:outputs]
    return known if known.sum() > 1 else torch.ones_like(known)


def _can_win(model: nn.Module, classes: int, inputs: Tensor) -> Tensor:
    """Searches well beyond the new inputs' range, since the old inputs may lie there."""
    low, high = torch.aminmax(inputs, dim=0 if inputs.ndim == 2 else None)
    start, span = inputs.mean(0).expand(classes, *inputs.shape[1:]), high - low
    model, objective = frozen_copy(model), Objective.classification(classes)
    peaks = ascend(model, objective, start, low - span, high + span)
    return outputs_of(model, peaks).argmax(1) == torch.arange(classes)
