"""The mean function, offset + H(x)·β, with β ~ N(0, I) or flat."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Array, Draws, centre_and_scale, count
from ..core.inputs import Recoding
from ..core.lazy import pm
from ..core.spec import Spec, is_number, require
from .bases import Basis, Polynomial
from .priors import Flat, Normal
from .scaling import Scaling, Terms

MAX_TERMS = 200
WIDTH = 3.0  # the prior sd of the intercept and of each standardised weight, in sds of the target


class Trend(Spec):
    """A basis as a mean function, with the scaling that it took from the first data."""

    basis: Basis
    scaling: Scaling
    recoding: Recoding = Recoding()

    def check(self) -> None:
        require(isinstance(self.basis, Basis) and isinstance(self.scaling, Scaling), "mean", self, "a basis")

    @cached_property
    def terms(self) -> Terms:
        return Terms(self.basis, self.scaling, True, self.recoding)


type MeanSetting = float | Normal | Flat | Basis | Trend | None


def require_mean(mean: object) -> None:
    usable = mean is None or is_number(mean) or isinstance(mean, Normal | Flat | Basis | Trend)
    require(usable, "mean", mean, "a number, a Normal or Flat prior, or a basis such as Polynomial(1)")


def resolved_mean(mean: MeanSetting, X: Array, y: Array, recoding: Recoding) -> MeanSetting:
    """A prior in place of a mean that is left out, and a `Trend` in place of a basis."""
    if mean is None:
        centre, scale = centre_and_scale(y)
        return Normal(float(centre), WIDTH * float(scale))
    if isinstance(mean, Basis):
        require(mean.size(X.shape[1]) <= MAX_TERMS, "a mean function", mean, f"a basis of at most {MAX_TERMS} terms")
        basis = Polynomial(mean.degree) if isinstance(mean, Polynomial) else mean
        terms = Terms.surveyed([(X, y)], basis, True, True, basis.usable(recoding))
        terms = terms.with_columns(*centre_and_scale(terms.expanded(X), 0))
        return Trend(terms.basis, terms.scaling, terms.recoding)
    return mean


def mean_func(setting: MeanSetting, flat: bool = False) -> "pm.gp.mean.Mean":
    """Inside a `pm.Model`: a resolved mean from `pm.gp.mean`, with its variables `intercept` and `w`."""
    if isinstance(setting, Normal):
        return pm.gp.mean.Constant(pm.Normal("intercept", setting.mu, setting.sd))
    if isinstance(setting, Flat):
        return pm.gp.mean.Constant(pm.Flat("intercept"))
    if not isinstance(setting, Trend):
        return pm.gp.mean.Constant(setting)
    from .symbolic import BasisMean

    terms, sd = setting.terms, WIDTH * setting.scaling.y_scale
    if flat:
        return BasisMean(setting.basis, pm.Flat("intercept"), terms.prior("w", pm.Flat))
    w = terms.prior("w", pm.Normal, sd)
    intercept = pm.Normal("intercept", setting.scaling.y_centre - terms.to_standard[0, 1:] @ w, sd)
    return BasisMean(setting.basis, intercept, w)


@dataclass(frozen=True, eq=False)
class Mean:
    """A resolved mean for the algebra, in weights β that have no units."""

    offset: float
    unit: float  # what β = 1 stands for, in the target's units; 0 for a mean that is fixed
    flat: bool = False
    terms: Terms | None = None

    @classmethod
    def of(cls, setting: MeanSetting, y: Array, *, flat: bool = False) -> "Mean":
        if isinstance(setting, Trend):
            return cls(setting.scaling.y_centre, WIDTH * setting.scaling.y_scale, flat, setting.terms)
        if isinstance(setting, Normal):
            return cls(setting.mu, setting.sd)
        if isinstance(setting, Flat):
            centre, scale = centre_and_scale(y)
            return cls(float(centre), float(scale), flat=True)
        assert isinstance(setting, int | float)
        return cls(float(setting), 0.0)

    @cached_property
    def size(self) -> int:
        return bool(self.unit) + (self.terms.size if self.terms else 0)

    def columns(self, X: Array) -> Array:
        """H, with a column for each element of β."""
        ones = np.ones((len(X), min(self.size, 1)))
        return self.unit * (np.hstack([ones, self.terms.columns(X)]) if self.terms else ones)

    def at(self, X: Array, draws: Draws) -> Array:
        """The mean function at these rows, under each draw of `intercept` and `w`."""
        if not self.size:
            return np.full((count(draws), len(X)), self.offset)
        raw = np.column_stack([draws["intercept"] - self.offset, *([draws["w"]] if self.terms else [])])
        return self.offset + (self.columns(X) @ np.linalg.solve(self.to_raw, raw.T)).T

    def named(self, beta: Array) -> Draws:
        """`intercept` and `w` in the user's units, from β along the last axis."""
        if self.terms:
            return self.terms.in_units(self.unit * beta)
        return {"intercept": self.offset + self.unit * beta[..., 0]} if self.unit else {}

    @property
    def to_raw(self) -> Array:
        """T, with (intercept − offset, w) = Tβ."""
        return self.unit * (self.terms.to_raw if self.terms else np.eye(self.size))
