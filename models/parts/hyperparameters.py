"""A method's positive hyperparameters, in the unbounded coordinates that quadrature and samplers work in."""

from collections.abc import Mapping

import numpy as np

from ..core.arrays import Array, Draws
from .priors import Hyper, Prior


class Hyperparameters:
    """Each is fixed or has a prior. One with a prior has the coordinate u = log(x − its least value), as in PyMC.

    A stack of points U is K×D, with a column for each prior in order.
    """

    def __init__(self, settings: Mapping[str, Hyper]) -> None:
        self.settings = settings
        self.priors = {name: h for name, h in settings.items() if isinstance(h, Prior)}
        self.lowest = np.array([prior.lowest for prior in self.priors.values()])

    def __len__(self) -> int:
        """How many are free."""
        return len(self.priors)

    def free(self, U: Array) -> Draws:
        """The values of those with a prior, by name."""
        return dict(zip(self.priors, (self.lowest + np.exp(U)).T, strict=True))

    def filled(self, draws: Draws, size: int) -> Draws:
        """Every hyperparameter for each of `size` draws, the fixed ones included."""
        return {name: draws[name] if name in self.priors else np.full(size, h) for name, h in self.settings.items()}

    def at(self, U: Array) -> Draws:
        """Every hyperparameter at each point."""
        return self.filled(self.free(U), len(U))

    def coordinates(self, values: Mapping[str, Array | float]) -> Array:
        """The inverse of `free`."""
        excess = np.array([values[name] for name in self.priors]).T - self.lowest
        return np.log(np.maximum(excess, 1e-300))

    def quantiles(self, q: float) -> Array:
        """Of each coordinate under its prior; NaN where that is improper."""
        priors = self.priors.items()
        return self.coordinates({name: prior.ppf(np.array(q)) if prior.proper else np.nan for name, prior in priors})

    def log_prior(self, U: Array) -> Array:
        """The prior's log density of each point, Jacobian included."""
        total = np.zeros(len(U))
        for prior, u in zip(self.priors.values(), U.T, strict=True):
            total += prior.logpdf_of_coordinate(u)
        return total

    def log_density(self, draws: Draws) -> Array | None:
        """The log density of the values themselves under the proper priors; None if there are none."""
        terms = [prior.logpdf(draws[name]) for name, prior in self.priors.items() if prior.proper]
        return np.sum(terms, axis=0) if terms else None

    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        """Every hyperparameter, from the prior."""
        return self.filled({name: prior.draw(rng, size) for name, prior in self.priors.items()}, size)

    def typical(self, guesses: Mapping[str, float], tail: float = 0.05) -> dict[str, float]:
        """Each fixed value, and each guess (1 if there is none) brought inside the bulk of its prior."""
        found = {}
        for name, h in self.settings.items():
            if not isinstance(h, Prior):
                found[name] = float(h or 0)
            elif h.proper:
                found[name] = float(np.clip(guesses.get(name, 1.0), *h.ppf(np.array([tail, 1 - tail]))))
            else:
                found[name] = float(guesses.get(name, 1.0))
        return found
