"""Lengths of time as days, the unit in which a date column arrives."""

import datetime
import re

import numpy as np

_UNITS = {
    "y yr year years": 365.25,
    "month months": 365.25 / 12,
    "w week weeks": 7.0,
    "d day days": 1.0,
    "h hour hours": 1 / 24,
    "min minute minutes": 1 / 1440,
    "s sec second seconds": 1 / 86_400,
    "ms millisecond milliseconds": 1 / 86_400_000,
}
_DAYS = {word: days for words, days in _UNITS.items() for word in words.split()}


def days(text: str) -> float:
    """The number of days in a duration such as "1 year" or "12h"."""
    match = re.fullmatch(r"(\d+(?:\.\d*)?(?:e[+-]?\d+)?) ?([a-z]+)", text.strip().lower())
    if match is None or match[2] not in _DAYS:
        raise ValueError(f'cannot read the duration {text!r:.80}; write it like "1 year", "7 days" or "12h"')
    return float(match[1]) * _DAYS[match[2]]


def spelled(value: object) -> object:
    """`value` with every timedelta in it as text, which a model's `repr` can hold."""
    if isinstance(value, list | tuple):
        return tuple(map(spelled, value))
    if isinstance(value, np.timedelta64):
        calendar = {"Y": "years", "M": "months"}.get(np.datetime_data(value.dtype)[0])
        return f"{value.astype(int)} {calendar}" if calendar else f"{value / np.timedelta64(1, 'D')} days"
    return f"{value / datetime.timedelta(days=1)} days" if isinstance(value, datetime.timedelta) else value


def in_words(length: float) -> str:
    """A number of days, in the longest unit of which it makes at least two."""
    units = [unit for unit in ("years", "months", "days", "hours", "minutes") if length >= 2 * _DAYS[unit]]
    unit = units[0] if units else "seconds"
    return f"{length / _DAYS[unit]:.3g} {unit}"
