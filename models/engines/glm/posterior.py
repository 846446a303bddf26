"""The engine of `GLM`: its spec as a regression, and that regression's results under the model's names."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from ...core.arrays import Array, Draws, chunks
from ...core.lazy import Model
from ...core.observations import Observations
from ...core.protocols import Estimates, Whitening
from ...core.sample import Note, Progress, Sample
from ...core.threads import one_blas_thread
from ...glm import GLM
from ...parts.additive_model import AdditivePosterior, watched_stride
from ...parts.effects.terms import ALIASED, column_scales, correlations
from ...parts.priors import Normal, Prior, is_one_vector
from .coordinates import whitenings
from .newton import Mode, maximum_likelihood
from .regression import Fixed, Regression
from .solver import Solver

MOST_NAMED = 8  # terms in a note


class GLMPosterior(AdditivePosterior[GLM]):
    @classmethod
    def of(cls, model: GLM, data: Observations) -> "GLMPosterior":
        return cls(model.resolve(data.X, data.y, **data.extras), data.X, data.y, **data.extras)

    @cached_property
    def _scales(self) -> tuple[Array, Array]:
        return column_scales(self.X[:, : self.model.terms], about_mean=self.model.intercept is not False)

    def _standardised(self) -> tuple[Array, Array]:
        """Standardised columns, with a first of ones if there is an intercept; and T, such that (intercept, w) = Tβ."""
        (centre, scale), first = self._scales, int(self.model.intercept is not False)
        columns = np.ones((len(self.y), first + len(scale)))
        for rows in chunks(len(columns), columns.shape[1], 50_000):
            columns[rows, first:] = (self.X[rows, : len(scale)] - centre) / scale
        T = np.diag(np.append(np.ones(first), 1 / scale))
        T[:first, first:] = -centre / scale
        return columns, T

    @cached_property
    def _solver(self) -> tuple[Solver, Array, Array]:
        """The solver, and the origin and axes that take its β to (intercept, w)."""
        model, (columns, T) = self.model, self._standardised()
        stated = model.coefficient_priors
        rows, first = np.eye(len(stated)), len(stated) - model.terms
        rows[:first, first:] = model.centre
        mean, sd = np.array([_as_gaussian(each) for each in stated]).T
        with one_blas_thread():
            fixed, data = Fixed.whitened(columns, rows @ T / sd[:, None], mean / sd, model.distribution, self.data)
        regression = Regression(model.distribution, data, fixed, model.dispersion, model.smooths, model.groups)
        return Solver(regression), T @ fixed.origin, T @ fixed.axes

    def named(self, theta: Array, x: Array, u: list[Array]) -> Draws:
        """Flat draws of the regression as the model's variables."""
        (solver, origin, axes), model = self._solver, self.model
        regression, raw = solver.regression, origin + x[:, : len(axes)] @ axes.T
        values = {name: column[:, 0] for name, column in regression.values(theta).items()}
        draws = {"intercept": raw[:, 0]} if model.intercept is not False else {}
        draws |= {"w": raw[:, len(axes) - model.terms :]} if model.terms else {}
        draws |= {name: values[name] for name in regression.hypers.priors}
        draws |= {curve.variable("b"): x[:, place] for curve, place in regression.smooths.items()}
        for group, effects in zip(model.groups, u, strict=False):
            name = group.variable
            if any(isinstance(sd, Prior) for sd in group.sd):
                draws[name("sd")] = np.column_stack([values[each] for each in group.sds])
            if is_one_vector(group.sd):
                draws = {key: each for key, each in draws.items() if key not in group.sds}
            if len(group.lkj_shapes):
                partials = regression.partials(group, theta)
                draws[name("lkj")] = (partials + 1) / 2
                draws[name("corr")] = np.column_stack(group.correlations(list(partials.T)))
            draws[name("u")] = effects if group.grouping.size > 1 else effects[..., 0]
        return draws

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample | Note:
        if not self.model.has_normal_priors:
            return Note("A term's prior is not Normal, so NUTS samples the model.")
        monitored = partial(self.model.monitored, data=self.data)
        return self._solver[0].sample(self.named, monitored, rng, chains, draws, progress)

    def coordinates(self, model: Model) -> Sequence[Whitening]:
        solver, origin, axes = self._solver
        found = list(whitenings(solver.approximation, model, origin, axes))
        return found if self.model.has_normal_priors else [each for each in found if "w" not in each.names]

    # The point estimate

    @cached_property
    def _maximum(self) -> Mode:
        """The maximum of the likelihood, without the groups and smooths."""
        solver = self._solver[0]
        with np.errstate(all="ignore"):
            return maximum_likelihood(solver.regression.without_effects, solver.mode)

    @cached_property
    def _point(self) -> Draws:
        solver = self._solver[0]
        if solver.regression.has_effects:
            centre = solver.approximation.centre
            return self.named(centre.theta, centre.x, [np.moveaxis(u, 0, -1) for u in centre.u])
        found = self._maximum if self._maximum.last_step is None else solver.mode
        return self.named(found.theta.at[None], found.beta.at[None], [])

    def estimate(self) -> Estimates:
        """Maximum likelihood or, where there is none, the posterior's mode.

        With groups or smooths: the sds at their mode, and all else at its mean given those.
        """
        return {name: x[0] if x.ndim > 1 else float(x[0]) for name, x in self._point.items()}

    def point(self, X_new: Array) -> Array:
        return self.model.mean_of(self.model.function(X_new, self._point))[0]

    # What the user should know

    def notes(self, features: Sequence[str]) -> Sequence[Note]:
        model, (centre, scale), notes = self.model, self._scales, []

        def named(chosen: Array) -> str:
            names = [name for name, wanted in zip(features, chosen, strict=False) if wanted]
            return ", ".join(names[:MOST_NAMED]) + (", …" if len(names) > MOST_NAMED else "")

        values, vectors = np.linalg.eigh(correlations(self.X[:, : model.terms], centre, scale))
        if (aliased := np.square(vectors[:, values <= ALIASED]).sum(axis=1) > 1e-6).any():
            notes.append(f"The data do not identify these terms: {named(aliased)}.")
        if model.distribution.discrete and (step := self._maximum.last_step) is not None:
            axes = self._solver[2]
            if np.abs(self._solver[0].regression.fixed.columns @ step).max() > 0.1:
                drift = np.abs(axes @ step)[len(axes) - model.terms :] * scale
                which = named(drift > 0.05 * max(drift.max(initial=0), 0.1)) or "the intercept"
                notes.append(
                    f"Separation: some rows are predicted perfectly by {which}. The data bound such an effect on one "
                    "side only, and its prior bounds the other, so there is no maximum likelihood estimate."
                )
        for group in model.groups:
            if (stride := watched_stride(group.grouping.levels)) > 1:
                notes.append(f"Of the levels of {group.grouping.name}, convergence is judged on one in {stride:,}.")
        return [Note(text) for text in notes]


def _as_gaussian(prior: object) -> tuple[float, float]:
    """The mean and sd of a coefficient's prior. One that is not Normal gets its like, to find coordinates by."""
    if isinstance(prior, Normal):
        return prior.mu, prior.sd
    if isinstance(prior, Prior) and prior.proper:
        low, middle, high = prior.ppf(np.array([0.16, 0.5, 0.84]))
        return middle, (high - low) / 2
    return 0.0, np.inf
