"""Synaptic intelligence, of Zenke, Poole and Ganguli (2017)."""

import torch
from torch import nn

from retain.core.task import Task
from retain.strategies.anchored import Anchored, trainable

_DAMPING = 0.1


class SynapticIntelligence(Anchored):
    """A parameter's importance is how far it lowered the loss, over the square of its move."""

    def begin_task(self, task: Task) -> None:
        for name, value in trainable(task.model).items():
            self.kept[f"anchor/{name}"] = value.detach().clone()
            self.kept[f"previous/{name}"] = value.detach().clone()
            self.kept[f"gain/{name}"] = torch.zeros_like(value)

    @torch.no_grad()
    def after_step(self, model: nn.Module) -> None:
        for name, value in trainable(model).items():
            if value.grad is not None:
                previous = self.kept[f"previous/{name}"]
                self.kept[f"gain/{name}"].addcmul_(value.grad, previous.sub_(value))
                previous.copy_(value)

    def end_task(self, task: Task) -> None:
        importances = {}
        for name in trainable(task.model):
            move = self.kept.pop(f"previous/{name}") - self.kept[f"anchor/{name}"]
            # A negative importance would push the parameter away without bound.
            gain = self.kept.pop(f"gain/{name}").clamp_min(0)
            importances[name] = gain / (move.square() + _DAMPING)
        self.anchor(task.model, importances)
