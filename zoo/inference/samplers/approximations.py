"""Gaussian approximations in the unconstrained coordinates. Each measures its own error by importance sampling."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from zoo.models import Array, Note, Progress, Sample, Verdict, good_k, smoothed

from .density import Function
from .run import Run

MAX_DENSE_SIZE = 3000  # parameters, for a full covariance
ROUNDS = 12  # of optimising and whitening
CHECKS = 2000  # draws for the importance weights
TOLERANCE = 0.1  # on the error of a mean, in sds, and of an sd


def require_dense(run: Run) -> None:
    """Refuse a model whose full covariance would be too large."""
    if (size := len(run.density.centre)) > MAX_DENSE_SIZE:
        raise ValueError(f"{run.sampler} is limited to {MAX_DENSE_SIZE:,} parameters, and the model has {size:,}")


def laplace(run: Run) -> Sample:
    """N(mode, −Hessian⁻¹), both of the one density, Jacobian included.

    `pm.find_MAP` leaves the Jacobian out of the mode, though its Hessian is in the unconstrained coordinates.
    """
    target, rng = run.density, np.random.default_rng(run.seed)
    require_dense(run)
    gradient = run.counted("gradient")
    run.ready()
    with np.errstate(all="ignore"):
        mode, root = peak(gradient, target.start(rng, gradient), run.progress)
    return gaussian(run, gradient, mode, root, rng)


def peak(gradient: Function, x: Array, progress: Progress) -> tuple[Array, Array]:
    """A mode, and R with R·R' = −Hessian⁻¹ there.

    Each round optimises in the coordinates that the last Hessian whitens, so that neither the stopping rule nor
    the step of the differences depends on units.
    """
    from scipy.optimize import minimize

    def energy(z: Array) -> tuple[float, Array]:
        progress(done / ROUNDS)
        value, slope = gradient(x + root @ z)
        return (-float(value), -root.T @ slope) if np.isfinite(value) else (1e300, np.zeros(len(z)))

    def hessian(step: float) -> Array:
        columns = np.array([energy(step * e)[1] - energy(-step * e)[1] for e in np.eye(len(x))]) / (2 * step)
        return np.nan_to_num(columns + columns.T) / 2

    root, origin = np.eye(len(x)), np.zeros(len(x))
    for done in range(ROUNDS):  # noqa: B007 (energy reads it)
        x = x + root @ minimize(energy, origin, jac=True, method="L-BFGS-B", options={"ftol": 1e-14, "gtol": 1e-7}).x
        curvature, axes = np.linalg.eigh(hessian(1e-3))
        settled = np.allclose(curvature, 1, atol=0.01) and np.linalg.norm(energy(origin)[1]) < 1e-3
        if settled and not np.allclose(hessian(4e-3), np.eye(len(x)), atol=0.1):  # at a kink it follows the step
            break
        root = root @ axes / np.sqrt(np.abs(curvature).clip(1e-8))
        if settled:
            return x, root
    raise ValueError("laplace found no smooth peak: the density has a kink, a ridge or no maximum; use nuts")


def gaussian(
    run: Run, logp: Function, mean: Array, root: Array, rng: np.random.Generator, unconverged: Sequence[Note] = ()
) -> Sample:
    """Draws of mean + root·z, where `root` is a matrix or its diagonal. `unconverged` says why, if it is so."""

    def placed(z: Array) -> Array:
        return mean + (z * root if root.ndim == 1 else z @ root.T)

    z = rng.normal(size=(CHECKS, len(mean)))
    with np.errstate(all="ignore"):
        log_ratios = np.array([logp(x)[0] for x in placed(z)]) + np.square(z).sum(axis=1) / 2
        vectors = placed(rng.normal(size=(run.chains, run.draws, len(mean))))
        return run.finished(
            vectors, notes=[*unconverged, trust(placed(z), log_ratios)], independent=True, converged=not unconverged
        )


def trust(x: Array, log_ratios: Array) -> Note:
    """How far draws `x` of an approximation q are from the posterior p, given log p − log q at each."""
    log_ratios = np.where(np.isnan(log_ratios), -np.inf, log_ratios)
    if np.std(log_ratios.clip(-1e100)) < 0.01 and np.isfinite(log_ratios).all():  # no tail for k̂ to describe
        return Note("The approximation's density is the posterior's, to about 1%, wherever its draws fall.")
    weights = special.softmax(log_ratios.clip(-1e100))
    ess = 1 / np.square(weights).sum()
    k = smoothed(log_ratios.clip(log_ratios.max() - 700)[:, None])[1].item() if 10 < ess < len(x) - 1e-6 else np.inf
    if k > good_k(len(x)):
        text = f"its {len(x):,} draws are worth {ess:,.0f}" + (f", and Pareto k̂ is {k:.2f}" if k < np.inf else "")
        verdict: Verdict = "fail" if ess < len(x) / 2 else "inconclusive"
        return Note(f"Importance sampling cannot bound the approximation's error: {text}. Do not rely on it.", verdict)
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    shift = weights @ z
    sd = np.sqrt(weights @ np.square(z - shift))
    mean_error, sd_error = np.abs(shift / sd).max(), np.abs(1 / sd - 1).max()
    text = (
        f"Importance sampling (Pareto k̂ {k:.2f}) puts the approximation's means within {mean_error:.2f} sd of the "
        f"posterior's and its sds within {sd_error:.0%}, on the unconstrained scale. It cannot see a distant mode."
    )
    return Note(text, "pass" if max(mean_error, sd_error) <= TOLERANCE else "inconclusive")
