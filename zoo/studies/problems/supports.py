"""Posteriors that are hard for where they live: on a simplex, or on whole numbers."""

from collections.abc import Mapping

import numpy as np
from scipy import special, stats

from zoo.models import Draws, Marginal, Model, pm

from .problem import Problem


class Simplex(Problem):
    """Dirichlet and multinomial: p | y ~ Dirichlet(½ + y)."""

    name = "simplex"
    hard = "Six shares that sum to 1. Two have no counts, and pile up against 0."
    counts = np.array([30, 12, 5, 1, 0, 0])

    def build(self) -> Model:
        with pm.Model() as model:
            p = pm.Dirichlet("p", np.full(6, 0.5))
            pm.Multinomial("y", self.counts.sum(), p, observed=self.counts)
        return model

    def marginals(self) -> Mapping[str, Marginal]:
        a = 0.5 + self.counts
        return {"p": stats.beta(a, a.sum() - a)}

    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        return {"p": rng.dirichlet(0.5 + self.counts, size)}


class ChangePoint(Problem):
    """A Poisson rate changes once. Given when, both rates are conjugate, and so each time has an exact evidence."""

    name = "change-point"
    hard = "A discrete latent variable, which has no gradient."
    counts = np.array([5, 3, 6, 4, 4, 7, 3, 5, 2, 4, 3, 1, 3, 2, 0, 2, 1, 3, 1, 1])

    def build(self) -> Model:
        with pm.Model() as model:
            change = pm.DiscreteUniform("change", 1, len(self.counts) - 1)
            rate = pm.Gamma("rate", 2, 0.5, shape=2)
            before = np.arange(len(self.counts)) < change
            pm.Poisson("y", pm.math.switch(before, rate[0], rate[1]), observed=self.counts)
        return model

    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        times, before = np.arange(1, len(self.counts)), self.counts.cumsum()[:-1]
        a = 2 + np.column_stack([before, self.counts.sum() - before])
        b = 0.5 + np.column_stack([times, len(self.counts) - times])
        log_evidence = (special.gammaln(a) - a * np.log(b)).sum(axis=1)
        k = rng.choice(len(times), size, p=special.softmax(log_evidence))
        return {"change": times[k], "rate": rng.gamma(a[k], 1 / b[k])}
