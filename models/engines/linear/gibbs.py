"""Gibbs sampling under priors that are scale mixtures of Gaussians, such as the lasso's and the horseshoe's.

Given their scales the weights are Gaussian, and R of the data's QR holds all that the rows say about them. So a
Gibbs sweep costs the same whatever the number of rows.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from ...core.arrays import Array, Draws
from ...core.sample import Progress, Sample
from ...core.spec import require
from ...core.threads import in_threads
from ...parts.priors import is_proper
from ...referees.orthogonal import SparseLinear
from ...referees.quadrature import choose
from ..convergence import shortfall
from .conditional import ByRows, ByTerms, Conditional
from .shrinkage import ShrinkagePosterior

MAX_SAMPLED_TERMS = 2000
WARMUP = 300
DRAWS, MORE_DRAWS, MOST_DRAWS = 1000, 500, 3000  # in each chain, by default: more while they have not mixed

type Scales = tuple[Array, Array | float]
"""At some hyperparameters: the prior sd of each u, and the log density of whatever else is held meanwhile."""


class GibbsPosterior[M: SparseLinear](ShrinkagePosterior[M]):
    """u are the weights that the prior acts on, and h the hyperparameters. A subclass gives the `sweeps`."""

    def sweeps(self, rng: np.random.Generator, chains: int) -> Iterator[Draws]:
        """Endless states of all the chains: `theta`, the hyperparameters, and any other variable of the model."""
        raise NotImplementedError

    def start(self, rng: np.random.Generator, chains: int) -> Draws:
        typical = self.typical(1.0)
        scattered = {name: typical[name] * rng.uniform(1, 2, chains) for name in self.hypers.priors}
        return self.hypers.filled(scattered, chains)

    @cached_property
    def is_wide(self) -> bool:
        return self.design.size > max(1.5 * self.design.rows, 20)

    @cached_property
    def _factoriser(self) -> ByTerms:
        return (ByRows if self.is_wide else ByTerms)(self.design, self.design.intercept_prior(self.model))

    def walk(self, *names: str) -> "Walk":
        """A walk over those of these hyperparameters that are free. The rows that no weight can fit pin σ down."""
        design, widths = self.design, self._widths
        most = {"sigma": max(design.rows - design.size, design.rows / 4, 10) ** -0.5}
        return Walk({name: min(most.get(name, 0.5), widths[name]) for name in names if name in widths})

    def collapsed_steps(
        self, h: Draws, given: Callable[[Draws], Scales], walks: Sequence["Walk"], rng: np.random.Generator
    ) -> tuple[Draws, list[Conditional]]:
        """Metropolis steps on the hyperparameters with u integrated out, and the factors to draw u from after them.

        Given many weights, or weights that the data hardly touch, a Gibbs step alone would barely move their scale.
        """

        def factorised(h: Draws) -> tuple[list[Conditional], Array]:
            sd, log_prior = given(h)
            factors = [self._factoriser.given(own, noise) for own, noise in zip(sd, h["sigma"], strict=True)]
            return factors, log_prior + np.array([factor.log_evidence for factor in factors])

        factors, before = factorised(h)
        for walk in (walk for walk in walks if walk.names):
            new, odds = dict(h), -before
            for name, step in zip(walk.names, walk.steps(h, rng), strict=True):
                new[name], prior = h[name] * np.exp(step), self.hypers.priors[name]
                odds += prior.logpdf(new[name]) - prior.logpdf(h[name]) + step
            proposed, after = factorised(new)
            taken = after + odds > -rng.exponential(size=len(factors))
            factors = [proposed[c] if taken[c] else old for c, old in enumerate(factors)]
            h = {name: np.where(taken, new[name], h[name]) for name in h}
            before = np.where(taken, after, before)
        return h, factors

    def weights(self, factors: list[Conditional], rng: np.random.Generator) -> tuple[Array, Array]:
        """A draw of u, and the same as θ, from each factor."""
        both = np.array([factor.draw(rng) for factor in factors])
        return both[:, 1:], self.as_theta(both[:, 0], both[:, 1:])

    def as_theta(self, level: Array, u: Array) -> Array:
        slopes = u if self.design.scaling.standardised else u @ self.design.prior_axes.T
        return np.column_stack([level * self.design.intercept, slopes])

    def update(
        self,
        name: str,
        x: Array,
        log_likelihood: Callable[[Array], Array],
        sd: float,
        rng: np.random.Generator,
        points: int = 24,
    ) -> Array:
        """One hyperparameter's next value in each chain. `sd` is about the likelihood's width in log x."""
        if name not in self.hypers.priors:
            return x
        prior = self.hypers.priors[name]
        return lattice_step(x, lambda x: log_likelihood(x) + prior.logpdf(x), min(sd, self._widths[name]), rng, points)

    @cached_property
    def _widths(self) -> dict[str, float]:
        quartiles = np.array([0.25, 0.75])
        return {
            name: np.ptp(np.log(h.ppf(quartiles) + 1e-300)) if h.proper else 1 for name, h in self.hypers.priors.items()
        }

    def _in_halves(self, rng: np.random.Generator, chains: int) -> Iterator[Draws]:
        """`sweeps` with half of the chains in each of two threads, which pays where a sweep is dear."""
        halves = list(map(self.sweeps, rng.spawn(2), [chains // 2, chains - chains // 2]))
        while True:
            for pair in zip(*in_threads(lambda half: list(islice(half, 50)), halves), strict=True):
                yield {name: np.concatenate([state[name] for state in pair]) for name in pair[0]}

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample:
        design = self.design
        limit = f"within the sampler's limit of {MAX_SAMPLED_TERMS:,}"
        require(design.size <= MAX_SAMPLED_TERMS, "the number of terms", design.size, limit)
        if design.rows < 2 and not is_proper(self.hypers.settings["sigma"]):
            raise ValueError("one row says nothing about the noise; give sigma, or a proper prior for it")
        states = self._in_halves(rng, chains) if self.is_wide and chains > 1 else self.sweeps(rng, chains)
        fixed = self.hypers.settings.keys() - self.hypers.priors.keys()

        def run(count: int, every: int, start: float, share: float) -> Draws:
            kept = []
            for k in range(count):
                kept.append([next(states) for _ in range(every)][-1])
                progress(start + share * (k + 1) / count)
            return {name: np.stack([state[name] for state in kept], axis=1) for name in kept[0] if name not in fixed}

        def watched(made: Draws) -> Draws:
            return {name: made[name] for name in ("theta", *self.hypers.priors)}

        # The warm-up's second half shows how slowly the chains move, and so how many sweeps each draw should get.
        warm = run(WARMUP, 1, 0, 0.1)
        tail = np.dstack([warm["theta"], *(np.log(warm[name]) for name in self.hypers.priors)])[:, WARMUP // 3 :]
        affordable = np.clip(2e7 / self._factoriser.cost, 1, 12)
        every = int(np.clip(np.ceil(_autocorrelation_time(tail) / 2.5), 1, affordable))
        run(WARMUP // 3, every, 0.1, 0.1)
        made = run(length := draws or DRAWS, every, 0.2, 0.8)
        while not draws and length < MOST_DRAWS and shortfall(watched(made), chains, length) > 1:
            length += MORE_DRAWS
            more = run(MORE_DRAWS, every, 1 - MORE_DRAWS / length, MORE_DRAWS / length)
            made = {name: np.concatenate([x, more[name]], axis=1) for name, x in made.items()}
        return Sample(self.terms.in_units(made["theta"]) | made, "gibbs")


def seconds(model: SparseLinear, rows: int, inputs: int, draws: int | None) -> float:
    """Each sweep takes a few factorisations, by the terms or by the rows."""
    terms = model.basis.size(inputs) if model.basis else inputs
    sweep = 4e-4 + (1.2e-10 * (rows + 50) ** 2 * terms if terms > 1.5 * rows else 4e-10 * (terms + 50) * terms**2)
    return sweep * (5 * WARMUP + (draws or 4 * DRAWS)) if terms <= MAX_SAMPLED_TERMS else 0.0


class Walk:
    """Random-walk proposals that take the posterior's shape during warm-up, and are fixed after it."""

    def __init__(self, widths: dict[str, float]) -> None:
        self.names, self.root, self.seen = list(widths), np.diag(list(widths.values())), list[Array]()

    def steps(self, h: Draws, rng: np.random.Generator) -> Array:
        """In the logarithm of each of its hyperparameters, for each chain."""
        x = np.log([h[name] for name in self.names])
        if len(self.seen) < WARMUP:
            self.seen.append(x)
            if len(self.seen) % (WARMUP // 3) == 0:
                shape = np.atleast_2d(np.cov(np.hstack(self.seen[len(self.seen) // 2 :])))
                self.root = np.linalg.cholesky(2 / len(x) ** 0.5 * shape + self.root @ self.root.T / 100)
        return self.root @ rng.normal(size=x.shape)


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


def _autocorrelation_time(draws: Array) -> float:
    """The largest autocorrelation time, as if each quantity were a first-order autoregression at lag five."""
    change = np.square(draws[:, 5:] - draws[:, :-5]).mean(axis=(0, 1)) / 2
    variance = draws.var(axis=(0, 1))
    correlation = np.max(1 - change[variance > 0] / variance[variance > 0], initial=0).clip(max=0.99)
    return 1.0 if correlation < 0.2 else float(-10 / np.log(correlation))
