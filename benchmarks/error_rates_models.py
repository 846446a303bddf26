"""The varied posteriors on which `benchmarks.error_rates` checks a trace against its model."""

from collections.abc import Callable

import numpy as np
import pymc as pm


def bounded() -> None:
    """A rare proportion, a location pressed against its bound, and a scale from three observations."""
    pm.Binomial("successes", 15, pm.Beta("p", 1, 1), observed=1)
    location, scale = pm.Uniform("location", -1, 2), pm.HalfNormal("scale", 2)
    pm.Normal("y", location, scale, observed=[1.2, 2.9, 1.9])


def simplex() -> None:
    """Six shares, one of them never seen."""
    pm.Multinomial("counts", 30, pm.Dirichlet("shares", np.ones(6)), observed=[12, 8, 5, 3, 2, 0])


def heavy_tailed() -> None:
    """A correlated t with four degrees of freedom, which has no kurtosis."""
    pm.MvStudentT("x", nu=4, mu=np.zeros(3), scale=0.5 + 0.5 * np.eye(3))


def eight_schools() -> None:
    """Rubin's (1981) hierarchy, non-centred."""
    mu, tau, z = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), pm.Normal("z", shape=8)
    pm.Normal("y", mu + tau * z, [15, 10, 16, 11, 9, 11, 10, 18], observed=[28, 8, -3, 7, -1, 1, 18, 12])


def gamma_poisson() -> None:
    """A centred hierarchy of ten rates."""
    rng = np.random.default_rng(1)
    exposure = rng.uniform(1, 30, 10)
    rate = pm.Gamma("rate", pm.Exponential("shape", 0.5), pm.Gamma("inverse_scale", 2, 1), shape=10)
    pm.Poisson("counts", rate * exposure, observed=rng.poisson(rng.gamma(2, 0.5, 10) * exposure))


def logistic() -> None:
    """Five correlated inputs and thirty rows, which leave the weights skewed."""
    rng = np.random.default_rng(2)
    X = rng.normal(size=(30, 5)) + rng.normal(size=(30, 1))
    y = X @ [1, -1, 0.5, 0, 1] + rng.logistic(size=30) > 0
    pm.Bernoulli("y", logit_p=X @ pm.Normal("w", 0, 2.5, shape=5), observed=y)


MODELS: dict[str, Callable[[], None]] = {
    "Bounded": bounded,
    "Simplex": simplex,
    "Heavy-tailed": heavy_tailed,
    "Eight schools": eight_schools,
    "Gamma-Poisson": gamma_poisson,
    "Logistic": logistic,
}
"""Each adds its variables to the model in whose context it is called."""
