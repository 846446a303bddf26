"""Kernels. Each is stated twice: in NumPy for the algebra, and through `pm.gp.cov` for the model.

With r² = Σ (xᵢ − zᵢ)²/ℓᵢ², every kernel is amplitude² times the formula in its docstring. Combine them with + and *.
"""

import dataclasses
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, as_inputs
from .lazy import pm
from .priors import Hyper, require_hyper
from .process.durations import days, spelled
from .process.pairs import Pairs
from .spec import Spec, is_number, require, require_count

type Length = Hyper | str | tuple[Hyper | str, ...]
"""One setting for all inputs, or one for each. Text is a duration, such as "7 days"."""
type Values = dict[str, Any]
"""A kernel's hyperparameters by name, each a vector."""

MAX_KERNELS = 16
MAX_TERMS = 64
PER_INPUT = ("lengthscale", "period")


class Kernel(Spec, ABC):
    @property
    @abstractmethod
    def leaves(self) -> list["Leaf"]:
        """The simple kernels in this one, from the left."""

    @abstractmethod
    def terms(self, first: int = 0) -> list[tuple[int, ...]]:
        """This kernel multiplied out: for each term of the sum, the leaves in its product, counted from `first`."""

    @abstractmethod
    def rebuilt(self, leaves: Iterator["Leaf"]) -> "Kernel":
        """The same sums and products of other leaves."""

    @property
    def durations(self) -> tuple[str, ...]:
        """The settings given as lengths of time, which make sense for date columns alone."""
        return tuple(value for leaf in self.leaves for _, value in leaf.settings() if isinstance(value, str))

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum.of(self, other)

    def __mul__(self, other: "Kernel") -> "Kernel":
        return Product.of(self, other)

    def __call__(self, X: ArrayLike, Z: ArrayLike | None = None) -> Array:
        """The matrix k(X, Z). Every hyperparameter must be a number; an amplitude that is left out is 1."""
        from .process.covariance import fixed_matrix

        return fixed_matrix(self, as_inputs(X), as_inputs(X if Z is None else Z))


class Combination(Kernel):
    kernels: tuple[Kernel, ...]

    @classmethod
    def of(cls, *kernels: Kernel) -> Kernel:
        return cls(tuple(part for k in kernels for part in (k.kernels if isinstance(k, cls) else [k])))

    def check(self) -> None:
        usable = isinstance(self.kernels, tuple) and all(isinstance(k, Kernel) for k in self.kernels)
        require(usable and len(self.kernels) > 1, "the parts of a sum or product", self.kernels, "two or more kernels")
        if len(self.leaves) > MAX_KERNELS or len(self.terms()) > MAX_TERMS:
            raise ValueError(f"a kernel is limited to {MAX_KERNELS} parts, and {MAX_TERMS} terms once multiplied out")

    @property
    def leaves(self) -> list["Leaf"]:
        return [leaf for kernel in self.kernels for leaf in kernel.leaves]

    def rebuilt(self, leaves: Iterator["Leaf"]) -> Kernel:
        return type(self)(tuple(kernel.rebuilt(leaves) for kernel in self.kernels))

    def _terms_of_each(self, first: int) -> list[list[tuple[int, ...]]]:
        starts = itertools.accumulate((len(kernel.leaves) for kernel in self.kernels), initial=first)
        return [kernel.terms(start) for kernel, start in zip(self.kernels, starts, strict=False)]


class Sum(Combination):
    def terms(self, first: int = 0) -> list[tuple[int, ...]]:
        return list(itertools.chain(*self._terms_of_each(first)))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.kernels))


class Product(Combination):
    def terms(self, first: int = 0) -> list[tuple[int, ...]]:
        return [tuple(itertools.chain(*chosen)) for chosen in itertools.product(*self._terms_of_each(first))]

    def __repr__(self) -> str:
        return " * ".join(f"({k!r})" if isinstance(k, Sum) else repr(k) for k in self.kernels)


