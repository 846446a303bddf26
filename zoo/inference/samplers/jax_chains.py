"""Markov chains in JAX, on the model's log density. Each is compiled once, and then serves other data and seeds."""

import math
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from zoo.models import Array, Draws

from .run import Run

if TYPE_CHECKING:
    from jax import Array as Traced

    from .graphs import Graph

type State = Any  # a library's own tree of arrays
type Data = tuple[Array, ...]
type LogDensity = Callable[[Traced, Data], Traced]
type Shapes = tuple[tuple[tuple[int, ...], np.dtype[Any]], ...]  # of the data, with their types
type Constants = tuple[tuple[int, bytes], ...]  # each one's place among the data, and its pickle

REFUSALS = (NotImplementedError, TypeError, IndexError, ValueError)  # of a graph, by PyTensor or JAX
# JAX needs whatever sets a shape or a slice as a constant, and other constants would mean compiling for each data set.
# So these are tried in turn, to say which of the data are constants.
AS_CONSTANT: tuple[Callable[[Array], bool], ...] = (
    lambda array: False,
    lambda array: array.dtype.kind == "i" and array.ndim == 0,
    lambda array: array.dtype.kind != "f",
    lambda array: True,
)


@dataclass(frozen=True)
class Kernel:
    """A library's sampler, as pure functions."""

    begin: Callable[["Traced", "Traced", Data], tuple[State, "Traced | int"]]  # (x, key, data) → state, gradients spent
    step: Callable[[State, Data], tuple[State, dict[str, "Traced"]]]  # its stats have the draw "x" and its "gradients"
    warm_up: int  # the steps whose draws are dropped
    block: int = 25  # steps between returns to Python, where progress is shown and Ctrl-C is heard


def chains(run: Run, kernel_of: Callable[..., Kernel], **settings: float) -> tuple[Array, Draws]:
    """The unconstrained draws and the stats of `kernel_of(log density, **settings)`."""
    import jax

    try:
        logp, data = _translated(run)
        shapes = tuple((array.shape, array.dtype) for array in data)
        kernel, value, begin, advance = _compiled(logp, len(run.density.centre), shapes, kernel_of, **settings)
    except REFUSALS as error:
        raise ValueError(f"{run.sampler} cannot translate this model to JAX: {str(error).splitlines()[0]}") from None
    data = jax.device_put(data)

    def density(x: Array) -> list[Array]:
        run.densities += 1
        return [value(x, data)]

    run.ready()
    blocks, made = math.ceil((kernel.warm_up + run.draws) / kernel.block), []
    for rng in np.random.default_rng(run.seed).spawn(run.chains):
        state, spent = begin(run.density.start(rng, density), int(rng.integers(2**31)), data)
        run.gradients += int(spent)
        for _ in range(blocks):
            state, block = advance(state, data)
            made.append({name: np.asarray(x) for name, x in block.items()})
            run.gradients += int(made[-1].pop("gradients").sum())
            run.progress(len(made) / (run.chains * blocks))
    kept = slice(kernel.warm_up, kernel.warm_up + run.draws)
    stats = {
        name: np.reshape([block[name] for block in made], (run.chains, -1, *first.shape[1:]))[:, kept]
        for name, first in made[0].items()
    }
    return stats.pop("x"), stats


def _translated(run: Run) -> tuple[LogDensity, Data]:
    """The log density, and the data that it still takes as an argument."""
    graph, arrays = run.density.logp.graph, run.density.logp.arguments
    shapes = tuple((array.shape, array.dtype) for array in arrays)
    for is_constant in AS_CONSTANT:
        fixed = [sparse.issparse(array) or is_constant(array) for array in arrays]
        found = _traced(graph, shapes, tuple((k, pickle.dumps(array)) for k, array in enumerate(arrays) if fixed[k]))
        if not isinstance(found, str):
            return found, tuple(array for k, array in enumerate(arrays) if not fixed[k])
    raise NotImplementedError(found)


@lru_cache(maxsize=32)
def _traced(graph: "Graph", shapes: Shapes, constants: Constants) -> LogDensity | str:
    """The log density with these constants, or why JAX cannot trace it."""
    import jax
    from pymc.sampling.jax import get_jaxified_graph
    from pytensor.graph import clone_replace

    x, outputs = graph.flattened(graph.outputs)
    values = {graph.arguments[k]: pickle.loads(raw) for k, raw in constants}
    outputs = clone_replace(outputs, {variable: variable.type.make_constant(v) for variable, v in values.items()})
    rest = {
        v: jax.ShapeDtypeStruct(*shape) for v, shape in zip(graph.arguments, shapes, strict=True) if v not in values
    }
    try:
        function = get_jaxified_graph([x, *rest], outputs)
        jax.eval_shape(function, np.zeros(x.type.shape), *rest.values())
    except REFUSALS as error:
        return str(error) or repr(error)
    return lambda x, data: function(x, *data)[0]


@lru_cache(maxsize=8)
def _compiled(
    logp: LogDensity, size: int, shapes: Shapes, kernel_of: Callable[..., Kernel], **settings: float
) -> tuple[Kernel, Callable[..., Array], Callable[..., tuple[State, Array]], Callable[..., tuple[State, Draws]]]:
    """The kernel, and machine code for the log density, for beginning a chain, and for a block of steps."""
    import jax

    kernel, x = kernel_of(logp, **settings), np.zeros(size)
    data = tuple(jax.ShapeDtypeStruct(*shape) for shape in shapes)

    def advance(state: State, data: Data) -> tuple[State, dict[str, "Traced"]]:
        return jax.lax.scan(lambda state, _: kernel.step(state, data), state, length=kernel.block)

    begin = jax.jit(lambda x, seed, data: kernel.begin(x, jax.random.key(seed), data)).lower(x, 0, data)
    blocks = jax.jit(advance).lower(begin.out_info[0], data)
    return kernel, jax.jit(logp).lower(x, data).compile(), begin.compile(), blocks.compile()
