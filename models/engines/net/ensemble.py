"""Many runs from random starts, a run to a thread, and how stable their average is.

On hundreds of rows each run settles on a function of its own, and no run is long enough to visit the others. So the
default fit spends its time on more runs rather than longer ones. They are weighted equally, which weights a mode by
how often a run finds it: a mode's posterior mass cannot be estimated, and its height says little about it.
"""

import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
from scipy import special

from ...core.arrays import Array, Draws
from ...core.sample import Progress
from ...core.threads import cores, one_blas_thread
from ...neural_net import FEW_ROWS, mixing_rows
from .gradient import Target
from .hmc import Stats, chain
from .layout import Layout

WARMUP, DRAWS = 50, 25  # of one short run
LONGEST = 320  # leapfrog steps in a trajectory, on average
NEW_ROWS = 1.5  # runs differ by up to this much more at rows that they have not seen, on the tables that we tried


@dataclass(frozen=True)
class Plan:
    """A round adds one run to each chain. Effort is counted in gradients, not seconds, so a seed fixes the result."""

    warmup: int
    draws: int
    steps: int  # the most leapfrog steps in a trajectory, on average
    rounds: int = 1  # unless the runs agree sooner
    most_rounds: int = 1  # if the predictions are not stable by then
    long: bool = True  # whether the runs are long enough for R-hat to judge them

    @classmethod
    def of(cls, net: Layout, target: Target, draws: int | None) -> Self:
        rows, likelihood = len(target.t), 600 if target.likelihood else 100  # a row of it costs about so many weights
        microseconds = 3 + rows * (net.prior.shape[1] + likelihood) / 10_000  # of one gradient, roughly
        steps = int(np.clip(120_000 / microseconds, 64, 128 if rows <= FEW_ROWS else LONGEST))
        if draws is not None:
            return cls(int(np.clip(draws // 2, WARMUP, 250)), draws, steps)
        if rows <= mixing_rows(net.widths):
            return cls(250, 1000, steps, 3, 4)
        rounds = 4 if steps * microseconds < 100_000 else 2
        return cls(WARMUP, DRAWS, steps, rounds, 3 * rounds, long=False)


def sample(
    net: Layout,
    targets: list[Target],
    rng: np.random.Generator,
    plan: Plan,
    enough: Callable[[Array], bool],
    progress: Progress,
) -> tuple[Array, Draws]:
    """θ and the sampler's statistics, chain × run × draw × … After each round, `enough` is asked of θ so far."""
    chains, length, stop = len(targets), plan.warmup + plan.draws, threading.Event()
    done, rounds = np.zeros(chains), list[list[list[tuple[Array, Stats]]]]()

    def run(c: int, own: np.random.Generator) -> list[tuple[Array, Stats]]:
        states = []
        try:
            for state in islice(chain(net, targets[c], own, plan.warmup, plan.steps), length):
                if stop.is_set():
                    break
                states.append(state)
                done[c] += 1
                progress(done.mean() / length / max(plan.rounds, len(rounds) + 1))
        except BaseException:
            stop.set()  # or the error would wait for every earlier chain to finish
            raise
        return states[plan.warmup :]

    def gathered(part: Callable[[Array, Stats], object]) -> Array:
        return np.array([[[part(*state) for state in own] for own in runs] for runs in rounds]).swapaxes(0, 1)

    with one_blas_thread(), ThreadPoolExecutor(min(chains, cores())) as pool:
        try:
            while True:
                rounds.append(list(pool.map(run, range(chains), rng.spawn(chains))))
                theta = gathered(lambda theta, stats: theta)
                if len(rounds) == plan.most_rounds or enough(theta):
                    break
        finally:
            stop.set()  # on Ctrl-C, the threads end at their next draw
    stats = np.moveaxis(gathered(lambda theta, stats: stats), -1, 0)
    return theta, {name: x.astype(kind) for (name, kind), x in zip(Stats.__annotations__.items(), stats, strict=True)}


def rerun_shift(means: Array, sd: Array) -> Array:
    """How far another seed would typically move the prediction at each row, in units of `sd`.

    `means` is run × row. The runs are independent, so two averages of K differ by a normal of variance 2·var/K.
    """
    return NEW_ROWS * special.ndtri(0.75) * math.sqrt(2 / len(means)) * means.std(axis=0, ddof=1) / sd
