"""Newton's method: to the mode or the maximum likelihood of the fixed coefficients, and to a peak in a few of θ."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special

from ...core.arrays import Array, chunks
from ...referees.quadrature import LogDensity
from .regression import Regression

LONGEST_STEP = 2.0  # in θ, whose coordinates are logarithms
FLATTEST = 0.25  # the least curvature in θ that is believed: its sd is at most 2
TRIMMED = (0.02, 0.3)  # shares of the rows, those of highest leverage, that further starts leave out
MOST_STEPS = 200
ENDLESS_STEPS = 25  # from the mode, after which the likelihood is taken to have no maximum


@dataclass(frozen=True, eq=False)
class Peak:
    """A mode, and a square root of the covariance of the Gaussian that fits it."""

    at: Array
    root: Array


def newton_step(log_density: LogDensity, last: Peak, h: float) -> tuple[Peak, float]:
    """One step from the `last` peak, and the gain in log density that it predicts.

    The derivatives are central differences over h of that peak's sds, evaluated in one batch.
    """
    at, d = last.at, len(last.at)
    axes, pairs = h * last.root.T, list(combinations(range(d), 2))
    offsets = np.vstack([axes, *(axes[i] + axes[j] for i, j in pairs)])
    middle, above, below = np.split(log_density(at + np.vstack([0 * at, offsets, -offsets])), [1, 1 + len(offsets)])
    slope, bend = (above - below)[:d] / 2, 2 * middle - above - below
    if not np.isfinite(bend).all():
        return last, 0.0
    curvature = np.diag(bend[:d])
    for k, (i, j) in enumerate(pairs, d):
        curvature[i, j] = curvature[j, i] = (bend[k] - bend[i] - bend[j]) / 2
    back = np.linalg.inv(axes)
    slope = back @ slope
    values, vectors = np.linalg.eigh(back @ curvature @ back.T)
    root = vectors / np.sqrt(np.maximum(np.abs(values), FLATTEST)) @ vectors.T
    step = root @ root @ slope
    gain = float(step @ slope / 2)
    step *= min(1.0, LONGEST_STEP / max(np.abs(step).max(), 1e-300))
    if gain > 1e-3:  # nearer the top, rounding would decide among the lengths
        lengths = np.array([[1], [0.4], [0.1], [0.01], [0]])
        step *= lengths[np.nan_to_num(log_density(at + lengths * step), nan=-np.inf).argmax()]
    return Peak(at + step, root), gain if step.any() else 0.0


def find_peak(log_density: LogDensity, start: Array) -> Peak:
    """The peak of a density in a few coordinates, to a small part of its width."""
    peak = Peak(start, 0.1 * np.eye(len(start)))
    for done in range(MOST_STEPS if len(start) else 0):
        peak, gain = newton_step(log_density, peak, 0.05)
        if done and gain < 1e-3:
            break
    return peak


@dataclass(frozen=True, eq=False)
class Mode:
    """The peaks in θ and in β of a regression with no effects."""

    theta: Peak
    beta: Peak
    last_step: Array | None = None  # if β had not come to rest


def posterior_modes(regression: Regression, tolerance: float = 1e-4) -> list[tuple[Mode, float]]:
    """Each mode that was found, with its share of their mass by Laplace's approximation. The greatest is first.

    The search starts from least squares on the linked target. Under heavy tails an outlier far out in x makes two
    modes, one that passes through it and one that ignores it, so the search also starts without such rows.
    """
    columns, start = regression.columns, regression.family.start(regression.data)
    leverage, modes = np.vecdot(columns, columns), list[Mode]()
    for share in (0.0, *(() if regression.family.log_concave else TRIMMED)):
        kept = leverage <= np.quantile(leverage, 1 - share) if share else slice(None)
        beta = np.linalg.lstsq(columns[kept], start[kept], rcond=1e-6)[0] if share else start @ columns
        residual = np.abs(start - columns @ beta)
        scatter = max(float(np.median(residual) if share else np.sqrt(np.mean(residual**2))), 1e-150)
        mode = _newton(regression, regression.typical(scatter), beta, 1.0, tolerance, MOST_STEPS)
        if all(np.linalg.norm(np.linalg.lstsq(each.beta.root, mode.beta.at - each.beta.at)[0]) > 1 for each in modes):
            modes.append(mode)
    if len(modes) == 1:
        return [(modes[0], 1.0)]
    heights = regression.log_posterior(np.array([x.theta.at for x in modes]), np.array([x.beta.at for x in modes]))
    volumes = [np.linalg.slogdet(x.theta.root)[1] + np.linalg.slogdet(x.beta.root)[1] for x in modes]
    shares = special.softmax(np.nan_to_num(heights + volumes, nan=-np.inf)).tolist()
    return sorted(zip(modes, shares, strict=True), key=lambda found: -found[1])


def maximum_likelihood(regression: Regression, mode: Mode) -> Mode:
    """With no prior. Where some terms separate the outcomes there is no maximum, and β never comes to rest."""
    most = ENDLESS_STEPS if regression.family.discrete and not len(mode.theta.at) else MOST_STEPS
    return _newton(regression, mode.theta.at, mode.beta.at, 0.0, 1e-21, most)


def _newton(regression: Regression, theta: Array, beta: Array, prior: float, tolerance: float, most: int) -> Mode:
    """β and the family's parameters take turns, since they are nearly orthogonal. `prior` is 1, or 0 for none."""
    family, data, fixed, columns = regression.family, regression.data, regression.fixed, regression.columns

    def height(thetas: Array, beta: Array) -> Array:
        likelihood = regression.log_likelihoods(thetas, np.tile(beta, (len(thetas), 1))).sum(axis=1)
        return likelihood + (fixed.log_prior(beta) + regression.log_prior(thetas) if prior else 0.0)

    peak = Peak(theta, np.eye(len(theta)))
    step, root, before = 0 * beta, np.eye(len(beta)), np.inf
    for _ in range(most):
        h = {name: x[0] for name, x in regression.values(peak.at[None]).items()}
        slope, weight = family.derivatives(columns @ beta, h, data)
        gradient = slope @ columns + prior * (fixed.targets - fixed.rows @ beta) @ fixed.rows
        observed = family.observed_curvature(columns @ beta, h, data)
        for curvature in (weight,) if observed is None else (observed, observed.clip(0), weight):
            values, vectors = np.linalg.eigh(weighted_gram(columns, curvature) + prior * fixed.precision)
            if values[0] > 0:
                break
        # With no prior, aliased terms leave directions in which nothing changes.
        root = vectors / np.sqrt(np.where(values > (1e-30 if prior else 1e-14) * values[-1], values, np.inf))
        step = root @ (gradient @ root)
        gain = float(step @ gradient / 2)
        if gain > 1e-3:
            here = height(peak.at[None], beta)
            halved = (step / 2**k for k in range(40))
            step = next((each for each in halved if height(peak.at[None], beta + each) > here), 0 * step)
        beta = beta + step
        if len(theta):
            peak, more = newton_step(lambda thetas: height(thetas, beta), peak, 1e-3)  # noqa: B023 (used at once)
            gain += more
        if gain < tolerance or before <= gain < 1e-12:  # the latter is rounding
            return Mode(peak, Peak(beta, root))
        before = gain
    return Mode(peak, Peak(beta, root), step)


