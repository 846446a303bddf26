"""Grids along one input at a time, as the user knows it: dates as dates, and a category as its levels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.models import Array, Mixture
from zoo.tables import Data

LEVEL = 0.9
ENDS = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
MOST_LEVELS = 12


@dataclass(frozen=True, eq=False)
class Sweep:
    """One input's values `x`, and encoded rows `X` that have them, with every other input at its median or mode."""

    name: str
    x: Array
    X: Array
    levels: bool  # the values are separate, and not points on a line


def continuous(values: pd.Series) -> bool:
    return values.dtype.kind in "iufM"


def sweeps(data: Data, inputs: pd.DataFrame, names: Sequence[str], share: Array) -> list[Sweep]:
    """`share` places the points: 0 at an input's least value, and 1 at its greatest."""
    levels = {n: not continuous(inputs[n]) or (inputs.shape[1] > 1 and inputs[n].nunique() <= 2) for n in names}
    grids = {name: _grid(inputs[name], None if levels[name] else share) for name in names}
    ends = np.cumsum([len(x) for x in grids.values()])
    places = {name: slice(end - len(x), end) for (name, x), end in zip(grids.items(), ends, strict=True)}
    columns = {}
    for name in inputs.columns:
        values = inputs[name]
        typical = values.sort_values().iloc[len(values) // 2] if continuous(values) else values.mode()[0]
        columns[name] = pd.Series([typical]).to_numpy().repeat(ends[-1])
        if name in grids:
            columns[name] = columns[name].astype(grids[name].dtype)
            columns[name][places[name]] = grids[name]
    try:
        X = data.encode(pd.DataFrame(columns))
    except ValueError:
        inside = share[(share >= 0) & (share <= 1)]
        if len(inside) == len(share):
            raise
        return sweeps(data, inputs, names, inside)  # a term such as log(x) has no value beyond the data
    return [Sweep(name, x, X[places[name]], levels[name]) for name, x in grids.items()]


def _grid(values: pd.Series, share: Array | None) -> Array:
    if share is None:
        return values.value_counts().index[:MOST_LEVELS].sort_values().to_numpy()
    return (values.min() + (values.max() - values.min()) * pd.Series(share)).to_numpy()


def uneven(start: float, stop: float, points: int) -> Array:
    """Steps of unequal size, so that a period shorter than a step cannot pass for a long one."""
    jitter = np.pad(np.random.default_rng(0).uniform(-0.4, 0.4, points - 2), 1)
    return start + (stop - start) * (np.arange(points) + jitter) / (points - 1)


def function_band(mixture: Mixture) -> Array:
    """Three rows: the function's mean, and the ends of its central interval, without the noise."""
    if np.all(mixture.f_scale):
        function = Mixture(mixture.loc, mixture.f_scale, df=mixture.df, weight=mixture.weight)
        return np.array([mixture.mean(), *map(function.ppf, ENDS)])
    weights = None if mixture.weight is None else np.broadcast_to(mixture.weight, mixture.loc.shape)
    return np.array([mixture.mean(), *np.quantile(mixture.loc, ENDS, axis=0, weights=weights, method="inverted_cdf")])


def split(columns: Array, grids: Sequence[Sweep]) -> list[Array]:
    """Each grid's share of what was computed for all at once, since a kernel method pays for every call."""
    return np.split(columns, np.cumsum([len(grid.x) for grid in grids])[:-1], axis=-1)


def turns(curve: Array) -> int:
    """How often a curve changes direction, rounding error aside."""
    steps = np.diff(curve)
    return int(np.count_nonzero(np.diff(np.sign(steps[np.abs(steps) > 1e-6 * np.ptp(curve)]))))
