"""What every linear method has, whatever its prior: a basis, an intercept, and weights in the user's units."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, Draws, centre_and_scale, count, feature_names, spread_rows
from ..core.comparison import Comparison
from ..core.inputs import Inputs, Recoding
from ..core.lazy import Model, Tensor, pm
from ..core.method import Labels, Method, Problem, name_of
from ..core.mixture import Mixture
from ..core.observations import Observations, require_rows
from ..core.spec import Spec, is_number, require
from .bases import Basis, Polynomial
from .families.additive import Gaussian
from .families.family import Family
from .hyperparameters import Hyperparameters
from .priors import Flat, Hyper, Normal
from .scaling import CONSTANT, Scaling, Terms

INTERCEPT_SDS = 10  # the default proper prior on the intercept, in sds of the target
MOST_CELLS = 2_000_000  # rows × terms on which `validate` evaluates the PyMC model
MOST_TERMS = 900
PROBES = 5


class InterceptPrior(NamedTuple):
    """A Gaussian prior on the function where the terms take the values `at`: intercept + at·w ~ N(mean, sd²)."""

    mean: float
    sd: float
    at: Array


class Absorbed(Spec):
    """Streamed rows that are no longer held: their number, and the upper triangle of their QR's R, row by row."""

    rows: int
    triangle: tuple[float, ...]

    def check(self) -> None:
        valid = type(self.rows) is int and self.rows > 0 and all(map(is_number, self.triangle))
        require(valid, "earlier", self, "left out")


