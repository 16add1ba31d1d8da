"""Several floats as one Numba value, which LLVM maps to the processor's vector registers.

Explicit vectors keep sums in registers without `fastmath`, so NaN and infinity still propagate.
Nothing here checks bounds: callers pad their arrays to whole vectors.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from retain.engines.fused.compiling import LANES, inlined

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)

Vector = Any


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of `array[row, column]`, given as the first three arguments."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    index = [context.cast(builder, arguments[n], signature.args[n], types.intp) for n in (1, 2)]
    return cgutils.get_item_pointer(context, builder, kind, array, index)


def _vector_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """A vector's numbers are adjacent, so the column's stride need not be looked up."""
    array, row, column = arguments[:3]
    start = _address(context, builder, signature, (array, row, column.type(0)))
    return builder.bitcast(builder.gep(start, [column]), _FLOATS.as_pointer())


def _repeat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _operation(build: Callable[..., Any]) -> Any:
    """An intrinsic of two vectors. A number among the arguments fills every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return build(builder, *_as_vectors(context, builder, signature, arguments))

    return intrinsic(lambda _, a, b: (_vector(a, b), generate))


def _as_vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    return [
        value
        if kind == _vector
        else _repeat(builder, context.cast(builder, value, kind, types.float32))
        for value, kind in zip(arguments, signature.args, strict=True)
    ]


@intrinsic
def _load(_: Any, array: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_vector_address(context, builder, signature, arguments), align=4)

    return _vector(array, row, column), generate


@intrinsic
def _store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _vector_address(context, builder, signature, arguments)
        builder.store(arguments[3], address, align=4)

    return types.void(array, row, column, vector), generate


@intrinsic
def _spread(_: Any, array: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, builder.load(_address(context, builder, signature, arguments)))

    return _vector(array, row, column), generate


@intrinsic
def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(fused, _as_vectors(context, builder, signature, arguments))

    return _vector(a, b, c), generate


@intrinsic
def _total(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, lanes = arguments[0], LANES
        while lanes := lanes // 2:
            half = ir.VectorType(ir.IntType(32), lanes)
            low, high = (half(list(range(first, first + lanes))) for first in (0, lanes))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, h) for h in (low, high)))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(vector), generate


def _scale(builder: Any, vector: Any, biased: Any) -> Any:
    shift = builder.shl(builder.bitcast(biased, _INTEGERS), _INTEGERS([23] * LANES))
    return builder.fmul(vector, builder.bitcast(shift, _FLOATS))


def _choose(comparison: str) -> Any:
    return _operation(lambda build, a, b: build.select(build.fcmp_ordered(comparison, a, b), b, a))


load: Any = _load  # (array, row, column): the vector that starts there
store: Any = _store  # (array, row, column, vector)
spread: Any = _spread  # (array, row, column): that number in every lane
multiply_add: Any = _multiply_add  # (a, b, c): a·b + c
total: Any = _total  # (vector): the sum of its lanes
at_least, at_most = _choose("<"), _choose(">")  # (vector, bound); NaN stays NaN
times_power_of_two = _operation(_scale)  # (vector, floats whose lowest bits hold 127 + the power)
where_positive = _operation(  # (vector, condition): 0 in the other lanes
    lambda build, a, b: build.select(build.fcmp_ordered(">", b, _FLOATS(None)), a, _FLOATS(None))
)
_first = _operation(lambda _, a, b: a)


@inlined
def zeros() -> Vector:
    return _first(0.0, 0.0)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    apply = _operation(lambda builder, a, b: getattr(builder, instruction)(a, b))
    overload(symbol, jit_options={"forceinline": True})(
        lambda a, b: (lambda a, b: apply(a, b)) if _vector in (a, b) else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
