"""Dark experience replay++, of Buzzega et al. (2020)."""

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from retain.core.checks import Share, checked
from retain.core.networks import outputs_of
from retain.core.rows import Rows
from retain.core.task import Task
from retain.core.terms import Term
from retain.strategies.replay import Replay


class DarkReplay(Replay, plain_first_task=True):
    """Replay that also asks, with weight α, for the outputs that each row had when stored.

    One draw of rows serves both losses, so a step sees as many old rows as under `replay`.
    """

    @checked
    def __init__(
        self,
        buffer_per_class: PositiveInt = 100,
        share: Share | None = None,
        alpha: NonNegativeFloat = 1.0,
        buffer_size: PositiveInt | None = None,
    ) -> None:
        super().__init__(buffer_per_class=buffer_per_class, share=share, buffer_size=buffer_size)
        self.alpha = alpha

    def old_terms(self, task: Task, index: Tensor, weight: float) -> list[Term]:
        (labelled,) = super().old_terms(task, index, weight)
        outputs = self.kept["outputs"][index]
        trained = outputs.isfinite()
        scale = 2 * self.alpha * weight / trained.sum(1)  # the mean of the squares, as published
        dark = Term(labelled.inputs, outputs.nan_to_num(), scale, "squared_error", trained)
        return [labelled, dark]

    def store(self, task: Task, rows: Rows, **extras: Tensor) -> None:
        outputs, mask = outputs_of(task.model, rows.inputs), task.mask_for(rows.targets)
        if mask is not None:
            outputs = torch.where(mask, outputs, torch.nan)  # an untrained output says nothing
        super().store(task, rows, outputs=outputs)
