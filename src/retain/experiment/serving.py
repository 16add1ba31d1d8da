"""What a finished run predicts with."""

from typing import Any

import torch
from torch import Tensor, nn

from retain.core.errors import RetainError
from retain.core.task import Task
from retain.strategies.base import Strategy
from retain.training.learner import Learner
from retain.training.snapshots import load_final_weights

_SCORE_TOLERANCE = 0.01  # the run may have been on a device that rounds differently


class Served(nn.Module):
    """A `network` under a strategy that makes the predictions, as iCaRL's class means do."""

    def __init__(self, strategy: Strategy, task: Task) -> None:
        super().__init__()
        self.network, self.strategy, self.task = task.model, strategy, task

    def forward(self, inputs: Tensor) -> Tensor:
        return self.strategy.served(self.task, inputs, self.network(inputs))


def final_model(learner: Learner, checkpoint: dict[str, Any]) -> nn.Module:
    """The network, or `Served` if the strategy has a `predict`. The learner must be fresh."""
    if learner.strategy.predict is None:
        load_final_weights(learner, checkpoint)
        return learner.model.eval()
    learner.restore(checkpoint)
    task, card = learner.make_task(len(learner.scenario.stages) - 1), learner.scorecard
    assert card is not None
    card.record_task(task, learner.strategy, learner.seen)
    recorded, now = torch.tensor(card.matrix[-2:])
    if not torch.allclose(recorded, now, _SCORE_TOLERANCE, _SCORE_TOLERANCE):
        raise RetainError(
            "the loaded model does not score as its run did: the data or the code has changed, "
            "or the strategy's predict needs state that is not in self.kept"
        )
    return Served(learner.strategy, task).eval()
