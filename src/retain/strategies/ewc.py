"""Elastic weight consolidation, of Kirkpatrick et al. (2017), in its online form."""

import torch
from torch import Tensor
from torch.func import functional_call, grad, vmap

from retain.core.networks import frozen_copy
from retain.core.task import Task
from retain.strategies.anchored import Anchored, trainable

_FISHER_ROWS = 1024
_GRADIENT_VALUES = 2**23  # how many per-row gradient entries to hold at once


class ElasticWeights(Anchored, plain_first_task=True):
    """A parameter's importance is the diagonal of the Fisher information."""

    def end_task(self, task: Task) -> None:
        self.anchor(task.model, fisher_diagonal(task))


def fisher_diagonal(task: Task) -> dict[str, Tensor]:
    """The mean of (Jᵀv)², where v is noise whose covariance is the Fisher matrix of the outputs.

    That has the same mean as sampling labels, and far less variance for a confident network.
    """
    rows = task.rows[torch.randperm(len(task.rows))[:_FISHER_ROWS]]
    model = frozen_copy(task.model)
    outputs = model(rows.inputs)
    noise = torch.randn(outputs.shape).to(outputs.device)
    mask = task.mask_for(rows.targets)
    if task.objective.loss == "cross_entropy":
        probabilities = task.objective.values(outputs, mask)
        noise = probabilities.sqrt() * noise
        noise = noise - probabilities * noise.sum(1, keepdim=True)
    elif mask is not None:
        noise = noise * mask

    def projected(parameters: dict[str, Tensor], row: Tensor, direction: Tensor) -> Tensor:
        return (functional_call(model, parameters, row[None])[0] * direction).sum()

    parameters = {name: value.detach() for name, value in trainable(task.model).items()}
    fisher = {name: torch.zeros_like(value) for name, value in parameters.items()}
    block = max(1, _GRADIENT_VALUES // sum(value.numel() for value in parameters.values()))
    for inputs, directions in zip(rows.inputs.split(block), noise.split(block), strict=True):
        gradients = vmap(grad(projected), in_dims=(None, 0, 0))(parameters, inputs, directions)
        for name, gradient in gradients.items():
            fisher[name] += gradient.square().sum(0) / len(rows)
    return fisher
