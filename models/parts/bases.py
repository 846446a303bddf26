"""Basis functions φ(x). Those that are placed along an input span its training range, so they have no units."""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import combinations_with_replacement, product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..core.arrays import Array, as_inputs
from ..core.inputs import Inputs, InputSpec, Recoding
from ..core.spec import is_number, require, require_count
from .durations import days, spelled

MAX_TERMS = 5_000


class Basis(InputSpec):
    """Calling a basis on N×D inputs gives Φ, N×M.

    All but `Polynomial` put `n` functions on each input, from `low` to `high`: by default, the training range. They
    leave the inputs in `linear` as they are.

    >>> zoo.fit(FullBayes(basis=Spline(10)), data)
    """

    def size(self, inputs: int) -> int:
        raise NotImplementedError

    def terms(self, features: Sequence[str]) -> list[str]:
        raise NotImplementedError

    def __call__(self, X: ArrayLike) -> Array:
        raise NotImplementedError

    def placed(self, low: Array, high: Array) -> Self:
        """This basis, fixed to inputs of this range."""
        return self

    def polynomial_in(self, inputs: int) -> Sequence[int]:
        """The inputs whose units and origin do not change what the basis, with an intercept, can fit."""
        return ()

    def expansion(self, M: Array) -> Array:
        """T with [1, φ(z)] = [1, φ(x)] T, where [1, z] = [1, x] M changes only inputs that it is `polynomial_in`."""
        return np.eye(self.size(len(M) - 1) + 1)

    def usable(self, recoding: Recoding) -> Recoding:
        """As much of a recoding as leaves the same functions within reach."""
        return recoding.only(lambda columns: columns <= set(self.polynomial_in(max(columns) + 1)))

    def require_size(self, inputs: int) -> None:
        if self.size(inputs) > MAX_TERMS:
            raise ValueError(
                f"{self!r:.60} on {inputs:,} inputs has {self.size(inputs):,} terms, over the limit of {MAX_TERMS:,}; "
                "use a smaller basis or fewer inputs, or a kernel method"
            )


class Polynomial(Basis):
    """Every monomial up to a total degree, lowest first. `constant` adds x⁰ to a model that has no intercept."""

    degree: int
    constant: bool = False

    def check(self) -> None:
        require_count("degree", self.degree, 0, 50)
        require(isinstance(self.constant, bool), "constant", self.constant, "True or False")

    def size(self, inputs: int) -> int:
        return math.comb(inputs + self.degree, inputs) - (not self.constant)

    def monomials(self, inputs: int) -> dict[tuple[int, ...], int]:
        """The column of each monomial, written as its factors: (0, 0, 1) is x₀²x₁."""
        self.require_size(inputs)
        return _monomials(inputs, self.degree, self.constant)

    def terms(self, features: Sequence[str]) -> list[str]:
        return [
            "*".join(features[d] + (f"^{power}" if power > 1 else "") for d, power in Counter(factors).items()) or "1"
            for factors in self.monomials(len(features))
        ]

    def __call__(self, X: ArrayLike) -> Array:
        X = as_inputs(X)
        columns = self.monomials(X.shape[1])
        if self.degree == 1 and not self.constant:
            return X
        Phi = np.ones((len(X), len(columns)), order="F")
        for factors, j in columns.items():
            if factors:
                Phi[:, j] = X[:, factors[-1]] * (Phi[:, columns[factors[:-1]]] if len(factors) > 1 else 1)
        return Phi

    def polynomial_in(self, inputs: int) -> Sequence[int]:
        return range(inputs)

    def expansion(self, M: Array) -> Array:
        """Each monomial of z is a lower one times a sum of the x's, multiplied out."""
        columns = self.monomials(len(M) - 1)
        place = {(): 0} | {factors: j + 1 for factors, j in columns.items()}
        T = np.zeros((len(columns) + 1,) * 2)
        T[0, 0] = T[place[()], place[()]] = 1
        monomial = {j: factors for factors, j in place.items()}
        for factors in filter(None, columns):
            z, lower, j = M[:, factors[-1] + 1], T[:, place[factors[:-1]]], place[factors]
            T[:, j] = z[0] * lower
            for i, d in product(np.flatnonzero(lower).tolist(), np.flatnonzero(z[1:]).tolist()):
                T[place[tuple(sorted((*monomial[i], d)))], j] += z[d + 1] * lower[i]
        return T


@cache
def _monomials(inputs: int, degree: int, constant: bool) -> dict[tuple[int, ...], int]:
    degrees = range(0 if constant else 1, degree + 1)
    return {f: j for j, f in enumerate(f for k in degrees for f in combinations_with_replacement(range(inputs), k))}


