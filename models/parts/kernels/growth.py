"""A kernel that makes another swell or fade along one input."""

from collections.abc import Mapping

import numpy as np

from ...core.arrays import Array
from ...core.lazy import Tensor, pm, pt
from ...core.spec import is_number
from ..priors import Hyper
from .composition import Covariance, Values
from .library import Linear
from .pairs import Pairs


class Growth(Linear):
    """g(x) g(z), where g = ratio^u bend^(u²) and u = Σ tanh((xᵢ − cᵢ)/ℓᵢ), for fixed centres c and lengthscales.

    Times another kernel, it multiplies that kernel's functions by g. Near the centre g grows exponentially, by about
    `ratio` in a lengthscale, and far from it g levels off.
    """

    hyperparameters = ("amplitude", "ratio", "bend")
    ratio: Hyper = None
    bend: Hyper = None

    def form(self, values: Values, pairs: Pairs) -> Array:
        return np.ravel(self.factor(values, pairs.X)[pairs.i] * self.factor(values, pairs.Z)[pairs.j])

    def factor(self, values: Values, X: Array) -> Array:
        """g at each row. Without `values` it takes its own numbers, and 1 for a prior."""
        own = {name: np.array(x if is_number(x) else 1.0) for name, x in self.settings()}
        u, values = self._place(X), {**own, **values}
        return values["ratio"] ** u * values["bend"] ** u**2

    def slopes(self, values: Values, pairs: Pairs, weight: Array) -> dict[str, Array]:
        u, v = self._place(pairs.X)[pairs.i], self._place(pairs.Z)[pairs.j]
        return {"ratio": weight @ np.ravel(u + v), "bend": weight @ np.ravel(u * u + v * v)}

    def pymc(self, values: Mapping[str, Tensor], origin: Array) -> Covariance:
        (centre, scale), columns = self._frame(len(origin)), self.columns(len(origin))

        def factor(X: Tensor) -> Tensor:
            u = pt.tanh((X - centre) / scale)[:, columns].sum(axis=1, keepdims=True)
            return values["ratio"] ** u * values["bend"] ** u**2

        return pm.gp.cov.WarpedInput(len(origin), pm.gp.cov.Linear(1, c=0), factor)

    def _place(self, X: Array) -> Array:
        centre, scale = self._frame(X.shape[1])
        return np.tanh((X - centre) / scale)[:, self.columns(X.shape[1])].sum(axis=1)
