"""The compiled steps of plain SGD.

A step moves the first layer by Σ xᵀ·δ over its rows. So inside a block of steps, the first layer's
sums for a row x are x·W from the block's start, plus Σ (x·xₛ)·δₛ over the block's earlier rows.
That turns most of the arithmetic into two matrix products a block, and is exact.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from retain.engines.fused.activations import RELU, activate, times_slope
from retain.engines.fused.compiling import LANES, inlined, kernel, view
from retain.engines.fused.layout import Network, Trace
from retain.engines.fused.products import (
    Four,
    add_four_rows,
    add_product,
    add_to_panels,
    dot_and_update,
    dot_four_rows,
    update_four_rows,
)
from retain.engines.fused.vectors import load, store, zeros


class Losses(NamedTuple):
    coefficients: ndarray  # [terms, 3, rows, outputs]: see `output_gradients.coefficients`
    is_softmax: ndarray  # [terms]
    places: ndarray  # [terms]: which of the distinct inputs each one is at


class Scratch(NamedTuple):
    errors: ndarray  # [a step's rows, columns]: −rate × the gradient at each unit's activation
    overlaps: ndarray  # [a step's rows, a block's rows]: inner products of inputs
    live: ndarray  # int [layers, the greatest width + 4]: the units that feed the next layer
    live_counts: ndarray  # int [layers]


@kernel
def take_steps(
    network: Network,
    trace: Trace,
    scratch: Scratch,
    losses: Losses,
    first_step: int,
    steps: int,
    block_steps: int,
    batch_size: int,
    rate: float,
) -> float:
    """Train on `trace.inputs`, fill the rest of the trace, and return the steps' summed loss."""
    step_rows, loss = len(scratch.errors), 0.0
    for block in range(0, steps, block_steps):
        block_end = min(block + block_steps, steps)
        rows = slice(block * step_rows, block_end * step_rows)
        inputs, values, deltas = trace.inputs[rows], trace.values[rows], trace.deltas[rows]
        real_inputs = inputs[:, : network.first.shape[1]]
        _clear(values, len(network.first) * LANES)
        for number in range(len(network.first)):
            add_product(values[:, number * LANES :], real_inputs, network.first[number])
        for step in range(block, block_end):
            start = (step - block) * step_rows
            own = slice(start, start + step_rows)
            _add_earlier_steps(
                network, scratch, inputs[own], values[own], inputs[:start], deltas[:start]
            )
            _forward(network, scratch, values[own])
            row = (first_step + step) * batch_size
            loss += _errors(
                network, scratch, values[own], losses, range(row, row + batch_size), rate
            )
            _backward(network, scratch, values[own], deltas[own])
        add_to_panels(network.first, real_inputs, deltas)
    return loss


@inlined
def _clear(rows: ndarray, width: int) -> None:
    for row in range(len(rows)):
        for column in range(0, width, LANES):
            store(rows, row, column, zeros())


@view
def _columns(network: Network, rows: ndarray, layer: int) -> ndarray:
    return rows[:, network.columns[layer] : network.columns[layer + 1]]


@inlined
def _padded_width(network: Network, layer: int) -> int:
    return network.columns[layer + 1] - network.columns[layer] - LANES


@view
def _weights(network: Network, layer: int) -> ndarray:
    flat = network.later[network.offsets[layer - 1] : network.offsets[layer]]
    return flat.reshape((network.widths[layer - 1] + 1, _padded_width(network, layer)))


@inlined
def _four(units: ndarray, place: int) -> Four:
    return units[place], units[place + 1], units[place + 2], units[place + 3]


@inlined
def _add_earlier_steps(
    network: Network,
    scratch: Scratch,
    inputs: ndarray,
    sums: ndarray,
    earlier_inputs: ndarray,
    earlier_deltas: ndarray,
) -> None:
    """Add to the first layer's sums what the block's earlier steps would have changed."""
    last, width = len(earlier_inputs) - 1, _padded_width(network, 0)
    overlaps = scratch.overlaps
    for a in range(0, last + 1, 4):
        four = a, min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for row in range(len(inputs)):
            dot_four_rows(overlaps, inputs, row, earlier_inputs, four)
            if a + 3 > last:  # the last row fills the group, so it takes only its share each time
                overlaps[row, last] /= a + 4 - last
            add_four_rows(sums, overlaps, row, earlier_deltas, four, width)


