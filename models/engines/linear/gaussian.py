"""Gaussian linear methods: the weights are integrated out in closed form, and the hyperparameters by quadrature.

    p(h | y) ∝ p(h) p(y | α(h), β(h))        p(w | y) = ∫ N(w | m(h), S(h)) p(h | y) dh

where h holds at most two hyperparameters. Each method says what they are, and how they give α and β.
"""

import dataclasses
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from ...core.arrays import LOG_2PI, Array, Draws, chunks
from ...core.lazy import Model, pm, pt
from ...core.mixture import Mixture
from ...core.observations import Observations
from ...core.protocols import Estimates, Evidence, Marginal, Whitening
from ...core.sample import Progress, Sample, in_chains
from ...parts.matrices import dense
from ...parts.priors import prior
from ...referees.gaussian import GaussianLinear
from ...referees.quadrature import Quadrature, maximise
from .posterior import LinearPosterior
from .spectrum import Conditional, Spectrum

MOST_CELLS = 2_000_000  # nodes × weights
MOST_RETUNING = 3e9  # rows × the cost of a factorisation, past which leave-one-out retunes by folds


def log_posterior(model: GaussianLinear, spectrum: Spectrum, U: Array) -> Array:
    """log p(y, u) at each point of the hyperparameters."""
    hypers = model.hyperparameters
    return hypers.log_prior(U) + spectrum.log_marginal(*model.precisions(hypers.at(U)))


