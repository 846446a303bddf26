"""Hamiltonian Monte Carlo for the net, a chain to a thread.

A net's posterior is narrow and curved, and NUTS would run every trajectory to its cap, so lengths are simply drawn
at random. The step size and the diagonal mass keep adapting, ever more slowly, as in Andrieu and Thoms (2008).
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Array, Draws
from ...core.sample import Progress
from ...core.threads import cores
from ...neural_net import FEW_ROWS
from .gradient import Target, leapfrog
from .layout import Layout

ACCEPTANCE = 0.8
RETRIES = 2
MOST_DRAWS = 5000  # in a chain that is being extended
# Warm-up, by the fraction of it done. Trajectories grow to their full length; then what was held is let go; and
# until a little later any small error in energy is accepted, which reaches the posterior sooner.
GROWING_UNTIL, HELD_UNTIL, LENIENT_UNTIL = 0.2, 0.5, 0.6
# Left free from the start, the noise explains fine structure away and the inputs behind it are switched off for good.
HELD = ("z_noise", "noise_variation", "df", "relevance")


@dataclass(frozen=True)
class Plan:
    """What each chain does. Effort is counted in gradients, not seconds, so that a seed fixes the result."""

    warmup: int
    draws: int
    steps: int  # the most leapfrog steps in a trajectory, on average
    budget: int = 0  # chains that have not converged are extended up to this many gradients

    @classmethod
    def of(cls, net: Layout, rows: int, draws: int | None) -> Self:
        microseconds = 3 + rows * (net.prior.shape[1] + 100) / 10_000  # of one gradient, roughly
        steps = int(np.clip(200_000 / microseconds, 32, 128 if rows <= FEW_ROWS else 320))
        if draws is not None:
            return cls(int(np.clip(draws // 2, 30, 250)), draws, steps)
        warmup, draws = (250, 1000) if microseconds < 10 and rows <= FEW_ROWS else (100, 200)
        return cls(warmup, draws, steps, max(int(3e6 / microseconds), (warmup + draws) * steps))


class Stats(NamedTuple):
    lp: float
    energy: float
    diverging: bool
    acceptance_rate: float
    step_size: float
    n_steps: int


def sample(
    net: Layout,
    targets: list[Target],
    rng: np.random.Generator,
    plan: Plan,
    converged: Callable[[Array], bool],
    progress: Progress,
) -> tuple[Array, Draws]:
    """θ and the sampler's statistics, chain × draw × …"""
    chains = len(targets)
    walks = [chain(net, target, own, plan) for target, own in zip(targets, rng.spawn(chains), strict=True)]
    states: list[list[tuple[Array, Stats]]] = [[] for _ in walks]
    spent, stop, draws = np.zeros(chains), threading.Event(), plan.draws

    def extend(c: int) -> None:
        while len(states[c]) < plan.warmup + draws and not stop.is_set():
            states[c].append(next(walks[c]))
            spent[c] += states[c][-1][1].n_steps
            done = spent.mean() / plan.budget if plan.budget else sum(map(len, states)) / chains / (plan.warmup + draws)
            progress(min(done, 1))

    with ThreadPoolExecutor(min(chains, cores())) as pool:
        try:
            while True:
                list(pool.map(extend, range(chains)))
                theta = np.array([[state[0] for state in run[plan.warmup :]] for run in states])
                affordable = int((plan.budget / spent.mean() - 1) * (plan.warmup + draws))
                more = min(draws, affordable, MOST_DRAWS - draws)
                if more < draws / 5 or converged(theta):
                    break
                draws += more
        finally:
            stop.set()  # on Ctrl-C, the threads end at their next draw
    stats = {
        name: np.array([[getattr(state[1], name) for state in run[plan.warmup :]] for run in states])
        for name in Stats._fields
    }
    return theta, stats


