"""Which inputs matter: how far the fitted mean moves when a row takes one column's value from another row.

    importance² = ½ E[(f(x with another row's value) − f(x))²]

For a straight line that is |w|·sd(x). It is the root of the variance in Sobol's total index, so it counts curves and
interactions too, and a rare level counts for as little as it is rare.

Each change counts only for what stands out from its own posterior variance. Otherwise the list would be led by columns
that the data cannot tell apart, such as two that both say "no garage", whose weights are as large as the prior allows.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from zoo.inference.fitted import Fitted
from zoo.models import Array, at_rows, centre_and_scale, spaced, thin
from zoo.tables import Encoded

from .changes import Pair, Rows, drawn, expected, joint_pairs
from .joint import predictives

MOST_MEASURED, SHORTLIST = 300, 100  # inputs: measuring them all costs their square
POOL = 20_000  # pairs of rows, from which each column's sample is taken
DRAWS = 1_000
ENCODED_ROWS = 1_000  # at a time
MOST_CELLS = 30_000_000  # of all the changed rows together, which on a very wide table are then fewer

type Means = Callable[[Iterable[Pair]], Iterator[tuple[Array, Array]]]


class Swap(NamedTuple):
    """Rows, the values that they take in one column, and weights under which a sum is an average over all pairs."""

    rows: Array
    values: Array
    weights: Array


class Swaps:
    """A sample of swaps for each column."""

    def __init__(self, fit: Fitted, names: Sequence[str], seed: int) -> None:
        self.fit, self.table, self.rng = fit, Rows(fit), np.random.default_rng(seed)
        self.names = list(names) if len(names) <= MOST_MEASURED else _shortlist(fit, names)
        self.rows = self._in_proportion(self.table.copies, POOL)
        self.partners = self.rng.permutation(self.rows)

    def _in_proportion(self, shares: Array, size: int) -> Array:
        """Positions, each as nearly as can be in proportion to its share."""
        order = self.rng.permutation(len(shares))
        ends = np.cumsum(shares[order])
        return order[np.searchsorted(ends, (np.arange(size) + 0.5) / size * ends[-1])]

    def _swap(self, name: str, size: int) -> Swap:
        """Swaps that may be large come up more often and weigh less, or luck with one odd row would decide the rank."""
        x = self.table.values[name]
        own, other = x[self.rows], x[self.partners]
        if self.table.columns[name].levels:
            counts = np.bincount(own.astype(int))
            boldness = 1 / counts[own.astype(int)] + 1 / counts[other.astype(int)]
        else:
            boldness = np.square(own - other)
        if not (differ := own != other).any():
            return Swap(self.rows[:1], own[:1], np.zeros(1))
        share = differ * (1 + boldness / boldness[differ].mean())
        chosen = self._in_proportion(share, size)
        return Swap(self.rows[chosen], other[chosen], share.mean() / share[chosen] / size)

    def _pairs(self, swaps: dict[str, Swap]) -> Iterator[Pair]:
        """Several columns' swaps are encoded together, since each call has a cost for every column of the table."""
        rows = np.concatenate([swap.rows for swap in swaps.values()])
        owner = np.repeat(np.arange(len(swaps)), [len(swap.rows) for swap in swaps.values()])
        changed = {name: self.table.values[name][rows] for name in swaps}
        for k, (name, swap) in enumerate(swaps.items()):
            changed[name][owner == k] = swap.values
        sides = self.table.encoded(rows, {}), self.table.encoded(rows, changed)
        for k in range(len(swaps)):
            yield Pair(*(Encoded(side.values[owner == k], at_rows(side.extras, owner == k)) for side in sides))

    def changes(self, size: int, means: Means) -> Iterator[tuple[Array, Array]]:
        """For each column, the change in each of `size` rows (draws × rows), and half of each row's weight."""
        swaps = {name: self._swap(name, size) for name in self.names}
        groups = batched(swaps.items(), max(ENCODED_ROWS // size, 1))
        pairs = (pair for group in groups for pair in self._pairs(dict(group)))
        for swap, (before, after) in zip(swaps.values(), means(pairs), strict=True):
            yield after - before, swap.weights / 2

    def sizes(self, most_draws: int) -> pd.DataFrame:
        """For each column: its importance; that of the posterior mean as it is; and the error of sampling the rows."""
        fit, found = self.fit, []
        size = int(np.clip(20_000 // len(self.names), 250, 1_000)) if fit.model.parametric else 200
        size = min(size, max(MOST_CELLS // (2 * len(self.names) * fit.data.X.shape[1]), 20))
        # Each of a process's draws costs a factorisation, and they differ little.
        draws = thin(fit.sample.flat, most_draws if fit.model.parametric else max(most_draws // 32, 8)) or None
        for change, weights in self.changes(size, lambda pairs: expected(fit, pairs, draws)):
            square, doubt = np.square(change.mean(axis=0)), change.var(axis=0)
            plain = np.sqrt(square @ weights)
            error = np.std(square * weights) * np.sqrt(len(weights)) / (2 * plain or 1)
            found.append((np.sqrt(np.fmax(square - doubt, 0) @ weights), plain, error))
        return pd.DataFrame(found, self.names, ["importance", "plain", "error"])


def ranking(fit: Fitted, names: Sequence[str]) -> pd.Series:
    """The importance of these columns, the greatest first: from fewer draws, and without the intervals."""
    return Swaps(fit, names, fit.seed).sizes(DRAWS // 10)["importance"].sort_values(ascending=False, kind="stable")


def importance(fit: Fitted, level: float, seed: int) -> pd.DataFrame:
    """The arguments and the result are those of `Fit.importance`."""
    if not (names := fit.data.encoding.names):
        raise ValueError("this fit has no inputs")
    swaps = Swaps(fit, names, seed)
    table, size = swaps.sizes(DRAWS // 2), max(joint_pairs(fit) // len(swaps.names), joint_pairs(fit) // 10)
    # By the triangle inequality, a draw's importance differs from the mean's by no more than its distance from it.
    distances = [
        np.quantile(np.sqrt(np.square(change - change.mean(axis=0)) @ weights), level)
        for change, weights in swaps.changes(size, lambda pairs: drawn(fit, pairs, DRAWS, swaps.rng))
    ]
    plain, margin = table.pop("plain"), np.hypot(distances, special.ndtri((1 + level) / 2) * table.pop("error"))
    table = table.assign(lower=(plain - margin).clip(0, table["importance"]), upper=plain + margin)
    return table.reindex(pd.Index(names, name="input")).sort_values("importance", ascending=False, kind="stable")


def _shortlist(fit: Fitted, names: Sequence[str]) -> list[str]:
    """The columns whose terms go most with the fitted mean."""
    X = fit.data.X[spaced(len(fit.data), 1_000)]
    f = np.concatenate([y.mean() for _, y in predictives(fit, X, fit.components)])
    centre, scale = centre_and_scale(X)
    sources, wanted = fit.data.encoding.sources, set(names)
    order = np.argsort(-np.abs((f - f.mean()) @ (X - centre) / scale), kind="stable")
    return list(dict.fromkeys(name for d in order for name in sources[d] if name in wanted))[:SHORTLIST]
