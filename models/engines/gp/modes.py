"""The posterior of the hyperparameters' coordinates u, which are logarithms as a rule, and the search for its modes."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, centre_and_scale
from ...core.sample import Progress
from ...core.threads import one_blas_thread
from ...parts.kernels.library import Radial
from ...parts.kernels.periods import find_period
from .process import Process

LIMIT = 150.0  # on |u|: beyond it σ⁴ overflows
MOST_RESTARTS = 8
SCANNED, MOST_SCANS, MOST_ALIASES = 12, 6, 12  # a scan reaches this many cycles either way
NEGLIGIBLE = 9.0  # a mode this far below the best in log mass is dropped


class LogPosterior:
    """log p(t | θ) + log p(u), with a rough `centre` and `width` of the prior."""

    def __init__(self, process: Process) -> None:
        self.process, self.covariance = process, process.covariance
        low, self.centre, high = (self.covariance.hypers.quantiles(q).clip(-75, 75) for q in (0.16, 0.5, 0.84))
        self.width = np.where(high > low, (high - low) / 2, 3).clip(max=3)

    @property
    def seconds(self) -> float:
        return self.process.solver.seconds

    def log_prior(self, U: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.covariance.hypers.log_prior(U)

    def __call__(self, U: Array, progress: Progress | None = None) -> Array:
        inside, values = np.abs(U).max(axis=1) < LIMIT, np.full(len(U), -np.inf)
        if inside.any():
            values[inside] = self.process.log_likelihood(self.covariance.at(U[inside]), progress)
            values[inside] += self.log_prior(U[inside])
        return values

    def gradient(self, u: Array) -> tuple[float, Array]:
        nowhere = -np.inf, np.zeros(len(u))
        if not np.abs(u).max() < LIMIT:
            return nowhere
        with np.errstate(all="ignore"):
            try:
                theta = self.covariance.at(u)
                value, gradient = self.process.gradient(theta)
            except np.linalg.LinAlgError:
                return nowhere
            gradient *= np.exp(u) / theta[self.covariance.free]  # from log θ to u, which differ above a floor
            steps = np.diag(1e-5 * self.width)
            prior = self.log_prior(np.vstack([u, u + steps, u - steps]))
            value, gradient = value + prior[0], gradient + np.subtract(*prior[1:].reshape(2, -1)) / (2e-5 * self.width)
        return (value, gradient) if np.isfinite(value + gradient.sum()) else nowhere


@dataclass(frozen=True, eq=False)
class Mode:
    """A peak, and Laplace's approximation around it: u = centre + root·z."""

    centre: Array
    root: Array
    height: float

    @property
    def log_mass(self) -> float:
        return self.height + np.linalg.slogdet(self.root)[1]

    def distance(self, u: Array) -> float:
        return float(np.linalg.norm(np.linalg.solve(self.root, u - self.centre)))


def find_modes(posterior: LogPosterior, starts: Sequence[Array | Mode] | None = None) -> list[Mode]:
    """The modes that matter, the highest first. No seed enters, so the estimate is the same in every fit."""
    modes: list[Mode] = []
    with one_blas_thread():
        for start in starts or itertools.chain(
            _starts(posterior), _restarts(posterior, modes), _aliases(posterior, modes)
        ):
            unit = np.diag(posterior.width.clip(max=1))
            mode = climb(posterior, *((start.centre, start.root) if isinstance(start, Mode) else (start, unit)), modes)
            if mode and mode.height > max((m.height for m in modes), default=-np.inf) - 3 * NEGLIGIBLE:
                mode = _polished(posterior, mode)
                if all(other.distance(mode.centre) > 1 for other in modes):
                    modes.append(mode)
    if not modes:
        raise ValueError("the data have no density under this model's priors; check their units")
    best = max(mode.log_mass for mode in modes)
    return sorted((mode for mode in modes if mode.log_mass > best - NEGLIGIBLE), key=lambda mode: -mode.height)


