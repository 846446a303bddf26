"""PyTensor graphs, compiled once for each structure and then serving any numbers.

Compiling costs more than sampling a small model. So whatever a graph computes from data and constants alone is cut
off and passed in as an argument. Models that differ only in their numbers then share their machine code, in memory and
in PyTensor's cache on disk, and a sampler does not repeat that work at every step.
"""

import math
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytensor
import pytensor.tensor as pt
from numba.core.dispatcher import Dispatcher
from pymc.pytensorf import compile, find_rng_nodes, reseed_rngs, rewrite_pregrad
from pytensor.compile import Mode, SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Variable, clone_replace, rewrite_graph, vectorize_graph
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scalar import ScalarType
from pytensor.tensor.basic import Nonzero
from pytensor.tensor.extra_ops import Unique
from pytensor.tensor.subtensor import AdvancedSubtensor
from pytensor.xtensor.type import XTensorType, as_xtensor
from scipy import sparse

from zoo.models import Array

from .rewrites import FAST_NUMBA, FAST_NUMPY, without_division

type Shapes = tuple[tuple[int, ...], ...]
type Compiled = Callable[..., Sequence[Array]]


@dataclass(frozen=True, eq=False)
class Jitted:
    """A graph in Numba, which compiles it at its first call."""

    function: Dispatcher
    in_python: bool  # whether it calls back into Python, for an operation that Numba lacks


@dataclass(frozen=True, eq=False)
class Graph:
    """`outputs` as a function of `variables`, which are laid end to end in one vector x, and of `arguments`."""

    variables: list[Variable]
    shapes: Shapes
    arguments: list[Variable]
    outputs: list[Variable]

    def matches(self, other: "Graph") -> bool:
        """Whether both compute the same, so that one's machine code serves the other."""
        ours, theirs = ([*graph.variables, *graph.arguments] for graph in (self, other))
        if self.shapes != other.shapes or [x.type for x in ours] != [x.type for x in theirs]:
            return False
        return len(self.outputs) == len(other.outputs) and equal_computations(self.outputs, other.outputs, ours, theirs)

    @cached_property
    def random(self) -> bool:
        """Whether it draws random numbers, as a simulator's likelihood does."""
        return bool(find_rng_nodes(self.outputs))

    def flattened(self, outputs: list[Variable]) -> tuple[Variable, list[Variable]]:
        """The vector x, and `outputs` in terms of it."""
        ends = np.cumsum([0, *map(math.prod, self.shapes)]).tolist()
        x = pt.vector(dtype="float64", shape=(ends[-1],))
        parts = [x[a:b].reshape(shape) for a, b, shape in zip(ends[:-1], ends[1:], self.shapes, strict=True)]
        swap = {variable: part.astype(variable.dtype) for variable, part in zip(self.variables, parts, strict=True)}
        return x, clone_replace(outputs, swap)

    def _jit(self, outputs: list[Variable]) -> Jitted:
        x, outputs = self.flattened(outputs)
        with warnings.catch_warnings(record=True, action="always") as said:
            function = compile([x, *self.arguments], outputs, mode=FAST_NUMBA, on_unused_input="ignore")
        return Jitted(function.vm.jit_fn, any("object mode" in str(warning.message) for warning in said))

    @cached_property
    def value(self) -> Jitted:
        """(x, *arguments) → the outputs"""
        return self._jit(self.outputs)

    @cached_property
    def gradient(self) -> Jitted:
        """(x, *arguments) → (the only output, its gradient). The gradient is 0 for a discrete variable."""
        output = rewrite_pregrad(clone_replace(self.outputs[0]))  # rewriting works in place
        continuous = [x for x in self.variables if x.dtype.startswith("float")]
        with needing_gradient():
            found = dict(zip(continuous, pt.grad(output, continuous, disconnected_inputs="ignore"), strict=True))
        slopes = [found[x] if x in found else pt.zeros(x.shape) for x in self.variables]
        return self._jit([output.astype(float), pt.concatenate([slope.ravel() for slope in slopes]).astype(float)])

    @cached_property
    def _vectorised(self) -> Compiled | None:
        """(a stack of x, *arguments) → a stack of each output. NumPy runs it, so there is nothing to compile.

        None if the graph is random, or if the shape of some step depends on the values, as after a mask.
        """
        x, outputs = self.flattened(self.outputs)
        if self.random or _selects([x], outputs):
            return None
        stack = pt.matrix(dtype="float64", shape=(None, *x.type.shape))
        outputs = [
            batch if batch.ndim > one.ndim else pt.repeat(batch[None], stack.shape[0], axis=0)
            for one, batch in zip(outputs, vectorize_graph(outputs, {x: stack}), strict=True)
        ]
        # Borrowed: a variable that is only a part of x comes back as a view, since the draws can be large.
        inputs = [pytensor.In(stack, borrow=True), *self.arguments]
        views = [pytensor.Out(output, borrow=True) for output in outputs]
        function = pytensor.function(inputs, views, mode=FAST_NUMPY, on_unused_input="ignore")
        function.vm.allow_gc = True  # whatever the user's setting, or a later call could write over these outputs
        return function

    @cached_property
    def _interpreted(self) -> Compiled:
        """(x, *arguments) → the outputs, also by NumPy, with fresh random numbers at each call."""
        x, outputs = self.flattened(self.outputs)
        return compile([x, *self.arguments], outputs, mode="FAST_COMPILE", on_unused_input="ignore")

    def batched(self, stack: Array, *arguments: Array, seed: int = 0) -> Sequence[Array]:
        """Each output at each row of `stack`: all at once where that works, and otherwise a row at a time."""
        with suppress(Exception):  # PyTensor cannot batch every operation. A fault of the model's own comes up below.
            if self._vectorised is not None:
                return self._vectorised(stack, *arguments)
        function = self._interpreted
        reseed_rngs(find_rng_nodes(self.outputs), seed)
        return [np.stack(values) for values in zip(*(function(x, *arguments) for x in stack), strict=True)]


