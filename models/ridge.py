"""Ridge regression, as the mode of a posterior with a Gaussian prior on the weights.

    t ~ N(Φw, σ²I)        w ~ N(0, (σ²/λ)I)        w_MAP = (Φ'Φ + λI)⁻¹Φ't

w_MAP minimises ‖t − Φw‖² + λ‖w‖². Left out, λ minimises the exact leave-one-out squared error.
"""

from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .core.arrays import Array, as_arrays
from .core.comparison import NEARBY, Comparison, tuning
from .core.lazy import Model, Tensor, pm
from .core.observations import Observations
from .core.spec import is_number, require
from .parts.bases import Basis
from .parts.families.additive import Gaussian
from .parts.priors import Flat, Hyper, LogFlat, Normal, prior, require_hyper
from .referees.gaussian import GaussianLinear


class Ridge(GaussianLinear):
    """Ridge regression, whose estimate minimises ‖t − Φw‖² + λ‖w‖².

    Args:
        penalty: λ: a number, which acts on the raw terms as scikit-learn's `alpha` does, or a prior. Left out, it
            minimises the leave-one-out squared error.
        basis, intercept, sigma: As in `LeastSquares`.

    >>> zoo.fit(Ridge(penalty=0.1, basis=Polynomial(5)), data)
    """

    penalty: Hyper = None
    basis: Basis | None = None
    intercept: bool | Flat | Normal = True
    sigma: Hyper = None

    name = "ridge"
    title = "Ridge regression: a Gaussian prior on the weights"
    refereed_by = "(Φ'Φ+λI)⁻¹Φ't, Student's t"
    equations = (
        r"t_n \sim \mathcal{N}(b + w^\top \phi(x_n),\ \sigma^2)",
        r"w \sim \mathcal{N}(0,\ \sigma^2 I / \lambda), \quad p(b, \log\sigma) \propto 1",
        r"w_{\mathrm{MAP}} = (\Phi^\top \Phi + \lambda I)^{-1} \Phi^\top t",
    )
    flat_intercept = True

    def build(self, X: ArrayLike, y: ArrayLike, **extras: Array) -> Model:
        spec = self.resolve(*as_arrays(X, y), **extras)
        with pm.Model(coords=spec.coords(X)) as model:
            Phi, t = pm.Data("Phi", spec.terms(X), dims=("row", "term")), pm.Data("t", np.ravel(y), dims="row")
            penalty, sigma = prior("penalty", spec.penalty), prior("sigma", spec.sigma or LogFlat())
            if spec.flat_weights:
                w = spec.terms.prior("w", pm.Flat)
            else:
                w = spec.terms.prior("w", pm.Normal, sigma / penalty**0.5)
            b = spec.intercept_variable(w)
            Gaussian().observe(b + Phi @ w, {"sigma": sigma}, t, **extras)
        return model

    def precisions[T: (Array, Tensor)](self, h: Mapping[str, T]) -> tuple[T, T]:
        return h["penalty"] / h["sigma"] ** 2, h["sigma"] ** -2.0

    @property
    def hypers(self) -> Mapping[str, Hyper]:
        return {"penalty": self.penalty, "sigma": self.sigma or LogFlat()}

    @property
    def flat_weights(self) -> bool:
        return self.penalty == 0

    @property
    def standardises(self) -> bool:
        return self.penalty is None

    @property
    def tuned(self) -> tuple[str, ...]:
        return ("penalty",) if self.penalty is None else ()

    def leave_one_out_loss(self, data: Observations, penalty: float) -> float:
        """N/2 times the log of the squared error. Leaving row n out turns its residual eₙ into eₙ/(1 − hₙ)."""
        first, (design, t) = int(self.terms.intercept), self.standardised_problem(data)
        Q = np.linalg.qr(np.vstack([design, penalty**0.5 * np.eye(design.shape[1])[first:]]))[0][: len(data)]
        return len(t) / 2 * np.log(np.square((t - Q @ (Q.T @ t)) / (1 - np.square(Q).sum(axis=1))).sum())

    def audit(self, given: Self, data: Observations) -> Iterator[Comparison]:
        yield from super().audit(given, data)
        if given.tuned and is_number(self.penalty) and len(data) > 2:
            own, *rivals = (self.leave_one_out_loss(data, factor * self.penalty) for factor in (1, *NEARBY))
            yield tuning("penalty", own, rivals)

    def check(self) -> None:
        super().check()
        require_hyper("penalty", self.penalty, zero=True)
        require(self.sigma != 0, "sigma", 0, "positive, as it scales the prior; for known errors alone, use full-bayes")
        require_hyper("sigma", self.sigma)
