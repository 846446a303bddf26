"""A fit as its page looks at it: on a bounded sample of rows and draws, with each piece computed once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from zoo.inference.fitting import Fit
from zoo.inference.loo import HeldOut, leave_one_out
from zoo.models import Array, Draws, Mixture, spaced, thin

from .predictive import MOST_ROWS, REPLICATES, Checks
from .run import Run, as_run, some_rows
from .sensitivity import MOST_SCALARS, Sensitivity, power_scale
from .sweeps import continuous

PRIOR_ROWS = 300  # a joint draw from a prior over functions costs their cube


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

    @cached_property
    def rows(self) -> Array:
        """A sample. With one input it holds both ends, since curves are drawn over its range."""
        rows, X = some_rows(len(self.fit.data), MOST_ROWS), self.fit.data.X
        if len(rows) < len(X) and X.shape[1] == 1:
            rows[[X[rows].argmin(), X[rows].argmax()]] = X.argmin(), X.argmax()
        return np.unique(rows)

    @cached_property
    def y(self) -> Array:
        return self.fit.data.y[self.rows]

    @cached_property
    def inputs(self) -> pd.DataFrame:
        return self.fit.data.inputs(self.rows)

    @property
    def is_curve(self) -> bool:
        return self.inputs.shape[1] == 1 and continuous(self.inputs.iloc[:, 0])

    def near_end(self, start: Any) -> tuple[Array, Array]:
        """The only input and the target, from `start` on. A close-up needs more rows than the sample has there."""
        rows = some_rows(len(self.fit.data), 50 * MOST_ROWS)
        x = self.fit.data.inputs(rows).iloc[:, 0].to_numpy()
        near = np.flatnonzero(x >= start)
        near = near[some_rows(len(near), MOST_ROWS)]
        return x[near], self.fit.data.y[rows[near]]

    @cached_property
    def components(self) -> Draws | None:
        """A picture needs fewer draws than a prediction does."""
        draws = self.fit.components
        return thin(draws, max(self.fit.posterior.components // 4, 25)) if draws else None

    def predictive(self, X: Array) -> Mixture:
        return self.fit.posterior.predictive(X, self.components)

    @cached_property
    def fitted(self) -> Mixture:
        return self.predictive(self.fit.data.X[self.rows])

    @cached_property
    def held_out(self) -> HeldOut | str:
        if not self.fit.sample.draws:
            return "No leave-one-out checks: these data leave the noise unknown or zero."
        try:
            return leave_one_out(self.fit, self.rows, refit=False)
        except ValueError as error:
            return f"No leave-one-out checks: {error}."

    @cached_property
    def predicted(self) -> tuple[Array, str]:
        """Each row's prediction, and how it was made: without that row if possible, since that does not flatter."""
        if not isinstance(self.held_out, str) and np.isfinite(mean := self.held_out.table["mean"].to_numpy()).all():
            return mean, "each predicted from the other rows"
        return self.fitted.mean(), "predicted by a fit that saw them"

    @cached_property
    def row_names(self) -> list[str]:
        """Counted from 1 in the table given, not counting its header."""
        return [f"row {row + 1}" for row in self.fit.data.rows[self.rows]]

    @cached_property
    def checks(self) -> Checks:
        data, rng = self.fit.data, np.random.default_rng(self.fit.seed)
        lacks = (
            "way to draw functions from its prior" if self.fit.model.proper else "proper prior to simulate data from"
        )
        prior: Array | str = f"No prior predictive check: this model has no {lacks}."
        X = data.X[self.rows[some_rows(len(self.rows), PRIOR_ROWS)]]
        if (drawn := self.fit.model.prior_functions(X, REPLICATES // 4, rng, self.fit.posterior.data)) is not None:
            prior = drawn[0] + drawn[1] * rng.normal(size=drawn[0].shape)
            if not np.isfinite(prior).all():
                prior = "No prior predictive check: the prior is so wide that data simulated from it overflow."
        posterior: Array | str = "No posterior predictive check: these data leave the noise unknown or zero."
        if self.fit.sample.draws:
            posterior = self.fitted.rvs(rng, REPLICATES)
        found, components = self.held_out, self.fit.components
        draws = len(next(iter(components.values()))) if components else 1
        scores = (found,) if isinstance(found, str) else (found.table, found.method, draws)
        return Checks(data.target, len(data), self.row_names, self.y, prior, posterior, *scores)

    @cached_property
    def sensitivity(self) -> Sensitivity | str:
        posterior, draws = self.fit.posterior, self.fit.sample.flat
        if not draws or (prior := self.fit.model.log_prior(draws, posterior.data)) is None:
            return "Not checked: this fit has no top-level prior with a density to raise to a power."
        scalars = {name: self.run.scalars[name].ravel() for name in self.run.ranked[:MOST_SCALARS]}
        # The likelihood can cost a factorisation a draw, so it gets as many draws as a prediction does.
        keep = spaced(len(prior), max(posterior.components, 200))
        likelihood = posterior.log_likelihood({name: x[keep] for name, x in draws.items()})
        return power_scale(scalars, "the top-level prior", prior, likelihood, keep)


def as_view(fit: Fit | View) -> View:
    if not isinstance(fit, Fit | View):
        raise ValueError(f"this figure needs a fit from zoo.fit or zoo.load, not a {type(fit).__name__}")
    return fit if isinstance(fit, View) else View(fit)
