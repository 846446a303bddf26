"""A PyMC model as functions of one unconstrained vector, compiled once for each graph and then serving any data."""

import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from zoo.models import Array, Draws, Progress, chunks, in_chains

OFFSET = 1e6  # times the target's range
STARTS = 20  # tries at a starting point with a finite density

type Function = Callable[[Array], tuple[Array, ...]]


@dataclass(frozen=True, eq=False)
class Graph:
    """A model's log density and recorded variables, as functions of its unconstrained values and its data."""

    values: list[Any]
    shapes: list[tuple[int, ...]]
    data: list[Any]
    logp: Any
    recorded: list[Any]

    def matches(self, other: "Graph") -> bool:
        from pytensor.graph.basic import equal_computations

        ours, theirs = ([*graph.values, *graph.data] for graph in (self, other))
        if self.shapes != other.shapes or [x.type for x in ours] != [x.type for x in theirs]:
            return False
        outputs = [[graph.logp, *graph.recorded] for graph in (self, other)]
        return len(self.recorded) == len(other.recorded) and equal_computations(*outputs, ours, theirs)

    def flattened(self, outputs: list[Any]) -> tuple[Any, list[Any], list[Any]]:
        """One flat vector for the values, plain inputs for the data, and `outputs` in terms of them."""
        import pytensor.tensor as pt
        from pytensor.graph import clone_replace

        ends = np.cumsum([0, *(int(np.prod(shape)) for shape in self.shapes)]).tolist()
        x, data = pt.vector(shape=(ends[-1],)), [shared.type() for shared in self.data]
        parts = [x[a:b].reshape(shape) for a, b, shape in zip(ends[:-1], ends[1:], self.shapes, strict=True)]
        parts = [part.astype(value.dtype) for part, value in zip(parts, self.values, strict=True)]
        swap = dict(zip([*self.values, *self.data], [*parts, *data], strict=True))
        return x, data, clone_replace(outputs, swap)

    def _jit(self, outputs: list[Any]) -> Any:
        from pymc.pytensorf import compile

        x, data, outputs = self.flattened(outputs)
        return compile([x, *data], outputs, mode="NUMBA", on_unused_input="ignore").vm.jit_fn

    @cached_property
    def value(self) -> Any:
        """(x, *data) → (logp,)"""
        return self._jit([self.logp])

    @cached_property
    def gradient(self) -> Any:
        """(x, *data) → (logp, its gradient)"""
        import pytensor.tensor as pt
        from pymc.pytensorf import rewrite_pregrad
        from pytensor.graph import clone_replace

        logp = rewrite_pregrad(clone_replace(self.logp))  # rewriting works in place
        with needing_gradient():
            slopes = pt.grad(logp, self.values, disconnected_inputs="ignore")
        return self._jit([logp, pt.concatenate([slope.ravel() for slope in slopes])])

    @cached_property
    def unlocked_gradient(self) -> Any:
        """The same, releasing the GIL."""
        import numba

        gradient = self.gradient
        return numba.njit(nogil=True)(lambda *arguments: gradient(*arguments))

    @cached_property
    def expand(self) -> Any:
        """(a stack of x, *data) → the recorded variables"""
        import pytensor
        import pytensor.tensor as pt
        from pytensor.graph import vectorize_graph

        x, data, outputs = self.flattened(self.recorded)
        stack = pt.matrix(shape=(None, *x.type.shape))
        outputs = [
            batch if batch.ndim > one.ndim else pt.repeat(batch[None], stack.shape[0], axis=0)
            for one, batch in zip(outputs, vectorize_graph(outputs, {x: stack}), strict=True)
        ]
        return pytensor.function([stack, *data], outputs, mode="FAST_COMPILE", on_unused_input="ignore")


_compiled: deque[Graph] = deque(maxlen=32)


class _Bound:
    """A model's graph and its own data variables. Building them costs as much as a short run, so they are kept."""

    def __init__(self, model: Any) -> None:
        from pymc.initial_point import make_initial_point_fn
        from pytensor.compile import SharedVariable
        from pytensor.graph.traversal import graph_inputs

        self.structure = self.structure_of(model)
        self.initial_point = make_initial_point_fn(model=model, return_transformed=True)
        self.values, self.logp = model.value_vars, model.logp()
        self.recorded = model.replace_rvs_by_values([*model.free_RVs, *model.deterministics])
        self.data = [x for x in graph_inputs([self.logp, *self.recorded]) if isinstance(x, SharedVariable)]
        self.graphs: dict[tuple[tuple[int, ...], ...], Graph] = {}

    @staticmethod
    def structure_of(model: Any) -> list[Any]:
        """All that can change in a model but for its data."""
        return [*model.named_vars.values(), *model.rvs_to_initial_values.values()]

    def fits(self, model: Any) -> bool:
        return list(map(id, self.structure)) == list(map(id, self.structure_of(model)))

    def graph(self, shapes: tuple[tuple[int, ...], ...]) -> Graph:
        if shapes not in self.graphs:
            new = Graph(self.values, list(shapes), self.data, self.logp, self.recorded)
            self.graphs[shapes] = next((known for known in list(_compiled) if known.matches(new)), new)
            if self.graphs[shapes] is new:
                _compiled.appendleft(new)
        return self.graphs[shapes]


