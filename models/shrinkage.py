"""What the priors that are scale mixtures of Gaussians share, such as the lasso's and the horseshoe's.

Given their scales the weights are Gaussian, and R of the data's QR holds all that the rows say about them. So a
Gibbs sweep costs the same whatever the number of rows.
"""

import dataclasses
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from .arrays import Array, Draws, spaced
from .lazy import pm
from .linear.base import LinearPosterior
from .method import Progress, Referee, Sample
from .priors import LOG_2PI, Hyper, Normal, Prior, hyper_variable
from .quadrature import Quadrature
from .spec import require

MAX_SAMPLED_TERMS = 2000
WARMUP = 300
REFEREED_TERMS, REFEREED_ROWS = 12, 500


class ShrinkagePosterior(LinearPosterior):
    """u are the weights that the prior acts on. A subclass gives `hypers`, `sweeps` and the orthogonal case."""

    @property
    def hypers(self) -> dict[str, Hyper]:
        raise NotImplementedError

    def sweeps(self, rng: np.random.Generator, chains: int) -> Iterator[Draws]:
        """Endless states of all the chains: `theta` and the hyperparameters."""
        raise NotImplementedError

    def prior_weights(self, h: Draws, rng: np.random.Generator) -> Array:
        """A draw of u from the prior for each draw of the hyperparameters."""
        raise NotImplementedError

    def orthogonal_marginal(self, h: Draws, estimate: Array, se: Array) -> Array:
        """log ∫ N(estimate | u, se²) p(u | h) du, for each draw (down) and each weight (across)."""
        raise NotImplementedError

    def orthogonal_weights(self, h: Draws, estimate: Array, se: Array, rng: np.random.Generator) -> Array:
        """A draw of each u from that integrand."""
        raise NotImplementedError

    @cached_property
    def priors(self) -> dict[str, Prior]:
        return {name: h for name, h in self.hypers.items() if isinstance(h, Prior)}

    @cached_property
    def A(self) -> Array:
        """With b = `design.target`, ‖b − Au‖² is the residual sum of squares at the best intercept."""
        return self.design.factor @ self.design.from_prior

    @cached_property
    def lengths(self) -> Array:
        """Of the columns that u multiplies."""
        return np.linalg.norm(self.A, axis=0)

    def typical(self, name: str, guess: float) -> float:
        """`guess`, brought inside the bulk of the hyperparameter's prior."""
        h: Any = self.hypers[name]
        return float(
            h if name not in self.priors else np.clip(guess, *h.ppf(np.array([0.2, 0.8]))) if h.proper else guess
        )

    def filled(self, draws: Draws, size: int) -> Draws:
        """Every hyperparameter, the fixed ones included."""
        return {name: draws[name] if name in self.priors else np.full(size, h) for name, h in self.hypers.items()}

    # The textbook model

    def hyper_variable(self, name: str, unit: float = 1.0) -> Any:
        return hyper_variable(name, self.hypers[name], unit)

    def unit(self, prior_scale: Any) -> Any:
        """Inside a `pm.Model`: the unit to sample u in. It follows the prior's scale only while that is the tighter."""
        sigma = self.typical("sigma", self.design.scaling.y_scale / 2)
        return prior_scale / (1 + (prior_scale * pm.Data("sharpness", self.lengths / sigma)) ** 2) ** 0.5

    # Gibbs sampling

    @cached_property
    def _system(self) -> tuple[Array, Array]:
        """The data's rows, and the intercept's prior as one more, over the unknowns (θ₀, u) and a right-hand side."""
        design, B = self.design, self.design.from_prior
        data = np.asfortranarray(np.column_stack([design.R[:, 0], design.R[:, 1:-1] @ B, design.R[:, -1]]))
        prior = self.model.intercept_prior(design)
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

    def leap(self, h: Draws, prior_sd: Callable[[Draws], Array], rng: np.random.Generator) -> tuple[Draws, list[Array]]:
        """A Metropolis step on the hyperparameters with u integrated out, and the factors to draw u from after it.

        Given many weights, or weights that the data hardly touch, a Gibbs step alone would barely move their scale.
        """
        factors, before = self.gaussian(prior_sd(h), h["sigma"])
        if not self.priors:
            return h, factors
        new, chains = dict(h), len(factors)
        for name, prior in self.priors.items():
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
        if name not in self.priors:
            return x
        prior = self.priors[name]
        return lattice_step(x, lambda x: log_likelihood(x) + prior.logpdf(x), min(sd, self._widths[name]), rng)

    @cached_property
    def _widths(self) -> dict[str, float]:
        quartiles = np.array([0.25, 0.75])
        return {name: np.ptp(np.log(h.ppf(quartiles) + 1e-300)) if h.proper else 1 for name, h in self.priors.items()}

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample:
        design, draws = self.design, draws or 1000
        limit = f"within the sampler's limit of {MAX_SAMPLED_TERMS:,}"
        require(design.size <= MAX_SAMPLED_TERMS, "the number of terms", design.size, limit)
        if design.rows < 2 and not getattr(self.hypers["sigma"], "proper", True):
            raise ValueError("one row says nothing about the noise; give sigma, or a proper prior for it")
        states = self.sweeps(rng, chains)

        def run(count: int, every: int, start: float, share: float) -> Draws:
            kept = []
            for k in range(count):
                kept.append([next(states) for _ in range(every)][-1])
                progress(start + share * (k + 1) / count)
            return {name: np.stack([state[name] for state in kept], axis=1) for name in ("theta", *self.priors)}

        # The warm-up's second half shows how slowly the chains move, and so how many sweeps each draw should get.
        warm = run(WARMUP, 1, 0, 0.1)
        tail = np.dstack([x if name == "theta" else np.log(x) for name, x in warm.items()])[:, WARMUP // 3 :]
        affordable = np.clip(3e7 / ((len(design.R) + 50) * (design.size + 2) ** 2), 1, 12)
        every = int(np.clip(np.ceil(_slowness(tail) / 2.5), 1, affordable))
        run(WARMUP // 3, every, 0.1, 0.1)
        made = run(draws, every, 0.2, 0.8)
        return Sample(design.in_units(made["theta"]) | made, "gibbs")

    def prior_functions(self, X_new: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array] | None:
        if not self.model.proper:
            return None
        h = self.filled({name: prior.draw(rng, size) for name, prior in self.priors.items()}, size)
        slopes = self.prior_weights(h, rng) @ self.design.from_prior.T
        prior = self.model.intercept_prior(self.design)
        first = rng.normal(prior[0], prior[1], size) - slopes @ prior[2] if prior else np.zeros(size)
        return self.design.function(X_new, np.column_stack([first, slopes])), h["sigma"][:, None]

    def log_prior(self, draws: Draws) -> Array | None:
        terms = [prior.logpdf(draws[name]) for name, prior in self.priors.items() if prior.proper]
        return np.sum(terms, axis=0) if terms else None

    # The referee: with orthogonal columns, the weights are independent given the hyperparameters

    def orthogonalised(self, **frozen: float) -> tuple["ShrinkagePosterior", str]:
        """The same prior on orthogonal columns of the same lengths, and the words for that reduction."""
        design, scope = self.design, [f"{name} fixed" for name in frozen]
        cosines = (self.A.T @ self.A) / np.maximum(np.outer(self.lengths, self.lengths), 1e-300)
        orthogonal = np.allclose(cosines, np.eye(design.size), rtol=0, atol=1e-9)
        if orthogonal and not isinstance(self.model.intercept, Normal):
            return dataclasses.replace(self.model, **frozen).condition(self.X, self.y), ", ".join(scope)
        rows = spaced(len(self.y), REFEREED_ROWS)
        keep = np.flatnonzero(design.independent)[: max(1, min(REFEREED_TERMS, len(rows) - 6))]
        columns = np.column_stack([np.ones(len(rows))] * design.intercept + [design.columns(self.X[rows])[:, keep]])
        Q, R = np.linalg.qr(columns)
        X = (Q * np.copysign(1, R.diagonal()))[:, design.intercept :] * self.lengths[keep]
        scope += ["orthogonalised design", *[f"{len(keep)} of the terms"] * (len(keep) < design.size)]
        scope += [f"{len(rows)} of the rows"] * (len(rows) < design.rows)
        spec = dataclasses.replace(self.model, basis=None, scaling=None, **frozen)
        return spec.condition(X * np.sqrt(len(rows) / design.rows), self.y[rows]), ", ".join(scope)

    def referee(self, **frozen: float) -> Referee | None:
        if not self.design.independent.any():
            return None
        part, scope = self.orthogonalised(**frozen)
        design, N = part.design, part.design.rows
        estimate = part.A.T @ design.target / part.lengths**2
        rss = np.square(design.target - part.A @ estimate).sum() + design.roundoff
        prior = part.model.intercept_prior(design)
        mean, spread = prior[:2] if prior else (0.0, np.inf)

        def named(logs: Array) -> Draws:
            return part.filled(dict(zip(part.priors, np.exp(logs.T), strict=True)), len(logs))

        def log_posterior(logs: Array) -> Array:
            h = named(logs)
            sigma = h["sigma"]
            total = part.orthogonal_marginal(h, estimate, sigma[:, None] / part.lengths).sum(axis=1)
            total -= (N - design.intercept - design.size) * np.log(sigma) + rss / (2 * sigma**2)
            if prior:
                total += normal_logpdf(design.means[-1] - mean, np.sqrt(spread**2 + sigma**2 / N))
            return total + sum(p.logpdf(h[name]) for name, p in part.priors.items()) + logs.sum(axis=1)

        guess = {"sigma": np.sqrt(rss / N)}
        centre = np.log([part.typical(name, guess.get(name, 1.0)) for name in part.priors])
        grid = Quadrature.over(log_posterior, centre - 8, centre + 8, 1e-6) if part.priors else None

        def draw(rng: np.random.Generator, size: int) -> Draws:
            h = named(grid.draw(rng, size) if grid else np.empty((size, 0)))
            u = part.orthogonal_weights(h, estimate, h["sigma"][:, None] / part.lengths, rng)
            slopes, precision = u @ design.from_prior.T, N / h["sigma"] ** 2 + spread**-2
            level = design.means[-1] + (mean - design.means[-1]) / spread**2 / precision
            level = design.intercept * rng.normal(level, precision**-0.5)
            theta = np.column_stack([level - slopes @ design.means[:-1], slopes])
            made = design.in_units(theta) | {name: h[name] for name in part.priors}
            return made | {"f": design.function(part.probes, theta)}

        marginals = {name: grid.marginal(d) for d, name in enumerate(part.priors)} if grid else {}
        return Referee(part.probed(part.textbook()), draw, marginals, scope)


def normal_logpdf(x: Any, sd: Any) -> Array:
    return -np.log(sd) - (LOG_2PI + np.square(x / sd)) / 2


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


def choose(values: Array, log_weights: Array, rng: np.random.Generator) -> Array:
    """One value along the first axis, with chance proportional to its weight."""
    log_weights = np.fmax(log_weights, -np.inf)
    total = np.exp(log_weights - log_weights.max(axis=0)).cumsum(axis=0)
    index = (total < total[-1] * rng.random(total.shape[1:])).sum(axis=0)
    return np.take_along_axis(values, index[None], axis=0)[0]


def _slowness(draws: Array) -> float:
    """The largest autocorrelation time, as if each quantity were a first-order autoregression at lag five."""
    change = np.square(draws[:, 5:] - draws[:, :-5]).mean(axis=(0, 1)) / 2
    variance = draws.var(axis=(0, 1))
    correlation = np.max(1 - change[variance > 0] / variance[variance > 0], initial=0).clip(max=0.99)
    return 1.0 if correlation < 0.2 else float(-10 / np.log(correlation))
