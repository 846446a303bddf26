"""The horseshoe's engine: Gibbs sampling."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from ...core.arrays import Array, Draws
from ...core.lazy import Model
from ...core.protocols import Estimates, Whitening
from ...horseshoe import LOCAL, Horseshoe, prior_sd
from ...parts.priors import normal_logpdf
from .gibbs import GibbsPosterior, lattice_step


class HorseshoePosterior(GibbsPosterior[Horseshoe]):
    def coordinates(self, model: Model) -> Sequence[Whitening]:
        h = self.hypers_in(model)
        return self.partly_centred(model, ((h["tau"] * model["local"]) ** -2 + h["slab"] ** -2) ** -0.5)

    def sweeps(self, rng: np.random.Generator, chains: int) -> Iterator[Draws]:
        design = self.design
        h, local = self.start(rng, chains), LOCAL.draw(rng, (chains, design.size))

        def of_local(x: Array) -> Array:
            return LOCAL.logpdf(x) + normal_logpdf(u, prior_sd(h, x))

        def of_tau(tau: Array) -> Array:  # with each τλⱼ held
            return LOCAL.logpdf(products / tau[..., None]).sum(axis=-1) - design.size * np.log(tau)

        def of_slab(slab: Array) -> Array:
            return normal_logpdf(u, prior_sd(h | {"slab": slab}, local)).sum(axis=-1)

        def of_sigma(sigma: Array) -> Array:
            return -design.rows * np.log(sigma) - rss / (2 * sigma**2)

        while True:
            h, factors = self.collapsed_step(h, partial(prior_sd, local=local), rng)
            u, theta = self.weights(factors, rng)
            rss = design.rss(theta) + design.roundoff
            products = h["tau"][:, None] * lattice_step(local, of_local, 0.8, rng, points=12)
            h["tau"] = self.update("tau", h["tau"], of_tau, 1.5 * design.size**-0.5, rng)
            local = products / h["tau"][:, None]
            h["slab"] = self.update("slab", h["slab"], of_slab, 0.4, rng)
            h["sigma"] = self.update("sigma", h["sigma"], of_sigma, (2 * design.rows) ** -0.5, rng)
            yield h | {"theta": theta, "local": local}

    @cached_property
    def means(self) -> Draws:
        """The mode is at zero, where the prior is infinite, so the point answer is the mean of a short seeded run."""
        draws = self.draw(np.random.default_rng(0), 4, 250, lambda fraction: None).flat
        return {name: x.mean(axis=0) for name, x in draws.items()}

    def estimate(self) -> Estimates:
        return {name: self.means[name] for name in self.model.reported(self.means)}

    def point(self, X_new: Array) -> Array:
        return self.terms.function(X_new, self.means["theta"])
