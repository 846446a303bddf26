"""A PyMC model as functions of one unconstrained vector."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal
from weakref import WeakKeyDictionary

import numpy as np

from zoo.models import Array, Draws, chunks, in_chains
from zoo.storage.axes import Axes, labelled_axes

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.graph import Variable

    from .graphs import Bound, Expression

STARTS = 20  # tries at a starting point with a finite density

type Function = Callable[[Array], Sequence[Array]]
type Builder = Callable[["pm.Model"], "Expression"]


class _Expressions:
    """A model's graphs. Building them costs as much as a short run, so they are kept."""

    def __init__(self, model: "pm.Model") -> None:
        from pymc.initial_point import make_initial_point_fn

        from .graphs import Expression

        self.structure = self.structure_of(model)
        self.initial_point = make_initial_point_fn(model=model, return_transformed=True)
        self.logp = Expression(model.value_vars, [model.logp()])
        recorded = model.replace_rvs_by_values([*model.free_RVs, *model.deterministics])
        self.recorded = Expression(model.value_vars, recorded)
        self._others: dict[Builder, Expression] = {}

    def other(self, build: "Builder", model: "pm.Model") -> "Expression":
        """One that few runs need, built at first use."""
        if build not in self._others:
            self._others[build] = build(model)
        return self._others[build]

    @staticmethod
    def structure_of(model: "pm.Model") -> list[object]:
        """All that can change in a model but for its data."""
        return [*model.named_vars.values(), *model.rvs_to_initial_values.values()]

    def fits(self, model: "pm.Model") -> bool:
        return list(map(id, self.structure)) == list(map(id, self.structure_of(model)))


def _constrained(model: "pm.Model") -> "Expression":
    from .graphs import Expression

    return Expression(model.value_vars, model.replace_rvs_by_values(model.free_RVs))


def _likelihood(model: "pm.Model") -> "Expression":
    from .graphs import Expression

    return Expression(model.value_vars, [model.observedlogp])


def _unconstrained(model: "pm.Model") -> "Expression":
    values = []
    for variable in model.free_RVs:
        transform = model.rvs_to_transforms[variable]
        values.append(transform.forward(variable, *variable.owner.inputs) if transform else variable)
    return given_free(model, values, _observations(model))


def _deterministics(model: "pm.Model") -> "Expression":
    return given_free(model, model.deterministics, _observations(model))


def _observations(model: "pm.Model") -> dict["Variable", "Variable"]:
    """The data of each observed variable. Unless they stand in for it, it is drawn."""
    return {variable: model.rvs_to_values[variable] for variable in model.observed_RVs}


def given_free(model: "pm.Model", outputs: list["Variable"], replaced: dict["Variable", "Variable"]) -> "Expression":
    """`outputs` as a function of the free variables, on their own scales, with other parts of the graph `replaced`."""
    from pytensor.graph import clone_replace

    from .graphs import Expression

    given = {variable: variable.type() for variable in model.free_RVs}
    return Expression(list(given.values()), clone_replace(outputs, given | replaced))


def free_rows(model: "pm.Model", draws: Draws) -> Array:
    """What such a function takes: a row for each draw of each chain, with the free variables end to end."""
    free = [draws[variable.name] for variable in model.free_RVs]
    return np.hstack([x.reshape(x.shape[0] * x.shape[1], -1) for x in free], dtype=float)


_expressions: "WeakKeyDictionary[pm.Model, _Expressions]" = WeakKeyDictionary()


