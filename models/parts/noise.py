"""Noise that differs between rows: its variance is σ²/weight + se²."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array


@dataclass(frozen=True, eq=False)
class RowNoise:
    """Each field is a number, or has a value for each row."""

    share: Array | float = 1.0  # of σ²
    known: Array | float = 0.0  # a variance

    @classmethod
    def of(cls, weights: Array | None, se: Array | None) -> "RowNoise":
        return cls(1.0 if weights is None else 1 / weights, 0.0 if se is None else se**2)

    @property
    def is_even(self) -> bool:
        return not np.ndim(self.share) and not np.ndim(self.known)

    def variance(self, noise: Array | float) -> Array:
        """Given σ²."""
        return np.asarray(noise * self.share + self.known)

    def typical(self, noise: float) -> float:
        """The variance that, on every row, would leave the rows as informative in all."""
        return float(1 / np.mean(1 / self.variance(noise)))

    def take(self, rows: Array | slice) -> "RowNoise":
        return RowNoise(*(x[rows] if isinstance(x, np.ndarray) else x for x in (self.share, self.known)))


EVEN = RowNoise()