@inlined
def _forward(network: Network, scratch: Scratch, values: ndarray) -> None:
    for layer in range(len(network.widths)):
        sums, width = _columns(network, values, layer), _padded_width(network, layer)
        if layer:
            below, weights = _columns(network, values, layer - 1), _weights(network, layer)
            _list_live_units(network, scratch, below, layer - 1)
            _clear(sums, width)
            for place in range(0, scratch.live_counts[layer - 1], 4):
                four = _four(scratch.live[layer - 1], place)
                for row in range(len(sums)):
                    add_four_rows(sums, below, row, weights, four, width)
        biases, code = _columns(network, network.biases, layer), network.activations[layer]
        for row in range(len(sums)):
            for column in range(0, width, LANES):
                value = activate(code, load(sums, row, column) + load(biases, 0, column))
                store(sums, row, column, value)
            store(sums, row, network.widths[layer], zeros())  # the padding


@inlined
def _list_live_units(network: Network, scratch: Scratch, values: ndarray, layer: int) -> None:
    """A ReLU that is off for all of a step's rows neither feeds nor changes the next layer."""
    live, width, count = scratch.live[layer], network.widths[layer], 0
    if network.activations[layer] == RELU and not network.raw_errors and len(values) <= 4:
        for unit in range(width):
            live[count], is_on = unit, False
            for row in range(len(values)):
                is_on |= values[row, unit] != 0
            count += is_on
    else:
        count = width
        for unit in range(width):
            live[unit] = unit
    for place in range(count, count + 4):
        live[place] = width  # the spare unit fills the last group of four
    scratch.live_counts[layer] = count


@inlined
def _errors(
    network: Network, scratch: Scratch, values: ndarray, losses: Losses, rows: range, rate: float
) -> float:
    """Set the last layer's errors for a step on these `rows` of the chunk, and return its loss."""
    last, loss = len(network.widths) - 1, 0.0
    outputs, errors = _columns(network, values, last), _columns(network, scratch.errors, last)
    _clear(errors, _padded_width(network, last))
    table, units = losses.coefficients, range(network.widths[last])
    for term, place in enumerate(losses.places):
        for own, row in enumerate(rows, place * len(rows)):
            constant, scale, offset = table[term, 0, row], table[term, 1, row], table[term, 2, row]
            if losses.is_softmax[term]:
                top, total = np.float32(-np.inf), 0.0
                for unit in units:
                    top = max(top, outputs[own, unit] + offset[unit])
                for unit in units:  # an offset serves only once, so its place can hold a power
                    logit = outputs[own, unit] + offset[unit] - top
                    offset[unit] = math.exp(logit)
                    total, loss = total + offset[unit], loss + constant[unit] * logit
                log_total, inverse = math.log(total), 1 / total
                for unit in units:
                    errors[own, unit] -= rate * (
                        constant[unit] + scale[unit] * offset[unit] * inverse
                    )
                    loss -= constant[unit] * log_total
            else:
                for unit in units:
                    gradient = constant[unit] + scale[unit] * outputs[own, unit]
                    errors[own, unit] -= rate * gradient
                    loss += gradient**2 / (2 * scale[unit]) if scale[unit] else 0
    return loss


@inlined
def _backward(network: Network, scratch: Scratch, values: ndarray, all_deltas: ndarray) -> None:
    """Set every layer's deltas, and update all but the first layer's weights."""
    for layer in range(len(network.widths) - 1, -1, -1):
        errors, own = _columns(network, scratch.errors, layer), _columns(network, values, layer)
        deltas, code = _columns(network, all_deltas, layer), network.activations[layer]
        biases = _columns(network, network.biases, layer)
        for row in range(len(own)):
            for column in range(0, _padded_width(network, layer), LANES):
                delta = times_slope(code, load(errors, row, column), load(own, row, column))
                store(deltas, row, column, delta)
                if network.has_bias:
                    store(biases, 0, column, load(biases, 0, column) + delta)
        if layer:
            below, weights = _columns(network, values, layer - 1), _weights(network, layer)
            errors_below = _columns(network, scratch.errors, layer - 1)
            passed_back = errors if network.raw_errors else deltas
            live, count = scratch.live[layer - 1], scratch.live_counts[layer - 1]
            if len(own) <= 2:
                for place in range(count - 1, -1, -1):  # the last rows are still in the cache
                    dot_and_update(errors_below, passed_back, weights, live[place], below, deltas)
            else:
                for place in range(0, count, 4):
                    four = _four(live, place)
                    for row in range(len(own)):
                        dot_four_rows(errors_below, passed_back, row, weights, four)
                    for row in range(len(own)):
                        update_four_rows(weights, four, below, deltas, row)
