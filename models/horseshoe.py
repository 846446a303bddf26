"""The regularised horseshoe of Piironen and Vehtari (2017): most weights near zero, and a few left almost alone.

    t ~ N(Φw, σ²I)        wⱼ ~ N(0, sⱼ²)        1/sⱼ² = 1/(τλⱼ)² + 1/c²        λⱼ ~ HalfCauchy(1)

τ pulls every weight in, the heavy tail of λⱼ lets one escape, and the slab c bounds how far.
"""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .arrays import Array, Draws, as_arrays, chunks
from .bases import Basis
from .lazy import pm
from .linear.base import LinearMethod
from .method import Referee
from .priors import Flat, HalfCauchy, HalfNormal, Hyper, InverseGamma, Normal, OnSquare, require_hyper
from .shrinkage import ShrinkagePosterior, choose, lattice_step, normal_logpdf
from .spec import require

LOCAL = HalfCauchy(1.0)
LOG_LOCALS = np.arange(-16, 22, 0.5)[:, None, None]  # the trapezoid rule's nodes in log λ


class Horseshoe(LinearMethod):
    """`tau` is τ and `slab` is c. If either is given, the prior is on the weights in the data's own units."""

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

    def build(self, X: ArrayLike, y: ArrayLike) -> Any:
        given = self.condition(*as_arrays(X, y))
        with pm.Model() as model:
            sigma = given.hyper_variable("sigma", unit=given.design.scaling.y_scale)
            tau, slab = given.hyper_variable("tau"), given.hyper_variable("slab")
            local = pm.HalfCauchy("local", 1, shape=given.design.size)
            sd = ((tau * local) ** -2 + slab**-2) ** -0.5
            unit = given.unit(sd)
            w = unit * pm.Normal("eta", 0, sd / unit, shape=given.design.size)
            pm.Normal("y", given.function_variable(w, given.design.from_prior), sigma, observed=pm.Data("t", given.y))
        return model

    def check(self) -> None:
        super().check()
        for name in ("tau", "slab", "sigma"):
            require_hyper(name, getattr(self, name))
        for name, value in (("tau", self.tau), ("slab", self.slab)):
            require(getattr(value, "proper", True), name, value, "a number or a proper prior")

    @property
    def proper(self) -> bool:
        return self.proper_intercept and getattr(self.sigma, "proper", True)

    def condition(self, X: Array, y: Array) -> "HorseshoePosterior":
        spec, design = self.designed([(X, y)], standardised=self.tau is None and self.slab is None)
        require(design.size, "the number of terms", 0, "1 or more for the horseshoe")
        sd = design.scaling.y_scale
        unit = sd / np.abs(design.from_prior.diagonal())  # the weight with which one term would explain all of y
        expected = min(5, design.size / 2)  # weights that escape, from which τ's scale follows
        tau = expected / (design.size - expected) * float(np.median(unit)) / design.rows**0.5
        spec = dataclasses.replace(
            spec,
            tau=spec.tau or HalfCauchy(tau),
            slab=spec.slab or OnSquare(InverseGamma(2.0, 8 * float(unit.max()) ** 2)),  # a Student-t slab, 2 units wide
            sigma=spec.sigma or HalfNormal(2 * sd),
        )
        return HorseshoePosterior(spec, X, y, design)


class HorseshoePosterior(ShrinkagePosterior):
    coordinates = (*ShrinkagePosterior.coordinates, "local")

    @cached_property
    def hypers(self) -> dict[str, Hyper]:
        return {"tau": self.model.tau, "slab": self.model.slab, "sigma": self.model.sigma}

    def prior_weights(self, h: Draws, rng: np.random.Generator) -> Array:
        return rng.normal(0, _sd(h, LOCAL.draw(rng, (len(h["tau"]), self.design.size))))

    def sweeps(self, rng: np.random.Generator, chains: int) -> Iterator[Draws]:
        design = self.design
        start = {name: self.typical(name, design.scaling.y_scale) * rng.uniform(1, 2, chains) for name in self.priors}
        h, local = self.filled(start, chains), LOCAL.draw(rng, (chains, design.size))

        def prior_sd(h: Draws) -> Array:
            return _sd(h, local)

        def of_local(x: Array) -> Array:
            return LOCAL.logpdf(x) + normal_logpdf(u, _sd(h, x))

        def of_tau(tau: Array) -> Array:  # with each τλⱼ held
            return LOCAL.logpdf(products / tau[..., None]).sum(axis=-1) - design.size * np.log(tau)

        def of_slab(slab: Array) -> Array:
            return normal_logpdf(u, _sd(h | {"slab": slab}, local)).sum(axis=-1)

        def of_sigma(sigma: Array) -> Array:
            return -design.rows * np.log(sigma) - rss / (2 * sigma**2)

        while True:
            h, factors = self.leap(h, prior_sd, rng)
            u, theta = self.weights(factors, rng)
            rss = design.rss(theta) + design.roundoff
            products = h["tau"][:, None] * lattice_step(local, of_local, 0.8, rng, points=12)
            h["tau"] = self.update("tau", h["tau"], of_tau, 1.5 * design.size**-0.5, rng)
            local = products / h["tau"][:, None]
            h["slab"] = self.update("slab", h["slab"], of_slab, 0.4, rng)
            h["sigma"] = self.update("sigma", h["sigma"], of_sigma, (2 * design.rows) ** -0.5, rng)
            yield h | {"theta": theta}

    def _over_locals(self, h: Draws, estimate: Array, se: Array) -> Iterator[tuple[slice, Array, Array]]:
        """For some of the draws at a time: the prior sd at each node in λ, and the node's log mass."""
        local = np.exp(LOG_LOCALS)
        for part in chunks(len(se), LOG_LOCALS.size * len(estimate), 100_000):
            sd = _sd({name: x[part] for name, x in h.items()}, local)
            yield part, sd, np.log(local / 2) + LOCAL.logpdf(local) + normal_logpdf(estimate, np.hypot(sd, se[part]))

    def orthogonal_marginal(self, h: Draws, estimate: Array, se: Array) -> Array:
        return np.concatenate([special.logsumexp(mass, axis=0) for _, _, mass in self._over_locals(h, estimate, se)])

    def orthogonal_weights(self, h: Draws, estimate: Array, se: Array, rng: np.random.Generator) -> Array:
        sd = np.concatenate([choose(sd, mass, rng) for _, sd, mass in self._over_locals(h, estimate, se)])
        kept = sd**2 / (sd**2 + se**2)
        return rng.normal(kept * estimate, np.sqrt(kept) * se)

    def referee(self, **frozen: float) -> Referee | None:
        """With the slab fixed, the quadrature is over two hyperparameters."""
        return super().referee(**({"slab": float(self.model.slab.ppf(0.5))} if "slab" in self.priors else {}))

    @cached_property
    def means(self) -> Draws:
        """The mode is at zero, where the prior is infinite, so the point answer is the mean of a short seeded run."""
        draws = self.draw(np.random.default_rng(0), 4, 250, lambda fraction: None).flat
        return {name: x.mean(axis=0) for name, x in draws.items()}

    def estimate(self) -> dict[str, Any]:
        return {name: self.means[name] for name in self.reported(self.means)}

    def point(self, X_new: Array) -> Array:
        return self.design.function(X_new, self.means["theta"])


def _sd(h: Draws, local: Array) -> Array:
    spike = h["tau"][..., None] * local
    return spike / np.sqrt(1 + np.square(spike / h["slab"][..., None]))
