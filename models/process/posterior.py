"""What follows from a Gaussian process on its data: with hyperparameters fixed, and with priors on them."""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array, Draws
from ..method import Evidence, Labels, Marginal, Note, Posterior, Progress, Referee, Sample, in_chains
from ..mixture import Mixture
from ..solvers.choice import Choice, make_solver, search
from ..solvers.dense import Dense
from ..solvers.solver import gaussian_draws
from . import referee, sampler
from .covariance import Covariance
from .means import Mean
from .modes import Mode, Target
from .process import Process, weights

MAX_JOINT = 10_000  # inputs in one joint draw of a function
SHOWN_ROWS = 1000  # up to here, a posterior with fixed hyperparameters holds f at every row
REFEREE_ROWS = 300


class KernelPosterior(Posterior):
    """Predictions, which average over a row of θ for each draw."""

    def __init__(self, model: Any, X: Array, y: Array, covariance: Covariance, mean: Mean, solver: Choice) -> None:
        super().__init__(model, X, y)
        self.covariance, self.mean, self._solver = covariance, mean, solver

    @cached_property
    def process(self) -> Process:
        R = np.column_stack([self.mean.columns(self.X), self.y - self.mean.offset])
        return Process(make_solver(self._solver, self.covariance, self.X, R), self.mean)

    @property
    def theta(self) -> Array:
        """The point estimate."""
        return self.covariance.fixed

    def _mixture(self, loc: Array, f_variance: Array, noise: Array | float, draws: Draws | None) -> Mixture:
        return Mixture(loc, np.sqrt(f_variance + noise), np.sqrt(f_variance))

    def _noise(self, thetas: Array) -> Array:
        return self.covariance.noise(thetas.T)[:, None]

    def _stretch(self, draws: Draws) -> Array | float:
        """The factor on every sd, for each draw."""
        return 1.0

    def predictive(self, X_new: Array, draws: Draws | None) -> Mixture:
        thetas = self.covariance.of(draws)
        return self._mixture(*self.process.latent(thetas, X_new), self._noise(thetas), draws)

    def held_out(self, rows: Array, draws: Draws | None) -> Mixture:
        thetas = self.covariance.of(draws)
        (error, variance), noise = self.process.held_out(thetas, rows), self._noise(thetas)
        return self._mixture(self.y[rows] - error, (variance - noise).clip(0), noise, draws)

    @cached_property
    def _part_names(self) -> list[str]:
        terms, leaves = self.covariance.terms, self.covariance.leaves
        names = [" × ".join(f"{type(leaves[k]).__name__} (k{k})" for k in term) for term in terms]
        names[0] += " + mean" * bool(self.mean.size or self.mean.offset)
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
        _require_joint(X_new)
        thetas, stretch = self.covariance.of(draws), self._stretch(draws)
        beta, f = self.process.draw_weights(thetas, rng, stretch), np.empty((len(thetas), len(X_new)))
        for theta, at in _groups(thetas):
            f[at] = self.process.functions(theta, X_new, beta[at], rng, np.broadcast_to(stretch, (len(f), 1))[at])
        return f

    def prior_functions(self, X_new: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array] | None:
        if not self.model.proper:
            return None
        _require_joint(X_new)
        thetas = np.tile(self.covariance.fixed, (size, 1))
        for index, prior in zip(self.covariance.free, self.covariance.priors, strict=True):
            thetas[:, index] = prior.draw(rng, size).clip(1e-60, 1e60)
        f = self.mean.offset + rng.standard_normal((size, self.mean.size)) @ self.mean.columns(X_new).T
        for theta, at in _groups(thetas):
            f[at] += gaussian_draws(self.covariance.matrix(theta, X_new, X_new), at.sum(), rng)
        return f, np.sqrt(self._noise(thetas))

    def estimate(self) -> dict[str, Any]:
        beta = weights(self.mean, self.process.grams(self.theta[None])[1][0])[0]
        named = self.covariance.named(self.theta, fixed=True) | self.mean.named(beta)
        return {name: value if np.ndim(value) else float(value) for name, value in named.items()}

    def point(self, X_new: Array) -> Array:
        return self.process.latent(self.theta[None], X_new)[0][0]

    def reported(self, draws: Draws) -> list[str]:
        return [
            name for name in (*self.covariance.named(self.covariance.fixed), "intercept", "w", "f") if name in draws
        ]

    def labels(self, features: Sequence[str]) -> Labels:
        labels: Labels = {}
        for k, leaf in enumerate(self.covariance.leaves):
            inputs = [features[d] for d in leaf.columns(len(features))]
            axis = self.covariance.prefix(k) + "input" if leaf.inputs else "input"
            vectors = [name for name, at in self.covariance.slots[k].items() if at.stop - at.start > 1]
            labels |= {self.covariance.prefix(k) + name: (axis, inputs) for name in vectors}
        return labels | ({"w": ("term", self.mean.design.basis.terms(features))} if self.mean.design else {})

    def notes(self, features: Sequence[str]) -> Sequence[Note]:
        return self.process.solver.notes(self.theta[None]) if self.closed_form else ()


