"""The lasso, and the Bayesian lasso of Park and Casella (2008), whose mode it is.

    t ~ N(Φw, σ²I)        wⱼ ~ Laplace(0, b)        ŵ = argmin ‖t − Φw‖²/N + λ‖w‖₁

`penalty` is λ, and makes b = 2σ²/(Nλ), so that ŵ is the mode at every σ. `rate` is r, and makes b = σ/r.
The mode has exact zeros. Draws never do.
"""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .arrays import Array, Draws, as_arrays, chunks, spaced
from .bases import Basis
from .lazy import pm
from .linear.base import LinearMethod
from .priors import Flat, Hyper, LogFlat, LogNormal, Normal, OnSquare, Prior, require_hyper
from .shrinkage import ShrinkagePosterior
from .spec import is_number, require


class Lasso(LinearMethod):
    """A prior given as `rate` is on r², as Park and Casella's is. With neither given, r² gets a wide one."""

    penalty: float | None = None
    rate: Hyper = None
    basis: Basis | None = None
    intercept: bool | Flat | Normal = True
    sigma: Hyper = None

    name = "lasso"
    title = "The lasso: a Laplace prior on the weights, and a sparse estimate"
    refereed_by = "optimality conditions, soft threshold, orthogonal design"
    equations = (
        r"t_n \sim \mathcal{N}(b + w^\top \phi(x_n),\ \sigma^2)",
        r"w_j \sim \mathrm{Laplace}(0,\ \sigma / r), \quad \text{or } \mathrm{Laplace}(0,\ 2\sigma^2 / N\lambda)",
        r"\hat{w} = \mathrm{argmin} \|t - b - \Phi w\|^2 / N + \lambda \|w\|_1",
    )
    flat_intercept = True

    def build(self, X: ArrayLike, y: ArrayLike) -> Any:
        given = self.condition(*as_arrays(X, y))
        with pm.Model() as model:
            sigma = given.hyper_variable("sigma", unit=given.design.scaling.y_scale)
            if self.penalty is None:
                b = sigma / given.hyper_variable("rate")
            else:
                b = 2 * sigma**2 / pm.Data("rows_times_penalty", float(len(given.y) * self.penalty))
            unit = given.unit(b)
            w = unit * pm.Laplace("eta", 0, b / unit, shape=given.design.size)
            pm.Normal("y", given.function_variable(w, given.design.from_prior), sigma, observed=pm.Data("t", given.y))
        return model

    def check(self) -> None:
        super().check()
        usable = self.penalty is None or (is_number(self.penalty) and 1e-150 < self.penalty < 1e150)
        require(usable, "penalty", self.penalty, "a positive number (for a prior, use rate; for none, LeastSquares)")
        require_hyper("rate", self.rate)
        require(getattr(self.rate, "proper", True), "rate", self.rate, "a number or a proper prior")
        require_hyper("sigma", self.sigma)
        if self.penalty is not None and self.rate is not None:
            raise ValueError("give the lasso a penalty or a rate, not both")

    @property
    def proper(self) -> bool:
        return self.proper_intercept and getattr(self.sigma or LogFlat(), "proper", True)

    def condition(self, X: Array, y: Array) -> "LassoPosterior":
        left_out = self.penalty is None and self.rate is None
        spec, design = self.designed([(X, y)], standardised=left_out)
        require(design.size, "the number of terms", 0, "1 or more for the lasso")
        if left_out:  # at r² = 2M the prior expects as much signal as noise
            spec = dataclasses.replace(spec, rate=LogNormal(float(np.log(2 * design.size)), 3.0))
        return LassoPosterior(spec, X, y, design)


