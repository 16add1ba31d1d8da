"""Elastic weight consolidation, of Kirkpatrick et al. (2017), in its online form."""

import copy

import torch
from torch import Tensor

from retain.core.networks import outputs_of
from retain.core.task import Task
from retain.strategies.anchored import Anchored, trainable

_FISHER_ROWS = 1024


class ElasticWeights(Anchored, plain_first_task=True):
    """A parameter's importance is the diagonal of the Fisher information."""

    def end_task(self, task: Task) -> None:
        self.anchor(task.model, fisher_diagonal(task))


def fisher_diagonal(task: Task) -> dict[str, Tensor]:
    """The mean of (Jᵀv)², where v is noise whose covariance is the Fisher matrix of the outputs.

    That has the same mean as sampling labels, and far less variance for a confident network.
    """
    rows = task.rows[torch.randperm(len(task.rows))[:_FISHER_ROWS]]
    outputs = outputs_of(task.model, rows.inputs)
    noise = torch.randn(outputs.shape).to(outputs.device)
    mask = task.mask_for(rows.targets)
    if task.objective.loss == "cross_entropy":
        probabilities = task.objective.values(outputs, mask)
        noise = probabilities.sqrt() * noise
        noise = noise - probabilities * noise.sum(1, keepdim=True)
    elif mask is not None:
        noise = noise * mask

    model = copy.deepcopy(task.model).eval()
    values = list(trainable(model).values())
    fisher = {name: torch.zeros_like(value) for name, value in trainable(model).items()}
    # A row at a time, since vmap fails on many layers. cuDNN's RNNs have no backward in eval mode.
    with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
        for row, direction in zip(rows.inputs.split(1), noise.split(1), strict=True):
            outputs = model(row.clone())
            gradients = torch.autograd.grad(outputs, values, direction, materialize_grads=True)
            for total, gradient in zip(fisher.values(), gradients, strict=True):
                total.addcmul_(gradient, gradient, value=1 / len(rows))
    return fisher
