"""What an entry of the catalogue is, and the small example that all are evaluated on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from zoo.models import Array

ALPHA, BETA = 2.0, 25.0
LAMBDA, SIGMA = ALPHA / BETA, BETA**-0.5
N, M = 6, 3
x = np.linspace(0, 1, N)
t = np.sin(2 * np.pi * x) + 1 + SIGMA * np.random.default_rng(0).normal(size=N)
x_new = np.array([0.45, 1.1])
LENGTH, MEAN = 0.3, 2.0  # of the Gaussian process
QUERY, BANDWIDTH = 0.25, 0.2  # of the kernel smoother
CENTRE, JOINT = np.array([1.0, -0.5]), np.array([[1.0, 0.8], [0.8, 1.5]])  # a Gaussian pair (x, y)
SEEN = 1.5  # the value that either of the pair is conditioned on


def features(inputs: Array) -> Array:
    return np.vander(inputs, M, increasing=True)


@dataclass(frozen=True)
class Misprint:
    """A wrong form that is often met. It goes through the same check as the right one, which must reject it."""

    latex: str
    why: str
    value: Callable[[], Any]


@dataclass(frozen=True, eq=False)
class Identity:
    """A formula's `value`, and the same numbers `found` by an independent `route`."""

    title: str
    latex: str
    value: ArrayLike
    route: str
    found: ArrayLike
    misprints: Sequence[Misprint] = ()


@dataclass(frozen=True, eq=False)
class Approximation(Identity):
    """A formula that is not exact. Its error is measured, and must be `within` what makes it fit for use."""

    within: float = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class Distribution:
    """A formula's distribution, to be held against MCMC draws of `variable`."""

    title: str
    latex: str
    value: Any
    variable: str
    misprints: Sequence[Misprint] = ()

    route: ClassVar[str] = "MCMC"


type Entry = Identity | Distribution


def gradient(function: Callable[[Array], Array | float], at: Array) -> Array:
    """By central differences."""
    return np.array([function(at + step) - function(at - step) for step in 1e-4 * np.eye(len(at))]) / 2e-4


def minimum(function: Callable[[Array], Array | float], size: int) -> Array:
    """By a general optimiser that sees only the function's values."""
    from scipy.optimize import minimize

    return minimize(function, np.zeros(size), jac=lambda at: gradient(function, at), options={"gtol": 1e-9}).x
