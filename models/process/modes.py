"""The posterior of the hyperparameters' logarithms, u, and the search for its modes."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, centre_and_scale
from ..cores import one_blas_thread
from ..kernels import Radial
from ..method import Progress
from .periods import find_period
from .process import Process

LIMIT = 150.0  # on |u|: beyond it σ⁴ overflows
MOST_REVIVALS = 8
NEGLIGIBLE = 9.0  # a mode this far below the best in log mass is dropped


class Target:
    """log p(t | θ) + log p(u), with a rough `centre` and `width` of the prior."""

    def __init__(self, process: Process) -> None:
        self.process, self.covariance = process, process.covariance
        with np.errstate(divide="ignore"):
            quantiles = np.log([prior.ppf(np.array([0.16, 0.5, 0.84])) for prior in self.covariance.priors])
        low, self.centre, high = quantiles.clip(-LIMIT / 2, LIMIT / 2).T
        self.width = np.where(high > low, (high - low) / 2, 3).clip(max=3)

    def log_prior(self, U: Array) -> Array:
        with np.errstate(all="ignore"):
            terms = [prior.logpdf(np.exp(u)) + u for prior, u in zip(self.covariance.priors, U.T, strict=True)]
        return np.sum(terms, axis=0)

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
                value, gradient = self.process.gradient(self.covariance.at(u))
            except np.linalg.LinAlgError:
                return nowhere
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


def find_modes(target: Target, starts: list[Array] | None = None) -> list[Mode]:
    """The modes that matter, the highest first. No seed enters, so the estimate is the same in every fit."""
    modes: list[Mode] = []
    with one_blas_thread():
        for start in starts or itertools.chain(_starts(target), _revivals(target, modes)):
            mode = _climb(target, start, np.diag(target.width.clip(max=1)), modes)
            if mode and mode.height > max((m.height for m in modes), default=-np.inf) - 3 * NEGLIGIBLE:
                mode = _polished(target, mode)
                if all(other.distance(mode.centre) > 1 for other in modes):
                    modes.append(mode)
    if not modes:
        raise ValueError("the data have no density under this model's priors; check their units")
    best = max(mode.log_mass for mode in modes)
    return sorted((mode for mode in modes if mode.log_mass > best - NEGLIGIBLE), key=lambda mode: -mode.height)


def find_arms(target: Target, modes: list[Mode]) -> list[Mode]:
    """The highest few ridges that lead away from the best mode, and that its curvature does not show.

    Where a lengthscale or an amplitude stops mattering, the likelihood levels off and only the prior falls. So hold
    each coordinate far out, where a Gaussian would have lost eight nats or more, and let the others adjust.
    """
    best, arms = modes[0], []
    spread = best.root @ best.root.T
    for j, sign in itertools.product(range(len(spread)), (1, -1)):
        along = spread[j] / spread[j, j]
        shift = sign * max(4 * spread[j, j] ** 0.5, min(1.0, target.width[j]))
        across = best.root - np.outer(along, best.root[j])  # a root of the covariance given this coordinate
        value, gradient = target.gradient(best.centre + shift * along)
        if value + np.square(gradient @ across).sum() > best.height - 15:
            top = _climb(target, best.centre + shift * along, across, [], steps=5)
            if top and top.height > best.height - 6 and all(mode.distance(top.centre) > 2.5 for mode in modes):
                outward = shift / 2 * np.eye(len(spread))[j]
                root = np.linalg.cholesky(top.root @ top.root.T + np.outer(outward, outward))
                arms.append(Mode(top.centre, root, top.height))
    return sorted(arms, key=lambda arm: -arm.height)[:3]


def _starts(target: Target) -> Iterator[Array]:
    """Rival explanations, from a wiggly curve with little noise to noise alone; then the best of the prior's."""
    covariance, solver = target.covariance, target.process.solver
    spread = float(centre_and_scale(solver.R[:, -1])[1])
    count = int(np.clip(0.1 / solver.seconds / len(target.centre) ** 0.5, 4, 8))
    stories = [(0, 1, 0.3), (-1.2, 1, 0.05), (1.2, 0.5, 0.9), (-2.2, 1, 0.2), (-0.6, 0.1, 1)]
    for index, (reach, signal, noise) in enumerate(stories[:count]):
        u = np.zeros(len(covariance.fixed))
        u[covariance.free] = target.centre
        width = np.zeros_like(u)
        width[covariance.free], u[-1] = target.width, np.log(noise * spread)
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
    if count > len(stories):
        points = target.centre + 1.3 * target.width * np.random.default_rng(0).normal(size=(100, len(target.centre)))
        yield from points[np.argsort(-target(points))[: count - len(stories)]]


