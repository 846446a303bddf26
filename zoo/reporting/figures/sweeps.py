"""Grids along one or two inputs, as the user knows them: dates as dates, and a category as its levels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.diagnostics.diagnosis import listed
from zoo.models import Array, Mixture
from zoo.reporting.words import rounded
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


class Sweeper:
    """Makes rows in which some inputs vary, and the rest are typical of a sample of the data.

    It works on the inputs as a table holds them: numbers, days, and positions among a category's levels.
    """

    def __init__(self, data: Data, rows: Array) -> None:
        self.encoding, raw = data.encoding, data.column_values[rows]
        self.values = dict(zip(self.encoding.names, raw.T, strict=False))
        medians = np.sort(raw, axis=0)[len(raw) // 2]
        self.typical = {
            column.name: _commonest(self.values[column.name])[0] if column.levels else median
            for column, median in zip(self.encoding.inputs, medians, strict=False)
        }
        sources = zip(self.encoding.sources, self.encoding.kinds, strict=True)
        used = {name for names, kind in sources if kind != "group" for name in names}
        # A column that only labels groups is no input to draw along.
        self.columns = {column.name: column for column in self.encoding.inputs if column.name in used}

    def shown(self, name: str, values: Array | None = None) -> Array:
        """An input's values, or else those of the sample, as the user knows them. Times with a zone are in UTC."""
        shown = self.columns[name].shown(self.values[name] if values is None else values)
        return np.asarray(shown.tz_localize(None) if isinstance(shown, pd.DatetimeIndex) else shown)

    def encoded(self, changed: Mapping[str, Array]) -> Array:
        """X, at these values of some inputs. Every row is of a grouping's first level."""
        size = len(next(iter(changed.values())))
        values = {name: np.full(size, value) for name, value in self.typical.items()} | dict(changed)
        X = self.encoding.design(values, pd.RangeIndex(size))
        X[:, [grouping.column for grouping in self.encoding.groupings]] = 0
        return X

    def line(self, name: str, share: Array) -> Array:
        """`share` places the points: 0 at the input's least value, and 1 at its greatest."""
        return self.values[name].min() + np.ptp(self.values[name]) * share

    def has_levels(self, name: str) -> bool:
        return bool(self.columns[name].levels) or (len(self.columns) > 1 and len(np.unique(self.values[name])) <= 2)

    def grid(self, name: str, share: Array) -> Array:
        """An input's commonest levels if it has levels, or else points on its `line`."""
        return np.sort(_commonest(self.values[name])) if self.has_levels(name) else self.line(name, share)

    def spread(self, name: str, most_levels: int) -> tuple[Array, Array]:
        """A few values that stand for all of an input's, and the share of the rows that each stands for."""
        values = self.values[name]
        if self.has_levels(name):
            values = values[np.isin(values, _commonest(values)[:most_levels])]
        elif len(np.unique(deciles := np.quantile(values, [0.1, 0.3, 0.5, 0.7, 0.9], method="nearest"))) > 1:
            values = deciles
        else:  # nearly all the rows have one value
            values = np.array([values.min(), *deciles, values.max()])
        distinct, counts = np.unique(values, return_counts=True)
        return distinct, counts / counts.sum()

    def crossed(self, lines: Mapping[str, Array]) -> Array:
        """X at every pair of these values of two inputs, with the first changing fastest."""
        return self.encoded({name: x.ravel() for name, x in zip(lines, np.meshgrid(*lines.values()), strict=True)})

    def levels_left_out(self, names: Iterable[str], most: int = MOST_LEVELS) -> str:
        """A sentence on those of these inputs that have more levels than are drawn; often empty."""
        cut = sorted(name for name in names if len(self.columns[name].levels) > most)
        return f" Only the commonest levels of {listed(cut)} are drawn." if cut else ""

    def sweeps(self, names: Sequence[str], share: Array) -> list[Sweep]:
        grids = {name: self.grid(name, share) for name in names}
        which = np.repeat(np.arange(len(grids)), [len(x) for x in grids.values()])
        every = np.concatenate(list(grids.values()))
        try:
            X = self.encoded({name: np.where(which == k, every, self.typical[name]) for k, name in enumerate(grids)})
        except ValueError:
            inside = share[(share >= 0) & (share <= 1)]
            if len(inside) == len(share):
                raise
            return self.sweeps(names, inside)  # a term such as log(x) has no value beyond the data
        return [
            Sweep(name, self.shown(name, x), X[which == k], self.has_levels(name))
            for k, (name, x) in enumerate(grids.items())
        ]


def _commonest(values: Array) -> Array:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")[:MOST_LEVELS]]


def value_names(values: Array) -> list[str]:
    """Values that `Sweeper.shown` gave, as text. Numbers have enough digits to be told apart."""
    if values.dtype.kind == "f":
        spread = 2 * np.diff(np.unique(values)).min(initial=np.inf)
        return [rounded(x, spread) if (values % 1).any() else f"{x:z.15g}".replace("-", "−") for x in values]
    if values.dtype.kind == "M":
        times = pd.DatetimeIndex(values)
        return list(times.strftime("%Y-%m-%d" if (times.max() - times.min()).days > 30 else "%Y-%m-%d %H:%M"))
    return [*map(str, values)]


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
