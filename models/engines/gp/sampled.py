"""A Gaussian process with priors on its hyperparameters, which are sampled with all else integrated out."""

import time
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...core.arrays import Array, Draws, spaced
from ...core.lazy import Model
from ...core.observations import Observations
from ...core.protocols import Evidence, Whitening
from ...core.sample import Note, Progress, Sample, in_chains
from ...core.threads import one_blas_thread
from ...gp import GP
from . import hamiltonian, sampler
from .fixed import FixedPosterior
from .modes import LogPosterior, Mode, find_modes
from .parallel import stage
from .posterior import KernelPosterior
from .solvers.dense import Dense
from .solvers.neighbours import Vecchia
from .solvers.state_space import StateSpace
from .thinning import checked, probes, thinned

SMALL = 100  # rows, up to which PyMC's own gradient is the faster
PILOT_ROWS = 20_000
CHECKED_DRAWS = 32  # at which a thinned likelihood is held to the whole one


class SampledPosterior(KernelPosterior[GP]):
    dear_draws = True

    @cached_property
    def components(self) -> int:  # type: ignore[override]
        """Each costs a factorisation. Where that is dear there are many rows, and the draws differ little."""
        least = 100 if len(self.y) <= 2000 else 32
        return int(np.clip(0.15 / self.process.solver.seconds, least, 1000 if len(self.y) < 50_000 else 100))

    starts: Sequence[Mode] = ()  # where the modes are known to be
    _found: tuple[LogPosterior, list[Mode]] | None = None

    def _search(self, progress: Progress = lambda done: None) -> tuple[LogPosterior, list[Mode]]:
        """What the sampler evaluates, and its modes. On very many rows the search starts where a few of them point."""
        if self._found is None:
            process = self.process
            starts: Sequence[Array | Mode] | None = self.starts or process.solver.starts()
            with one_blas_thread():
                if isinstance(process.solver, Vecchia):
                    process, modes = thinned(process, starts, progress)
                else:
                    process.solver.prepare(progress)
                    if isinstance(process.solver, StateSpace) and len(self.y) > 3 * PILOT_ROWS:
                        starts = find_modes(LogPosterior(self.system.pilot(PILOT_ROWS).process("state-space")))
                    modes = find_modes(LogPosterior(process), starts)
            self._found = LogPosterior(process), modes
        return self._found

    @property
    def log_posterior(self) -> LogPosterior:
        return self._search()[0]

    @property
    def modes(self) -> list[Mode]:
        return self._search()[1]

    @property
    def theta(self) -> Array:
        return self.covariance.at(self.modes[0].centre)

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample | Note:
        start, covariance = time.perf_counter(), self.covariance
        before, after = self._shares()
        posterior, modes = self._search(stage(progress, 0, before))
        run, given = None, (posterior, modes, rng, chains, draws, stage(progress, before, 1 - after))
        with one_blas_thread():
            if hamiltonian.suits(posterior, modes):
                run = hamiltonian.sample(*given)
        run = run or sampler.sample(*given)
        if run is None:
            text = "Independence Metropolis failed its own check, so NUTS ran instead."
            best, *others = sorted((mode.log_mass for mode in self.modes), reverse=True)
            if others and others[0] > best - 4:
                return Note(f"{text} The posterior has several modes, and NUTS may keep to one.", "inconclusive")
            return Note(text)
        thetas = covariance.at(run.u.reshape(-1, run.u.shape[-1]))
        drawn = covariance.named(thetas) | {name: thetas[:, at] for name, at in covariance.variables.items()}
        drawn |= self.mean.named(posterior.process.draw_weights(thetas, rng))
        probed = thetas[spaced(len(thetas), CHECKED_DRAWS)]
        thinning = checked(self.process, posterior.process, probed, stage(progress, 1 - after, 1))
        notes = (*run.notes, *self.process.notes(thetas[spaced(len(thetas), 4)]), *thinning)
        if "se" not in self.extras and np.median(thetas[:, -1] ** 2 / covariance.floor(thetas.T)) < 2:
            floor = np.median(covariance.floor(thetas.T)) ** 0.5
            notes += (Note(f"The noise is too small to measure; the algebra takes its sd to be at least {floor:.2g}."),)
        seconds = {"sample": time.perf_counter() - start}
        return Sample(in_chains(drawn, chains), run.sampler, run.stats, notes=notes, seconds=seconds)

    def _shares(self) -> tuple[float, float]:
        """Of the time: what comes before the sampler, and what comes after it."""
        solver, free = self.process.solver, len(self.covariance.free)
        before, during, after = 60 * free**0.5 * solver.seconds + solver.setup, 400 * free * solver.seconds, 0.0
        if isinstance(solver, Vecchia):
            before, after = (3 * probes(free) + 80) * solver.seconds, CHECKED_DRAWS * solver.seconds
            during *= min(1, (200 + 35 * free) / len(self.y))
        return before / (before + during + after), after / (before + during + after)

    def marginal_likelihood(self, draws: Draws) -> Array:
        """The one that was sampled."""
        process = self.log_posterior.process if isinstance(self.process.solver, Vecchia) else self.process
        return process.log_likelihood(self.covariance.of(draws))

    def collapsed(self) -> Model | None:
        from .likelihood import with_solver

        small = len(self.y) <= SMALL and isinstance(self.process.solver, Dense)
        return None if small else with_solver(self.model, self.log_posterior.process)

    def complete(self, draws: Draws, rng: np.random.Generator) -> Draws:
        return draws

    def coordinates(self, model: Model) -> Sequence[Whitening]:
        """Laplace's approximation at the highest mode."""
        best = self.modes[0]
        return [Whitening(tuple(self.covariance.variables), best.centre, best.root), *self.mean_whitening()]

    def evidence(self, sample: Sample) -> Evidence | None:
        """By importance sampling: from the sampler's own proposals or, after another sampler, from fresh ones."""
        if not self.model.proper:
            return None
        if sample.sampler == "hmc" and "log_evidence" in sample.stats:
            return Evidence(float(sample.stats["log_evidence"].flat[0]), "estimated")
        log_weight = sample.stats.get("log_weight") if sample.sampler == "independence" else None
        if log_weight is None:
            rng = np.random.default_rng(0)
            proposal = sampler.adapt(self.log_posterior, self.modes, rng, 2000, lambda done: None)[0]
            return Evidence(sampler.Batch.of(self.log_posterior, proposal, rng, 2000).log_evidence, "estimated")
        return Evidence(float(np.logaddexp.reduce(log_weight.ravel()) - np.log(log_weight.size)), "estimated")


def gaussian_posterior(spec: GP, data: Observations) -> FixedPosterior[GP] | SampledPosterior:
    return SampledPosterior(spec, data) if spec.covariance(data.X).hypers else FixedPosterior(spec, data)
