"""Output combining, of Al-Mashouq, Abu-Mostafa and Al-Ghoneim (2001), eq. 4."""

import torch
from torch import Tensor

from retain.core.checks import Share, checked
from retain.core.networks import frozen_copy, outputs_of
from retain.core.task import Task
from retain.strategies.references import Scratch


class Combine(Scratch, plain_first_task=True):
    """A fresh network for each task, and the weighted mean of their probabilities or values.

    `share` is the weight of all the older networks together against the newest; None takes the
    old data's share of all data.
    """

    @checked
    def __init__(self, share: Share | None = None) -> None:
        super().__init__()
        self.share = share

    def begin_task(self, task: Task) -> None:
        if task.old_model is not None:
            older = task.index - 1
            for name, tensor in task.old_model.state_dict().items():
                self.kept[f"{older}/network/{name}"] = tensor.clone()
            if task.old_mask is not None:
                self.kept[f"{older}/mask"] = task.old_mask
            share = task.old_share if self.share is None else self.share
            self.kept[f"{older}/share"] = torch.tensor(share)

    def predict(self, task: Task, inputs: Tensor, outputs: Tensor) -> Tensor:
        newest = task.objective.values(outputs, task.seen_mask)
        combined, remaining = torch.zeros_like(newest), 1.0
        network = frozen_copy(task.model)
        for older in reversed(range(task.index)):
            share = float(self.kept[f"{older}/share"])
            combined += remaining * (1 - share) * newest
            remaining *= share
            network.load_state_dict(
                {name: self.kept[f"{older}/network/{name}"] for name in network.state_dict()}
            )
            mask = self.kept.get(f"{older}/mask")
            newest = task.objective.values(outputs_of(network, inputs), mask)
        return combined + remaining * newest