class Leaf(Kernel):
    """A simple kernel. `amplitude` is an sd; `inputs` are the columns that it sees, counted from 0."""

    hyperparameters: ClassVar[tuple[str, ...]] = ("lengthscale", "amplitude")

    lengthscale: Length = None
    amplitude: Hyper = None
    inputs: tuple[int, ...] | None = dataclasses.field(default=None, kw_only=True)

    @abstractmethod
    def form(self, values: Values, pairs: Pairs) -> Array:
        """The kernel at amplitude 1, as a new array."""

    @abstractmethod
    def pymc(self, values: Values, origin: Array) -> Any:
        """The kernel at amplitude 1 from `pm.gp.cov`, for inputs measured from `origin`."""

    def slopes(self, values: Values, pairs: Pairs, weight: Array) -> Values:
        """Σ weight·∂log(form)/∂log(h) over the pairs, for each hyperparameter h but the amplitude."""
        return {}

    def __post_init__(self) -> None:
        for name in set(PER_INPUT) & set(vars(self)):
            object.__setattr__(self, name, spelled(getattr(self, name)))
        super().__post_init__()

    def check(self) -> None:
        for name, value in self.settings():
            require_hyper(name, days(value) if isinstance(value, str) and name in PER_INPUT else value)
        if (inputs := self.inputs) is not None:
            usable = isinstance(inputs, tuple) and all(type(d) is int and d >= 0 for d in inputs)
            require(usable and 0 < len(inputs) == len(set(inputs)), "inputs", inputs, "a list of column numbers")

    def settings(self) -> Iterator[tuple[str, Any]]:
        for name in self.hyperparameters:
            value = getattr(self, name)
            yield from ((name, one) for one in (value if name in PER_INPUT and type(value) is tuple else [value]))

    def columns(self, width: int) -> list[int]:
        require(max(self.inputs or [0]) < width, "inputs", self.inputs, f"column numbers below {width}")
        return list(self.inputs or range(width))

    def each(self, name: str, width: int) -> list[Any]:
        """A setting as a vector, with durations in days."""
        value, size = getattr(self, name), len(self.columns(width)) if name in (*PER_INPUT, "centre") else 1
        values = value if isinstance(value, tuple) else (value,) * size
        require(len(values) == size, name, value, f"one value, or one for each of the {size} inputs")
        return [days(one) if isinstance(one, str) else one for one in values]

    @property
    def leaves(self) -> list["Leaf"]:
        return [self]

    def terms(self, first: int = 0) -> list[tuple[int, ...]]:
        return [(first,)]

    def rebuilt(self, leaves: Iterator["Leaf"]) -> Kernel:
        return next(leaves)

    def _squares(self, pairs: Pairs) -> Array:
        return pairs.squares if self.inputs is None else pairs.squares[list(self.inputs)]

    def _cov(self, name: str, origin: Array, **settings: Any) -> Any:
        return getattr(pm.gp.cov, name)(len(origin), active_dims=self.columns(len(origin)), **settings)


def _decay(x: Array, rate: float = 1.0) -> Array:
    """exp(−rate·x) in place. It stops at 1e-87, since subnormal numbers would slow a factorisation tenfold."""
    if len(x) < 10_000:  # too few to be worth importing Numba
        return np.exp(np.maximum(-rate * x, -200.0, out=x), out=x)
    from .process.exponential import decay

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

    def slopes(self, values: Values, pairs: Pairs, weight: Array) -> Values:
        pull = weight * self.falloff(self._r2(values, pairs), values)
        return {"lengthscale": self._squares(pairs) @ pull / values["lengthscale"] ** 2}

    def _r2(self, values: Values, pairs: Pairs) -> Array:
        squares, scales = self._squares(pairs), values["lengthscale"] ** -2.0
        return scales @ squares if len(scales) > 1 else scales[0] * squares[0]


class SE(Radial):
    """exp(−r²/2): infinitely smooth."""

    def profile(self, r2: Array, values: Values) -> Array:
        return _decay(r2, 0.5)

    def falloff(self, r2: Array, values: Values) -> float:
        return 1.0

    def pymc(self, values: Values, origin: Array) -> Any:
        return self._cov("ExpQuad", origin, ls=values["lengthscale"])


class Exponential(Radial):
    """exp(−r): continuous but nowhere smooth."""

    def profile(self, r2: Array, values: Values) -> Array:
        return _decay(np.sqrt(r2))

    def falloff(self, r2: Array, values: Values) -> Array:
        return 1 / np.sqrt(np.maximum(r2, 1e-100))

    def pymc(self, values: Values, origin: Array) -> Any:
        return self._cov("Matern12", origin, ls=values["lengthscale"])  # PyMC's Exponential is exp(−r/2)


class Matern32(Radial):
    """(1 + s) exp(−s), with s = √3·r: once differentiable."""

    def profile(self, r2: Array, values: Values) -> Array:
        s = np.sqrt(3 * r2, out=r2)
        return (1 + s) * _decay(s)

    def falloff(self, r2: Array, values: Values) -> Array:
        return 3 / (1 + np.sqrt(3 * r2))

    def pymc(self, values: Values, origin: Array) -> Any:
        return self._cov("Matern32", origin, ls=values["lengthscale"])


