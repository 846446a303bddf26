"""Full Bayes: linear regression with priors on the precisions too.

    α ~ p(α)        β ~ p(β)        w ~ N(0, I/α)        t ~ N(Φw, I/β)

Given α and β everything is Gaussian, so all that is left is an integral in two dimensions:

    p(α, β | t) ∝ p(α) p(β) N(t | 0, ΦΦ'/α + I/β)

Quadrature gives its moments, marginals, predictive and evidence.
"""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .core.arrays import Array, as_arrays
from .core.lazy import Model, Tensor, pm
from .core.method import Method
from .parts.bases import Basis, Polynomial, Spline
from .parts.families.additive import Gaussian
from .parts.priors import Flat, Hyper, LogNormal, Normal, prior, require_hyper
from .referees.gaussian import GaussianLinear


class FullBayes(GaussianLinear):
    """Linear regression that learns the precisions of the weights and of the noise too.

    Args:
        alpha: The precision of the weights: a number or a prior. 0 is a flat prior on the weights.
        beta: The precision of the noise: a number or a prior.
        sigma: In place of `beta`, the sd of the noise.
        basis, intercept: As in `LeastSquares`.

    >>> zoo.fit(FullBayes(alpha=Gamma(1, 100), basis=Polynomial(3)), data)
    """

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

    def build(self, X: ArrayLike, y: ArrayLike, **extras: Array) -> Model:
        spec = self.resolve(*as_arrays(X, y), **extras)
        with pm.Model(coords=spec.coords(X)) as model:
            Phi, t = pm.Data("Phi", spec.terms(X), dims=("row", "term")), pm.Data("t", np.ravel(y), dims="row")
            alpha = prior("alpha", spec.alpha)
            if spec.sigma is None:
                sigma = pm.Deterministic("sigma", prior("beta", spec.beta) ** -0.5)
            else:
                sigma = prior("sigma", spec.sigma)
            if spec.flat_weights:
                w = spec.terms.prior("w", pm.Flat)
            else:
                w = spec.terms.prior("w", pm.Normal, alpha**-0.5)
            b = spec.intercept_variable(w)
            Gaussian().observe(b + Phi @ w, {"sigma": sigma}, t, **extras)
        return model

    def with_defaults(self, y: Array) -> Self:
        spec, scaling = self, self.terms.scaling
        if self.alpha is None:  # weights of about the target's sd, give or take a factor of 7
            spec = spec.replaced(alpha=LogNormal(float(np.log(1 / scaling.y_scale**2)), 2.0))
        if self.beta is None and self.sigma is None:  # noise of about a third of it, give or take a factor of 20
            spec = spec.replaced(beta=LogNormal(float(np.log(10 / scaling.noise_scale**2)), 3.0))
        return spec

    def precisions[T: (Array, Tensor)](self, h: Mapping[str, T]) -> tuple[T, T]:
        return h["alpha"], h["beta"] if self.sigma is None else self.noise_unit(h["sigma"]) ** -2.0

    @property
    def hypers(self) -> Mapping[str, Hyper]:
        return {"alpha": self.alpha} | ({"beta": self.beta} if self.sigma is None else {"sigma": self.sigma})

    @property
    def flat_weights(self) -> bool:
        return self.alpha == 0

    @property
    def standardises(self) -> bool:
        return self.alpha is None

    def check(self) -> None:
        super().check()
        for name, value in self.hypers.items():
            require_hyper(name, value, zero=name != "beta")
        if self.beta is not None and self.sigma is not None:
            raise ValueError("give beta or sigma, not both: beta is 1/sigma²")

    @classmethod
    def candidates(cls, X: Array) -> Sequence[Method]:
        if X.shape[1] == 1 and len(X) <= 30:  # few enough points to ask the textbook's question: which degree?
            return [cls(basis=Polynomial(degree)) for degree in range(min(10, len(X)))]
        curved = X.shape[1] <= 10 and len(X) > 20 * X.shape[1]
        return [*super().candidates(X), *([cls(basis=Spline(10 if X.shape[1] == 1 else 5))] if curved else [])]
