"""Expectation propagation's step for each row: a Gaussian in f, its site, that stands for its likelihood (Minka, 2001).

The other rows' sites predict f at the row: that is its cavity. The site is set so that cavity × site has the mean and
variance of cavity × likelihood, the tilted distribution.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ...core.arrays import Array
from ...core.observations import Observations
from ...parts.families.family import Family, Parameters
from ...parts.priors import normal_logpdf

NODES, WEIGHTS = special.roots_hermitenorm(24)
LOG_WEIGHTS = np.log(WEIGHTS / WEIGHTS.sum())[:, None]


@dataclass(frozen=True, eq=False)
class Gaussians:
    """One for each row."""

    mean: Array
    variance: Array

    def __mul__(self, other: "Gaussians") -> "Gaussians":
        variance = 1 / (1 / self.variance + 1 / other.variance)
        return Gaussians(self.mean + variance * (other.mean - self.mean) / other.variance, variance)

    def logpdf(self, x: Array) -> Array:
        return normal_logpdf(x - self.mean, np.sqrt(self.variance))


@dataclass(frozen=True, eq=False)
class Tilted:
    """By Gauss–Hermite quadrature over cavity × site, which is close to it however narrow the likelihood is."""

    family: Family
    data: Observations
    h: Parameters
    cavity: Gaussians
    sites: Gaussians

    @cached_property
    def marginal(self) -> Gaussians:
        return self.cavity * self.sites

    @cached_property
    def f(self) -> Array:
        """Nodes × rows."""
        return self.marginal.mean + np.sqrt(self.marginal.variance) * NODES[:, None]

    @cached_property
    def _from_cavity(self) -> Array:
        return LOG_WEIGHTS + self.cavity.logpdf(self.f) - self.marginal.logpdf(self.f)

    def _terms(self, h: Parameters) -> tuple[Array, Array]:
        """Each row's log ∫ cavity × likelihood, and the share of it at each node."""
        with np.errstate(over="ignore"):
            terms = self._from_cavity + self.family.log_likelihood(self.f, h, self.data)
        top = terms.max(axis=0)
        shares = np.exp(terms - top)
        return top + np.log(shares.sum(axis=0)), shares / shares.sum(axis=0)

    def log_score(self, h: Parameters) -> float:
        """Of all the rows, each predicted by its cavity, under these values of the family's parameters."""
        return float(self._terms(h)[0].sum())

    @property
    def correction(self) -> float:
        """What turns the sites' Gaussian evidence into that of the rows, but for terms in y alone."""
        as_sites = Gaussians(self.cavity.mean, self.cavity.variance + self.sites.variance).logpdf(self.sites.mean)
        return self.log_score(self.h) - float(as_sites.sum())

    @property
    def divergence(self) -> float:
        """Of the Gaussian that stands for f at a row from the tilted distribution, in nats, on average."""
        shares = self._terms(self.h)[1]
        return float((special.xlogy(shares, shares) - shares * LOG_WEIGHTS).sum(axis=0).mean())

    def matched(self, step: float, widest: float) -> tuple[Gaussians, float]:
        """The sites, moved this share of the way; and how far, in sds, the whole way would move f.

        An outlier's site would have a negative variance. It gets a wide one instead, and still matches the mean. Were
        that too wide, its pull would never let up, and would reward an ever larger amplitude.
        """
        shares, (cavity, sites, marginal) = self._terms(self.h)[1], (self.cavity, self.sites, self.marginal)
        shift = NODES @ shares
        ratio = (NODES**2 @ shares - shift**2).clip(0.1)  # the nodes cannot resolve a much narrower peak
        slope = (marginal.mean + np.sqrt(marginal.variance) * shift - cavity.mean) / cavity.variance
        # So a site lies within a few of its own sds of f: fewer for Student's t, whose outliers are many.
        least = np.maximum((slope / (3 if self.family.link == "identity" else 10)) ** 2, 1 / widest)
        precision = np.maximum(1 / (ratio * marginal.variance) - 1 / cavity.variance, least)
        pull = slope * (1 + precision * cavity.variance)
        change = (precision - 1 / sites.variance) * marginal.variance / 2
        precision = step * precision + (1 - step) / sites.variance
        pull = step * pull + (1 - step) * (sites.mean - cavity.mean) / sites.variance
        # Rows that see the same f push it together, so each one's own push is scaled up by their number.
        crowd = (sites.variance / marginal.variance).clip(1, len(shift))
        moved = np.sqrt(np.mean(np.minimum(crowd, np.median(crowd)) * (shift**2 + change**2)))
        return Gaussians(cavity.mean + pull / precision, 1 / precision), float(moved)