def chain(net: Layout, target: Target, rng: np.random.Generator, plan: Plan) -> Iterator[tuple[Array, Stats]]:
    """Endless states of one chain, its warm-up first."""
    theta, rows, group = _start(net, rng), len(target.t), target.group
    held = [i for name in HELD if name in net.index for i in net.index[name].flat]
    # Units trade roles, the faster the fewer the rows, so a weight's mass leans to the mean of those with its scale.
    kin = np.unique(np.concatenate([group, -np.arange(len(group), len(theta))]), return_inverse=True)[1]
    lean = 0.6 if rows <= FEW_ROWS else 0.1
    curvature, step, i = np.full(len(theta), float(rows)), 0.1, 0
    while True:
        age = i / plan.warmup
        mass = curvature + net.prior[1] ** -2
        mass += lean * ((np.bincount(kin, mass) / np.bincount(kin))[kin] - mass)
        reach = mass**-0.5
        if age < HELD_UNTIL:
            reach[held] = 0
        # Long enough for a typical weight to cross its prior, if the plan allows.
        length = min(5 / (step * reach.mean()), plan.steps, 8 + plan.steps * age / GROWING_UNTIL)
        steps, size = int(np.ceil(length * rng.uniform(0.5, 1.5))), step * rng.uniform(0.6, 1.2)
        theta, stats, seen = transition(target, theta, size, reach, steps, rng, lenient=age < LENIENT_UNTIL)

        gain = 0.5 if age < GROWING_UNTIL else min(0.25, 6 / i) if age >= 1 else max(0.15, 6 / plan.warmup)
        step *= np.exp(gain * (stats.acceptance_rate * (stats.step_size == size) - ACCEPTANCE))
        if seen is not None:
            curvature += (seen - curvature) * gain / 2
        yield theta, stats
        if age >= HELD_UNTIL:
            theta = rescaled(net, theta, rng)
        i += 1


def _start(net: Layout, rng: np.random.Generator) -> Array:
    """Hidden units from the prior, a nearly flat function, and noise that accounts for all of the target."""
    theta, count = net.prior[0].copy(), len(net.scaling[0])
    theta[:count] = rng.normal(size=count)
    theta[net.index["z_output"][0] : count] *= 0.1
    theta[net.index["noise_level"]] = 0
    return theta


def transition(
    target: Target, theta: Array, size: float, reach: Array, steps: int, rng: np.random.Generator, lenient: bool = False
) -> tuple[Array, Stats, Array | None]:
    """The next state, its statistics and, if it moved, the mean squared gradient on the way.

    A trajectory that blows up is tried again with smaller steps. That is reversible, and so is accepted, only if
    the way back blows up at all the larger steps too.
    """
    momentum, seen = rng.normal(size=len(theta)), np.empty(len(theta))
    failed: list[float] = []
    while True:
        end, final = theta.copy(), momentum.copy()
        before, after, error = leapfrog(target, end, final, size * reach, steps, seen)
        if error < np.inf or len(failed) == RETRIES:
            break
        failed, size = [*failed, size], size / 3
    back = (leapfrog(target, end.copy(), -final, larger * reach, steps, seen.copy())[2] for larger in failed)
    chance = float(np.exp(-max(error, 0)))
    moved = (lenient and error < 5) or (rng.random() < chance and all(error == np.inf for error in back))
    stats = Stats(
        after if moved else before, float(momentum @ momentum) / 2 - before, error == np.inf, chance, size, steps
    )
    return (end, stats, seen) if moved else (theta, stats, None)


def rescaled(net: Layout, theta: Array, rng: np.random.Generator) -> Array:
    """θ with each scale redrawn given the weights that it governs, which leaves the function as it is.

    Trajectories move a scale well where the data say little about its weights, and this where they say much.
    """
    theta, group = theta.copy(), net.scaling[0]
    z, member, scales = theta[: len(group)], group - len(group), slice(len(group), group.max() + 1)
    mean, sd = net.prior[:, scales]
    # Under a flat prior on log s, Σw²/s² is χ². That is the proposal, so only the prior is left to accept it by.
    shift = np.log(np.bincount(member, z * z) / rng.chisquare(np.bincount(member))) / 2
    shift *= rng.exponential(size=len(shift)) > shift * (theta[scales] - mean + shift / 2) / sd**2
    theta[scales] += shift
    z *= np.exp(-shift)[member]
    return theta
