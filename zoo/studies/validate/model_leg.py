"""The model leg: MCMC on a method's PyMC model against its closed form, with which it shares no algebra."""

import dataclasses
from functools import cached_property

import numpy as np

from zoo.inference.routes import Target, suggested
from zoo.inference.samplers import SamplerLike
from zoo.models import Method, Problem, Referee, Sample, in_chains

from .leg import Leg


class ModelLeg(Leg):
    """On as much of the problem as the closed form solves. The engine lends coordinates, and nothing else."""

    def __init__(self, problem: Problem[Method], sampler: SamplerLike, chains: int) -> None:
        super().__init__(problem, sampler, chains)
        self.sampler, self.chains = sampler, chains

    @cached_property
    def referee(self) -> Referee | None:
        return self.posterior.referee()

    @cached_property
    def _target(self) -> Target:
        assert self.referee
        model = self.referee.model
        return Target(model, self.referee.coordinates or suggested(self.posterior, model), self.sampler)

    def sample(self, seed: int, draws: int) -> Sample:
        """Draws of the variables that are compared."""
        assert self.referee
        sample, rng = self._target.sample(seed, self.chains, draws, self.progress), np.random.default_rng(seed)
        every = sample.draws | in_chains(self.referee.derived(sample.flat, rng), self.chains)
        return dataclasses.replace(
            sample, draws={name: every[name] for name in self.referee.draw(rng, 1) if name in every}
        )
