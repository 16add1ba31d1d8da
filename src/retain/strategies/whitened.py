"""Fine-tuning that spares the directions in which the old inputs lay."""

import torch
from pydantic import PositiveFloat, PositiveInt

from retain.core.checks import checked
from retain.core.task import Task
from retain.core.whitening import Whitening
from retain.strategies.references import Finetune


class WhitenedFinetune(Finetune, plain_first_task=True):
    """The first layer's rate along a direction of second moment λ is lr · gain / (1 + λ / damping).

    A step along a strong direction changes the answer for nearly every input, which is what makes
    online SGD noisy. It keeps the last task's strongest `directions` and their moments, no rows.
    """

    protects_absent_classes = False
    needs_old_task = True

    @checked
    def __init__(
        self,
        gain: PositiveFloat = 100.0,
        damping: PositiveFloat = 0.1,
        directions: PositiveInt = 128,
    ) -> None:
        super().__init__()
        self.gain, self.damping, self.directions = gain, damping, directions

    def whitening(self) -> Whitening | None:
        if not self.kept:
            return None
        shrinkage = 1 / (1 + self.kept["moments"] / self.damping)
        return Whitening(self.kept["directions"], shrinkage, self.gain)

    def end_task(self, task: Task) -> None:
        inputs = task.rows.inputs.flatten(1)
        _, lengths, directions = torch.svd_lowrank(inputs, min(self.directions, *inputs.shape))
        self.kept = {"directions": directions.T.contiguous(), "moments": lengths**2 / len(inputs)}
