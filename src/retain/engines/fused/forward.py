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
from retain.engines.fused.layout import Network, aligned_zeros, padded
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
    matrices = [weight.numpy() for weight in weights]
    rounded, scales, close_call = _rounded(matrices if is_rough else (), network.activations)
    offsets = _joined([bias.numpy() for bias in biases]) if biases else aligned_zeros(widths.sum())
    layers = Layers(widths, network.activations, offsets[None], _joined(matrices), rounded, scales)
    sums = first_sums.numpy()
    outputs, leads = _run(sums, layers, is_rough)
    if is_rough and len(close := np.flatnonzero(~(leads > close_call))):
        panels, lanes = np.divmod(np.resize(close, padded(len(close))).reshape(-1, LANES), LANES)
        gathered = np.ascontiguousarray(sums[panels, :, lanes].transpose(0, 2, 1))
        outputs[close] = _run(gathered, layers, False)[0][: len(close)]
    return torch.from_numpy(outputs)


def _run(first_sums: ndarray, layers: Layers, is_rough: bool) -> tuple[ndarray, ndarray]:
    """Each row's outputs, and the lead of its largest last sum over the next."""
    outputs = np.empty((len(first_sums) * LANES, layers.widths[-1]), np.float32)
    leads = np.empty((len(first_sums), LANES), np.float32)
    tiles = aligned_zeros(2, layers.widths.max(), LANES)
    _forward(first_sums, layers, is_rough, tiles, outputs, leads)
    return outputs, leads


def _joined(arrays: Sequence[ndarray]) -> ndarray:
    return np.concatenate(arrays, axis=None) if arrays else aligned_zeros(0)


@np.errstate(all="ignore")  # weights that have diverged make every row a close call
def _rounded(weights: Sequence[ndarray], activations: ndarray) -> tuple[ndarray, ndarray, float]:
    """The weights as integers, their scales, and the least lead that rounding cannot explain."""
    pairs, scales, variance = [], [], 0.0
    for weight, code in zip(weights, activations, strict=False):
        sizes, (width, count) = np.abs(weight), weight.shape
        # Neither a weight nor the largest sum that a unit could reach may overflow.
        largest = max(float(sizes.max()) / 2**14, float(sizes.sum(1).max()) * _VALUE_SCALE / 2**30)
        step = max(largest, 1e-30)
        integers = np.zeros((width, count + count % 2), np.int16)
        integers[:, :count] = np.rint(weight / step)
        pairs.append(integers.view(np.float32))
        scales.append(step / _VALUE_SCALE)
        # Rounding to a step of s has the variance s² / 12. Slopes and values are at their worst.
        of_values = variance * _STEEPEST[code] ** 2 + _VALUE_VARIANCE
        variance = of_values * float(np.vecdot(weight, weight).max()) + count * step**2 / 12
    return _joined(pairs), np.array(scales, np.float32), _DEVIATIONS * math.sqrt(2 * variance)


@kernel
def _forward(
    first_sums: ndarray,
    layers: Layers,
    is_rough: bool,
    tiles: ndarray,
    outputs: ndarray,
    leads: ndarray,
) -> None:
    """A vector's worth of test rows goes through all the layers while it is in the L1 cache."""
    last = len(layers.widths) - 1
    width, sums = layers.widths[last], tiles[last % 2]
    for panel in range(len(first_sums)):
        _last_sums(first_sums[panel], layers, tiles, is_rough)
        best = second = zeros() - np.inf
        for unit in range(width):
            value = load(sums, unit, 0)
            best, second = at_least(best, value), at_least(second, at_most(best, value))
            store(sums, unit, 0, activate(layers.activations[last], value))
        store(leads, panel, 0, best - second)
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
