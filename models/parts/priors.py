"""Priors. Each states its density twice: in NumPy for the algebra, and as a PyMC variable for the model."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy import special

from ..core.arrays import LOG_2PI, Array
from ..core.lazy import Tensor, pm, pt
from ..core.spec import Spec, is_number, require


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

    def logpdf(self, x: Array) -> Array:
        raise NotImplementedError

    def ppf(self, q: Array | float) -> Array:
        raise ValueError(f"{self!r} is improper: it has no quantiles and cannot be drawn from")

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Array:
        return self.ppf(rng.random(size))

    @property
    def lowest(self) -> float:
        """The least value that it allows."""
        return 0.0

    def logpdf_of_coordinate(self, u: Array) -> Array:
        """The density of u = log(x − lowest)."""
        return self.logpdf(self.lowest + np.exp(u)) + u

    def variable(self, name: str, **options: object) -> Tensor:
        """Inside a `pm.Model`: a free variable with this prior."""
        return self.distribution(name, *dataclasses.astuple(self), **options)

    def dist(self, size: Tensor) -> Tensor:
        """The same with no name, as a part of another distribution."""
        return self.distribution.dist(*dataclasses.astuple(self), size=size)

    @property
    def distribution(self) -> type["pm.Continuous"]:
        """PyMC's class, which takes this one's fields in the same order."""
        return getattr(pm, type(self).__name__)


type Hyper = float | Prior | None
"""A hyperparameter: fixed, given a prior, or left out to be scaled to the data."""


def require_hyper(name: str, value: object, *, zero: bool = False) -> None:
    """Refuse all but None, a prior on positive values, or a positive number (or, if `zero`, 0)."""
    number = is_number(value) and (1e-150 < value < 1e150 or (zero and value == 0))
    prior = isinstance(value, Prior) and not isinstance(value, Normal)
    require(value is None or number or prior, name, value, "a positive number or a prior on positive values")


def is_proper(value: object) -> bool:
    """False for an improper prior alone: a number, or a setting that is left out, counts as proper."""
    return not isinstance(value, Prior) or value.proper


def require_proper(name: str, value: object) -> None:
    """Refuse an improper prior, for a hyperparameter whose posterior would be improper too."""
    require(is_proper(value), name, value, "a number or a proper prior")


def prior(name: str, value: Hyper, **options: object) -> Tensor:
    """Inside a `pm.Model`: a free variable for a prior, and a constant for a number."""
    assert value is not None, f"{name} is not resolved"
    return value.variable(name, **options) if isinstance(value, Prior) else pt.constant(value, name, dtype="float64")


def is_one_vector(values: Sequence[Hyper]) -> bool:
    """Whether these are priors that one PyMC variable can hold: all the same, or of one plain family."""
    first = values[0]
    plain = not isinstance(first, Derived) and all(type(value) is type(first) for value in values)
    return isinstance(first, Prior) and (plain or len(set(values)) == 1)


def priors(name: str, values: Sequence[Hyper], dims: str) -> Tensor:
    """`prior` for a vector. Elements of unlike kinds are variables of their own: name_0, name_1 and so on."""
    first = values[0]
    if not any(isinstance(value, Prior) for value in values):
        return pt.constant(values, name, dtype="float64")
    if not isinstance(first, Prior) or not is_one_vector(values):
        if dims not in (model := pm.modelcontext(None)).dim_lengths:
            model.add_coord(dims, length=len(values))
        return pm.Deterministic(name, pt.stack([prior(f"{name}_{d}", x) for d, x in enumerate(values)]), dims=dims)
    if len(set(values)) == 1:
        return first.variable(name, shape=len(values), dims=dims)
    parameters = np.array([dataclasses.astuple(value) for value in values if isinstance(value, Prior)], dtype=float)
    return first.distribution(name, *parameters.T, shape=len(values), dims=dims)


class Gamma(Prior):
    """p(x) ∝ x^(shape−1) exp(−rate·x)"""

    shape: float
    rate: float

    def logpdf(self, x: Array) -> Array:
        scaled = self.rate * x
        return special.xlogy(self.shape - 1, scaled) - scaled + np.log(self.rate) - special.gammaln(self.shape)

    def ppf(self, q: Array | float) -> Array:
        return special.gammaincinv(self.shape, q) / self.rate


class InverseGamma(Prior):
    """p(x) ∝ x^(−shape−1) exp(−scale/x)"""

    shape: float
    scale: float

    def logpdf(self, x: Array) -> Array:
        ratio = self.scale / x
        return (self.shape + 1) * np.log(ratio) - ratio - np.log(self.scale) - special.gammaln(self.shape)

    def ppf(self, q: Array | float) -> Array:
        return self.scale / special.gammainccinv(self.shape, q)


class HalfNormal(Prior):
    """p(x) ∝ exp(−x²/2sd²)"""

    sd: float

    def logpdf(self, x: Array) -> Array:
        return np.log(2 / self.sd) - (LOG_2PI + (x / self.sd) ** 2) / 2

    def ppf(self, q: Array | float) -> Array:
        return self.sd * np.sqrt(2) * special.erfinv(q)


class HalfCauchy(Prior):
    """p(x) ∝ 1/(1 + x²/scale²)"""

    scale: float

    def logpdf(self, x: Array) -> Array:
        return np.log(2 / (np.pi * self.scale)) - np.log1p((x / self.scale) ** 2)

    def ppf(self, q: Array | float) -> Array:
        return self.scale * np.tan(np.pi * q / 2)


class LogNormal(Prior):
    """log x ~ N(mu, sd²)"""

    mu: float
    sd: float

    def logpdf(self, x: Array) -> Array:
        return -np.log(x * self.sd) - (LOG_2PI + ((np.log(x) - self.mu) / self.sd) ** 2) / 2

    def ppf(self, q: Array | float) -> Array:
        return np.exp(self.mu + self.sd * special.ndtri(q))


class Normal(Prior):
    """x ~ N(mu, sd²), on the whole line: for an intercept or a mean."""

    mu: float
    sd: float

    def logpdf(self, x: Array) -> Array:
        return -np.log(self.sd) - (LOG_2PI + ((x - self.mu) / self.sd) ** 2) / 2

    def ppf(self, q: Array | float) -> Array:
        return self.mu + self.sd * special.ndtri(q)


class Flat(Prior):
    """p(x) ∝ 1, improper."""

    proper = False

    def logpdf(self, x: Array) -> Array:
        return np.zeros_like(x)

    def variable(self, name: str, **options: object) -> Tensor:
        return pm.HalfFlat(name, **options)


class LogFlat(Prior):
    """p(x) ∝ 1/x, flat in log x, improper."""

    proper = False

    def logpdf(self, x: Array) -> Array:
        return -np.log(x)

    def variable(self, name: str, **options: object) -> Tensor:
        def logp(x: Tensor) -> Tensor:
            return pt.switch(x > 0, -pt.log(x), -np.inf)

        def start(x: Tensor, size: Tensor) -> Tensor:
            return pt.ones(() if pm.distributions.shape_utils.rv_size_is_none(size) else size)

        log = pm.distributions.transforms.log
        return pm.CustomDist(name, logp=logp, default_transform=log, support_point=start, **options)


class Derived(Prior):
    """A function of a variable with another prior. PyMC works its density out from `dist`."""

    def variable(self, name: str, **options: object) -> Tensor:
        above = pm.distributions.transforms.Interval(lower=self.lowest)
        return pm.CustomDist(name, dist=lambda size: self.dist(size), default_transform=above, **options)


class OnSquare(Derived):
    """x² has the given prior: `sigma=OnSquare(InverseGamma(2, 1))` is a prior on the noise variance."""

    prior: Prior

    def check(self) -> None:
        usable = isinstance(self.prior, Prior) and self.prior.proper and not isinstance(self.prior, Normal | OnSquare)
        require(usable, "OnSquare's prior", self.prior, "a proper prior on positive values")

    def logpdf(self, x: Array) -> Array:
        return self.prior.logpdf(x**2) + np.log(2 * x)

    def ppf(self, q: Array | float) -> Array:
        return np.sqrt(self.prior.ppf(q))

    @property
    def lowest(self) -> float:
        return self.prior.lowest**0.5

    def dist(self, size: Tensor) -> Tensor:
        return pt.sqrt(self.prior.dist(size))


class Above(Derived):
    """x − floor has the given prior."""

    floor: float
    prior: Prior

    def check(self) -> None:
        require(is_number(self.floor) and self.floor >= 0, "Above's floor", self.floor, "a number, 0 or more")
        usable = isinstance(self.prior, Prior) and self.prior.proper and not isinstance(self.prior, Normal | Above)
        require(usable, "Above's prior", self.prior, "a proper prior on positive values")

    def logpdf(self, x: Array) -> Array:
        inside = x > self.floor
        return np.where(inside, self.prior.logpdf(np.where(inside, x - self.floor, 1.0)), -np.inf)

    def ppf(self, q: Array | float) -> Array:
        return self.floor + self.prior.ppf(q)

    @property
    def lowest(self) -> float:
        return self.floor + self.prior.lowest

    def logpdf_of_coordinate(self, u: Array) -> Array:
        return self.prior.logpdf_of_coordinate(u)

    def dist(self, size: Tensor) -> Tensor:
        return self.floor + self.prior.dist(size)


def normal_logpdf(x: Array | float, sd: Array | float) -> Array:
    """log N(x | 0, sd²)"""
    return -np.log(sd) - (LOG_2PI + np.square(x / sd)) / 2