def joint_peak(regression: Regression, mode: Mode) -> Peak:
    """The peak of (θ, β) together. The two are correlated where the family does not quite suit the data."""
    k, size = len(mode.theta.at), len(mode.beta.at)
    eta = regression.columns @ mode.beta.at
    apart = np.block([[mode.theta.root, np.zeros((k, size))], [np.zeros((size, k)), mode.beta.root]])
    precision = np.eye(k + size)  # in the coordinates of the separate peaks
    for j, step in enumerate(0.01 * mode.theta.root.T):
        h = regression.values(mode.theta.at + np.array([-step, step]))
        below, above = regression.family.derivatives(eta, h, regression.data)[0] @ regression.columns @ mode.beta.root
        precision[j, k:] = precision[k:, j] = (below - above) / 0.02
    values, vectors = np.linalg.eigh(precision)
    return Peak(np.append(mode.theta.at, mode.beta.at), apart @ (vectors / np.sqrt(values.clip(0.1))) @ vectors.T)


def weighted_gram(columns: Array, weight: Array) -> Array:
    """X'WX"""
    blocks = chunks(len(columns), columns.shape[1], 200_000)
    return sum((columns[rows].T * weight[rows] @ columns[rows] for rows in blocks), np.zeros(2 * columns.shape[1:]))