def find_ridges(posterior: LogPosterior, modes: list[Mode]) -> list[Mode]:
    """The highest few ridges that lead away from the best mode, and that its curvature does not show.

    Where a lengthscale or an amplitude stops mattering, the likelihood levels off and only the prior falls. So hold
    each coordinate far out, where a Gaussian would have lost eight nats or more, and let the others adjust.
    """
    best, ridges = modes[0], []
    spread = best.root @ best.root.T
    for j, sign in itertools.product(range(len(spread)), (1, -1)):
        along = spread[j] / spread[j, j]
        shift = sign * max(4 * spread[j, j] ** 0.5, min(1.0, posterior.width[j]))
        across = best.root - np.outer(along, best.root[j])  # a root of the covariance given this coordinate
        value, gradient = posterior.gradient(best.centre + shift * along)
        if value + np.square(gradient @ across).sum() > best.height - 15:
            top = climb(posterior, best.centre + shift * along, across, [], steps=5)
            if top and top.height > best.height - 6 and all(mode.distance(top.centre) > 2.5 for mode in modes):
                outward = shift / 2 * np.eye(len(spread))[j]
                root = np.linalg.cholesky(top.root @ top.root.T + np.outer(outward, outward))
                ridges.append(Mode(top.centre, root, top.height))
    return sorted(ridges, key=lambda ridge: -ridge.height)[:3]


def _starts(posterior: LogPosterior) -> Iterator[Array]:
    """Rival explanations, from a wiggly curve with little noise to noise alone; then the best of the prior's."""
    covariance, solver = posterior.covariance, posterior.process.solver
    spread = float(centre_and_scale(solver.R[:, -1])[1])
    if np.ndim(known := solver.noise.known):  # a row with a vast error may lie anywhere
        spread = float(centre_and_scale(solver.R[known <= 4 * np.median(known), -1])[1])
    count = int(np.clip(0.1 / solver.seconds / len(posterior.centre) ** 0.5, 4, 8))
    explanations = [(0, 1, 0.3), (-1.2, 1, 0.05), (1.2, 0.5, 0.9), (-2.2, 1, 0.2), (-0.6, 0.1, 1)]
    for index, (reach, signal, noise) in enumerate(explanations[:count]):
        u = np.zeros(len(covariance.fixed))
        u[covariance.free] = posterior.centre
        width = np.zeros_like(u)
        width[covariance.free], u[-1] = posterior.width, np.log(noise * spread)
        for leaf, slots in zip(covariance.leaves, covariance.slots, strict=True):
            X = solver.X[:, leaf.columns(solver.X.shape[1])]
            u[slots["amplitude"]] = np.log(signal * spread / len(covariance.terms) ** 0.5)
            if "lengthscale" in slots:
                at, span = slots["lengthscale"], np.log(np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1))
                u[at] += reach * width[at]
                if isinstance(leaf, Radial) and index != 1:  # whatever the prior says, look where the data can speak
                    u[at] = u[at].clip(span - np.log(2 * len(X)), span + 3)
            if "period" in slots and index == 1 and width[slots["period"]].max() > 0.1:
                u[slots["period"]] = np.log([find_period(x, solver.R[:, -1], [])[0] for x in X.T])
        yield u[covariance.free]
    if count > len(explanations):
        points = posterior.centre + 1.3 * posterior.width * np.random.default_rng(0).normal(
            size=(100, len(posterior.centre))
        )
        yield from points[np.argsort(-posterior(points))[: count - len(explanations)]]


def _restarts(posterior: LogPosterior, modes: list[Mode]) -> Iterator[Array]:
    """The best mode so far, with an input that it ignores brought back and less noise.

    What that input would explain has been put down to noise, and no gradient leads from there to its own mode.
    """
    covariance, X = posterior.covariance, posterior.process.solver.X
    spans = np.full(len(covariance.fixed), np.inf)
    for leaf, slots in zip(covariance.leaves, covariance.slots, strict=True):
        if isinstance(leaf, Radial) and len(columns := leaf.columns(X.shape[1])) > 1:
            spans[slots["lengthscale"]] = np.ptp(X[:, columns], axis=0)
    spans = np.log(np.where(spans > 0, spans, np.inf))[covariance.free]
    untried = np.ones(len(spans), dtype=bool)
    for _ in range(MOST_RESTARTS if modes else 0):
        u = max(modes, key=lambda mode: mode.height).centre.copy()
        excess = np.where(untried, u - spans, -np.inf)
        if excess.max() < 1.5:
            return
        j = excess.argmax()
        u[j], untried[j] = spans[j] - 1, False
        u[-1] -= 0.7 * np.isnan(covariance.fixed[-1])
        yield u


