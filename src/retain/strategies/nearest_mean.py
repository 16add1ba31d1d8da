"""The nearest class mean, of Mensink, Verbeek, Perronnin and Csurka (2013)."""

import torch
from torch import Tensor

from retain.core.task import Task
from retain.strategies.closed_form import ClosedForm


class NearestMean(ClosedForm):
    """Answers argmin ‖x − μ_c‖ over the classes c. Keeps each class's mean and count."""

    def end_task(self, task: Task) -> None:
        inputs, labels = task.rows.inputs.flatten(1).double(), task.rows.targets
        sums = inputs.new_zeros(task.objective.outputs, inputs.shape[1]).index_add(
            0, labels, inputs
        )
        counts = labels.bincount(minlength=len(sums))
        if self.kept:
            sums += self.kept["means"] * self.kept["counts"][:, None]
            counts += self.kept["counts"]
        self.kept |= {"means": (sums / counts.clamp_min(1)[:, None]).float(), "counts": counts}

    def scores(self, inputs: Tensor) -> Tensor:
        return -torch.cdist(inputs.double(), self.kept["means"].double())
