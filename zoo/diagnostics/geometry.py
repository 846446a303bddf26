"""Where in the posterior a sampler struggles: the place where divergences gather, and the neck of a funnel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from zoo.models import Array, Draws


@dataclass(frozen=True)
class Gathering:
    name: str
    high: bool
    edge: float  # the quartile on that side
    share: float  # of the divergences, at the edge or beyond
    usual: float  # the same share of all draws: a quarter, or more where values tie

    def __str__(self) -> str:
        size, side = ("large", "more") if self.high else ("small", "less")
        shares = f"{self.share:.0%} of them lie at {self.edge:.3g} or {side}, against {self.usual:.0%} of all draws"
        return f"{self.name} is {size}: {shares}"


@dataclass(frozen=True)
class Funnel:
    scale: str  # a scalar
    members: str  # the vector whose elements close up at one end of the scale's range
    high: bool  # the neck is at large values, as it is for a precision

    def __str__(self) -> str:
        return f"the elements of {self.members} close up as {self.scale} {'grows' if self.high else 'shrinks'}"


def find_gathering(scalars: Draws, diverging: Array) -> Gathering | None:
    """The outer quarter of a scalar's range that holds most divergences, if chance would not put so many there."""
    count = int(diverging.sum())
    if not count or not scalars:
        return None
    candidates = []
    for name, chains in scalars.items():
        x = np.asarray(chains, dtype=float)
        low, high = np.quantile(x, [0.25, 0.75])
        for is_high, edge, outer in ((False, low, x <= low), (True, high, x >= high)):
            candidates.append(Gathering(name, is_high, float(edge), outer[diverging].mean(), outer.mean()))
    best = max(candidates, key=lambda candidate: candidate.share - candidate.usual)
    chance = special.bdtrc(round(best.share * count) - 1, count, best.usual) * len(candidates)
    return best if best.share - best.usual > 0.25 and chance < 0.01 else None


def find_funnel(variables: Draws, scalars: Draws, gathering: Gathering | None, slowest: Sequence[str]) -> Funnel | None:
    """A vector whose spread collapses at one end of a scalar that the sampler has trouble with.

    A non-centred model has the same shape in its derived variables and no trouble there, which is why only the
    scalars that gather divergences or mix slowest are tried.
    """
    spreads = {
        name: x.reshape(x.shape[0] * x.shape[1], -1).std(axis=1)
        for name, x in variables.items()
        if x[0, 0].size > 2 and np.isfinite(x).all()
    }
    for scale in [gathering.name, *slowest] if gathering else slowest:
        order = np.argsort(scalars[scale], axis=None, kind="stable")
        tenth = max(len(order) // 10, 1)
        for members, spread in spreads.items():
            if scale.startswith(f"{members}["):
                continue
            low, high = np.median(spread[order[:tenth]]), np.median(spread[order[-tenth:]])
            neck_is_high = bool(high < low)
            opposed = gathering is not None and gathering.name == scale and gathering.high != neck_is_high
            if max(low, high) > 3 * min(low, high) and not opposed:
                return Funnel(scale, members, neck_is_high)
    return None
