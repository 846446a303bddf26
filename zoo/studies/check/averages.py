"""Tests that terms average 0, which keep their level when the terms are autocorrelated, skewed or heavy-tailed.

Terms are quantity × draw, with the chains end to end. A test is a row of an `Agreement`'s table, with some `WORKING`.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from zoo.diagnostics.diagnosis import listed
from zoo.models import Array

from .agreement import POWER
from .discrepancies import Chains

HEAVY = 0.5  # the Pareto k past which a tail has no variance
BLOCKS = 40  # of each chain, whose averages show a slow drift
WORKING = ["skewness", "pareto_k", "resolution"]
"""The skewness of the average itself, the terms' tail index, and the error that moves z by 1."""


class Drifting(Chains):
    """Chains in which a slow drift may lie under fast noise, where the usual estimate of an ESS stops too soon."""

    def ess(self, series: Array) -> Array:
        _, chains, length = self.values.shape
        if self.independent or length < 2 * BLOCKS:
            return super().ess(series)
        whole_blocks = series.reshape(len(series), chains, length)[:, :, : length // BLOCKS * BLOCKS]
        blocks = Chains(whole_blocks.reshape(len(series), chains, BLOCKS, -1).mean(axis=3), independent=False)
        slow = blocks.ess(blocks.flat) * series.var(axis=1) / blocks.flat.var(axis=1)
        return np.fmin(super().ess(series), slow)


def averages(
    draws: Chains,
    quantities: Sequence[str] | Array,
    statistic: str,
    terms: Array,
    response: Array | float = np.nan,
    bias: Array | float = 0.0,
) -> pd.DataFrame:
    """A test that each row of `terms` averages 0, with `error` and `mcse` in the terms' own sds.

    `response` is how far an error of 1 would move the average, where the test's power is to be stated, and `bias` is
    the size of any error in the average beyond Monte Carlo's.
    """
    mean, sd = terms.mean(axis=1), terms.std(axis=1).clip(1e-12)
    standard = np.nan_to_num((terms - mean[:, None]) / sd[:, None])
    ess = draws.ess(standard)
    mcse = np.hypot(sd / np.sqrt(ess), bias)
    # Runs of like terms, as a chain makes them, leave an average up to 1.5 times as skewed as its ESS would suggest.
    skewness = (standard * standard * standard).mean(axis=1) * (1 if draws.independent else 1.5)
    resolution = np.where(np.isfinite(sd), mcse / response, np.inf)
    columns = {"sampled": np.nan, "reference": np.nan, "error": mean / sd, "mcse": mcse / sd}
    columns |= {"z": np.nan_to_num(mean / mcse), "ess": ess, "family": _family(statistic)}
    columns |= {"skewness": skewness / np.sqrt(ess), "pareto_k": _tail_index(terms), "resolution": resolution}
    return pd.DataFrame({"quantity": quantities, "statistic": statistic, **columns})


def _family(statistic: str) -> str:
    if statistic in ("skewness", "kurtosis"):
        return "shape"
    return "correlation" if statistic.endswith("correlation") else statistic.split()[0]


def widths(
    draws: Chains,
    quantities: Sequence[str] | Array,
    statistic: str,
    terms: Array,
    response: Array | float = np.nan,
    bias: Array | float = 0.0,
) -> pd.DataFrame:
    """As `averages`, with errors as a log ratio of sds. A normal's terms average its ratio of variances, less 1."""
    rows, ratio = averages(draws, quantities, statistic, terms, response, bias), 1 + terms.mean(axis=1)
    # Draws that are far too wide can have such wild gradients that their average is lost in its own error. Capping
    # the terms can only lower the average, so one that stays above 0 still convicts.
    if (wild := np.flatnonzero(rows.pareto_k > HEAVY)).size:
        capped = np.minimum(terms[wild], np.quantile(terms[wild], 0.9, axis=1, keepdims=True))
        tests = averages(draws, np.asarray(quantities)[wild], statistic, capped, bias=np.max(bias)).set_axis(wild)
        clearer = (tests.z > rows.z[wild].abs()).to_numpy()
        rows.loc[wild[clearer], "z"], ratio[wild[clearer]] = tests.z[clearer], 1 + capped[clearer].mean(axis=1)
    return rows.assign(error=np.log(ratio.clip(1e-6)) / 2, mcse=rows.mcse * terms.std(axis=1) / 2)


def with_limits(table: pd.DataFrame, usual: pd.Series) -> pd.DataFrame:
    """With each test's `limit`, whether it is `off`, and its `unseen` error. `usual` is the limit for normal terms."""
    # Skewed terms that happen to lack their long tail are off on the other side, and understate their error as well.
    # The limit on that side follows Hall's (1992) correction, and there is none if the tail has no variance.
    bend = (usual * table.skewness.abs() * 2 / 3).clip(1e-9, 10)
    raised = usual * np.expm1(bend) / bend
    limit = raised.where(table.pareto_k <= HEAVY, np.inf).where(table.skewness * table.z < 0, usual)
    return table.assign(
        limit=limit, off=table.z.abs() > limit, unseen=(raised + special.ndtri(POWER)) * table.resolution
    )


def _tail_index(terms: Array) -> Array:
    """Hill's estimate of each row's Pareto k, from its √N furthest terms. Past ½ there is no variance."""
    count = math.isqrt(terms.shape[1])
    distance = np.abs(terms - np.median(terms, axis=1, keepdims=True)).clip(1e-300)
    furthest = np.log(np.partition(distance, -count - 1, axis=1)[:, -count - 1 :])
    return furthest[:, 1:].mean(axis=1) - furthest[:, 0]


def heavy_tails(table: pd.DataFrame, draws: int, identified: bool) -> str:
    """Why more draws would not bring a pass, if the tests that it rests on have no Monte Carlo error to speak of."""
    needed = table[table.must_see.notna()]
    surely = needed.pareto_k * (1 - 3 / draws**0.25) > HEAVY  # by three of Hill's standard errors
    probably = (needed.pareto_k > HEAVY) & (draws >= 1000)
    # Products, and scores whose scale drifts, look heavier than they are. They get the benefit of the doubt.
    harmless = (needed.unseen <= needed.must_see) & ((needed.family != "mean") | (not identified))
    heavy = needed[surely | (probably & ~harmless)].sort_values("pareto_k", ascending=False)
    if heavy.empty:
        return ""
    return (
        f"The test does not apply: the gradient for {listed(list(heavy.quantity.unique()))} seems to have no finite "
        f"variance (Pareto k̂ {heavy.pareto_k.iloc[0]:.2f}, over {HEAVY}), as in the neck of a funnel or at stray draws."
    )