_known: deque[Graph] = deque(maxlen=64)


@dataclass(frozen=True, eq=False)
class Bound:
    """A shared graph, with one model's arguments."""

    graph: Graph
    arguments: list[Array]


class Expression:
    """`outputs` of one model, parted into a graph of `variables` and the arguments that its data give."""

    def __init__(self, variables: list[Variable], outputs: list[Variable]) -> None:
        variables, outputs = _without_dims(variables, outputs)
        outputs = without_division(outputs, _fixed_parts(variables, outputs))
        fixed = _fixed_parts(variables, outputs)
        # Every argument is an array. One that stood in for a bare scalar would be unwrapped at each turn of a loop.
        bare = [isinstance(part.type, ScalarType) for part in fixed]
        arguments = [pt.scalar(dtype=x.dtype) if is_bare else x.type() for x, is_bare in zip(fixed, bare, strict=True)]
        parts = [pt.scalar_from_tensor(x) if is_bare else x for x, is_bare in zip(arguments, bare, strict=True)]
        self._variables, self._arguments = variables, arguments
        self._outputs = clone_replace(outputs, dict(zip(fixed, parts, strict=True)))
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
            values = [x.copy() if sparse.issparse(x) else np.array(x, order="C") for x in self._evaluate()]
        return Bound(self._graphs[shapes], values)


def _without_dims(variables: list[Variable], outputs: list[Variable]) -> tuple[list[Variable], list[Variable]]:
    """The same graph in plain tensors, where `pymc.dims` wrote it in ones with named axes."""
    if not any(isinstance(x.type, XTensorType) for x in ancestors([*variables, *outputs])):
        return variables, outputs
    plain = {x: pt.tensor(dtype=x.dtype, shape=x.type.shape) for x in variables if isinstance(x.type, XTensorType)}
    outputs = [x.values if isinstance(x.type, XTensorType) else x for x in outputs]
    outputs = clone_replace(outputs, {x: as_xtensor(tensor, dims=x.dims) for x, tensor in plain.items()})
    return [plain.get(x, x) for x in variables], rewrite_graph(outputs, include=("lower_xtensor",))


def _fixed_parts(variables: list[Variable], outputs: list[Variable]) -> list[Variable]:
    """The largest parts of the graph that depend on data, and on no variable or random number."""
    varying = {*variables, *find_rng_nodes(outputs)}
    from_data, parts = set[Variable](), dict[Variable, None]()

    def is_data(x: Variable) -> bool:
        if isinstance(x, pt.TensorConstant) and x.dtype.startswith("float"):
            # Numbers such as 0, 1 and ½ stay, since PyTensor simplifies and stabilises the formulas that hold them.
            return x.data.size != 1 or bool(2 * x.data != np.round(2 * x.data))
        return (isinstance(x, SharedVariable) and x not in varying) or x in from_data

    for node in toposort(outputs):
        if varying.intersection(node.inputs):
            varying.update(node.outputs)
            parts |= dict.fromkeys(filter(is_data, node.inputs))
        elif any(map(is_data, node.inputs)):
            from_data.update(node.outputs)
    return list(parts | dict.fromkeys(filter(is_data, outputs)))


def _selects(variables: list[Variable], outputs: list[Variable]) -> bool:
    """Whether some step keeps a number of elements that depends on the variables."""
    varying = set(variables)
    for node in toposort(outputs):
        if inputs := varying.intersection(node.inputs):
            varying.update(node.outputs)
            masked = isinstance(node.op, AdvancedSubtensor) and any(x.dtype == "bool" for x in inputs)
            if masked or isinstance(node.op, Nonzero | Unique):
                return True
    return False


class NoGradient(ValueError):
    """Some operation in a model has no derivative."""


@contextmanager
def needing_gradient() -> Iterator[None]:
    """Turns PyTensor's several ways of saying that there is no gradient into `NoGradient`."""
    try:
        yield
    except (NotImplementedError, NullTypeGradError):
        raise NoGradient("this sampler needs a gradient, and the model has none; use slice") from None
