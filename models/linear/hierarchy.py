"""Gaussian linear methods: the weights are integrated out in closed form, and the hyperparameters by quadrature.

    p(h | y) ∝ p(h) p(y | α(h), β(h))        p(w | y) = ∫ N(w | m(h), S(h)) p(h | y) dh

where h holds at most two hyperparameters. Each method says what they are, and how they give α and β.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array, Draws, chunks
from ..lazy import pm, pt
from ..method import Evidence, Marginal, Progress, Referee, Sample, in_chains
from ..mixture import Mixture
from ..priors import LOG_2PI, Hyper, Prior, hyper_variable
from ..quadrature import Quadrature, maximise
from .base import LinearMethod, LinearPosterior
from .design import Blocks, Stream
from .gaussian import Conditional, Spectrum


class GaussianLinear(LinearMethod):
    @property
    def hypers(self) -> dict[str, Hyper]:
        """The resolved hyperparameters by name: first the weights', then the noise's."""
        raise NotImplementedError

    def precisions(self, h: Mapping[str, Any]) -> tuple[Any, Any]:
        """α and β, from arrays or from PyMC variables."""
        raise NotImplementedError

    def reduce(self, blocks: Blocks, X: Array, y: Array) -> "GaussianPosterior":
        """The posterior given all of `blocks`, of which X and y are the rows held in memory."""
        raise NotImplementedError

    def condition(self, X: Array, y: Array) -> "GaussianPosterior":
        return self.reduce([(X, y)], X, y)

    def absorb(self, blocks: Blocks, X: Array, y: Array) -> "GaussianPosterior":
        return self.reduce(Stream(blocks, (X, y)), X, y)


class GaussianPosterior(LinearPosterior):
    closed_form = True

    def __init__(self, model: GaussianLinear, X: Array, y: Array, spectrum: Spectrum) -> None:
        super().__init__(model, X, y, spectrum.design)
        self.spectrum = spectrum
        self.priors = {name: h for name, h in model.hypers.items() if isinstance(h, Prior)}

    # The hyperparameters

    def precisions(self, draws: Draws, size: int) -> tuple[Array, Array]:
        alpha, beta = self.model.precisions(self.model.hypers | {name: draws[name] for name in self.priors})
        return alpha + np.zeros(size), beta + np.zeros(size)

    def named(self, logs: Array) -> Draws:
        """K×D logarithms as draws, with σ wherever β is free."""
        draws = dict(zip(self.priors, np.exp(logs.T), strict=True))
        return draws | ({"sigma": draws["beta"] ** -0.5} if "beta" in draws else {})

    def log_posterior(self, logs: Array) -> Array:
        """log p(y, log h)"""
        draws = self.named(logs)
        prior = sum(prior.logpdf(draws[name]) for name, prior in self.priors.items()) + logs.sum(axis=1)
        return prior + self.spectrum.log_marginal(*self.precisions(draws, len(logs)))

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """Bounds on the logarithms that hold all that the data could favour, and the bulk of each prior."""
        spectrum = self.spectrum
        s = spectrum.s[spectrum.s > 0] if spectrum.s.any() else np.ones(1)
        total = spectrum.rss + spectrum.q @ spectrum.q
        variance = np.log(np.array([spectrum.rss / 100, total * 100]) / self.design.rows)
        penalty = np.log([s.min() ** 2 / 1e3, s.max() ** 2 * 1e3])
        data = {"sigma": variance / 2, "beta": -variance, "penalty": penalty, "alpha": penalty - np.log(total)}
        bulk = np.array([0.001, 0.999])
        ends = [
            np.append(data[name], np.log(prior.ppf(bulk) + 1e-300).clip(*np.sort(data[name]) + np.array([-30, 30])))
            if prior.proper
            else data[name]
            for name, prior in self.priors.items()
        ]
        return np.array([min(end) for end in ends]), np.array([max(end) for end in ends])

    @cached_property
    def quadrature(self) -> Quadrature:
        # The grid keeps its density. A method of `self` would make a cycle, and the rows would outlive the fit.
        rowless = GaussianPosterior(self.model, np.empty(0), np.empty(0), self.spectrum)
        return Quadrature.over(rowless.log_posterior, *self.box)

    def mixed(self, rule: tuple[Array, Array]) -> tuple[Conditional, Array]:
        nodes, weights = rule
        return Conditional(self.spectrum, *self.precisions(self.named(nodes), len(nodes))), weights[:, None]

    @cached_property
    def grid(self) -> tuple[Conditional, Array]:
        """The conditional posterior at each node of the quadrature, and the node's weight."""
        return self.mixed(self.quadrature.rule() if self.priors else (np.empty((1, 0)), np.ones(1)))

    @cached_property
    def nodes(self) -> tuple[Conditional, Array]:
        """The smallest Gauss rule that predicts as the grid does, to 1e-9, near the data and far from them."""
        if not self.priors:
            return self.grid
        s = np.where(self.spectrum.s > 0, self.spectrum.s, self.spectrum.s.max(initial=1))
        far = np.unique(np.linspace(0, len(s) - 1, min(len(s), 4)).astype(int))
        H = np.vstack([np.zeros(len(s)), s / np.sqrt(self.design.rows), 3 * np.eye(len(s))[far] * s])
        exact = self._mixture(self.grid, H, 0.0)
        ys = [exact.mean() + k * exact.std() for k in (-4, 0, 2)]
        for orders in ((2, 4), (4, 4), (6, 6), (12, 8), (20, 14)):
            rule = self.mixed(self.quadrature.gauss(orders[-len(self.priors) :]))
            trial = self._mixture(rule, H, 0.0)
            if all(np.abs(trial.logpdf(y) - exact.logpdf(y)).max() < 1e-9 for y in ys):
                return rule
        return self.grid

    # Sampling

    def draw_hypers(self, rng: np.random.Generator, size: int) -> Draws:
        return self.named(self.quadrature.draw(rng, size)) if self.priors else {}

    def draw_theta(self, rng: np.random.Generator, size: int, hypers: Draws) -> Array:
        return Conditional(self.spectrum, *self.precisions(hypers, size if hypers else 1)).draw(rng, np.ones(size))

    def draw_all(self, rng: np.random.Generator, size: int, hypers: Draws | None = None) -> Draws:
        hypers = self.draw_hypers(rng, size) if hypers is None else hypers
        theta = self.draw_theta(rng, size, hypers)
        return self.design.in_units(theta) | hypers | {"theta": theta}

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample:
        return Sample(in_chains(self.draw_all(rng, chains * (draws or 1000)), chains), "exact", independent=True)

    def complete(self, draws: Draws, rng: np.random.Generator) -> Draws:
        logs = np.log([draws[name] for name in self.priors]).T
        return self.draw_all(rng, len(logs), self.named(logs))

    def hyper_variable(self, name: str) -> Any:
        return hyper_variable(name, self.model.hypers[name], self.typical[name])

    @cached_property
    def typical(self) -> dict[str, float]:
        """A value of the right order for each hyperparameter, from its prior and the scale of the data alone."""
        sd = self.design.scaling.y_scale
        size = float(np.square(self.spectrum.s).sum() / self.design.rows) or 1.0
        guess = {"sigma": sd, "beta": sd**-2, "penalty": size, "alpha": size / sd**2}
        bulk = np.array([0.05, 0.95])
        return {
            name: float(np.clip(guess[name], *h.ppf(bulk)) if h.proper else guess[name]) if isinstance(h, Prior) else h
            for name, h in self.model.hypers.items()
        }

    def gaussian_function(self, alpha: Any) -> Any:
        """Inside a `pm.Model`: f = intercept + Φw, with w ~ N(0, I/α), or flat if α is None.

        Raw columns are too correlated to sample. A rotation leaves this prior as it is, so `eta` is w along the
        principal axes of Φ, each in its natural unit.
        """
        spectrum, sd = self.spectrum, self.design.scaling.y_scale
        unit = sd / np.sqrt(spectrum.s**2 / self.design.rows + self.model.precisions(self.typical)[0] * sd**2)
        if not len(unit):
            eta = pt.zeros(0)
        elif alpha is None:
            eta = pm.Flat("eta", shape=len(unit))
        else:
            eta = pm.Normal("eta", 0, alpha**-0.5 / pm.Data("unit", unit), shape=len(unit))
        return self.function_variable(eta, spectrum.W * unit)

    def textbook(self) -> Any:
        sigma = float(self.precisions(self.mode[0], 1)[1][0] ** -0.5)
        if self.design.rows * sigma**2 < 100 * self.design.roundoff and self.spectrum.rss <= self.design.roundoff:
            raise ValueError("the fit is exact to rounding, so no chain can explore it; only the closed form applies")
        return super().textbook()

    def collapsed(self) -> Any:
        if not self.priors:
            return None
        spectrum, design = self.spectrum, self.design
        flat = not np.any(self.model.precisions(self.typical)[0])
        with pm.Model() as model:
            alpha, beta = self.model.precisions({name: self.hyper_variable(name) for name in self.model.hypers})
            s, q = pm.Data("s", spectrum.s), pm.Data("q", spectrum.q)
            rows, free = pm.Data("rows", float(design.rows)), pm.Data("free", float(design.rows - design.intercept))
            # The data, rotated: qⱼ ~ N(0, sⱼ²/α + 1/β) along the columns, and pure noise across them.
            precision = alpha + beta * s**2
            twice = free * (pt.log(beta) - LOG_2PI) - beta * pm.Data("rss", spectrum.rss)
            twice += pt.sum(pt.log((1 if flat else alpha) / precision) - alpha * beta * q**2 / precision)
            if design.intercept:
                twice -= pt.log(rows)
            if spectrum.prior:
                g = pm.Data("lever", spectrum.lever)
                spread = pm.Data("level_sd", spectrum.prior[1]) ** 2 + 1 / (rows * beta) + pt.sum(g**2 / precision)
                surprise = pm.Data("gap", spectrum.gap) - pt.sum(g * beta * s * q / precision)
                twice -= LOG_2PI + pt.log(spread) + surprise**2 / spread
            pm.Potential("marginal_likelihood", twice / 2)
        return model

    # Prediction

    def noise(self, draws: Draws) -> Array:
        return self.precisions(draws, len(draws["theta"]))[1] ** -0.5

    def _mixture(
        self, rule: tuple[Conditional, Array], H: Array, offset: Any, level: Any = 1.0, noisy: bool = True
    ) -> Mixture:
        """offset + level·(the mean of f) + Hz, with or without the noise."""
        conditional, weight = rule
        mean, variance = conditional.moments(H, level)
        scale = np.sqrt(variance + noisy / conditional.beta[:, None])
        return Mixture(offset + mean, scale, np.sqrt(variance), weight=weight)

    def predictive(self, X_new: Array, draws: Draws | None) -> Mixture:
        if draws is not None:
            return super().predictive(X_new, draws)
        return self._mixture(self.nodes, self.spectrum.rotated(X_new), self.design.scaling.y_centre)

    def held_out(self, rows: Array, draws: Draws | None) -> Mixture:
        if draws is not None:
            return super().held_out(rows, draws)
        H, y = self.spectrum.rotated(self.X[rows]), self.y[rows]
        for conditional, weight in (self.nodes, self.grid):
            mean, variance = conditional.moments(H)
            beta = conditional.beta[:, None]
            free = 1 - beta * variance  # one minus the leverage
            free[free < 1e-9] = np.nan  # lost to rounding: such a row is refitted
            left = Mixture(y - (y - self.design.scaling.y_centre - mean) / free, (beta * free) ** -0.5, weight=weight)
            # The small rule serves only while leaving a row out barely moves the hyperparameters.
            if not np.ptp(left.component_logpdf(y), axis=0).max() > 0.5:
                break
        return left

    def prior_functions(self, X_new: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array] | None:
        spectrum = self.spectrum
        if not self.model.proper:
            return None
        alpha, beta = self.precisions({name: prior.draw(rng, size) for name, prior in self.priors.items()}, size)
        z = rng.normal(size=(size, len(spectrum.s))) / np.sqrt(alpha)[:, None]
        level = rng.normal(*spectrum.prior[:2], size) + z @ spectrum.lever if spectrum.prior else np.zeros(size)
        return self.design.function(X_new, spectrum.theta(level, z)), beta[:, None] ** -0.5

    # Classical answers

    @cached_property
    def mode(self) -> tuple[Draws, Array]:
        """The most probable log hyperparameters, and θ given them."""
        h = self.named(maximise(self.log_posterior, *self.box)[None]) if self.priors else {}
        at = Conditional(self.spectrum, *self.precisions(h, 1))
        return h, self.spectrum.theta(at.level(at.mean), at.mean)[0]

    def estimate(self) -> dict[str, Any]:
        h, theta = self.mode
        hypers = self.model.hypers | {name: values[0] for name, values in h.items()}
        hypers["sigma"] = self.precisions(h, 1)[1][0] ** -0.5
        return self.design.in_units(theta) | {name: float(value) for name, value in hypers.items()}

    def point(self, X_new: Array) -> Array:
        f = np.empty(len(X_new))
        for rows in chunks(len(f), self.design.size, 100_000):
            f[rows] = self.design.function(X_new[rows], self.mode[1])
        return f

    def evidence(self, sample: Sample) -> Evidence | None:
        if not self.model.proper:
            return None
        return Evidence(self.quadrature.log_integral if self.priors else float(self.log_posterior(np.empty((1, 0)))[0]))

    def log_prior(self, draws: Draws) -> Array | None:
        size = len(draws["theta"])
        terms = [prior.logpdf(draws[name]) for name, prior in self.priors.items() if prior.proper]
        alpha = self.precisions(draws, size)[0]
        if alpha.all() and next(iter(self.model.hypers)) not in self.priors and self.design.size:
            weights = draws["theta"][:, 1:] if self.design.scaling.standardised else draws["w"]
            terms.append((self.design.size * np.log(alpha) - alpha * np.square(weights).sum(axis=1)) / 2)
        return np.sum(terms, axis=0) if terms else None

    def functional(self, H: Array, offset: Any, level: Any) -> Mixture:
        """The exact posterior of offset + level·(the mean of f) + Hz."""
        return self._mixture(self.grid, H, offset, level, noisy=False)

    def hyper_marginals(self) -> dict[str, Marginal]:
        found: dict[str, Marginal] = {name: self.quadrature.marginal(d) for d, name in enumerate(self.priors)}
        return found | ({"sigma": self.quadrature.marginal(len(found) - 1, -0.5)} if "beta" in found else {})

    def marginals(self) -> dict[str, Marginal]:
        design, T, W = self.design, self.design.to_raw, self.spectrum.W
        found = self.hyper_marginals()
        if design.size:
            found["w"] = self.functional(T[1:, 1:] @ W, 0.0, 0.0)
        if design.intercept:
            found["intercept"] = self.functional((T[:1, 1:] - design.means[:-1]) @ W, design.scaling.y_centre, 1.0)
        return found

    def referee(self) -> Referee | None:
        def draw(rng: np.random.Generator, size: int) -> Draws:
            draws = self.draw_all(rng, size)
            return {name: draws[name] for name in self.reported(draws)} | {
                "f": self.design.function(self.probes, draws["theta"])
            }

        f = self.functional(self.spectrum.rotated(self.probes), self.design.scaling.y_centre, 1.0)
        return Referee(self.probed(self.textbook()), draw, self.marginals() | {"f": f})
