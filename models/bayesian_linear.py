"""Bayesian linear regression with known precisions.

    t ~ N(Φw, I/β)        w ~ N(0, I/α)

    w | t ~ N(m, S)        S⁻¹ = αI + βΦ'Φ        m = βSΦ't        t* | t ~ N(m'φ, 1/β + φ'Sφ)

A precision that is left out maximises the evidence, p(t) = N(t | 0, ΦΦ'/α + I/β).
The predictive mean is a weighted sum of the targets, m'φ(x) = Σ k(x, xₙ)·tₙ, by the equivalent kernel βφ(x)'Sφ(xₙ).
"""

from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .core.arrays import Array, as_arrays, as_inputs
from .core.comparison import NEARBY, Comparison, tuning
from .core.lazy import Model, Tensor, pm
from .core.method import Posterior
from .core.observations import Observations
from .core.spec import require
from .parts.bases import Basis
from .parts.families.additive import Gaussian
from .parts.linear import root_weights
from .parts.priors import Flat, Hyper, Normal, Prior, prior, require_hyper
from .referees.gaussian import GaussianLinear


class BayesianLinear(GaussianLinear):
    """Linear regression with a Gaussian prior and fixed precisions. One that is left out maximises the evidence.

    Args:
        alpha: The precision of the weights, a number.
        beta: The precision of the noise, a number.
        basis, intercept: As in `LeastSquares`.

    >>> zoo.fit(BayesianLinear(alpha=0.005, beta=11.1, basis=Polynomial(9)), data)
    """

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

    def build(self, X: ArrayLike, y: ArrayLike, **extras: Array) -> Model:
        spec = self.resolve(*as_arrays(X, y), **extras)
        with pm.Model(coords=spec.coords(X)) as model:
            Phi, t = pm.Data("Phi", spec.terms(X), dims=("row", "term")), pm.Data("t", np.ravel(y), dims="row")
            alpha, beta = prior("alpha", spec.alpha), prior("beta", spec.beta)
            w = spec.terms.prior("w", pm.Normal, alpha**-0.5)
            b = spec.intercept_variable(w)
            Gaussian().observe(b + Phi @ w, {"sigma": beta**-0.5}, t, **extras)
        return model

    def precisions[T: (Array, Tensor)](self, h: Mapping[str, T]) -> tuple[T, T]:
        return h["alpha"], h["beta"]

    @property
    def hypers(self) -> Mapping[str, Hyper]:
        return {"alpha": self.alpha, "beta": self.beta}

    @property
    def standardises(self) -> bool:
        return self.alpha is None

    @property
    def tuned(self) -> tuple[str, ...]:
        return tuple(name for name, value in self.hypers.items() if value is None)

    def plain(self, data: Observations) -> "Smoother":
        return Smoother(self, data.X, data.y, **data.extras)

    def audit(self, given: Self, data: Observations) -> Iterator[Comparison]:
        yield from super().audit(given, data)
        for name in given.tuned:
            moved = (self.replaced(**{name: factor * getattr(self, name)}) for factor in (1, *NEARBY))
            own, *rivals = (-each.log_evidence(data) for each in moved)
            yield tuning(name, own, rivals)

    def check(self) -> None:
        super().check()
        for name, value in self.hypers.items():
            require(not isinstance(value, Prior), name, value, "a number (FullBayes takes priors)")
            require_hyper(name, value)


class Smoother(Posterior[BayesianLinear]):
    """The posterior mean as a weighted sum of the targets (Bishop, PRML, §3.3.3)."""

    def equivalent_kernel(self, X_new: ArrayLike) -> Array:
        """k(x, xₙ) = βφ(x)'Sφ(xₙ), with a row for each new input and a column for each training row.

        The prior is extra rows under √β Φ. With QR the whole, S⁻¹ = R'R, and √β SΦ' is R⁻¹ times the first of Q'.
        All is in standardised terms, which give the same kernel and do not cancel as powers of a year do.
        """
        model, terms = self.model, self.model.terms
        assert model.beta, "the method is not resolved"
        kept = slice(0 if terms.intercept else 1, None)  # of θ = (intercept, weights)

        def features(X: Array) -> Array:
            return np.column_stack([np.ones(len(X)), terms.columns(X)])[:, kept]

        identity = np.eye(1 + terms.size)
        prior_rows = [np.sqrt(model.alpha or 0) * (identity if terms.scaling.standardised else terms.to_raw)[1:]]
        if stated := model.intercept_prior():  # by default it is on f at the centre of the data, which is θ₀
            prior_rows.append((identity if model.intercept is True else terms.to_raw)[:1] / stated[1])
        root_beta = model.beta**0.5 * root_weights(model.weighted(self.data))
        Q, R = np.linalg.qr(np.vstack([root_beta[:, None] * features(self.X), np.vstack(prior_rows)[:, kept]]))
        return features(as_inputs(X_new)) @ np.linalg.solve(R, Q[: len(self.y)].T * root_beta)
