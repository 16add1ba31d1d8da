"""The MLP's activations and their slopes, a vector at a time."""

import math

from retain.engines.fused.compiling import inlined
from retain.engines.fused.vectors import (
    Vector,
    at_least,
    at_most,
    multiply_add,
    times_power_of_two,
    where_positive,
)

CODES = {"identity": 0, "relu": 1, "sigmoid": 2, "tanh": 3}
IDENTITY, RELU, SIGMOID, TANH = CODES.values()

_LOG2_E = math.log2(math.e)
_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves 127 + the nearest integer in the lowest bits
_LARGEST_POWER = 60.0  # the sigmoid has long been flat, and its products stay normal numbers
# A minimax fit of 2^f on [−½, ½], with a relative error under 1e-7.
_POLYNOMIAL = (1.0, 0.69314698, 0.24022242, 0.055507337, 0.0096715129, 0.0013264727)


@inlined
def _power_of_two(power: Vector) -> Vector:
    power = at_most(at_least(power, -_LARGEST_POWER), _LARGEST_POWER)
    rounded = power + _ROUNDER
    fraction = power - (rounded - _ROUNDER)
    result = multiply_add(_POLYNOMIAL[5], fraction, _POLYNOMIAL[4])
    for degree in range(3, -1, -1):
        result = multiply_add(result, fraction, _POLYNOMIAL[degree])
    return times_power_of_two(result, rounded)


@inlined
def activate(code: int, sums: Vector) -> Vector:
    if code == SIGMOID:
        return 1.0 / (_power_of_two(sums * -_LOG2_E) + 1.0)
    if code == TANH:
        return 2.0 / (_power_of_two(sums * (-2 * _LOG2_E)) + 1.0) - 1.0
    return at_least(sums, 0.0) if code == RELU else sums


@inlined
def times_slope(code: int, errors: Vector, values: Vector) -> Vector:
    """`errors` times the activation's derivative where it gave `values`."""
    if code == SIGMOID:
        return errors * values * (1.0 - values)
    if code == TANH:
        return errors * (1.0 - values * values)
    return where_positive(errors, values) if code == RELU else errors
