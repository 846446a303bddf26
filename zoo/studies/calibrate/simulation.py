"""One simulation: fit data that a truth from the prior gave, and rank that truth among the draws."""

import contextlib
import dataclasses
import math
import sys
from dataclasses import dataclass

import numpy as np
from scipy import stats

from zoo.inference.routes import Settings
from zoo.models import Array, Draws, thin
from zoo.studies.check.discrepancies import Chains
from zoo.studies.terminal import reason

from .subjects import Case, Subject

LEVELS = 50  # the ranks 0 … 49, among 49 draws
LONGER = (1, 4, 16)  # a chain that is worth fewer draws than are ranked is run again, this many times as long
MOST_DRAWS = 250  # in each chain, at which the quantities are computed


@dataclass(frozen=True, eq=False)
class Outcome:
    """A rank for each quantity, or why there are none."""

    ranks: Array | None
    sampler: str = ""
    form: str = ""
    mixed: bool = True
    diverged: bool = False
    error: str = ""


def simulate(
    subject: Subject, settings: Settings, truths: Draws, observed: Draws, seeds: Array, ranked: Array
) -> list[Outcome]:
    """A batch of simulations, with a truth, its data and a seed for each. `ranked` picks among the quantities."""
    case_of, outcomes = subject.cases(settings), []
    for k, seed in enumerate(seeds.tolist()):
        truth, data = {name: x[k : k + 1] for name, x in truths.items()}, {name: x[k] for name, x in observed.items()}
        try:
            if not all(np.isfinite(x).all() for x in data.values()):
                raise ValueError("the prior gave data that are not finite")
            with contextlib.redirect_stdout(sys.stderr):  # a sampler's chatter is no part of the result
                outcomes.append(_ranked(case_of(data), dataclasses.replace(settings, seed=seed), truth, ranked))
        except Exception as error:  # a wide prior can give data that nothing fits
            outcomes.append(Outcome(None, error=reason(error).rstrip(".")))
    return outcomes


def _ranked(case: Case, settings: Settings, truth: Draws, ranked: Array) -> Outcome:
    for times in LONGER:
        sample, form = case.run(settings.seed, times * (settings.draws or 0))
        spaced = {name: x[:, :: math.ceil(x.shape[1] / MOST_DRAWS)] for name, x in sample.draws.items()}
        draws = _columns(case.quantities(dataclasses.replace(sample, draws=spaced).flat))[ranked]
        if not np.isfinite(draws).all():
            raise ValueError("some posterior draws were not finite")
        if mixed := _mixed(draws, settings.chains, sample.independent):
            break
    kept = thin({"": draws.T}, LEVELS - 1)[""].T
    true = _columns(case.quantities(truth))[ranked]
    # The truth takes a random place among the draws that equal it.
    ties = np.random.default_rng(settings.seed).spawn(1)[0].integers((kept == true).sum(axis=1) + 1)
    diverged = bool(np.any(sample.stats.get("diverging", 0)))
    return Outcome((kept < true).sum(axis=1) + ties, sample.sampler, form, mixed, diverged)


def _mixed(draws: Array, chains: int, independent: bool) -> bool:
    """Whether they are worth as many draws as are ranked. A quantity that the data settle need not move."""
    moving = draws[np.ptp(draws, axis=1) > 0]
    if not len(moving):
        return False
    split = Chains(moving.reshape(len(moving), chains, -1), independent)
    return bool(split.ess(stats.rankdata(split.flat, axis=1)).min() >= LEVELS - 1)


def _columns(draws: Draws) -> Array:
    """Quantity × draw, with the variables in alphabetical order."""
    return np.vstack([np.reshape(draws[name], (len(draws[name]), -1)).T for name in sorted(draws)])
