"""Fit a method to data by the fastest right route, and predict from the result."""

import dataclasses
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from zoo.diagnostics.adequacy.findings import ModelCheck
from zoo.models import (
    FAMILIES,
    Array,
    Method,
    Mixture,
    Posterior,
    as_inputs,
    as_method,
    count,
    require_count,
)
from zoo.runtime.results import Result, seeded
from zoo.storage import saving
from zoo.tables import Data, Frames

from .answers.equivalent_kernel import equivalent_kernel
from .answers.questions import LEVEL, Questions, require_level, require_limit
from .fitted import mean_given
from .loo import HeldOut, leave_one_out
from .model_check import check_model
from .prediction import predictions
from .routes import Settings
from .samplers import SamplerLike
from .summary import as_tree, describe, summarise

if TYPE_CHECKING:
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO

    from zoo.reporting import Page

MOST_FUNCTIONS = 10_000_000


def fit(
    model: Method | str,
    data: Data | Frames,
    *,
    seed: int | None = None,
    sampler: SamplerLike = "auto",
    form: str = "auto",
    draws: int | None = None,
    chains: int = 4,
) -> "Fit":
    """The posterior of `model` given `data`.

    Args:
        model: A method, its short name or its text.
        data: From `zoo.Data`, `zoo.read` or `zoo.frames`.
        seed: Left out, a fresh one is drawn, and kept in `fit.seed`.
        sampler: "auto" takes the fastest right route; `zoo list` names the others. A `zoo.Sampler` has
            settings, and a function of (model, draws, chains, seed) that returns a trace is a sampler of your own.
        form: "textbook" samples the PyMC model exactly as built, and "whitened" the same in better coordinates.
        draws: In each chain.
        chains: How many.

    >>> fit = zoo.fit("full-bayes", zoo.read("data.csv", target="y"), seed=1)
    >>> fit.predict(new_rows)
    """
    return Fit.of(model, data, Settings(seeded(seed), sampler, form, draws, chains))


