"""What follows from a solver at given hyperparameters: predictions, held-out rows and additive parts."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...core.arrays import Array, Draws, groups
from ...core.lazy import Tensor
from ...core.mixture import Mixture
from ...core.observations import Observations
from ...core.protocols import Estimates, Whitening
from ...core.sample import Note
from ...gp import GP
from ...referees.process import ConditionalGaussian, KernelMethod, require_joint, without_offset
from .choice import DENSE_ROWS
from .parallel import each
from .process import Process, weights
from .system import System


class KernelPosterior[M: KernelMethod](ConditionalGaussian[M]):
    """Predictions average over a row of θ for each draw."""

    refit_rows = DENSE_ROWS

    def __init__(self, model: M, data: Observations) -> None:
        super().__init__(model, data.X, data.y, **data.extras)

    @cached_property
    def system(self) -> System:
        return System(self.covariance, self.mean, self.X, without_offset(self.data), self.noise)

    @cached_property
    def process(self) -> Process:
        return self.system.process(self.model.solver)

    @property
    def theta(self) -> Array:
        """The point estimate."""
        return self.covariance.fixed

    def _mixture(self, loc: Array, f_variance: Array, noise: Array | float, draws: Draws | None) -> Mixture:
        return Mixture(loc, np.sqrt(f_variance + noise), np.sqrt(f_variance))

    def _noise(self, thetas: Array) -> Array:
        return self.covariance.noise(thetas.T)[:, None]

    def predictive(self, X_new: Array, draws: Draws | None) -> Mixture:
        thetas = self.covariance.of(draws)
        return self._mixture(*self.process.latent(thetas, X_new), self._noise(thetas), draws)

    def held_out(self, rows: Array, draws: Draws | None) -> Mixture:
        thetas = self.covariance.of(draws)
        error, variance = self.process.held_out(thetas, rows)
        noise = self.noise.take(rows).variance(self._noise(thetas))
        return self._mixture(self.y[rows] - error, (variance - noise).clip(0), noise, draws)

    @cached_property
    def _part_names(self) -> list[str]:
        assert self.model.kernel
        leaves = self.model.kernel.leaf_names
        names = [" × ".join(leaves[k] for k in term) for term in self.covariance.terms]
        if self.mean.size or self.mean.offset:
            names[0] += " + mean"
        return names if len(names) > 1 else []

    def parts(self, X_new: Array, draws: Draws) -> dict[str, Mixture]:
        """One for each term of the kernel. The first includes the mean, from which a slow term cannot be told."""
        thetas = self.covariance.of(draws)
        return {
            name: self._mixture(*self.process.latent(thetas, X_new, term, mean=term == 0), 0.0, draws)
            for term, name in enumerate(self._part_names)
        }

    def periods(self, draws: Draws) -> dict[str, float]:
        theta, slots = np.median(self.covariance.of(draws), axis=0), self.covariance.slots
        period = np.array([theta[slot["period"].start] if "period" in slot else 0 for slot in slots])
        each = [float(period[list(term)].max()) for term in self.covariance.terms]
        return {name: found for name, found in zip(self._part_names, each, strict=False) if found}

    def functions(self, X_new: Array, draws: Draws, rng: np.random.Generator) -> Array:
        require_joint(X_new)
        thetas, stretch = self.covariance.of(draws), self.model.stretch(draws)
        beta, f = self.process.draw_weights(thetas, rng, stretch), np.empty((len(thetas), len(X_new)))
        stretches, cases = np.broadcast_to(stretch, (len(f), 1)), list(groups(thetas))

        def draw(k: int) -> None:
            theta, at = cases[k]
            f[at] = self.process.functions(theta, X_new, beta[at], rngs[k], stretches[at])

        rngs = rng.spawn(len(cases))
        each(draw, range(len(cases)), self.process.solver, effort=2 + len(X_new) / 30)
        return f

    def estimate(self) -> Estimates:
        beta = weights(self.mean, self.process.grams(self.theta[None])[1][0])[0]
        named = self.covariance.named(self.theta, fixed=True) | self.mean.named(beta)
        return {name: value if np.ndim(value) else float(value) for name, value in named.items()}

    def point(self, X_new: Array) -> Array:
        return self.process.latent(self.theta[None], X_new)[0][0]

    def notes(self, features: Sequence[str]) -> Sequence[Note]:
        found = self.model.structure if isinstance(self.model, GP) else None
        chosen = [Note(f"The GP found {found}. It chose this structure on the rows that it fits.")] if found else []
        return [*chosen, *(self.process.notes(self.theta[None]) if self.closed_form else ())]

    def marginal_likelihood(self, draws: Draws) -> Array:
        return self.process.log_likelihood(self.covariance.of(draws))

    def mean_whitening(self, stretch: Tensor | float = 1.0) -> list[Whitening]:
        """The mean's weights, standardised by their posterior at the point estimate."""
        mean = self.mean
        if not mean.size:
            return []
        beta, root = weights(mean, self.process.grams(self.theta[None])[1][0])
        origin = mean.to_raw @ beta + mean.offset * np.eye(mean.size)[0]
        return [Whitening(("intercept", "w")[: mean.size], origin, mean.to_raw @ root, scale=stretch)]
