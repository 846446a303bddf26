"""Least squares and ridge under p(σ) ∝ 1/σ, where σ integrates out too and leaves Student's t.

    Q = ‖t − Φm‖² + λ‖m‖²        Q/σ² ~ χ²(ν)        w ~ t_ν(m, (Q/ν)(Φ'Φ + λI)⁻¹)

ν is N less one for each parameter whose prior is flat.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ...core.arrays import Array, Draws
from ...core.lazy import Model
from ...core.mixture import Mixture
from ...core.protocols import Estimates, Marginal
from ...core.sample import Note, Progress, Sample
from ...parts.priors import InverseGamma, OnSquare
from .gaussian import GaussianPosterior
from .refinement import refined
from .spectrum import Conditional


@dataclass(frozen=True)
class ScaledInverseChi:
    """σ, where Q/σ² ~ χ²(ν). It is scipy.stats' `gengamma`, whose import takes longer than most fits."""

    df: int
    Q: float

    def mean(self) -> float:
        return float(np.sqrt(self.Q / 2) / special.poch((self.df - 1) / 2, 0.5)) if self.df > 1 else np.inf

    def std(self) -> float:
        return float(np.sqrt(self.Q / (self.df - 2) - self.mean() ** 2)) if self.df > 2 else np.inf

    def pdf(self, x: Array) -> Array:
        return np.exp(OnSquare(InverseGamma(self.df / 2, self.Q / 2)).logpdf(x))

    def cdf(self, x: Array) -> Array:
        return special.chdtrc(self.df, self.Q / x**2)

    def ppf(self, q: float) -> Array:
        return np.sqrt(self.Q / special.chdtri(self.df, q))


class StudentPosterior(GaussianPosterior):
    @cached_property
    def penalty(self) -> float:
        return float(self.precisions({"sigma": np.ones(1)}, 1)[0][0])

    @cached_property
    def unit(self) -> Conditional:
        """The posterior at σ = 1. Its mean holds for every σ, and its variances grow as σ²."""
        return Conditional(self.spectrum, np.array([self.penalty]), np.ones(1))

    @cached_property
    def df(self) -> int:
        return self.design.rows - self.design.intercept - (0 if self.penalty else len(self.spectrum.s))

    @cached_property
    def Q(self) -> float:
        Q = self.spectrum.rss + self.penalty * float(self.unit.variance[0] @ self.spectrum.q**2)
        return Q if Q > 1.5 * self.design.roundoff else 0.0

    @property
    def variance(self) -> float:
        """s², the unbiased estimate of the noise variance."""
        return self.Q / self.df if self.df else np.inf

    @property
    def degenerate(self) -> str:
        """Why there is no posterior, if there is none."""
        if not self.df:
            return "No degrees of freedom are left to estimate the noise: use fewer terms, more rows or a proper prior."
        return "" if self.Q else "The fit is exact, so the noise is zero and there is no posterior to sample."

    def notes(self, features: Sequence[str]) -> Sequence[Note]:
        notes = [*super().notes(features)]
        if not self.penalty and not self.design.independent.all():
            notes.append(Note(f"Dropped as aliased: {self.design.named(~self.design.independent, features)}."))
        return notes + ([Note(self.degenerate, "inconclusive")] if self.degenerate else [])

    def draw_hypers(self, rng: np.random.Generator, size: int) -> Draws:
        return {"sigma": np.sqrt(self.Q / rng.chisquare(self.df, size))}

    def draw_theta(self, rng: np.random.Generator, size: int, hypers: Draws) -> Array:
        return self.unit.draw(rng, stretch=hypers["sigma"])

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample:
        return Sample({}, "exact", independent=True) if self.degenerate else super().draw(rng, chains, draws, progress)

    def collapsed(self) -> Model | None:
        if self.degenerate:
            raise ValueError(self.degenerate)
        return super().collapsed()

    def require_explorable(self) -> None:
        if self.degenerate:
            raise ValueError(self.degenerate)
        super().require_explorable()

    def _student(self, H: Array, offset: float, level: float, noisy: bool) -> Mixture:
        mean, variance = self.unit.moments(H, level)
        scale, f_scale = (np.sqrt(np.where(v > 0, self.variance, 0) * v) for v in (variance + noisy, variance))
        return Mixture(offset + mean, scale, f_scale, df=max(self.df, 1))

    def functional(self, H: Array, offset: float, level: float) -> Mixture:
        return self._student(H, offset, level, noisy=False)

    @cached_property
    def nodes(self) -> tuple[Conditional, Array]:
        """One serves, since σ is integrated out exactly."""
        return self.unit, np.ones((1, 1))

    def predicted(self, H: Array) -> Mixture:
        return self._student(H, self.design.scaling.y_centre, 1.0, noisy=True)

    def held_out(self, rows: Array, draws: Draws | None) -> Mixture:
        if draws is not None:
            return super().held_out(rows, draws)
        H, t, weights = self.training_rows(rows)
        residual, free = self.unit.residuals(H, t, weights)  # a row that alone fixes a term has a NaN, and is refitted
        left = (self.Q - weights * residual**2 / free).clip(0) / (self.df - 1) if self.df > 1 else np.inf
        return Mixture(self.y[rows] - residual / free, np.sqrt(left / (weights * free)), df=max(self.df - 1, 1))

    @cached_property
    def mode(self) -> tuple[Draws, Array]:
        theta = self.spectrum.theta(self.unit.level(self.unit.mean), self.unit.mean)[0]
        return {"sigma": np.sqrt([self.Q / self.design.rows])}, theta

    def hyper_marginals(self) -> dict[str, Marginal]:
        return {"sigma": ScaledInverseChi(self.df, self.Q)}

    def marginals(self) -> dict[str, Marginal]:
        return {} if self.degenerate else super().marginals()


class LeastSquaresPosterior(StudentPosterior):
    """With the classical estimates, to the last digit."""

    def estimate(self) -> Estimates:
        """`sigma` divides by N; the standard errors divide by N − rank, and are infinite for a dropped term."""
        design = self.design
        raw = self.terms.raw_map @ self.mode[1]
        raw[0] += design.scaling.y_centre
        raw, rss = refined(self.spectrum, self.model.weighted(self.data), raw) or (raw, self.Q)
        rss = rss if self.Q else 0.0
        unit = self.unit.moments(self.coefficients, np.eye(1, len(raw))[0])[1][0]
        se = np.sqrt(unit * rss / self.df) if self.df else np.full(len(raw), np.inf)
        found: Estimates = {"w": raw[1:], "w_se": np.where(design.independent, se[1:], np.inf)}
        if design.intercept:
            found |= {"intercept": float(raw[0]), "intercept_se": float(se[0])}
        return found | {"sigma": float(np.sqrt(rss / design.rows)), "beta": design.rows / rss if rss else np.inf}