class LassoPosterior(ShrinkagePosterior):
    @cached_property
    def hypers(self) -> dict[str, Hyper]:
        rate = self.model.rate
        rate = OnSquare(rate) if isinstance(rate, Prior) and not isinstance(rate, OnSquare) else rate
        return {"sigma": self.model.sigma or LogFlat()} | ({} if rate is None else {"rate": rate})

    def scale(self, h: Draws) -> Array:
        """b"""
        return h["sigma"] / h["rate"] if "rate" in h else 2 * h["sigma"] ** 2 / (self.design.rows * self.model.penalty)

    def prior_weights(self, h: Draws, rng: np.random.Generator) -> Array:
        return rng.laplace(0, self.scale(h)[:, None], (len(h["sigma"]), self.design.size))

    def sweeps(self, rng: np.random.Generator, chains: int) -> Iterator[Draws]:
        """A Laplace variable is a Gaussian whose variance is exponential, and given u its precision is Wald's."""
        N, M = self.design.rows, self.design.size
        guess = {"sigma": self.design.scaling.y_scale, "rate": 1.0}
        h = self.filled({k: self.typical(k, guess[k]) * rng.uniform(1, 2, chains) for k in self.priors}, chains)
        relative = np.ones((chains, M))  # each weight's sd, over b

        def prior_sd(h: Draws) -> Array:
            return relative * self.scale(h)[:, None]

        def log_joint(**new: Array) -> Array:
            b, sigma = self.scale(h | new), (h | new)["sigma"]
            return -N * np.log(sigma) - rss / (2 * sigma**2) - M * np.log(b) - size / b

        while True:
            h, factors = self.leap(h, prior_sd, rng)
            u, theta = self.weights(factors, rng)
            rss, size = self.design.rss(theta) + self.design.roundoff, np.abs(u).sum(axis=1)
            h["sigma"] = self.update("sigma", h["sigma"], lambda x: log_joint(sigma=x), (2 * N + M) ** -0.5, rng)
            if "rate" in h:
                h["rate"] = self.update("rate", h["rate"], lambda x: log_joint(rate=x), M**-0.5, rng)
            yield h | {"theta": theta}
            # The root of Michael, Schucany and Haas, written so that it cannot cancel when u is far inside b.
            near, half = np.abs(u) / self.scale(h)[:, None], rng.normal(size=u.shape) ** 2 / 2
            far = near + half + np.sqrt(half * (half + 2 * near))
            relative = np.sqrt(np.where(rng.random(u.shape) * (far + near) < far, far, near**2 / far))

    def _halves(self, h: Draws, estimate: Array, se: Array) -> tuple[Array, Array]:
        """Each side of zero holds a truncated Gaussian: its mean, away from zero, in standard errors, and log mass."""
        b, z = self.scale(h)[:, None], estimate / se
        means = np.stack([z, -z]) - se / b
        # Two forms of one number, each free of cancellation where it is used.
        inner = np.log(special.erfcx(np.abs(means) / np.sqrt(2)) / 2) - z**2 / 2
        outer = special.log_ndtr(means) - se / b * (means + se / b / 2)
        return means, np.where(means < 0, inner, outer) - np.log(2 * b)

    def orthogonal_marginal(self, h: Draws, estimate: Array, se: Array) -> Array:
        return np.logaddexp(*self._halves(h, estimate, se)[1])

    def orthogonal_weights(self, h: Draws, estimate: Array, se: Array, rng: np.random.Generator) -> Array:
        means, masses = self._halves(h, estimate, se)
        positive = rng.random(se.shape) < special.expit(masses[0] - masses[1])
        mean = np.where(positive, *means)
        size = mean - special.ndtri_exp(special.log_ndtr(mean) - rng.exponential(size=se.shape))
        return np.where(positive, se, -se) * size

    # The sparse estimate

    @cached_property
    def mode(self) -> tuple[float, Array]:
        """λ and ŵ, in the prior's coordinates."""
        A, b, N, rate = self.A, self.design.target, self.design.rows, self.model.rate
        if is_number(rate):  # the joint mode of w and σ is the lasso with Nλ = 2σr
            sigma = self.typical("sigma", self.design.scaling.y_scale)
            for _ in range(200):
                u = soft_least_squares(A, b, sigma * rate)
                if "sigma" not in self.priors:
                    break
                pull, count = rate * np.abs(u).sum(), N - self.design.intercept + len(u) + 1
                before, sigma = sigma, (pull + np.sqrt(pull**2 + 4 * count * self._rss(u))) / (2 * count)
                if abs(sigma - before) < 1e-13 * sigma:
                    break
            penalty = 2 * sigma * rate / N
        else:
            penalty = self.model.penalty or self._best_penalty()
        return penalty, soft_least_squares(A, b, N * penalty / 2)

    def _rss(self, u: Array) -> float:
        return float(np.square(self.design.target - self.A @ u).sum()) + self.design.roundoff

    def _best_penalty(self) -> float:
        """λ by leave-one-out error along the path. While no weight changes sign, a residual e becomes e/(1 − h)."""
        design, A, b, N = self.design, self.A, self.design.target, self.design.rows
        top = np.abs(A.T @ b).max()
        if N < 3 or top == 0:
            return 2 * (top or 1.0) / N
        thresholds = top * np.geomspace(1, 1e-5 if design.size < N - 1 else 1e-2, 41)
        path = [soft_least_squares(A, b, threshold) for threshold in thresholds]
        inverses = {(u != 0).tobytes(): np.linalg.pinv(A[:, u != 0]) for u in path}
        scores, rows = np.zeros(len(path)), spaced(N, 20_000)
        for part in chunks(len(rows), design.size):
            Z = design.centred(self.X[rows[part]], design.from_prior)
            t = self.y[rows[part]] - design.scaling.y_centre - design.means[-1]
            free = {
                key: 1 - design.intercept / N - np.square(Z[:, np.frombuffer(key, bool)] @ inverse).sum(axis=1)
                for key, inverse in inverses.items()
            }
            scores += [np.square((t - Z @ u) / free[(u != 0).tobytes()].clip(1e-9)).sum() for u in path]
        best = np.argsort(scores, kind="stable")[: 5 if N * design.size <= 1000 else 1].tolist()
        if len(best) > 1:  # with few rows, signs do change: refit the best few without each row
            best = sorted(best, key=lambda k: _refitted_error(Z, t, thresholds[k], design.intercept))
        return float(2 * thresholds[best[0]] / N)

    @cached_property
    def theta(self) -> Array:
        slopes = self.design.from_prior @ self.mode[1]
        return np.append(self.design.means[-1] - self.design.means[:-1] @ slopes, slopes)

    def estimate(self) -> dict[str, Any]:
        """ŵ, its λ, and the residual sd, counting a degree of freedom for each weight that is not zero."""
        penalty, u = self.mode
        found = self.design.in_units(self.theta)
        if not self.design.scaling.standardised:
            found["w"] = u  # with its zeros exact
        freedom = max(self.design.rows - self.design.intercept - int(np.count_nonzero(u)), 1)
        sigma = np.sqrt(self._rss(u) / freedom) if "sigma" in self.priors else self.model.sigma
        return found | {"sigma": float(sigma), "penalty": float(penalty)}

    def point(self, X_new: Array) -> Array:
        return self.design.function(X_new, self.theta)