class Density:
    """A model on its present data. The log density includes the Jacobians, so it is that of the vector itself.

    Args:
        model: Any model that `pm.sample` takes.
        seed: For initial values and Deterministics that are random.

    Example:
        >>> density = Density(model, seed=0)
        >>> value, slope = density.function("gradient")(density.centre)
    """

    def __init__(self, model: "pm.Model", seed: int) -> None:
        if model not in _expressions or not _expressions[model].fits(model):
            _expressions[model] = _Expressions(model)
        self.model, self._seed = model, seed
        self._expressions = expressions = _expressions[model]
        point = expressions.initial_point(seed)
        self.point: Draws = {value.name: point[value.name] for value in model.value_vars}
        self.centre = self.join(point)  # the vector that chains start around
        shapes = tuple(x.shape for x in self.point.values())
        self.logp, self._recorded = expressions.logp.bound(shapes), expressions.recorded.bound(shapes)
        self.size = sum(array.size for array in self.logp.arguments)  # of the data

    @property
    def structure(self) -> object:
        """A key for what was compiled from the model itself: it stays the same while only the data's values change."""
        return self.logp.graph, tuple(array.shape for array in self.logp.arguments)

    def join(self, point: Draws) -> Array:
        """One vector, from PyMC's dict of unconstrained values."""
        return np.concatenate([np.ravel(point[name]) for name in self.point], dtype=float)

    def split(self, x: Array) -> Draws:
        """The inverse of `join`."""
        parts = np.split(x, np.cumsum([like.size for like in self.point.values()])[:-1])
        pairs = zip(self.point.items(), parts, strict=True)
        return {name: part.reshape(like.shape).astype(like.dtype) for (name, like), part in pairs}

    def function(self, name: Literal["value", "gradient"]) -> Function:
        """x → (the log density,) or (the log density, its gradient). It is compiled by the time this returns."""
        from pytensor import config

        # Numba's advice on performance is not for users. Under fastmath a fresh compile and one from the disk cache
        # round differently, and a seed would not repeat.
        with warnings.catch_warnings(action="ignore"), config.change_flags(numba__fastmath=False):
            compiled, arguments = getattr(self.logp.graph, name).function, self.logp.arguments
            compiled(self.centre, *arguments)
        return lambda x: compiled(x, *arguments)

    def start(self, rng: np.random.Generator, logp: Function, jitter: float = 1.0) -> Array:
        """The centre, with each continuous coordinate moved by up to `jitter` so that chains start apart."""
        moves = self.join({name: np.full(x.shape, x.dtype.kind == "f") for name, x in self.point.items()})
        for attempt in range(STARTS):
            x = self.centre + moves * rng.uniform(-jitter, jitter, len(moves)) * 0.5 ** (attempt // 2)
            if np.isfinite(logp(x)[0]):
                return x
        raise ValueError("the model's log density is not finite near its initial point")

    def variables(self, vectors: Array) -> Draws:
        """The model's free variables and Deterministics, from chain × draw × coordinate."""
        return self._named(self._recorded, [*self.model.free_RVs, *self.model.deterministics], vectors)

    def free_variables(self, vectors: Array) -> Draws:
        """The same without the Deterministics, which can be far larger."""
        bound = self._expressions.other(_constrained, self.model).bound(self.logp.graph.shapes)
        return self._named(bound, self.model.free_RVs, vectors)

    def vectors(self, draws: Draws) -> Array:
        """The inverse of `variables`: chain × draw × coordinate, from draws of every free variable."""
        values = self._of_free(self._on_free(_unconstrained), draws)
        return np.concatenate([x.reshape(*x.shape[:2], -1) for x in values], axis=2, dtype=float)

    def deterministics(self, draws: Draws) -> Draws:
        """The model's Deterministics, from draws of every free variable."""
        names = [variable.name for variable in self.model.deterministics]
        return dict(zip(names, self._of_free(self._on_free(_deterministics), draws), strict=True))

    def log_likelihood(self, draws: Draws) -> Array:
        """The log density of all the observations, as chain × draw, from draws of every free variable."""
        bound = self._expressions.other(_likelihood, self.model).bound(self.logp.graph.shapes)
        vectors = self.vectors(draws)
        return self._in_batches(bound, vectors.reshape(-1, len(self.centre)))[0].reshape(vectors.shape[:2])

    @cached_property
    def axes(self) -> dict[str, Axes]:
        """The axes of each of `variables`, with the model's own coordinates as their labels."""
        example = self.variables(self.centre[None, None])
        return {name: labelled_axes(self.model, name, x.shape[2:]) for name, x in example.items()}

    @cached_property
    def _free_shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(x.shape[2:] for x in self.free_variables(self.centre[None, None]).values())

    def _on_free(self, build: Builder) -> "Bound":
        return self._expressions.other(build, self.model).bound(self._free_shapes)

    def _of_free(self, bound: "Bound", draws: Draws) -> list[Array]:
        chains, length = draws[self.model.free_RVs[0].name].shape[:2]
        values = self._in_batches(bound, free_rows(self.model, draws))
        return [x.reshape(chains, length, *x.shape[1:]) for x in values]

    def _named(self, bound: "Bound", outputs: Sequence["Variable"], vectors: Array) -> Draws:
        values = self._in_batches(bound, vectors.reshape(-1, len(self.centre)))
        return in_chains({output.name: x for output, x in zip(outputs, values, strict=True)}, len(vectors))

    def _in_batches(self, bound: "Bound", x: Array) -> list[Array]:
        seeds = np.random.default_rng([self._seed, 1])  # for Deterministics that are random
        parts = [
            bound.graph.batched(x[rows], *bound.arguments, seed=int(seeds.integers(2**31)))
            for rows in chunks(len(x), self.size, 20_000_000)
        ]
        return [
            np.concatenate(values) if len(parts) > 1 else np.asarray(values[0]) for values in zip(*parts, strict=True)
        ]
