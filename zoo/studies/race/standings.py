"""The order of a race's entries: times with their intervals, and ties."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from zoo.models import Array

from .entries import ORDER, Entry

LEVEL = 0.95
RESOLUTION = 1e-3  # seconds, added to every time that is compared: less is the clock's own noise
LEAST_RATIO = 1.25  # the same work takes this much longer in one process than in another
LEAST_RATIO_UNREPEATED = 2.0  # and with one seed, the run that settles it may be this much longer by chance


def ranked(entries: Sequence[Entry]) -> list[Entry]:
    """Right answers by their time, then the others by their error."""

    def place(entry: Entry) -> tuple[int, float]:
        score = _log_seconds(entry).mean() if entry.outcome == "right" else entry.shown.last.error
        return ORDER.index(entry.outcome), math.inf if math.isnan(score) else score

    return sorted(entries, key=place)


def ranks(ordered: Sequence[Entry]) -> list[float]:
    """1, 1, 3, …: an entry shares the rank of the first that it cannot be told from. NaN if it is not right."""
    found, leader = [], 0
    for k, entry in enumerate(ordered):
        if entry.outcome == "right" and k and _slower(entry, ordered[leader]):
            leader = k
        found.append(leader + 1 if entry.outcome == "right" else math.nan)
    return found


def _slower(entry: Entry, leader: Entry) -> bool:
    """By Welch's test on the logarithms of their times."""
    ours, theirs = (np.log(np.exp(_log_seconds(each)) + RESOLUTION) for each in (entry, leader))
    if len(ours) == 1:
        return bool(ours[0] - theirs[0] > np.log(LEAST_RATIO_UNREPEATED))
    return bool(ours.mean() - theirs.mean() > np.log(LEAST_RATIO)) and (
        stats.ttest_ind(ours, theirs, equal_var=False).pvalue < 1 - LEVEL
    )


def _log_seconds(entry: Entry) -> Array:
    return np.log([max(attempt.last.seconds, 1e-6) for attempt in entry.attempts])


def time_to_right(entry: Entry) -> tuple[float, float, float]:
    """The geometric mean over seeds, and its interval. One seed gives no interval."""
    if entry.outcome != "right":
        return math.nan, math.nan, math.nan
    x = _log_seconds(entry)
    margin = stats.t.ppf((1 + LEVEL) / 2, len(x) - 1) * stats.sem(x) if len(x) > 1 else math.nan
    return math.exp(x.mean()), math.exp(x.mean() - margin), math.exp(x.mean() + margin)


def table(ordered: Sequence[Entry]) -> pd.DataFrame:
    """A row for each entry."""
    rows = [_row(entry, rank) for entry, rank in zip(ordered, ranks(ordered), strict=True)]
    return pd.DataFrame(rows, index=pd.Index([entry.name for entry in ordered], name="entry"))


def _row(entry: Entry, rank: float) -> dict[str, object]:
    """Figures that do not follow from the clock are means over the seeds with the entry's outcome, or their worst."""
    alike = [attempt for attempt in entry.attempts if attempt.outcome == entry.outcome]
    runs = pd.DataFrame([vars(attempt.last) | vars(attempt.mixing) for attempt in alike])
    seconds, low, high = time_to_right(entry)
    return {
        "sampler": entry.sampler,
        "form": entry.form,
        "outcome": entry.outcome,
        "rank": rank,
        "seconds_to_right": seconds,
        "seconds_low": low,
        "seconds_high": high,
        "gradients": runs.gradients.mean(),
        "densities": runs.densities.mean(),
        "error": runs.error.mean(),
        "compile_seconds": entry.compile_seconds,
        "sample_seconds": seconds if entry.outcome == "right" else runs.seconds.mean(),
        "draws": round(runs.draws.mean()),
        "ess_bulk_per_second": runs.ess_bulk.mean() / max(runs.seconds.mean(), 1e-6),
        "ess_tail_per_second": runs.ess_tail.mean() / max(runs.seconds.mean(), 1e-6),
        "r_hat": runs.r_hat.max(),
        "divergences": runs.divergences.mean(),
        "seeds_right": entry.seeds_right,
        "reason": entry.reason,
    }
