"""Which inputs matter: how far the fitted mean moves when a row takes one column's value from another row.

    importance² = ½ E[(f(x with another row's value) − f(x))²]

For a straight line that is |w|·sd(x). It is the root of the variance in Sobol's total index, so it counts curves and
interactions too, and a rare level counts for as little as it is rare.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import special

from zoo.inference.fitted import Fitted
from zoo.models import Array, Draws, centre_and_scale, count, spaced, thin

from .changes import Pair, Rows, drawn, expected, joint_pairs
from .joint import predictives

MOST_MEASURED, SHORTLIST = 300, 100  # inputs: measuring them all costs their square
DRAWS = 1_000


class Swaps:
    """A sample of the rows, and for each a partner whose values it takes, one column at a time."""

    def __init__(self, fit: Fitted, names: Sequence[str], seed: int) -> None:
        self.fit, self.table, self.rng = fit, Rows(fit), np.random.default_rng(seed)
        self.names = list(names) if len(names) <= MOST_MEASURED else _shortlist(fit, names)
        size = int(np.clip(20_000 // len(self.names), 500, 1_000)) if fit.model.parametric else 200
        # Evenly along the shuffled rows, so that each comes up as nearly as can be in proportion to its copies.
        order = self.rng.permutation(len(self.table.copies))
        ends = np.cumsum(self.table.copies[order])
        self.rows = self.rng.permutation(order[np.searchsorted(ends, (np.arange(size) + 0.5) / size * ends[-1])])
        self.partners = np.roll(self.rows, 1)

    def pairs(self, size: int | None = None) -> Iterator[Pair]:
        rows, partners = self.rows[:size], self.partners[:size]
        before = self.table.encoded(rows, {})
        for name in self.names:
            yield Pair(before, self.table.encoded(rows, {name: self.table.values[name][partners]}))

    def squares(self, draws: Draws | None) -> Array:
        """Half the square of each row's change in the posterior mean, as inputs × rows."""
        dear = not self.fit.model.parametric  # each draw costs a factorisation, and they differ little
        few = thin(draws, max(count(draws) // 8, 8)) if draws and dear else draws
        return np.array([np.square(after - before) / 2 for before, after in expected(self.fit, self.pairs(), few)])


def ranking(fit: Fitted, names: Sequence[str], draws: Draws | None) -> pd.Series:
    """The importance of these columns, the greatest first, without the intervals that take most of the time."""
    swaps = Swaps(fit, names, fit.seed)
    return pd.Series(np.sqrt(swaps.squares(draws).mean(axis=1)), swaps.names).sort_values(
        ascending=False, kind="stable"
    )


def importance(fit: Fitted, level: float, seed: int) -> pd.DataFrame:
    """The arguments and the result are those of `Fit.importance`."""
    if not (names := fit.data.encoding.names):
        raise ValueError("this fit has no inputs")
    swaps = Swaps(fit, names, seed)
    squares = swaps.squares(fit.components)
    size = np.sqrt(squares.mean(axis=1))
    # By the triangle inequality, a draw's importance is within its own distance from the mean of the mean's.
    rows = max(joint_pairs(fit) // len(swaps.names), joint_pairs(fit) // 10)
    doubt = [*_distances(drawn(fit, swaps.pairs(rows), DRAWS, swaps.rng), level)]
    sampling = squares.std(axis=1) / np.sqrt(squares.shape[1]) / np.where(size > 0, 2 * size, 1)
    margin = np.hypot(doubt, special.ndtri((1 + level) / 2) * sampling)
    table = pd.DataFrame({"importance": size, "lower": (size - margin).clip(0), "upper": size + margin}, swaps.names)
    return table.reindex(pd.Index(names, name="input")).sort_values("importance", ascending=False, kind="stable")


def _distances(pairs: Iterable[tuple[Array, Array]], level: float) -> Iterator[float]:
    """For each column, how far from their mean this share of the draws' changes lie."""
    for before, after in pairs:
        change = after - before
        yield float(np.quantile(np.sqrt(np.square(change - change.mean(axis=0)).mean(axis=1) / 2), level))


def _shortlist(fit: Fitted, names: Sequence[str]) -> list[str]:
    """The columns whose terms go most with the fitted mean."""
    X = fit.data.X[spaced(len(fit.data), 1_000)]
    f = np.concatenate([y.mean() for _, y in predictives(fit, X, fit.components)])
    centre, scale = centre_and_scale(X)
    sources, wanted = fit.data.encoding.sources, set(names)
    order = np.argsort(-np.abs((f - f.mean()) @ (X - centre) / scale), kind="stable")
    return list(dict.fromkeys(name for d in order for name in sources[d] if name in wanted))[:SHORTLIST]
