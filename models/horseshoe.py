"""The regularised horseshoe of Piironen and Vehtari (2017): most weights near zero, and a few left almost alone.

    t ~ N(Φw, σ²I)        wⱼ ~ N(0, sⱼ²)        1/sⱼ² = 1/(τλⱼ)² + 1/c²        λⱼ ~ HalfCauchy(1)

τ pulls every weight in, the heavy tail of λⱼ lets one escape, and the slab c bounds how far.
In another family, Φw is η.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .core.arrays import Array, Draws, as_arrays, chunks, count
from .core.lazy import Model, pm
from .core.method import Labels, Problem
from .core.observations import Observations
from .parts.bases import Basis
from .parts.families.choice import HasFamily, with_gaussian_noise
from .parts.priors import (
    Flat,
    HalfCauchy,
    HalfNormal,
    Hyper,
    InverseGamma,
    Normal,
    OnSquare,
    Prior,
    normal_logpdf,
    prior,
    require_hyper,
    require_proper,
)
from .referees.orthogonal import SparseLinear
from .referees.quadrature import choose

LOCAL = HalfCauchy(1.0)
LOG_LOCALS = np.arange(-16, 22, 0.5)[:, None, None]  # the trapezoid rule's nodes in log λ


class Horseshoe(HasFamily, SparseLinear):
    """Sparse regression: most weights are pulled to near zero, and a few are left almost alone.

    If `tau` or `slab` is given, the prior is on the weights in the data's own units.

    Args:
        tau: τ, the scale that all weights share: a number or a prior.
        slab: c, the scale of the largest weights: a number or a prior.
        basis, intercept, sigma: As in `LeastSquares`.
        family, df, shape: As in `GLM`.

    >>> zoo.fit(Horseshoe(), data).summary()
    """

    tau: Hyper = None
    slab: Hyper = None
    basis: Basis | None = None
    intercept: bool | Flat | Normal = True
    sigma: Hyper = None

    name = "horseshoe"
    title = "Sparse regression with the regularised horseshoe prior"
    refereed_by = "quadrature on an orthogonal design"
    equations = (
        r"t_n \sim \mathcal{N}(b + w^\top \phi(x_n),\ \sigma^2)",
        r"w_j \sim \mathcal{N}(0,\ s_j^2), \quad s_j^{-2} = (\tau \lambda_j)^{-2} + c^{-2}",
        r"\lambda_j \sim \mathrm{HalfCauchy}(1)",
    )

    def build(self, X: ArrayLike, y: ArrayLike, **extras: Array) -> Model:
        spec = self.resolve(*as_arrays(X, y), **extras)
        with pm.Model(coords=spec.coords(X)) as model:
            Phi, t = pm.Data("Phi", spec.terms(X), dims=("row", "term")), pm.Data("t", np.ravel(y), dims="row")
            tau, slab = prior("tau", spec.tau), prior("slab", spec.slab)
            noise = {name: prior(name, setting) for name, setting in spec.dispersion.items()}
            local = pm.HalfCauchy("local", 1, shape=spec.terms.size, dims=spec.local_axis)
            w = spec.terms.prior("w", pm.Normal, ((tau * local) ** -2 + slab**-2) ** -0.5)
            b = spec.intercept_variable(w)
            spec.distribution.observe(b + Phi @ w, noise, t, **extras)
        return model

    def resolve(self, X: Array, y: Array, **extras: Array) -> Self:
        return super(Horseshoe, self.with_family(Observations(X, y, **extras))).resolve(X, y, **extras)

    def with_defaults(self, y: Array) -> Self:
        spec, terms = super().with_defaults(y), self.terms
        sd = terms.scaling.y_scale
        # The weight with which one term would explain all of y.
        unit = np.array([sd]) if terms.scaling.standardised else sd / terms.to_standard.diagonal()[1:]
        expected = min(5, terms.varying / 2)  # weights that escape, from which τ's scale follows
        tau = expected / (terms.varying - expected) * float(np.median(unit)) / len(y) ** 0.5
        noisy = "sigma" in self.distribution.parameters
        return spec.replaced(
            tau=self.tau or HalfCauchy(tau),
            slab=self.slab or OnSquare(InverseGamma(2.0, 8 * float(unit.max()) ** 2)),  # a Student-t slab, 2 units wide
            sigma=HalfNormal(2 * terms.scaling.noise_scale) if noisy and self.sigma is None else self.sigma,
        )

    @property
    def hypers(self) -> Mapping[str, Hyper]:
        return {"tau": self.tau, "slab": self.slab, **self.dispersion}

    def is_conjugate(self, data: Observations) -> bool:
        """Whether the weights are Gaussian given the rest, with a noise that is in proportion to σ."""
        return self.family_name == "gaussian" and data.se is None

    def weighted(self, data: Observations) -> Observations:
        """Otherwise these rows serve only to place and scale the terms."""
        if self.is_conjugate(data):
            return super().weighted(data)
        additive = self.distribution.link == "identity"
        return Observations(data.X, self.distribution.start(data), data.weights if additive else None)

    @property
    def standardises(self) -> bool:
        return self.tau is None and self.slab is None

    def check(self) -> None:
        super().check()
        for name in "tau", "slab":
            require_hyper(name, getattr(self, name))
            require_proper(name, getattr(self, name))
        require_hyper("sigma", self.sigma, zero=True)

    @property
    def local_axis(self) -> str:
        """The local scales belong to the columns that the prior acts on."""
        return "recoded_term" if self.recoding.names else "term"

    def labels(self, features: Sequence[str], X: Array) -> Labels:
        recoded = self.terms.basis.terms(self.recoding.features(features))
        return super().labels(features, X) | {"local": (self.local_axis, recoded)}

    # The closed form

    def prior_weights(self, h: Draws, rows: int, rng: np.random.Generator) -> Array:
        return rng.normal(0, prior_sd(h, LOCAL.draw(rng, (count(h), self.terms.size))))

    def solvable(self, problem: Problem[Self]) -> Problem[Self]:
        """With the slab fixed, the quadrature is over two hyperparameters."""
        if self.family_name != "gaussian":
            problem = with_gaussian_noise(problem, self.replaced(family="gaussian", df=None, shape=None))
        if problem.data.se is not None:
            spec, data = problem.method.replaced(sigma=None), dataclasses.replace(problem.data, se=None)
            problem = problem.reduced("without the known errors", spec.with_defaults(data.y), data)
        if isinstance(self.slab, Prior):
            problem = problem.reduced("with the slab fixed", problem.method.replaced(slab=float(self.slab.ppf(0.5))))
        return SparseLinear.solvable(problem.method, problem)

    def orthogonal_marginal(self, h: Draws, rows: int, estimate: Array, se: Array) -> Array:
        return np.concatenate([special.logsumexp(mass, axis=0) for _, mass in self._over_locals(h, estimate, se)])

    def orthogonal_weights(self, h: Draws, rows: int, estimate: Array, se: Array, rng: np.random.Generator) -> Array:
        sd = np.concatenate([choose(sd, mass, rng) for sd, mass in self._over_locals(h, estimate, se)])
        kept = sd**2 / (sd**2 + se**2)
        return rng.normal(kept * estimate, np.sqrt(kept) * se)

    def _over_locals(self, h: Draws, estimate: Array, se: Array) -> Iterator[tuple[Array, Array]]:
        """For some of the draws at a time: the prior sd at each node in λ, and the node's log mass."""
        local = np.exp(LOG_LOCALS)
        for part in chunks(len(se), LOG_LOCALS.size * len(estimate), 100_000):
            sd = prior_sd({name: x[part] for name, x in h.items()}, local)
            yield sd, np.log(local / 2) + LOCAL.logpdf(local) + normal_logpdf(estimate, np.hypot(sd, se[part]))


def prior_sd(h: Draws, local: Array) -> Array:
    """sⱼ, for each draw of τ and c."""
    spike = h["tau"][..., None] * local
    return spike / np.sqrt(1 + np.square(spike / h["slab"][..., None]))
