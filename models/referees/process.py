"""The closed form that the Gaussian process and kernel ridge share (Rasmussen and Williams, 2.2 and 2.7).

With C = K + σ²I, and a mean H(x)·β whose weights are N(0, I) or flat:

    β | t ~ N(β̂, A⁻¹)        A = H'C⁻¹H + I        β̂ = A⁻¹H'C⁻¹t

    f(x) | t ~ N(h'β̂ + k'C⁻¹(t − Hβ̂), k(x, x) − k'C⁻¹k + r'A⁻¹r)        r = h − H'C⁻¹k
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from ..core.arrays import LOG_2PI, Array, Draws, count, feature_names, gaussian_draws, groups, spread_rows
from ..core.inputs import Recoding
from ..core.lazy import Tensor, pm, pt
from ..core.method import Labels, Method, Posterior, Problem, Referee, coords_of
from ..core.mixture import Mixture
from ..core.observations import Observations
from ..core.spec import require
from ..parts.inducing import Frozen
from ..parts.kernels.composition import Kernel, Leaf
from ..parts.kernels.covariance import Covariance, resolution
from ..parts.kernels.library import Linear, Periodic
from ..parts.means import Mean, MeanSetting, Trend
from ..parts.noise import RowNoise

MOST_ROWS = 10_000  # of the PyMC model, and inputs of a joint draw
LATENT_ROWS = 1000  # up to here, a model whose kernel is fixed has f among its variables
VALIDATED_ROWS, FIXED_VALIDATED_ROWS, REFEREED_ROWS = 320, 1000, 300
PROBES = 8


class KernelMethod(Method):
    """t ~ N(mean + f, σ²I), with a Gaussian process prior on f. A subclass has the fields `kernel` and `mean`."""

    parametric = False
    brief_inputs, brief_rows = 6, 80
    flat_mean: ClassVar[bool] = False  # whether a mean that is a basis has flat weights

    if TYPE_CHECKING:

        @property
        def kernel(self) -> Kernel | None: ...
        @property
        def mean(self) -> MeanSetting: ...
        @property
        def solver(self) -> str | Frozen: ...

    def without_intercept(self) -> Self:
        require(not self.mean, "with a formula that removes the intercept, the mean", self.mean, "0 or left out")
        return self.replaced(mean=0.0)

    def usable(self, recoding: Recoding) -> Recoding:
        """Columns are mixed only where each part of the kernel sees none of them, or all at default lengthscales."""

        def is_free(leaf: Leaf, columns: set[int]) -> bool:
            seen = columns.intersection(leaf.inputs or columns)
            given = leaf.lengthscale is not None or (isinstance(leaf, Linear) and leaf.amplitude is not None)
            return not seen or (seen == columns and not given and not isinstance(leaf, Periodic))

        leaves = self.kernel.leaves if self.kernel else []
        if any(leaf.lengthscale is None for leaf in leaves) or not leaves:
            return recoding.only(lambda columns: all(is_free(leaf, columns) for leaf in leaves))
        return Recoding()

    # The resolved spec

    def covariance(self, X: Array) -> Covariance:
        raise NotImplementedError

    def stretch(self, draws: Draws) -> Array | float:
        """A factor on every sd of the `covariance`, for each draw."""
        return 1.0

    def mean_for(self, y: Array) -> Mean:
        return Mean.of(self.mean, y, flat=self.flat_mean)

    # In a `pm.Model`

    def coords(self, X: ArrayLike) -> dict[str, list[str]]:
        """The names of the inputs, if X has them."""
        if len(np.asarray(X)) > MOST_ROWS:
            raise ValueError(f'the textbook form is limited to {MOST_ROWS:,} rows; use form="auto"')
        names = feature_names(X)
        return {"input": self.recoding.features(names), **coords_of(self._vector_labels(names))} if names else {}

    def is_latent(self, X: Array) -> bool:
        """Whether f is a variable of the model. Otherwise it is integrated out."""
        return len(X) <= LATENT_ROWS and not self.covariance(X).hypers

    def jitter_share(self, data: Observations) -> Array:
        """K is singular to rounding, so a model that samples f counts a sliver of the noise as part of f.

        It is the same variance in every row, and this share of each row's noise.
        """
        covariance, noise = self.covariance(data.X), RowNoise.of(data.weights, data.se)
        variance = np.broadcast_to(noise.variance(covariance.noise(covariance.fixed)), len(data))
        least = variance.min()
        return np.clip(covariance.floor(covariance.fixed) / 2, 1e-6 * least, least / 2) / variance

    def observe(
        self,
        mean: "pm.gp.mean.Mean",
        cov: "pm.gp.cov.Covariance",
        noise: Tensor,
        X: Tensor,
        t: Tensor,
        data: Observations,
    ) -> "pm.gp.Latent | pm.gp.Marginal":
        """The variable `y`: the process plus Gaussian noise, whose variance is `noise`/weight + se²."""
        rows = {name: pm.Data(name, values.astype(float), dims="row") for name, values in data.extras.items()}
        if "weights" in rows or "se" in rows:
            noise = noise / rows.get("weights", 1.0) + rows.get("se", 0.0) ** 2
        if not self.is_latent(data.X):
            gp, observed = pm.gp.Marginal(mean_func=mean, cov_func=cov), t - rows["offset"] if "offset" in rows else t
            gp.marginal_likelihood("y", X, observed, sigma=pt.sqrt(noise), jitter=0.0, dims="row")
            return gp
        jitter = self.jitter_share(data).max() * pt.min(noise)
        gp = pm.gp.Latent(mean_func=mean, cov_func=cov + pm.gp.cov.WhiteNoise(pt.sqrt(jitter)))
        f = gp.prior("f", X, reparameterize=False, jitter=0.0, dims="row")
        pm.Normal("y", f + rows["offset"] if "offset" in rows else f, pt.sqrt(noise - jitter), observed=t, dims="row")
        return gp

    @staticmethod
    def above_rounding(variance: Tensor, cov: "pm.gp.cov.Covariance", X: Tensor) -> Tensor:
        """A noise variance, kept above the least that double precision can tell from none beside this kernel."""
        return pt.sqrt(variance**2 + (resolution(len(X.get_value())) * cov(X, diag=True).max()) ** 2)

    # The closed form

    def plain(self, data: Observations) -> Posterior[Self]:
        return ConditionalGaussian(self, data.X, data.y, **data.extras)

    def prior_functions(
        self, X_new: Array, size: int, rng: np.random.Generator, data: Observations
    ) -> tuple[Array, Array] | None:
        if not self.proper:
            return None
        require_joint(X_new)
        covariance, mean, stretch = self.covariance(data.X), self.mean_for(data.y), self.stretch({})
        thetas = np.column_stack(list(covariance.hypers.draw(rng, size).values())).clip(max=1e60)
        thetas[:, covariance.free] = thetas[:, covariance.free].clip(1e-60)
        f = mean.offset + rng.standard_normal((size, mean.size)) @ mean.columns(X_new).T
        for theta, at in groups(thetas):
            f[at] += stretch * gaussian_draws(covariance.matrix(theta, X_new, X_new), at.sum(), rng)
        return f, stretch * np.sqrt(covariance.noise(thetas.T))[:, None]

    def log_prior(self, draws: Draws, data: Observations) -> Array | None:
        covariance = self.covariance(data.X)
        return covariance.hypers.log_density(dict(zip(covariance.hypers.settings, covariance.of(draws).T, strict=True)))

    def affordable(self, problem: Problem[Self]) -> Problem[Self]:
        """A solver that was frozen for many rows has no meaning on a few, and measures its own error in the fit."""
        most = VALIDATED_ROWS if self.covariance(problem.data.X).hypers else FIXED_VALIDATED_ROWS
        if len(problem.data) > most and not isinstance(self.solver, str):
            problem = problem.reduced("with the dense solver", self.replaced(solver="dense"))
        return problem.on_at_most(most)

    def solvable(self, problem: Problem[Self]) -> Problem[Self]:
        return problem.on_at_most(REFEREED_ROWS)

    def noise_posterior(self, misfit: float, df: int, rng: np.random.Generator, size: int) -> Draws:
        """Draws of whatever `stretch` depends on, given t'C⁻¹t at the best mean."""
        return {}

    def referee(self, data: Observations) -> Referee | None:
        """For a kernel that is fixed. Hundreds of nearly equal comparisons would blunt the test, so f is at a few."""
        rows = spread_rows(data.X, PROBES)
        mean = self.mean_for(data.y)
        given = _Given(self.covariance(data.X), mean, data)
        centre, spread = given.joint(data.X[rows])
        # The model's f holds a sliver of the noise, which leans towards the row's own target.
        share, p = self.jitter_share(data)[rows], mean.size
        kept = np.append(np.ones(p), 1 - share)
        centre = kept * centre + np.append(np.zeros(p), share * (without_offset(data)[rows] - mean.offset))
        spread = np.outer(kept, kept) * spread + np.diag((1 - kept) * kept * np.append(np.zeros(p), given.each[rows]))
        with self.build(data.X, data.y, **data.extras) as model:
            pm.Deterministic("f_at", model["f"][rows])

        def draw(rng: np.random.Generator, size: int) -> Draws:
            scales = self.noise_posterior(given.misfit, len(data) - p, rng, size)
            both = centre + self.stretch(scales) * gaussian_draws(spread, size, rng)
            return scales | mean.named(both[:, :p]) | {"f_at": mean.offset + both[:, p:]}

        return Referee(model, draw)

    # What users see

    def reported(self, draws: Draws) -> list[str]:
        assert self.kernel
        return [name for name in (*self.kernel.names, "sigma", "df", "shape", "intercept", "w", "f") if name in draws]

    def labels(self, features: Sequence[str], X: Array) -> Labels:
        rows: Labels = {"f": ("row", [str(row) for row in range(len(X))])} if self.is_latent(X) else {}
        return self._vector_labels(features) | rows

    def _vector_labels(self, features: Sequence[str]) -> Labels:
        assert self.kernel
        terms: Labels = {"w": ("term", self.mean.basis.terms(features))} if isinstance(self.mean, Trend) else {}
        return self.kernel.labels(self.recoding.features(features)) | terms


