"""The engine of a Gaussian process with a family: expectation propagation, which measures its error, or else NUTS.

The sites are set at the hyperparameters' mode. Given them the kernel's posterior is a Gaussian process's, and that of
the family's parameters follows from how well the cavities predict the rows.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import special

from ...core.arrays import Array, Draws, count, spaced
from ...core.lazy import Model, pt
from ...core.mixture import Mixture
from ...core.observations import Observations, at_rows
from ...core.protocols import Estimates, Whitening
from ...core.sample import Note, Progress, Sample, in_chains
from ...core.threads import one_blas_thread
from ...gp import GP
from ...referees.latent_gp import GivenFunction
from ...referees.quadrature import Quadrature
from .choice import DENSE_ROWS
from .fixed import FixedPosterior
from .parallel import stage
from .propagation import Propagation, piloted
from .sampled import SampledPosterior, gaussian_posterior
from .sites import Gaussians

EXACT_ROWS, NUTS_ROWS = 30, 120  # NUTS runs on up to so many; and on up to so many if the approximation fails its check
FOR_A_ROW, FOR_A_HYPERPARAMETER = 0.05, 0.1  # nats of error that are acceptable
LATTICE = np.linspace(-4.8, 4.8, 41)  # sds, at which a cavity is summed over


@dataclass(frozen=True, eq=False, kw_only=True)
class Pooled(Mixture):
    """Each component is itself a mixture: a run of the components of `fine`, one for each point of the lattice."""

    fine: Mixture

    @classmethod
    def of(cls, fine: Mixture) -> Self:
        mean = cls._pooled(fine.loc)
        spread = cls._pooled(np.square(fine.loc - np.repeat(mean, len(LATTICE), axis=0)))
        noise = cls._pooled(np.broadcast_to(fine.component_variance(), fine.loc.shape))
        return cls(mean, np.sqrt(spread + noise), np.sqrt(spread), copies=fine.copies, fine=fine)

    @staticmethod
    def _pooled(values: Array) -> Array:
        return special.softmax(-(LATTICE**2) / 2) @ values.reshape(-1, len(LATTICE), values.shape[-1])

    @property
    def discrete(self) -> bool:
        return self.fine.discrete

    def component_logpdf(self, y: Array) -> Array:
        terms = self.fine.component_logpdf(y)
        top = np.nan_to_num(terms.reshape(len(self.loc), len(LATTICE), -1).max(axis=1), neginf=0)
        with np.errstate(divide="ignore"):
            return top + np.log(self._pooled(np.exp(terms - np.repeat(top, len(LATTICE), axis=0))))

    def component_cdf(self, y: Array) -> Array:
        return self._pooled(self.fine.component_cdf(y))

    def component_draw(self, rng: np.random.Generator, index: Array) -> Array:
        within = rng.choice(len(LATTICE), index.shape, p=special.softmax(-(LATTICE**2) / 2))
        return self.fine.component_draw(rng, index * len(LATTICE) + within)

    def ppf(self, q: float) -> Array:
        own = np.full((len(self.loc), 1), 1 / len(self.loc)) if self.weight is None else self.weight
        return self.fine.reweighted(np.kron(own, special.softmax(-(LATTICE**2) / 2)[:, None])).ppf(q)

    def take(self, rows: Array | slice) -> Self:
        own = Mixture(self.loc, self.scale, self.f_scale, weight=self.weight, copies=self.copies).take(rows)
        return type(self)(**vars(own), fine=self.fine.take(rows))


class LatentPosterior(GivenFunction[GP]):
    """Draws that hold f came from the model itself, and predict by its formulas. The engine's own hold no f."""

    dear_draws = True
    components, refit_rows = 800, 0  # a cavity already leaves its row out

    def __init__(self, model: GP, data: Observations) -> None:
        super().__init__(model, data.X, data.y, **data.extras)
        self._run: Propagation | None = None

    def propagation(self, progress: Progress = lambda done: None) -> Propagation:
        self._run = self._run or piloted(self.model, self.data).run(progress)
        return self._run

    @cached_property
    def gaussian(self) -> FixedPosterior[GP] | SampledPosterior:
        """The Gaussian process that has the sites as its data."""
        run, spec = self.propagation(), self.model.replaced(family="gaussian", sigma=0.0, df=None, shape=None)
        posterior = gaussian_posterior(spec, Observations(self.X, run.sites.mean, se=np.sqrt(run.sites.variance)))
        posterior.mean = self.mean
        if isinstance(posterior, SampledPosterior):
            posterior.starts = run.modes
        return posterior

    # Sampling

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample | Note:
        if len(self.y) <= EXACT_ROWS:
            return Note("On so few rows NUTS samples the function itself, with no approximation.")
        run = self.propagation(stage(progress, 0, 0.35))
        sample = self.gaussian.draw(rng, chains, draws, stage(progress, 0.35, 0.7))
        if isinstance(sample, Note):
            return sample
        drawn = {name: x for name, x in sample.flat.items() if name != "f"}
        size = count(sample.flat)
        if run.dispersion:
            drawn |= run.dispersion.free(self._dispersion.draw(rng, size))
        if not drawn:  # something must stand for the draws
            drawn = {"f_middle": self.gaussian.functions(self.X[[len(self.y) // 2]], sample.flat, rng)[:, 0]}
        with one_blas_thread():
            check = self._check(drawn, stage(progress, 0.7, 1))
        if check.verdict != "pass" and len(self.y) <= NUTS_ROWS:
            return Note(f"{check.text} So NUTS ran instead.")
        notes = (*sample.notes, *self.gaussian.notes(()), check)
        stats = {name: x for name, x in sample.stats.items() if name == "accepted"}
        return dataclasses.replace(
            sample, draws=in_chains(drawn, chains), stats=stats, sampler="propagation", notes=notes
        )

    @cached_property
    def _dispersion(self) -> Quadrature:
        """The family's parameters. Each point costs a pass over the rows, so the grid is a coarse one."""
        run = self.propagation()
        centre, reach = run.dispersion.coordinates(run.h), min(4.0, 60 / len(self.y) ** 0.5)
        with one_blas_thread():
            return Quadrature.over(
                partial(run.log_dispersion, run.final), centre - reach, centre + reach, 0.01
            ).interpolated

    def _check(self, drawn: Draws, progress: Progress) -> Note:
        """Sets the sites afresh at a few draws. Half the variance of the gap in log likelihood is a divergence."""
        run, free = self.propagation(), len(self.covariance.free)
        at = spaced(count(drawn), 24 if len(self.y) <= DENSE_ROWS else 10)
        few = {name: x[at] for name, x in drawn.items()}
        thetas, settings = self.covariance.of(few), run.dispersion.filled(few, len(at))
        gaps, free = -run.process(run.sites).log_likelihood(thetas), free + len(run.dispersion)
        for k, theta in enumerate(thetas if free else ()):
            h = {name: x[k] for name, x in settings.items()}
            gaps[k] += run.log_evidence(theta, h) - run.final.log_score(h)
            progress((k + 1) / len(at))
        own, hypers = run.final.divergence, np.var(gaps, ddof=1) / 2
        text = f"Expectation propagation stood in for the likelihood. It puts f at a row off by {own:.2g} nats"
        text += f", and holding its sites fixed puts the hyperparameters off by {hypers:.2g}." if free else "."
        if run.is_still and own <= FOR_A_ROW and hypers <= FOR_A_HYPERPARAMETER * free + 1e-9:
            return Note(text)
        why = "That is too much" if run.is_still else "It did not converge"
        return Note(f'{text} {why}; form="whitened" has no such error.', "inconclusive")

    def coordinates(self, model: Model) -> Sequence[Whitening]:
        """With f = m + Lv and the sites' precisions W, the posterior of v has the precision I + L'WL = UU'."""
        sites, X = self.propagation().sites, model["X"]
        L = pt.linalg.cholesky(model.gp.cov_func(X))
        scaled = L / np.sqrt(sites.variance)[:, None]
        factor = pt.linalg.cholesky(pt.eye(len(self.y)) + scaled.T @ scaled)
        root = pt.linalg.solve_triangular(factor, pt.eye(len(self.y)), lower=True).T
        pull = scaled.T @ ((sites.mean - model.gp.mean_func(X)) / np.sqrt(sites.variance))
        scale = 1 / pt.diagonal(factor)
        return [Whitening(("f_rotated_",), centre=root @ (root.T @ pull), scale=scale, shear=(root / scale)[None])]

    # Prediction

    def _fewer(self, draws: Draws) -> tuple[Draws, Array]:
        """Each θ costs a factorisation, so neighbouring draws share one: those draws, and which each draw has."""
        at = spaced(count(draws), min(self.gaussian.components, 100))
        return {name: x[at] for name, x in draws.items()}, np.arange(count(draws)) * len(at) // count(draws)

    def latent(self, X_new: Array, draws: Draws) -> tuple[Array, Array]:
        if "f" in draws:
            return super().latent(X_new, draws)
        few, which = self._fewer(draws)
        mean, variance = self.gaussian.process.latent(self.covariance.of(few), X_new)
        return mean[which], np.sqrt(variance)[which]

    def latent_functions(self, X_new: Array, draws: Draws, rng: np.random.Generator) -> Array:
        return (super().latent_functions if "f" in draws else self.gaussian.functions)(X_new, draws, rng)

    def _from_cavities(self, rows: Array, draws: Draws) -> Mixture:
        held_out, sites = self.gaussian.held_out(rows, draws), self.propagation().sites
        f = Gaussians(held_out.loc, np.square(held_out.f_scale))
        if self.data.weights is not None and self.model.distribution.weights_count:  # all but one copy stay in
            stay = (1 - 1 / self.data.weights[rows]).clip(1e-100)
            f *= Gaussians(sites.mean[rows], sites.variance[rows] / stay)
        eta = (f.mean[:, None] + np.sqrt(f.variance)[:, None] * LATTICE[:, None]).reshape(-1, len(rows))
        own = {name: np.repeat(draws[name], len(LATTICE)) for name in self.propagation().dispersion.priors}
        return Pooled.of(self.model.around(eta, own).given(**at_rows(self.extras, rows)))

    def held_out(self, rows: Array, draws: Draws | None) -> Mixture:
        assert draws is not None
        return self._from_cavities(rows, self._fewer(draws)[0])

    def likelihood(self, rows: Array, draws: Draws) -> Mixture:
        """Given f if the draws have it, and otherwise given the other rows."""
        return super().likelihood(rows, draws) if "f" in draws else self._from_cavities(rows, draws)

    def log_likelihood(self, draws: Draws) -> Array:
        """Without f, the one that was sampled, up to a constant."""
        if "f" in draws:
            return super().log_likelihood(draws)
        run, total = self.propagation(), self.gaussian.marginal_likelihood(draws)
        if run.dispersion:
            U = run.dispersion.coordinates(draws)
            total = total + self._dispersion.log_density(U) - run.dispersion.log_prior(U)
        return total

    def estimate(self) -> Estimates:
        """The hyperparameters' mode under expectation propagation."""
        own = {name: x for name, x in self.gaussian.estimate().items() if name != "sigma"}
        return own | dict(self.propagation().h)

    def point(self, X_new: Array) -> Array:
        return self.model.distribution.predictive(self.gaussian.point(X_new)[None], self.propagation().h).loc[0]