class FixedPosterior(KernelPosterior):
    """Every hyperparameter is a number, so the posterior is Gaussian."""

    closed_form = True
    components = 100

    @cached_property
    def shown(self) -> Array:
        """The rows at which the draws hold f."""
        whole = len(self.y) <= SHOWN_ROWS and isinstance(self.process.solver, Dense)
        return np.arange(len(self.y)) if whole else np.array([len(self.y) // 2])

    def _scales(self, rng: np.random.Generator, size: int) -> Draws:
        return {}

    def _draw(self, rng: np.random.Generator, size: int) -> Draws:
        drawn = self._scales(rng, size)
        stretch = self._stretch(drawn)
        beta = self.process.draw_weights(np.tile(self.theta, (size, 1)), rng, stretch)
        f = self.process.functions(self.theta, self.X[self.shown], beta, rng, stretch)
        return drawn | self.mean.named(beta) | {"f": f}

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample:
        return Sample(in_chains(self._draw(rng, chains * (draws or 1000)), chains), "exact", independent=True)

    def labels(self, features: Sequence[str]) -> Labels:
        whole = len(self.shown) == len(self.y)
        return super().labels(features) | ({"f": ("row", [str(row) for row in self.shown])} if whole else {})

    def marginals(self) -> Mapping[str, Marginal]:
        f = self._mixture(*self.process.latent(self.theta[None], self.X[self.shown]), 0.0, None)
        return {"f": f} if len(self.shown) == len(self.y) else {}

    def log_likelihood(self, draws: Draws) -> Array:
        if draws["f"].shape[1] < len(self.y):
            return self.process.log_likelihood(self.covariance.of(draws))
        sd = np.sqrt(self.covariance.noise(self.theta)) * self._stretch(draws)
        return Mixture(draws["f"], sd).component_logpdf(self.y).sum(axis=1)

    def log_evidence(self) -> float:
        return float(self.process.log_likelihood(self.theta[None])[0])

    def evidence(self, sample: Sample) -> Evidence | None:
        return Evidence(self.log_evidence()) if self.model.proper else None

    def referee(self) -> Referee | None:
        if len(self.y) > REFEREE_ROWS or not isinstance(self.process.solver, Dense):
            return referee.on_fewer_rows(self, REFEREE_ROWS)
        return referee.latent(self.textbook(), self.X, self._draw, self.marginals()["f"])


class HyperPosterior(KernelPosterior):
    """Some hyperparameters have priors. They are sampled, with the function and the mean integrated out."""

    @cached_property
    def components(self) -> int:  # type: ignore[override]
        """Each costs a factorisation. Where that is dear there are many rows, and the draws differ little."""
        return int(np.clip(0.15 / self.process.solver.seconds, 100 if len(self.y) < 50_000 else 32, 1000))

    @cached_property
    def target(self) -> Target:
        return Target(self.process)

    @cached_property
    def modes(self) -> list[Mode]:
        return search(self.process)

    @property
    def theta(self) -> Array:
        return self.covariance.at(self.modes[0].centre)

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample:
        start = time.perf_counter()
        run = sampler.sample(self.target, self.modes, rng, chains, draws, progress)
        thetas = self.covariance.at(run.u.reshape(-1, run.u.shape[-1]))
        drawn = in_chains(self.complete(self.covariance.named(thetas), rng), chains)
        notes = (*run.notes, *self.process.solver.notes(thetas[:: max(1, len(thetas) // 4)]))
        if np.median(thetas[:, -1] ** 2 / self.covariance.floor(thetas.T)) < 2:
            floor = np.median(self.covariance.floor(thetas.T)) ** 0.5
            notes += (Note(f"The noise is too small to measure; the algebra takes its sd to be at least {floor:.2g}."),)
        return Sample(drawn, run.sampler, run.stats, notes=notes, seconds={"sample": time.perf_counter() - start})

    def collapsed(self) -> Any:
        """For the dense solver there is none: `pm.gp.Marginal` has already integrated the function out."""
        from .collapsed import collapsed

        return None if isinstance(self.process.solver, Dense) else collapsed(self.process)

    def complete(self, draws: Draws, rng: np.random.Generator) -> Draws:
        return draws | self.mean.named(self.process.draw_weights(self.covariance.of(draws), rng))

    def log_prior(self, draws: Draws) -> Array:
        free = self.covariance.of(draws)[:, self.covariance.free]
        return self.target.log_prior(np.log(free)) - np.log(free).sum(axis=1)

    def log_likelihood(self, draws: Draws) -> Array:
        return self.process.log_likelihood(self.covariance.of(draws))

    def evidence(self, sample: Sample) -> Evidence | None:
        """By importance sampling: from the sampler's own proposals or, after another sampler, from fresh ones."""
        if not self.model.proper:
            return None
        log_weight = sample.stats.get("log_weight") if sample.sampler == "independence" else None
        if log_weight is None:
            rng = np.random.default_rng(0)
            proposal = sampler.adapt(self.target, self.modes, rng, 2000, lambda done: None)[0]
            return Evidence(sampler.Batch.of(self.target, proposal, rng, 2000).log_evidence, "estimated")
        return Evidence(float(np.logaddexp.reduce(log_weight.ravel()) - np.log(log_weight.size)), "estimated")

    def referee(self) -> Referee | None:
        return referee.by_quadrature(self)


def _groups(thetas: Array) -> list[tuple[Array, Array]]:
    distinct, which = np.unique(thetas, axis=0, return_inverse=True)
    return [(theta, which == k) for k, theta in enumerate(distinct)]


def _require_joint(X: Array) -> None:
    if len(X) > MAX_JOINT:
        raise ValueError(f"a joint draw is limited to {MAX_JOINT:,} inputs, not {len(X):,}; use a coarser grid")
    if np.isnan(X).any():
        raise ValueError("a joint draw needs inputs with no missing values")
