"""The mean function, offset + H(x)·β, with β ~ N(0, I) or flat."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array, Draws, centre_and_scale
from ..bases import Basis
from ..linear.design import Design, Scaling
from ..priors import Flat, Normal
from ..spec import Spec, is_number, require

MAX_TERMS = 200
WIDTH = 3.0  # the prior sd of the intercept and of each standardised weight, in sds of the target


class Trend(Spec):
    """A basis as a mean function, with the scaling that it took from the first data."""

    basis: Basis
    scaling: Scaling

    def check(self) -> None:
        require(isinstance(self.basis, Basis) and isinstance(self.scaling, Scaling), "mean", self, "a basis")


type MeanSetting = float | Normal | Flat | Basis | Trend | None


def require_mean(mean: Any) -> None:
    usable = mean is None or is_number(mean) or isinstance(mean, Normal | Flat | Basis | Trend)
    require(usable, "mean", mean, "a number, a Normal or Flat prior, or a basis such as Polynomial(1)")


def resolved_mean(mean: MeanSetting, X: Array, y: Array) -> MeanSetting:
    if mean is None:
        centre, scale = centre_and_scale(y)
        return Normal(float(centre), WIDTH * float(scale))
    if isinstance(mean, Basis):
        require(mean.size(X.shape[1]) <= MAX_TERMS, "a mean function", mean, f"a basis of at most {MAX_TERMS} terms")
        design = Design.of([(X, y)], mean, True, True, None)
        return Trend(design.basis, design.scaling)
    return mean


@dataclass(frozen=True, eq=False)
class Mean:
    offset: float
    unit: float  # what β = 1 stands for, in the target's units; 0 for a mean that is fixed
    flat: bool = False
    design: Design | None = None

    @classmethod
    def of(cls, setting: MeanSetting, y: Array, *, flat: bool = False) -> "Mean":
        if isinstance(setting, Trend):
            design = Design(setting.basis, True, setting.scaling, 0, np.empty(0))
            return cls(setting.scaling.y_centre, WIDTH * setting.scaling.y_scale, flat, design)
        if isinstance(setting, Normal):
            return cls(setting.mu, setting.sd)
        if isinstance(setting, Flat):
            centre, scale = centre_and_scale(y)
            return cls(float(centre), float(scale), flat=True)
        assert isinstance(setting, int | float)
        return cls(float(setting), 0.0)

    @cached_property
    def size(self) -> int:
        return bool(self.unit) + (self.design.size if self.design else 0)

    def columns(self, X: Array) -> Array:
        """H"""
        ones = np.ones((len(X), min(self.size, 1)))
        return self.unit * (np.hstack([ones, self.design.columns(X)]) if self.design else ones)

    def named(self, beta: Any) -> Draws:
        """`intercept` and `w` in the user's units, from β along the last axis."""
        if self.design:
            return self.design.in_units(self.unit * beta)
        return {"intercept": self.offset + self.unit * beta[..., 0]} if self.unit else {}

    def slopes(self) -> Draws:
        """How `named` moves with each element of β, which is the first axis."""
        T = self.unit * (self.design.to_raw.T if self.design else np.eye(self.size))
        return {"intercept": T[:, :1].reshape(-1), "w": T[:, 1:]}
