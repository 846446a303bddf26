"""A fit as its page looks at it: on a bounded sample of rows and draws, with each piece computed once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from zoo.diagnostics.adequacy.residuals import counted_rows
from zoo.diagnostics.scores import pit_uniforms
from zoo.inference.fitting import Fit
from zoo.inference.loo import HeldOut, held_out_mixtures, leave_one_out
from zoo.models import (
    FAMILIES,
    AdditiveModel,
    Array,
    Draws,
    Family,
    Group,
    Mixture,
    Posterior,
    at_rows,
    count,
    spaced,
    thin,
)
from zoo.reporting.words import share_of
from zoo.tables.names import counted

from .checks import MOST_ROWS, REPLICATES, Checks
from .run import Run, as_run, some_rows
from .sensitivity import MOST_SCALARS, Sensitivity, power_scale
from .sweeps import Sweeper
from .target import prior_replicates, target_name

PRIOR_ROWS = 300  # a joint draw from a prior over functions costs their cube
FEWEST_DRAWS, MOST_CELLS = 200, 20_000_000  # and draws × rows, at which the likelihood is power-scaled


class Predicted(NamedTuple):
    mean: Array
    pit: Array  # randomised, for whole numbers
    how: str


@dataclass(frozen=True, eq=False)
class View:
    fit: Fit
    _results: dict[object, Any] = field(default_factory=dict)

    def once[T](self, compute: Callable[["View"], T]) -> T:
        """What a figure and its caption both need."""
        if compute not in self._results:
            self._results[compute] = compute(self)
        return self._results[compute]

    @cached_property
    def run(self) -> Run:
        return as_run(self.fit)

    @property
    def family(self) -> Family:
        return FAMILIES[self.fit.model.family_name]

    @property
    def groups(self) -> tuple[Group, ...]:
        return self.fit.model.groups if isinstance(self.fit.model, AdditiveModel) else ()

    # The rows that are looked at

    @property
    def copies(self) -> Array | None:
        """The rows' weights, where the family counts each row that many times."""
        return self.fit.data.extras.get("weights") if self.family.weights_count else None

    @cached_property
    def rows(self) -> Array:
        """A sample. With one input it holds both ends, since curves are drawn over its range.

        A row that stands for several observations comes up that much more often.
        """
        if self.copies is not None:
            return counted_rows(self.copies, MOST_ROWS)
        rows, X = some_rows(len(self.fit.data), MOST_ROWS), self.fit.data.X
        if len(rows) < len(X) and X.shape[1] == 1:
            rows[[X[rows].argmin(), X[rows].argmax()]] = X.argmin(), X.argmax()
        return np.unique(rows)

    @property
    def total(self) -> int:
        """How many rows, or observations, that is a sample of."""
        return len(self.fit.data) if self.copies is None else max(round(self.copies.sum()), 1)

    @property
    def scope(self) -> str:
        if self.copies is None:
            return share_of(len(self.rows), self.total)
        if len(self.rows) == self.total and not (self.copies % 1).any():
            return f"the {counted(self.total, 'observation')} that the weights count"
        return f"{counted(len(self.rows), 'observation')} drawn from the rows by their weights"

    @cached_property
    def y(self) -> Array:
        return self.fit.data.y[self.rows]

    @cached_property
    def sweeper(self) -> Sweeper:
        return Sweeper(self.fit.data, self.rows)

    @property
    def inputs(self) -> list[str]:
        """The table's columns that the function can be drawn along."""
        return list(self.sweeper.columns)

    @property
    def is_curve(self) -> bool:
        return len(self.inputs) == 1 and not self.sweeper.has_levels(self.inputs[0])

    @cached_property
    def row_names(self) -> list[str]:
        """Counted from 1 in the table given, not counting its header."""
        return [f"row {row + 1}" for row in self.fit.data.rows[self.rows]]

    # Predictions

    @cached_property
    def components(self) -> Draws | None:
        """A picture needs fewer draws than a prediction does."""
        draws = self.fit.components
        return thin(draws, max(self.fit.posterior.components // 4, 25)) if draws else None

    def without_groups(self, draws: Draws) -> Draws:
        """With one level of each grouping, whose effects are 0. A `Sweeper` makes rows of that level."""
        names = [group.variable("u") for group in self.groups]
        return draws | {name: np.zeros_like(draws[name][:, :1]) for name in names}

    def typical(self, X: Array) -> Mixture:
        """y at a `Sweeper`'s rows, which have no extras and no group effects."""
        return self.fit.posterior.predictive(X, self.components and self.without_groups(self.components))

    def in_new_groups(self, X: Array) -> Mixture:
        X = X.copy()
        for group in self.groups:
            X[:, group.grouping.column] = group.grouping.levels
        return self.fit.posterior.predictive(X, self.components)

    def at(self, rows: Array) -> Mixture:
        """y at these rows of the data, with their extras."""
        data = self.fit.data
        return self.fit.posterior.predictive(data.X[rows], self.components).given(**at_rows(data.extras, rows))

    @cached_property
    def fitted(self) -> Mixture:
        return self.at(self.rows)

    @cached_property
    def uniform(self) -> Array:
        """For a randomised PIT."""
        return pit_uniforms(self.fit.seed, len(self.rows))

    @cached_property
    def held_out(self) -> HeldOut | str:
        if not self.fit.sample.draws:
            return "No leave-one-out checks: these data leave the noise unknown or zero."
        try:
            found = leave_one_out(self.fit, self.rows, refit=False)
        except ValueError as error:
            return f"No leave-one-out checks: {error}."
        if self.copies is None:
            return found
        # Each copy of a row has its own share of the score, and its own place within the step of the CDF.
        pit = np.empty(len(self.rows))
        for piece in held_out_mixtures(self.fit, np.unique(self.rows), refit=False):
            own = np.isin(self.rows, piece.rows)
            mixture = piece.mixture.take(pd.Index(piece.rows).get_indexer(pd.Index(self.rows[own])))
            pit[own] = mixture.pit(self.y[own], self.uniform[own])
        return HeldOut(found.table.assign(elpd=found.table["elpd"] / self.copies[self.rows], pit=pit), found.method)

    @cached_property
    def predicted(self) -> Predicted:
        """Without each row if possible, since that does not flatter."""
        if not isinstance(self.held_out, str) and np.isfinite(self.held_out.table["mean"]).all():
            mean, pit = self.held_out.table[["mean", "pit"]].to_numpy().T
            return Predicted(mean, pit, "each predicted from the other rows")
        with np.errstate(invalid="ignore"):
            pit = self.fitted.pit(self.y, self.uniform)
        return Predicted(self.fitted.mean(), pit, "predicted by a fit that saw them")

    @cached_property
    def pooled_mean(self) -> Array:
        """The predictions, averaged over each large set of rows that the model cannot tell apart.

        Among such rows, the greater the target, the less the mean of the others: a pattern that is no fault.
        """
        _, cell, sizes = np.unique(self.fitted.mean().astype(np.float32), return_inverse=True, return_counts=True)
        mean, large = self.predicted.mean, sizes >= max(5, len(cell) / 40)
        return np.where(large[cell], (np.bincount(cell, mean) / sizes)[cell], mean)

    @cached_property
    def checks(self) -> Checks:
        fit, rng = self.fit, np.random.default_rng(self.fit.seed)
        prior = prior_replicates(fit, self.rows[some_rows(len(self.rows), PRIOR_ROWS)], REPLICATES // 4, rng)
        posterior: Array | str = "No posterior predictive check: these data leave the noise unknown or zero."
        if fit.sample.draws:
            posterior = self.fitted.rvs(rng, REPLICATES)
        found, draws = self.held_out, count(fit.components) if fit.components else 1
        scores = (found,) if isinstance(found, str) else (found.table, found.method, draws)
        chances = self.pooled_mean if self.family.name == "bernoulli" and not isinstance(found, str) else None
        about = target_name(fit), self.total, self.scope, self.row_names, self.y
        return Checks(*about, prior, posterior, *scores, discrete=self.family.discrete, chances=chances)

    @cached_property
    def sensitivity(self) -> Sensitivity | str:
        posterior, draws = self.fit.posterior, self.fit.sample.flat
        if not draws or (prior := self.fit.model.log_prior(draws, posterior.data)) is None:
            return "Not checked: this fit has no top-level prior with a density to raise to a power."
        scalars = {name: self.run.scalars[name].ravel() for name in self.run.ranked[:MOST_SCALARS]}
        # The likelihood can cost a factorisation a draw, so it gets as many draws as a prediction does.
        size = max(posterior.components, FEWEST_DRAWS)
        if type(posterior).log_likelihood is Posterior.log_likelihood:  # which passes over every row at every draw
            size = min(size, MOST_CELLS // len(posterior.y))
        if size < FEWEST_DRAWS:
            return power_scale(scalars, "the top-level prior", prior, "as that would take too long on so many rows")
        keep = spaced(len(prior), size)
        likelihood = posterior.log_likelihood({name: x[keep] for name, x in draws.items()})
        return power_scale(scalars, "the top-level prior", prior, likelihood, keep)


def as_view(fit: Fit | View) -> View:
    if not isinstance(fit, Fit | View):
        raise ValueError(f"this figure needs a fit from zoo.fit or zoo.load, not a {type(fit).__name__}")
    return fit if isinstance(fit, View) else View(fit)
