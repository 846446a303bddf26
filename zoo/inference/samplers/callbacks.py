"""A model's gradient as the C function that nutpie calls from its own threads.

    int callback(size, double *x, double *slope, double *value, void *table)

It returns 0, or a positive number to reject x, or a negative one to stop. Numba would take seconds to compile such a
wrapper around a whole graph. So this one is a few instructions of LLVM, which call the gradient's machine code by its
address, and there is nothing more to compile or to cache.
"""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from uuid import uuid4

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target

from zoo.models import Array

from .density import Density, Function

ACCEPT, REJECT, STOP = 0, 1, -1
# The table starts with counts of calls and of errors. Threads would slow each other if they added to the same cache
# line, so there are many lines, and a thread picks one by where its stack is. Then come the arrays.
LINES, LINE, CALLS, ERRORS = 61, 16, 0, 1
ARRAYS = LINES * LINE
OWNER, DATA, SHAPE = 0, 4, 5  # places among an array's `_words`
C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t, *[ctypes.c_void_p] * 4)


@dataclass(frozen=True, eq=False)
class Code:
    """A C function."""

    address: int
    owner: object  # of its memory


@dataclass(frozen=True, eq=False)
class Callback:
    code: Code
    table: Array  # its last argument
    parallel: bool  # whether threads can run it side by side
    raised: list[BaseException]  # what made it stop
    arrays: Sequence[Array] = ()  # that the table points to

    @property
    def calls(self) -> int:
        return int(self.table[CALLS:ARRAYS:LINE].sum())

    @property
    def errors(self) -> int:
        """The calls at which compiled code raised, as on a matrix that is not finite. Those points are rejected."""
        return int(self.table[ERRORS:ARRAYS:LINE].sum())


def callback(density: Density) -> Callback:
    """In machine code alone, unless some operation of the model runs in Python or its data are not plain arrays."""
    function, graph = density.function("gradient"), density.logp.graph
    arrays = [density.centre, *density.logp.arguments]
    if graph.gradient.in_python or not all(isinstance(array, np.ndarray) for array in arrays):
        return _in_python(function)
    table = np.array([0] * ARRAYS + [word for array in arrays for word in _words(array)], dtype=np.intp)
    code = _machine_code(graph.gradient.function, tuple(map(typeof, arrays)))
    return Callback(code, table, True, [], arrays)


def _in_python(gradient: Function) -> Callback:
    table, raised = np.zeros(ARRAYS, dtype=np.intp), list[BaseException]()

    def call(size: int, x: int, slope: int, value: int, _: int) -> int:
        table[CALLS] += 1
        try:
            _at(value, 1)[:], _at(slope, size)[:] = gradient(_at(x, size).copy())
        except BaseException as error:
            raised.append(error)
            return STOP
        return ACCEPT if np.isfinite(_at(value, 1)[0]) else REJECT

    function = C_FUNCTION(call)
    return Callback(Code(ctypes.cast(function, ctypes.c_void_p).value or 0, function), table, False, raised)


def _at(address: int, size: int) -> Array:
    return np.frombuffer((ctypes.c_double * size).from_address(address))


def _words(array: Array) -> Sequence[int]:
    """An array as Numba lays it out. It has no owner, so threads need not share a count of references to it."""
    return [0, 0, array.size, array.itemsize, array.ctypes.data, *array.shape, *array.strides]


@lru_cache(maxsize=64)
def _machine_code(gradient: Dispatcher, array_types: tuple[types.Type, ...]) -> Code:
    """The callback, for arguments of these types."""
    overloads = gradient.overloads  # where PyTensor can cache a function, it takes them as *args
    compiled = overloads.get(array_types) or overloads[(types.Tuple(array_types),)]
    word, double, code = cgutils.intp_t, ir.DoubleType(), cgutils.int32_t
    signature = ir.FunctionType(code, [word, *[double.as_pointer()] * 3, word.as_pointer()])
    builder = _begun(signature)
    size, x, slope, value, table = builder.function.args

    def count(place: int) -> None:
        line = builder.urem(builder.lshr(builder.ptrtoint(result, word), word(20)), word(LINES))
        counter = builder.gep(table, [builder.add(builder.mul(line, word(LINE)), word(place))])
        builder.atomic_rmw("add", counter, word(1), "monotonic")

    def pointer(words: ir.Value, place: int, to: ir.Type) -> ir.Value:
        return builder.bitcast(builder.gep(words, [word(place)]), to.as_pointer())

    # Numba's functions take room for their result and for an error, and then each word of each array.
    kind = compiled.target_context.call_conv.get_function_type(compiled.signature.return_type, compiled.signature.args)
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    result, error = (builder.alloca(room.pointee) for room in kind.args[:2])
    arguments = [builder.load(pointer(table, ARRAYS + k, each)) for k, each in enumerate(kind.args[2:])]
    arguments[DATA] = x
    count(CALLS)
    status = builder.call(builder.inttoptr(word(address), kind.as_pointer()), [result, error, *arguments])
    with builder.if_then(builder.icmp_signed("!=", status, code(0)), likely=False):
        count(ERRORS)
        builder.ret(code(REJECT))

    # The result is two arrays, a number and a vector, which are copied out and then freed.
    words = builder.bitcast(result, word.as_pointer())
    logp, slopes = (builder.load(pointer(words, start + DATA, x.type)) for start in (0, SHAPE))
    stride = builder.load(pointer(words, 2 * SHAPE + 1, word))
    builder.store(builder.load(logp), value)
    with builder.if_else(builder.icmp_signed("==", stride, word(8))) as (contiguous, strided):
        with contiguous:
            cgutils.raw_memcpy(builder, slope, slopes, size, 8)
        with strided, cgutils.for_range(builder, size) as loop:
            element = builder.load(cgutils.pointer_add(builder, slopes, builder.mul(loop.index, stride)))
            builder.store(element, builder.gep(slope, [loop.index]))
    release = ir.Function(builder.module, ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t]), "NRT_decref")
    for start in 0, SHAPE:
        builder.call(release, [builder.load(pointer(words, start + OWNER, cgutils.voidptr_t))])
    # nutpie sees a slope that is not finite for itself, in the energy. Only a finite number less itself is 0.
    finite = builder.fcmp_ordered("==", builder.fsub(builder.load(value), builder.load(value)), double(0))
    builder.ret(builder.select(finite, code(ACCEPT), code(REJECT)))
    return _finished(builder)


@cache
def recorder() -> Code:
    """int record(size, size, double *x, double *draw, void *), which copies x: nutpie's way to ask what to keep."""
    builder = _begun(ir.FunctionType(cgutils.int32_t, [cgutils.intp_t] * 2 + [cgutils.voidptr_t] * 3))
    size, _, x, draw, _ = builder.function.args
    cgutils.raw_memcpy(builder, draw, x, size, 8)
    builder.ret(cgutils.int32_t(0))
    return _finished(builder)


def _begun(signature: ir.FunctionType) -> ir.IRBuilder:
    module = cpu_target.target_context.create_module("callback")
    return ir.IRBuilder(ir.Function(module, signature, f"zoo_callback_{uuid4().hex}").append_basic_block())


@global_compiler_lock
def _finished(builder: ir.IRBuilder) -> Code:
    library = cpu_target.target_context.codegen().create_library("callback")
    library.add_ir_module(builder.module)
    library.finalize()
    return Code(library.get_pointer_to_function(builder.function.name), library)
