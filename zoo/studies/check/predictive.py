"""The posterior predictive of observed variables: drawn from a model, or read from a trace."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from zoo.diagnostics.diagnosis import listed
from zoo.inference.samplers.density import Density, free_rows, given_free
from zoo.models import Draws, in_chains
from zoo.storage.axes import Axes, labelled_axes
from zoo.storage.traces import Trace, TraceLike, open_tree, read_trace, same_draws, variables

from .quantities import variable_in

if TYPE_CHECKING:
    import pymc as pm

type Predictor = Callable[[Draws, int], Draws]
"""From posterior draws and a seed, new values of some observed variables: one for each draw."""


def predictor(model: "pm.Model", names: Sequence[str]) -> tuple[Predictor, dict[str, Axes]]:
    """What simulates these observed variables, and their axes."""

    def predict(draws: Draws, seed: int) -> Draws:
        return _simulated(model, names, draws, seed)

    density = Density(model, 0)
    try:
        example = predict(density.free_variables(density.centre[None, None]), 0)
    except NotImplementedError as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"the model cannot simulate {listed(names)}, so there is no predictive: {reason}") from None
    return predict, {name: labelled_axes(model, name, x.shape[2:]) for name, x in example.items()}


def _simulated(model: "pm.Model", names: Sequence[str], draws: Draws, seed: int) -> Draws:
    """PyMC's own function is not used: given bare draws, it redraws any variable whose prior depends on `pm.Data`."""
    from pymc.pytensorf import find_rng_nodes
    from pytensor import shared
    from pytensor.graph import graph_inputs
    from pytensor.tensor.random.type import RandomType

    if missing := [variable.name for variable in model.free_RVs if variable.name not in draws]:
        raise ValueError(f"the predictive of {listed(names)} needs every free variable, and there is no {missing[0]}")
    free = [draws[variable.name] for variable in model.free_RVs]
    observed = [model[name] for name in names]
    # `pymc.dims` keeps its random generators in a class that PyMC's own seeding overlooks.
    generators = {x for x in graph_inputs(observed) if isinstance(x.type, RandomType)} - {*find_rng_nodes(observed)}
    seeded = {x: shared(np.random.default_rng(seed)) for x in generators}
    bound = given_free(model, observed, seeded).bound(tuple(x.shape[2:] for x in free))
    values = bound.graph.batched(free_rows(model, draws), *bound.arguments, seed=seed)
    return in_chains(dict(zip(names, values, strict=True)), len(free[0]))


def with_predictive(source: TraceLike, keys: Collection[object]) -> tuple[Trace, list[str]]:
    """A trace with those of its posterior predictive variables that `keys` are about, and their names."""
    if isinstance(source, str | Path):
        trace = read_trace(source)  # which refuses a damaged file in plain words
        if all(variable_in(key, trace.axes) for key in keys):
            return trace, []
        with open_tree(source) as tree:
            return with_predictive(tree, keys)
    trace = read_trace(source)
    if not isinstance(source, xr.DataTree):
        return trace, []
    group, observed = variables(source, "posterior_predictive"), source.children.get("observed_data", xr.DataTree())
    others = [key for key in keys if not variable_in(key, trace.axes)]
    for key in others:
        if not variable_in(key, group) and (name := variable_in(key, list(observed))):
            raise ValueError(
                f"{name} is observed, and the trace has no posterior predictive of it; add one with "
                "pm.sample_posterior_predictive(trace, extend_inferencedata=True)"
            )
    if not (wanted := {name: group[name] for key in others if (name := variable_in(key, group))}):
        return trace, []
    predicted, posterior = read_trace(wanted), variables(source, "posterior").values()
    if not posterior or not same_draws(next(iter(wanted.values())), next(iter(posterior))):
        if len(others) < len(keys):
            raise ValueError("the trace's posterior predictive is of other draws than its posterior; check them apart")
        return predicted, list(wanted)
    sample = dataclasses.replace(trace.sample, draws=trace.sample.draws | predicted.sample.draws)
    return Trace(sample, trace.axes | predicted.axes), list(wanted)
