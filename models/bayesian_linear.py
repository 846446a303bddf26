"""Bayesian linear regression with known precisions.

    t ~ N(Φw, I/β)        w ~ N(0, I/α)

    w | t ~ N(m, S)        S⁻¹ = αI + βΦ'Φ        m = βSΦ't        t* | t ~ N(m'φ, 1/β + φ'Sφ)

A precision that is left out maximises the evidence, p(t) = N(t | 0, ΦΦ'/α + I/β).
"""

import dataclasses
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
from .priors import Flat, Hyper, Normal, Prior, require_hyper
from .quadrature import maximise
from .spec import require


class BayesianLinear(GaussianLinear):
    alpha: float | None = None
    beta: float | None = None
    basis: Basis | None = None
    intercept: bool | Flat | Normal = True

    name = "bayes-linear"
    title = "Bayesian linear regression with fixed or evidence-tuned α and β"
    refereed_by = "Gaussian posterior, predictive and evidence"
    equations = (
        r"t_n \sim \mathcal{N}(b + w^\top \phi(x_n),\ \beta^{-1}), \quad w \sim \mathcal{N}(0,\ \alpha^{-1} I)",
        r"S_N^{-1} = \alpha I + \beta \Phi^\top \Phi, \quad m_N = \beta S_N \Phi^\top t",
    )

    def build(self, X: ArrayLike, y: ArrayLike) -> Any:
        given = self.condition(*as_arrays(X, y))
        with pm.Model() as model:
            alpha, beta = pm.Data("alpha", float(given.model.alpha)), pm.Data("beta", float(given.model.beta))
            f = given.gaussian_function(alpha)
            pm.Normal("y", f, beta**-0.5, observed=pm.Data("t", given.y))
        return model

    def check(self) -> None:
        super().check()
        for name, value in self.hypers.items():
            require(not isinstance(value, Prior), name, value, "a number (FullBayes takes priors)")
            require_hyper(name, value)

    @property
    def proper(self) -> bool:
        return self.proper_intercept

    @property
    def tuned(self) -> tuple[str, ...]:
        return tuple(name for name, value in self.hypers.items() if value is None)

    @property
    def hypers(self) -> dict[str, Hyper]:
        return {"alpha": self.alpha, "beta": self.beta}

    def precisions(self, h: Mapping[str, Any]) -> tuple[Any, Any]:
        return h["alpha"], h["beta"]

    def reduce(self, blocks: Blocks, X: Array, y: Array) -> GaussianPosterior:
        spec, design = self.designed(blocks, standardised=self.alpha is None)
        spectrum = Spectrum.of(design, spec.intercept_prior(design), flat=False)
        return GaussianPosterior(dataclasses.replace(spec, **self._best(spectrum)), X, y, spectrum)

    def _best(self, spectrum: Spectrum) -> dict[str, Any]:
        if not self.tuned:
            return {}
        rows, variance = spectrum.design.rows, spectrum.design.scaling.y_scale**2
        if self.beta is None and rows <= spectrum.design.intercept:
            raise ValueError("one row cannot tell the noise: give beta, or use full-bayes")
        s = spectrum.s[spectrum.s > 0] if spectrum.s.any() else np.ones(1)
        # The evidence can rise for ever (α with no signal, β with no noise); at these bounds nothing changes any more.
        bounds = {
            "alpha": (s.min() ** 2 / (1e3 * rows * variance), 1e6 * s.max() ** 2 / variance),
            "beta": (1e-3 / variance, 10 * rows / spectrum.rss),
        }

        def log_evidence(logs: Array) -> Array:
            h = self.hypers | dict(zip(self.tuned, np.exp(logs.T), strict=True))
            return spectrum.log_marginal(*np.broadcast_arrays(*self.precisions(h)))

        best = maximise(log_evidence, *np.log([bounds[name] for name in self.tuned]).T)
        return dict(zip(self.tuned, np.exp(best).tolist(), strict=True))
