"""The network and the steps' trace, as the kernels need them in memory."""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from retain.engines.fused.activations import CODES
from retain.engines.fused.compiling import LANES
from retain.models.mlp import MLP


def padded(width: int) -> int:
    return width + -width % LANES


def aligned_zeros(*shape: int) -> ndarray:
    """Torch starts an array on a cache line, which NumPy does not."""
    return torch.zeros(shape, dtype=torch.float32).numpy()


def rows_of_vectors(rows: int, width: int) -> ndarray:
    """An odd number of vectors wide, so that a column does not crowd into a few cache sets."""
    return aligned_zeros(rows, padded(width) | LANES)


class Network(NamedTuple):
    """An MLP's parameters, transposed to [input, output] and padded with zeros.

    Every layer has its own columns in a row of `biases` or of a trace. After a layer's last unit
    comes a spare one, which stays zero, as does its row of weights in the next layer.
    """

    first: ndarray  # the first layer's weights, as panels [outputs / LANES, inputs, LANES]
    later: ndarray  # the other layers' weights, end to end
    biases: ndarray  # [1, columns]
    widths: ndarray  # each layer's units
    columns: ndarray  # each layer's first column, and then their number
    offsets: ndarray  # layer n's weights are later[offsets[n - 1] : offsets[n]]
    activations: ndarray
    has_bias: bool
    raw_errors: bool

    @classmethod
    def like(cls, model: MLP) -> "Network":
        first = model.linears[0]
        widths = np.array([layer.out_features for layer in model.linears])
        spans = np.array([padded(width) for width in widths])
        columns = np.cumsum([0, *(spans + LANES)])
        offsets = np.cumsum([0, *((widths[:-1] + 1) * spans[1:])])
        return cls(
            aligned_zeros(spans[0] // LANES, first.in_features, LANES),
            aligned_zeros(offsets[-1]),
            rows_of_vectors(1, columns[-1]),
            widths,
            columns,
            offsets,
            np.array([CODES[name] for name in model.activations]),
            first.bias is not None,
            model.error_rule == "raw",
        )

    def units(self, rows: ndarray, layer: int) -> Tensor:
        """A layer's own columns of `rows`."""
        start = self.columns[layer]
        return torch.from_numpy(rows[:, start : start + self.widths[layer]])

    def pairs(self, model: MLP) -> list[tuple[Tensor, Tensor]]:
        """Parts of the model's parameters, each with the view of these arrays that mirrors it."""
        first, *later = (layer.weight.detach() for layer in model.linears)
        panels = zip(first.split(LANES), torch.from_numpy(self.first), strict=True)
        pairs = [(part, panel.T[: len(part)]) for part, panel in panels]
        for number, weight in enumerate(later):
            flat = torch.from_numpy(self.later[self.offsets[number] : self.offsets[number + 1]])
            pairs.append((weight, flat.view(weight.shape[1] + 1, -1)[:-1, : len(weight)].T))
        if self.has_bias:
            for number, layer in enumerate(model.linears):
                pairs.append((layer.bias.detach(), self.units(self.biases, number)[0]))
        return pairs


class Trace(NamedTuple):
    """What some steps did, a row for each input. A layer's weights moved by Σ inputᵀ · delta."""

    inputs: ndarray
    values: ndarray  # each unit's activation
    deltas: ndarray  # −rate × the gradient at each unit's weighted sum

    @classmethod
    def of(cls, network: Network, rows: int) -> "Trace":
        widths = network.first.shape[1], network.columns[-1], network.columns[-1]
        return cls(*(rows_of_vectors(rows, width) for width in widths))

    def factors(self, network: Network, rows: int) -> list[tuple[Tensor, Tensor]]:
        """For each of the model's parameters in order, the deltas and the inputs that moved it."""
        inputs = torch.from_numpy(self.inputs[:rows, : network.first.shape[1]])
        factors = []
        for layer in range(len(network.widths)):
            deltas = network.units(self.deltas[:rows], layer)
            factors.append((deltas, inputs))
            if network.has_bias:
                factors.append((deltas, torch.ones(rows, 1)))
            inputs = network.units(self.values[:rows], layer)
        return factors
