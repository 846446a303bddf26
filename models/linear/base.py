"""What every linear method has, whatever its prior: a basis, an intercept, and weights in the user's units."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from ..arrays import Array, Draws, spaced
from ..bases import Basis, Polynomial
from ..lazy import pm, pt
from ..method import Labels, Method, Note, Posterior
from ..mixture import Mixture
from ..priors import LOG_2PI, Flat, Normal
from ..spec import require
from .design import Absorbed, Blocks, Design, Scaling

INTERCEPT_SDS = 10  # the default proper prior on the intercept, in sds of the target


class LinearMethod(Method):
    """f(x) = intercept + w·φ(x). A subclass declares `basis` and `intercept` among its own fields, in its own order.

    `intercept` is False for none, True for the method's default prior, `Flat()`, or a `Normal` in the data's units.
    """

    flat_intercept: ClassVar[bool] = False  # the default; otherwise a wide Normal on f at the centre of the data

    scaling: Scaling | None = dataclasses.field(default=None, kw_only=True)
    earlier: Absorbed | None = dataclasses.field(default=None, kw_only=True)  # a streamed fit's other rows

    def check(self) -> None:
        spec: Any = self
        require(isinstance(spec.basis, Basis | None), "basis", spec.basis, "a basis, such as Polynomial(3)")
        require(
            isinstance(spec.intercept, bool | Flat | Normal), "intercept", spec.intercept, "True, False or a Normal"
        )
        require(isinstance(self.scaling, Scaling | None), "scaling", self.scaling, "left out")
        require(
            isinstance(self.earlier, Absorbed if self.scaling else ()) or not self.earlier,
            "earlier",
            self.earlier,
            "left out",
        )

    def designed(self, blocks: Blocks, standardised: bool) -> tuple[Self, Design]:
        """The design, and this spec with its basis placed and its scaling frozen.

        `standardised` says that the prior on the weights was left out, and so acts on standardised columns.
        """
        spec: Any = self
        design = Design.of(blocks, spec.basis, spec.intercept is not False, self.scaling or standardised, self.earlier)
        return dataclasses.replace(
            spec, basis=spec.basis and design.basis, scaling=design.scaling, earlier=design.earlier
        ), design

    def resolve(self, X: Array, y: Array) -> Self:
        return self.condition(X, y).model

    def intercept_prior(self, design: Design) -> tuple[float, float, Array] | None:
        """(m, s, a) such that θ₀ + a·θ₁: ~ N(m, s²); None if it is flat or absent."""
        given = getattr(self, "intercept")  # noqa: B009
        if isinstance(given, Normal):
            return given.mu - design.scaling.y_centre, given.sd, design.to_raw[0, 1:]
        if given is True and not self.flat_intercept:
            return 0.0, INTERCEPT_SDS * design.scaling.y_scale, np.zeros(design.size)
        return None

    @property
    def proper_intercept(self) -> bool:
        given = getattr(self, "intercept")  # noqa: B009
        return not isinstance(given, Flat) and not (given is True and self.flat_intercept)

    @classmethod
    def candidates(cls, X: Array) -> Sequence[Method]:
        spec: Any = cls
        curved = X.shape[1] == 1 and len(X) > 8
        return [spec(), *([spec(basis=Polynomial(3))] if curved else [])]


class LinearPosterior(Posterior):
    """Draws hold `theta`, from which predictions are made, and `w` and `intercept`, which are reported."""

    coordinates: ClassVar[tuple[str, ...]] = ("theta", "level", "eta")  # sampled, but not reported

    def __init__(self, model: Any, X: Array, y: Array, design: Design) -> None:
        super().__init__(model, X, y)
        self.design = design

    @property
    def total_rows(self) -> int:
        return self.design.rows

    def function_variable(self, weights: Any, to_theta: Array) -> Any:
        """Inside a `pm.Model`: f at the training rows, given a vector variable with θ₁: = to_theta·weights.

        Adds the intercept, sampled as the `level` of f at the mean of the columns, in sds of the target, where it
        is nearly independent of the weights. Records `theta`, `w` and `intercept`.
        """
        design, scaling = self.design, self.design.scaling
        if design.earlier:
            raise ValueError("the textbook model needs every row, and a streamed fit keeps only the first")
        means, slopes = design.means[:-1], pm.Data("to_theta", to_theta) @ weights
        level, y_centre = pt.zeros(()), pm.Data("y_centre", scaling.y_centre)
        if design.intercept:
            prior, unit = self.model.intercept_prior(design), pm.Data("y_scale", scaling.y_scale)
            if prior is None:
                level = unit * pm.Flat("level")
            else:
                mean = pm.Data("level_mu", prior[0]) + pm.Data("lever", means - prior[2]) @ slopes
                level = unit * pm.Normal("level", mean / unit, pm.Data("level_sd", prior[1]) / unit)
        theta = pm.Deterministic("theta", pt.concatenate([[level - pm.Data("means", means) @ slopes], slopes]))
        raw = pm.Data("to_raw", design.to_raw) @ theta
        if design.size:
            pm.Deterministic("w", raw[1:])
        if design.intercept:
            pm.Deterministic("intercept", y_centre + raw[0])
        return y_centre + level + pm.Data("Phi", design.centred(self.X, to_theta)) @ weights

    @property
    def probes(self) -> Array:
        """A few training inputs, spread along the first, at which a referee compares the function."""
        order = np.argsort(self.X[:, 0], kind="stable")
        return np.unique(self.X[order[spaced(len(order), 5)]], axis=0)

    def probed(self, model: Any) -> Any:
        """The textbook `model`, with `f` at the probes."""
        with model:
            columns, theta = pm.Data("probes", self.design.columns(self.probes)), model["theta"]
            pm.Deterministic("f", model["y_centre"] + theta[0] + columns @ theta[1:])
        return model

    def noise(self, draws: Draws) -> Array:
        """σ under each draw."""
        return draws["sigma"] if "sigma" in draws else np.full(len(draws["theta"]), self.model.sigma)

    def predictive(self, X_new: Array, draws: Draws | None) -> Mixture:
        assert draws is not None
        return Mixture(self.design.function(X_new, draws["theta"]), self.noise(draws)[:, None])

    def log_likelihood(self, draws: Draws) -> Array:
        """Under Gaussian noise."""
        sigma = self.noise(draws)
        return -self.design.rows * (np.log(sigma) + LOG_2PI / 2) - self.design.rss(draws["theta"]) / (2 * sigma**2)

    def reported(self, draws: Draws) -> list[str]:
        names = [name for name in draws if name not in self.coordinates and not name.endswith(("_squared", "_scaled"))]
        return sorted(names, key=lambda name: (name != "intercept", name != "w", name))

    def labels(self, features: Sequence[str]) -> Labels:
        return {"w": ("term", self.design.basis.terms(features))} if self.design.size else {}

    def notes(self, features: Sequence[str]) -> Sequence[Note]:
        design, notes = self.design, []
        if design.scaling.standardised and design.size:
            notes.append(Note("The prior on the weights acts on standardised columns; w is in the data's own units."))
        if design.earlier:
            text = f"The fit is to all {design.rows:,} rows; figures and leave-one-out scores cover the first"
            notes.append(Note(f"{text} {len(self.y):,}."))
        if design.unidentified.any():
            notes.append(Note(f"The data do not identify these terms: {design.named(design.unidentified, features)}."))
        return notes
