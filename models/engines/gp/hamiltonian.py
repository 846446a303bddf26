"""Hamiltonian Monte Carlo for many hyperparameters, steered by a regression on the gradient (Rasmussen, 2003).

A trajectory follows the regression, which costs next to nothing. Its end is accepted or not by the true posterior, so
a draw costs one factorisation, and the posterior is the true one. But a regression can steer clear of a tail that it
has not seen, so steps that ignore it are mixed in.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from ...core.arrays import LOG_2PI, Array
from ...core.sample import Note, Progress
from ..convergence import mixing
from .modes import LogPosterior, Mode
from .parallel import each, stage
from .proposal import DF, Component
from .sampler import CHEAP, ENOUGH_ESS, ENOUGH_R_HAT, PATIENCE, Run, open_ended

type Force = Callable[[Array], Array]

LEAST_FREE, MOST_LEARNABLE = 6, 14  # hyperparameters. Independence Metropolis is quicker below, and lost above.
LEAST_CHEAP_FREE = 10  # few rows leave long tails, which it finds more surely for as long as it is quick
MOST_REGRESSED = 32  # with more, the regression costs more than the gradient that it stands for
HEAT = 1.4  # the temperature of the warm-up, so that the regression sees the tails
ROUNDS = 5
WELL_STEERED, LEAST_ACCEPTANCE = 0.77, 0.25  # shares of the trajectories that are accepted


@dataclass(frozen=True, eq=False)
class Regression:
    """The gradient of a quadratic form in the standardised coordinates and a smooth hinge in each.

    The hinges are for what is usual here: a lengthscale or an amplitude that the data bound on one side only.
    """

    centre: Array
    scale: Array
    form: Array

    @staticmethod
    def _curves(x: Array) -> tuple[Array, Array]:
        """1, x and the hinges; and the hinges' slopes."""
        hinges = np.sqrt(x * x + 2)
        return np.concatenate([np.ones((len(x), 1)), x, hinges], axis=1), x / hinges

    @classmethod
    def fitted(cls, U: Array, gradients: Array, weight: Array, centre: Array, root: Array) -> "Regression":
        """By least squares in whitened coordinates, in which each direction matters alike."""
        size, scale = U.shape[1], np.linalg.norm(root, axis=1)
        curves, slopes = cls._curves((U - centre) / scale)
        i, j = np.triu_indices(curves.shape[1])
        place, design = np.zeros((curves.shape[1],) * 2, int), np.zeros((len(U), size, len(i)))
        place[i, j] = place[j, i] = np.arange(len(i))
        for d in range(size):
            design[:, d, place[1 + d]] += curves
            design[:, d, place[1 + size + d]] += slopes[:, [d]] * curves
        whitened = ((root.T / scale) @ design * weight[:, None, None]).reshape(-1, len(i))
        gram = whitened.T @ whitened
        gram[np.diag_indices_from(gram)] += np.where(j > size, 0.05, 1e-6) + 1e-10 * gram.diagonal()
        moment = whitened.T @ (gradients @ root * weight[:, None]).ravel()
        return cls(centre, scale, linalg.cho_solve(linalg.cho_factor(gram), moment)[place])

    def __call__(self, U: Array) -> Array:
        curves, slopes = self._curves((U - self.centre) / self.scale)
        pull, size = curves @ self.form, U.shape[1]
        return (pull[:, 1 : size + 1] + slopes * pull[:, size + 1 :]) / self.scale


def suits(posterior: LogPosterior, modes: list[Mode]) -> bool:
    """Whether there are many hyperparameters, and no valley that a trajectory could not cross."""
    best, along = modes[0], np.linspace(0.2, 0.8, 4)[:, None]
    rivals = (mode for mode in modes[1:] if mode.log_mass > best.log_mass - 5)
    joined = (posterior(best.centre + along * (m.centre - best.centre)).min() > m.height - 3 for m in rivals)
    return len(best.centre) >= (LEAST_CHEAP_FREE if posterior.seconds < CHEAP else LEAST_FREE) and all(joined)


