"""A log posterior to third order about its mode, with a bound on the rest, at a cost that does not grow with the rows.

A canonical family's log likelihood is Σ yᵢηᵢ − A(ηᵢ). If a step z from the mode moves ηᵢ by dᵢ = xᵢ·z, and
|A⁗| ≤ cᵢe^|d| along the way, then the cubic in z is off by at most

    Σ cᵢ (e^|dᵢ| less its cubic)  ≤  Σ cᵢdᵢ⁴ / 24(1 − D/5)  ≤  ‖z‖² z'(Σ cᵢ‖xᵢ‖² xᵢxᵢ')z / 24(1 − D/5)

where D bounds every |dᵢ|. On thousands of rows that is a hundredth of a nat, which settles most Metropolis decisions.
"""

import numpy as np

from ...core.arrays import Array, chunks
from ...core.threads import in_threads
from ...parts.families.counts import Canonical
from .newton import Peak
from .regression import Regression

LEAST_ROWS, MOST_TERMS = 500, 50  # outside these the cubic is too loose, or too dear, to save any time


class Taylor:
    """Calling it on draws of β gives the log posterior at each, and how far off that may be."""

    def __init__(self, regression: Regression, family: Canonical, peak: Peak) -> None:
        self.peak, self.fixed, self.to_z, size = peak, regression.fixed, np.linalg.inv(peak.root).T, len(peak.at)

        def sums(rows: slice) -> list[Array]:
            data = regression.data.take(rows)
            eta, x = regression.columns[rows] @ peak.at, peak.root.T @ regression.columns[rows].T
            slope, second = family.derivatives(eta, {}, data)
            third, fourth = family.higher_derivatives(eta, data)
            squares, cubic = np.square(x).sum(axis=0), np.zeros((size, size, size))
            for j in range(size):  # by symmetry, only the elements whose first index is their least
                cubic[j, j:, j:] = x[j:] * (third * x[j]) @ x[j:].T
            level = family.log_likelihood(eta, {}, data).sum()
            return [level, x @ slope, x * second @ x.T, cubic, x * (fourth * squares) @ x.T, squares.max()]

        blocks = list(chunks(len(regression.data), size, 60_000))
        *each, longest = zip(*in_threads(sums, blocks, most=len(blocks) / 4), strict=True)
        self.level, self.slope, self.second, cubic, self.fourth = (np.sum(part, axis=0) for part in each)
        # Each stands for every order of its indices.
        j, k, l = np.indices(cubic.shape)
        self.third = (cubic * np.array([3, 1.5, 1])[(j == k).astype(int) + (j == l)]).reshape(size, -1)
        self.longest_row = float(np.sqrt(max(longest)))

    @classmethod
    def of(cls, regression: Regression, peak: Peak) -> "Taylor | None":
        """None where it would not pay."""
        family, pays = regression.family, len(regression.data) >= LEAST_ROWS and len(peak.at) <= MOST_TERMS
        return cls(regression, family, peak) if pays and isinstance(family, Canonical) else None

    def __call__(self, beta: Array) -> tuple[Array, Array]:
        z = (beta - self.peak.at) @ self.to_z
        bend = np.matvec((z @ self.third).reshape(*z.shape, -1), z)
        value = self.level + np.vecdot(z, self.slope - z @ self.second / 2 - bend / 6)
        square = np.vecdot(z, z)
        room = 1 - self.longest_row * np.sqrt(square) / 5
        error = np.where(room > 0, square * np.vecdot(z @ self.fourth, z) / (24 * room), np.inf)
        return value + self.fixed.log_prior(beta), error