def soft_least_squares(A: Array, b: Array, threshold: float) -> Array:
    """argmin ½‖b − Au‖² + threshold·‖u‖₁, exactly.

    Au is the shortest x with |A'(b − x)| ≤ threshold, and u holds the multipliers of those constraints. Lawson and
    Hanson solve such a least-distance problem by non-negative least squares, in finitely many steps.
    """
    from scipy.optimize import nnls

    size, lengths = np.linalg.norm(b), np.linalg.norm(A, axis=0)
    if threshold >= np.abs(A.T @ b).max():
        return np.zeros(A.shape[1])
    lengths[lengths == 0] = 1
    G = np.hstack([A / lengths, -A / lengths])
    bounds = (b @ G - threshold / np.tile(lengths, 2)) / size
    v = nnls(np.vstack([G, bounds]), np.append(np.zeros(len(b)), 1), maxiter=100 * len(bounds))[0]
    return np.subtract(*v.reshape(2, -1)) / (1 - bounds @ v) * size / lengths


def _refitted_error(Z: Array, t: Array, threshold: float, intercept: bool) -> float:
    """The leave-one-out squared error of the lasso on columns and targets that are centred, if it has an intercept."""
    N, total = len(t), 0.0
    for n in range(N):
        shift = intercept / (N - 1)
        u = soft_least_squares(np.delete(Z, n, axis=0) + shift * Z[n], np.delete(t, n) + shift * t[n], threshold)
        total += ((1 + shift) * (t[n] - Z[n] @ u)) ** 2
    return total
