"""The weights given their prior's sds and the noise's: a Gaussian, factorised by its terms or by its rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ...core.arrays import Array
from ...parts.linear import InterceptPrior
from .design import Design

LEAST_PIVOT = 1e-9  # as a share of the diagonal: below it, Cholesky's factor has lost too many digits


class Conditional(NamedTuple):
    log_evidence: float  # log p(y | sd, σ), up to a constant
    draw: Callable[[np.random.Generator], Array]  # of the intercept θ₀, then the weights u


class ByTerms:
    """QR of the data's rows under the prior's, at a cost of terms² × rows."""

    def __init__(self, design: Design, prior: InterceptPrior | None) -> None:
        R, B = design.R, design.prior_axes
        self.design, self.prior = design, prior
        self.cost = (len(R) + 50) * (design.size + 2) ** 2  # roughly, in multiplications
        # The data's rows, and the intercept's prior as one more, over the unknowns (θ₀, u) and a right-hand side.
        self.data = np.asfortranarray(np.column_stack([R[:, 0], R[:, 1:-1] @ B, R[:, -1]]))
        if prior is None:
            self.intercept = np.append(not design.intercept, np.zeros(design.size + 1))
        else:
            self.intercept = np.concatenate([[1], prior.at @ B, [prior.mean]]) / prior.sd

    def given(self, sd: Array, sigma: float) -> Conditional:
        top = np.diag(np.concatenate([[0], 1 / sd, [0]])).T
        top[0] = self.intercept
        R = lapack.dtpqrt(0, min(16, len(top)), top, self.data / sigma, overwrite_a=1, overwrite_b=1)[0]
        diagonal = np.abs(R.diagonal())
        misfit = diagonal[-1] ** 2 + self.design.roundoff / sigma**2
        volume = np.log(diagonal[:-1]).sum() + np.log(sd).sum()

        def draw(rng: np.random.Generator) -> Array:
            return lapack.dtrtrs(R[:-1, :-1], R[:-1, -1] + rng.normal(size=len(R) - 1))[0]

        return Conditional(-self.design.rows * np.log(sigma) - volume - misfit / 2, draw)


class ByRows(ByTerms):
    """For more terms than rows, after Bhattacharya, Chakraborty and Mallick (2016), at a cost of rows² × terms.

    With θ₀ taken out, b = Au + noise, so b ~ N(0, K) with K = A·diag(sd²)·A' + the noise's variance.
    """

    def __init__(self, design: Design, prior: InterceptPrior | None) -> None:
        super().__init__(design, prior)
        first, rest = self.data[:1].copy(), self.data[design.intercept :]
        # Rows that repeat, or combine others, leave directions that no weight reaches: in those b is noise alone.
        U, sizes, _ = np.linalg.svd(rest[:, 1:-1] / np.linalg.norm(rest[:, 1:-1], axis=0).clip(1e-300), False)
        U = U[:, : max(np.count_nonzero(sizes > 1e-12), 1)]
        rows = U.T @ rest
        self.floor = np.square(rest[:, -1] - U @ rows[:, -1]).sum() + design.roundoff
        self.spread, self.flat = np.zeros(len(rows)), prior is None and design.intercept
        if prior is not None:  # only the first row holds θ₀, and what the prior leaves open in it is more noise
            rows = np.vstack([first - first[0, 0] * prior.sd * self.intercept, rows])
            self.spread = np.append(first[0, 0] * prior.sd, self.spread)
        self.A, self.b = rows[:, 1:-1], rows[:, -1]
        # Columns that repeat, as binary ones often do, enter K together.
        key = np.round(self.A / np.linalg.norm(self.A, axis=0).max(initial=1e-300), 12) + 0.0
        _, one_of_each, self.kind = np.unique(key, axis=1, return_index=True, return_inverse=True)
        self.distinct = self.A[:, one_of_each]
        self.cost = (len(rows) + 50) ** 2 * len(one_of_each)

    def given(self, sd: Array, sigma: float) -> Conditional:
        noise = np.hypot(sigma, self.spread)
        scaled = self.distinct * np.sqrt(np.bincount(self.kind, sd**2))
        K = scaled @ scaled.T  # by NumPy, which unlike SciPy lets other threads run meanwhile
        K.flat[:: len(K) + 1] += noise**2
        least = LEAST_PIVOT * K.diagonal()
        L, failed = lapack.dpotrf(K.T, lower=1, overwrite_a=1, clean=0)
        if failed or not np.all(L.diagonal() ** 2 > least):
            return super().given(sd, sigma)
        misfit = np.square(lapack.dtrtrs(L, self.b, lower=1)[0]).sum() + self.floor / sigma**2
        # The constants are those of `ByTerms`, since a chain may pass from one to the other.
        volume = np.log(L.diagonal()).sum() + (np.log(abs(self.data[0, 0])) if self.flat else 0.0)
        volume += (self.design.rows - len(self.b) - self.flat) * np.log(sigma)
        volume -= np.log(self.prior.sd) if self.prior else 0.0

        def draw(rng: np.random.Generator) -> Array:
            u = sd * rng.normal(size=len(sd))  # from the prior, then moved by what its own data would miss
            miss = self.b - self.distinct @ np.bincount(self.kind, u) - noise * rng.normal(size=len(noise))
            u += sd**2 * (lapack.dpotrs(L, miss, lower=1)[0] @ self.distinct)[self.kind]
            both = np.array([self.data[0] / sigma, self.intercept])
            precision = both[:, 0] @ both[:, 0]
            mean = both[:, 0] @ (both[:, -1] - both[:, 1:-1] @ u) / precision
            return np.append(rng.normal(mean, precision**-0.5), u)

        return Conditional(-volume - misfit / 2, draw)
