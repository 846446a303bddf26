"""The error rates of a log density, a posterior predictive and a log evidence, for `error_rates`.

Every posterior here is a map from standard normals. Feeding it an AR(1) series makes chains that are exactly right and
mix as slowly as one likes.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pymc as pm
from scipy import signal, special, stats

from zoo.models import Array, Draws, Labels, Sample
from zoo.studies.check.standards import Refer, standard
from zoo.studies.check.targets import model_axes
from zoo.studies.check.verdict import judge

type Cell = tuple[str, str, str]
"""A row, a column and one run's verdict."""

CHAINS = (4, 2000)


def normals(rng: np.random.Generator, size: int, correlation: float, length: int = CHAINS[1]) -> Array:
    """Coordinate × chain × draw: stationary chains in which each draw has this correlation with the last."""
    noise = rng.normal(size=(size, CHAINS[0], length))
    noise[..., 1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise)


def gamma(shape: Array | float, z: Array) -> Array:
    """The standard Gamma variable at the same quantile as z."""
    return special.gammaincinv(shape, special.ndtr(z))


def normal(x: Array, mean: Array | float, sd: Array | float) -> Array:
    return -np.square((x - mean) / sd) / 2 - np.log(sd)


DENSITIES: dict[str, tuple[Callable[..., Array], Callable[[Array], list[Array]]]] = {
    "Gamma(3)": (lambda a: 2 * np.log(a) - a, lambda z: [gamma(3, z[0])]),
    "two modes, 8 sds apart": (
        lambda a: np.logaddexp(normal(a, -4, 1), normal(a, 4, 1)),
        lambda z: [z[0] + 4 * np.sign(z[1])],
    ),
    "banana": (lambda a, b: normal(a, 0, 1) + normal(b, a * a, 0.5), lambda z: [z[0], z[0] ** 2 + z[1] / 2]),
    "correlation 0.9999, units 1e-6 to 1e6": (
        lambda a, b, c: normal(a, 1, 1e-6) + normal(b, (a - 1) * 1e12, 14_000) + normal(c, 0, 1),
        lambda z: [1 + 1e-6 * z[0], 1e6 * z[0] + 14_000 * z[1], z[2]],
    ),
}
"""A log density, and its draws from standard normals."""


@functools.cache
def integrated(name: str) -> tuple[tuple[str, ...], Refer]:
    density, draw = DENSITIES[name]
    key = tuple("abc"[: len(draw(np.zeros((3, 1))))])
    return key, standard({key: density}, dict.fromkeys(key, ()))[0]


def spoilt(x: Array, seed: int) -> dict[str, Array]:
    """By case. The side of the error changes with the seed."""
    side = (-1) ** seed
    return {"right": x, "shifted by 0.1 sd": x + 0.1 * side * x.std(), "sd off by 10%": x + 0.1 * side * (x - x.mean())}


def against_densities(seed: int) -> list[Cell]:
    rng, found = np.random.default_rng([seed, 2]), []
    for name, (_, draw) in DENSITIES.items():
        key, refer = integrated(name)
        draws, reference = dict(zip(key, draw(normals(rng, 3, 0.2)), strict=True)), refer(rng)
        for case, x in spoilt(draws["a"], seed).items():
            found.append((name, case, judge(Sample(draws | {"a": x}, "given"), reference, {}).verdict))
    return found


@functools.cache
def predictive() -> tuple[Refer, Labels]:
    """One observation of 1, with unit noise and a unit prior: the posterior is N(½, ½), and the predictive N(½, 1½)."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=1.0)
    return standard({"y": stats.norm(0.5, 1.5**0.5)}, model_axes(model), model)


def against_predictives(seed: int) -> list[Cell]:
    """The posterior draws are spoilt by as much as moves the predictive's mean by 0.1 sd, or its sd by 10%."""
    rng, (refer, labels) = np.random.default_rng([seed, 3]), predictive()
    z, side = normals(rng, 1, 0.2)[0], (-1) ** seed
    cases = {
        "right": 0.5 + 0.5**0.5 * z,
        "shifted by 0.1 sd": 0.5 + 0.5**0.5 * z + 0.1 * side * 1.5**0.5,
        "sd off by 10%": 0.5 + np.sqrt(1.5 * (1 + 0.1 * side) ** 2 - 1) * z,
    }
    samples = {case: Sample({"mu": mu}, "given") for case, mu in cases.items()}
    return [("normal", case, judge(sample, refer(rng), labels).verdict) for case, sample in samples.items()]


