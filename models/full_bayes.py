"""Full Bayes: linear regression with priors on the precisions too.

    α ~ p(α)        β ~ p(β)        w ~ N(0, I/α)        t ~ N(Φw, I/β)

Given α and β everything is Gaussian, so all that is left is an integral in two dimensions:

    p(α, β | t) ∝ p(α) p(β) N(t | 0, ΦΦ'/α + I/β)

Quadrature gives its moments, marginals, predictive and evidence, and rejection gives exact independent draws.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, as_arrays
from .bases import Basis, Polynomial, Spline
from .lazy import pm
from .linear.design import Blocks
from .linear.gaussian import Spectrum
from .linear.hierarchy import GaussianLinear, GaussianPosterior
from .method import Method
from .priors import Flat, Hyper, LogNormal, Normal, require_hyper


class FullBayes(GaussianLinear):
    """State the noise by its precision `beta` or by its sd `sigma`. `alpha=0` is a flat prior on the weights."""

    alpha: Hyper = None
    beta: Hyper = None
    sigma: Hyper = None
    basis: Basis | None = None
    intercept: bool | Flat | Normal = True

    name = "full-bayes"
    title = "Bayesian linear regression with priors on α and β"
    refereed_by = "quadrature over α and β"
    equations = (
        r"t_n \sim \mathcal{N}(b + w^\top \phi(x_n),\ \beta^{-1}), \quad w \sim \mathcal{N}(0,\ \alpha^{-1} I)",
        r"p(\alpha, \beta \mid t) \propto p(\alpha) p(\beta) \mathcal{N}(t \mid b, \Phi\Phi^\top / \alpha + I / \beta)",
    )

    def build(self, X: ArrayLike, y: ArrayLike) -> Any:
        given = self.condition(*as_arrays(X, y))
        with pm.Model() as model:
            alpha = given.hyper_variable("alpha")
            if self.sigma is None:
                sigma = pm.Deterministic("sigma", given.hyper_variable("beta") ** -0.5)
            else:
                sigma = given.hyper_variable("sigma")
            f = given.gaussian_function(None if self.alpha == 0 else alpha)
            pm.Normal("y", f, sigma, observed=pm.Data("t", given.y))
        return model

    def check(self) -> None:
        super().check()
        for name, value in self.hypers.items():
            require_hyper(name, value, zero=name == "alpha")
        if self.beta is not None and self.sigma is not None:
            raise ValueError("give beta or sigma, not both: beta is 1/sigma²")

    @property
    def proper(self) -> bool:
        return self.proper_intercept and self.alpha != 0 and all(getattr(h, "proper", 1) for h in self.hypers.values())

    @property
    def hypers(self) -> dict[str, Hyper]:
        return {"alpha": self.alpha} | ({"beta": self.beta} if self.sigma is None else {"sigma": self.sigma})

    def precisions(self, h: Mapping[str, Any]) -> tuple[Any, Any]:
        return h["alpha"], h["beta"] if self.sigma is None else h["sigma"] ** -2.0

    def reduce(self, blocks: Blocks, X: Array, y: Array) -> GaussianPosterior:
        spec, design = self.designed(blocks, standardised=self.alpha is None)
        variance = design.scaling.y_scale**2
        if self.alpha is None:  # weights of about the target's sd, give or take a factor of 7
            spec = dataclasses.replace(spec, alpha=LogNormal(float(np.log(1 / variance)), 2.0))
        if self.beta is None and self.sigma is None:  # noise of about a third of it, give or take a factor of 20
            spec = dataclasses.replace(spec, beta=LogNormal(float(np.log(10 / variance)), 3.0))
        return GaussianPosterior(spec, X, y, Spectrum.of(design, spec.intercept_prior(design), flat=self.alpha == 0))

    @classmethod
    def candidates(cls, X: Array) -> Sequence[Method]:
        if X.shape[1] == 1 and len(X) <= 30:  # few enough points to ask the textbook's question: which degree?
            return [cls(basis=Polynomial(degree)) for degree in range(min(10, len(X)))]
        curved = X.shape[1] <= 10 and len(X) > 20 * X.shape[1]
        return [*super().candidates(X), *([cls(basis=Spline(10 if X.shape[1] == 1 else 5))] if curved else [])]
