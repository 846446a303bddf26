"""A Gaussian process with priors on its hyperparameters, which are sampled with all else integrated out."""

import time
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...core.arrays import Array, Draws
from ...core.lazy import Model
from ...core.protocols import Evidence, Whitening
from ...core.sample import Note, Progress, Sample, in_chains
from ...gp import GP
from . import sampler
from .choice import search
from .modes import LogPosterior, Mode
from .posterior import KernelPosterior
from .solvers.dense import Dense

SMALL = 100  # rows, up to which PyMC's own gradient is the faster


class SampledPosterior(KernelPosterior[GP]):
    @cached_property
    def components(self) -> int:  # type: ignore[override]
        """Each costs a factorisation. Where that is dear there are many rows, and the draws differ little."""
        return int(np.clip(0.15 / self.process.solver.seconds, 100 if len(self.y) < 50_000 else 32, 1000))

    @cached_property
    def log_posterior(self) -> LogPosterior:
        return LogPosterior(self.process)

    @cached_property
    def modes(self) -> list[Mode]:
        return search(self.process)

    @property
    def theta(self) -> Array:
        return self.covariance.at(self.modes[0].centre)

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample | Note:
        start, covariance = time.perf_counter(), self.covariance
        run = sampler.sample(self.log_posterior, self.modes, rng, chains, draws, progress)
        if run is None:
            text = "Independence Metropolis failed its own check, so NUTS ran instead."
            best, *others = sorted((mode.log_mass for mode in self.modes), reverse=True)
            if others and others[0] > best - 4:
                return Note(f"{text} The posterior has several modes, and NUTS may keep to one.", "inconclusive")
            return Note(text)
        thetas = covariance.at(run.u.reshape(-1, run.u.shape[-1]))
        drawn = covariance.named(thetas) | {name: thetas[:, at] for name, at in covariance.variables.items()}
        drawn |= self.mean.named(self.process.draw_weights(thetas, rng))
        notes = (*run.notes, *self.process.solver.notes(thetas[:: max(1, len(thetas) // 4)]))
        if np.median(thetas[:, -1] ** 2 / covariance.floor(thetas.T)) < 2:
            floor = np.median(covariance.floor(thetas.T)) ** 0.5
            notes += (Note(f"The noise is too small to measure; the algebra takes its sd to be at least {floor:.2g}."),)
        seconds = {"sample": time.perf_counter() - start}
        return Sample(in_chains(drawn, chains), "independence", run.stats, notes=notes, seconds=seconds)

    def collapsed(self) -> Model | None:
        from .likelihood import with_solver

        small = len(self.y) <= SMALL and isinstance(self.process.solver, Dense)
        return None if small else with_solver(self.model, self.process)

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
        log_weight = sample.stats.get("log_weight") if sample.sampler == "independence" else None
        if log_weight is None:
            rng = np.random.default_rng(0)
            proposal = sampler.adapt(self.log_posterior, self.modes, rng, 2000, lambda done: None)[0]
            return Evidence(sampler.Batch.of(self.log_posterior, proposal, rng, 2000).log_evidence, "estimated")
        return Evidence(float(np.logaddexp.reduce(log_weight.ravel()) - np.log(log_weight.size)), "estimated")
