"""Distance logits: class-incremental learning that keeps nothing but the network."""

import torch
from pydantic import PositiveFloat
from torch import Tensor

from retain.core.checks import checked
from retain.core.networks import frozen_copy
from retain.core.rows import Rows, draw_evenly
from retain.core.task import Task
from retain.core.terms import Term
from retain.models.head import refit_head
from retain.samplers.gaussian import distances, fit_each_class
from retain.samplers.prior import InputPrior, labels_to_invert, random_column
from retain.strategies.base import Strategy

# These put the logits of typical rows near 0, where a fresh network starts.
_SLOPE, _ZERO_AT = 0.5, 12.0
_PRIOR_FLOOR = 0.2  # of the ridge
_NEW_ROW_SHARE, _PEAK_SHARE, _ROWS_PER_PEAK = 0.3, 0.25, 32
_REFIT_ROWS = 4096


class DistanceLogits(Strategy):
    """½ ‖f(x) − t(x)‖² at new rows and at inversions, from the first task on.

    t_c(x) = ½ (12 − √((x − μ_c)ᵀ (Σ_c + ridge·I)⁻¹ (x − μ_c))) for a class of this task, and the
    teacher's logit for an older one. Cross-entropy only teaches what separates the classes of one
    task. Distances compare across tasks, and inverting one leads back to its class.
    """

    needs_old_task = True
    needs_logits = True

    @checked
    def __init__(self, ridge: PositiveFloat = 0.1) -> None:
        super().__init__()
        self.ridge = ridge

    def begin_task(self, task: Task) -> None:
        self.gaussians, self.inversions = fit_each_class(task.rows), None
        self.prior = InputPrior(task.rows.inputs, _PRIOR_FLOOR * self.ridge)
        if task.old_model is not None and task.old_classes is not None:
            labels = labels_to_invert(task.old_classes)
            self.inversions = self.prior.invert(task.old_model, task.objective.encode(labels))

    def terms(self, task: Task, batch: Rows) -> list[Term]:
        return [
            Term(inputs, self._logits(task, inputs), 1.0, "squared_error", task.seen_mask)
            for inputs in (batch.inputs, self._replay_inputs(task, batch))
        ]

    first_terms = terms

    def end_task(self, task: Task) -> None:
        """Remove the last steps' jitter, which every later task would copy from the teacher."""
        batch = task.rows[draw_evenly(len(task.rows), _REFIT_ROWS)]
        inputs = torch.cat([batch.inputs, self._replay_inputs(task, batch)])
        refit_head(task.model, inputs, self._logits(task, inputs))

    def _replay_inputs(self, task: Task, batch: Rows) -> Tensor:
        anchors, count = batch.inputs, len(batch)
        if self.inversions is not None:
            old = self.inversions[draw_evenly(len(self.inversions), count)]
            anchors = torch.where(random_column(old) < _NEW_ROW_SHARE, anchors, old)
        # A later task will invert the new logits, so find their false peaks while the rows last.
        directions = task.objective.encode(batch.targets[::_ROWS_PER_PEAK])
        peaks = self.prior.invert(frozen_copy(task.model), directions)
        peaks = peaks[draw_evenly(len(peaks), count)]
        anchors = torch.where(random_column(anchors) < _PEAK_SHARE, peaks, anchors)
        return self.prior.near(anchors, count)

    def _logits(self, task: Task, inputs: Tensor) -> Tensor:
        if task.old_model is None:
            logits = inputs.new_zeros(len(inputs), task.objective.outputs)
        else:
            logits = task.old_outputs(inputs)
        away = distances(self.gaussians, inputs, self.ridge)
        logits[:, list(self.gaussians)] = _SLOPE * (_ZERO_AT - away)
        return logits
