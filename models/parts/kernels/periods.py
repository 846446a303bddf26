"""The search for a period in the spectrum of unevenly spaced data."""

import numpy as np

from ...core.arrays import Array

OVERSAMPLING = 16
MAX_CYCLES = 100_000
CLEAR_GAIN = 10  # nats


def find_period(x: Array, y: Array, known: list[float]) -> tuple[float, float]:
    """The strongest period that is no harmonic of a `known` one, and how far its logarithm may be off."""
    span, distinct = float(np.ptp(x)), np.unique(x)
    if len(distinct) < 6 or np.ptp(y) == 0:
        return span or 1.0, 1.0
    cycles, power = _spectrum((x - x.min()) / span, y, min(span / np.median(np.diff(distinct)) / 2, MAX_CYCLES))
    peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    for period in known:
        harmonic = np.maximum(np.round(cycles[peaks] * period / span), 1)
        peaks = peaks[(np.abs(cycles[peaks] - harmonic * span / period) > 1.5) | (harmonic > 12)]
    peaks = peaks[cycles[peaks] > 0.9]
    if not len(peaks):
        return span, 1.0
    peaks = peaks[np.argsort(-power[peaks])[:300]]
    # A wandering trend has most of the power, but only a cycle stands far above the frequencies around it.
    reach = np.maximum(8 * OVERSAMPLING, peaks // 5)
    around = [np.median(power[max(0, peak - r) : peak + r]) for peak, r in zip(peaks, reach, strict=True)]
    lines = peaks[power[peaks] > 2 * np.log(20 * cycles[-1]) * np.array(around)]
    sharp = lines[cycles[lines] > 4]
    # Lines under four cycles cannot be told from a trend, so any other with a fair share of the power comes first.
    lines = sharp if len(sharp) and power[sharp[0]] > power[lines[0]] / 300 else lines
    if not len(lines):
        return span / cycles[peaks[0]], 0.5
    best = cycles[lines[0]]
    strong = cycles[lines[power[lines] > power[lines[0]] / 20]]
    below = [best / k for k in (2, 3, 4) if best > 3 * k and np.abs(strong - best / k).min() < 0.3]
    fundamental = min([best, *(each for each in below if _gain((x - x.min()) / span, y, best, each) > CLEAR_GAIN)])
    # Across a gap in the data, a cycle more or less fits nearly as well. The prior must leave room for such aliases.
    aliases = cycles[peaks[(power[peaks] > power[lines[0]] / 3) & (np.abs(cycles[peaks] / best - 1) < 0.25)]]
    return float(span / fundamental), float(max(0.25 / best, np.abs(np.log(aliases / best)).max() / 1.5))


def _gain(u: Array, y: Array, known: float, added: float) -> float:
    """The log likelihood that a second sinusoid adds. Uneven spacing leaks a line's power to others, which add none."""

    def rss(*cycles: float) -> float:
        waves = [wave(2 * np.pi * each * u) for each in cycles for wave in (np.sin, np.cos)]
        columns = np.column_stack([np.vander(u, 3), *waves])
        return float(np.square(y - y[0] - columns @ np.linalg.lstsq(columns, y - y[0])[0]).sum()) + 1e-300

    return len(u) / 2 * np.log(rss(known) / rss(known, added))


def _spectrum(u: Array, y: Array, most: float) -> tuple[Array, Array]:
    """The power at up to `most` cycles over the unit interval, once a parabola is taken out."""
    y = y - y[0]
    residual = y - np.polynomial.Polynomial.fit(u, y, 2)(u)
    cells = 2 ** int(np.ceil(np.log2(4 * most + 64)))
    taper = np.sin(np.pi * (0.05 + 0.9 * u)) ** 2
    binned = np.bincount(np.rint(u * cells).astype(int), residual * taper)
    power = np.abs(np.fft.rfft(binned, cells * OVERSAMPLING)[: int((most + 1) * OVERSAMPLING)]) ** 2
    return np.arange(len(power)) / OVERSAMPLING, power
