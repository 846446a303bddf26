"""A PyMC model as functions of one unconstrained vector, each compiled at first use."""

import functools
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from zoo.models import Array, Draws, Progress

STARTS = 20  # tries at a starting point with a finite density


class Density:
    """The log density includes the Jacobians of the transforms, so it is the posterior of the vector itself."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.names = [variable.name for variable in model.value_vars]
        self.point: Draws = {}  # the model's initial point
        self.compiled: dict[str, Any] = {}  # what a sampler keeps for its next run on this model

    def join(self, point: Draws) -> Array:
        return np.concatenate([np.ravel(point[name]) for name in self.names], dtype=float)

    def split(self, x: Array) -> Draws:
        parts = np.split(x, np.cumsum([self.point[name].size for name in self.names])[:-1])
        return {
            name: part.reshape(self.point[name].shape).astype(self.point[name].dtype)
            for name, part in zip(self.names, parts, strict=True)
        }

    def graph(self, outputs: list[Any]) -> tuple[Any, list[Any]]:
        """The vector as a symbol, and these functions of the model's value variables in terms of it."""
        from pymc.pytensorf import join_nonshared_inputs

        outputs, x = join_nonshared_inputs(self.point, outputs, self.model.value_vars)
        return x, list(outputs)

    @cached_property
    def logp(self) -> Callable[[Array], list[Array]]:
        return self._compile([self.model.logp()])

    @cached_property
    def logp_and_gradient(self) -> Callable[[Array], list[Array]]:
        from pytensor.gradient import NullTypeGradError

        try:
            return self._compile([self.model.logp(), self.model.dlogp()])
        except (NotImplementedError, NullTypeGradError):
            raise ValueError("this sampler needs a gradient, and the model has none; use slice") from None

    @cached_property
    def _variables(self) -> Callable[[Array], list[Array]]:
        return self._compile(self.model.replace_rvs_by_values([*self.model.free_RVs, *self.model.deterministics]))

    def _compile(self, outputs: list[Any]) -> Callable[[Array], list[Array]]:
        from pymc.pytensorf import compile

        x, outputs = self.graph(outputs)
        function = compile([x], outputs, on_unused_input="ignore")
        function(self.join(self.point).astype(x.dtype))  # Numba compiles at the first call
        function.trust_input = x.dtype == "float64"
        return function if function.trust_input else lambda values: function(values.astype(x.dtype))

    def start(self, rng: np.random.Generator, logp: Callable[[Array], Any]) -> Array:
        """The model's initial point, each continuous coordinate moved by up to 1 so that chains start apart."""
        centre = self.join(self.point)
        moves = self.join({name: np.full(x.shape, x.dtype.kind == "f") for name, x in self.point.items()})
        for attempt in range(STARTS):
            x = centre + moves * rng.uniform(-1, 1, len(centre)) * 0.5 ** (attempt // 2)
            if np.isfinite(logp(x)[0]):
                return x
        raise ValueError("the model's log density is not finite near its initial point")

    def variables(self, vectors: Array) -> Draws:
        """The model's free variables and Deterministics, from chain × draw × coordinate."""
        names = [variable.name for variable in (*self.model.free_RVs, *self.model.deterministics)]
        first = self._variables(vectors[0, 0].copy())
        draws = [np.empty((*vectors.shape[:2], *np.shape(x)), np.asarray(x).dtype) for x in first]
        for index in np.ndindex(vectors.shape[:2]):
            for column, x in zip(draws, self._variables(vectors[index]), strict=True):
                column[index] = x
        return dict(zip(names, draws, strict=True))


def density(model: Any) -> Density:
    """The model's `Density`. The last one is kept, since studies sample one model many times."""
    point = model.initial_point(random_seed=0)
    data = [x.get_value(borrow=True) for x in model.data_vars]
    found = _kept(model, len(model.named_vars), tuple(np.shape(x) for x in [*point.values(), *data]))
    found.point = point  # compiled graphs follow `pm.set_data` by themselves, but the starting point does not
    return found


@functools.lru_cache(maxsize=1)
def _kept(model: Any, variables: int, shapes: tuple[Any, ...]) -> Density:
    return Density(model)


class Stopwatch:
    """Divides a run into compiling and sampling."""

    def __init__(self) -> None:
        self.began = self.compiled = time.perf_counter()

    def ready(self, target: Density, progress: Progress) -> None:
        target.variables(target.join(target.point)[None, None])
        self.compiled = time.perf_counter()
        progress(0.0)

    @property
    def seconds(self) -> dict[str, float]:
        return {"compile": self.compiled - self.began, "sample": time.perf_counter() - self.compiled}
