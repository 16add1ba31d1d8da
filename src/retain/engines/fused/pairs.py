"""Two 16-bit integers in each lane of a vector, which doubles the products an instruction makes.

Such vectors, and their 32-bit sums, travel as the bits of ordinary float vectors.
"""

from typing import Any

from llvmlite import ir

from retain.engines.fused.compiling import inlined
from retain.engines.fused.vectors import FLOATS, INTEGERS, LANES, Vector, multiply_add, operation

_HALVES = ir.VectorType(ir.IntType(16), 2 * LANES)
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the lowest bits


def _join(builder: Any, first: Any, second: Any) -> Any:
    low = builder.and_(builder.bitcast(first, INTEGERS), INTEGERS([0xFFFF] * LANES))
    high = builder.shl(builder.bitcast(second, INTEGERS), INTEGERS([16] * LANES))
    return builder.bitcast(builder.or_(low, high), FLOATS)


def _dot(builder: Any, *operands: Any) -> Any:
    """In the form that LLVM knows as x86's `pmaddwd`; other processors get what they have."""
    wide = ir.VectorType(ir.IntType(32), 2 * LANES)
    products = builder.mul(*(builder.sext(builder.bitcast(v, _HALVES), wide) for v in operands))
    even, odd = (
        builder.shuffle_vector(products, products, INTEGERS(list(range(first, 2 * LANES, 2))))
        for first in (0, 1)
    )
    return builder.bitcast(builder.add(even, odd), FLOATS)


def _add(builder: Any, *operands: Any) -> Any:
    return builder.bitcast(builder.add(*(builder.bitcast(v, INTEGERS) for v in operands)), FLOATS)


_joined, _dot_pairs, _add_integers = operation(_join), operation(_dot), operation(_add)
scaled_integers = operation(  # (integer sums, scale): floats
    lambda build, a, b: build.fmul(build.sitofp(build.bitcast(a, INTEGERS), FLOATS), b)
)


@inlined
def pair_up(first: Vector, second: Vector, scale: Vector, offset: float) -> Vector:
    """Both times `scale` plus `offset`, rounded."""
    offset += _ROUNDER
    return _joined(multiply_add(first, scale, offset), multiply_add(second, scale, offset))


@inlined
def multiply_add_pairs(a: Vector, b: Vector, sums: Vector) -> Vector:
    return _add_integers(_dot_pairs(a, b), sums)
