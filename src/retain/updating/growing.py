"""Widening a layer in place, without changing any prediction."""

import torch
from torch import Tensor, nn


def add_inputs(layer: nn.Linear, width: int) -> None:
    """New columns start with no influence."""
    _replace(layer, "weight", nn.functional.pad(layer.weight, (0, width - layer.in_features)))
    layer.in_features = width


def split_logit(head: nn.Linear) -> None:
    """One logit z stands for the pair (0, z)."""
    for name, old in list(head.named_parameters()):
        _replace(head, name, torch.cat([torch.zeros_like(old), old]))
    head.out_features = 2


def add_classes(head: nn.Linear, classes: int) -> None:
    """A new class starts at the mean of the old logits, so it wins nowhere until it is learned."""
    for name, old in list(head.named_parameters()):
        new = old.mean(0).expand(classes - len(old), *old.shape[1:])
        _replace(head, name, torch.cat([old, new]))
    head.out_features = classes


@torch.no_grad()
def silence_classes(head: nn.Linear, learned: Tensor) -> None:
    """Outputs that took no part in training could win anywhere; the others' mean cannot."""
    for values in head.parameters():
        values[~learned] = values[learned].mean(0)


def _replace(layer: nn.Linear, name: str, values: Tensor) -> None:
    setattr(layer, name, nn.Parameter(values.detach(), getattr(layer, name).requires_grad))