class Matern52(Radial):
    """(1 + s + s²/3) exp(−s), with s = √5·r: twice differentiable."""

    def profile(self, r2: Array, values: Values) -> Array:
        s = np.sqrt(5 * r2)
        return (r2 * (5 / 3) + s + 1) * _decay(s)

    def falloff(self, r2: Array, values: Values) -> Array:
        line = 1 + np.sqrt(5 * r2)
        return line / (0.6 * line + r2)

    def pymc(self, values: Values, origin: Array) -> Any:
        return self._cov("Matern52", origin, ls=values["lengthscale"])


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

    def slopes(self, values: Values, pairs: Pairs, weight: Array) -> Values:
        r2, rho = self._r2(values, pairs), values["roughness"]
        rough = rho * (weight @ (1 / (1 + rho + r2 / (0.6 + np.sqrt(1.8 * r2)))))
        return super().slopes(values, pairs, weight) | {"roughness": rough}

    def pymc(self, values: Values, origin: Array) -> Any:
        ls, rho = values["lengthscale"], values["roughness"][0]
        return self._cov("Matern52", origin, ls=ls) + rho * self._cov("Matern32", origin, ls=ls * 0.6**0.5)


class RationalQuadratic(Radial):
    """(1 + r²/2α)^−α: a mixture of SE kernels over lengthscales."""

    hyperparameters = ("lengthscale", "amplitude", "alpha")
    alpha: Hyper = None

    def profile(self, r2: Array, values: Values) -> Array:
        return _decay(values["alpha"] * np.log1p(r2 / (2 * values["alpha"])))

    def falloff(self, r2: Array, values: Values) -> Array:
        return 1 / (1 + r2 / (2 * values["alpha"]))

    def slopes(self, values: Values, pairs: Pairs, weight: Array) -> Values:
        u = self._r2(values, pairs) / (2 * values["alpha"])
        return super().slopes(values, pairs, weight) | {
            "alpha": values["alpha"] * (weight @ (u / (1 + u) - np.log1p(u)))
        }

    def pymc(self, values: Values, origin: Array) -> Any:
        return self._cov("RatQuad", origin, ls=values["lengthscale"], alpha=values["alpha"][0])


class Periodic(Leaf):
    """exp(−2 Σ sin²(π(xᵢ − zᵢ)/periodᵢ)/ℓᵢ²). Its lengthscale has no unit."""

    hyperparameters = ("lengthscale", "amplitude", "period")
    period: Length = None

    def check(self) -> None:
        super().check()
        timed = any(name == "lengthscale" and isinstance(value, str) for name, value in self.settings())
        require(not timed, "Periodic's lengthscale", self.lengthscale, "without a unit")

    def form(self, values: Values, pairs: Pairs) -> Array:
        return _decay(np.dot(2 / values["lengthscale"] ** 2, np.sin(self._angles(values, pairs)) ** 2))

    def slopes(self, values: Values, pairs: Pairs, weight: Array) -> Values:
        angles, scales = self._angles(values, pairs), 2 / values["lengthscale"] ** 2
        return {
            "lengthscale": 2 * scales * (np.sin(angles) ** 2 @ weight),
            "period": scales * ((angles * np.sin(2 * angles)) @ weight),
        }

    def pymc(self, values: Values, origin: Array) -> Any:
        return self._cov("Periodic", origin, ls=values["lengthscale"] / 2, period=values["period"])

    def _angles(self, values: Values, pairs: Pairs) -> Array:
        return np.sqrt(self._squares(pairs)) * (np.pi / values["period"][:, None])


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

    def pymc(self, values: Values, origin: Array) -> Any:
        centre, scale = self._frame(len(origin))
        linear = self._cov("Linear", origin, c=0)
        return pm.gp.cov.WarpedInput(len(origin), linear, lambda X: (X - (centre - origin)) / scale)

    def _frame(self, width: int) -> tuple[Array, Array]:
        centre, scale, columns = np.zeros(width), np.ones(width), self.columns(width)
        centre[columns], scale[columns] = self.each("centre", width), self.each("lengthscale", width)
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

    def pymc(self, values: Values, origin: Array) -> Any:
        return (super().pymc(values, origin) + self.offset) ** self.degree
