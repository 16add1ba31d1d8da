"""The loss for a network that learns all its classes here, a few in each task."""

import torch
from torch import Tensor

from retain.core.rows import Rows
from retain.core.task import Task
from retain.core.terms import Term
from retain.samplers.inference.gaussian import distances, fit_each_class
from retain.samplers.inference.head import refit_head

# These put the logits of typical rows near 0, where a fresh network starts.
_SLOPE = 0.5
_ZERO_AT = 12.0


class Nearness:
    """Trains each class's logit to fall with the distance from that class's rows.

    Cross-entropy only teaches what separates the classes of one task. Logits that measure
    distance can be compared across tasks, and climbing one leads back to its class.
    """

    def __init__(self, task: Task, ridge: float) -> None:
        self.gaussians = fit_each_class(task.rows)
        self.ridge = ridge

    def terms(self, task: Task, batch: Rows, drawn: Tensor) -> list[Term]:
        """Squared error from the distances (new logits) and from N1 (old ones), at both inputs."""
        return [
            Term(inputs, self._logits(task, inputs), 1.0, "squared_error", task.seen_mask)
            for inputs in (batch.inputs, drawn)
        ]

    def settle(self, task: Task, batch: Rows, drawn: Tensor) -> None:
        """Remove the last steps' jitter, which every later task would copy from N1."""
        inputs = torch.cat([batch.inputs, drawn])
        refit_head(task.model, inputs, self._logits(task, inputs))

    def _logits(self, task: Task, inputs: Tensor) -> Tensor:
        if task.old_model is None:
            logits = inputs.new_zeros(len(inputs), task.objective.outputs)
        else:
            logits = task.old_outputs(inputs)
        away = distances(self.gaussians, inputs, self.ridge)
        logits[:, list(self.gaussians)] = _SLOPE * (_ZERO_AT - away)
        return logits
