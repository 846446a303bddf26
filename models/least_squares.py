"""Least squares, as the posterior under flat priors on w and on log σ.

    t ~ N(Φw, σ²I)        w_ML = (Φ'Φ)⁻¹Φ't        σ²_ML = ‖t − Φw_ML‖²/N

The posterior of w is Student's t about w_ML, so its intervals are the classical confidence intervals.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from .core.arrays import Array, as_arrays
from .core.lazy import Model, Tensor, pm
from .parts.bases import Basis
from .parts.families.additive import Gaussian
from .parts.priors import Flat, Hyper, LogFlat, Normal, prior, require_hyper
from .referees.gaussian import GaussianLinear


class LeastSquares(GaussianLinear):
    """Least squares. Its intervals are the classical confidence intervals.

    Args:
        basis: The terms, such as `Polynomial(3)`. Left out, they are the inputs themselves.
        intercept: False for none, True for the method's default prior, `Flat()`, or a `Normal` in the data's units.
        sigma: The sd of the noise: a number or a prior.

    >>> zoo.fit(LeastSquares(Polynomial(2)), data)
    """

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

    def build(self, X: ArrayLike, y: ArrayLike, **extras: Array) -> Model:
        spec = self.resolve(*as_arrays(X, y), **extras)
        with pm.Model(coords=spec.coords(X)) as model:
            Phi, t = pm.Data("Phi", spec.terms(X), dims=("row", "term")), pm.Data("t", np.ravel(y), dims="row")
            sigma = prior("sigma", LogFlat() if spec.sigma is None else spec.sigma)
            w = spec.terms.prior("w", pm.Flat)
            b = spec.intercept_variable(w)
            Gaussian().observe(b + Phi @ w, {"sigma": sigma}, t, **extras)
        return model

    def precisions[T: (Array, Tensor)](self, h: Mapping[str, T]) -> tuple[T, T]:
        return 0 * h["sigma"], self.noise_unit(h["sigma"]) ** -2.0

    @property
    def hypers(self) -> Mapping[str, Hyper]:
        return {"sigma": LogFlat() if self.sigma is None else self.sigma}

    @property
    def flat_weights(self) -> bool:
        return True

    def check(self) -> None:
        super().check()
        require_hyper("sigma", self.sigma, zero=True)
