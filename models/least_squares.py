"""Least squares, as the posterior under flat priors on w and on log σ.

    t ~ N(Φw, σ²I)        w_ML = (Φ'Φ)⁻¹Φ't        σ²_ML = ‖t − Φw_ML‖²/N

The posterior of w is Student's t about w_ML, so its intervals are the classical confidence intervals.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, as_arrays
from .bases import Basis
from .lazy import pm
from .linear.design import Blocks
from .linear.gaussian import Spectrum
from .linear.hierarchy import GaussianLinear, GaussianPosterior
from .linear.refinement import refined
from .linear.student import StudentPosterior
from .priors import Flat, Hyper, LogFlat, Normal, require_hyper


class LeastSquares(GaussianLinear):
    basis: Basis | None = None
    intercept: bool | Flat | Normal = True
    sigma: Hyper = None

    name = "ols"
    title = "Least squares, with maximum-likelihood noise"
    refereed_by = "normal equations, Student's t"
    equations = (
        r"t_n \sim \mathcal{N}(b + w^\top \phi(x_n),\ \sigma^2)",
        r"p(b, w, \log\sigma) \propto 1",
        r"w_{\mathrm{ML}} = (\Phi^\top \Phi)^{-1} \Phi^\top t",
    )
    flat_intercept = True

    def build(self, X: ArrayLike, y: ArrayLike) -> Any:
        given = self.condition(*as_arrays(X, y))
        with pm.Model() as model:
            sigma = given.hyper_variable("sigma")
            f = given.gaussian_function(alpha=None)
            pm.Normal("y", f, sigma, observed=pm.Data("t", given.y))
        return model

    def check(self) -> None:
        super().check()
        require_hyper("sigma", self.sigma)

    @property
    def proper(self) -> bool:
        return False

    @property
    def hypers(self) -> dict[str, Hyper]:
        return {"sigma": self.sigma or LogFlat()}

    def precisions(self, h: Mapping[str, Any]) -> tuple[Any, Any]:
        return 0.0, h["sigma"] ** -2.0

    def reduce(self, blocks: Blocks, X: Array, y: Array) -> GaussianPosterior:
        spec, design = self.designed(blocks, standardised=False)
        spectrum = Spectrum.of(design, spec.intercept_prior(design), flat=True)
        classical = spec.hypers["sigma"] == LogFlat() and not spectrum.prior
        return (Classical if classical else GaussianPosterior)(spec, X, y, spectrum)


class Classical(StudentPosterior):
    def estimate(self) -> dict[str, Any]:
        """`sigma` divides by N; the standard errors divide by N − rank, and are infinite for a dropped term."""
        design = self.design
        raw = design.to_raw @ self.mode[1]
        raw[0] += design.scaling.y_centre
        raw, rss = refined(self.spectrum, self.X, self.y, raw) or (raw, self.Q)
        rss = rss if self.Q else 0.0
        T = design.to_raw
        H = np.vstack([T[:1, 1:] - design.means[:-1], T[1:, 1:]]) @ self.spectrum.W
        unit = self.unit.moments(H, np.eye(1, len(raw))[0])[1][0]
        se = np.sqrt(unit * rss / self.df) if self.df else np.full(len(raw), np.inf)
        found: dict[str, Any] = {"w": raw[1:], "w_se": np.where(design.independent, se[1:], np.inf)}
        if design.intercept:
            found |= {"intercept": float(raw[0]), "intercept_se": float(se[0])}
        return found | {"sigma": float(np.sqrt(rss / design.rows)), "beta": design.rows / rss if rss else np.inf}
