"""What the engines of all linear methods share: the design, and draws in its well-conditioned coordinates."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...core.arrays import LOG_2PI, Array, Draws
from ...core.lazy import Model, Tensor, pt
from ...core.method import Posterior
from ...core.mixture import Mixture
from ...core.observations import Observations
from ...core.protocols import Whitening
from ...core.sample import Note
from ...parts.linear import LinearMethod, rounding_error
from ...parts.priors import prior
from .design import Design, designed


class LinearPosterior[M: LinearMethod](Posterior[M]):
    """The engine's own draws hold `theta` beside `w` and `intercept`, and predictions are made from it."""

    private = ("theta",)

    def __init__(self, model: M, data: Observations, design: Design) -> None:
        super().__init__(model, data.X, data.y, **data.extras)
        self.design, self.terms, self.hypers = design, design.terms, model.hyperparameters

    @classmethod
    def of(cls, model: M, data: Observations) -> "LinearPosterior[M]":
        """The engine of a method that tunes nothing."""
        spec, design = designed(model, data)
        return cls(spec.with_defaults(data.y), data, design)

    @property
    def total_rows(self) -> int:
        return self.design.rows

    def theta_of(self, draws: Draws) -> Array:
        """Draws of the PyMC model have only `w` and `intercept`."""
        if "theta" in draws:
            return draws["theta"]
        first = draws["intercept"] - self.terms.scaling.y_centre if "intercept" in draws else 0 * draws["w"][:, 0]
        return np.column_stack([first, draws.get("w", np.empty((len(first), 0)))]) @ self.terms.standard_map.T

    def predictive(self, X_new: Array, draws: Draws | None) -> Mixture:
        assert draws is not None
        return self.model.around(self.terms.function(X_new, self.theta_of(draws)), draws)

    def log_likelihood(self, draws: Draws) -> Array:
        """Under Gaussian noise, at a cost that does not depend on the number of rows."""
        theta = self.theta_of(draws)
        sigma = self.model.noise_unit(self.model.noise(self.hypers.filled(draws, len(theta)))["sigma"])
        volume = self.design.log_weights / 2 - self.design.rows * (np.log(sigma) + LOG_2PI / 2)
        return volume - self.design.rss(theta) / (2 * sigma**2)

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

    # Coordinates for the PyMC model

    def hypers_in(self, model: Model) -> dict[str, Tensor]:
        """Every hyperparameter as an expression of the model."""
        settings = self.hypers.settings.items()
        return {name: model[name] if name in self.hypers.priors else prior(name, h) for name, h in settings}

    def whitenings(
        self, typical: Mapping[str, float], slopes: Array, centre: Tensor, scale: Tensor, sigma: Tensor
    ) -> list[Whitening]:
        """The hyperparameters about typical values, and θ₁: = slopes·(centre + scale·z).

        The intercept gives way to the mean of f over the rows, which the data leave independent of the weights.
        """
        design, terms = self.design, self.terms
        first = int(not terms.intercept)  # of the rows and columns that the model has variables for
        axes = terms.to_raw @ np.block([[1, -design.means[:-1] @ slopes], [np.zeros((design.size, 1)), slopes]])
        origin = np.append(terms.scaling.y_centre, np.zeros(design.size))
        if rounding_error(self.model, self.data) > 0.1:
            raise ValueError(
                "in the data's own units these terms cancel to rounding error, so no chain can explore the PyMC model; "
                'centre the inputs, or use form="auto"'
            )
        weights = Whitening(
            (*(["intercept"] if terms.intercept else []), *(["w"] if design.size else [])),
            origin[first:],
            axes[first:, first:],
            pt.concatenate([[design.means[-1]], centre * pt.ones(design.size)])[first:],
            pt.concatenate([[sigma / np.sqrt(design.total)], scale])[first:],
        )
        hypers = zip(self.hypers.priors, self.hypers.coordinates(typical), strict=True)
        return [*(Whitening((name,), origin=u) for name, u in hypers), weights]