def load(path: str | Path) -> "Fit":
    """The fit that `Fit.save` wrote. A method of your own must be defined first.

    >>> zoo.load("fit.nc").predict(new_rows)
    """
    with saving.loading(path) as saved:
        posterior = saved.resolved.condition(saved.data.X, saved.data.y, **saved.data.extras)
        return Fit(
            saved.given,
            saved.data,
            posterior,
            saved.sample,
            Settings.from_dict(saved.settings),
            saved.form,
            saved.seconds,
        )


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fit(Questions, Result):
    """A posterior, and all that follows from it: summaries, predictions, scores, a file and a report.

    `zoo.fit` and `zoo.load` make one. Its `sampler`, `form` and `seed` say what ran.
    """

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The fit as ArviZ and PyMC take it. Its posterior holds every free variable of `model.build(X, y)`.

        Past ten million draws × rows it has no pointwise groups: use `loo()`.
        """
        return as_tree(self)

    def summary(self, level: float = LEVEL) -> pd.DataFrame:
        """A row for each parameter, in the data's units. p_positive is the probability that it is above 0."""
        return summarise(self, level)

    @cached_property
    def model_check(self) -> ModelCheck:
        """Whether the model suits the data.

        It has a `verdict`, "adequate" or "doubtful", with `notes`, `advice` and the `command` that fits a better one.
        """
        return check_model(self)

    # Prediction

    def predict(
        self,
        X_new: object = None,
        level: float = LEVEL,
        *,
        above: float | None = None,
        horizon: int | None = None,
        allow_unseen: bool = False,
        **extras: object,
    ) -> pd.DataFrame:
        """A row for each input: mean, sd (with noise), f_sd (without), and the central interval, with noise.

        Outside the Gaussian family, mean_lower and mean_upper are the central interval of the mean.
        If any row is far outside the training inputs, a last column, extrapolated, is 1 there and 0 elsewhere.

        Args:
            X_new: The rows, as a data frame, a dictionary or an array.
            level: Of the central interval.
            above: Adds p_above, the probability that the target column exceeds this.
            horizon: In place of the rows, this many dates after the last training row. They label the result.
            allow_unseen: A category that training did not see leaves its row empty, and is no error.
            extras: The rows' `weights`, `se` and `trials`, if they have no columns for them.

        >>> fit.predict(horizon=12, above=500)
        """
        require_level(level)
        require_limit(above)
        if (X_new is None) == (horizon is None):
            raise ValueError("give the rows to predict or a horizon, and only one of these")
        if horizon is not None:
            dates = self.future(horizon)
            X_new = dates.set_index(dates.columns[0], drop=False)
        new = self.data.encode_rows(X_new, allow_unseen, False, **extras)
        return predictions(self, new, self.data.row_labels(X_new), level, above)

    def log_density(self, X_new: Any, y_new: Any, **extras: object) -> Array:
        """The log predictive density of each row, in the target column's own units. `extras` are as in `predict`."""
        new, y, log_jacobian = self.data.encode_pair(X_new, y_new, **extras)
        density = np.full(len(y), np.nan)
        for rows, mixture in self.mixtures(new.values, new.extras):
            density[rows] = _log_density(mixture, y[rows])
        return np.where(np.isnan(y), np.nan, density + log_jacobian)

    def functions(self, X_new: Any, size: int = 20, seed: int | None = None) -> Array:
        """Functions from the posterior, jointly over the inputs: the mean of y at each, in a row for each draw."""
        if not self.sample.draws:
            raise ValueError("this fit has no draws")
        require_count("size", size, 1, MOST_FUNCTIONS)
        rng, draws = np.random.default_rng(self.seed if seed is None else seeded(seed)), self.sample.flat
        available = count(draws)
        chosen = rng.choice(available, size, replace=size > available)
        new = self.data.encode_rows(X_new)
        plain = self.posterior.functions(new.values, {name: x[chosen] for name, x in draws.items()}, rng)
        return mean_given(self.model, plain, new.extras)

    def prior_functions(self, X_new: Any, size: int = 20, seed: int | None = None) -> Array:
        """Functions from the prior that this fit used."""
        return _from_prior(self.posterior, self.data.encode(X_new), size, self.seed if seed is None else seed)

    def equivalent_kernel(self, X_new: object) -> Array:
        """The weight of each training target in each predictive mean, for `bayes-linear` and `kernel-ridge`.

        The predictive mean is m + k @ (y − m), where m is the prior's mean: 0 if there is no intercept.

        Args:
            X_new: The rows to predict. The result has a row for each, and a column for each training row.

        >>> fit.equivalent_kernel([0.5]) @ fit.data.y
        """
        return equivalent_kernel(self, self.data.encode(X_new))

    @cached_property
    def held_out(self) -> HeldOut:
        """What the fit would predict for each row, had it not seen that row. Its `table` has the scores by row."""
        return leave_one_out(self)

    def loo(self) -> "ELPDDataLOO":
        """Pointwise leave-one-out scores, as `az.compare` takes them."""
        return self.held_out.as_arviz(self)

    def update(self, X_new: Any, y_new: Any, **extras: object) -> "Fit":
        """The fit after more rows, under the same prior and scaling. `extras` are as in `predict`."""
        return fit(self.model, self.data.extended(X_new, y_new, False, **extras), **vars(self.settings))

    # Output

    def save(self, path: str | Path) -> Path:
        """Write one netCDF file that `zoo.load` and ArviZ open."""
        settings = self.settings.to_dict()
        saved = saving.Saved(self.given, self.model, self.data, self.sample, settings, self.form, self.seconds)
        return saving.save(saved, as_tree(self, pointwise=False), path)

    def page(self) -> "Page":
        from zoo.reporting.pages.fit import page

        return page(self)

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": repr(self.given),
            "resolved_model": repr(self.model),
            "family": self.model.family_name,
            "link": FAMILIES[self.model.family_name].link,
            "target": self.data.target,
            "features": self.data.features,
            "rows": self.posterior.total_rows,
            "data_notes": self.data.notes,
            "sampler": self.sampler,
            "form": self.form,
            "seed": self.seed,
            "diagnosis": self.diagnosis.to_dict(),
            "model_check": self.model_check.to_dict(),
            "summary": self.summary().to_dict(orient="index"),
            "log_evidence": self.log_evidence,
            "evidence_kind": self.evidence.kind if self.evidence else None,
            "seconds": self.seconds,
        }

    def __str__(self) -> str:
        return f"{describe(self, LEVEL)}\n{self.model_check}"


def prior_functions(model: Method | str, X: Any, size: int = 20, seed: int | None = None) -> Array:
    """Functions from the prior, jointly over `X`. What is left out is scaled to X, and to a target of sd 1.

    >>> zoo.prior_functions(GP(SE(0.2)), np.linspace(0, 1, 100), size=5)  # 5 × 100
    """
    X = as_inputs(X)
    posterior = as_method(model).condition(X, np.resize([1.0, -1.0], len(X)))
    return _from_prior(posterior, X, size, seeded(seed))


def _log_density(mixture: Mixture, y: Array) -> Array:
    return np.concatenate(mixture.in_blocks(lambda block, rows: block.logpdf(y[rows])))


def _from_prior(posterior: Posterior[Method], X: Array, size: int, seed: int) -> Array:
    require_count("size", size, 1, MOST_FUNCTIONS)
    drawn = posterior.model.prior_functions(X, size, np.random.default_rng(seeded(seed)), posterior.data)
    if drawn is None:
        raise ValueError(f"{type(posterior.model).__name__} has no proper prior on functions to draw from")
    return drawn[0]
