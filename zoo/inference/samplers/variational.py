"""ADVI: the Gaussian q, in the unconstrained coordinates, that maximises the evidence lower bound.

`pm.fit` takes steps of a fixed size in the model's units, and at its defaults stops far short of that maximum. Here
the errors that remain are the family's and not the optimiser's:

- A step is taken in the coordinates that q whitens, so units do not matter.
- It uses a pair of draws, mean ± root·z, and the gradient of log p − log q along them (Roeder et al. 2017). That has
  no noise left once q is p.
- The start is the maximum over a few fixed draws, which L-BFGS finds however far away it is.
- The answer is the average over the second half of the steps, whose two quarters must agree.
"""

import math
from collections.abc import Iterator

import numpy as np

from zoo.models import Array, Note, Sample

from .approximations import gaussian, require_dense
from .density import Function
from .run import Run

STEPS_PER_DRAW, LEAST_STEPS = 10, 2000
LEARNING_RATE = 0.1  # at first, in sds of q. It falls as 1/√step, so that a longer run is a more exact one.
TOLERANCE = 0.1  # on the change between the last two quarters: of a mean, in sds, and of a log sd
LEAST_TRAVEL = 3  # the last quarter's learning rates, summed. With less, q could be far off and still barely move.
START_PAIRS, START_SCALINGS, START_ROUNDS = 4, 8, 50
SNAPSHOTS = 2000  # of q, in a run


def advi(run: Run, steps: int | None = None, learning_rate: float = LEARNING_RATE) -> Sample:
    """Mean-field: q has independent coordinates."""
    return _fitted(run, steps, learning_rate, full_rank=False)


def fullrank_advi(run: Run, steps: int | None = None, learning_rate: float = LEARNING_RATE) -> Sample:
    """q has any covariance."""
    require_dense(run)
    return _fitted(run, steps, learning_rate, full_rank=True)