class Walkers:
    """Many short chains, whose proposals teach the regression and whose spread gives the metric."""

    def __init__(self, posterior: LogPosterior, modes: list[Mode], rng: np.random.Generator) -> None:
        self.posterior, self.rng, self.centre, self.root = posterior, rng, modes[0].centre, modes[0].root
        size = len(self.centre)
        count = (2 * size + 20) * (2 if posterior.seconds < CHEAP else 1) if size <= MOST_REGRESSED else 32
        homes = [modes[k] for k in rng.choice(len(modes), count, p=special.softmax([m.log_mass for m in modes]))]
        self.u, self.lp = np.array([mode.centre for mode in homes]), np.array([mode.height for mode in homes])
        self.seen: tuple[Array, ...] = np.empty((0, size)), np.empty(0), np.empty((0, size))
        self.states: list[Array] = []
        near = np.array([mode.centre + 0.8 * mode.root @ rng.normal(size=size) for mode in homes])
        there = self._learn(near)
        fair = there > self.lp - 2 * size - 5
        self.u[fair], self.lp[fair] = near[fair], there[fair]

    def _gradients(self, U: Array) -> tuple[Array, Array]:
        lp, gradients = zip(*each(self.posterior.gradient, list(U), self.posterior.process.solver, 3), strict=True)
        return np.array(lp), np.array(gradients)

    def _learn(self, U: Array) -> Array:
        lp, gradients = self._gradients(U)
        new = U[np.isfinite(lp)], lp[np.isfinite(lp)], gradients[np.isfinite(lp)]
        self.seen = tuple(np.concatenate(both) for both in zip(self.seen, new, strict=True))
        return lp

    def force(self) -> Force:
        if len(self.centre) > MOST_REGRESSED:
            return lambda U: self._gradients(U)[1]
        U, lp, gradients = self.seen
        weight = 1 / (1 + np.maximum(np.median(self.lp) - lp, 0) / 3)  # a wall's steep face would swamp the rest
        return Regression.fitted(U, gradients, weight, self.centre, self.root)

    def step(self, u: Array, lp: Array, force: Force, heat: float = 1.0) -> tuple[Array, Array, Array]:
        """One trajectory from each point. Some are short, which frees a chain from where the regression is poor."""
        rng, count = self.rng, (24 if self.posterior.seconds < CHEAP else 48) if isinstance(force, Regression) else 10
        length = np.where(rng.random(len(u)) < 0.85, rng.uniform(1.2, 3.4, len(u)), rng.uniform(0.3, 1.2, len(u)))
        step, start = length[:, None] / count, heat**0.5 * rng.standard_normal(u.shape)
        with np.errstate(all="ignore"):
            end, p = u, start + step / 2 * (force(u) @ self.root)
            for left in range(count - 1, -1, -1):
                end = end + step * (p @ self.root.T)
                p += (step if left else step / 2) * (force(end) @ self.root)
            there = self._learn(end) if heat > 1 else self.posterior(end)
            accepted = there - lp + np.sum(start**2 - p**2, axis=1) / 2 > -heat * rng.exponential(size=len(u))
        return np.where(accepted[:, None], end, u), np.where(accepted, there, lp), accepted

    def jump(self, u: Array, lp: Array) -> tuple[Array, Array]:
        """An independence step from a Student's t. It reaches the tails that the regression would steer clear of."""
        wide, rng = Component(self.centre, self.root, 1.0), self.rng
        offered = (
            self.centre + rng.standard_normal(u.shape) / np.sqrt(rng.chisquare(DF, (len(u), 1)) / DF) @ self.root.T
        )
        there = self.posterior(offered)
        moved = there - wide.logpdf(offered) + rng.exponential(size=len(u)) > lp - wide.logpdf(u)
        return np.where(moved[:, None], offered, u), np.where(moved, there, lp)

    def warm_up(self, progress: Progress) -> float:
        """Gives the share of the later trajectories that were accepted."""
        shares, rounds = [], ROUNDS * (2 if self.states else 1)
        for done in range(rounds):
            self.u, self.lp, accepted = self.step(self.u, self.lp, self.force(), HEAT)
            shares.append(accepted.mean())
            self.states.append(self.u)
            recent = np.vstack(self.states[(len(self.states) - 1) // 2 :])
            self.centre, trust = recent.mean(axis=0), len(recent) / (len(recent) + 2 * len(self.centre))
            spread = np.cov(np.linalg.solve(self.root, recent.T)) / HEAT
            self.root = self.root @ np.linalg.cholesky(trust * spread + (1 - trust) * np.eye(len(spread)))
            progress((done + 1) / rounds)
        return float(np.mean(shares[2:]))


def sample(
    posterior: LogPosterior,
    modes: list[Mode],
    rng: np.random.Generator,
    chains: int,
    draws: int | None,
    progress: Progress,
) -> Run | None:
    """None if the chains stick. Those that crawl are started again, once the walkers have seen where they went.

    A posterior that bends too much for the regression is left to independence Metropolis, where that can learn it.
    """
    walkers = Walkers(posterior, modes, rng)
    learnable = posterior.seconds > CHEAP and len(posterior.centre) <= MOST_LEARNABLE
    for last in False, True:
        share = stage(progress, 0.8, 1) if last else stage(progress, 0, 0.8)
        acceptance = walkers.warm_up(stage(share, 0, 0.3))
        if learnable and (last or acceptance < WELL_STEERED):
            break
        U, lp, accepted, enough = _chains(walkers, chains, draws, last, stage(share, 0.3, 1))
        if enough:
            evidence = np.full(lp.shape, _bridged(posterior, U, lp, walkers))
            note = Note(f"Hamiltonian Monte Carlo accepted {accepted.mean():.0%} of its proposals.")
            return Run(U, {"lp": lp, "accepted": accepted, "log_evidence": evidence}, (note,), "hmc")
        moved, visited = len(walkers.u) // 2, rng.choice(lp.size, len(walkers.u) // 2)
        walkers.u[:moved], walkers.lp[:moved] = U.reshape(lp.size, -1)[visited], lp.ravel()[visited]
    return None


def _chains(
    walkers: Walkers, chains: int, draws: int | None, last: bool, progress: Progress
) -> tuple[Array, Array, Array, bool]:
    """The states, their log densities, which were accepted, and whether they will do.

    Left to choose, it stops once it has enough. A last attempt that is merely short is left for the diagnosis.
    """
    force, patience = walkers.force(), PATIENCE * ((6 if last else 2) if walkers.posterior.seconds < CHEAP else 1)
    starts = walkers.rng.choice(np.argsort(-walkers.lp)[: len(walkers.lp) // 2], chains)
    u, lp, states = walkers.u[starts], walkers.lp[starts], list[tuple[Array, Array, Array]]()
    for _ in range(10):  # to cool
        u, lp, _ = walkers.step(u, lp, force)
    while True:
        step, made = draws or max(len(states) // 5, 1400 // chains - len(states), 25), len(states) * chains
        for done in range(step):
            if walkers.posterior.seconds < CHEAP or done % 8 == 0:
                u, lp = walkers.jump(u, lp)
            states.append(walkers.step(u, lp, force))
            u, lp, _ = states[-1]
            open_ended(progress, made, made + step * chains)((done + 1) / step)
        U, values, accepted = (np.stack(each, axis=1) for each in zip(*states, strict=True))
        if accepted.size >= 200 and accepted.mean() < LEAST_ACCEPTANCE:
            return U, values, accepted, False
        ess, r_hat = mixing(np.moveaxis(U, 2, 0)) if not draws else (np.inf, 1.0)
        if ess > ENOUGH_ESS * max(0.75, 1 - accepted.size / PATIENCE / 4) and r_hat < ENOUGH_R_HAT:
            return U, values, accepted, True
        if accepted.size > patience or (not last and accepted.size * ENOUGH_ESS > 2 * patience * ess):
            return U, values, accepted, last and ess > ENOUGH_ESS / 6


def _bridged(posterior: LogPosterior, U: Array, lp: Array, walkers: Walkers) -> float:
    """The log evidence, by bridge sampling between the draws and the warm-up's Gaussian (Meng and Wong, 1996)."""
    size, root = U.shape[-1], walkers.root
    fresh = walkers.centre + walkers.rng.standard_normal((1000 if posterior.seconds < CHEAP else 200, size)) @ root.T

    def log_ratio(points: Array, values: Array) -> Array:
        z = np.linalg.solve(root, (points - walkers.centre).T)
        return values + (np.sum(z * z, axis=0) + size * LOG_2PI) / 2 + np.linalg.slogdet(root)[1]

    ours, theirs = log_ratio(U.reshape(-1, size), lp.ravel()), log_ratio(fresh, posterior(fresh))
    evidence = float(np.median(ours))
    for _ in range(50):
        evidence += np.log(special.expit(theirs - evidence).mean() / special.expit(evidence - ours).mean())
    return evidence
