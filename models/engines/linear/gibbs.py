"""Gibbs sampling under priors that are scale mixtures of Gaussians, such as the lasso's and the horseshoe's.

Given their scales the weights are Gaussian, and R of the data's QR holds all that the rows say about them. So a
Gibbs sweep costs the same whatever the number of rows.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from ...core.arrays import Array, Draws
from ...core.lazy import Model, Tensor
from ...core.protocols import Whitening
from ...core.sample import Progress, Sample
from ...core.spec import require
from ...referees.orthogonal import SparseLinear
from ...referees.quadrature import choose
from .posterior import LinearPosterior

MAX_SAMPLED_TERMS = 2000
WARMUP = 300


class GibbsPosterior[M: SparseLinear](LinearPosterior[M]):
    """u are the weights that the prior acts on, and h the hyperparameters. A subclass gives the `sweeps`."""

    def sweeps(self, rng: np.random.Generator, chains: int) -> Iterator[Draws]:
        """Endless states of all the chains: `theta`, the hyperparameters, and any other variable of the model."""
        raise NotImplementedError

    @cached_property
    def A(self) -> Array:
        """With b = `design.target`, ‖b − Au‖² is the residual sum of squares at the best intercept."""
        return self.design.factor @ self.design.from_prior

    @cached_property
    def lengths(self) -> Array:
        """Of the columns that u multiplies."""
        return np.linalg.norm(self.A, axis=0)

    def typical(self, guess: float) -> dict[str, float]:
        """Every hyperparameter inside the bulk of its prior, the scales as near to `guess` as that allows."""
        return self.hypers.typical(dict.fromkeys(["sigma", "tau", "slab"], guess), tail=0.2)

    def start(self, rng: np.random.Generator, chains: int) -> Draws:
        typical = self.typical(self.design.scaling.y_scale)
        return self.hypers.filled(
            {name: typical[name] * rng.uniform(1, 2, chains) for name in self.hypers.priors}, chains
        )

    def partly_centred(self, model: Model, prior_scale: Tensor) -> list[Whitening]:
        """Each u in a unit that follows its prior's scale only while that is tighter than the data's."""
        typical = self.typical(self.design.scaling.y_scale / 2)
        unit = prior_scale / (1 + (prior_scale * (self.lengths / typical["sigma"])) ** 2) ** 0.5
        return self.whitenings(typical, self.design.from_prior, 0.0, unit, typical["sigma"])

    # Gibbs sampling

    @cached_property
    def _system(self) -> tuple[Array, Array]:
        """The data's rows, and the intercept's prior as one more, over the unknowns (θ₀, u) and a right-hand side."""
        design, B = self.design, self.design.from_prior
        data = np.asfortranarray(np.column_stack([design.R[:, 0], design.R[:, 1:-1] @ B, design.R[:, -1]]))
        prior = design.intercept_prior(self.model)
        if prior is None:
            return data, np.append(not design.intercept, np.zeros(design.size + 1))
        return data, np.concatenate([[1], prior[2] @ B, [prior[0]]]) / prior[1]

    def gaussian(self, sd: Array, sigma: Array) -> tuple[list[Array], Array]:
        """Under u ~ N(0, sd²), for each chain: the posterior's triangular factor, and log p(y) up to a constant."""
        data, intercept = self._system
        factors = []
        for own, noise in zip(sd, sigma, strict=True):
            top = np.diag(np.concatenate([[0], 1 / own, [0]])).T
            top[0] = intercept
            factors.append(lapack.dtpqrt(0, min(16, len(top)), top, data / noise, overwrite_a=1, overwrite_b=1)[0])
        diagonal = np.abs([R.diagonal() for R in factors])
        misfit = diagonal[:, -1] ** 2 + self.design.roundoff / sigma**2
        volume = np.log(diagonal[:, :-1]).sum(axis=1) + np.log(sd).sum(axis=1)
        return factors, -self.design.rows * np.log(sigma) - volume - misfit / 2

    def collapsed_step(
        self, h: Draws, prior_sd: Callable[[Draws], Array], rng: np.random.Generator
    ) -> tuple[Draws, list[Array]]:
        """A Metropolis step on the hyperparameters with u integrated out, and the factors to draw u from after it.

        Given many weights, or weights that the data hardly touch, a Gibbs step alone would barely move their scale.
        """
        factors, before = self.gaussian(prior_sd(h), h["sigma"])
        if not self.hypers.priors:
            return h, factors
        new, chains = dict(h), len(factors)
        for name, prior in self.hypers.priors.items():
            # The rows that no weight can fit pin σ down.
            width = max(self.design.rows - self.design.size, 10) ** -0.5 if name == "sigma" else 1.0
            step = min(width, self._widths[name]) * rng.normal(size=chains)
            new[name] = h[name] * np.exp(step)
            before += prior.logpdf(h[name]) - prior.logpdf(new[name]) - step
        proposed, after = self.gaussian(prior_sd(new), new["sigma"])
        taken = after - before > -rng.exponential(size=chains)
        factors = [pair[k] for k, *pair in zip(taken.tolist(), factors, proposed, strict=True)]
        return {name: np.where(taken, new[name], h[name]) for name in h}, factors

    def weights(self, factors: list[Array], rng: np.random.Generator) -> tuple[Array, Array]:
        """A draw of u, and the same as θ, from each factor."""
        noise = rng.normal(size=(len(factors), self.design.size + 1))
        both = np.array([lapack.dtrtrs(R[:-1, :-1], R[:-1, -1] + z)[0] for R, z in zip(factors, noise, strict=True)])
        return both[:, 1:], np.column_stack(
            [both[:, 0] * self.design.intercept, both[:, 1:] @ self.design.from_prior.T]
        )

    def update(
        self, name: str, x: Array, log_likelihood: Callable[[Array], Array], sd: float, rng: np.random.Generator
    ) -> Array:
        """One hyperparameter's next value in each chain. `sd` is about the likelihood's width in log x."""
        if name not in self.hypers.priors:
            return x
        prior = self.hypers.priors[name]
        return lattice_step(x, lambda x: log_likelihood(x) + prior.logpdf(x), min(sd, self._widths[name]), rng)

    @cached_property
    def _widths(self) -> dict[str, float]:
        quartiles = np.array([0.25, 0.75])
        return {
            name: np.ptp(np.log(h.ppf(quartiles) + 1e-300)) if h.proper else 1 for name, h in self.hypers.priors.items()
        }

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample:
        design, draws = self.design, draws or 1000
        limit = f"within the sampler's limit of {MAX_SAMPLED_TERMS:,}"
        require(design.size <= MAX_SAMPLED_TERMS, "the number of terms", design.size, limit)
        if design.rows < 2 and not getattr(self.hypers.settings["sigma"], "proper", True):
            raise ValueError("one row says nothing about the noise; give sigma, or a proper prior for it")
        states, fixed = self.sweeps(rng, chains), self.hypers.settings.keys() - self.hypers.priors.keys()

        def run(count: int, every: int, start: float, share: float) -> Draws:
            kept = []
            for k in range(count):
                kept.append([next(states) for _ in range(every)][-1])
                progress(start + share * (k + 1) / count)
            return {name: np.stack([state[name] for state in kept], axis=1) for name in kept[0] if name not in fixed}

        # The warm-up's second half shows how slowly the chains move, and so how many sweeps each draw should get.
        warm = run(WARMUP, 1, 0, 0.1)
        tail = np.dstack([warm["theta"], *(np.log(warm[name]) for name in self.hypers.priors)])[:, WARMUP // 3 :]
        affordable = np.clip(3e7 / ((len(design.R) + 50) * (design.size + 2) ** 2), 1, 12)
        every = int(np.clip(np.ceil(_slowness(tail) / 2.5), 1, affordable))
        run(WARMUP // 3, every, 0.1, 0.1)
        made = run(draws, every, 0.2, 0.8)
        return Sample(self.terms.in_units(made["theta"]) | made, "gibbs")


def lattice_step(
    x: Array, log_density: Callable[[Array], Array], sd: float, rng: np.random.Generator, points: int = 24
) -> Array:
    """A Gibbs step for positive x under any density: choose among `points` values evenly spaced in log x.

    The lattice holds x at a random place, so any of its points would have made it as readily, and the step is exact.
    `log_density` gets the candidates along a new first axis.
    """
    places = np.arange(points).reshape(-1, *[1] * x.ndim) - np.floor(points * rng.random(x.shape))
    offsets = places * (sd * (0.3 + 0.7 * rng.random(x.shape)))
    with np.errstate(all="ignore"):
        scores = log_density(x * np.exp(offsets)) + offsets
    return x * np.exp(choose(offsets, scores, rng))


def _slowness(draws: Array) -> float:
    """The largest autocorrelation time, as if each quantity were a first-order autoregression at lag five."""
    change = np.square(draws[:, 5:] - draws[:, :-5]).mean(axis=(0, 1)) / 2
    variance = draws.var(axis=(0, 1))
    correlation = np.max(1 - change[variance > 0] / variance[variance > 0], initial=0).clip(max=0.99)
    return 1.0 if correlation < 0.2 else float(-10 / np.log(correlation))