_bound: WeakKeyDictionary[Any, _Bound] = WeakKeyDictionary()


class Density:
    """A graph on one model's data. The log density includes the Jacobians, so it is that of the vector itself."""

    def __init__(self, model: Any, seed: int) -> None:
        if model not in _bound or not _bound[model].fits(model):
            _bound[model] = _Bound(model)
        self.model, bound = model, _bound[model]
        point = bound.initial_point(seed)
        self.point: Draws = {value.name: point[value.name] for value in bound.values}
        self.centre = self.join(point)  # the vector that chains start around
        self.graph = bound.graph(tuple(x.shape for x in self.point.values()))
        self.given = [np.array(shared.get_value(borrow=True), order="C") for shared in bound.data]
        self.shifted = _without_offset(model)
        self.data = [self.shifted.get(shared, x) for shared, x in zip(bound.data, self.given, strict=True)]
        self.size = sum(array.size for array in self.data)

    @contextmanager
    def centred(self) -> Iterator[None]:
        """For samplers that compile the model themselves: its data are `self.data` meanwhile."""
        given = {shared: shared.get_value(borrow=True) for shared in self.shifted}
        try:
            for shared, values in self.shifted.items():
                shared.set_value(values)
            yield
        finally:
            for shared, values in given.items():
                shared.set_value(values)

    def join(self, point: Draws) -> Array:
        return np.concatenate([np.ravel(point[name]) for name in self.point], dtype=float)

    def split(self, x: Array) -> Draws:
        parts = np.split(x, np.cumsum([like.size for like in self.point.values()])[:-1])
        pairs = zip(self.point.items(), parts, strict=True)
        return {name: part.reshape(like.shape).astype(like.dtype) for (name, like), part in pairs}

    def function(self, name: str) -> Function:
        """The graph's `value`, `gradient` or `unlocked_gradient` on these data, compiled by the time it returns."""
        with warnings.catch_warnings(action="ignore"):  # Numba's advice on performance is not for users
            compiled = getattr(self.graph, name)
            compiled(self.centre, *self.data)
        return lambda x: compiled(x, *self.data)

    def start(self, rng: np.random.Generator, logp: Function) -> Array:
        """The centre, with each continuous coordinate moved by up to 1 so that chains start apart."""
        moves = self.join({name: np.full(x.shape, x.dtype.kind == "f") for name, x in self.point.items()})
        for attempt in range(STARTS):
            x = self.centre + moves * rng.uniform(-1, 1, len(moves)) * 0.5 ** (attempt // 2)
            if np.isfinite(logp(x)[0]):
                return x
        raise ValueError("the model's log density is not finite near its initial point")

    def variables(self, vectors: Array) -> Draws:
        """The model's free variables and Deterministics, from chain × draw × coordinate."""
        x = vectors.reshape(-1, len(self.centre))
        parts = [self.graph.expand(x[rows], *self.given) for rows in chunks(len(x), self.size, 20_000_000)]
        names = [variable.name for variable in (*self.model.free_RVs, *self.model.deterministics)]
        found = {name: np.concatenate(values) for name, *values in zip(names, *parts, strict=True)}
        return in_chains(found, len(vectors))


def _without_offset(model: Any) -> dict[Any, Array]:
    """A large offset would round the density into steps. `Method.build` says when it may be taken out."""
    data = {shared.name: shared for shared in model.data_vars}
    if not {"t", "y_centre"} <= set(data):
        return {}
    t, centre = data["t"].get_value(), data["y_centre"].get_value()
    if np.abs(centre).max() <= OFFSET * np.ptp(t):
        return {}
    return {data["t"]: np.ascontiguousarray(t - centre), data["y_centre"]: np.zeros_like(centre)}


@contextmanager
def needing_gradient() -> Iterator[None]:
    from pytensor.gradient import NullTypeGradError

    try:
        yield
    except (NotImplementedError, NullTypeGradError):
        raise ValueError("this sampler needs a gradient, and the model has none; use slice") from None


class Stopwatch:
    """Divides a run into compiling and sampling."""

    def __init__(self, *modules: str) -> None:
        """`modules` are imported now, so that loading them does not count as sampling."""
        self.began = self.compiled = time.perf_counter()
        for module in modules:
            import_module(module)

    def ready(self, target: Density, progress: Progress) -> None:
        target.variables(target.centre[None, None])  # compiles the Deterministics too
        self.compiled = time.perf_counter()
        progress(0.0)

    @property
    def seconds(self) -> dict[str, float]:
        return {"compile": self.compiled - self.began, "sample": time.perf_counter() - self.compiled}
