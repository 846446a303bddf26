"""A Gaussian process on its rows, before a solver is chosen for it."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...core.arrays import Array, centre_and_scale
from ...core.threads import one_blas_thread
from ...parts.inducing import Frozen, InducingPoints, Neighbours
from ...parts.kernels.covariance import Covariance
from ...parts.means import Mean
from ...parts.noise import RowNoise
from .process import Process
from .solvers import state_space
from .solvers.dense import Dense
from .solvers.low_rank import LowRank
from .solvers.neighbours import Vecchia

type Choice = str | Frozen


@dataclass(frozen=True, eq=False)
class System:
    covariance: Covariance
    mean: Mean
    X: Array
    y: Array
    noise: RowNoise

    def __len__(self) -> int:
        return len(self.y)

    @property
    def is_markov(self) -> bool:
        """Whether the state-space solver can take it."""
        return state_space.suits(self.covariance, self.X) and self.noise.is_even

    def process(self, choice: Choice) -> Process:
        """On a solver that is settled. "auto" is then one of the two exact ones."""
        R = np.column_stack([self.mean.columns(self.X), self.y - self.mean.offset])
        given = self.covariance, self.X, R, self.noise
        if isinstance(choice, InducingPoints):
            with one_blas_thread():
                return Process(LowRank(*given, choice), self.mean)
        if isinstance(choice, Neighbours):
            return Process(Vecchia(*given, choice), self.mean)
        long = len(self) > (300 if self.covariance.hypers else 1000)
        filtered = choice == "state-space" or (choice == "auto" and self.is_markov and long)
        return Process((state_space.StateSpace if filtered else Dense)(*given), self.mean)

    def take(self, rows: Array) -> Self:
        return dataclasses.replace(self, X=self.X[rows], y=self.y[rows], noise=self.noise.take(rows))

    def pilot(self, count: int) -> Self:
        """About `count` rows that see every scale: half are scattered, and half lie in clusters of near neighbours."""
        X = self.X
        if len(X) <= count:
            return self
        scattered, scale = np.random.default_rng(0).choice(len(X), count // 2, replace=False), centre_and_scale(X)[1]
        distances = (np.square((X - X[row]) / scale).sum(axis=1) for row in scattered[:4])
        return self.take(np.union1d(scattered, [np.argpartition(d, count // 8)[: count // 8] for d in distances]))
