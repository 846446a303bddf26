"""Kernels. Each is stated twice: in NumPy for the algebra, and through `pm.gp.cov` for the model.

With r² = Σ (xᵢ − zᵢ)²/ℓᵢ², every kernel is amplitude² times the formula in its docstring. Combine them with + and *.
"""

import dataclasses
from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from scipy import special

from ...core.arrays import Array
from ...core.lazy import Tensor, pm
from ...core.spec import is_number, require, require_count
from ..priors import Hyper, Prior
from . import profiles
from .composition import Covariance, Leaf, Length, Values
from .pairs import Pairs
from .profiles import at_each


class Radial(Leaf):
    """A function of r² alone."""

    @abstractmethod
    def profile(self, r2: Array, values: Values) -> Array:
        """The kernel as a function of r², which it may overwrite."""

    @abstractmethod
    def falloff(self, r2: Array, values: Values) -> Array | float:
        """−2 ∂log(profile)/∂r². It too may overwrite r²."""

    def form(self, values: Values, pairs: Pairs) -> Array:
        return self.profile(self._r2(values, pairs), values)

    def slopes(self, values: Values, pairs: Pairs, weight: Array) -> dict[str, Array]:
        return self._by_lengthscale(self._r2(values, pairs), values, pairs, weight)

    def _by_lengthscale(self, r2: Array, values: Values, pairs: Pairs, weight: Array) -> dict[str, Array]:
        pull = np.multiply(weight, self.falloff(r2, values), out=r2)
        return {"lengthscale": pairs.moments(pull)[self.columns(pairs.X.shape[1])] / values["lengthscale"] ** 2}

    def embedded(self, values: Values, X: Array) -> Array:
        return (X - X[:1])[:, self.columns(X.shape[1])] / values["lengthscale"]

    def _r2(self, values: Values, pairs: Pairs) -> Array:
        scales, width = values["lengthscale"] ** -2.0, pairs.X.shape[1]
        return pairs.distances(np.bincount(self.columns(width), scales, width) if self.inputs else scales)


class SE(Radial):
    """exp(−r²/2): infinitely smooth."""

    def profile(self, r2: Array, values: Values) -> Array:
        return at_each(profiles.decay, r2, 0.5)

    def falloff(self, r2: Array, values: Values) -> float:
        return 1.0

    def pymc(self, values: Mapping[str, Tensor], origin: Array) -> Covariance:
        return self._stationary(pm.gp.cov.ExpQuad, origin, ls=values["lengthscale"])


class HalfIntegerMatern(Radial):
    """(a + bs + cs²) exp(−s), with s = √(2ν)·r."""

    @abstractmethod
    def numbers(self, values: Values) -> tuple[float, float, float, float]:
        """2ν, a, b and c."""

    def profile(self, r2: Array, values: Values) -> Array:
        return at_each(profiles.matern, r2, *self.numbers(values))

    def falloff(self, r2: Array, values: Values) -> Array:
        return at_each(profiles.matern_falloff, r2, *self.numbers(values))


class Exponential(HalfIntegerMatern):
    """exp(−r): continuous but nowhere smooth."""

    def numbers(self, values: Values) -> tuple[float, float, float, float]:
        return 1, 1, 0, 0

    def pymc(self, values: Mapping[str, Tensor], origin: Array) -> Covariance:
        return self._stationary(pm.gp.cov.Matern12, origin, ls=values["lengthscale"])  # PyMC's Exponential is exp(−r/2)


class Matern32(HalfIntegerMatern):
    """(1 + s) exp(−s), with s = √3·r: once differentiable."""

    def numbers(self, values: Values) -> tuple[float, float, float, float]:
        return 3, 1, 1, 0

    def pymc(self, values: Mapping[str, Tensor], origin: Array) -> Covariance:
        return self._stationary(pm.gp.cov.Matern32, origin, ls=values["lengthscale"])


