"""Referees: the conditional Gaussian where hyperparameters are fixed, and quadrature over those that are not.

The quadrature shares no factorisation with the solvers. One eigendecomposition of K serves every amplitude and σ.
"""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array, Draws, spaced
from ..lazy import pm, pt
from ..method import Marginal, Referee
from ..mixture import Mixture
from ..quadrature import Quadrature
from .process import integrated, weights

if TYPE_CHECKING:
    from .posterior import HyperPosterior, KernelPosterior

QUADRATURE_ROWS = 30  # NUTS on the textbook model costs the cube of this
MOST_FREE = 3
PROBES = 8


def spread_rows(X: Array, count: int) -> Array:
    """At most `count` rows, spread evenly along the first input."""
    return np.sort(np.argsort(X[:, 0], kind="stable")[spaced(len(X), count)])


def on_fewer_rows(posterior: "KernelPosterior", count: int) -> Referee:
    rows, model = spread_rows(posterior.X, count), posterior.model.dense()
    scope = f"{len(rows)} of {len(posterior.y):,} rows" if len(rows) < len(posterior.y) else ""
    return _narrowed(model.condition(posterior.X[rows], posterior.y[rows]).referee(), scope)


def _narrowed(referee: Referee, scope: str) -> Referee:
    return dataclasses.replace(referee, scope="; ".join(filter(None, [scope, referee.scope])))


def latent(model: Any, X: Array, draw: Callable[[np.random.Generator, int], Draws], f: Any) -> Referee:
    """The latent function at a few of its rows: hundreds of nearly equal comparisons would only blunt the test."""
    rows = spread_rows(X, PROBES)
    with model:
        pm.Deterministic("f_at", model["f"][pm.Data("probes", rows)])

    def drawn(rng: np.random.Generator, size: int) -> Draws:
        draws = draw(rng, size)
        draws["f_at"] = draws.pop("f")[:, rows]
        return draws

    return Referee(model, drawn, {"f_at": Mixture(f.loc[:, rows], f.scale[:, rows], df=f.df)})


def by_quadrature(posterior: "HyperPosterior") -> Referee:
    covariance, model = posterior.covariance, posterior.model
    if len(posterior.y) > QUADRATURE_ROWS or model != model.dense():
        return on_fewer_rows(posterior, QUADRATURE_ROWS)
    if len(covariance.free) > MOST_FREE:
        wanted = [covariance.names[name].start for name in ("sigma", covariance.prefix(0) + "amplitude")]
        keep = list(dict.fromkeys(index for index in (*wanted, *covariance.free) if index in covariance.free))
        kernel, sigma = covariance.pinned(model.kernel, posterior.theta, keep[:MOST_FREE])
        reduced = dataclasses.replace(model, kernel=kernel, sigma=sigma).condition(posterior.X, posterior.y)
        scope = f"{MOST_FREE} of {len(covariance.free)} hyperparameters, the rest fixed at their mode"
        return _narrowed(reduced.referee(), scope)
    return _Integral(posterior).referee()


