"""The column along which rows follow each other in time, and the dates that come next."""

import numpy as np
import pandas as pd

from zoo.models import Array, require_count

from .columns import Column
from .data import Data
from .dates import as_datetimes
from .names import listed

MOST_STEPS = 100_000
REGULAR = 0.8  # the share of the gaps that must be whole numbers of steps
DAY, WEEK = pd.Timedelta(days=1), pd.Timedelta(weeks=1)


def times(data: Data) -> tuple[Column, Array]:
    """The only date among the inputs, or else the only input if it is a number; and its value at each row."""
    inputs = data.encoding.inputs
    dates = [column for column in inputs if column.kind == "date"]
    if len(dates) > 1:
        raise ValueError(f"a horizon needs one date among the inputs, not {listed(each.name for each in dates)}")
    if not dates and [column.kind for column in inputs] != ["number"]:
        raise ValueError("a horizon needs a date among the inputs, or a number as the only input")
    column = (dates or inputs)[0]
    return column, data.column_values[:, inputs.index(column)]


def future(data: Data, horizon: int, streamed: bool = False) -> pd.DataFrame:
    """The next `horizon` times after the last row's, as a table of new rows."""
    require_count("horizon", horizon, 1, MOST_STEPS)
    if streamed:
        raise ValueError("a streamed fit does not keep its last date; give the rows to predict")
    column, values = times(data)
    needed = [each for each in data.encoding.columns if each.name not in data.encoding.plain]
    if others := [each.name for each in needed if each != column]:
        raise ValueError(
            f"a horizon makes only {column.name!r:.60}, and the model also needs {listed(others)}; "
            f"give the rows to predict, or fit on {column.name!r:.60} alone"
        )
    past = np.unique(values[~np.isnan(values)])
    following = None
    if len(past) > 1 and column.kind == "date":
        following = _dates(pd.DatetimeIndex(as_datetimes(past)).unique(), horizon)
    elif len(past) > 1 and (step := _step(np.diff(past))):
        step = np.ptp(past) / np.round(np.diff(past) / step).sum()  # rounding in the file averages out
        return pd.DataFrame({column.name: past[-1] + step * np.arange(1, horizon + 1)})
    if following is None:
        raise ValueError(f"{column.name!r:.60} has no regular step to go on by; give the rows to predict")
    return pd.DataFrame({column.name: following.tz_localize("UTC") if column.zoned else following})


def _step(gaps: Array) -> float | None:
    """The commonest gap, if most others are whole numbers of it: rows may be missing."""
    sizes, counts = np.unique(gaps, return_counts=True)
    step = float(sizes[counts.argmax()])
    steps = gaps / step
    whole = (np.abs(steps - np.round(steps)) < 0.02) & (steps > 0.5)
    return step if whole.mean() >= REGULAR else None


def _dates(past: pd.DatetimeIndex, horizon: int) -> pd.DatetimeIndex | None:
    if len(past) < 2:
        return None
    if (monthly := _by_months(past, horizon)) is not None:
        return monthly
    if not (seconds := _step((past[1:] - past[:-1]).total_seconds().to_numpy())):
        return None
    step, span = pd.Timedelta(seconds=seconds), past[-1] - past[0]
    if step > DAY or DAY % step or span < 3 * DAY:
        return pd.date_range(past[-1] + step, periods=horizon, freq=step)
    # Times of day and days of the week that the data keep missing, such as nights and weekends, are passed over.
    slots = pd.date_range(past[-1] + step, past[-1] + WEEK, freq=step)
    slots = slots[(slots - slots.normalize()).isin(past - past.normalize())]
    if span >= 3 * WEEK or (span >= WEEK and past.day_of_week.max() < 5):
        slots = slots[slots.day_of_week.isin(past.day_of_week)]
    weeks, places = np.divmod(np.arange(horizon), len(slots))
    return slots[places] + pd.to_timedelta(weeks, unit="W")


def _by_months(past: pd.DatetimeIndex, horizon: int) -> pd.DatetimeIndex | None:
    """For dates that are months, quarters or years apart, each at the same place in its month."""
    months = past.to_numpy().astype("datetime64[M]")
    gaps = np.diff(months).astype(int)
    if not gaps.all() or not (step := _step(gaps)):
        return None
    month, day = np.timedelta64(1, "M"), np.timedelta64(1, "D")
    every = np.append(months, months[-1] + month * int(step) * np.arange(1, horizon + 1))
    first, last = every.astype("datetime64[D]"), (every + month).astype("datetime64[D]") - day
    places = [
        last,
        np.minimum(first + day * (int(np.bincount(past.day).argmax()) - 1), last),
        np.busday_offset(last, 0, roll="backward"),
        np.busday_offset(first, 0, roll="forward"),
    ]
    shares = [(days[: len(past)] == past.normalize()).mean() for days in places]
    if max(shares) < REGULAR:  # short of all, since holidays move a few
        return None
    return pd.DatetimeIndex(places[int(np.argmax(shares))][len(past) :]) + (past[-1] - past[-1].normalize())
