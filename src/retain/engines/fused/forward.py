"""The rest of a forward pass, from the first layer's sums over a test set.

Where only the largest output of a row matters, the later layers first run on 16-bit integers,
and run again in float32 for the rows in which rounding could have chosen the winner.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from retain.engines.fused.activations import SIGMOID, TANH, activate, rough_tanh
from retain.engines.fused.compiling import inlined, kernel
from retain.engines.fused.layout import Network, aligned_zeros
from retain.engines.fused.pairs import pair_up, scaled_integers
from retain.engines.fused.products import add_product, set_product_of_pairs
from retain.engines.fused.vectors import LANES, at_least, at_most, load, spread, store, zeros

_STEEPEST = {SIGMOID: 0.25, TANH: 1.0}  # the activations that stay within ±1
_VALUE_SCALE = 4096.0
_VALUE_VARIANCE = 1 / (12 * _VALUE_SCALE**2) + 7e-5**2  # from rounding, and from rough_tanh
_DEVIATIONS = 6  # of the rounding error, within which a row is too close to call
_WORTH_ROUNDING = 2e7  # multiplications in the later layers


class Layers(NamedTuple):
    widths: ndarray
    activations: ndarray
    biases: ndarray  # [1, units]
    weights: ndarray  # the later layers', end to end
    rounded: ndarray  # the same as pairs of integers; empty if there is to be no rough pass
    scales: ndarray  # what 1 is worth in each later layer's integer sums
    close_call: float


def finish_forward(
    network: Network,
    first_sums: Tensor,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    winner_only: bool,
) -> Tensor:
    """`first_sums` are panels [test rows / LANES, units, LANES]; `weights` the later layers'."""
    rows, widths = len(first_sums) * LANES, network.widths
    is_rough = (
        winner_only
        and rows * sum(weight.numel() for weight in weights) >= _WORTH_ROUNDING
        and all(code in _STEEPEST for code in network.activations[:-1])
    )
    layers = Layers(
        widths,
        network.activations,
        (_joined(biases) if biases else aligned_zeros(widths.sum()))[None],
        _joined(weights),
        *_rounded(weights if is_rough else (), network.activations),
    )
    outputs = torch.empty(rows, int(widths[-1]), dtype=torch.float32)
    tiles = aligned_zeros(2, widths.max() + 1, LANES)
    _forward(first_sums.numpy(), layers, tiles, outputs.numpy())
    return outputs


def _joined(tensors: Sequence[Tensor]) -> ndarray:
    return torch.cat([t.flatten() for t in tensors]).numpy() if tensors else aligned_zeros(0)


def _rounded(weights: Sequence[Tensor], activations: ndarray) -> tuple[ndarray, ndarray, float]:
    """The weights as integers, their scales, and the least lead that rounding cannot explain."""
    pairs, scales, variance = [], [], 0.0
    for weight, code in zip(weights, activations, strict=False):
        sizes = weight.abs()
        # Neither a weight nor the largest sum that a unit could reach may overflow.
        largest = max(float(sizes.max()) / 2**14, float(sizes.sum(1).max()) * _VALUE_SCALE / 2**30)
        step = max(largest, 1e-30)
        integers = torch.nn.functional.pad(weight / step, (0, weight.shape[1] % 2)).round_()
        pairs.append(integers.to(torch.int16).view(torch.float32))
        scales.append(step / _VALUE_SCALE)
        # Rounding to a step of s has the variance s² / 12. Slopes and values are at their worst.
        of_values = variance * _STEEPEST[code] ** 2 + _VALUE_VARIANCE
        variance = of_values * float(weight.square().sum(1).max()) + weight.shape[1] * step**2 / 12
    return _joined(pairs), np.array(scales, np.float32), _DEVIATIONS * math.sqrt(2 * variance)


@kernel
def _forward(first_sums: ndarray, layers: Layers, tiles: ndarray, outputs: ndarray) -> None:
    """A vector's worth of test rows goes through all the layers while it is in the L1 cache."""
    last = len(layers.widths) - 1
    width, sums = layers.widths[last], tiles[last % 2]
    for panel in range(len(first_sums)):
        for attempt in range(0 if len(layers.rounded) else 1, 2):
            _last_sums(first_sums[panel], layers, tiles, attempt == 0)
            if attempt or _is_clear(sums, width, layers.close_call):
                break
        for unit in range(width):
            store(sums, unit, 0, activate(layers.activations[last], load(sums, unit, 0)))
        for lane in range(LANES):
            for unit in range(width):
                outputs[panel * LANES + lane, unit] = sums[unit, lane]


@inlined
def _last_sums(first_sums: ndarray, layers: Layers, tiles: ndarray, is_rough: bool) -> None:
    """Leaves them, with their biases, in the last layer's tile."""
    widths, last = layers.widths, len(layers.widths) - 1
    below, weight, bias = first_sums, 0, 0
    for layer in range(last):
        values, sums = tiles[layer % 2], tiles[1 - layer % 2]
        count, width, code = widths[layer], widths[layer + 1], layers.activations[layer]
        if is_rough:
            _activate_into_pairs(values, below, count, layers.biases[:, bias:], code)
            count = (count + 1) // 2
            matrix = layers.rounded[weight : weight + width * count].reshape((width, count))
            set_product_of_pairs(sums, matrix, values)
            for unit in range(width):
                store(sums, unit, 0, scaled_integers(load(sums, unit, 0), layers.scales[layer]))
        else:
            for unit in range(count):
                value = load(below, unit, 0) + spread(layers.biases, 0, bias + unit)
                store(values, unit, 0, activate(code, value))
            for unit in range(width):
                store(sums, unit, 0, zeros())
            matrix = layers.weights[weight : weight + width * count].reshape((width, count))
            add_product(sums, matrix, values)
        below, weight, bias = sums, weight + width * count, bias + widths[layer]
    for unit in range(widths[last]):
        store(
            tiles[last % 2], unit, 0, load(below, unit, 0) + spread(layers.biases, 0, bias + unit)
        )


@inlined
def _activate_into_pairs(
    out: ndarray, sums: ndarray, count: int, biases: ndarray, code: int
) -> None:
    half = 0.5 if code == SIGMOID else 1.0  # σ(x) = ½ + ½ tanh(x / 2)
    for a in range(0, count, 2):
        b = min(a + 1, count - 1)  # an odd last value repeats, and meets a weight of 0
        a_above, a_below = rough_tanh((load(sums, a, 0) + spread(biases, 0, a)) * half)
        b_above, b_below = rough_tanh((load(sums, b, 0) + spread(biases, 0, b)) * half)
        scale, offset = half * _VALUE_SCALE / (a_below * b_below), (1 - half) * _VALUE_SCALE
        store(out, a // 2, 0, pair_up(a_above * b_below, b_above * a_below, scale, offset))


@inlined
def _is_clear(sums: ndarray, width: int, close_call: float) -> bool:
    """Whether each row's largest sum leads by enough. Uses the tile's spare line."""
    best = second = zeros() - np.inf
    for unit in range(width):
        value = load(sums, unit, 0)
        best, second = at_least(best, value), at_least(second, at_most(best, value))
    store(sums, width, 0, best - second)
    clear = 0
    for lane in range(LANES):
        clear += sums[width, lane] > close_call
    return clear == LANES
