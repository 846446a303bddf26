"""A Gaussian process whose hyperparameters are all numbers, so that its posterior is Gaussian."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from ...core.arrays import Draws
from ...core.lazy import Model, Tensor
from ...core.protocols import Evidence, Marginal, Whitening
from ...core.sample import Progress, Sample, in_chains
from ...referees.process import KernelMethod
from .posterior import KernelPosterior


class FixedPosterior[M: KernelMethod](KernelPosterior[M]):
    closed_form = True

    @cached_property
    def latent(self) -> bool:
        """Whether the draws hold f at every row, as the model does. Otherwise they hold it at the middle row alone."""
        return self.model.is_latent(self.X)

    def draw_scales(self, rng: np.random.Generator, size: int) -> Draws:
        return {}

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample:
        size = chains * (draws or 1000)
        drawn = self.draw_scales(rng, size)
        stretch = self.model.stretch(drawn)
        beta = self.process.draw_weights(np.tile(self.theta, (size, 1)), rng, stretch)
        f = self.process.functions(
            self.theta, self.X if self.latent else self.X[[len(self.y) // 2]], beta, rng, stretch
        )
        if self.latent:  # the model's f takes its share of each row's noise
            share, noise = self.model.jitter_share(self.data), self.noise.variance(self.covariance.noise(self.theta))
            f += share * (self.system.y - f) + stretch * np.sqrt(share * (1 - share) * noise) * rng.standard_normal(
                f.shape
            )
        return Sample(in_chains(drawn | self.mean.named(beta) | {"f": f}, chains), "exact", independent=True)

    def stretch_in(self, model: Model) -> Tensor | float:
        return 1.0

    def coordinates(self, model: Model) -> Sequence[Whitening]:
        """Along the eigenvectors of K, in units of the noise, the elements of f are independent given the mean."""
        stretch = self.stretch_in(model)
        if "f" not in model:
            return self.mean_whitening(stretch)
        share, noise = self.model.jitter_share(self.data), self.noise.variance(self.covariance.noise(self.theta))
        K, unit, t = self.covariance.matrix(self.theta, self.X, self.X), np.sqrt((1 - share) * noise), self.system.y
        signal, Q = np.linalg.eigh((K + np.diag(share * noise)) / np.outer(unit, unit))
        signal = signal.clip((share / (1 - share)).min())
        centre = ((model.gp.mean_func(model["X"]) - t) / unit) @ Q / (1 + signal)  # from the data towards the mean
        f = Whitening(("f",), t, unit[:, None] * Q, centre, stretch * np.sqrt(signal / (1 + signal)))
        return [*self.mean_whitening(stretch), f]

    def marginals(self) -> Mapping[str, Marginal]:
        if not self.latent or self.model.jitter_share(self.data).max() > 1e-5:
            return {}
        return {"f": self._mixture(*self.process.latent(self.theta[None], self.X), 0.0, None)}

    def evidence(self, sample: Sample) -> Evidence | None:
        return Evidence(float(self.marginal_likelihood({})[0])) if self.model.proper else None
