"""The lasso, and the Bayesian lasso of Park and Casella (2008), whose mode it is.

    t ~ N(Φw, σ²I)        wⱼ ~ Laplace(0, b)        ŵ = argmin ‖t − Φw‖²/N + λ‖w‖₁

`penalty` is λ, and makes b = 2σ²/(Nλ), so that ŵ is the mode at every σ. `rate` is r, and makes b = σ/r.
The mode has exact zeros. Draws never do.
"""

from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .core.arrays import Array, Draws, as_arrays, count
from .core.lazy import Model, pm
from .core.spec import is_number, require
from .parts.bases import Basis
from .parts.priors import Flat, Hyper, LogFlat, LogNormal, Normal, OnSquare, Prior, prior, require_hyper, require_proper
from .referees.orthogonal import SparseLinear


class Lasso(SparseLinear):
    """The lasso, whose estimate minimises ‖t − Φw‖²/N + λ‖w‖₁, and its posterior.

    Args:
        penalty: λ, a number.
        rate: In its place, r in wⱼ ~ Laplace(0, σ/r). A prior given here is on r², as Park and Casella's is. With
            neither given, r² gets a wide one.
        basis, intercept, sigma: As in `LeastSquares`.

    >>> zoo.estimate(Lasso(penalty=0.6), data)["w"]
    """

    penalty: float | None = None
    rate: Hyper = None
    basis: Basis | None = None
    intercept: bool | Flat | Normal = True
    sigma: Hyper = None

    name = "lasso"
    title = "The lasso: a Laplace prior on the weights, and a sparse estimate"
    refereed_by = "optimality conditions, soft threshold, orthogonal design"
    equations = (
        r"t_n \sim \mathcal{N}(b + w^\top \phi(x_n),\ \sigma^2)",
        r"w_j \sim \mathrm{Laplace}(0,\ \sigma / r), \quad \text{or } \mathrm{Laplace}(0,\ 2\sigma^2 / N\lambda)",
        r"\hat{w} = \mathrm{argmin} \|t - b - \Phi w\|^2 / N + \lambda \|w\|_1",
    )
    flat_intercept, accepts = True, ("weights", "offset")

    def build(self, X: ArrayLike, y: ArrayLike, **extras: Array) -> Model:
        spec = self.resolve(*as_arrays(X, y), **extras)
        with pm.Model(coords=spec.coords(X)) as model:
            Phi, t = pm.Data("Phi", spec.terms(X), dims=("row", "term")), pm.Data("t", np.ravel(y), dims="row")
            sigma = prior("sigma", spec.sigma or LogFlat())
            if spec.penalty is None:
                scale = sigma / prior("rate", spec.hypers["rate"])
            else:
                scale = 2 * sigma**2 / (np.size(y) * spec.penalty)
            w = spec.terms.prior("w", pm.Laplace, scale)
            b = spec.intercept_variable(w)
            spec.distribution.observe(b + Phi @ w, {"sigma": sigma}, t, **extras)
        return model

    def with_defaults(self, y: Array) -> Self:
        spec = super().with_defaults(y)
        if not self.standardises:
            return spec
        # At r² = 2M the prior expects as much signal as noise.
        return spec.replaced(rate=LogNormal(float(np.log(2 * self.terms.varying * self.terms.scaling.weight)), 3.0))

    @property
    def hypers(self) -> Mapping[str, Hyper]:
        rate = self.rate
        if isinstance(rate, Prior) and not isinstance(rate, OnSquare):
            rate = OnSquare(rate)
        return {"sigma": self.sigma or LogFlat()} | ({} if rate is None else {"rate": rate})

    @property
    def standardises(self) -> bool:
        return self.penalty is None and self.rate is None

    def check(self) -> None:
        super().check()
        usable = self.penalty is None or (is_number(self.penalty) and 1e-150 < self.penalty < 1e150)
        require(usable, "penalty", self.penalty, "a positive number (for a prior, use rate; for none, LeastSquares)")
        require_hyper("rate", self.rate)
        require_proper("rate", self.rate)
        require_hyper("sigma", self.sigma)
        if self.penalty is not None and self.rate is not None:
            raise ValueError("give the lasso a penalty or a rate, not both")

    # The closed form

    def scale(self, h: Draws, rows: int) -> Array:
        """b, the scale of each weight's Laplace prior."""
        return h["sigma"] / h["rate"] if self.penalty is None else 2 * h["sigma"] ** 2 / (rows * self.penalty)

    def prior_weights(self, h: Draws, rows: int, rng: np.random.Generator) -> Array:
        return rng.laplace(0, self.scale(h, rows)[:, None], (count(h), self.terms.size))

    def _halves(self, h: Draws, rows: int, estimate: Array, se: Array) -> tuple[Array, Array]:
        """Each side of zero holds a truncated Gaussian: its mean, away from zero, in standard errors, and log mass."""
        b, z = self.scale(h, rows)[:, None], estimate / se
        means = np.stack([z, -z]) - se / b
        # Two forms of one number, each free of cancellation where it is used.
        inner = np.log(special.erfcx(np.abs(means) / np.sqrt(2)) / 2) - z**2 / 2
        outer = special.log_ndtr(means) - se / b * (means + se / b / 2)
        return means, np.where(means < 0, inner, outer) - np.log(2 * b)

    def orthogonal_marginal(self, h: Draws, rows: int, estimate: Array, se: Array) -> Array:
        return np.logaddexp(*self._halves(h, rows, estimate, se)[1])

    def orthogonal_weights(self, h: Draws, rows: int, estimate: Array, se: Array, rng: np.random.Generator) -> Array:
        means, masses = self._halves(h, rows, estimate, se)
        positive = rng.random(se.shape) < special.expit(masses[0] - masses[1])
        mean = np.where(positive, *means)
        size = mean - special.ndtri_exp(special.log_ndtr(mean) - rng.exponential(size=se.shape))
        return np.where(positive, se, -se) * size
