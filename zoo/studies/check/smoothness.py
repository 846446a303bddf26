"""Whether a log density is smooth where the draws lie, as Stein's identity needs it to be.

Over a short step, the change in a smooth log density is the average of its slopes at the ends times the step. What is
left over shrinks eightfold each time the step is halved, and by half at a kink, which does no harm. At a jump or a hard
boundary it does not shrink at all. So a step is taken from every draw, and the worst are halved again and again. An
edge that so many steps all miss has too little mass beside it to move the test.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from zoo.models import Array, spaced

type Evaluate = Callable[[Array], tuple[Array, Array]]
"""point × coordinate → the log density at each, and its gradient."""

MOST_STEPS, FEWEST_STEPS = 50_000, 16
HALVINGS = 30
LEAST_JUMP = 0.01  # nats
NEGLIGIBLE = 5.0  # nats below the lowest draw, where nothing that the density does can matter


class Flaw(NamedTuple):
    """What is wrong, and the coordinate along which the flaw lies, if one was found."""

    kind: Literal["boundary", "jump", "wrong gradient"]
    coordinate: int | None


class Points(NamedTuple):
    """Points, one to a row, with the log density and its gradient at each."""

    x: Array
    logp: Array
    score: Array

    def take(self, rows: Array) -> "Points":
        return Points(*(part[rows] for part in self))

    def where(self, rows: Array, others: "Points") -> "Points":
        """These points in the chosen rows, and the others in the rest."""
        return Points(*(np.where(rows, ours.T, theirs.T).T for ours, theirs in zip(self, others, strict=True)))


def find_flaw(evaluate: Evaluate, draws: Points, moves: Array) -> Flaw | None:
    """The edge, jump or wrong gradient near the draws, if there is one. `moves` marks the coordinates to vary."""

    def at(x: Array) -> Points:
        return Points(x, *evaluate(x))

    # The difference of two draws has the posterior's own shape, so that no step leaves a narrow ridge.
    start, rng = draws.take(spaced(len(draws.x), MOST_STEPS)), np.random.default_rng(0)
    steps = (rng.permutation(start.x) - rng.permutation(start.x)) * moves * min(0.3, 2 / np.sqrt(moves.sum()))
    some = spaced(len(steps), 200)
    near = start.take(some)
    if all(_misled(near, at(near.x + shrink * steps[some]), shrink) for shrink in (1e-2, 1e-4, 1e-6)):
        return Flaw("wrong gradient", None)

    end, floor = at(start.x + steps), draws.logp.min() - NEGLIGIBLE
    for _ in range(HALVINGS):
        left_over = np.where(np.fmax(start.logp, end.logp) > floor, _left_over(start, end), 0)
        worst = np.argsort(-left_over)[: max(len(left_over) // 2, FEWEST_STEPS)]
        worst = worst[left_over[worst] > LEAST_JUMP]
        if not len(worst):
            return None
        start, end = start.take(worst), end.take(worst)
        middle = at((start.x + end.x) / 2)
        in_first_half = _left_over(start, middle) >= _left_over(middle, end)
        start, end = start.where(in_first_half, middle), middle.where(in_first_half, end)
    # Only the change itself counts now: at a cusp the slopes stay wild, and the density is continuous.
    change = np.nan_to_num(np.abs(end.logp - start.logp), nan=np.inf, posinf=np.inf)
    found = np.flatnonzero((change > LEAST_JUMP) & (start.logp > floor))
    if not len(found):
        return None
    k = found[0]
    kind: Literal["boundary", "jump"] = "jump" if np.isfinite(change[k]) else "boundary"
    return Flaw(kind, _crossing(evaluate, start.x[k], end.x[k], start.logp[k]))


def _misled(start: Points, end: Points, shrink: float) -> bool:
    """Whether the gradient is out by over 1% on most of these steps, which are too short for any curve to matter."""
    return bool(np.median(_left_over(start, end) - 0.01 * np.abs(_predicted(start, end))) > 1e-4 * shrink)


def _predicted(start: Points, end: Points) -> Array:
    return ((start.score + end.score) * (end.x - start.x)).sum(axis=1) / 2


def _left_over(start: Points, end: Points) -> Array:
    """The change that neither the slopes nor rounding explain. It is infinite where the step leaves the support."""
    unexplained = np.abs(end.logp - start.logp - _predicted(start, end)) - 1e-13 * np.abs(start.logp)
    return np.nan_to_num(unexplained, nan=np.inf, posinf=np.inf)


def _crossing(evaluate: Evaluate, before: Array, after: Array, logp: float) -> int:
    """The coordinate whose move takes the density over its edge, when they are moved one after another."""
    low, high = 0, len(before)
    while high - low > 1:
        middle = (low + high) // 2
        moved = evaluate(np.concatenate([after[:middle], before[middle:]])[None])[0].item()
        low, high = (middle, high) if abs(moved - logp) <= LEAST_JUMP else (low, middle)
    return low
