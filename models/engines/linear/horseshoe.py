"""The horseshoe's engine: Gibbs sampling under Gaussian noise, and otherwise coordinates for NUTS."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from ...core.arrays import Array, Draws
from ...core.lazy import Model, Tensor
from ...core.method import Posterior
from ...core.observations import Observations
from ...core.protocols import Estimates, Whitening
from ...horseshoe import LOCAL, Horseshoe, prior_sd
from ...parts.priors import Normal, normal_logpdf
from .design import designed
from .gibbs import GibbsPosterior, Scales, lattice_step
from .shrinkage import ShrinkagePosterior

if TYPE_CHECKING:
    from .scan import Columns

KNEE = 1.3  # standard errors of a weight


def condition(model: Horseshoe, data: Observations) -> Posterior[Horseshoe]:
    spec = model.with_family(data)
    return HorseshoePosterior.of(spec, data) if spec.is_conjugate(data) else FamilyPosterior.of(spec, data)


def _prior_sd(h: Mapping[str, Tensor], model: Model) -> Tensor:
    return ((h["tau"] * model["local"]) ** -2 + h["slab"] ** -2) ** -0.5


class FamilyPosterior(ShrinkagePosterior[Horseshoe]):
    """NUTS samples the model. The design is that of the Gaussian nearest to the likelihood, with σ = 1."""

    @classmethod
    def of(cls, model: Horseshoe, data: Observations) -> Self:
        family, (spec, design) = model.distribution, designed(model, data)
        if model.scaling is None and family.link != "identity":
            centre, unit = family.centre_and_unit(data)
            spec = spec.replaced(scaling=design.scaling.replaced(y_centre=design.intercept * centre, y_scale=unit))
        spec = spec.with_defaults(data.y)
        eta, typical = family.start(data), cls(spec, data, design).typical(0.5)
        if typical.get("sigma") == 0 and (data.se is None or not data.se.all()):
            raise ValueError("sigma=0 leaves only the known errors, so every row needs a positive se")
        nearest = Observations(data.X, eta, family.derivatives(eta, typical, data)[1])
        return cls(spec, data, designed(spec.replaced(family="gaussian", sigma=1.0), nearest)[1])

    def coordinates(self, model: Model) -> Sequence[Whitening]:
        return self.partly_centred(_prior_sd(self.hypers_in(model), model), 1.0)

    def log_likelihood(self, draws: Draws) -> Array:
        return Posterior.log_likelihood(self, draws)


class HeldScales(NamedTuple):
    """What is held of each local scale while τ moves: x, where τλ = knee · softplus(x + log τ).

    Below the knee that holds λ, and well above it τλ. Holding every λ, τ would be pinned by the weights that the data
    see; holding every τλ, by the many that they do not.
    """

    x: Array
    knee: Array

    @classmethod
    def of(cls, local: Array, tau: Array, knee: Array) -> Self:
        height = tau[:, None] * local / knee
        return cls(height + np.log(-np.expm1(-height) / tau[:, None]), knee)

    def at(self, tau: Array) -> tuple[Array, Array]:
        """λ, and the log prior density of x up to a constant."""
        y, tau = self.x + np.log(tau)[:, None], tau[:, None]
        height = np.maximum(y, 0) + np.log1p(np.exp(-np.abs(y)))
        local = self.knee * height / tau
        return local, (LOCAL.logpdf(local) + y - height - np.log(tau)).sum(axis=1)


class HorseshoePosterior(GibbsPosterior[Horseshoe]):
    def coordinates(self, model: Model) -> Sequence[Whitening]:
        return self.partly_centred(_prior_sd(self.hypers_in(model), model), self.typical(0.5)["sigma"])

    @cached_property
    def _seen(self) -> Array:
        """The terms whose columns are not zero. The others keep their prior, and are left out until the end."""
        lengths = np.linalg.norm(self.A, axis=0)
        # A constant that is not centred, or a prior on the intercept in the data's units, ties its weight to θ₀.
        tied = not self.design.scaling.standardised or isinstance(self.model.intercept, Normal) or not lengths.any()
        return np.arange(len(lengths)) if tied else np.flatnonzero(lengths)

    def sweeps(self, rng: np.random.Generator, chains: int) -> Iterator[Draws]:
        design, seen, walks = self.design, self._seen, [self.walk(*self.hypers.priors)]
        if self.is_wide:  # τ is then the slowest of all
            walks = [self.walk("tau", "sigma"), self.walk("tau")]
        lengths = np.linalg.norm(self.A[:, seen], axis=0)
        knee = KNEE * self.typical(0.5)["sigma"] / lengths.clip(1e-12 * (lengths.max() or 1.0))
        h, local = self.start(rng, chains), LOCAL.draw(rng, (chains, len(seen)))

        def scales(h: Draws) -> Scales:
            sd, (own, log_prior) = np.ones((chains, design.size)), held.at(h["tau"])
            sd[:, seen] = prior_sd(h, own)
            return sd, log_prior

        def of_local(x: Array) -> Array:
            return LOCAL.logpdf(x) + normal_logpdf(u, prior_sd(h, x))

        def of_tau(tau: Array) -> Array:  # with each τλⱼ held
            return LOCAL.logpdf(products / tau[..., None]).sum(axis=-1) - len(seen) * np.log(tau)

        def of_slab(slab: Array) -> Array:
            return normal_logpdf(u, prior_sd(h | {"slab": slab}, local)).sum(axis=-1)

        def of_sigma(sigma: Array) -> Array:
            return -design.rows * np.log(sigma) - rss / (2 * sigma**2)

        while True:
            held = HeldScales.of(local, h["tau"], knee)
            h, factors = self.collapsed_steps(h, scales, walks, rng)
            local, (every_u, theta) = held.at(h["tau"])[0], self.weights(factors, rng)
            u = np.ascontiguousarray(every_u[:, seen])
            if self.is_wide and not isinstance(self.model.intercept, Normal):  # which would tie θ₀ to u
                self._scan(h, theta[:, 0], u, local, rng)
            else:
                local = lattice_step(local, of_local, 0.8, rng, points=12)
            products = h["tau"][:, None] * local
            h["tau"] = self.update("tau", h["tau"], of_tau, 1.5 * len(seen) ** -0.5, rng)
            local = products / h["tau"][:, None]
            h["slab"] = self.update("slab", h["slab"], of_slab, 0.4, rng, points=8 if self.is_wide else 24)

            every_local = LOCAL.draw(rng, every_u.shape)
            every_u = prior_sd(h, every_local) * rng.standard_normal(every_u.shape)
            every_local[:, seen], every_u[:, seen] = local, u
            theta = self.as_theta(theta[:, 0], every_u)
            rss = design.rss(theta) + design.roundoff
            h["sigma"] = self.update("sigma", h["sigma"], of_sigma, (2 * design.rows) ** -0.5, rng)
            yield h | {"theta": theta, "local": every_local}

    @cached_property
    def _columns(self) -> "Columns":
        from .scan import Columns

        return Columns.of(self._factoriser.data[:, 1 + self._seen], self.design.R[:, -1])

    def _scan(self, h: Draws, level: Array, u: Array, local: Array, rng: np.random.Generator) -> None:
        """Moves u and λ in place, with the intercept θ₀ held at this `level`."""
        from .scan import scan

        for c in range(len(u)):
            rest = self._columns._replace(b=self._columns.b - level[c] * self.design.R[:, 0])
            scan(rest, u[c], local[c], h["tau"][c], h["slab"][c], h["sigma"][c], rng)

    @cached_property
    def means(self) -> Draws:
        """The mode is at zero, where the prior is infinite, so the point answer is the mean of a short seeded run."""
        draws = self.draw(np.random.default_rng(0), 4, 250, lambda fraction: None).flat
        return {name: x.mean(axis=0) for name, x in draws.items()}

    def estimate(self) -> Estimates:
        return {name: self.means[name] for name in self.model.reported(self.means)}

    def point(self, X_new: Array) -> Array:
        return self.terms.function(X_new, self.means["theta"])