class Conjugate(NamedTuple):
    """A model, its exact log evidence, and its posterior draws from `size` standard normals."""

    model: pm.Model
    log_evidence: float
    size: int
    draw: Callable[[Array], Draws]


def rates(size: int) -> Conjugate:
    """Each count has its own rate, with a Gamma(2, 1) prior."""
    counts = np.arange(size) % 4
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1, shape=size), observed=counts)
    # Tabulating the quantiles is far quicker than inverting the CDF at every draw.
    grid = np.linspace(-7, 7, 4001)
    tables = [np.log(gamma(2 + count, grid) / 2) for count in counts]

    def draw(z: Array) -> Draws:
        return {"rate": np.exp(np.stack([np.interp(x, grid, t) for x, t in zip(z, tables, strict=True)], axis=-1))}

    return Conjugate(model, stats.nbinom(2, 0.5).logpmf(counts).sum(), size, draw)


def funnel() -> Conjugate:
    """Four normals that share an inverse-gamma variance, beside one observation with that variance."""
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 1.5, 1.5)
        pm.Normal("w", 0, variance**0.5, shape=4)
        pm.Normal("y", 0, variance**0.5, observed=1.0)

    def draw(z: Array) -> Draws:
        variance = 2 / gamma(2, z[0])
        return {"variance": variance, "w": np.moveaxis(z[1:] * variance**0.5, 0, -1)}

    return Conjugate(model, stats.t(3).logpdf(1), 5, draw)


def switch() -> Conjugate:
    """A normal mean that is centred on 0 or on 4, by a discrete variable."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 4 * pm.Bernoulli("k", 0.3)), observed=2.5)
    joint = np.array([0.7, 0.3]) * stats.norm([0, 4], 2**0.5).pdf(2.5)

    def draw(z: Array) -> Draws:
        k = (special.ndtr(z[0]) < joint[1] / joint.sum()).astype(int)
        return {"k": k, "mu": (4 * k + 2.5) / 2 + 0.5**0.5 * z[1]}

    return Conjugate(model, np.log(joint.sum()), 2, draw)


EVIDENCES: dict[str, tuple[Callable[[], Conjugate], float]] = {
    "one Poisson rate": (lambda: rates(1), 0.5),
    "30 Poisson rates": (lambda: rates(30), 0.5),
    "funnel in 5 dimensions": (funnel, 0.5),
    "the same, mixing slowly": (funnel, 0.8),
    "a discrete switch": (switch, 0.5),
}
"""A posterior, and the correlation of each draw with the last."""


@functools.cache
def claimed(name: str, factor: float) -> tuple[Conjugate, Refer]:
    problem = EVIDENCES[name][0]()
    claim = problem.log_evidence + np.log(factor)
    return problem, standard(None, model_axes(problem.model), problem.model, log_evidence=claim)[0]


def against_evidences(seed: int) -> list[Cell]:
    rng, found = np.random.default_rng([seed, 4]), []
    for name, (_, correlation) in EVIDENCES.items():
        problem = claimed(name, 1.0)[0]
        sample = Sample(problem.draw(normals(rng, problem.size, correlation)), "given")
        for case, factor in ("right", 1.0), ("off by a factor of 1.2", 1.2 ** (-1) ** seed):
            found.append((name, case, judge(sample, claimed(name, factor)[1](rng), {}).verdict))
    return found
