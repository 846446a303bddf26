"""Hamiltonian Monte Carlo for the net, a chain to a thread.

A net's posterior is narrow and curved, and NUTS would run every trajectory to its cap, so lengths are simply drawn
at random. Warm-up takes liberties to reach the posterior sooner. After it nothing adapts and every move is exact.
"""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import loky
import numpy as np
from threadpoolctl import threadpool_limits

from ..arrays import Array, Draws
from ..method import Progress
from .gradient import Target, leapfrog
from .layout import Layout

ACCEPTANCE = 0.8
POOL = 0.5
HOLD = 0.2
LOOSE = 0.6
RETRIES = 2
SPAN = 2.0
JIT = 0.6
STATS = ("lp", "energy", "diverging", "acceptance_rate", "step_size", "n_steps")


@dataclass(frozen=True)
class Plan:
    warmup: int
    draws: int
    steps: int  # the most leapfrog steps in a trajectory, on average

    @classmethod
    def of(cls, net: Layout, rows: int, draws: int | None) -> Self:
        """Small problems get chains long enough to converge; large ones, fewer and longer trajectories."""
        small = rows <= 200
        draws = draws or (1000 if small else 150)
        return cls(max(30, draws // 3 if small else draws), draws, 64 if small else 256)


def sample(
    net: Layout, x: Array, t: Array, rng: np.random.Generator, chains: int, plan: Plan, progress: Progress
) -> tuple[Array, Draws]:
    """θ and the sampler's statistics, chain × draw × …"""
    done, stop = itertools.count(1), threading.Event()

    def tick() -> None:
        if stop.is_set():
            raise CancelledError
        progress(next(done) / (chains * (plan.warmup + plan.draws)))

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(min(chains, loky.cpu_count())) as pool:
        try:
            runs = list(pool.map(lambda own: chain(net, x, t, own, plan, tick), rng.spawn(chains)))
        finally:
            stop.set()  # on Ctrl-C, the threads end at their next draw
    return np.array([theta for theta, _ in runs]), {name: np.array([run[1][name] for run in runs]) for name in STATS}


def chain(
    net: Layout, x: Array, t: Array, rng: np.random.Generator, plan: Plan, tick: Callable[[], None] = lambda: None
) -> tuple[Array, Draws]:
    target = Target.of(net, x, t)
    theta, step, unit, length = _warm_up(net, target, rng, plan, tick)
    kept, stats, seen = np.empty((plan.draws, len(theta))), [], np.empty(len(theta))
    for i in range(plan.draws):
        steps, size = int(np.ceil(length * rng.uniform(0.5, 1.5))), step * rng.uniform(JIT, 1.2)
        momentum = rng.normal(size=len(theta))
        for retry in range(RETRIES + 1):
            proposal, final = theta.copy(), momentum.copy()
            before, after, error = leapfrog(target, proposal, final, size / 3**retry * unit, steps, seen)
            if error < np.inf:
                break
        chance = np.exp(-max(error, 0))
        accepted = rng.random() < chance and all(
            leapfrog(target, proposal.copy(), -final, size / 3**k * unit, steps, seen)[2] == np.inf
            for k in range(retry)
        )
        theta = kept[i] = proposal if accepted else theta
        stats.append(
            (after if accepted else before, momentum @ momentum / 2 - before, error == np.inf, chance, size, steps)
        )
        rescale(net, theta, rng)
        tick()
    return kept, dict(zip(STATS, map(np.array, zip(*stats, strict=True)), strict=True))


def _warm_up(
    net: Layout, target: Target, rng: np.random.Generator, plan: Plan, tick: Callable[[], None]
) -> tuple[Array, float, Array, float]:
    (mean, sd), group, at, warmup = net.prior, net.scaling[0], net.index, plan.warmup
    theta = mean.copy()
    theta[: len(group)] = rng.normal(size=len(group))
    theta[at["z_output"][0] : len(group)] *= 0.1
    theta[at["noise_level"]] = 0
    held = [i for name in ("z_noise", "noise_variation", "df_excess") if name in at for i in at[name].flat]
    kin = np.unique(np.concatenate([group, -np.arange(len(group), len(theta))]), return_inverse=True)[1]
    curvature, seen, log_step = np.full(len(theta), float(len(target.t))), np.empty(len(theta)), np.log(0.1)
    history = []
    for i in range(warmup):
        early = i < HOLD * warmup
        if i < 0.85 * warmup:
            mass = curvature + sd**-2
            mass += POOL * ((np.bincount(kin, mass) / np.bincount(kin))[kin] - mass)
            unit = mass**-0.5
        if early:
            unit[held] = 0
        length = min(
            plan.steps, SPAN * np.sqrt(np.median(mass)) / np.exp(log_step), 8 + plan.steps * i / (HOLD * warmup)
        )
        steps, size = int(np.ceil(length * rng.uniform(0.5, 1.5))), np.exp(log_step) * rng.uniform(JIT, 1.2)
        proposal = theta.copy()
        error = leapfrog(target, proposal, rng.normal(size=len(theta)), size * unit, steps, seen)[2]
        chance = np.exp(-max(error, 0))
        if rng.random() < chance or (i < LOOSE * warmup and error < 5):
            theta = proposal
            curvature += (seen - curvature) * (0.3 if early else min(0.3, 6 / warmup))
        log_step += (chance - ACCEPTANCE) * (0.6 if early else 0.25)
        history.append(log_step)
        if not early:
            rescale(net, theta, rng)
        tick()
    return theta, np.exp(np.mean(history[-warmup // 6 :])), unit, length


def rescale(net: Layout, theta: Array, rng: np.random.Generator) -> None:
    """Redraws each scale given the weights that it governs, which leaves the function as it is."""
    group = net.scaling[0]
    z, member = theta[: len(group)], group - len(group)
    at = slice(len(group), len(group) + member.max() + 1)
    (mean, sd), now = net.prior[:, at], theta[at]
    # Under a flat prior on log s, Σw²/s² is χ². That is the proposal, so only the prior is left to accept it by.
    shift = np.log(np.bincount(member, z * z) / rng.chisquare(np.bincount(member))) / 2
    shift *= rng.exponential(size=len(shift)) > shift * (now - mean + shift / 2) / sd**2
    now += shift
    z *= np.exp(-shift)[member]
