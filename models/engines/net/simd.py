"""Sixteen single-precision numbers as one Numba value, which LLVM fits to the processor's vector registers.

On matrices as small as a net's, BLAS spends half its time packing them, and Numba's own vectoriser cannot keep
a tile of sums in registers. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
VECTOR = ir.VectorType(ir.FloatType(), LANES)


class Lanes(types.Type):
    pass


lanes = Lanes("bayes_zoo_lanes")
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def _vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """`value` itself or, if it is a scalar, a copy of it in each lane."""
    if kind == lanes:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(VECTOR(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    assert kind.dtype == types.float32 and kind.layout == "C"
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), VECTOR.as_pointer())


@intrinsic
def splat(_: Any, value: Any) -> Any:
    return lanes(value), lambda context, builder, _, args: _vector(context, builder, args[0], value)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4, typ=VECTOR)

    return lanes(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=4)

    return types.void(array, types.intp, lanes), emit


@intrinsic
def total(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        signature = ir.FunctionType(ir.FloatType(), [ir.FloatType(), VECTOR])
        add = cgutils.get_or_insert_function(builder.module, signature, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(add, [ir.FloatType()(-0.0), args[0]], fastmath=("reassoc",))

    return types.float32(lanes), emit


def _elementwise(instruction: Callable[[Any, Any, Any], Any]) -> Any:
    """A function of two vectors, or of a vector and a scalar."""

    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return instruction(builder, _vector(context, builder, args[0], a), _vector(context, builder, args[1], b))

        return lanes(a, b), emit

    return apply


def _operator(function: Any, instruction: Callable[[Any, Any, Any], Any]) -> None:
    apply = _elementwise(instruction)
    overload(function)(lambda a, b: (lambda a, b: apply(a, b)) if lanes in (a, b) else None)


least = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
most = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))
exceeds = _elementwise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), VECTOR))
_operator(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=("contract",)))
_operator(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=("contract",)))
_operator(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=("contract",)))
_operator(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
