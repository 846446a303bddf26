"""Fit a method to data by the fastest right route, and predict from the result."""

import dataclasses
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from zoo.diagnostics.diagnosis import Diagnosis, diagnose
from zoo.models import (
    Array,
    Draws,
    Evidence,
    Labels,
    Method,
    Mixture,
    Posterior,
    Sample,
    as_inputs,
    as_method,
    chunks,
    in_chains,
    name_of,
    require,
    require_count,
    suggestion,
    thin,
)
from zoo.runtime.progress import task
from zoo.runtime.results import Result, seeded
from zoo.tables import Data, Frames

from . import samplers

if TYPE_CHECKING:
    import xarray as xr

    from zoo.reporting import Page

    from .loo import HeldOut

DRAWS = 1000  # in each chain, unless the user or the method says otherwise
MAX_DRAWS = 10_000_000
STREAM_KEPT = 10_000  # rows of a streamed table, for its report
LEVEL = 0.9


@dataclasses.dataclass(frozen=True)
class Settings:
    """The arguments of `fit`, as they were given, so that the run can be repeated."""

    seed: int
    sampler: str = "auto"
    form: str = "auto"
    draws: int | None = None
    chains: int = 4

    def __post_init__(self) -> None:
        known = ["auto", "exact", *samplers.SAMPLERS]
        if self.sampler not in known:
            raise ValueError(f"unknown sampler {self.sampler!r}; {suggestion(str(self.sampler), known)}")
        require(self.form in ("auto", "textbook"), "form", self.form, '"auto" or "textbook"')
        require_count("chains", self.chains, 1, 256)
        if self.draws is not None:
            require_count("draws", self.draws, 4, MAX_DRAWS // self.chains)


def fit(
    model: Method | str,
    data: Data | Frames,
    *,
    seed: int | None = None,
    sampler: str = "auto",
    form: str = "auto",
    draws: int | None = None,
    chains: int = 4,
) -> "Fit":
    """The posterior of `model` given `data`. `draws` counts each chain's."""
    settings, start = Settings(seeded(seed), sampler, form, draws, chains), time.perf_counter()
    given, data, posterior = conditioned(model, data)
    sample, form = _sample(posterior, settings)
    if sample.model is not None:
        posterior = sample.model.condition(data.X, data.y)
    return Fit(given, data, posterior, sample, settings, form, time.perf_counter() - start)


def conditioned(model: Method | str, data: Data | Frames) -> tuple[Method, Data, Posterior]:
    """The method, the rows that are kept, and the method's algebra on the data."""
    given = as_method(model)
    require(isinstance(data, Data | Frames), "data", type(data), "zoo.Data(X, y) or zoo.read(file, target)")
    if getattr(given, "durations", ()) and "date" not in (data if isinstance(data, Data) else data.head).kinds:
        raise ValueError("a duration needs an input that holds dates; give a number in the input's own units")
    if isinstance(data, Data):
        return given, data, given.condition(data.X, data.y)
    kept = data.first(STREAM_KEPT)
    posterior = given.absorb(data, kept.X, kept.y)
    kept.notes = data.notes
    return given, kept, posterior


def _sample(posterior: Posterior, settings: Settings) -> tuple[Sample, str]:
    """The draws, and the form of the model that they came from."""
    rng, name = np.random.default_rng(settings.seed), name_of(posterior.model)
    if settings.sampler == "exact" and (settings.form == "textbook" or not posterior.closed_form):
        raise ValueError(f'{name} has no exact sampler in the {settings.form} form; use sampler="auto"')
    with task(f"Fitting {name}") as progress:
        if settings.sampler in ("auto", "exact") and settings.form == "auto":
            own = posterior.draw(rng, settings.chains, settings.draws, progress)
            if own is not None:
                return own, "fast"
        collapsed = posterior.collapsed() if settings.form == "auto" else None
        sample = samplers.sample(
            posterior.textbook() if collapsed is None else collapsed,
            "nuts" if settings.sampler == "auto" else settings.sampler,
            seed=settings.seed,
            chains=settings.chains,
            draws=settings.draws or DRAWS,
            progress=progress,
        )
    if collapsed is None:
        return sample, "textbook"
    return dataclasses.replace(sample, draws=in_chains(posterior.complete(sample.flat, rng), settings.chains)), "fast"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A posterior, and all that follows from it. Everything but the draws is computed at first use."""

    given: Method  # the model as it was asked for
    data: Data
    posterior: Posterior
    sample: Sample
    settings: Settings
    form: str  # what ran: "fast" or "textbook"
    seconds: float

    @property
    def model(self) -> Method:
        """The resolved spec, scaling included: fitting it again reproduces this fit."""
        return self.posterior.model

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
        return self.posterior.labels(self.data.features)

    @cached_property
    def estimate(self) -> dict[str, Any]:
        """The classical point answer, under the posterior's names."""
        return self.posterior.estimate()

    @cached_property
    def evidence(self) -> Evidence | None:
        found = self.posterior.evidence(self.sample)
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
        return in_chains(self.posterior.monitored(self.sample.flat), self.settings.chains) if self.sample.draws else {}

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose(self.sample, self.monitored, self.labels, self.posterior.notes(self.data.features))

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The fit as ArviZ takes it."""
        from .summary import as_tree

        return as_tree(self)

    def summary(self, level: float = LEVEL) -> pd.DataFrame:
        """A row for each parameter, in the data's units."""
        from .summary import summarise

        return summarise(self, level)

    # Prediction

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

    def predict(self, X_new: Any, level: float = LEVEL, *, allow_unseen: bool = False) -> pd.DataFrame:
        """A row for each input: mean, sd (with noise), f_sd (without), and the central interval, with noise.

        A category that training did not see is an error or, with `allow_unseen`, leaves its row empty.
        """
        require(isinstance(level, float) and 0 < level < 1, "level", level, "between 0 and 1")
        X = self.data.encode(X_new, allow_unseen)
        quantiles = [(1 - level) / 2, (1 + level) / 2, *([0.5] if self.data.transformed else [])]
        values = np.full((len(X), 3 + len(quantiles)), np.nan)
        for rows, mixture in self.mixtures(X):
            parts = mixture.in_blocks(lambda y, _: [y.mean(), y.std(), y.f_std(), *map(y.ppf, quantiles)])
            values[rows] = np.hstack(parts).T
        index = self.data.row_labels(X_new)
        table = pd.DataFrame(values[:, :5], index=index, columns=["mean", "sd", "f_sd", "lower", "upper"])
        if self.data.transformed:  # quantiles survive the way back to the target's own units; means do not
            for name, column in {"median": 5, "lower": 3, "upper": 4}.items():
                table[f"{self.data.target_column}_{name}"] = self.data.decode_target(values[:, column])
        return table

    def log_density(self, X_new: Any, y_new: Any) -> Array:
        """The log predictive density of each row, in the target column's own units."""
        X, y, log_jacobian = self.data.encode_pair(X_new, y_new)
        density = np.full(len(X), np.nan)
        for rows, mixture in self.mixtures(X):
            density[rows] = mixture.logpdf(y[rows])
        return np.where(np.isnan(y), np.nan, density + log_jacobian)

    def functions(self, X_new: Any, size: int = 20, seed: int | None = None) -> Array:
        """Functions from the posterior, jointly over the inputs: a row for each draw."""
        if not self.sample.draws:
            raise ValueError("this fit has no draws")
        rng, draws = np.random.default_rng(self.seed if seed is None else seed), self.sample.flat
        available = len(next(iter(draws.values())))
        chosen = rng.choice(available, size, replace=size > available)
        return self.posterior.functions(self.data.encode(X_new), {name: x[chosen] for name, x in draws.items()}, rng)

    def prior_functions(self, X_new: Any, size: int = 20, seed: int | None = None) -> Array:
        """Functions from the prior that this fit used."""
        return _from_prior(self.posterior, self.data.encode(X_new), size, self.seed if seed is None else seed)

    @cached_property
    def held_out(self) -> "HeldOut":
        """What the fit would predict for each row, had it not seen that row."""
        from .loo import leave_one_out

        return leave_one_out(self)

    def loo(self) -> Any:
        """Pointwise leave-one-out scores, as `az.compare` takes them."""
        return self.held_out.as_arviz(self)

    def update(self, X_new: Any, y_new: Any) -> "Fit":
        """The fit after more rows, under the same prior and scaling."""
        return fit(self.model, self.data.extended(X_new, y_new), **dataclasses.asdict(self.settings))

    # Output

    def save(self, path: str | Path) -> Path:
        """Write one netCDF file that `zoo.load` and ArviZ open."""
        from zoo.storage.saving import save

        return save(self, path)

    def page(self) -> "Page":
        from zoo.reporting.pages.fit import page

        return page(self)

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": repr(self.given),
            "resolved_model": repr(self.model),
            "target": self.data.target,
            "features": self.data.features,
            "rows": self.posterior.total_rows,
            "data_notes": self.data.notes,
            "sampler": self.sampler,
            "form": self.form,
            "seed": self.seed,
            "diagnosis": self.diagnosis.to_dict(),
            "summary": self.summary().to_dict(orient="index"),
            "log_evidence": self.log_evidence,
            "evidence_kind": self.evidence.kind if self.evidence else None,
            "seconds": self.seconds,
        }

    def __str__(self) -> str:
        from .summary import describe

        return describe(self)


def prior_functions(model: Method | str, X: Any, size: int = 20, seed: int | None = None) -> Array:
    """Functions from the prior, jointly over `X`. What is left out is scaled to X, and to a target of sd 1."""
    X = as_inputs(X)
    posterior = as_method(model).condition(X, np.resize([1.0, -1.0], len(X)))
    return _from_prior(posterior, X, size, seeded(seed))


def _from_prior(posterior: Posterior, X: Array, size: int, seed: int) -> Array:
    drawn = posterior.prior_functions(X, size, np.random.default_rng(seed))
    if drawn is None:
        raise ValueError(f"{type(posterior.model).__name__} has no proper prior on functions to draw from")
    return drawn[0]