class LinearMethod(Method):
    """f(x) = intercept + w·φ(x). A subclass declares `basis` and `intercept` among its own fields, in its own order.

    `intercept` is False for none, True for the method's default prior, `Flat()`, or a `Normal` in the data's units.
    """

    flat_intercept: ClassVar[bool] = False  # the default; otherwise a wide Normal on f at the centre of the data

    scaling: Scaling | None = dataclasses.field(default=None, kw_only=True)
    earlier: Absorbed | None = dataclasses.field(default=None, kw_only=True)  # a streamed fit's other rows

    if TYPE_CHECKING:

        @property
        def basis(self) -> Basis | None: ...
        @property
        def intercept(self) -> bool | Flat | Normal: ...

    def check(self) -> None:
        require(isinstance(self.basis, Basis | None), "basis", self.basis, "a basis, such as Polynomial(3)")
        usable = isinstance(self.intercept, bool | Flat | Normal)
        require(usable, "intercept", self.intercept, "True, False or a Normal")
        require(isinstance(self.scaling, Scaling | None), "scaling", self.scaling, "left out")
        usable = self.earlier is None or (isinstance(self.earlier, Absorbed) and self.scaling is not None)
        require(usable, "earlier", self.earlier, "left out")

    @classmethod
    def candidates(cls, X: Array) -> Sequence[Method]:
        curved = X.shape[1] == 1 and len(X) > 8
        return [cls(), cls().replaced(basis=Polynomial(3))] if curved else [cls()]

    def for_inputs(self, inputs: Inputs) -> Self:
        resolved = self.scaling is not None and (inputs.intercept or self.intercept is False)
        return self if resolved else super().for_inputs(inputs)

    def without_intercept(self) -> Self:
        usable = self.intercept is False or (self.intercept is True and self.scaling is None)
        require(usable, "with a formula that removes it, the intercept", self.intercept, "False or left out")
        return self.replaced(intercept=False)

    def usable(self, recoding: Recoding) -> Recoding:
        needs_intercept = any(constant for _, constant, *_ in recoding.steps)
        if not self.standardises or (needs_intercept and self.intercept is False):
            return Recoding()
        return (self.basis or Polynomial(1)).usable(recoding)

    # What a subclass says of its prior

    @property
    def distribution(self) -> Family:
        return Gaussian()

    @property
    def hypers(self) -> Mapping[str, Hyper]:
        """The setting of each hyperparameter, by name."""
        return {}

    @property
    def standardises(self) -> bool:
        """Whether the prior on the weights was left out, and so acts on standardised columns."""
        return False

    @property
    def flat_weights(self) -> bool:
        return False

    def with_defaults(self, y: Array) -> Self:
        """This spec, which has its scaling, with a prior for each hyperparameter that was left out and is not tuned."""
        return self

    def prior_weights(self, h: Draws, rows: int, rng: np.random.Generator) -> Array | None:
        """For each draw h of the hyperparameters, a draw of the weights that the prior acts on."""
        return None

    def noise(self, h: Draws) -> dict[str, Array]:
        """The family's parameters, given the hyperparameters."""
        return {"sigma": h["sigma"]}

    # The resolved spec

    def resolve(self, X: Array, y: Array, **extras: Array) -> Self:
        self.require_accepted(extras)
        extras = {name: np.asarray(values, dtype=float) for name, values in extras.items()}
        if self.scaling is None or self.tuned:
            return self.resolved_by_engine(X, y, **extras)
        return self.with_defaults(y)

    @cached_property
    def terms(self) -> Terms:
        assert self.scaling, "the method is not resolved"
        return Terms(self.basis or Polynomial(1), self.scaling, self.intercept is not False, self.recoding)

    @cached_property
    def hyperparameters(self) -> Hyperparameters:
        return Hyperparameters(self.hypers)

    @property
    def proper(self) -> bool:
        flat_intercept = isinstance(self.intercept, Flat) or (self.intercept is True and self.flat_intercept)
        flat_hyper = any(not prior.proper for prior in self.hyperparameters.priors.values())
        return not (flat_intercept or self.flat_weights or flat_hyper)

    def intercept_prior(self) -> InterceptPrior | None:
        """The prior on the intercept, in the data's units; None if it is flat or absent."""
        terms = self.terms
        if isinstance(self.intercept, Normal):
            return InterceptPrior(self.intercept.mu, self.intercept.sd, np.zeros(terms.size))
        if self.intercept is True and not self.flat_intercept:
            return InterceptPrior(terms.scaling.y_centre, INTERCEPT_SDS * terms.scaling.y_scale, terms.mean)
        return None

    # The rows' extras, under Gaussian noise

    @property
    def fixed_sigma(self) -> float | None:
        """σ, if it is given as a number."""
        sigma, beta = self.hypers.get("sigma"), self.hypers.get("beta")
        return sigma if is_number(sigma) else beta**-0.5 if is_number(beta) else None

    def noise_unit[T: (Array, Tensor, float)](self, sigma: T) -> T:
        """The noise sd of a `weighted` row of weight 1. It is σ, unless there are known errors alone."""
        return sigma + 1 if self.fixed_sigma == 0 else sigma

    def weighted(self, data: Observations) -> Observations:
        """The same likelihood with no extras but weights: y − offset ~ N(f, `noise_unit`²/weight).

        Known errors are weights too, but only while σ is fixed: σ²/weight + se² is not in proportion to σ².
        """
        sigma, weights = self.fixed_sigma, data.weights
        if weights is not None:
            require_rows(weights > 0, data.y, "needs a positive weight")
        if data.se is not None:
            if sigma is None:
                fix = "sigma as a number (0 for the known errors alone)" if hasattr(self, "sigma") else "beta"
                raise ValueError(f"{name_of(self)} cannot take se while it learns the noise; use glm, or give {fix}")
            variance = Gaussian().variance({"sigma": sigma}, data)
            require_rows(variance > 0, data.y, "needs a positive se, since sigma is 0")
            weights = self.noise_unit(sigma) ** 2 / variance
        elif sigma == 0:
            raise ValueError("sigma=0 leaves only the known errors, and these rows have none; give se")
        return Observations(data.X, data.y if data.offset is None else data.y - data.offset, weights)

    def standardised_problem(self, data: Observations) -> tuple[Array, Array]:
        """[1, Z] and y − y_centre, with each row times the root of its weight, so that all have the same noise."""
        terms, rows = self.terms, self.weighted(data)
        design = np.column_stack([np.ones((len(rows), int(terms.intercept))), terms.columns(rows.X)])
        return root_weights(rows)[:, None] * design, root_weights(rows) * (rows.y - terms.scaling.y_centre)

    # In a `pm.Model`

    def coords(self, X: ArrayLike) -> dict[str, list[str]]:
        """The names of the terms, if X names its columns."""
        if self.earlier:
            raise ValueError("the textbook model needs every row, and a streamed fit keeps only the first")
        names = feature_names(X)
        return {"term": self.terms.basis.terms(names)} if names else {}

    def intercept_variable(self, w: Tensor) -> Tensor | float:
        """The intercept. Its default proper prior is on the function at the centre of the data."""
        if self.intercept is False:
            return 0.0
        if (prior := self.intercept_prior()) is None:
            return pm.Flat("intercept")
        mean, sd, centre = prior
        return pm.Normal("intercept", mean - centre @ w if centre.any() else mean, sd)

    # The closed form

    def function(self, X: Array, draws: Draws) -> Array:
        """f at each row under each draw."""
        w = draws.get("w", np.empty((count(draws), 0)))
        return w @ self.terms(X).T + (draws["intercept"][:, None] if "intercept" in draws else 0.0)

    def around(self, f: Array, draws: Draws) -> Mixture:
        """The distribution of y about each draw's function."""
        noise = self.noise(self.hyperparameters.filled(draws, len(f)))
        return self.distribution.predictive(f, {name: values[:, None] for name, values in noise.items()})

    def predictive(self, X_new: Array, draws: Draws) -> Mixture:
        return self.around(self.function(X_new, draws), draws)

    def prior_functions(
        self, X_new: Array, size: int, rng: np.random.Generator, data: Observations
    ) -> tuple[Array, Array] | None:
        if not self.proper:
            return None
        terms, h = self.terms, self.hyperparameters.draw(rng, size)
        if (u := self.prior_weights(h, len(data), rng)) is None:
            return None
        columns = terms.columns(X_new) if terms.scaling.standardised else terms(X_new) - terms.mean
        at_centre = np.zeros(size)  # f where the columns take their means
        if prior := self.intercept_prior():
            w = u @ terms.raw_map[1:, 1:].T if terms.scaling.standardised else u
            at_centre = rng.normal(prior.mean, prior.sd, size) + w @ (terms.mean - prior.at)
        y = self.around(at_centre[:, None] + u @ columns.T, h)
        return y.loc, np.asarray(y.scale)

    def log_prior(self, draws: Draws, data: Observations) -> Array | None:
        return self.hyperparameters.log_density(draws)

    def probed(self, data: Observations) -> tuple[Model, Array]:
        """For a referee: the model with `f` at a few of the inputs, spread along the first; and those inputs."""
        probes = np.unique(data.X[spread_rows(data.X, PROBES)], axis=0)
        with self.build(data.X, data.y, **data.extras) as model:
            slopes = self.terms(probes) @ model["w"] if "w" in model else np.zeros(len(probes))
            pm.Deterministic("f", slopes + model.named_vars.get("intercept", 0.0))
        return model, probes

    def audit(self, given: Self, data: Observations) -> Iterator[Comparison]:
        if given.scaling is None and self.terms.size:
            terms, columns = self.terms, self.terms.expanded(data.X)
            mean = partial(np.average, axis=0, weights=self.weighted(data).weights)
            centre = terms.intercept * mean(columns)
            plain = terms.with_columns(centre, np.sqrt(mean(np.square(columns - centre)))).scaling
            gaps = np.subtract([plain.centre, plain.scale], [terms.scaling.centre, terms.scaling.scale]) / plain.scale
            yield Comparison("The engine's and the plain means and sds of the terms", np.abs(gaps).max(), 1e-3, "sd")

    def affordable(self, problem: Problem[Self]) -> Problem[Self]:
        size = self.terms.size
        if size > MOST_TERMS:
            problem = on_columns(problem, np.arange(MOST_TERMS), f"on the first {MOST_TERMS} of the {size:,} terms")
        problem = self.on_cells(problem, MOST_CELLS)
        if rounding_error(problem.method, problem.data) * len(problem.data) ** 0.5 > 0.01:
            everything = np.arange(problem.method.terms.size)
            problem = on_columns(problem, everything, "on centred data, as the raw terms cancel to rounding error")
        return problem

    def on_cells(self, problem: Problem[Self], most: int) -> Problem[Self]:
        """On at most so many rows × terms, and without the terms that flat priors then leave undetermined."""
        problem = problem.on_at_most(most // max(problem.method.terms.size, 5))
        if self.flat_weights and len(kept := independent_columns(problem)) < problem.method.terms.size:
            problem = on_columns(problem, kept, "without the aliased terms, whose posterior is improper")
        return problem

    # What users see

    def reported(self, draws: Draws) -> list[str]:
        return [name for name in ("intercept", "w", *sorted({*self.hypers, "sigma"})) if name in draws]

    def labels(self, features: Sequence[str], X: Array) -> Labels:
        return {"w": ("term", self.terms.basis.terms(features))} if self.terms.size else {}


def root_weights(data: Observations) -> Array:
    """What each row of a weighted least-squares problem is multiplied by to make it an ordinary one."""
    return np.ones(len(data)) if data.weights is None else np.sqrt(data.weights)


def on_columns[M: LinearMethod](problem: Problem[M], kept: Array, words: str) -> Problem[M]:
    """The same kind of model, with some of the standardised columns as its inputs."""
    method, data = problem.method, problem.data
    y = data.y - method.terms.scaling.y_centre
    return as_inputs_of(problem, dataclasses.replace(data, X=method.terms.columns(data.X)[:, kept], y=y), words)


def as_inputs_of[M: LinearMethod](problem: Problem[M], data: Observations, words: str) -> Problem[M]:
    """The same priors on other inputs, which need no basis. The intercept's prior follows the target."""
    method = problem.method
    intercept = method.intercept
    if isinstance(intercept, Normal):
        intercept = Normal(intercept.mu + float(data.y.mean() - problem.data.y.mean()), intercept.sd)
    fresh = method.replaced(basis=None, scaling=None, intercept=intercept, recoding=Recoding())
    return problem.reduced(words, fresh.resolve(data.X, data.y, **data.extras), data)


def independent_columns[M: LinearMethod](problem: Problem[M]) -> Array:
    """As many of the terms as have no exact linear relation among them and the intercept."""
    from scipy.linalg import qr

    Z = problem.method.terms.columns(problem.data.X)
    R, order = qr(Z - problem.method.terms.intercept * Z.mean(axis=0), mode="r", pivoting=True)
    return np.sort(order[: np.count_nonzero(np.abs(R.diagonal()) > CONSTANT * np.sqrt(len(Z)))])


def rounding_error(method: LinearMethod, data: Observations) -> float:
    """That of intercept + Φw at a fit to the data, as a share of the scatter about that fit."""
    terms, root, (design, t) = method.terms, root_weights(method.weighted(data)), method.standardised_problem(data)
    theta = np.linalg.solve(design.T @ design + 1e-6 * np.mean(root**2) * np.eye(design.shape[1]), design.T @ t)
    raw = terms.in_units(theta if terms.intercept else np.append(0, theta))
    size = np.abs(terms(data.X)) @ np.abs(raw.get("w", np.empty(0))) + abs(raw.get("intercept", 0))
    scatter = max((t - design @ theta).std(), 1e-6 * centre_and_scale(t)[1])
    return float(np.finfo(float).eps * (root * size).max() / scatter)
