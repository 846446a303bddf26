"""A posterior with its draws: what leave-one-out, summaries and saving all start from."""

import dataclasses
import time
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from zoo.diagnostics.diagnosis import Diagnosis, diagnose
from zoo.models import (
    FAMILIES,
    Array,
    Draws,
    Estimates,
    Evidence,
    Extras,
    HasEvidence,
    HasMarginals,
    Labels,
    Marginal,
    Method,
    Mixture,
    PointEstimate,
    Posterior,
    RowError,
    Sample,
    as_method,
    at_rows,
    chunks,
    in_chains,
    name_of,
    require,
    thin,
)
from zoo.runtime import pace
from zoo.runtime.progress import task
from zoo.tables import Data, Frames

from .routes import OWN, Route, Settings

FAR = 0.25  # beyond the training rows, as a share of their range
STREAM_KEPT = 10_000  # rows of a streamed table, for its report


def conditioned(model: Method | str, data: Data | Frames) -> tuple[Method, Data, Posterior[Method]]:
    """The method, the rows that are kept, and the method's algebra on the data."""
    given = as_method(model)
    require(isinstance(data, Data | Frames), "data", type(data), "zoo.Data(X, y) or zoo.read(file, target)")
    if isinstance(data, Data):
        _require_plain_target(given, data)
        try:
            posterior = given.for_inputs(data.described()).condition(data.X, data.y, **data.extras)
        except RowError as error:
            raise data.complaint(error.position, error.problem) from None
        _require_plain_target(posterior.model, data)  # it may have chosen its own family
        return given, data, posterior
    kept = data.first(STREAM_KEPT)
    posterior = given.for_inputs(kept.described()).absorb(data, kept.X, kept.y)
    kept.notes = data.notes
    return given, kept, posterior


def _expected(model: Method, data: object, settings: Settings) -> float:
    """Seconds; or 0 for a stream, whose size is unknown, and for another sampler, whose pace soon shows."""
    if not isinstance(data, Data) or settings.sampler not in OWN or settings.form != "auto":
        return 0.0
    draws = settings.draws and settings.draws * settings.chains
    return pace.here(model.expected_seconds(len(data), len(data.features), draws))


def _require_plain_target(model: Method, data: Data) -> None:
    if data.transformed and FAMILIES[model.family_name].discrete:
        raise ValueError(
            f"the {model.family_name} family is for {data.target_column} as it stands, not for {data.target}; "
            'drop the transform, or name family="gaussian"'
        )


def whole_rows(X: Array, extras: Extras) -> Array:
    """The numbers of the rows that have no missing value."""
    return np.flatnonzero(~np.isnan(sum(extras.values(), np.einsum("nd->n", X))))  # a NaN spoils its row's sum


