"""A user's own draws and formula, in whatever form they come, as the arrays that the engine compares."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

from zoo.models import Array, Draws, Labels, Marginal, Sample, suggestion

from .agreement import MAX_QUANTITIES, REFERENCE_DRAWS, Reference

type Shapes = Mapping[str, tuple[int, ...]]

EXPECTED = "a frozen scipy.stats distribution, such as stats.norm(0, 1)"


def is_trace(given: Any) -> bool:
    arrays = isinstance(given, Mapping) and all(isinstance(x, np.ndarray) for x in given.values())
    return isinstance(given, xr.DataTree | xr.Dataset | str | Path) or (arrays and len(given) > 0)


def read_trace(trace: Any) -> tuple[Sample, Labels]:
    """A trace, the file that holds one, or a dict of chain × draw × … arrays."""
    if isinstance(trace, str | Path):
        try:
            trace = xr.load_datatree(trace)
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot read a trace from {trace}: {error}") from None
    statistics = {}
    if isinstance(trace, xr.DataTree):
        if "sample_stats" in trace.children and "diverging" in trace["sample_stats"]:
            statistics["diverging"] = np.asarray(trace["sample_stats"]["diverging"])
        trace = trace.children.get("posterior", trace).to_dataset()
    labels = {}
    if isinstance(trace, xr.Dataset):
        if not {"chain", "draw"} <= set(trace.dims):
            raise ValueError("the trace has no posterior with the dimensions chain and draw")
        variables = {str(k): x.transpose("chain", "draw", ...) for k, x in trace.items() if "draw" in x.dims}
        labels = {k: (str(x.dims[2]), [*map(str, x[x.dims[2]].values)]) for k, x in variables.items() if x.ndim == 3}
        trace = {name: x.values for name, x in variables.items()}
    draws = {name: np.atleast_2d(x) for name, x in trace.items() if not name.endswith("__")}
    if len({x.shape[:2] for x in draws.values()}) != 1:
        raise ValueError("a trace's arrays must all be chain × draw × …, with the same chains and draws")
    return Sample(draws, "given", statistics), labels


def trace_reference(trace: Any, shapes: Shapes) -> Reference:
    """Reference draws, for the variables that the subject has too."""
    draws = read_trace(trace)[0].draws
    if not draws.keys() & shapes.keys():
        raise ValueError(f"the reference has {', '.join(draws)}, and none is among {', '.join(shapes)}")
    return Reference({name: x for name, x in draws.items() if name in shapes}, independent=False)


def formula_reference(formula: Any, shapes: Shapes, rng: np.random.Generator) -> Reference:
    """`formula` maps a name, or a tuple of names, to its distribution. Only a multivariate one claims correlations."""
    if not isinstance(formula, Mapping) or not formula:
        raise ValueError(f"the reference must be a trace, or a dict that gives each variable {EXPECTED}")
    groups = [key if isinstance(key, tuple) else (key,) for key in formula]
    names = [name for group in groups for name in group]
    for name in names:
        if name not in shapes:
            raise ValueError(f"there is no variable {name!r}; {suggestion(str(name), list(shapes))}")
        if names.count(name) > 1:
            raise ValueError(f"the reference gives {name} two distributions")
    sizes = {name: int(np.prod(shapes[name])) for name in names}
    if not 0 < sum(sizes.values()) <= MAX_QUANTITIES:
        raise ValueError(f"between 1 and {MAX_QUANTITIES:,} quantities can be compared, not {sum(sizes.values()):,}")
    size = int(np.clip(2_000_000 // sum(sizes.values()), REFERENCE_DRAWS, 50_000))
    draws: Draws = {}
    marginals: dict[str, Marginal] = {}
    joint = []
    for group, distribution in zip(groups, formula.values(), strict=True):
        shape = shapes[group[0]] if len(group) == 1 else (sum(sizes[name] for name in group),)
        values = _draw(", ".join(group), distribution, shape, size, rng).reshape(size, -1)
        parts = np.split(values, np.cumsum([sizes[name] for name in group])[:-1], axis=1)
        draws |= {name: part.reshape(1, size, *shapes[name]) for name, part in zip(group, parts, strict=True)}
        if len(group) == 1 and (marginal := _marginal(distribution)) is not None:
            marginals[group[0]] = marginal
        if not hasattr(distribution, "ppf") and not isinstance(distribution, list):
            joint.append(group)
    return Reference(draws, marginals, joint=joint)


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
    if hasattr(distribution, "ppf"):
        return distribution
    if isinstance(distribution, type(stats.multivariate_normal())):
        sd = np.sqrt(np.diag(distribution.cov))
        return stats.norm(distribution.mean, sd) if sd.all() else None
    if isinstance(distribution, type(stats.multivariate_t())):
        return stats.t(distribution.df, distribution.loc, np.sqrt(np.diag(distribution.shape)))
    return None
