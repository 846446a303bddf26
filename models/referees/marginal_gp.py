"""Quadrature over up to three hyperparameters of a Gaussian process, with f and the mean integrated out.

    p(θ | t) ∝ p(θ) · N(t | 0, C + HH')

One eigendecomposition of K serves every amplitude and σ.
"""

import numpy as np

from ..core.arrays import Array, Draws, groups, spread_rows
from ..core.lazy import pm
from ..core.method import Referee
from ..core.mixture import Mixture
from ..core.observations import Observations
from ..parts.noise import RowNoise
from .process import KernelMethod, without_offset
from .quadrature import Quadrature

MOST_ROWS = 30  # NUTS on the model costs the cube of this
MOST_FREE = 3


class MarginalGP:
    """A resolved GP with priors, on a few rows."""

    def __init__(self, method: KernelMethod, data: Observations) -> None:
        self.method, self.data = method, data
        self.covariance, self.mean = method.covariance(data.X), method.mean_for(data.y)
        # Between training rows and beyond the last, so that the conditional has something to do.
        X = np.unique(data.X[spread_rows(data.X, 5)], axis=0)
        self.probes = np.unique(np.vstack([(X[1:] + X[:-1])[::2] / 2, X[-1] + (X[-1] - X[0]) / 20]), axis=0)

    def _grams(self, U: Array, probes: Array) -> tuple[Array, Array, Array]:
        """log det C, S'C⁻¹S for S = [H, t, k(X, probes)], and k(probes, probes), at each point."""
        covariance, X = self.covariance, self.data.X
        R = np.column_stack([self.mean.columns(X), without_offset(self.data) - self.mean.offset])
        thetas = covariance.at(U)
        noise, shapes, variance = covariance.noise(thetas.T), thetas.copy(), np.ones(len(U))
        shapes[:, -1] = 1
        rows = RowNoise.of(self.data.weights, self.data.se)
        root = np.broadcast_to(rows.share**-0.5, len(X))  # scaled by it, every row has the same σ
        if len(covariance.terms) == 1 and self.data.se is None:  # the amplitudes only scale K
            amplitudes = [slots["amplitude"].start for slots in covariance.slots]
            variance, shapes[:, amplitudes] = np.square(thetas[:, amplitudes]).prod(axis=1), 1
        size = R.shape[1] + len(probes)
        log_det, G, prior = np.empty(len(U)), np.empty((len(U), size, size)), np.empty((len(U), *(len(probes),) * 2))
        both, n = np.vstack([X, probes]), len(X)
        for shape, at in groups(shapes):
            K = covariance.matrix(shape, both, both)
            values, Q = np.linalg.eigh(root[:, None] * (K[:n, :n] + rows.known * np.eye(n)) * root)
            spectrum = variance[at, None] * values.clip(0) + noise[at, None]
            S = (Q.T * root) @ np.hstack([R, K[:n, n:]])
            log_det[at] = np.log(spectrum).sum(axis=1)
            G[at] = ((1 / spectrum) @ (S[:, :, None] * S[:, None]).reshape(n, -1)).reshape(-1, size, size)
            prior[at] = variance[at, None, None] * K[n:, n:]
        scale = np.where(np.arange(size) < R.shape[1], 1, variance[:, None])
        return log_det, G * scale[:, :, None] * scale[:, None], prior

    def _weights(self, G: Array) -> tuple[Array, Array]:
        """β̂ and A."""
        p = self.mean.size
        A = G[:, :p, :p] + (not self.mean.flat) * np.eye(p)
        return np.linalg.solve(A, G[:, :p, p : p + 1])[..., 0], A

    def log_posterior(self, U: Array) -> Array:
        """Up to a constant."""
        log_det, G, _ = self._grams(U.clip(-60, 60), self.probes[:0])
        beta, A = self._weights(G)
        misfit = G[:, -1, -1] - np.vecdot(G[:, :-1, -1], beta)
        return self.covariance.hypers.log_prior(U) - (log_det + np.linalg.slogdet(A)[1] + misfit) / 2

    def mode(self) -> Array:
        """A peak that is reached from the prior's medians."""
        from scipy.optimize import minimize

        start = self.covariance.hypers.quantiles(0.5)
        return minimize(lambda u: -self.log_posterior(u[None])[0], start, bounds=np.add.outer(start, [-30, 30])).x

    def _conditionals(self, U: Array) -> tuple[Array, Array]:
        """The mean and covariance of (β, f − offset) at each point."""
        _, G, prior = self._grams(U, self.probes)
        (beta, A), p = self._weights(G), self.mean.size
        rest = self.mean.columns(self.probes) - G[:, p + 1 :, :p]
        r = np.concatenate([np.broadcast_to(np.eye(p), A.shape), rest], axis=1)
        spread = r @ np.linalg.solve(A, r.mT)
        spread[:, p:, p:] += prior - G[:, p + 1 :, p + 1 :]
        return np.hstack([beta, G[:, p + 1 :, p] + np.matvec(rest, beta)]), spread

    def referee(self) -> Referee:
        hypers, mean, mode = self.covariance.hypers, self.mean, self.mode()
        low, high = np.minimum(hypers.quantiles(1e-4), mode - 3), np.maximum(hypers.quantiles(1 - 1e-4), mode + 3)
        grid = Quadrature.over(self.log_posterior, low.clip(mode - 12), high.clip(max=mode + 12), 1e-4)
        nodes, weight = grid.rule(lost=1e-5)
        centres, spreads = self._conditionals(nodes)
        sds = np.sqrt(spreads.diagonal(axis1=1, axis2=2)[:, mean.size :].clip(0))
        marginals = grid.marginals(hypers)
        marginals["f"] = Mixture(mean.offset + centres[:, mean.size :], sds, weight=weight[:, None])

        def draw(rng: np.random.Generator, size: int) -> Draws:
            """θ from a spline through the grid, and the rest given the nearest node, so that no draw costs a factor."""
            U, first = grid.interpolated.draw(rng, size), np.array([axis[0] for axis in grid.axes])
            both = _one_from_each(*self._conditionals(first + np.round((U - first) / grid.steps) * grid.steps), rng)
            made = self.covariance.named(self.covariance.at(U)) | mean.named(both[:, : mean.size])
            return {name: made[name] for name in self.method.reported(made)} | {"f": mean.offset + both[:, mean.size :]}

        model = self.method.build(self.data.X, self.data.y, **self.data.extras)
        with pm.Model(model=None):  # only its mean and covariance are wanted, so that it costs NUTS no gradient
            conditional = model.gp.conditional("f", self.probes, jitter=0.0).owner
        for name, moment in zip(("f_mean", "f_covariance"), conditional.op.dist_params(conditional), strict=True):
            pm.Deterministic(name, moment, model=model)

        def derived(draws: Draws, rng: np.random.Generator) -> Draws:
            return {"f": _one_from_each(draws["f_mean"], draws["f_covariance"], rng)}

        return Referee(model, draw, marginals, derived=derived)


def _one_from_each(means: Array, covariances: Array, rng: np.random.Generator) -> Array:
    """A draw from each of a stack of Gaussians."""
    values, vectors = np.linalg.eigh(covariances)
    return means + np.matvec(vectors, np.sqrt(values.clip(0)) * rng.standard_normal(means.shape))
