"""A regression with its mode, its approximation and its sampler, each worked out at first use."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ...core.arrays import Array, Draws
from ...core.sample import Note, Progress, Sample, in_chains
from ...core.threads import one_blas_thread
from . import sampler
from .approximation import Approximation, approximate
from .newton import Mode, posterior_mode
from .regression import Regression

type Naming = Callable[[Array, Array, list[Array]], Draws]
"""From flat draws of θ, x and each u to the model's variables."""


class Solver:
    def __init__(self, regression: Regression) -> None:
        self.regression = regression

    @cached_property
    def mode(self) -> Mode:
        """Of the regression without its effects."""
        with np.errstate(all="ignore"), one_blas_thread():
            return posterior_mode(self.regression.without_effects)

    @cached_property
    def approximation(self) -> Approximation:
        with np.errstate(all="ignore"), one_blas_thread():
            return approximate(self.regression, self.mode)

    def sample(
        self, named: Naming, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress
    ) -> Sample | Note:
        with np.errstate(all="ignore"), one_blas_thread():
            run = sampler.sample(self.regression, self.mode, lambda: self.approximation, rng, chains, draws, progress)
        if run is None:
            return Note("This posterior is too far from Gaussian for the fast samplers, so NUTS took over.")
        theta, x, *u = (each.reshape(len(each) * each.shape[1], *each.shape[2:]) for each in (run.theta, run.x, *run.u))
        notes = (Note(run.note),) if run.note else ()
        return Sample(in_chains(named(theta, x, u), chains), run.sampler, run.stats, not run.note, notes)
