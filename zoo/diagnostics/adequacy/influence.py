"""Whether the answer hangs on the prior, or on single rows."""

from collections.abc import Callable

import numpy as np
from scipy import special

from zoo.diagnostics.diagnosis import listed
from zoo.models import Array, Draws

from .findings import FALSE_ALARMS, Finding, Remedy
from .noise import outlier_proof
from .patterns import LEAST_SHARE
from .regression import Leftover, orthonormal
from .residuals import Residuals

NOTABLE, LEAST_SHIFT = 0.75, 1.0  # in posterior sds
MOST_SUSPECTS = 10
LEAST_DRAWS = 100
WIDER = Remedy("Widen the prior, unless you believe it over these data", wider_prior=True)

type Shifts = Callable[[Array], Array]
"""For each of some places in the table: how far leaving that row out moves an estimate, in posterior sds."""


def prior_shift(scalars: Draws, log_prior: Array) -> Finding | None:
    """Raising the prior to a power α moves a posterior mean at the rate cov(θ, log prior), from flat draws.

    If θ is drawn from a Gaussian prior, that rate has an sd of at most half the posterior's. More is a conflict.
    """
    if not scalars or len(log_prior) < LEAST_DRAWS or not np.isfinite(log_prior).all():
        return None
    draws = np.array(list(scalars.values()), dtype=float)
    centred = draws - draws.mean(axis=1, keepdims=True)
    terms = centred / centred.std(axis=1, keepdims=True).clip(1e-300) * (log_prior - log_prior.mean())
    shifts = np.nan_to_num(terms.mean(axis=1))
    sure = np.abs(shifts) - 2 * np.nan_to_num(terms.std(axis=1)) / np.sqrt(len(log_prior))
    if sure[worst := int(sure.argmax())] < NOTABLE:
        return None
    conflict = bool(sure[worst] > -special.ndtri(FALSE_ALARMS / (2 * len(shifts))) / 2)
    text = f"The prior moves {list(scalars)[worst]} {'up' if shifts[worst] > 0 else 'down'} by about"
    text += f" {abs(shifts[worst]):.1f} posterior sds or more"
    text += ", and the data disagree with it." if conflict else ", which is no more than a sound prior may."
    return Finding("prior", text, WIDER, conflict)


def held_back(rows: Residuals, z: Array) -> Finding | None:
    """A trend left along the model's own terms. A prior that is tight enough hides from `prior_shift`, but not here."""
    level = Leftover(z, np.empty((len(z), 0)), len(z))
    tests = {f"the level of {rows.target.name}": level.along(rows.gain[:, None])}
    left = Leftover.of(z, rows.gain[:, None])
    own = orthonormal(rows.tangent)
    for each in rows.variables:
        columns = rows.gain[:, None] * each.linear
        if each.linear.size and not orthonormal(columns, own).size:
            tests[f"the effect of {each.name}"] = left.along(columns)
    what, found = min(tests.items(), key=lambda test: test[1].p)
    if found.p * len(tests) > FALSE_ALARMS or found.share < 2 * LEAST_SHARE:
        return None
    text = f"The prior, or a fixed setting, holds {what} back from where the data put it, which accounts for"
    return Finding("prior", f"{text} {found.share:.0%} of the residual variance.", WIDER)


def influential_rows(rows: Residuals, shifts: Shifts, name: Callable[[int], str]) -> tuple[Finding | None, Array]:
    """Rows that both surprise the others and move the fit, and their places. High leverage lowers the bar."""
    leverage = rows.leverage
    share = (1 + leverage / leverage.mean()) / 2 / rows.target.rows  # of the false alarms
    tail = np.minimum(rows.through, 1 - rows.below).clip(0)
    surprising = 2 * tail < FALSE_ALARMS * share
    least = LEAST_SHIFT
    if not rows.family:  # a trace's draws cannot resolve so small a tail, so the row must lie far out and pull harder
        least = 2 * LEAST_SHIFT
        surprising = (tail < 0.005) & (np.abs(rows.y - rows.mean) > -special.ndtri(FALSE_ALARMS * share / 2) * rows.sd)
    suspects = np.flatnonzero(surprising)
    places = np.unique(rows.places[suspects[np.argsort(-(rows.z**2 * leverage)[suspects])[:MOST_SUSPECTS]]])
    moved = np.nan_to_num(shifts(places)) if len(places) else np.zeros(0)
    places = places[np.argsort(-moved)[: np.count_nonzero(moved >= least)]]
    if not len(places):
        return None, places
    names, one = listed([*map(name, places)]), len(places) == 1
    if one:
        text = f"One row is influential: {names} lies far from what the others predict, and moves"
    else:
        text = f"Single rows are influential: {names} lie far from what the others predict, and the first moves"
    text += f" the fit by {moved.max():.1f} posterior sds or more."
    remedy, check = outlier_proof(rows), f"Check {names} for errors"
    if not remedy.family or leverage[rows.places == places[0]].max() > 0.2:  # heavy tails do not tame such a row
        remedy = Remedy(f"{check}, and fit again without {'it' if one else 'them'} to see what changes")
    else:
        remedy = Remedy(f"{check}; the {remedy.family} family gives outliers less weight", family=remedy.family)
    return Finding("influence", text, remedy), places
