"""What a sampler gives back: draws, and notes on how far to trust them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from .arrays import Draws

type Verdict = Literal["pass", "fail", "inconclusive"]
type Progress = Callable[[float], None]
"""Told the fraction of the work that is done."""
ENSEMBLE = "ensemble"
"""The sampler of draws whose chains string together runs from many modes. Its notes give the verdict; R-hat cannot."""


@dataclass(frozen=True)
class Note:
    """Something that the user should know. A fit's verdict is no better than that of its worst note."""

    text: str
    verdict: Verdict = "pass"


@dataclass(frozen=True, eq=False)
class Sample:
    """What a sampler made. Arrays are chain × draw × …; `stats` uses PyMC's names (diverging, energy, lp, …)."""

    draws: Draws
    sampler: str
    stats: Draws = field(default_factory=dict)
    independent: bool = False  # the draws are not a Markov chain, so R-hat and ESS say nothing
    notes: tuple[Note, ...] = ()
    seconds: dict[str, float] = field(default_factory=dict)  # "compile" and "sample"
    # Evaluations of the gradient, and of the log density alone, with warm-up and retries. NaN where it is not known.
    gradients: float = math.nan
    densities: float = math.nan
    converged: bool = True  # False if an approximation's optimiser had not settled, so that more effort may help

    def __post_init__(self) -> None:
        # One memory layout, so that sums round alike before and after saving.
        object.__setattr__(self, "draws", {name: np.ascontiguousarray(x) for name, x in self.draws.items()})

    @property
    def flat(self) -> Draws:
        """The draws with the chains joined."""
        return {name: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) for name, x in self.draws.items()}


def in_chains(draws: Draws, chains: int) -> Draws:
    """Flat draws as chain × draw × …"""
    return {name: x.reshape(chains, len(x) // chains, *x.shape[1:]) for name, x in draws.items()}
