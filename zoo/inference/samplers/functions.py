"""A sampler of the user's own: it is called on the model, and what it returns is checked against the model."""

import dataclasses
import math
from collections.abc import Mapping

import numpy as np
import xarray as xr

from zoo.models import Array, Draws, Sample
from zoo.storage.axes import positions
from zoo.storage.traces import Trace, is_trace, read_trace, variables

from .choice import SamplerFunction, bound
from .run import Run


def call(run: Run, function: SamplerFunction) -> Sample:
    """The function's draws, in the model's order, with the Deterministics that it left out."""
    run.ready()
    result = bound(function, run.model, run.draws, run.chains, run.seed)()
    trace = _read(result, run.sampler)
    free = [variable.name for variable in run.model.free_RVs]
    if missing := [name for name in free if name not in trace.sample.draws]:
        held = ", ".join(trace.sample.draws) or "none"
        raise ValueError(f"{run.sampler} returned no draws of {', '.join(missing)}; the variables it gave: {held:.200}")
    draws = {name: _in_order(run, trace, name) for name in run.density.axes if name in trace.sample.draws}
    for variable in run.model.free_RVs:
        draws[variable.name] = _as_type(draws[variable.name], variable.dtype, f"{run.sampler}'s {variable.name}")
    if len(draws) < len(run.density.axes):
        draws = run.density.deterministics(draws) | draws
    run.progress(1.0)
    draws = {name: draws[name] for name in run.density.axes}
    if isinstance(result, Sample):
        return dataclasses.replace(result, draws=draws, sampler=run.sampler, seconds=run.seconds)
    gradients = _gradients(result, trace.sample.stats)
    return Sample(draws, run.sampler, trace.sample.stats, seconds=run.seconds, gradients=gradients)


def _read(result: object, sampler: str) -> Trace:
    if isinstance(result, Sample):
        result = result.draws
    if isinstance(result, Mapping) and not isinstance(result, xr.DataTree | xr.Dataset):
        result = {name: x if isinstance(x, xr.DataArray) else np.asarray(x) for name, x in result.items()}
    if not is_trace(result):
        found = "an empty dict" if isinstance(result, dict) else type(result).__name__
        raise ValueError(f"{sampler} must return a trace or a dict of chain × draw × … arrays, not {found}")
    try:
        return read_trace(result)  # type: ignore[arg-type]
    except ValueError as error:
        raise ValueError(f"{sampler} returned a trace of the wrong shape or kind: {error}") from None


def _in_order(run: Run, trace: Trace, name: str) -> Array:
    x, wanted = trace.sample.draws[name], run.density.axes[name]
    if x.shape[:2] != (run.chains, run.draws):
        shape = (run.chains, run.draws, *(len(axis.index) for axis in wanted))
        raise ValueError(
            f"{run.sampler} returned {name} with shape {x.shape}, where {run.chains} chains of {run.draws:,} draws "
            f"have shape {shape}"
        )
    places = positions(trace.axes[name], wanted, f"each draw of {run.sampler}'s {name}")
    return x.reshape(*x.shape[:2], -1)[..., places]


def _as_type(x: Array, dtype: str, what: str) -> Array:
    if not np.isfinite(x).all():
        raise ValueError(f"{what} is not finite: {np.sum(~np.isfinite(x)):,} of its values are NaN or infinite")
    if np.dtype(dtype).kind != "f" and (x != np.round(x)).any():
        raise ValueError(f"{what} is discrete, but its draws are not whole numbers")
    return x.astype(dtype)


def _gradients(result: object, stats: Draws) -> float:
    """The leapfrog steps, if the trace kept those of its warm-up too."""
    warm_up = variables(result, "warmup_sample_stats") if isinstance(result, xr.DataTree) else {}
    if "n_steps" in stats and "n_steps" in warm_up:
        return float(stats["n_steps"].sum() + warm_up["n_steps"].sum())
    return math.nan