class _Integral:
    def __init__(self, posterior: "HyperPosterior") -> None:
        self.posterior, self.covariance, self.mean = posterior, posterior.covariance, posterior.mean
        # Between training rows and beyond the last, so that the conditional has something to do.
        X = posterior.X[spread_rows(posterior.X, 5)]
        self.probes = np.unique(np.vstack([(X[1:] + X[:-1])[::2] / 2, X[-1] + (X[-1] - X[0]) / 20]), axis=0)
        reach = [
            (m.centre - 7 * sd, m.centre + 7 * sd) for m in posterior.modes for sd in [np.linalg.norm(m.root, axis=1)]
        ]
        self.grid = Quadrature.over(self.log_density, np.min(reach, axis=(0, 1)), np.max(reach, axis=(0, 1)), 1e-4)

    def _grams(self, U: Array, probes: Array) -> tuple[Array, Array, Array]:
        """log det C, S'C⁻¹S for S = [H, t, k(X, probes)], and k(probes, probes), at each point."""
        covariance, X, R = self.covariance, self.posterior.X, self.posterior.process.solver.R
        thetas = covariance.at(U)
        noise, shapes, variance = covariance.noise(thetas.T), thetas.copy(), np.ones(len(U))
        shapes[:, -1] = 1
        if len(covariance.terms) == 1:  # the amplitudes only scale K
            amplitudes = [slots["amplitude"].start for slots in covariance.slots]
            variance, shapes[:, amplitudes] = np.square(thetas[:, amplitudes]).prod(axis=1), 1
        size = R.shape[1] + len(probes)
        log_det, G, prior = np.empty(len(U)), np.empty((len(U), size, size)), np.empty((len(U), *(len(probes),) * 2))
        distinct, which = np.unique(shapes, axis=0, return_inverse=True)
        both, n = np.vstack([X, probes]), len(X)
        for k, shape in enumerate(distinct):
            K, at = covariance.matrix(shape, both, both), np.flatnonzero(which == k)
            values, Q = np.linalg.eigh(K[:n, :n])
            spectrum = variance[at, None] * values.clip(0) + noise[at, None]
            S = Q.T @ np.hstack([R, K[:n, n:]])
            log_det[at] = np.log(spectrum).sum(axis=1)
            G[at] = ((1 / spectrum) @ (S[:, :, None] * S[:, None]).reshape(n, -1)).reshape(-1, size, size)
            prior[at] = variance[at, None, None] * K[n:, n:]
        scale = np.where(np.arange(size) < R.shape[1], 1, variance[:, None])
        return log_det, G * scale[:, :, None] * scale[:, None], prior

    def log_density(self, U: Array) -> Array:
        log_det, G, _ = self._grams(U.clip(-100, 100), self.probes[:0])
        return integrated(self.mean, len(self.posterior.y), log_det, G) + self.posterior.target.log_prior(U)

    def _conditionals(self, U: Array) -> tuple[Array, Array]:
        """The mean of (β, f − offset) at each point, and a square root of its covariance."""
        _, G, prior = self._grams(U, self.probes)
        p, q = self.mean.size, len(self.probes)
        beta, root = weights(self.mean, G[:, : p + 1, : p + 1])
        rest = self.mean.columns(self.probes) - G[:, p + 1 :, :p]
        values, vectors = np.linalg.eigh(prior - G[:, p + 1 :, p + 1 :])
        own = vectors * np.sqrt(values.clip(0) + self.covariance.floor(self.covariance.at(U).T)[:, None])[:, None]
        roots = np.block([[root, np.zeros((len(U), p, q))], [rest @ root, own]])
        return np.hstack([beta, G[:, p + 1 :, p] + np.matvec(rest, beta)]), roots

    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        """θ from a spline through the grid, and the rest given the nearest node, so that no draw costs a factor."""
        from scipy import ndimage

        grid, low = self.grid, np.array([axis[0] for axis in self.grid.axes])
        spline = ndimage.spline_filter(grid.values.clip(grid.values.max() - 60), mode="mirror")

        def interpolated(U: Array) -> Array:
            return ndimage.map_coordinates(spline, ((U - low) / grid.steps).T, mode="mirror", prefilter=False)

        U = dataclasses.replace(grid, log_density=interpolated).draw(rng, size)
        centres, roots = self._conditionals(low + np.round((U - low) / grid.steps) * grid.steps)
        beta, f = np.split(centres + np.matvec(roots, rng.standard_normal(centres.shape)), [self.mean.size], axis=1)
        free = {name: np.exp(u) for name, u in zip(self._names(), U.T, strict=True)}
        return free | self.mean.named(beta) | {"f": self.mean.offset + f}

    def _names(self) -> list[str]:
        """The model's variable for each free element of θ."""
        every = [
            name if at.stop - at.start == 1 else f"{name}_{d}"
            for name, at in self.covariance.names.items()
            for d in range(at.stop - at.start)
        ]
        return [every[index] for index in self.covariance.free]

    def referee(self) -> Referee:
        nodes, weight = self.grid.rule(lost=1e-5)
        centres, roots = (x[:, self.mean.size :] for x in self._conditionals(nodes))
        marginals: dict[str, Marginal] = {name: self.grid.marginal(d) for d, name in enumerate(self._names())}
        marginals["f"] = Mixture(self.mean.offset + centres, np.linalg.norm(roots, axis=2), weight=weight[:, None])
        return Referee(
            self.posterior.model.build(self.posterior.X, self.posterior.y, self.probes), self.draw, marginals
        )


def conditional(kernel: Any, given: dict[str, Any], X_new: Any, floor: Any) -> Any:
    """A zero-mean GP at new inputs, from `pm.gp`'s conditional. It is non-centred, so it costs NUTS no gradient."""
    with pm.Model(model=None):
        node = pm.gp.Marginal(cov_func=kernel).conditional("f", X_new, given=given, jitter=0.0).owner
    centre, spread = node.op.dist_params(node)
    root = pt.linalg.cholesky(spread + floor * pt.eye(X_new.shape[0]))
    return centre + root @ pm.Normal("f_z", shape=X_new.get_value().shape[0])