class _Given:
    """The formulas above, at one θ."""

    def __init__(self, covariance: Covariance, mean: Mean, data: Observations, theta: Array | None = None) -> None:
        self.covariance, self.mean, self.X = covariance, mean, data.X
        self.theta = covariance.fixed if theta is None else theta
        self.noise = float(covariance.noise(self.theta))
        self.each = np.broadcast_to(RowNoise.of(data.weights, data.se).variance(self.noise), len(data))
        C = covariance.matrix(self.theta, data.X, data.X) + np.diag(self.each)
        self.L = np.linalg.cholesky(C)
        self.H, t = self.whitened(mean.columns(data.X)), self.whitened(without_offset(data) - mean.offset)
        self.A = self.H.T @ self.H + (not mean.flat) * np.eye(mean.size)
        self.beta = np.linalg.solve(self.A, self.H.T @ t)
        self.residual = t - self.H @ self.beta
        self.misfit = float(self.residual @ t)
        self.log_det = 2 * np.log(self.L.diagonal()).sum() + np.linalg.slogdet(self.A)[1]

    def whitened(self, B: Array) -> Array:
        return linalg.solve_triangular(self.L, B, lower=True)

    def _terms(self, X_new: Array) -> tuple[Array, Array, Array]:
        """The mean of f − offset, L⁻¹k, and r."""
        V, h = self.whitened(self.covariance.matrix(self.theta, self.X, X_new)), self.mean.columns(X_new)
        return h @ self.beta + V.T @ self.residual, V, h - V.T @ self.H

    def marginal(self, X_new: Array) -> tuple[Array, Array]:
        """The mean and variance of f − offset at each row."""
        centre, V, r = self._terms(X_new)
        from_mean = np.vecdot(r, np.linalg.solve(self.A, r.T).T)
        return centre, (self.covariance.diagonal(self.theta, X_new) - np.square(V).sum(axis=0)).clip(0) + from_mean

    def joint(self, X_new: Array) -> tuple[Array, Array]:
        """The mean and covariance of (β, f − offset)."""
        (centre, V, r), p = self._terms(X_new), self.mean.size
        r = np.vstack([np.eye(p), r])
        spread = r @ np.linalg.solve(self.A, r.T)
        spread[p:, p:] += self.covariance.matrix(self.theta, X_new, X_new) - V.T @ V
        return np.append(self.beta, centre), spread

    def left_out(self) -> tuple[Array, Array]:
        """For each row given the others, the error of its prediction and the variance of that error."""
        W = self.whitened(np.eye(len(self.X)))
        through_mean = W.T @ self.H
        precision = np.square(W).sum(axis=0) - np.vecdot(through_mean, np.linalg.solve(self.A, through_mean.T).T)
        return W.T @ self.residual / precision, 1 / precision