def _revivals(target: Target, modes: list[Mode]) -> Iterator[Array]:
    """The best mode so far, with an input that it ignores brought back and less noise.

    What that input would explain has been put down to noise, and no gradient leads from there to its own mode.
    """
    covariance, X = target.covariance, target.process.solver.X
    spans = np.full(len(covariance.fixed), np.inf)
    for leaf, slots in zip(covariance.leaves, covariance.slots, strict=True):
        if isinstance(leaf, Radial) and len(columns := leaf.columns(X.shape[1])) > 1:
            spans[slots["lengthscale"]] = np.ptp(X[:, columns], axis=0)
    spans = np.log(np.where(spans > 0, spans, np.inf))[covariance.free]
    untried = np.ones(len(spans), dtype=bool)
    for _ in range(MOST_REVIVALS * bool(modes)):
        u = max(modes, key=lambda mode: mode.height).centre.copy()
        excess = np.where(untried, u - spans, -np.inf)
        if excess.max() < 1.5:
            return
        j = excess.argmax()
        u[j], untried[j] = spans[j] - 1, False
        u[-1] -= 0.7 * np.isnan(covariance.fixed[-1])
        yield u


def _climb(target: Target, u: Array, root: Array, known: list[Mode], steps: int = 300) -> Mode | None:
    """BFGS with short steps, so that it stays in its own basin. None once it is clearly bound for a known mode."""
    value, gradient = target.gradient(u)
    inverse, reach = root @ root.T, target.width.clip(max=1) * 1.5
    if value == -np.inf:
        return None
    for _ in range(steps):
        if any(mode.distance(u) < 1 + len(u) ** 0.5 / 2 and value < mode.height for mode in known):
            return None
        step = inverse @ gradient
        if step @ gradient < 2e-4:
            break
        step /= max(1, np.abs(step / reach).max())
        for _ in range(12):
            new_value, new_gradient = target.gradient(u + step)
            promised = step @ gradient
            if new_value > value + 1e-4 * promised:
                break
            step *= np.clip(promised / (2 * (promised + value - new_value)), 0.1, 0.5)  # the top of a parabola
        else:
            break
        change = gradient - new_gradient
        if (bend := step @ change) > 1e-8 * np.linalg.norm(step) * np.linalg.norm(change):
            shear = np.eye(len(u)) - np.outer(step, change) / bend
            inverse = shear @ inverse @ shear.T + np.outer(step, step) / bend
        u, value, gradient = u + step, new_value, new_gradient
    values, vectors = np.linalg.eigh(inverse)
    return Mode(u, vectors * np.sqrt(values.clip(1e-14 * values.max())), value)


def _polished(target: Target, mode: Mode) -> Mode:
    """Measure the curvature, which BFGS only guesses, and climb on until that finds nothing higher."""
    for _ in range(5):
        steps = 0.2 * mode.root / np.abs(mode.root / target.width.clip(max=1)[:, None]).max(axis=0).clip(1)
        slopes = np.array([target.gradient(mode.centre - s)[1] - target.gradient(mode.centre + s)[1] for s in steps.T])
        curvature = slopes @ steps / 2
        # A flat or upturned direction is given the width of the prior.
        scaled = steps / target.width[:, None]
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        least = np.square(scaled @ vectors).sum(axis=0) / 1.5**2
        root = steps @ vectors / np.sqrt(np.maximum(values, least))
        higher = _climb(target, mode.centre, root, [])
        assert higher is not None
        settled = higher.height < mode.height + 0.02 and 1e-3 < values.max() < 1
        mode = Mode(higher.centre, root, higher.height)
        if settled:
            break
    return mode
