"""Soft labels for new classes that overlap old ones whose inputs are only inferred."""

from dataclasses import replace

import torch
from torch import Tensor

from retain.core.rows import Rows
from retain.core.task import Task
from retain.core.terms import Term, restrict
from retain.samplers.gaussian import distances, fit_each_class

_SHARPNESS = 5.0
_RIDGE = 1e-3  # as a share of the outputs' variance
_TINY = 1e-12


class OverlapLabels:
    """Leaves to the teacher the new classes' rows that look most like an absent old class.

    Inferred inputs never look quite real, so with plain labels the network learns that whatever
    looks real is new. These rows are real inputs on the old classes' side. A row looks old if the
    teacher is sure of it, and its outputs for it are unusual for every new class.
    """

    def __init__(self, task: Task, absent: Tensor, share: float) -> None:
        assert task.old_classes is not None
        self.known, self.absent = task.old_classes, absent
        outputs = task.old_outputs(task.rows.inputs)[:, self.known]
        self.gaussians = fit_each_class(Rows(outputs, task.rows.targets))
        self.ridge = _RIDGE * float(outputs.var(0, correction=0).mean()) + _TINY
        signs = self._signs(outputs[~self.known[task.rows.targets]])
        self.weights = 1 / (signs.std(0, correction=0) + _TINY)
        scores = signs @ self.weights
        self.threshold = scores.sort().values[int((1 - share) * (len(scores) - 1))]
        self.spread = scores.std(correction=0) + _TINY

    def labelled(self, task: Task, batch: Rows, weight: float) -> Term:
        """`task.labelled`, with a target moved toward the teacher's answer if its row looks old."""
        outputs = task.old_outputs(batch.inputs)
        scores = self._signs(outputs[:, self.known]) @ self.weights
        doubt = torch.sigmoid(_SHARPNESS * (scores - self.threshold) / self.spread)
        doubt *= self.absent[restrict(outputs, self.known).argmax(1)] & ~self.known[batch.targets]
        term = task.labelled(batch, weight)
        answers = task.objective.values(outputs, task.old_mask)
        return replace(term, targets=term.targets.lerp(answers, doubt[:, None]))

    def _signs(self, outputs: Tensor) -> Tensor:
        """[rows, 2]: the distance to the nearest class of new rows, and the top output's lead."""
        best = outputs.topk(min(2, outputs.shape[1])).values
        nearest = distances(self.gaussians, outputs, self.ridge).amin(1)
        return torch.stack([nearest, best[:, 0] - best[:, -1]], 1)
