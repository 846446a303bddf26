"""Rows that are totals or subtotals, known by their numbers and in no language.

Numbers can add up by chance, as 1, 2 and 3 do. So a match is weighed by how unlikely it is, in powers of ten, and a row
needs more of that evidence the more it looks like any other row.
"""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd

from zoo.models import Array

from .dialect import NO_NUMBER, Dialect, sampled
from .layout import as_rows, is_value
from .numerals import as_numbers, unit_of

LONGEST = 2_000  # rows under one subtotal
# The evidence that a row needs if it has a word among numbers or dates, a label or gap of its own, or neither.
WITH_WORD, WITH_LABEL, UNMARKED = 1, 3, 6
HOPELESS = -10


def totals(table: pd.DataFrame, dialect: Dialect, levels: Collection[str] = ()) -> list[int]:
    """The positions of the totals. A label among the `levels` of a fitted model never marks a row as one."""
    columns = [column for _, cells in table.items() if (column := _numbers(cells, dialect)) is not None]
    if not columns or len(table) < 4:
        return []
    steps, everything = np.array([_step(column) for column in columns]), range(len(table))
    found: list[int] = []
    # Subtotals stand below their rows or above them, perhaps with a grand total at the other end.
    for rows in (everything, everything[1:], everything[::-1], everything[-2::-1]):
        subtotals, evidence = _subtotals(columns, rows, steps)
        if len(subtotals) > len(found) and evidence >= WITH_WORD:
            needed = _needed(table, subtotals, np.setdiff1d(rows, subtotals), levels)
            found = subtotals if needed < UNMARKED and evidence >= needed else found
    rest = np.delete(np.arange(len(table)), found)
    columns = [column[rest] for column in columns] if found else columns
    for row in _halves(columns, steps):
        numbers = np.column_stack(columns)
        evidence, share = _evidence(numbers[row], np.delete(numbers, row, axis=0), steps)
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
        if cells.dtype.kind == "O" and (unit := unit_of(sampled(cells, dialect.no_number)[::10])) is not None:
            return as_numbers(cells.mask(cells.astype(str).str.contains(r"^\s*\pL")), dialect, unit)
    return None


def _step(column: Array) -> float:
    """What the numbers were rounded to, as a power of ten."""
    sample = column[:: max(1, len(column) // 500)]
    steps = 10.0 ** np.arange(-12, 7)
    multiples = sample[np.isfinite(sample), None] / steps
    whole = (np.abs(multiples - multiples.round()) <= 1e-12 * np.abs(multiples)).all(axis=0)
    return float(steps[whole].max(initial=steps[0]))


def _margin(sums: Array, count: Array | int, steps: Array) -> Array:
    """How far a printed total may be from the sum of `count` printed numbers, since all may have been rounded."""
    return np.maximum(np.where(steps < 1, steps * np.sqrt(count), 0), 1e-5 * np.abs(sums))


def _evidence(total: Array, block: Array, steps: Array) -> tuple[float, float]:
    """That a row is the total of a block of rows; and the share of its numbers that are sums."""
    block = np.where(np.isfinite(block), block, 0)
    sums, terms = block.sum(axis=0), np.count_nonzero(block, axis=0)
    error = np.abs(total - sums)
    summed = (error <= _margin(sums, terms, steps)) & (terms >= 2) & (total != 0)
    share = summed.sum() / np.isfinite(total).sum()
    if not summed.any():
        return -1, share
    # The digits that agree, less the freedom to pick the columns that happen to match.
    digits = np.log10(share * np.linalg.norm(block, axis=0)[summed] / np.maximum(error, steps)[summed])
    # With each further number of one sign, the sum is less likely to be met by an ordinary row.
    one_sign = summed & np.isclose(np.abs(sums), np.abs(block).sum(axis=0))
    further = (terms[one_sign] - 1).sum() if share >= 0.5 else 0
    evidence = digits.sum() + further - np.log10(len(block))
    # Two numbers and their sum are too common in tables typed by hand to prove much on their own.
    return evidence if terms[summed].max() > 2 else min(evidence, WITH_WORD - 0.1), share


def _halves(columns: list[Array], steps: Array) -> list[int]:
    """The rows that could be the grand total, which is half of the sum of a column that includes it."""
    rows = set()
    for column, step in zip(columns, steps, strict=True):
        half = column.sum() / 2
        if not np.isfinite(half):
            half = column[np.isfinite(column)].sum() / 2
        margin = _margin(half, len(column), step)
        if abs(half) > margin:  # otherwise the column is centred, and any small number would match
            rows.update(np.flatnonzero((column >= half - margin) & (column <= half + margin))[:2].tolist())
    return sorted(rows)


def _subtotals(columns: list[Array], rows: range, steps: Array) -> tuple[list[int], float]:
    """Going along `rows`, those that sum up the rows since the last one; and the evidence for them all."""
    found: list[int] = []
    sums: list[Array] = []
    evidence = 0.0
    while len(rows) > 1 and evidence > HOPELESS:
        window = np.array(rows[: LONGEST + 1])
        block = np.column_stack([column[window] for column in columns])
        if len(sums) > 1 and _adds_up(block[0], np.cumsum(sums[::-1], axis=0)[1:], len(found), steps).any():
            end = 0  # a total of subtotals
        else:
            running, counts = np.nancumsum(block[:-1], axis=0), np.cumsum(np.isfinite(block[:-1]), axis=0)
            if not (fits := _adds_up(block[1:], running, counts, steps)).any():
                break
            end = 1 + int(np.argmax(fits))
            evidence += _evidence(block[end], block[:end], steps)[0]
            sums.append(running[end - 1])
        found.append(rows[end])
        rows = rows[end + 1 :]
    return found, evidence


def _adds_up(candidates: Array, sums: Array, counts: Array | int, steps: Array) -> Array:
    """For each row of sums, whether the candidate has some of them, and otherwise only means (a year is its own)."""
    is_sum = np.abs(candidates - sums) <= _margin(sums, counts, steps)
    is_mean = np.abs(candidates - sums / np.maximum(counts, 1)) <= np.minimum(steps, 0.5)
    return (is_sum | is_mean | np.isnan(candidates)).all(axis=1) & (is_sum & (sums != 0)).any(axis=1)


def _needed(table: pd.DataFrame, rows: list[int], others: Array, levels: Collection[str]) -> int:
    """The evidence that these rows need, by how the least unusual of them differs from the others."""
    needed = np.full(len(rows), UNMARKED)
    for d, labels in enumerate(zip(*as_rows(table.iloc[rows]), strict=True)):
        marks = {label for label in labels if not is_value(label) and label not in levels}
        if marks:
            usual = set(table.iloc[others, d].astype(str).fillna("").str.strip())
            among_values = all(is_value(text) or text in NO_NUMBER for text in usual) and usual - NO_NUMBER
            for row, label in enumerate(labels):
                if label in marks - usual:
                    needed[row] = min(needed[row], WITH_WORD if label and among_values else WITH_LABEL)
    return int(needed.max())
