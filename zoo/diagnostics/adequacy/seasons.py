"""The strongest cycle in residuals along an input, from their periodogram."""

from typing import NamedTuple

import numpy as np
from scipy import special

from zoo.models import Array

from .residuals import Variable

LEAST_VALUES, LEAST_CYCLES = 16, 2.5  # with fewer cycles it is a curve
MOST_CELLS = 2**15  # of the grid to which the input is rounded
PADDING = 8  # frequencies tried, for each that is independent
NEIGHBOURS = 15  # independent frequencies on each side of a peak, which show the noise's own spectrum there
CALENDAR = {"1 day": 1.0, "7 days": 7.0, "1 year": 365.25}


class Season(NamedTuple):
    period: float
    words: str  # the same, as a formula takes it
    p: float  # over all the frequencies tried


def strongest_period(along: Variable, z: Array) -> Season | None:
    """A peak is judged against its neighbours, since serial correlation alone raises a whole band of frequencies."""
    if along.levels < LEAST_VALUES:
        return None
    x = along.values - along.values.min()
    span, spacing = x.max(), np.median(np.diff(np.unique(x)))
    step = max(spacing / 4, span / MOST_CELLS)
    grid = np.bincount(np.round(x / step).astype(int), z)
    size = 2 ** int(np.ceil(np.log2(PADDING * len(grid) / 2)))
    power, cycles = np.abs(np.fft.rfft(grid, size)) ** 2, np.fft.rfftfreq(size, step) * span
    most = span / (2 * max(spacing, 2 * step)) * 1.001
    tried = np.flatnonzero((cycles >= LEAST_CYCLES) & (cycles <= most))
    if len(tried) < PADDING:
        return None
    peak = tried[power[tried].argmax()]
    distance = np.abs(cycles - cycles[peak])
    near = (distance > 1.5) & (distance < NEIGHBOURS + 1.5) & (cycles > 1) & (cycles <= most)
    if not near.any() or not power[near].any():
        return None
    # Under serial correlation the spectrum falls steeply, so the slower side alone may be the one to beat.
    slower = near & (cycles < cycles[peak])
    noise = max(power[near].mean(), power[slower].mean() if slower.any() else 0.0, (z @ z) / 4)
    p = 2 * most * special.fdtrc(2, 2 * near.sum() * cycles[1], power[peak] / noise)
    return Season(*_round_period(cycles[peak], span, along.kind == "date"), float(p))


def _round_period(cycles: float, span: float, dated: bool) -> tuple[float, str]:
    """A period of the calendar or a whole number, if the peak or one of its low multiples is as good as that."""
    period = span / cycles
    for words, days in CALENDAR.items() if dated else ():
        if days <= span and any(abs(harmonic * span / days - cycles) < 0.5 for harmonic in (1, 2, 3)):
            return days, words
    if period > 1.5 and abs(span / round(period) - cycles) < 0.25:
        period = round(period)
    number = f"{period:.{3 + int(np.log10(cycles))}g}"
    return float(number), f"{number} days" if dated else number
