"""The rest of a forward pass, from the first layer's sums over a test set."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from retain.engines.fused.activations import activate
from retain.engines.fused.compiling import LANES, kernel
from retain.engines.fused.layout import Network, aligned_zeros
from retain.engines.fused.products import add_product
from retain.engines.fused.vectors import load, spread, store, zeros


def finish_forward(
    network: Network, first_sums: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor]
) -> Tensor:
    """`first_sums` are panels [test rows / LANES, units, LANES]; `weights` the later layers'."""
    widths = network.widths
    matrices = np.concatenate([aligned_zeros(0), *(w.numpy() for w in weights)], axis=None)
    offsets = torch.cat(list(biases)).numpy() if biases else aligned_zeros(widths.sum())
    outputs = np.empty((len(first_sums) * LANES, widths[-1]), np.float32)
    tiles = aligned_zeros(2, widths.max(), LANES)
    _forward(first_sums.numpy(), network, matrices, offsets[None], tiles, outputs)
    return torch.from_numpy(outputs)


@kernel
def _forward(
    first_sums: ndarray,
    network: Network,
    weights: ndarray,  # the later layers', end to end
    biases: ndarray,  # [1, all layers' units]
    tiles: ndarray,
    outputs: ndarray,
) -> None:
    """A vector's worth of test rows goes through all the layers while it is in the L1 cache."""
    widths, values = network.widths, tiles[0]
    for panel in range(len(first_sums)):
        sums, weight, bias = first_sums[panel], 0, 0
        for layer, count in enumerate(widths):
            for unit in range(count):
                value = load(sums, unit, 0) + spread(biases, 0, bias + unit)
                store(values, unit, 0, activate(network.activations[layer], value))
            if layer + 1 < len(widths):
                sums, width = tiles[1], widths[layer + 1]
                for unit in range(width):
                    store(sums, unit, 0, zeros())
                matrix = weights[weight : weight + width * count].reshape((width, count))
                add_product(sums, matrix, values)
                weight, bias = weight + width * count, bias + count
        for lane in range(LANES):
            for unit in range(widths[-1]):
                outputs[panel * LANES + lane, unit] = values[unit, lane]