class ConditionalGaussian[M: KernelMethod](Posterior[M]):
    """Predictions from draws of the hyperparameters, with f and the mean integrated out."""

    components = 100  # each costs a factorisation

    @cached_property
    def covariance(self) -> Covariance:
        return self.model.covariance(self.X)

    @cached_property
    def mean(self) -> Mean:
        return self.model.mean_for(self.y)

    @cached_property
    def noise(self) -> RowNoise:
        return RowNoise.of(self.data.weights, self.data.se)

    def _each(self, draws: Draws | None) -> Iterator[tuple[_Given, Array]]:
        """The conditional at each distinct θ, and which of the draws share it."""
        for theta, at in groups(self.covariance.of(draws)):
            yield _Given(self.covariance, self.mean, self.data, theta), at

    def predictive(self, X_new: Array, draws: Draws | None) -> Mixture:
        assert draws is not None
        loc, variance, noise = np.empty((3, count(draws), len(X_new)))
        for given, at in self._each(draws):
            (loc[at], variance[at]), noise[at] = given.marginal(X_new), given.noise
        stretch = self.model.stretch(draws)
        return Mixture(self.mean.offset + loc, stretch * np.sqrt(variance + noise), stretch * np.sqrt(variance))

    def held_out(self, rows: Array, draws: Draws | None) -> Mixture:
        assert draws is not None
        error, variance = np.empty((2, count(draws), len(self.y)))
        for given, at in self._each(draws):
            error[at], variance[at] = given.left_out()
        return Mixture((self.y - error)[:, rows], self.model.stretch(draws) * np.sqrt(variance[:, rows]))

    def _holds_f(self, draws: Draws) -> bool:
        return "f" in draws and draws["f"].shape[1] == len(self.y)

    def likelihood(self, rows: Array, draws: Draws) -> Mixture:
        """Given f if the model has it. Otherwise the rows are one observation, so each is given the others."""
        if not self._holds_f(draws):
            return self.held_out(rows, draws)
        noise = self.noise.variance(self.covariance.noise(self.covariance.fixed))
        variance = (1 - self.model.jitter_share(self.data)) * noise
        f = draws["f"] + self.extras.get("offset", 0.0)
        return Mixture(f[:, rows], self.model.stretch(draws) * np.sqrt(variance[rows]))

    def functions(self, X_new: Array, draws: Draws, rng: np.random.Generator) -> Array:
        require_joint(X_new)
        (centre, deviation), p = np.empty((2, count(draws), len(X_new))), self.mean.size
        for given, at in self._each(draws):
            middle, spread = given.joint(X_new)
            centre[at], deviation[at] = middle[p:], gaussian_draws(spread[p:, p:], at.sum(), rng)
        return self.mean.offset + centre + self.model.stretch(draws) * deviation

    def log_likelihood(self, draws: Draws) -> Array:
        if self._holds_f(draws):
            return self.likelihood(np.arange(len(self.y)), draws).component_logpdf(self.y).sum(axis=1)
        return self.marginal_likelihood(draws)

    def marginal_likelihood(self, draws: Draws) -> Array:
        """log p(t | θ) at each draw, with f and the mean integrated out."""
        log_det, misfit = np.empty((2, count(draws)))
        for given, at in self._each(draws):
            log_det[at], misfit[at] = given.log_det, given.misfit
        variance = np.ravel(self.model.stretch(draws)) ** 2
        free = len(self.y) - self.mean.flat * self.mean.size
        return -(log_det + misfit / variance + free * np.log(variance) + len(self.y) * LOG_2PI) / 2


def without_offset(data: Observations) -> Array:
    return data.y if data.offset is None else data.y - data.offset


def require_joint(X: Array) -> None:
    if len(X) > MOST_ROWS:
        raise ValueError(f"a joint draw is limited to {MOST_ROWS:,} inputs, not {len(X):,}; use a coarser grid")
    if np.isnan(X).any():
        raise ValueError("a joint draw needs inputs with no missing values")
