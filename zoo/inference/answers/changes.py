"""The mean of y at training rows, before and after a change to one of their columns."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from zoo.inference.fitted import Fitted, mean_given
from zoo.models import FAMILIES, Array, Draws, at_rows
from zoo.tables import Encoded

from .joint import JOINT_ROWS, Joint, predictives

PARAMETRIC_ROWS = 4_000  # in one joint draw, of which all the draws are held at once
MEAN_ROWS, MEAN_CELLS = 8_000, 2_000_000  # at a time


class Pair(NamedTuple):
    """The same rows twice, encoded."""

    before: Encoded
    after: Encoded


class Rows:
    """A fit's training rows as the table has them: numbers, days, and positions among a category's levels."""

    def __init__(self, fit: Fitted) -> None:
        data = fit.data
        self.encoding, raw = data.encoding, data.column_values
        self.columns = {column.name: column for column in self.encoding.columns}
        whole = ~np.isnan(raw).any(axis=1)  # rows that were added already encoded have no values on record
        self.values = dict(zip(self.columns, (raw if whole.all() else raw[whole]).T, strict=True))
        self.numbers = data.rows[whole] + 1  # by which a message names a row
        counted = "weights" in data.extras and FAMILIES[fit.model.family_name].weights_count
        self.copies = data.extras["weights"][whole] if counted else np.ones(whole.sum())

    def encoded(self, rows: Array, changed: Mapping[str, Array]) -> Encoded:
        """These rows with other values in some columns. Of their extras only the offset is kept."""
        values, index = at_rows(self.values, rows) | dict(changed), pd.Index(self.numbers[rows])
        offset = {name: x for name, x in self.encoding.extras_of(values, index).items() if name == "offset"}
        return Encoded(self.encoding.design(values, index), offset)


def joint_pairs(fit: Fitted) -> int:
    """How many pairs of rows one joint draw holds."""
    return (PARAMETRIC_ROWS if fit.model.parametric else JOINT_ROWS) // 2


def drawn(fit: Fitted, pairs: Iterable[Pair], size: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """For each pair, `size` joint draws of the mean of y before and after, as draws × rows."""
    for batch, X in _batches(pairs, 2 * joint_pairs(fit)):
        yield from _apart(fit, batch, np.vstack([f for _, f in Joint.over(fit, X).functions(size, rng)]))


def expected(fit: Fitted, pairs: Iterable[Pair], draws: Draws | None) -> Iterator[tuple[Array, Array]]:
    """Like `drawn`, but the function's mean given each of these draws, which needs no joint draw."""
    for batch, X in _batches(pairs, min(MEAN_ROWS, MEAN_CELLS // max(len(fit.data.features), 1))):
        means = [np.where(np.isinf(y.f_scale), np.nan, y.loc) for _, y in predictives(fit, X, draws)]
        yield from _apart(fit, batch, np.hstack(means))


def _batches(pairs: Iterable[Pair], most: int) -> Iterator[tuple[list[Pair], Array]]:
    """Pairs together, with their rows end to end, since a kernel method pays a factorisation for every call."""

    def stacked(batch: list[Pair]) -> tuple[list[Pair], Array]:
        return batch, np.vstack([side.values for pair in batch for side in pair])

    batch, held = list[Pair](), 0
    for pair in pairs:
        size = 2 * len(pair.before.values)
        if batch and held + size > most:
            yield stacked(batch)
            batch, held = [], 0
        batch.append(pair)
        held += size
    if batch:
        yield stacked(batch)


def _apart(fit: Fitted, batch: list[Pair], means: Array) -> Iterator[tuple[Array, Array]]:
    sides = [side for pair in batch for side in pair]
    parts = np.split(means, np.cumsum([len(side.values) for side in sides])[:-1], axis=-1)
    given = [mean_given(fit.model, part, side.extras) for part, side in zip(parts, sides, strict=True)]
    return zip(given[::2], given[1::2], strict=True)
