"""Any family's PyMC likelihood and its gradient, as machine code that back-propagation can call.

`gradient.py` has the default noise written out by hand. Every other likelihood comes from here, at the price of a few
seconds of compiling.
"""

from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from ...core.lazy import pm, pt
from ...neural_net import LARGEST_LOG_NOISE
from ...parts.families.choice import FAMILIES

# What is passed each way, beside a table with a row for each observation.
CENTRE, UNIT, FLOOR, NOISE_UNIT, DISPERSION, SLOPE = range(6)
F, G, Y = range(3)  # its first columns: the net's two outputs, in whose place their derivatives come back, and y


@cache
def compiled_likelihood(family_name: str, extras: tuple[str, ...]) -> CFunc:
    """A function of (table, rows, numbers) that returns the log-likelihood. The table's last columns are `extras`."""
    family, table, numbers, width = FAMILIES[family_name], pt.matrix(), pt.vector(), Y + 1 + len(extras)
    f, g, y, dispersion = table[:, F], table[:, G], table[:, Y], numbers[DISPERSION]
    rows = {name: table[:, Y + 1 + k] for k, name in enumerate(extras)}
    level = numbers[NOISE_UNIT] * pt.exp(pt.minimum(g, LARGEST_LOG_NOISE))
    h = {"sigma": pt.sqrt(numbers[FLOOR] ** 2 + level**2), "df": dispersion, "shape": dispersion}
    distribution, arguments = family.distribution(numbers[CENTRE] + numbers[UNIT] * f + rows.get("offset", 0), h, rows)
    each = pm.logp(distribution.dist(**arguments), y)
    total = (each * rows["weights"] if family.weights_count and "weights" in rows else each).sum()
    slopes = pt.grad(total, [f, g, dispersion], disconnected_inputs="ignore")
    evaluate = pm.compile([table, numbers], [total, *slopes], mode="NUMBA").vm.jit_fn
    pointer = numba.types.CPointer(numba.float64)

    @numba.cfunc(numba.float64(pointer, numba.int64, pointer))
    def likelihood(first_row: Any, count: int, first_number: Any) -> float:
        block, shared = numba.carray(first_row, (count, width)), numba.carray(first_number, SLOPE + 1)
        value, by_f, by_g, by_dispersion = evaluate(block, shared)
        for n in range(count):
            block[n, F], block[n, G] = by_f[n], by_g[n]
        shared[SLOPE] += by_dispersion.item()
        return value.item()

    return likelihood


@intrinsic
def call(_: Any, address: Any, table: Any, numbers: Any) -> Any:
    """The likelihood at this address. Passed as a number, it does not stop its caller from being cached on disk."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        block, shared = (context.make_array(kind)(context, builder, x) for kind, x in zip(kinds, args[1:], strict=True))
        values = block.data, builder.extract_value(block.shape, 0), shared.data
        signature = ir.FunctionType(ir.DoubleType(), [value.type for value in values])
        return builder.call(builder.inttoptr(args[0], signature.as_pointer()), values)

    kinds = table, numbers
    assert all(kind.layout == "C" and kind.dtype == numba.float64 for kind in kinds)
    return numba.float64(numba.int64, *kinds), emit
