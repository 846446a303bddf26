"""Simulation-based calibration (Talts et al., 2018), with the likelihood among the ranked (Modrák et al., 2023).

If a truth comes from the prior and data from that truth, the truth is one more draw from the posterior of those data.
So its rank among right posterior draws is uniform. No closed form is needed.
"""

import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from zoo.diagnostics.convergence import element_names
from zoo.diagnostics.diagnosis import listed
from zoo.inference.fitted import conditioned
from zoo.inference.routes import Route, Settings
from zoo.inference.samplers import SamplerLike, unsuited
from zoo.models import Draws, Method, Model, as_method, at_rows, chunks, name_of, require, require_count, spaced
from zoo.runtime import jobs, pace
from zoo.runtime.progress import task
from zoo.studies.check.agreement import MAX_QUANTITIES
from zoo.studies.check.standards import is_model
from zoo.studies.problems import Problem
from zoo.tables import Data

from .result import Calibration
from .simulation import LEVELS, simulate
from .subjects import LIKELIHOOD, MethodSubject, ModelSubject, Subject

MAX_SIMULATIONS = 20_000
MAX_TARGETS = 50_000_000  # simulations × rows
BATCH = 10
SIMULATIONS, ROWS, CHAINS, DRAWS = 200, 200, 2, 250  # by default; the draws are each chain's


def calibrate(
    model: "Method | str | Model | Problem",
    data: Data | None = None,
    *,
    seed: int | None = None,
    sampler: SamplerLike = "auto",
    form: str = "auto",
    simulations: int = SIMULATIONS,
    draws: int | None = None,
    chains: int = CHAINS,
    rows: int = ROWS,
    scheduler: jobs.Scheduler | None = None,
    resume: str | Path | None = None,
) -> Calibration:
    """Test whether a sampler recovers truths that were drawn from the model's prior.

    Args:
        model: A zoo method, or a `pm.Model` with a proper prior, whose observed values are replaced by simulated ones.
        data: For a method. They fix its prior's scales, once, and lend at most `rows` of their inputs.
        sampler, form: As in `fit`. A PyMC model has only the form in which it is written, and "auto" is "nuts".
        simulations, draws, chains: How many data sets are fitted, and by how many chains of what length.
        scheduler, resume: A Dask cluster to run the simulations on, and a folder that keeps those that are finished.

    Example:
        >>> zoo.calibrate(model, sampler=zoo.Sampler("nuts", target_accept=0.95)).verdict
    """
    start, length = time.perf_counter(), DRAWS if draws is None else draws
    settings = Settings(jobs.study_seed(seed, resume), sampler, form, length, chains)
    require_count("simulations", simulations, 1, MAX_SIMULATIONS)
    require(chains * length >= LEVELS, "draws", draws, f"at least {LEVELS} over all chains")
    rng = np.random.default_rng(settings.seed)
    model = model.model if isinstance(model, Problem) else model
    given = None if is_model(model) else as_method(model)
    expected = 0.0
    if given and isinstance(data, Data):
        require_count("rows", rows, 1, MAX_TARGETS // simulations)
        expected = pace.here(expected_seconds(given, data, simulations, rows, chains, draws), simulations)
    title = f"Calibrating {name_of(given) if given else 'the model'}"
    with task(title, expected) as progress, threadpool_limits(1, "blas"):
        subject: Subject
        if given is None:
            subject = _model_subject(model, data, settings, simulations)
        else:
            subject = _method_subject(given, data, settings, rows, rng)
        truths, observed = subject.from_prior(simulations, int(rng.integers(2**31)))
        names = _names(subject, settings, truths)
        ranked = np.union1d(spaced(len(names), MAX_QUANTITIES - 1), [names.index(LIKELIHOOD)])
        seeds = rng.integers(2**31, size=simulations)
        batches = [
            (subject, settings, at_rows(truths, some), at_rows(observed, some), seeds[some], ranked)
            for some in chunks(simulations, 1, BATCH)
        ]
        done = jobs.run(simulate, batches, scheduler=scheduler, resume=resume, progress=progress)
    outcomes = tuple(outcome for batch in done for outcome in batch)
    if all(outcome.ranks is None for outcome in outcomes):
        raise ValueError(f"no simulated data could be fitted: {outcomes[0].error}")
    subsets = [f"{len(ranked):,} of the {len(names):,} quantities"] if len(ranked) < len(names) else []
    if isinstance(subject, MethodSubject) and data is not None and len(subject.data) < len(data):
        subsets.append(f"a subset of {len(subject.data):,} rows")
    scope = f"checked on {listed(subsets)}" if subsets else ""
    kept = tuple(names[k] for k in ranked)
    resolved = subject.method if isinstance(subject, MethodSubject) else None
    return Calibration(
        given or model, resolved, data, kept, outcomes, scope, settings.seed, time.perf_counter() - start
    )


def expected_seconds(
    model: Method,
    data: Data,
    simulations: int = SIMULATIONS,
    rows: int = ROWS,
    chains: int = CHAINS,
    draws: int | None = None,
    **others: object,
) -> float:
    """Of a calibration with these arguments: a fit to each simulation, unless the model is refused."""
    each = model.expected_seconds(min(len(data), rows), len(data.features), chains * (draws or DRAWS))
    return 1 + simulations * each * model.proper


def _method_subject(
    given: Method, data: Data | None, settings: Settings, rows: int, rng: np.random.Generator
) -> MethodSubject:
    if not isinstance(data, Data):
        raise ValueError(f"data must be zoo.Data(X, y) or zoo.read(file, target), not {type(data)}")
    if not given.proper:
        why = "its prior is improper or its likelihood is no distribution of the data, so no data can be simulated"
        raise ValueError(f"{name_of(given)} cannot be calibrated: {why}; use `validate`")
    resolved = conditioned(given, data)[2].model
    part = data.take(np.sort(rng.choice(len(data), rows, replace=False))) if len(data) > rows else data
    # This refuses a sampler that it lacks.
    Route(resolved.condition(part.X, part.y, **part.extras), settings.sampler, settings.form)
    return MethodSubject(resolved, part)


def _model_subject(model: Model, data: Data | None, settings: Settings, simulations: int) -> ModelSubject:
    require(data is None, "data", type(data), "left out for a PyMC model, which holds its own")
    require(settings.form in ("auto", "textbook"), "form", settings.form, "left out for a PyMC model")
    require(settings.sampler != "exact", "sampler", settings.sampler, "one that samples a PyMC model, such as nuts")
    subject = ModelSubject.of(model)
    if why := unsuited(model, subject.sampler(settings)):
        raise ValueError(why)
    size = sum(x.size for x in subject.observed.values())
    require_count("simulations", simulations, 1, max(MAX_TARGETS // max(size, 1), 1))
    return subject


def _names(subject: Subject, settings: Settings, truths: Draws) -> list[str]:
    """Of every quantity, in the order in which they are ranked."""
    with np.errstate(all="ignore"):
        example = subject.cases(settings)(subject.observed).quantities(at_rows(truths, slice(1)))
    labels = subject.labels
    return [element for name in sorted(example) for element in element_names(name, example[name].shape[1:], labels)]
