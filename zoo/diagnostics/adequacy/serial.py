"""Whether each row's residual is like the next one's, in time or down the table."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from zoo.models import Array

from .findings import FALSE_ALARMS, Finding, Remedy, in_formula
from .regression import lag_one
from .residuals import Residuals, Variable

LEAST_CORRELATION = 0.15  # which makes the standard error of a mean 16% too small
SORTED = 0.75  # the share of the target's steps down the table that go one way, if it was sorted by the target


def serial_correlation(rows: Residuals, z: Array) -> Finding | None:
    """Only a positive one counts: under a flexible model, leaving out each row in turn makes a negative one."""
    orders = list(_orders(rows))
    if not orders:
        return None
    correlations = [lag_one(z[order]) for _, order in orders]
    best = int(np.argmax(correlations))  # a column comes before the table's order, if they are the same
    (time, _), rho = orders[best], correlations[best]
    if rho < LEAST_CORRELATION or len(orders) * special.ndtr(-rho * np.sqrt(len(z))) > FALSE_ALARMS:
        return None
    where = f"along {time.name}" if time else "in the order of the table"
    text = (
        f"The rows are not independent: {where}, the residuals have a serial correlation of {rho:.2f}, "
        f"so intervals for slow effects may need to be {np.sqrt((1 + rho) / (1 - rho)):.1f} times as wide."
    )
    if time is None:
        words = (
            "If neighbouring rows share a subject or a site, add its column as a group, as in (1 | subject); "
            "if they follow in time, add the time as an input"
        )
        return Finding("serial", text, Remedy(words))
    kernel = f"Exponential(inputs=[{time.name!r}])"
    words, name = f"Add a short-term process along {time.name}", in_formula(time.name)
    knots = int(np.clip(time.levels // 3, 4, 200))
    return Finding(
        "serial", text, Remedy(words, model="gp", kernel=kernel, terms=(f"s({name}, k={knots})",), without=(name,))
    )


def _orders(rows: Residuals) -> Iterator[tuple[Variable | None, Array]]:
    if len(np.unique(rows.places)) < len(rows):  # copies of a row are alike, and have no order
        return
    for each in rows.variables:
        if each.is_quantity and each.levels > 0.9 * len(rows) and _is_time(each):
            yield each, np.argsort(each.values, kind="stable")
    steps = np.sign(np.diff(rows.y))
    if abs(steps.sum()) < (2 * SORTED - 1) * np.count_nonzero(steps):  # sorting by the target makes a false pattern
        yield None, np.arange(len(rows))


def _is_time(variable: Variable) -> bool:
    """Whether it holds dates, orders the table, or moves in equal steps."""
    steps, gaps = np.diff(variable.values), np.diff(np.unique(variable.values))
    in_order = (steps >= 0).all() or (steps <= 0).all()
    return bool(variable.kind == "date" or in_order or np.isclose(gaps, np.median(gaps), rtol=0.1, atol=0).mean() > 0.8)