class Matern52(HalfIntegerMatern):
    """(1 + s + s²/3) exp(−s), with s = √5·r: twice differentiable."""

    def numbers(self, values: Values) -> tuple[float, float, float, float]:
        return 5, 1, 1, 1 / 3

    def pymc(self, values: Mapping[str, Tensor], origin: Array) -> Covariance:
        return self._stationary(pm.gp.cov.Matern52, origin, ls=values["lengthscale"])


class MaternBlend(HalfIntegerMatern):
    """((1 + ρ)(1 + s) + s²/3) exp(−s), with s = √5·r: Matérn 5/2, plus `roughness` ρ times Matérn 3/2.

    Dividing by 1 + ρ would keep the variance at amplitude², but bend the posterior's narrowest ridge.
    """

    hyperparameters = ("lengthscale", "amplitude", "roughness")
    roughness: Hyper = None

    def numbers(self, values: Values) -> tuple[float, float, float, float]:
        rho = values["roughness"][0]
        return 5, 1 + rho, 1 + rho, 1 / 3

    def slopes(self, values: Values, pairs: Pairs, weight: Array) -> dict[str, Array]:
        r2 = self._r2(values, pairs)
        rough = values["roughness"] * (weight @ at_each(profiles.matern_line_share, r2.copy(), *self.numbers(values)))
        return self._by_lengthscale(r2, values, pairs, weight) | {"roughness": rough}

    def pymc(self, values: Mapping[str, Tensor], origin: Array) -> Covariance:
        ls, rho = values["lengthscale"], values["roughness"]
        return self._stationary(pm.gp.cov.Matern52, origin, ls=ls) + rho * self._stationary(
            pm.gp.cov.Matern32, origin, ls=ls * 0.6**0.5
        )


class RationalQuadratic(Radial):
    """(1 + r²/2α)^−α: a mixture of SE kernels over lengthscales."""

    hyperparameters = ("lengthscale", "amplitude", "alpha")
    alpha: Hyper = None

    def profile(self, r2: Array, values: Values) -> Array:
        return at_each(profiles.decay, np.log1p(r2 / (2 * values["alpha"])), values["alpha"][0])

    def falloff(self, r2: Array, values: Values) -> Array:
        return 1 / (1 + r2 / (2 * values["alpha"]))

    def slopes(self, values: Values, pairs: Pairs, weight: Array) -> dict[str, Array]:
        u = self._r2(values, pairs) / (2 * values["alpha"])
        return super().slopes(values, pairs, weight) | {
            "alpha": values["alpha"] * (weight @ (u / (1 + u) - np.log1p(u)))
        }

    def pymc(self, values: Mapping[str, Tensor], origin: Array) -> Covariance:
        return self._stationary(pm.gp.cov.RatQuad, origin, ls=values["lengthscale"], alpha=values["alpha"])


class Periodic(Leaf):
    """exp(−2 Σ sin²(π(xᵢ − zᵢ)/periodᵢ)/ℓᵢ²). Its lengthscale has no unit."""

    hyperparameters = ("lengthscale", "amplitude", "period")
    period: Length = None

    def check(self) -> None:
        super().check()
        timed = any(name == "lengthscale" and isinstance(value, str) for name, value in self.settings())
        require(not timed, "Periodic's lengthscale", self.lengthscale, "without a unit")

    def form(self, values: Values, pairs: Pairs) -> Array:
        chords = self._on_circles(values, pairs).distances(np.tile(values["lengthscale"] ** -2.0, 2))
        return at_each(profiles.decay, chords, 0.5)

    def slopes(self, values: Values, pairs: Pairs, weight: Array) -> dict[str, Array]:
        scales = values["lengthscale"] ** -2.0
        slopes = {"lengthscale": scales * self._on_circles(values, pairs).moments(weight).reshape(2, -1).sum(axis=0)}
        if self._learns_period:
            angles = self._angles(values, pairs)
            slopes["period"] = 2 * scales * ((angles * np.sin(2 * angles)) @ weight)
        return slopes

    def pymc(self, values: Mapping[str, Tensor], origin: Array) -> Covariance:
        return self._stationary(pm.gp.cov.Periodic, origin, ls=values["lengthscale"] / 2, period=values["period"])

    def embedded(self, values: Values, X: Array) -> Array:
        return self._circles(values, X, X[:1]) / np.tile(values["lengthscale"], 2)

    def average(self, values: Values) -> float:
        """Of the form, over a period."""
        return float(special.i0e(values["lengthscale"] ** -2.0).prod())

    @property
    def _learns_period(self) -> bool:
        return any(name == "period" and isinstance(value, Prior) for name, value in self.settings())

    def _circles(self, values: Values, X: Array, origin: Array) -> Array:
        """The cosines of the inputs' phases, and then their sines."""
        angles = 2 * np.pi * (X - origin)[:, self.columns(X.shape[1])] / values["period"]
        return np.hstack([np.cos(angles), np.sin(angles)])

    def _on_circles(self, values: Values, pairs: Pairs) -> Pairs:
        """This kernel is SE between points on circles. That takes a sine for each point, and not for each pair."""
        key = None if self._learns_period else (self.inputs, values["period"].tobytes())
        return pairs.mapped(lambda X: self._circles(values, X, pairs.Z[:1]), key)

    def _angles(self, values: Values, pairs: Pairs) -> Array:
        squares = pairs.squares[self.columns(pairs.X.shape[1])] if self.inputs else pairs.squares
        return np.sqrt(squares) * (np.pi / values["period"][:, None])


