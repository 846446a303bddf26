"""A regression with its mode, its approximation and its sampler, each worked out at first use."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ...core.arrays import Array, Draws
from ...core.sample import Note, Progress, Sample, in_chains
from ...core.threads import one_blas_thread
from . import sampler
from .approximation import Approximation, approximate
from .newton import Mode, posterior_modes
from .regression import Regression

LEAST_MISSED = 0.02  # the share of the posterior that counts

type Naming = Callable[[Array, Array, list[Array]], Draws]
"""From flat draws of θ, x and each u to the model's variables."""


class Solver:
    def __init__(self, regression: Regression) -> None:
        self.regression = regression

    @cached_property
    def modes(self) -> list[tuple[Mode, float]]:
        """The modes of the regression without its effects, each with its share of the mass."""
        with np.errstate(all="ignore"), one_blas_thread():
            return posterior_modes(self.regression.without_effects)

    @property
    def mode(self) -> Mode:
        return self.modes[0][0]

    @cached_property
    def approximation(self) -> Approximation:
        with np.errstate(all="ignore"), one_blas_thread():
            return approximate(self.regression, self.mode)

    def sample(
        self,
        named: Naming,
        monitored: Callable[[Draws], Draws],
        rng: np.random.Generator,
        chains: int,
        draws: int | None,
        progress: Progress,
    ) -> Sample | Note:
        def flat(run: sampler.Run) -> Draws:
            theta, x, *u = (
                each.reshape(chains * each.shape[1], *each.shape[2:]) for each in (run.theta, run.x, *run.u)
            )
            return named(theta, x, u)

        with np.errstate(all="ignore"), one_blas_thread():
            run = sampler.sample(
                self.regression,
                self.mode,
                lambda: self.approximation,
                lambda run: monitored(flat(run)),
                rng,
                chains,
                draws,
                progress,
            )
        if run is None:
            return Note("This posterior is too far from Gaussian for the fast samplers, so NUTS took over.")
        notes = (Note(run.note), *self._missed_modes(run)) if run.note else ()
        return Sample(in_chains(flat(run), chains), run.sampler, independent=not run.note, notes=notes)

    def _missed_modes(self, run: sampler.Run) -> Iterator[Note]:
        """Chains that start at one mode may never find another, and would still agree."""
        if self.regression.has_effects:
            return
        main = self.mode.beta
        beta = run.x.reshape(-1, len(main.at))
        for mode, share in self.modes[1:]:
            # This mode and then the draws, from the main mode and in its sds.
            z = np.linalg.lstsq(main.root, np.vstack([mode.beta.at, beta]).T - main.at[:, None])[0]
            towards, draws = z[:, 0], z[:, 1:]
            reached = np.mean(towards @ draws > 0.75 * towards @ towards)
            if share > LEAST_MISSED and reached < share / 10:
                text = f"The draws miss another mode, which holds about {share:.0%} of the posterior"
                yield Note(
                    f"{text}: it takes other rows for the outliers. Look at the rows that lie far out in x.", "fail"
                )
