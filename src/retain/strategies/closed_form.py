"""What the baselines that train no network share."""

import torch
from torch import Tensor

from retain.core.errors import RetainError
from retain.core.objective import Objective
from retain.core.task import Task
from retain.strategies.base import Strategy


class NoNetwork(Strategy):
    """A classifier of the inputs that ignores the network."""

    learns = False
    needs_old_task = True

    def check(self, objective: Objective) -> None:
        if objective.outputs != objective.classes:
            raise RetainError(f"{type(self).__name__} needs classes, with an output for each")


class ClosedForm(NoNetwork):
    """One that is computed from sums over rows."""

    def predict(self, task: Task, inputs: Tensor, outputs: Tensor) -> Tensor:
        if not self.kept:
            return outputs
        scores = self.scores(inputs.flatten(1)).to(outputs.dtype)
        return scores.masked_fill(self.kept["counts"] == 0, torch.finfo(scores.dtype).min)

    def scores(self, inputs: Tensor) -> Tensor:
        """[n, classes] for flat inputs, once `kept` holds something, `counts` among it."""
        raise NotImplementedError
