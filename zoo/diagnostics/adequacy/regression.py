"""Tests of whether residuals go with some columns, by regressing them on those columns."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from zoo.models import Array

LEAST_DF = 4  # left over, for a test to be made


class Explained(NamedTuple):
    """What some columns make of the residuals."""

    p: float
    share: float  # of their variance, beyond what chance would give
    fitted: Array
    df: int


def orthonormal(columns: Array, beside: Array | None = None) -> Array:
    """A basis for what `columns` add to the orthonormal columns `beside`."""
    columns = columns / np.linalg.norm(columns, axis=0).clip(1e-300)
    if beside is not None:
        columns = columns - beside @ (beside.T @ columns)
    sizes, directions = np.linalg.eigh(columns.T @ columns)
    kept = sizes > 1e-10
    return columns @ (directions[:, kept] / np.sqrt(sizes[kept]))


def with_intercept(design: Array) -> Array:
    """Centred, so that a large offset in a column costs no precision."""
    return np.column_stack([np.ones(len(design)), design - design.mean(axis=0)])


def winsorised(z: Array, sds: float = 4.0) -> Array:
    """With outliers pulled in, so that a few rows cannot make or hide a pattern."""
    centre = np.median(z)
    reach = sds * max(1.0, 1.25 * np.abs(z - centre).mean())
    return z.clip(centre - reach, centre + reach)


def lag_one(z: Array) -> float:
    """The correlation of each residual with the next."""
    centred = z - z.mean()
    return float(centred[1:] @ centred[:-1] / max(float(centred @ centred), 1e-300))


@dataclass(frozen=True, eq=False)
class Leftover:
    """Residuals `z`, less their part along the orthonormal columns `known`. They have `df` degrees of freedom."""

    z: Array
    known: Array
    df: int

    @classmethod
    def of(cls, z: Array, columns: Array) -> Self:
        known = orthonormal(columns)
        return cls(z - known @ (known.T @ z), known, len(z) - known.shape[1])

    def less(self, found: Explained, columns: Array | None = None) -> Self:
        """Without what was `found`, along these columns if it had any."""
        known = self.known if columns is None else np.hstack([self.known, orthonormal(columns, self.known)])
        return type(self)(self.z - found.fitted, known, self.df - found.df)

    def along(self, columns: Array, order: Array | None = None) -> Explained:
        """An F test, made stricter where the noise varies or, in this `order`, runs together."""
        Q = orthonormal(columns, self.known)
        effects = Q.T @ self.z
        fitted, df = Q @ effects, len(effects)
        if not self._can_test(df):
            return self._nothing
        rest = self.z - fitted
        # White's covariance, in the form HC3. Alone it raises false alarms from few rows, so the lesser F counts.
        spread = Q * (rest / (1 - np.square(Q).sum(axis=1)).clip(0.01))[:, None]
        robust = effects @ np.linalg.solve(spread.T @ spread + 1e-12 * np.eye(df), effects) / df
        rho = 0.0 if order is None else max(lag_one(rest[order]) - 1 / np.sqrt(len(rest)), 0)
        return self._tested(fitted, df, robust, (1 + rho) / (1 - rho))

    def by_level(self, codes: Array, column: Array) -> Explained:
        """An F test of a weight on `column` for each level, however many they are."""
        squares = np.bincount(codes, column**2)
        fitted = column * (np.bincount(codes, column * self.z) / squares.clip(1e-12))[codes]
        df = np.count_nonzero(squares > 1e-12) - 1
        return self._tested(fitted, int(df)) if self._can_test(int(df)) else self._nothing

    def _can_test(self, df: int) -> bool:
        return 0 < df <= self.df - LEAST_DF and bool(self.z @ self.z > 1e-12)

    @property
    def _nothing(self) -> Explained:
        return Explained(1.0, 0.0, np.zeros(len(self.z)), 0)

    def _tested(self, fitted: Array, df: int, most: float = np.inf, inflation: float = 1.0) -> Explained:
        total, explained, rest = self.z @ self.z, fitted @ fitted, self.df - df
        noise = max(total - explained, 1e-12 * total) / rest
        p = special.fdtrc(df, rest, min(explained / df / noise, most) / inflation)
        return Explained(float(p), float((explained - df * noise) / total), fitted, df)
