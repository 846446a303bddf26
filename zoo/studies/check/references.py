"""A user's formula or reference draws, in whatever form they come, as the arrays that `agree` compares."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from zoo.models import Array, Draws, Marginal, suggestion
from zoo.storage.axes import Axes, axes_of, positions, shape_of
from zoo.storage.traces import Trace

from .agreement import MAX_QUANTITIES, REFERENCE_DRAWS, Reference

EXPECTED = "a frozen scipy.stats distribution, such as stats.norm(0, 1)"
LABELLED = (xr.DataArray, pd.Series, pd.DataFrame)


def trace_reference(trace: Trace, axes: Mapping[str, Axes]) -> Reference:
    """Reference draws of the variables that the subject has too, with their elements in the order of its `axes`."""
    shared = [name for name in trace.axes if name in axes]
    if not shared:
        raise ValueError(f"the reference has {', '.join(trace.axes)}, and none is among {', '.join(axes)}")
    draws = {}
    for name in shared:
        x, places = trace.sample.draws[name], positions(trace.axes[name], axes[name], f"the reference for {name}")
        draws[name] = x.reshape(*x.shape[:2], -1)[..., places]
    return Reference(draws, independent=False)


def formula_reference(formula: object, axes: Mapping[str, Axes], rng: np.random.Generator) -> Reference:
    """Draws from a formula, for a subject whose variables have these `axes`.

    `formula` maps a name, or a tuple of names, to its distribution. A multivariate family or a tuple of names claims
    a joint distribution. Anything else claims only marginals, which says nothing of how they depend on each other.
    """
    if not isinstance(formula, Mapping) or not formula:
        raise ValueError(f"the reference must be a trace, a pm.Model, or a dict that gives each variable {EXPECTED}")
    groups = [key if isinstance(key, tuple) else (key,) for key in formula]
    names = [name for group in groups for name in group]
    for name in names:
        if name not in axes:
            raise ValueError(f"there is no variable {name!r}; {suggestion(str(name), list(axes))}")
        if names.count(name) > 1:
            raise ValueError(f"the reference gives {name} two distributions")
    shapes = {name: shape_of(axes[name]) for name in names}
    total = sum(map(math.prod, shapes.values()))
    if not 0 < total <= MAX_QUANTITIES:
        raise ValueError(f"between 1 and {MAX_QUANTITIES:,} quantities can be compared, not {total:,}")
    size = int(np.clip(2_000_000 // total, REFERENCE_DRAWS, 50_000))

    draws: Draws = {}
    marginals: dict[str, Marginal] = {}
    joint = []
    for group, (key, given) in zip(groups, formula.items(), strict=True):
        if isinstance(key, tuple) or (hasattr(given, "rvs") and not hasattr(given, "ppf")):
            joint.append(group)
        if len(group) == 1:
            singles = {group[0]: given}
        elif isinstance(given, list) and len(given) == len(group):
            singles = dict(zip(group, given, strict=True))
        else:
            draws |= _shared({name: shapes[name] for name in group}, given, size, rng)
            continue
        for name, each in singles.items():
            distribution = _in_order(name, each, axes[name])
            draws[name] = _draw(name, distribution, shapes[name], size, rng).reshape(1, size, *shapes[name])
            if (marginal := _marginal(distribution)) is not None:
                marginals[name] = marginal
    return Reference(draws, marginals, joint=joint)


def _shared(shapes: Mapping[str, tuple[int, ...]], distribution: Any, size: int, rng: np.random.Generator) -> Draws:
    """Draws of several variables from one distribution over all their elements, laid end to end."""
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()]).tolist()
    values = _draw(", ".join(shapes), distribution, (ends[-1],), size, rng).reshape(size, -1)
    parts = np.split(values, ends[:-1], axis=1)
    return {name: part.reshape(1, size, *shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


def _in_order(name: str, distribution: Any, axes: Axes) -> Any:
    """The same distribution, with whatever in it has labels put in the order of the variable's own."""
    what = f"the reference for {name}"
    if isinstance(distribution, Mapping | pd.Series):  # a family for each label
        families = pd.Series(distribution)
        return list(families.to_numpy()[positions(axes_of(families), axes, what)])
    parameters = [*distribution.args, *distribution.kwds.values()] if hasattr(distribution, "kwds") else []
    if not any(isinstance(parameter, LABELLED) for parameter in parameters):
        return distribution

    def ordered(parameter: Any) -> Any:
        nonlocal axes
        if not isinstance(parameter, LABELLED) or not 0 < parameter.ndim <= len(axes):
            return parameter
        # One with fewer axes is broadcast: by their names if the variable has them, and otherwise as NumPy does.
        own = axes_of(parameter)
        along = [k for k, axis in enumerate(axes) if axis.name and axis.name in {each.name for each in own}]
        if len(along) != len(own):
            along = list(range(len(axes) - len(own), len(axes)))
        values = np.ravel(parameter)[positions(own, tuple(axes[k] for k in along), what)]
        values = np.expand_dims(values, tuple(k for k in range(len(axes)) if k not in along))
        if len(own) == len(axes) and not any(axis.labelled or axis.name for axis in axes):
            axes = own  # the draws have no labels, but the other parameters must still follow this one's
        return np.broadcast_to(values, shape_of(axes))

    arguments = [ordered(parameter) for parameter in distribution.args]
    return distribution.dist(*arguments, **{key: ordered(parameter) for key, parameter in distribution.kwds.items()})


def _draw(name: str, distribution: Any, shape: tuple[int, ...], size: int, rng: np.random.Generator) -> Array:
    if isinstance(distribution, list) and (len(distribution),) == shape:
        return np.column_stack([_draw(name, each, (), size, rng) for each in distribution])
    if not hasattr(distribution, "rvs"):
        raise ValueError(f"the reference for {name} must be {EXPECTED}, not {distribution!r:.60}")
    try:
        own = np.shape(distribution.rvs(random_state=rng))
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot draw from the reference for {name}, which must be {EXPECTED}: {error}") from None
    if np.prod(own) == np.prod(shape):
        return distribution.rvs(size=(size, *own) if hasattr(distribution, "ppf") else size, random_state=rng)
    if not own and hasattr(distribution, "ppf"):  # the same for every element
        return distribution.rvs(size=(size, *shape), random_state=rng)
    raise ValueError(f"{name} has shape {shape}, but its reference has {own}")


def _marginal(distribution: Any) -> Marginal | None:
    """Each element's exact distribution, where it is known."""
    if hasattr(distribution, "ppf"):
        return distribution
    if isinstance(distribution, type(stats.multivariate_normal())):
        sd = np.sqrt(np.diag(distribution.cov))
        return stats.norm(distribution.mean, sd) if sd.all() else None
    if isinstance(distribution, type(stats.multivariate_t())):
        return stats.t(distribution.df, distribution.loc, np.sqrt(np.diag(distribution.shape)))
    return None
