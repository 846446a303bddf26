"""Where a sampler struggles: the place where divergences gather, the neck of a funnel, and labels that switch."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from zoo.models import Array, Draws, r_hat

MOST_COMPONENTS = 10  # of a mixture whose labels are watched


@dataclass(frozen=True)
class Gathering:
    """An outer quarter of a scalar's range, in which divergences gather."""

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
    """A vector whose spread a scale controls."""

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


def find_label_switching(variables: Draws) -> list[str]:
    """The variables whose elements trade places, between chains or within one, as a mixture's components can."""
    return list(dict.fromkeys(name for name, x in _components(variables) if _switches(x)))


def _components(variables: Draws) -> Iterator[tuple[str, Array]]:
    """What could be a mixture's components, as chain × draw × component.

    Those are the elements along any short axis of a small variable, or scalars with names such as mu1 and mu2.
    """
    families = defaultdict(list)
    for name, x in variables.items():
        if x.dtype.kind != "f" or x[0, 0].size > MOST_COMPONENTS**2 or not np.isfinite(x).all():
            continue
        if x.ndim == 2:
            families[re.sub(r"(_?\d+|_[a-zA-Z])$", "", name)].append(name)
        for axis in range(2, x.ndim):
            if 2 <= x.shape[axis] <= MOST_COMPONENTS:
                slices = np.moveaxis(x, axis, -1).reshape(*x.shape[:2], -1, x.shape[axis])
                yield from ((name, each) for each in np.moveaxis(slices, 2, 0))
    for names in families.values():
        if 2 <= len(names) <= MOST_COMPONENTS:
            yield " and ".join(names), np.stack([variables[name] for name in names], axis=-1)


def _switches(x: Array) -> bool:
    """Whether each draw's sorted values are alike in all chains and have a clear gap, across which elements swap."""
    ordered = np.sort(x, axis=2)
    for rank in range(x.shape[2] - 1):
        low, high = ordered[..., rank], ordered[..., rank + 1]
        if (high - low).mean() <= 3 * (high - low).std():  # elements that merely overlap often come close
            continue
        above = (x >= high[..., None]).mean(axis=(0, 1))  # each element's share of draws above the gap
        with np.errstate(divide="ignore", invalid="ignore"):
            if ((above > 0.05) & (above < 0.95)).any() and r_hat(low) < 1.1 and r_hat(high) < 1.1:
                return True
    return False
