"""PyTensor graphs, compiled once for each structure and then serving any numbers.

Compiling costs more than sampling a small model. So whatever a graph computes from data and constants alone is cut
off and passed in as an argument. Models that differ only in their numbers then share their machine code, in memory and
in PyTensor's cache on disk, and a sampler does not repeat that work at every step.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import compile, rewrite_pregrad
from pytensor.compile import Mode, SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Variable, clone_replace, vectorize_graph
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import toposort

from zoo.models import Array

type Shapes = tuple[tuple[int, ...], ...]
type Compiled = Callable[..., Sequence[Array]]


@dataclass(frozen=True, eq=False)
class Graph:
    """`outputs` as a function of `variables`, which are laid end to end in one vector x, and of `arguments`."""

    variables: list[Variable]
    shapes: Shapes
    arguments: list[Variable]
    outputs: list[Variable]

    def matches(self, other: "Graph") -> bool:
        ours, theirs = ([*graph.variables, *graph.arguments] for graph in (self, other))
        if self.shapes != other.shapes or [x.type for x in ours] != [x.type for x in theirs]:
            return False
        return len(self.outputs) == len(other.outputs) and equal_computations(self.outputs, other.outputs, ours, theirs)

    def flattened(self, outputs: list[Variable]) -> tuple[Variable, list[Variable]]:
        """The vector x, and `outputs` in terms of it."""
        ends = np.cumsum([0, *map(math.prod, self.shapes)]).tolist()
        x = pt.vector(shape=(ends[-1],))
        parts = [x[a:b].reshape(shape) for a, b, shape in zip(ends[:-1], ends[1:], self.shapes, strict=True)]
        swap = {variable: part.astype(variable.dtype) for variable, part in zip(self.variables, parts, strict=True)}
        return x, clone_replace(outputs, swap)

    def _jit(self, outputs: list[Variable]) -> Compiled:
        x, outputs = self.flattened(outputs)
        return compile([x, *self.arguments], outputs, mode="NUMBA", on_unused_input="ignore").vm.jit_fn

    @cached_property
    def value(self) -> Compiled:
        """(x, *arguments) → the outputs"""
        return self._jit(self.outputs)

    @cached_property
    def gradient(self) -> Compiled:
        """(x, *arguments) → (the only output, its gradient)"""
        output = rewrite_pregrad(clone_replace(self.outputs[0]))  # rewriting works in place
        with needing_gradient():
            slopes = pt.grad(output, self.variables, disconnected_inputs="ignore")
        return self._jit([output, pt.concatenate([slope.ravel() for slope in slopes])])

    @cached_property
    def unlocked_gradient(self) -> Compiled:
        """The same, releasing the interpreter's lock."""
        gradient = self.gradient
        return numba.njit(nogil=True)(lambda *arguments: gradient(*arguments))

    @cached_property
    def batched(self) -> Compiled:
        """(a stack of x, *arguments) → a stack of each output. NumPy runs it, so there is nothing to compile."""
        x, outputs = self.flattened(self.outputs)
        stack = pt.matrix(shape=(None, *x.type.shape))
        outputs = [
            batch if batch.ndim > one.ndim else pt.repeat(batch[None], stack.shape[0], axis=0)
            for one, batch in zip(outputs, vectorize_graph(outputs, {x: stack}), strict=True)
        ]
        return pytensor.function([stack, *self.arguments], outputs, mode="FAST_COMPILE", on_unused_input="ignore")


_known: deque[Graph] = deque(maxlen=64)


@dataclass(frozen=True, eq=False)
class Bound:
    """A shared graph, with one model's arguments."""

    graph: Graph
    arguments: list[Array]


class Expression:
    """`outputs` of one model, parted into a graph of `variables` and the arguments that its data give."""

    def __init__(self, variables: list[Variable], outputs: list[Variable]) -> None:
        fixed = _fixed_parts(variables, outputs)
        self._variables, self._arguments = variables, [part.type() for part in fixed]
        self._outputs = clone_replace(outputs, dict(zip(fixed, self._arguments, strict=True)))
        self._evaluate = pytensor.function([], fixed, mode=Mode("py", None), accept_inplace=True)
        self._graphs: dict[Shapes, Graph] = {}

    def bound(self, shapes: Shapes) -> Bound:
        """On the data as they now stand."""
        if shapes not in self._graphs:
            new = Graph(self._variables, shapes, self._arguments, self._outputs)
            self._graphs[shapes] = next((known for known in list(_known) if known.matches(new)), new)
            if self._graphs[shapes] is new:
                _known.appendleft(new)
        with np.errstate(all="ignore"):
            return Bound(self._graphs[shapes], [np.array(x, order="C") for x in self._evaluate()])


def _fixed_parts(variables: list[Variable], outputs: list[Variable]) -> list[Variable]:
    """The largest parts of the graph that depend on data, and on no variable."""
    varying, from_data, parts = set(variables), set[Variable](), dict[Variable, None]()

    def is_data(x: Variable) -> bool:
        if isinstance(x, pt.TensorConstant) and x.dtype.startswith("float"):
            # Numbers such as 0, 1 and ½ stay, since PyTensor simplifies and stabilises the formulas that hold them.
            return x.data.size != 1 or bool(2 * x.data != np.round(2 * x.data))
        return isinstance(x, SharedVariable) or x in from_data

    for node in toposort(outputs):
        if varying.intersection(node.inputs):
            varying.update(node.outputs)
            parts |= dict.fromkeys(filter(is_data, node.inputs))
        elif any(map(is_data, node.inputs)):
            from_data.update(node.outputs)
    return list(parts | dict.fromkeys(filter(is_data, outputs)))


@contextmanager
def needing_gradient() -> Iterator[None]:
    try:
        yield
    except (NotImplementedError, NullTypeGradError):
        raise ValueError("this sampler needs a gradient, and the model has none; use slice") from None
