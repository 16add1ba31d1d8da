"""A network's features: what enters its head, which is the last `nn.Linear` to run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from retain.core.networks import outputs_of
from retain.core.terms import Term, distinct_inputs


@dataclass(frozen=True)
class Step:
    """One training step's forward pass. Its rows are those of each term's inputs in turn."""

    inputs: Tensor  # the step's rows
    targets: Tensor  # [rows, outputs], from the first term at those inputs
    outputs: Tensor  # the network's, with their graph
    features: Tensor  # what enters the head, [rows, width], with their graph

    @classmethod
    def of(cls, terms: Sequence[Term], outputs: Tensor, features: Tensor) -> "Step":
        sources, places = distinct_inputs(terms)
        targets = [terms[places.index(place)].targets for place in range(len(sources))]
        return cls(torch.cat(sources), torch.cat(targets), outputs, features)


@contextmanager
def linear_calls(model: nn.Module) -> Iterator[list[tuple[nn.Linear, Tensor]]]:
    """A list that gains each `nn.Linear` of the model as it runs, with its input."""
    calls: list[tuple[nn.Linear, Tensor]] = []
    hooks = [
        layer.register_forward_pre_hook(lambda layer, given: calls.append((layer, given[0])))
        for layer in model.modules()
        if isinstance(layer, nn.Linear)
    ]
    try:
        yield calls
    finally:
        for hook in hooks:
            hook.remove()


def outputs_and_features(model: nn.Module, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Where no linear head takes one entry a row, the outputs stand in for the features."""
    with linear_calls(model) as calls:
        outputs = model(inputs)
    has_head = calls and len(calls[-1][1]) == len(inputs)
    return outputs, calls[-1][1].flatten(1) if has_head else outputs


def features_of(model: nn.Module, inputs: Tensor) -> Tensor:
    """The features in evaluation mode, without a graph."""
    return outputs_of(_Features(model), inputs, block_rows=256)


class _Features(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Tensor) -> Tensor:
        return outputs_and_features(self.model, inputs)[1]