def mean_given(model: Method, mean: Array, extras: Extras) -> Array:
    """The mean of y at rows with these extras, from its mean at the same rows with none."""
    if "offset" in extras:
        match FAMILIES[model.family_name].link:
            case "log":
                mean = mean * np.exp(extras["offset"])
            case "logit":
                mean = special.expit(special.logit(mean) + extras["offset"])
            case _:
                mean = mean + extras["offset"]
    return mean * extras["trials"] if "trials" in extras else mean


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """Everything but the draws is computed at first use."""

    given: Method  # the model as it was asked for
    data: Data
    posterior: Posterior[Method]
    sample: Sample
    settings: Settings
    form: str  # what ran: "fast", "whitened" or "textbook"
    seconds: float

    @classmethod
    def of(cls, model: Method | str, data: Data | Frames, settings: Settings) -> Self:
        start = time.perf_counter()
        with task(f"Fitting {name_of(as_method(model))}", _expected(as_method(model), data, settings)) as progress:
            given, data, posterior = conditioned(model, data)
            route = Route(posterior, settings.sampler, settings.form)
            sample, form = route.run(settings.seed, settings.chains, settings.draws, progress)
        return cls(given, data, posterior, sample, settings, form, time.perf_counter() - start)

    @property
    def model(self) -> Method:
        """The resolved spec, scaling included: fitting it again reproduces this fit."""
        return self.posterior.model

    @cached_property
    def unresolved(self) -> Method:
        """The model as it was asked for, on this table's columns: what a refit to other rows starts from."""
        return self.given.for_inputs(dataclasses.replace(self.data.described(), recoding=self.model.recoding))

    @property
    def sampler(self) -> str:
        """The sampler that ran."""
        return self.sample.sampler

    @property
    def seed(self) -> int:
        return self.settings.seed

    @property
    def tuned(self) -> tuple[str, ...]:
        """The hyperparameters that were optimised on these rows."""
        return tuple(name for name in self.given.tuned if getattr(self.model, name, True) is not None)

    @property
    def streamed(self) -> bool:
        """Whether `data` holds only the first of the rows that were fitted."""
        return self.posterior.total_rows > len(self.data)

    @cached_property
    def _reach(self) -> tuple[Array, Array]:
        """For each column of X, the values below and above which a row is far outside the training rows."""
        low, high = self.data.X.min(axis=0), self.data.X.max(axis=0)
        bounded = ~np.isin(self.data.kinds, ("group", "indicator")) & (
            not self.streamed
        )  # a stream's range is not kept
        margin = np.where(bounded, FAR * (high - low) + 1e-12 * np.abs(high), np.inf)
        return low - margin, high + margin

    def extrapolated(self, X: Array) -> Array:
        """Which of these encoded rows are far outside the training rows, in some term."""
        low, high = self._reach
        bounded = np.isfinite(high)
        terms = X.T[bounded]
        return ((terms < low[bounded, None]) | (terms > high[bounded, None])).any(axis=0)

    @cached_property
    def labels(self) -> Labels:
        """The model's, with a grouping's levels as the table has them in place of their codes."""
        levels = self.data.levels
        own = {grouping.axis: levels[grouping.name] for grouping in self.data.encoding.groupings}

        def relabelled(axis: tuple[str, list[str]]) -> tuple[str, list[str]]:
            return axis[0], own.get(*axis)

        found = self.model.labels(self.data.features, self.data.X).items()
        return {name: [*map(relabelled, x)] if isinstance(x, list) else relabelled(x) for name, x in found}

    @cached_property
    def estimate(self) -> Estimates:
        """The classical point answer, under the posterior's names."""
        return self.posterior.estimate() if isinstance(self.posterior, PointEstimate) else {}

    @cached_property
    def evidence(self) -> Evidence | None:
        """The `value` of the log evidence and its `kind`: exact, estimated or maximised. None if there is none."""
        found = self.posterior.evidence(self.sample) if isinstance(self.posterior, HasEvidence) else None
        if found is None or (self.streamed and self.data.transformed):  # the Jacobian needs every row
            return None
        kind = "maximised" if self.tuned else found.kind
        return Evidence(found.value + float(self.data.log_jacobian.sum()), kind)

    @property
    def log_evidence(self) -> float | None:
        """log p(y | X); None under an improper prior. `evidence.kind` says whether it was maximised."""
        return self.evidence.value if self.evidence else None

    @cached_property
    def monitored(self) -> Draws:
        """The quantities on which convergence is judged, chain × draw × …"""
        if not self.sample.draws:
            return {}
        return in_chains(self.model.monitored(self.sample.flat, self.posterior.data), self.settings.chains)

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """Whether the draws can be trusted: a `verdict`, with `notes` and `advice`."""
        notes = self.posterior.notes(self.data.features)
        return diagnose(self.sample, self.monitored, self.labels, notes)

    @cached_property
    def reported(self) -> Draws:
        """The variables of the summary, chain × draw × …"""
        draws = self.sample.draws
        return {name: draws[name] for name in self.model.reported(draws)} if draws else {}

    def marginals(self) -> Mapping[str, Marginal]:
        """The exact marginal posterior of those variables for which the engine has one."""
        return self.posterior.marginals() if self.sample.draws and isinstance(self.posterior, HasMarginals) else {}

    @cached_property
    def components(self) -> Draws | None:
        """The draws that predictions average over; None where the closed form needs none."""
        if self.posterior.closed_form and self.sampler == "exact":
            return None
        return thin(self.sample.flat, self.posterior.components)

    def mixtures(self, X: Array, extras: Extras | None = None) -> Iterator[tuple[Array, Mixture]]:
        """The predictive distribution at encoded rows, as (row numbers, mixture), a chunk of whole rows at a time."""
        extras = extras or {}
        whole = whole_rows(X, extras)
        width = self.posterior.components if self.components else self.posterior.exact_width
        with task("Predicting") as progress:
            for part in chunks(len(whole), width):
                rows = whole[part]
                mixture = self.posterior.predictive(X[part if len(whole) == len(X) else rows], self.components)
                yield rows, mixture.given(**at_rows(extras, rows)) if extras else mixture
                progress(part.stop / len(whole))
