"""Many runs from random starts, a run to a thread, and how stable their average is.

On hundreds of rows each run settles on a function of its own, and no run is long enough to visit the others. So the
default fit spends its time on more runs rather than longer ones. They are weighted equally, which weights a mode by
how often a run finds it: a mode's posterior mass cannot be estimated, and its height says little about it.
"""

import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
from scipy import special

from ...core.arrays import Array, Draws
from ...core.sample import Progress
from ...core.threads import cores, one_blas_thread
from .gradient import Target
from .hmc import Stats, chain
from .layout import Layout
from .plan import Plan

NEW_ROWS = 1.5  # runs differ by up to this much more at rows that they have not seen, on the tables that we tried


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
