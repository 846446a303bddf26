"""Sixteen single-precision numbers, or eight doubles, as one Numba value, which LLVM fits to the vector registers.

On matrices as small as a net's or a GP's cliques, BLAS spends half its time packing them, and Numba's own vectoriser
cannot keep a tile of sums in registers. Nothing here checks bounds. Numba does not notice a change in another file:
after editing this one, delete the `__pycache__` folders.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_jitable, register_model

from .arrays import Array

SINGLES, DOUBLES = 16, 8


class Lanes(types.Type):
    def __init__(self, element: types.Float, vector: ir.VectorType) -> None:
        super().__init__(f"bayes_zoo_lanes_{element}")
        self.element, self.vector = element, vector


register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))
LANES_OF = {
    types.float32: Lanes(types.float32, ir.VectorType(ir.FloatType(), SINGLES)),
    types.float64: Lanes(types.float64, ir.VectorType(ir.DoubleType(), DOUBLES)),
}


def _vector(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """`value` itself or, if it is a scalar, a copy of it in each lane."""
    if kind == lanes:
        return value
    scalar = context.cast(builder, value, kind, lanes.element)
    first = builder.insert_element(lanes.vector(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes.vector.count)(None))


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    assert kind.layout == "C"
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), LANES_OF[kind.dtype].vector.as_pointer())


def _builtin(builder: Any, name: str, lanes: Lanes, result: Any, *args: Any, **flags: Any) -> Any:
    """Call one of LLVM's own functions of a vector."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    name = f"llvm.{name}.v{lanes.vector.count}f{lanes.element.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args, **flags)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    lanes = LANES_OF[value]
    return lanes(value), lambda context, builder, _, args: _vector(context, builder, args[0], value, lanes)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    lanes = LANES_OF[array.dtype]

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4, typ=lanes.vector)

    return lanes(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=4)

    return types.void(array, types.intp, LANES_OF[array.dtype]), emit


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        scalar = lanes.vector.element
        return _builtin(builder, "vector.reduce.fadd", lanes, scalar, scalar(-0.0), args[0], fastmath=("reassoc",))

    return lanes.element(lanes), emit


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    return lanes(lanes), lambda context, builder, _, args: _builtin(builder, "sqrt", lanes, lanes.vector, args[0])


@intrinsic
def _low_bits_as_exponent(_: Any, doubles: Any) -> Any:
    """2ᵏ, for the whole number k that stands in the low bits of each double."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        whole = ir.VectorType(ir.IntType(64), DOUBLES)
        biased = builder.add(builder.bitcast(args[0], whole), whole([1023] * DOUBLES))
        return builder.bitcast(builder.shl(biased, whole([52] * DOUBLES)), doubles.vector)

    return doubles(doubles), emit


def _elementwise(instruction: Callable[[Any, Any, Any], Any]) -> Any:
    """A function of two vectors, or of a vector and a scalar."""

    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        lanes = a if isinstance(a, Lanes) else b

        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            first, second = (_vector(context, builder, *each, lanes) for each in zip(args, (a, b), strict=True))
            return instruction(builder, first, second)

        return lanes(a, b), emit

    return apply


def _operator(function: Any, instruction: Callable[[Any, Any, Any], Any]) -> None:
    apply = _elementwise(instruction)
    overload(function)(lambda a, b: (lambda a, b: apply(a, b)) if Lanes in (type(a), type(b)) else None)


least = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
most = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))
exceeds = _elementwise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), a.type))
_operator(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=("contract",)))
_operator(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=("contract",)))
_operator(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=("contract",)))
_operator(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))

_TAYLOR = tuple(1 / math.factorial(k) for k in range(14))
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which then stands in the low bits
_LN2_HIGH, _LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10


@register_jitable
def exp(x: Any) -> Any:
    """Of doubles within ±700, as 2ᵏ·exp(r) with |r| ≤ ½ log 2, to within two units in the last place."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    k = rounded - _ROUNDER
    r, c = x - k * _LN2_HIGH - k * _LN2_LOW, _TAYLOR
    s = r * r  # Two series, which the processor works on side by side. Numba would not unroll a loop over the terms.
    even = c[0] + s * (c[2] + s * (c[4] + s * (c[6] + s * (c[8] + s * (c[10] + s * c[12])))))
    odd = c[1] + s * (c[3] + s * (c[5] + s * (c[7] + s * (c[9] + s * (c[11] + s * c[13])))))
    return (even + odd * r) * _low_bits_as_exponent(rounded)


@register_jitable
def aligned(vectors: int) -> Array:
    """Doubles, all zero, that start on a cache line, so that no vector lies across two."""
    spare = np.zeros((vectors + 1) * DOUBLES)
    return spare[-(spare.ctypes.data // 8) % DOUBLES :][: vectors * DOUBLES]
