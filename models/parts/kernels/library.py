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
from .composition import Covariance, Leaf, Length, Values
from .pairs import Pairs


def _decay(x: Array, rate: float = 1.0) -> Array:
    """exp(−rate·x) in place. It stops at 1e-87, since subnormal numbers would slow a factorisation tenfold."""
    if len(x) < 10_000:  # too few to be worth importing Numba
        return np.exp(np.maximum(-rate * x, -200.0, out=x), out=x)
    from .exponential import decay

    decay(x, rate, -200.0)
    return x


class Radial(Leaf):
    """A function of r² alone."""

    @abstractmethod
    def profile(self, r2: Array, values: Values) -> Array:
        """The kernel as a function of r², which it may overwrite."""

    @abstractmethod
    def falloff(self, r2: Array, values: Values) -> Array | float:
        """−2 ∂log(profile)/∂r²"""

    def form(self, values: Values, pairs: Pairs) -> Array:
        return self.profile(self._r2(values, pairs), values)

    def slopes(self, values: Values, pairs: Pairs, weight: Array) -> dict[str, Array]:
        pull = weight * self.falloff(self._r2(values, pairs), values)
        return {"lengthscale": pairs.moments(pull)[self.columns(pairs.X.shape[1])] / values["lengthscale"] ** 2}

    def embedded(self, values: Values, X: Array) -> Array:
        return (X - X[:1])[:, self.columns(X.shape[1])] / values["lengthscale"]

    def _r2(self, values: Values, pairs: Pairs) -> Array:
        scales, width = values["lengthscale"] ** -2.0, pairs.X.shape[1]
        return pairs.distances(np.bincount(self.columns(width), scales, width) if self.inputs else scales)


class SE(Radial):
    """exp(−r²/2): infinitely smooth."""

    def profile(self, r2: Array, values: Values) -> Array:
        return _decay(r2, 0.5)

    def falloff(self, r2: Array, values: Values) -> float:
        return 1.0

    def pymc(self, values: Mapping[str, Tensor], origin: Array) -> Covariance:
        return self._stationary(pm.gp.cov.ExpQuad, origin, ls=values["lengthscale"])


class Exponential(Radial):
    """exp(−r): continuous but nowhere smooth."""

    def profile(self, r2: Array, values: Values) -> Array:
        return _decay(np.sqrt(r2))

    def falloff(self, r2: Array, values: Values) -> Array:
        return 1 / np.sqrt(np.maximum(r2, 1e-100))

    def pymc(self, values: Mapping[str, Tensor], origin: Array) -> Covariance:
        return self._stationary(pm.gp.cov.Matern12, origin, ls=values["lengthscale"])  # PyMC's Exponential is exp(−r/2)


class Matern32(Radial):
    """(1 + s) exp(−s), with s = √3·r: once differentiable."""

    def profile(self, r2: Array, values: Values) -> Array:
        s = np.sqrt(3 * r2, out=r2)
        return (1 + s) * _decay(s)

    def falloff(self, r2: Array, values: Values) -> Array:
        return 3 / (1 + np.sqrt(3 * r2))

    def pymc(self, values: Mapping[str, Tensor], origin: Array) -> Covariance:
        return self._stationary(pm.gp.cov.Matern32, origin, ls=values["lengthscale"])


class Matern52(Radial):
    """(1 + s + s²/3) exp(−s), with s = √5·r: twice differentiable."""

    def profile(self, r2: Array, values: Values) -> Array:
        s = np.sqrt(5 * r2)
        return (r2 * (5 / 3) + s + 1) * _decay(s)

    def falloff(self, r2: Array, values: Values) -> Array:
        line = 1 + np.sqrt(5 * r2)
        return line / (0.6 * line + r2)

    def pymc(self, values: Mapping[str, Tensor], origin: Array) -> Covariance:
        return self._stationary(pm.gp.cov.Matern52, origin, ls=values["lengthscale"])


class MaternBlend(Radial):
    """((1 + ρ)(1 + s) + s²/3) exp(−s), with s = √5·r: Matérn 5/2, plus `roughness` ρ times Matérn 3/2.

    Dividing by 1 + ρ would keep the variance at amplitude², but bend the posterior's narrowest ridge.
    """

    hyperparameters = ("lengthscale", "amplitude", "roughness")
    roughness: Hyper = None

    def profile(self, r2: Array, values: Values) -> Array:
        s = np.sqrt(5 * r2)
        return ((1 + values["roughness"]) * (1 + s) + r2 * (5 / 3)) * _decay(s)

    def falloff(self, r2: Array, values: Values) -> Array:
        line, rho = 1 + np.sqrt(5 * r2), values["roughness"]
        return (line + 3 * rho) / (0.6 * (1 + rho) * line + r2)

    def slopes(self, values: Values, pairs: Pairs, weight: Array) -> dict[str, Array]:
        r2, rho = self._r2(values, pairs), values["roughness"]
        rough = rho * (weight @ (1 / (1 + rho + r2 / (0.6 + np.sqrt(1.8 * r2)))))
        return super().slopes(values, pairs, weight) | {"roughness": rough}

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
        return _decay(values["alpha"] * np.log1p(r2 / (2 * values["alpha"])))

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
        return _decay(np.dot(2 / values["lengthscale"] ** 2, self._squared_sines(values, pairs)))

    def slopes(self, values: Values, pairs: Pairs, weight: Array) -> dict[str, Array]:
        scales = 2 / values["lengthscale"] ** 2
        slopes = {"lengthscale": 2 * scales * (self._squared_sines(values, pairs) @ weight)}
        if self._learns_period:
            angles = self._angles(values, pairs)
            slopes["period"] = scales * ((angles * np.sin(2 * angles)) @ weight)
        return slopes

    def pymc(self, values: Mapping[str, Tensor], origin: Array) -> Covariance:
        return self._stationary(pm.gp.cov.Periodic, origin, ls=values["lengthscale"] / 2, period=values["period"])

    def embedded(self, values: Values, X: Array) -> Array:
        angles = 2 * np.pi * (X - X[:1])[:, self.columns(X.shape[1])] / values["period"]
        return np.hstack([np.cos(angles) / values["lengthscale"], np.sin(angles) / values["lengthscale"]])

    def average(self, values: Values) -> float:
        """Of the form, over a period."""
        return float(special.i0e(values["lengthscale"] ** -2.0).prod())

    @property
    def _learns_period(self) -> bool:
        return any(name == "period" and isinstance(value, Prior) for name, value in self.settings())

    def _squared_sines(self, values: Values, pairs: Pairs) -> Array:
        """Most of this kernel's cost, so they are kept if the period is fixed."""
        key = self.inputs, values["period"].tobytes()
        if key in pairs.kept:
            return pairs.kept[key]
        found = np.sin(self._angles(values, pairs)) ** 2
        if not self._learns_period:
            pairs.kept[key] = found
        return found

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
