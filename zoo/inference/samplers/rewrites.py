"""Faster forms of a graph's arithmetic.

Numba's fastmath would find most of this, but under it a fresh compile and one from the disk cache round differently.
These fix the order of the operations, so a seed repeats.
"""

import math

import pytensor.tensor as pt
from pytensor.compile import get_mode
from pytensor.graph import Apply, FunctionGraph, Variable, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.graph.traversal import toposort
from pytensor.tensor.math import Dot, Sum

SMALL_PRODUCT = 64  # multiplications, which take less time than a call to BLAS
LONG_SUM, LANES = 512, 32


def without_division(outputs: list[Variable], fixed: list[Variable]) -> list[Variable]:
    """x / data becomes x · (1 / data), whose slow half is then done once."""
    divisors, new = set(fixed), dict[Variable, Variable]()
    for node in toposort(outputs, blockers=fixed):
        inputs = [new.get(x, x) for x in node.inputs]
        if node.op == pt.true_div and inputs[1] in divisors and node.outputs[0].dtype == "float64":
            new[node.outputs[0]] = inputs[0] * (1 / inputs[1].astype("float64"))
        elif any(x in new for x in node.inputs):
            new.update(zip(node.outputs, node.clone_with_new_inputs(inputs).outputs, strict=True))
    return [new.get(x, x) for x in outputs]


@node_rewriter([Dot])
def _small_product(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """A small matrix product as a loop."""
    left, right = node.inputs
    sizes = (*left.type.shape, right.type.shape[1])
    if None in sizes or math.prod(sizes) > SMALL_PRODUCT or node.outputs[0].dtype != "float64":
        return None
    return [(left.dimshuffle(0, 1, "x") * right.dimshuffle("x", 0, 1)).sum(axis=1)]


@node_rewriter([Sum])
def _long_sum(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """A long vector's sum as several running totals, which the processor adds side by side."""
    (x,) = node.inputs
    if x.ndim != 1 or node.outputs[0].ndim or x.dtype != "float64" or (x.type.shape[0] or 0) < LONG_SUM:
        return None
    rows = x.type.shape[0] // LANES
    return [x[: rows * LANES].reshape((rows, LANES)).sum(axis=0).sum() + x[rows * LANES :].sum()]


@node_rewriter([pt.clip])
def _clip_as_extremes(graph: FunctionGraph, node: Apply) -> list[Variable]:
    """Run by NumPy, PyTensor's `clip` calls Python for each element. Every distance in `pm.gp` passes through one."""
    x, low, high = node.inputs
    return [pt.maximum(pt.minimum(x, high), low)]


FAST_NUMPY = get_mode("FAST_COMPILE").register((dfs_rewriter(_clip_as_extremes), 48))
# After PyTensor has simplified the graph, which would undo these, and before it fuses the loops.
FAST_NUMBA = get_mode("NUMBA").register((dfs_rewriter(_small_product, _long_sum), 48))
