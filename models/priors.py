"""Priors. Each states its density twice: in NumPy for the algebra, and as a PyMC variable for the model."""

import dataclasses
from typing import Any, ClassVar

import numpy as np
from scipy import special

from .arrays import Array
from .lazy import pm, pt
from .spec import Spec, is_number, require

LOG_2PI = float(np.log(2 * np.pi))


class Prior(Spec):
    """A prior on a positive quantity, unless the subclass says otherwise."""

    proper: ClassVar[bool] = True

    def check(self) -> None:
        for field in dataclasses.fields(self):
            value, signed = getattr(self, field.name), field.name == "mu"
            expected = "a number" if signed else "a positive number"
            require(
                is_number(value) and (signed or value > 0), f"{type(self).__name__}'s {field.name}", value, expected
            )

    def logpdf(self, x: Any) -> Array:
        raise NotImplementedError

    def ppf(self, q: Any) -> Array:
        raise ValueError(f"{self!r} is improper: it has no quantiles and cannot be drawn from")

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Array:
        return self.ppf(rng.random(size))

    def variable(self, name: str, **options: Any) -> Any:
        """The PyMC variable. Its parameters are `pm.Data`, so one compiled model serves every data set."""
        values = [pm.Data(f"{name}_{key}", float(value)) for key, value in dataclasses.asdict(self).items()]
        return self._variable(name, values, options)

    def _variable(self, name: str, values: list[Any], options: dict[str, Any]) -> Any:
        return getattr(pm, type(self).__name__)(name, *values, **options)


type Hyper = float | Prior | None
"""A hyperparameter: fixed, given a prior, or left out to be scaled to the data."""


def require_hyper(name: str, value: Any, *, zero: bool = False) -> None:
    """Refuse all but None, a prior on positive values, or a positive number (or, if `zero`, 0)."""
    number = is_number(value) and (1e-150 < value < 1e150 or (zero and value == 0))
    prior = isinstance(value, Prior) and not isinstance(value, Normal)
    require(value is None or number or prior, name, value, "a positive number or a prior on positive values")


def hyper_variable(name: str, value: Hyper, unit: float = 1.0, **options: Any) -> Any:
    """A random variable for a prior, and data for a number.

    An improper prior has no scale to start a chain from, and is unchanged by one, so it is sampled in `unit`.
    """
    assert value is not None, f"{name} is not resolved"
    if isinstance(value, Prior) and not value.proper:
        return pm.Deterministic(name, pm.Data(f"{name}_unit", unit) * value.variable(f"{name}_scaled", **options))
    return value.variable(name, **options) if isinstance(value, Prior) else pm.Data(name, float(value))


class Gamma(Prior):
    """p(x) ∝ x^(shape−1) exp(−rate·x)"""

    shape: float
    rate: float

    def logpdf(self, x: Any) -> Array:
        scaled = self.rate * x
        return special.xlogy(self.shape - 1, scaled) - scaled + np.log(self.rate) - special.gammaln(self.shape)

    def ppf(self, q: Any) -> Array:
        return special.gammaincinv(self.shape, q) / self.rate


class InverseGamma(Prior):
    """p(x) ∝ x^(−shape−1) exp(−scale/x)"""

    shape: float
    scale: float

    def logpdf(self, x: Any) -> Array:
        ratio = self.scale / x
        return (self.shape + 1) * np.log(ratio) - ratio - np.log(self.scale) - special.gammaln(self.shape)

    def ppf(self, q: Any) -> Array:
        return self.scale / special.gammainccinv(self.shape, q)


class HalfNormal(Prior):
    """p(x) ∝ exp(−x²/2sd²)"""

    sd: float

    def logpdf(self, x: Any) -> Array:
        return np.log(2 / self.sd) - (LOG_2PI + (x / self.sd) ** 2) / 2

    def ppf(self, q: Any) -> Array:
        return self.sd * np.sqrt(2) * special.erfinv(q)


class HalfCauchy(Prior):
    """p(x) ∝ 1/(1 + x²/scale²)"""

    scale: float

    def logpdf(self, x: Any) -> Array:
        return np.log(2 / (np.pi * self.scale)) - np.log1p((x / self.scale) ** 2)

    def ppf(self, q: Any) -> Array:
        return self.scale * np.tan(np.pi * q / 2)


class LogNormal(Prior):
    """log x ~ N(mu, sd²)"""

    mu: float
    sd: float

    def logpdf(self, x: Any) -> Array:
        return -np.log(x * self.sd) - (LOG_2PI + ((np.log(x) - self.mu) / self.sd) ** 2) / 2

    def ppf(self, q: Any) -> Array:
        return np.exp(self.mu + self.sd * special.ndtri(q))


class Normal(Prior):
    """x ~ N(mu, sd²), on the whole line: for an intercept or a mean."""

    mu: float
    sd: float

    def logpdf(self, x: Any) -> Array:
        return -np.log(self.sd) - (LOG_2PI + ((x - self.mu) / self.sd) ** 2) / 2

    def ppf(self, q: Any) -> Array:
        return self.mu + self.sd * special.ndtri(q)


class Flat(Prior):
    """p(x) ∝ 1, improper."""

    proper = False

    def logpdf(self, x: Any) -> Array:
        return np.zeros_like(x)

    def _variable(self, name: str, values: list[Any], options: dict[str, Any]) -> Any:
        return pm.HalfFlat(name, **options)


class LogFlat(Prior):
    """p(x) ∝ 1/x, flat in log x, improper."""

    proper = False

    def logpdf(self, x: Any) -> Array:
        return -np.log(x)

    def _variable(self, name: str, values: list[Any], options: dict[str, Any]) -> Any:
        x = pm.HalfFlat(name, **options)
        pm.Potential(f"{name}_prior", -pt.log(x).sum())
        return x


class OnSquare(Prior):
    """x² has the given prior: `sigma=OnSquare(InverseGamma(2, 1))` is a prior on the noise variance."""

    prior: Prior

    def check(self) -> None:
        usable = isinstance(self.prior, Prior) and self.prior.proper and not isinstance(self.prior, Normal | OnSquare)
        require(usable, "OnSquare's prior", self.prior, "a proper prior on positive values")

    def logpdf(self, x: Any) -> Array:
        return self.prior.logpdf(x**2) + np.log(2 * x)

    def ppf(self, q: Any) -> Array:
        return np.sqrt(self.prior.ppf(q))

    def variable(self, name: str, **options: Any) -> Any:
        square = self.prior.variable(f"{name}_squared", **options)
        return pm.Deterministic(name, pt.sqrt(square), dims=options.get("dims"))


class Above(Prior):
    """x − floor has the given prior."""

    floor: float
    prior: Prior

    def check(self) -> None:
        require(is_number(self.floor) and self.floor >= 0, "Above's floor", self.floor, "a number, 0 or more")
        usable = isinstance(self.prior, Prior) and self.prior.proper and not isinstance(self.prior, Normal | Above)
        require(usable, "Above's prior", self.prior, "a proper prior on positive values")

    def logpdf(self, x: Any) -> Array:
        inside = x > self.floor
        return np.where(inside, self.prior.logpdf(np.where(inside, x - self.floor, 1.0)), -np.inf)

    def ppf(self, q: Any) -> Array:
        return self.floor + self.prior.ppf(q)

    def variable(self, name: str, **options: Any) -> Any:
        excess = self.prior.variable(f"{name}_excess", **options)
        return pm.Deterministic(name, pm.Data(f"{name}_floor", float(self.floor)) + excess, dims=options.get("dims"))