def _fitted(run: Run, steps: int | None, learning_rate: float, full_rank: bool) -> Sample:
    steps, rng = steps or max(LEAST_STEPS, STEPS_PER_DRAW * run.draws), np.random.default_rng(run.seed)
    gradient, size = run.counted("gradient"), len(run.density.centre)
    run.ready()
    rates = learning_rate / np.sqrt(1 + np.arange(steps) / 200)
    # A step sees one direction of a full covariance, so that is learnt more slowly.
    root_rates = np.minimum(rates, 0.5 / size) if full_rank else rates
    interval = max(steps // SNAPSHOTS, min(size // 10, steps // 8) if full_rank else 1, 1)  # a covariance costs size³
    counts, means = np.zeros(4), np.zeros((4, size))  # summed over each quarter of the run
    covariances = np.zeros((4, size, size) if full_rank else (4, size))
    with np.errstate(all="ignore"):
        mean, sd = _start(run, gradient, rng, steps // 10)
        ascent = _ascent(gradient, mean, np.diag(sd) if full_rank else sd, rates, root_rates, rng)
        for done, (mean, root) in enumerate(ascent):
            run.progress(done / steps)
            if done % interval == 0:
                quarter = 4 * done // steps
                counts[quarter] += 1
                means[quarter] += mean
                covariances[quarter] += root @ root.T if full_rank else root**2
        mean, covariance = (sums[2:].sum(axis=0) / counts[2:].sum() for sums in (means, covariances))
        variances = covariances.diagonal(axis1=1, axis2=2) if full_rank else covariances
        third, last = np.sqrt(variances[2:] / counts[2:, None])
        moved = np.abs([(means[3] / counts[3] - means[2] / counts[2]) / last, np.log(last / third)]).max()
    if not np.isfinite(moved):
        raise ValueError(f"{run.sampler} diverged: its mean or its sd overflowed; use nuts")
    notes = []
    if moved > TOLERANCE or root_rates[3 * steps // 4 :].sum() < LEAST_TRAVEL:
        why = f"still moved by {moved:.2g} sd" if moved > TOLERANCE else "was too short to show that it had settled"
        text = f"The optimisation has not converged: the last quarter of its {steps:,} steps {why}."
        notes.append(Note(f"{text} Raise `draws` or `steps`.", "inconclusive"))
    return gaussian(run, gradient, mean, _root(covariance), rng, unconverged=notes)


def _root(covariance: Array) -> Array:
    """R with R·R' the covariance, or the sds for its diagonal."""
    if covariance.ndim == 1:
        return np.sqrt(covariance)
    sd = np.sqrt(np.diag(covariance))
    variances, axes = np.linalg.eigh(covariance / np.outer(sd, sd))
    return sd[:, None] * axes * np.sqrt(variances.clip(1e-16))


def _start(run: Run, gradient: Function, rng: np.random.Generator, evaluations: int) -> tuple[Array, Array]:
    """The mean and sds that maximise the bound on a few fixed draws. Each round works in the last one's sds."""
    from scipy.optimize import minimize

    mean = run.density.start(rng, gradient)
    z = rng.normal(size=(START_PAIRS, len(mean)))
    z, sd = np.vstack([z, -z]) / np.sqrt(np.mean(z**2, axis=0)), np.full(len(mean), 0.1)

    def evaluated(points: Array) -> Iterator[Array]:
        run.progress(0.0)
        return map(np.array, zip(*map(gradient, points), strict=True))

    # L-BFGS is slow in unlike units. So first each sd is moved until a step of that size changes its slope by 1/sd.
    for _ in range(START_SCALINGS):
        _, slopes = evaluated(mean + sd * z)
        change = sd * np.sqrt(np.mean((slopes[:START_PAIRS] - slopes[START_PAIRS:]) ** 2, axis=0)) / 2
        sd = sd / np.sqrt(np.nan_to_num(change, nan=np.inf)).clip(0.1, 10)

    def loss(change: Array) -> tuple[float, Array]:
        shift, growth = change.reshape(2, -1)
        offsets = sd * np.exp(growth) * z
        values, slopes = evaluated(mean + sd * shift + offsets)
        bound = values.mean() + growth.sum()
        slope = np.append(sd * slopes.mean(axis=0), (slopes * offsets).mean(axis=0) + 1)
        return (-bound, -slope) if np.isfinite(bound + slope.sum()) else (1e300, np.zeros(len(change)))

    # Far from the posterior the bound hardly depends on the sds, and unbounded they could collapse.
    bounds = [(-np.inf, np.inf)] * len(mean) + [(-3, 3)] * len(mean)
    for _ in range(START_ROUNDS):
        options = {"maxfun": min(evaluations, 300), "maxcor": 30, "ftol": 1e-13, "gtol": 1e-6}
        found = minimize(loss, np.zeros(2 * len(mean)), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        shift, growth = found.x.reshape(2, -1)
        mean, sd, evaluations = mean + sd * shift, sd * np.exp(growth), evaluations - found.nfev
        if evaluations <= 0 or np.abs(found.x).max() < 1e-3:
            break
    return mean, sd


def _ascent(
    gradient: Function, mean: Array, root: Array, rates: Array, root_rates: Array, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """q's mean and root after each step. `root` is a matrix or its diagonal."""
    times = np.multiply if root.ndim == 1 else np.matmul
    squares, skipped = np.ones((2, len(mean))), 0
    for rate, root_rate in zip(rates, root_rates, strict=True):
        z = rng.standard_normal(len(mean))
        offset = times(root, z)
        (high, above), (low, below) = gradient(mean + offset), gradient(mean - offset)
        # The part that is the same at ±z moves the mean, and the part that changes sign moves the root.
        slopes = times(np.array([above + below, above - below]), root) / 2
        slopes[1] += z
        if math.isfinite(high + low + slopes.sum()):
            # As in RMSProp, steep slopes are scaled down by their recent size. No one draw can throw q far.
            size = 1 + np.sqrt(squares)
            slopes = np.minimum(np.maximum(slopes / size, -10), 10)
            squares += 0.01 * (np.square(slopes * size) - squares)
            mean = mean + times(root, rate * slopes[0])
            if root.ndim == 1:
                root = root * np.exp(root_rate * slopes[1] * z / 2)
            else:
                step = min(root_rate, 1 / math.sqrt(1 + (slopes[1] @ slopes[1]) * (z @ z))) / 2
                root = root + np.column_stack([root @ slopes[1], offset]) @ (step * np.array([z, slopes[1]]))
        elif (skipped := skipped + 1) > len(rates) / 2:
            raise ValueError("ADVI failed: the density or its gradient was not finite at most of its draws; use nuts")
        yield mean, root