class Placed(Basis):
    """`n` functions of each input, added up, laid over `low` to `high`: by default, the training range.

    The inputs in `linear` stand as they are, after the others. On a table, those are the categories' columns.
    """

    n: int
    low: float | tuple[float, ...] | None = None
    high: float | tuple[float, ...] | None = None
    linear: tuple[int, ...] | None = dataclasses.field(default=None, kw_only=True)

    def check(self) -> None:
        require_count("n", self.n, 1, MAX_TERMS)
        for name, end in (("low", self.low), ("high", self.high)):
            ends = end if isinstance(end, tuple) else (end,)
            require(end is None or all(map(is_number, ends)), name, end, "a number, or one for each input")
        linear = self.linear or ()
        usable = isinstance(linear, tuple) and all(type(d) is int and d >= 0 for d in linear)
        require(usable and len(linear) == len(set(linear)), "linear", linear, "a list of column numbers")

    def for_inputs(self, inputs: Inputs) -> Self:
        categories = inputs.of_kind("indicator", "interaction")
        return self.replaced(linear=categories) if self.linear is None and categories else self

    def polynomial_in(self, inputs: int) -> Sequence[int]:
        return self.linear or ()

    def _curved(self, inputs: int) -> list[int]:
        require(max(self.linear or [-1]) < inputs, "linear", self.linear, f"column numbers below {inputs}")
        return sorted(set(range(inputs)).difference(self.linear or ()))

    def expansion(self, M: Array) -> Array:
        T, linear = super().expansion(M), np.array(self.linear or (), dtype=int) + 1
        last = np.arange(len(T) - len(linear), len(T))
        T[np.ix_(np.append(0, last), last)] = M[np.ix_(np.append(0, linear), linear)]
        return T

    def columns(self, u: Array) -> Array:
        """The functions at u, N×1, which runs from 0 to 1 over the range."""
        raise NotImplementedError

    def names(self) -> list[str]:
        return [f"{type(self).__name__.lower().removesuffix('basis')}{j + 1}" for j in range(self.n)]

    def size(self, inputs: int) -> int:
        return len(self._curved(inputs)) * len(self.names()) + len(self.linear or ())

    def terms(self, features: Sequence[str]) -> list[str]:
        curves = [f"{name}({features[d]})" for d in self._curved(len(features)) for name in self.names()]
        return curves + [features[d] for d in self.linear or ()]

    def placed(self, low: Array, high: Array) -> Self:
        ends = [found if given is None else given for given, found in ((self.low, low), (self.high, high))]
        require(all(np.size(end) in (1, len(low)) for end in ends), "low and high", ends, "one number for each input")
        require(np.all(np.less_equal(ends[0], ends[1])), "high", ends[1], "above low")
        return dataclasses.replace(self, low=np.ravel(ends[0]).tolist(), high=np.ravel(ends[1]).tolist())

    def __call__(self, X: ArrayLike) -> Array:
        X = as_inputs(X)
        self.require_size(X.shape[1])
        fixed = self.placed(X.min(axis=0), X.max(axis=0))
        low, high = np.array(fixed.low), np.array(fixed.high)
        U = (X - low) / np.where(high > low, high - low, 1)
        return np.hstack([*(self.columns(U[:, [d]]) for d in self._curved(X.shape[1])), X[:, self.linear or ()]])

    def _spaced(self, u: Array) -> Array:
        """(u − μⱼ)/s, for evenly spaced centres μⱼ that lie s apart."""
        return u * (self.n - 1) - np.arange(self.n) if self.n > 1 else 2 * u - 1


class RadialBasis(Placed):
    """φⱼ(x) = exp(−(x − μⱼ)²/2s²), with s the spacing of the centres."""

    def columns(self, u: Array) -> Array:
        return np.exp(-np.square(self._spaced(u)) / 2)


class Sigmoid(Placed):
    """φⱼ(x) = 1/(1 + exp(−(x − μⱼ)/s)), with s half the spacing of the centres."""

    def columns(self, u: Array) -> Array:
        return special.expit(2 * self._spaced(u))


class Fourier(Placed):
    """sin(2πkx/period) and cos(2πkx/period), k = 1…n.

    The period is in the input's units. Left out, it is twice the range, so that the ends need not meet.
    A duration, such as "1 year", is for a table's dates, and its other inputs stay linear.
    """

    period: float | str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "period", spelled(self.period))
        super().__post_init__()

    def check(self) -> None:
        super().check()
        require(self.period is None or (is_number(self.length) and self.length > 0), "period", self.period, "positive")

    @property
    def length(self) -> float | None:
        """The period as a number."""
        return days(self.period) if isinstance(self.period, str) else self.period

    def for_inputs(self, inputs: Inputs) -> Self:
        if not isinstance(self.period, str) or self.linear is not None:
            return super().for_inputs(inputs)
        inputs.require_dates(range(len(inputs.kinds)))
        return self.replaced(linear=inputs.of_kind("number", "indicator", "interaction"))

    def names(self) -> list[str]:
        return [f"{wave}{k + 1}" for k in range(self.n) for wave in ("sin", "cos")]

    def placed(self, low: Array, high: Array) -> Self:
        if self.length is None:
            return super().placed(low, high)
        return dataclasses.replace(self, low=0.0, high=self.length / 2)

    def columns(self, u: Array) -> Array:
        angle = np.pi * (u % 2) * np.arange(1, self.n + 1)
        return np.stack([np.sin(angle), np.cos(angle)], axis=-1).reshape(len(u), -1)


class Spline(Placed):
    """Cubic B-splines on even knots, straight beyond the range. The first is left out: with it they sum to 1."""

    def columns(self, u: Array) -> Array:
        from scipy.interpolate import BSpline

        degree = min(3, self.n)
        knots = np.r_[np.zeros(degree), np.linspace(0, 1, self.n + 2 - degree), np.ones(degree)]
        spline, inside = BSpline(knots, np.eye(self.n + 1)[:, 1:], degree), u.clip(0, 1)
        return spline(inside[:, 0]) + (u - inside) * spline(inside[:, 0], nu=1)