class GaussianPosterior(LinearPosterior[GaussianLinear]):
    closed_form = True

    def __init__(self, model: GaussianLinear, data: Observations, spectrum: Spectrum) -> None:
        super().__init__(model, data, spectrum.design)
        self.spectrum = spectrum
        if self.design.rows**2 * self.design.size * min(self.design.rows, self.design.size) > MOST_RETUNING:
            self.exact_loo_rows = 0
        # A method of `self` would make a cycle with the grid that keeps it, and the rows would outlive the fit.
        self.log_posterior = partial(log_posterior, model, spectrum)

    # The hyperparameters

    def precisions(self, draws: Draws, size: int) -> tuple[Array, Array]:
        return self.model.precisions(self.hypers.filled(draws, size))

    def named(self, U: Array) -> Draws:
        """Points as draws, with σ wherever β is free."""
        draws = self.hypers.free(U)
        return draws | ({"sigma": draws["beta"] ** -0.5} if "beta" in draws else {})

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """Bounds on the coordinates that hold all that the data could favour, and the bulk of each prior."""
        spectrum = self.spectrum
        s = spectrum.s[spectrum.s > 0] if spectrum.s.any() else np.ones(1)
        total = spectrum.rss + spectrum.q @ spectrum.q
        variance = np.log(np.array([spectrum.rss / 100, total * 100]) / self.design.rows)
        penalty = np.log([s.min() ** 2 / 1e3, s.max() ** 2 * 1e3])
        data = {"sigma": variance / 2, "beta": -variance[::-1], "penalty": penalty, "alpha": penalty - np.log(total)}
        low, high = np.array([data[name] for name in self.hypers.priors]).T
        first, last = (self.hypers.quantiles(q).clip(low - 30, high + 30) for q in (0.001, 0.999))
        return np.fmin(low, first), np.fmax(high, last)

    @cached_property
    def quadrature(self) -> Quadrature:
        return Quadrature.over(self.log_posterior, *self.box)

    def mixed(self, rule: tuple[Array, Array]) -> tuple[Conditional, Array]:
        nodes, weights = rule
        return Conditional(self.spectrum, *self.precisions(self.named(nodes), len(nodes))), weights[:, None]

    @cached_property
    def grid(self) -> tuple[Conditional, Array]:
        """The conditional posterior at each node of the quadrature, and the node's weight."""
        return self.mixed(self.quadrature.rule() if self.hypers else (np.empty((1, 0)), np.ones(1)))

    @cached_property
    def nodes(self) -> tuple[Conditional, Array]:
        """The smallest Gauss rule that predicts as the grid does, to 1e-9, near the data and far from them."""
        if not self.hypers:
            return self.grid
        s = np.where(self.spectrum.s > 0, self.spectrum.s, self.spectrum.s.max(initial=1))
        far = np.unique(np.linspace(0, len(s) - 1, min(len(s), 4)).astype(int))
        noise = self.design.rows / self.design.total  # that of a typical row
        H = np.vstack([np.zeros(len(s)), s / np.sqrt(self.design.total), 3 * np.eye(len(s))[far] * s * noise**0.5])
        exact = self._mixture(self.grid, H, 0.0, 1.0, noise)
        ys = [exact.mean() + k * exact.std() for k in (-4, 0, 2)]
        for orders in ((2, 4), (4, 4), (8, 4), (8, 6), (12, 8), (20, 14)):
            rule = self.mixed(self.quadrature.gauss(orders[-len(self.hypers) :]))
            trial = self._mixture(rule, H, 0.0, 1.0, noise)
            if all(np.abs(trial.logpdf(y) - exact.logpdf(y)).max() < 1e-9 for y in ys):
                return rule
        return self.grid

    # Sampling

    def draw_hypers(self, rng: np.random.Generator, size: int) -> Draws:
        return self.named(self.quadrature.draw(rng, size)) if self.hypers else {}

    def draw_theta(self, rng: np.random.Generator, size: int, hypers: Draws) -> Array:
        return Conditional(self.spectrum, *self.precisions(hypers, size if hypers else 1)).draw(rng, np.ones(size))

    def draw_all(self, rng: np.random.Generator, size: int, hypers: Draws | None = None) -> Draws:
        hypers = self.draw_hypers(rng, size) if hypers is None else hypers
        theta = self.draw_theta(rng, size, hypers)
        return self.terms.in_units(theta) | hypers | {"theta": theta}

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample:
        return Sample(in_chains(self.draw_all(rng, chains * (draws or 1000)), chains), "exact", independent=True)

    def complete(self, draws: Draws, rng: np.random.Generator) -> Draws:
        U = self.hypers.coordinates(draws)
        return self.draw_all(rng, len(U), self.named(U))

    # In PyMC

    @cached_property
    def typical(self) -> dict[str, float]:
        """Every hyperparameter, and σ, at the mode."""
        h = self.hypers.filled(self.mode[0], 1)
        return {name: float(values[0]) for name, values in (h if "sigma" in h else h | self.model.noise(h)).items()}

    def require_explorable(self) -> None:
        """Refuse what only the closed form can do."""
        exact = self.spectrum.rss <= self.design.roundoff
        if exact and self.design.rows * self.model.noise_unit(self.typical["sigma"]) ** 2 < 100 * self.design.roundoff:
            raise ValueError("the fit is exact to rounding, so no chain can explore it; only the closed form applies")
        if self.model.flat_weights and not self.design.independent.all():
            raise ValueError("some terms are aliased, so under a flat prior no chain can converge; leave them out")

    def textbook(self) -> Model:
        self.require_explorable()
        return super().textbook()

    def coordinates(self, model: Model) -> Sequence[Whitening]:
        """The weights along the principal axes of Φ, standardised by their posterior given α and β."""
        if "y" not in model:  # the collapsed model has no weights
            return ()
        self.require_explorable()
        spectrum = Spectrum.of(self.design, self.spectrum.prior, self.model.flat_weights, square=True)
        (alpha, beta), s, q = self.model.precisions(self.hypers_in(model)), spectrum.s, spectrum.q
        precision = alpha + beta * s**2
        return self.whitenings(self.typical, spectrum.W, beta * (s * q) / precision, precision**-0.5, beta**-0.5)

    def collapsed(self) -> Model | None:
        if not self.hypers:
            return None
        spectrum, design, flat = self.spectrum, self.design, self.model.flat_weights
        sd, size = design.scaling.noise_scale, float(np.square(spectrum.s).sum() / design.rows) or 1.0
        start = self.hypers.typical({"sigma": sd, "beta": sd**-2, "penalty": size, "alpha": size / sd**2})
        with pm.Model() as model:
            h = {name: prior(name, value, initval=start[name]) for name, value in self.hypers.settings.items()}
            alpha, beta = self.model.precisions(h)
            s, q = pm.Data("s", spectrum.s), pm.Data("q", spectrum.q)
            total, free = pm.Data("total", design.total), pm.Data("free", float(design.rows - design.intercept))
            # The data, rotated: qⱼ ~ N(0, sⱼ²/α + 1/β) along the columns, and pure noise across them.
            precision = alpha + beta * s**2
            twice = free * (pt.log(beta) - LOG_2PI) - beta * pm.Data("rss", spectrum.rss)
            twice += pt.sum(pt.log((1 if flat else alpha) / precision) - alpha * beta * q**2 / precision)
            if design.intercept:
                twice -= pt.log(total)
            if spectrum.prior:
                g = pm.Data("lever", spectrum.lever)
                spread = pm.Data("level_sd", spectrum.prior.sd) ** 2 + 1 / (total * beta) + pt.sum(g**2 / precision)
                innovation = pm.Data("gap", spectrum.gap) - pt.sum(g * beta * s * q / precision)
                twice -= LOG_2PI + pt.log(spread) + innovation**2 / spread
            pm.Potential("marginal_likelihood", (twice + pm.Data("log_weights", design.log_weights)) / 2)
        return model

    # Prediction

    def _mixture(self, rule: tuple[Conditional, Array], H: Array, offset: float, level: float, noise: float) -> Mixture:
        """offset + level·(the mean of f) + Hz, plus an error of variance noise/β."""
        conditional, weight = rule
        mean, variance = conditional.moments(H, level)
        scale = np.sqrt(variance + noise / conditional.beta[:, None])
        return Mixture(offset + mean, scale, np.sqrt(variance), weight=weight)

    def predictive(self, X_new: Array, draws: Draws | None) -> Mixture:
        if draws is not None:
            return self.where_estimable(super().predictive(X_new, draws), X_new)
        return self.where_estimable(self.predicted(self.spectrum.rotated(X_new)), X_new)

    @property
    def exact_width(self) -> int:
        return max(len(self.nodes[1]), min(8 * self.design.size, 1000), 50)  # so that a chunk's terms stay in the cache

    def predicted(self, H: Array) -> Mixture:
        noise = 0.0 if self.model.fixed_sigma == 0 else 1.0
        return self._mixture(self.nodes, H, self.design.scaling.y_centre, 1.0, noise)

    def where_estimable(self, y: Mixture, X_new: Array) -> Mixture:
        """Under a flat prior, a row that depends on the weight of an aliased term could be anything."""
        if not self.model.flat_weights or self.design.independent.all():
            return y
        known = self.design.estimable(X_new)
        return dataclasses.replace(
            y, scale=np.where(known, y.scale, np.inf), f_scale=np.where(known, y.f_scale, np.inf)
        )

    def training_rows(self, rows: Array) -> tuple[Array, Array, Array | float]:
        """H, the target less its offset and centre, and the weight."""
        data = self.model.weighted(self.data.take(rows))
        weights = 1.0 if data.weights is None else data.weights
        return self.design.centred(data.X, self.spectrum.W), data.y - self.design.scaling.y_centre, weights

    def held_out(self, rows: Array, draws: Draws | None) -> Mixture:
        if draws is not None:
            return super().held_out(rows, draws)
        (H, t, row_weights), y = self.training_rows(rows), self.y[rows]
        for conditional, weight in (self.nodes, self.grid):
            residual, free = conditional.residuals(H, t, row_weights)  # a row with a NaN is refitted
            left = Mixture(y - residual / free, (conditional.beta[:, None] * row_weights * free) ** -0.5, weight=weight)
            # The small rule serves only while leaving a row out barely moves the hyperparameters.
            if not np.ptp(left.component_logpdf(y), axis=0).max() > 0.5:
                break
        return left

    # Classical answers

    @cached_property
    def mode(self) -> tuple[Draws, Array]:
        """The most probable log hyperparameters, and θ given them."""
        h = self.named(maximise(self.log_posterior, *self.box)[None]) if self.hypers else {}
        at = Conditional(self.spectrum, *self.precisions(h, 1))
        return h, self.spectrum.theta(at.level(at.mean), at.mean)[0]

    def estimate(self) -> Estimates:
        return {**self.terms.in_units(self.mode[1]), **self.typical}

    def point(self, X_new: Array) -> Array:
        f = np.empty(len(X_new))
        for rows in chunks(len(f), self.design.size, 100_000):
            f[rows] = self.terms.function(X_new[rows], self.mode[1])
        return f

    def evidence(self, sample: Sample) -> Evidence | None:
        if not self.model.proper:
            return None
        return Evidence(self.quadrature.log_integral if self.hypers else float(self.log_posterior(np.empty((1, 0)))[0]))

    def functional(self, H: Array, offset: float, level: float) -> Mixture:
        """The exact posterior of offset + level·(the mean of f) + Hz."""
        # Thousands of weights get every other node, which is good to `quadrature.error`: about five digits.
        many = self.hypers and len(H) * len(self.grid[1]) > MOST_CELLS
        rule = self.mixed(self.quadrature.rule(lost=1e-7, stride=2)) if many else self.grid
        return self._mixture(rule, H, offset, level, noise=0.0)

    @cached_property
    def coefficients(self) -> Array:
        """H for the intercept, to which the mean of f is added, and then for each weight."""
        T, along = self.terms.raw_map, self.spectrum.along
        return np.vstack([along(dense(T[:1, 1:]) - self.design.means[:-1]), along(T[1:, 1:])])

    def hyper_marginals(self) -> dict[str, Marginal]:
        found = self.quadrature.marginals(self.hypers) if self.hypers else {}
        if "beta" in found:
            found["sigma"] = self.quadrature.marginal(len(found) - 1, self.hypers.lowest[-1], power=-0.5)
        return found

    def marginals(self) -> dict[str, Marginal]:
        return dict(self._marginals)

    @cached_property
    def _marginals(self) -> dict[str, Marginal]:
        design, H, found = self.design, self.coefficients, self.hyper_marginals()
        if design.size:
            w = self.functional(H[1:], 0.0, 0.0)
            aliased = self.model.flat_weights & ~design.independent
            found["w"] = dataclasses.replace(w, loc=np.where(aliased, np.nan, w.loc))
        if design.intercept:
            found["intercept"] = self.functional(H[:1], design.scaling.y_centre, 1.0)
        return found