def _aliases(posterior: LogPosterior, modes: list[Mode]) -> Iterator[Array]:
    """The best mode so far, moved to the other peaks along each period.

    The likelihood has a peak for each whole number of cycles over the range, and no gradient leads between them.
    """
    covariance, X = posterior.covariance, posterior.process.solver.X
    for leaf, slots in zip(covariance.leaves, covariance.slots, strict=True):
        places = range(len(covariance.fixed))[slots.get("period", slice(0))]
        for index, column in zip(places, leaf.columns(X.shape[1]), strict=False):
            if modes and index in covariance.free:
                yield from _along_period(
                    posterior, modes, int(np.searchsorted(covariance.free, index)), np.ptp(X[:, column])
                )


def _along_period(posterior: LogPosterior, modes: list[Mode], j: int, span: float) -> Iterator[Array]:
    """Scans coordinate j around the best mode, and again for as long as that leads to a better one."""
    for _ in range(MOST_SCANS):
        best = max(modes, key=lambda mode: mode.height)
        cycles = span / np.exp(best.centre[j])
        if 6 * posterior.width[j] * cycles < 2:  # the prior has room for only one peak
            return
        # A multiple of the period fits too, so the scan includes the harmonics.
        tried = np.append(cycles + np.linspace(-SCANNED, SCANNED, 20 * SCANNED), cycles * np.array([2, 3]))
        line = np.tile(best.centre, (int(np.sum(tried > 0.5)), 1))
        line[:, j] = np.log(span / tried[tried > 0.5])
        line[:, -1] += 0.7 * np.isnan(posterior.covariance.fixed[-1])  # more noise widens the peaks
        allowed = np.abs(line[:, j] - posterior.centre[j]) < 4 * posterior.width[j]
        values = np.full(len(line), -np.inf)
        values[allowed] = posterior(line[allowed])
        is_top = np.r_[False, (values[1:-3] > values[:-4]) & (values[1:-3] > values[2:-2]), False, True, True]
        tops = np.flatnonzero(is_top & (values > values.max() - 2 * NEGLIGIBLE))
        yield from line[tops[np.argsort(-values[tops])][:MOST_ALIASES]]
        if max(mode.height for mode in modes) < best.height + 1:
            return


def climb(
    posterior: LogPosterior,
    u: Array,
    root: Array,
    known: list[Mode],
    steps: int = 300,
    slope: float = 0.01,
    progress: Progress = lambda done: None,
) -> Mode | None:
    """BFGS over u + root·z, so that its first steps stay in the basin. None once it is bound for a known mode."""
    from scipy.optimize import OptimizeResult, minimize

    taken = itertools.count(1)

    def loss(z: Array) -> tuple[float, Array]:
        value, gradient = posterior.gradient(u + root @ z)
        return -value, -gradient @ root

    def is_known(z: Array, height: float) -> bool:
        return any(mode.distance(u + root @ z) < 1 + len(u) ** 0.5 / 2 and height < mode.height for mode in known)

    def stop_if_known(intermediate_result: OptimizeResult) -> None:
        progress(1 - 0.9 ** next(taken))
        if is_known(intermediate_result.x, -intermediate_result.fun):
            raise StopIteration

    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):  # where there is no density
        options = {"gtol": slope, "maxiter": steps}
        found = minimize(loss, np.zeros(len(u)), jac=True, method="BFGS", callback=stop_if_known, options=options)
    if not np.isfinite(found.fun) or is_known(found.x, -found.fun):
        return None
    values, vectors = np.linalg.eigh(root @ found.hess_inv @ root.T)
    return Mode(u + root @ found.x, vectors * np.sqrt(values.clip(1e-14 * values.max())), -found.fun)


def _polished(posterior: LogPosterior, mode: Mode) -> Mode:
    """Measure the curvature, which BFGS only guesses, and climb on until that finds nothing higher."""
    for _ in range(5):
        steps = 0.2 * mode.root / np.abs(mode.root / posterior.width.clip(max=1)[:, None]).max(axis=0).clip(1)
        slopes = np.array(
            [posterior.gradient(mode.centre - s)[1] - posterior.gradient(mode.centre + s)[1] for s in steps.T]
        )
        curvature = slopes @ steps / 2
        # A flat or upturned direction is given the width of the prior.
        scaled = steps / posterior.width[:, None]
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        least = np.square(scaled @ vectors).sum(axis=0) / 1.5**2
        root = steps @ vectors / np.sqrt(np.maximum(values, least))
        higher = climb(posterior, mode.centre, root, [])
        if higher is None:
            break
        settled = higher.height < mode.height + 0.02 and 1e-3 < values.max() < 1
        mode = Mode(higher.centre, root, higher.height)
        if settled:
            break
    return mode
