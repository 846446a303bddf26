"""A posterior with its draws: what leave-one-out, summaries and saving all start from."""

import dataclasses
import time
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Self

import numpy as np

from zoo.diagnostics.diagnosis import Diagnosis, diagnose
from zoo.models import (
    Array,
    Draws,
    Estimates,
    Evidence,
    HasEvidence,
    HasMarginals,
    Labels,
    Marginal,
    Method,
    Mixture,
    PointEstimate,
    Posterior,
    Sample,
    as_method,
    chunks,
    in_chains,
    name_of,
    require,
    thin,
)
from zoo.runtime.progress import task
from zoo.tables import Data, Frames

from .routes import Route, Settings

STREAM_KEPT = 10_000  # rows of a streamed table, for its report


def conditioned(model: Method | str, data: Data | Frames) -> tuple[Method, Data, Posterior[Method]]:
    """The method, the rows that are kept, and the method's algebra on the data."""
    given = as_method(model)
    require(isinstance(data, Data | Frames), "data", type(data), "zoo.Data(X, y) or zoo.read(file, target)")
    if isinstance(data, Data):
        return given, data, given.for_inputs(data.described()).condition(data.X, data.y)
    kept = data.first(STREAM_KEPT)
    posterior = given.for_inputs(kept.described()).absorb(data, kept.X, kept.y)
    kept.notes = data.notes
    return given, kept, posterior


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
        given, data, posterior = conditioned(model, data)
        route = Route(posterior, settings.sampler, settings.form)
        with task(f"Fitting {name_of(given)}") as progress:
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
    def labels(self) -> Labels:
        return self.model.labels(self.data.features, self.data.X)

    @cached_property
    def estimate(self) -> Estimates:
        """The classical point answer, under the posterior's names."""
        return self.posterior.estimate() if isinstance(self.posterior, PointEstimate) else {}

    @cached_property
    def evidence(self) -> Evidence | None:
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
        return diagnose(self.sample, self.monitored, self.labels, self.posterior.notes(self.data.features))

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

    def mixtures(self, X: Array) -> Iterator[tuple[Array, Mixture]]:
        """The predictive distribution at encoded inputs, as (row numbers, mixture), a chunk of whole rows at a time."""
        whole = np.flatnonzero(~np.isnan(np.einsum("nd->n", X)))  # a NaN spoils its row's sum
        with task("Predicting") as progress:
            for part in chunks(len(whole), self.posterior.components):
                yield whole[part], self.posterior.predictive(X[whole[part]], self.components)
                progress(part.stop / len(whole))