class Linear(Leaf):
    """Σ (xᵢ − cᵢ)(zᵢ − cᵢ)/ℓᵢ², for fixed centres c and lengthscales.

    Left out, these are 0 and 1 if the amplitude is given, and otherwise each input's mean and sd.
    """

    hyperparameters: ClassVar[tuple[str, ...]] = ("amplitude",)
    centre: float | tuple[float, ...] | None = None

    def check(self) -> None:
        super().check()
        for name, least in (("centre", -np.inf), ("lengthscale", 0)):
            value = getattr(self, name)
            usable = all(is_number(one) and one > least for one in (value if isinstance(value, tuple) else [value]))
            require(value is None or usable, f"{type(self).__name__}'s {name}", value, "fixed numbers")

    def form(self, values: Values, pairs: Pairs) -> Array:
        centre, scale = self._frame(pairs.X.shape[1])
        X, Z = (pairs.X - centre) / scale, (pairs.Z - centre) / scale
        return np.ravel(sum(X[pairs.i, d] * Z[pairs.j, d] for d in self.columns(len(centre))))

    def pymc(self, values: Mapping[str, Tensor], origin: Array) -> Covariance:
        centre, scale = self._frame(len(origin))
        linear = pm.gp.cov.Linear(len(origin), c=0, active_dims=self.columns(len(origin)))
        return pm.gp.cov.WarpedInput(len(origin), linear, lambda X: (X - centre) / scale)

    def embedded(self, values: Values, X: Array) -> Array:
        return ((X - X[:1]) / self._frame(X.shape[1])[1])[:, self.columns(X.shape[1])]

    def _frame(self, width: int) -> tuple[Array, Array]:
        centre, scale, columns = np.zeros(width), np.ones(width), self.columns(width)
        if self.centre is not None:
            centre[columns] = np.array(self.each("centre", width))
        if self.lengthscale is not None:
            scale[columns] = np.array(self.each("lengthscale", width))
        return centre, scale


class PolynomialKernel(Linear):
    """(offset + Linear)^degree"""

    lengthscale: Length = dataclasses.field(default=None, kw_only=True)
    amplitude: Hyper = dataclasses.field(default=None, kw_only=True)
    centre: float | tuple[float, ...] | None = dataclasses.field(default=None, kw_only=True)
    degree: int = 2
    offset: float = 1.0

    def check(self) -> None:
        super().check()
        require_count("degree", self.degree, 1, 20)
        require(is_number(self.offset) and self.offset >= 0, "offset", self.offset, "zero or a positive number")

    def form(self, values: Values, pairs: Pairs) -> Array:
        return (self.offset + super().form(values, pairs)) ** self.degree

    def pymc(self, values: Mapping[str, Tensor], origin: Array) -> Covariance:
        return (super().pymc(values, origin) + self.offset) ** self.degree
