"""A Gaussian that is close to the posterior of the effects, and the peak of θ under it. Samplers start from these.

Where the likelihood is not Gaussian, each row's is replaced by the quadratic that has its average slope and curvature
over the posterior of its η: the variational Gaussian approximation. Laplace's takes them at the mode, which leaves a
small bias for each level, and over thousands of levels those add up to many sds. No draw is ever taken from either
uncorrected.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, chunks
from ...parts.families.additive import AdditiveNoise
from ...referees.quadrature import LogDensity
from .newton import Mode, Peak, find_peak, newton_step
from .quadratic import Block, Quadratic, small_groupings
from .regression import Regression, State

HERMITE = ((0.0, 2 / 3), (-(3**0.5), 1 / 6), (3**0.5, 1 / 6))  # Gauss's nodes and weights for a standard normal
WIDEST = 2.0  # the sd of η, under a link, over which a row's likelihood is averaged
LEAST_NOISE = 1e-5  # beside the spread that the groups explain; any less is lost in the cross-products' rounding
MOST_ROUNDS = 30
SETTLED = 0.05  # the root mean square change of η in a round, in its own sds


@dataclass(frozen=True, eq=False)
class Approximation:
    quadratic: Quadratic
    centre: State  # one draw: θ at its peak, and the effects at their means
    peaks: dict[int | None, Peak]  # for each step, in its `places`
    dispersion: Peak  # of the family's parameters, where the quadratic does not depend on them


def marginal(block: Block, theta: Array, places: Array) -> LogDensity:
    """The log posterior of these coordinates of θ, with the block integrated out."""

    def log_density(points: Array) -> Array:
        thetas = replaced(theta, places, points)
        with np.errstate(all="ignore"):
            return np.concatenate([block.factor(thetas[part]).log_marginal for part in batches(block, len(points))])

    return log_density


def batches(block: Block, size: int) -> list[slice]:
    return list(chunks(size, block.cells, 300_000))


def replaced(theta: Array, places: Array, points: Array) -> Array:
    """A θ for each point, with the point in these places."""
    thetas = np.array(np.broadcast_to(theta, (len(points), theta.shape[-1])))
    thetas[:, places] = points
    return thetas


def exact_quadratic(regression: Regression) -> Quadratic:
    """The likelihood of a conjugate regression, which is a quadratic already."""
    family, data, sigma = regression.family, regression.data, regression.dispersion["sigma"]
    assert isinstance(family, AdditiveNoise)
    known = {"sigma": sigma if isinstance(sigma, int | float) else 1.0}
    weight = np.ones(len(data)) / family.variance(known, data)
    return Quadratic(regression, weight, weight * data.y, small_groupings(regression), float(weight @ data.y**2))


def approximate(regression: Regression, mode: Mode) -> Approximation:
    """In rounds: θ to its peak under the quadratic, the effects given θ, and a new quadratic about their η.

    `mode` is that of the same regression without its effects.
    """
    family, data, conjugate = regression.family, regression.data, regression.is_conjugate
    theta, own = regression.typical(1.0), regression.places(*family.parameters)
    theta[own], dispersion = mode.theta.at, mode.theta
    # A few fixed draws, in pairs that mirror each other, give each η's mean exactly and its sd roughly.
    pairs = 1 if conjugate else int(np.clip(2e5 / len(data), 4, 32))
    rng = np.random.default_rng(0)
    state, noise = regression.origin(theta, 2 * pairs), dict[int | None, tuple[Array, Array]]()
    additive = isinstance(family, AdditiveNoise)
    mean = regression.fixed.columns @ mode.beta.at if additive else family.start(data)  # of each row's η
    sd = np.zeros(len(data))
    quadratic = exact_quadratic(regression) if conjugate else _averaged(regression, theta, mean, sd)
    peaks = {}
    for done in range(MOST_ROUNDS):
        for g in quadratic.steps:
            places = quadratic.places(g)
            peaks[g] = find_peak(marginal(quadratic.given(g, state.take(slice(1))), theta, places), theta[places])
            theta[places], block = peaks[g].at, quadratic.given(g, state)
            if g not in noise:
                z, level_z = block.noise(rng, pairs)
                noise[g] = np.vstack([z, -z]), np.concatenate([level_z, -level_z], axis=1)
            state = block.effects(block.factor(np.tile(theta, (2 * pairs, 1))), *noise[g], state)
        if conjugate and (len(quadratic.steps) == 1 or done >= 3):  # one step is exact at once
            break
        if not conjugate:
            eta = regression.eta(state.x, state.u)
            before, mean, sd = mean, eta.mean(axis=0), eta.std(axis=0)
            if done > 1 and np.sqrt(np.mean(np.square((mean - before) / (sd + 1e-300)))) < SETTLED:
                break
            sd = sd if additive else np.minimum(sd, WIDEST)
            if len(own):
                dispersion, _ = newton_step(_expected(regression, theta, own, mean, sd), dispersion, 0.05)
                theta[own] = dispersion.at
            quadratic = _averaged(regression, theta, mean, sd, quadratic if done > 2 else None)
    if regression.learns_scale and regression.levels:
        _require_noise(regression, theta)
    centre = State(theta[None], state.x.mean(axis=0)[None], tuple(u.mean(axis=1)[:, None] for u in state.u))
    return Approximation(quadratic, centre, peaks, dispersion)


def _require_noise(regression: Regression, theta: Array) -> None:
    if regression.values(theta[None])["sigma"] < LEAST_NOISE * regression.data.y.std():
        raise ValueError(
            "the groups fit y exactly, leaving no noise: is it the same in all rows of a level? "
            "Keep one row of each, or give sigma"
        )


def _averaged(regression: Regression, theta: Array, mean: Array, sd: Array, last: Quadratic | None = None) -> Quadratic:
    """The quadratic with each row's average slope and curvature. Blending in the `last` damps any oscillation."""
    h = {name: x[0] for name, x in regression.values(theta[None]).items()}
    each = [share * np.array(regression.family.derivatives(mean + z * sd, h, regression.data)) for z, share in HERMITE]
    slope, weight = np.sum(each, axis=0)
    if (observed := regression.family.observed_curvature(mean, h, regression.data)) is not None:
        weight = np.maximum(observed, weight / 20)  # or an outlier would count as if it pinned its η
    linear = slope + weight * mean
    if last is not None:
        weight, linear = 0.7 * weight + 0.3 * last.weight, 0.7 * linear + 0.3 * last.linear
    return Quadratic(regression, weight, linear, small_groupings(regression))


def _expected(regression: Regression, theta: Array, places: Array, mean: Array, sd: Array) -> LogDensity:
    """The log posterior of the family's parameters, averaged over each row's η."""

    def log_density(points: Array) -> Array:
        thetas = replaced(theta, places, points)
        h, total = regression.values(thetas), regression.log_prior(thetas)
        for rows, data in regression.blocks(len(points)):
            for z, share in HERMITE:
                total += share * regression.family.log_likelihood(mean[rows] + z * sd[rows], h, data).sum(axis=1)
        return total

    return log_density


def starting_points(approximation: Approximation, rng: np.random.Generator, size: int) -> State:
    """A state for each of `size` chains, scattered as the approximation is."""
    quadratic, centre = approximation.quadratic, approximation.centre
    state = centre.take(np.zeros(size, dtype=int))
    for g, peak in approximation.peaks.items():
        points = peak.at + rng.standard_normal((size, len(peak.at))) @ peak.root.T
        state = dataclasses.replace(state, theta=replaced(state.theta, quadratic.places(g), points))
        block = quadratic.given(g, state)
        state = block.effects(block.factor(state.theta), *block.noise(rng, size), state)
    return state
