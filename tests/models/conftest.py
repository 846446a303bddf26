import numpy as np
import pytest
from scipy import special

from zoo.models import Observations


@pytest.fixture
def family_rows():
    """Rows from a family, with every extra that it takes; and the η that made them, which is linear in two inputs."""

    def make(family, rows, inputs=3):
        rng = np.random.default_rng(0)
        X, offset = rng.normal(size=(rows, inputs)), 0.3 * rng.normal(size=rows)
        eta, weights, trials = 0.5 + X[:, 0] - 0.5 * X[:, 1], rng.integers(1, 3, rows), rng.integers(1, 9, rows)
        mean, p, sd = np.exp(eta + offset), special.expit(eta + offset), np.sqrt(0.25 / weights + 0.04)
        y = {
            "gaussian": eta + offset + sd * rng.normal(size=rows),
            "student": eta + offset + sd * rng.standard_t(5, rows),
            "bernoulli": rng.binomial(1, p),
            "binomial": rng.binomial(trials, p),
            "poisson": rng.poisson(mean),
            "negative-binomial": rng.poisson(rng.gamma(3, mean / 3)),
            "gamma": rng.gamma(3 * weights, mean / 3 / weights),
            "beta": rng.beta(20 * p, 20 * (1 - p)),
        }[family]
        extras = {"se": np.full(rows, 0.2)} if family in ("gaussian", "student") else {}
        extras |= {"trials": trials.astype(float)} if family == "binomial" else {}
        return Observations(X, y.astype(float), weights.astype(float), offset=offset, **extras), eta

    return make
