"""Rows that are totals or subtotals, known by their numbers and in no language.

Numbers can add up by chance, as 1, 2 and 3 do. So a match is weighed by how unlikely it is, in powers of ten, and a row
needs more of that evidence the more it looks like any other row.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from zoo.models import Array

from .dialect import NO_NUMBER, SAMPLE, Dialect, sampled
from .layout import as_rows, is_value
from .numerals import as_numbers, unit_of

LONGEST = 2_000  # rows under one subtotal
WIDEST = 200  # columns looked at
# The evidence that a row needs if it has a word that its column cannot hold, a label or gap of its own, or neither.
WITH_WORD, WITH_LABEL, UNMARKED = 1, 3, 6
STRAY = 5  # and how much more if subtotals stop short of the table's end


@np.errstate(all="ignore")  # an infinite value is refused later, if its column is used
def totals(table: pd.DataFrame, dialect: Dialect, levels: Mapping[int, Collection[str]]) -> list[int]:
    """The positions of the totals. `levels` has, by column, any categories that a model was fitted on."""
    parsed = (_numbers(cells, dialect) for _, cells in table.iloc[:, :WIDEST].items())
    columns = [column for column in parsed if column is not None]
    if not columns or len(table) < 4:
        return []
    steps, gaps = np.array([_precision(column) for column in columns]).T
    found: list[int] = []
    # Subtotals stand below their rows or above them, perhaps with a grand total at the other end.
    everything = range(len(table))
    for rows in (everything, everything[1:], everything[::-1], everything[-2::-1]):
        subtotals, evidence = _subtotals(columns, rows, steps, gaps)
        if len(subtotals) > len(found) and evidence >= WITH_WORD:
            needed = _needed(table, subtotals, np.setdiff1d(rows, subtotals), levels)
            found = subtotals if needed < UNMARKED and evidence >= needed else found
    columns = [np.delete(column, found) for column in columns] if found else columns
    for row in _halves(columns, steps):
        numbers, rest = np.column_stack(columns), np.delete(np.arange(len(table)), found)
        evidence, share = _evidence(numbers[row], np.delete(numbers, row, axis=0), steps, gaps)
        if row in (0, len(rest) - 1):  # where a total is expected, so not one of many places to look
            evidence += np.log10(len(rest) - 1)
        if evidence >= WITH_WORD:
            needed = _needed(table, [rest[row]], np.delete(rest, row), levels)
            if evidence >= needed and (needed < UNMARKED or (share == 1 and len(columns) > 1)):
                return sorted([*found, int(rest[row])])
    return sorted(found)


def _numbers(cells: pd.Series, dialect: Dialect) -> Array | None:
    """A column of numbers, with NaN for any words among them. None for any other column."""
    with suppress(ValueError):  # a faulty column is refused later, if it is used
        if cells.dtype.kind in "iuf":
            return as_numbers(cells, dialect)
        if cells.dtype.kind == "O" and (unit := unit_of(sampled(cells, dialect.no_number)[:50])) is not None:
            return as_numbers(cells.mask(cells.astype(str).str[:1].str.isalpha()), dialect, unit)
    return None


def _precision(column: Array) -> tuple[float, float]:
    """The last decimal place that is used (0 for whole numbers), and the least gap between two different values."""
    sample = column[:: max(1, len(column) // SAMPLE)]
    sample = np.unique(sample[np.isfinite(sample)])
    places = next((places for places in range(9) if np.array_equal(sample, sample.round(places))), 9)
    gaps = np.diff(sample)
    gaps = gaps[gaps > 1e-6 * np.abs(sample).max(initial=0)]  # anything less is rounding
    return 10.0**-places if places else 0, gaps.min(initial=np.inf)


def _margin(sums: Array, count: Array | int, steps: Array) -> Array:
    """How far a printed total may be from the sum of `count` printed numbers, since all may have been rounded."""
    return np.maximum(steps * np.sqrt(count), 1e-5 * np.abs(sums))


def _evidence(total: Array, block: Array, steps: Array, gaps: Array) -> tuple[float, float]:
    """That a row is the total of a block of rows; and the share of its numbers that are sums."""
    block = np.nan_to_num(block)
    sums, terms = block.sum(axis=0), np.count_nonzero(block, axis=0)
    error = np.abs(total - sums)
    summed = (error <= _margin(sums, terms, steps)) & (terms >= 2) & (total != 0)
    share = summed.sum() / np.isfinite(total).sum()
    if not summed.any():
        return -1, share
    # The digits that agree, less the freedom to pick the columns that happen to match.
    fineness = np.maximum(np.linalg.norm(block, axis=0) / np.maximum(error, gaps), 1)
    digits = np.log10(share * fineness[summed]).sum()
    # With each further number of one sign, an ordinary row is less likely to reach the sum.
    one_sign = summed & np.isclose(np.abs(sums), np.abs(block).sum(axis=0))
    further = (terms[one_sign] - 1).sum() if share >= 0.5 else 0
    evidence = digits + further - np.log10(len(block))
    # Two numbers and their sum are too common in tables typed by hand to prove anything on their own.
    return evidence if terms[summed].max() > 2 else min(evidence, 0.9 * WITH_WORD), share


def _halves(columns: list[Array], steps: Array) -> list[int]:
    """The rows that could be the grand total, which is half of the sum of a column that includes it."""
    rows = set()
    for column, step in zip(columns, steps, strict=True):
        half = column.sum() / 2
        half = np.nansum(column) / 2 if np.isnan(half) else half  # nansum copies the column
        margin = _margin(half, len(column), step)
        if abs(half) > margin:  # otherwise the column is centred, and any small number would match
            rows.update(np.flatnonzero((column >= half - margin) & (column <= half + margin))[:2].tolist())
    return sorted(rows)


def _subtotals(columns: list[Array], rows: range, steps: Array, gaps: Array) -> tuple[list[int], float]:
    """Going along `rows`, those that sum up the rows since the last one; and the evidence for them all."""
    found: list[int] = []
    sums: list[Array] = []
    weights = [0.0]
    while rows and sum(weights[-20:]) > -10:  # sparse counts can go on matching, for no evidence
        window = np.array(rows[: LONGEST + 1])
        block = np.column_stack([column[window] for column in columns])
        running, counts = np.nancumsum(block[:-1], axis=0), np.cumsum(np.isfinite(block[:-1]), axis=0)
        latest = np.cumsum(sums[:-LONGEST:-1], axis=0)[1:]  # of the last two subtotals, the last three, …
        if len(latest) and _adds_up(block[0], latest, len(sums), steps).any():
            end = 0
        elif (fits := _adds_up(block[1:], running, counts, steps)).any():
            end = 1 + int(np.argmax(fits))
            weights.append(_evidence(block[end], block[:end], steps, gaps)[0])
            sums.append(running[end - 1])
        else:
            break
        found.append(rows[end])
        rows = rows[end + 1 :]
    return found, sum(weights) if len(rows) <= 1 else max(weights) - STRAY


def _adds_up(candidates: Array, sums: Array, counts: Array | int, steps: Array) -> Array:
    """For each row of sums, whether the candidate has some of them, and otherwise only means (a year is its own)."""
    is_sum = np.abs(candidates - sums) <= _margin(sums, counts, steps)
    is_mean = np.abs(candidates - sums / counts) <= steps
    return (is_sum | is_mean | np.isnan(candidates)).all(axis=1) & (is_sum & (sums != 0)).any(axis=1)


def _needed(table: pd.DataFrame, rows: list[int], others: Array, levels: Mapping[int, Collection[str]]) -> int:
    """The evidence that these rows need, by how the least unusual of them differs from the others."""
    needed = np.full(len(rows), UNMARKED)
    for d, labels in enumerate(zip(*as_rows(table.iloc[rows]), strict=True)):
        if marks := {label for label in labels if not is_value(label) and label not in levels.get(d, ())}:
            usual = set(table.iloc[others, d].astype(str).fillna("").str.strip())
            filled = usual - NO_NUMBER
            misfit = levels.get(d) or (filled and all(map(is_value, filled)))
            for row, label in enumerate(labels):
                if label in marks and label not in usual:
                    needed[row] = min(needed[row], WITH_WORD if label and misfit else WITH_LABEL)
    return int(needed.max())
