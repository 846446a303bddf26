"""Three ways to the same algebra, and the choice between them."""

from typing import Any

from ..arrays import Array
from ..process.covariance import Covariance
from .dense import Dense
from .solver import Solver


def make_solver(choice: Any, covariance: Covariance, X: Array, R: Array) -> Solver:
    return Dense(covariance, X, R)
