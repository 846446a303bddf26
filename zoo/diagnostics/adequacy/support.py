"""Whether the model predicts values that the target never takes, or misses one that it often does."""

import numpy as np
from scipy import special

from zoo.models import Array

from .findings import FALSE_ALARMS, Finding, Remedy
from .residuals import Residuals

IMPOSSIBLE = 0.01  # the share of the predictions that may go to values which the target cannot take
PILE = 0.05  # the share of the rows that may be zeros beyond those expected
LARGE_COUNT = 1000  # a median past which whole numbers are more likely amounts, such as prices


def wrong_support(rows: Residuals) -> Finding | None:
    return _two_values(rows) or (None if rows.discrete or rows.target.transformed else _out_of_range(rows))


def _two_values(rows: Residuals) -> Finding | None:
    target = rows.target
    if not target.two_valued or rows.family in ("bernoulli", "binomial"):
        return None
    beyond = 1 - rows.mass_to(target.high).mean() + rows.mass_to(np.nextafter(target.low, -np.inf)).mean()
    if rows.discrete and (beyond < PILE or not _beyond_chance(beyond, rows)):  # rare counts can all be 0 or 1
        return None
    text = f"{target.name} has only two values, {target.low:g} and {target.high:g}, but is fitted as a quantity:"
    text += f" {beyond:.0%} of the predicted probability lies outside them."
    if (target.low, target.high) == (0, 1):
        return Finding("two values", text, Remedy("Use the bernoulli family", family="bernoulli"))
    return Finding("two values", text, Remedy("Recode the two values as 0 and 1, and use the bernoulli family"))


def _beyond_chance(share: float, rows: Residuals) -> bool:
    """Whether some row should have fallen where this share of the predictions does."""
    return bool(np.exp(-share * rows.target.rows) < FALSE_ALARMS)


def _out_of_range(rows: Residuals) -> Finding | None:
    target = rows.target
    if target.low < 0:
        return None
    top = 1 if target.high <= 1 else 100 if target.high <= 100 else None
    under, over = rows.mass_to(0.0).mean(), 1 - rows.mass_to(top).mean() if top else 0.0
    if under >= IMPOSSIBLE and (counts := count_family(rows)):
        text = f"{target.name} holds counts, but is fitted as a continuous quantity: {under:.0%} of the predicted"
        return Finding("counts", f"{text} probability is below 0.", counts)
    if under + over < IMPOSSIBLE or not _beyond_chance(under + over, rows):
        return None
    if top and (top == 1 or (over > IMPOSSIBLE / 2 and _beyond_chance(over, rows))):
        text = (
            f"{target.name} stays between 0 and {top}, but {under + over:.0%} of the predicted probability is outside"
        )
        squeezed = "logit(0.005 + 0.99 * {})" if top == 1 else "logit(0.005 + 0.0099 * {})"
        remedy = Remedy("Model the target's logit, moved in from its ends", target=squeezed)
        if top == 1 and target.low > 0 and target.high < 1:
            remedy = Remedy("Use the beta family", family="beta")
        return Finding("range", f"{text} that range.", remedy)
    if under < IMPOSSIBLE:
        return None
    text = f"{target.name} is never negative, but {under:.0%} of the predicted probability is below 0"
    text += f", as is the predicted mean of {np.mean(rows.mean < 0):.0%} of the rows." if _often(rows.mean < 0) else "."
    return Finding("range", text, log_target(rows))


def _often(happens: Array) -> bool:
    return bool(happens.mean() >= 0.005)


def log_target(rows: Residuals) -> Remedy:
    if rows.target.positive:
        return Remedy("Model the log of the target", target="log({})")
    return Remedy("Model the log of 1 plus the target", target="log1p({})")


def count_family(rows: Residuals) -> Remedy | None:
    """For a target that looks like counts: whole numbers from near 0, that vary at least as a Poisson's do."""
    target = rows.target
    if rows.discrete or target.transformed or not target.whole or not 0 <= target.low <= 10:
        return None
    dispersion = np.mean(np.square(rows.y - rows.mean)) / max(rows.y.mean(), 1e-12)
    if dispersion < 0.6 or np.median(rows.y) > LARGE_COUNT:
        return None
    family = "negative-binomial" if dispersion > 1.25 else "poisson"
    return Remedy(f"Use the {family} family", family=family)


def pile_of_zeros(rows: Residuals) -> Finding | None:
    if rows.binary or rows.target.two_valued or rows.target.low != 0:
        return None
    if not rows.discrete and rows.target.whole and count_family(rows):
        return None  # a family for counts may well expect them
    chances, zeros = rows.mass_to(0.0) if rows.discrete else np.zeros(len(rows)), np.count_nonzero(rows.y == 0)
    excess = zeros - chances.sum()
    p = special.ndtr(-(excess - 0.5) / np.sqrt(chances @ (1 - chances) + 1))
    may_be_rounding = not rows.discrete and rows.target.whole and zeros < len(rows) / 5
    if excess < PILE * len(rows) or p > FALSE_ALARMS or may_be_rounding:
        return None
    name = rows.target.name
    text = f"{name} has a pile of zeros: {zeros / len(rows):.0%} of the rows, where the model expects"
    text += f" {chances.mean():.0%}."
    rest = f"{name} - 1 in the negative-binomial family" if rows.discrete else f"{name} in the gamma family"
    words = f"Fit two models (a hurdle): {name} > 0 in the bernoulli family, and, on the rows above 0, {rest}"
    return Finding("zeros", text, Remedy(words))
