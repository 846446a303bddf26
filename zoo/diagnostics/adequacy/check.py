"""Every check in turn, and the verdict."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from zoo.models import Array

from .findings import Finding, ModelCheck
from .influence import Shifts, held_back, influential_rows
from .noise import wrong_noise
from .patterns import missed_patterns
from .regression import Leftover, winsorised
from .residuals import Residuals
from .serial import serial_correlation
from .support import pile_of_zeros, wrong_support

LEAST_ROWS = 8
FEW_ROWS = 50  # below which only a gross fault shows
MOST_VARIABLES, MOST_COLUMNS = 30, 200


def examine(
    rows: Residuals, sampled: Array, shifts: Shifts | None, name: Callable[[int], str], prior: Finding | None
) -> tuple[list[Finding], list[str]]:
    """The findings, with causes before what they might cause; and sentences on how far the checks went.

    `sampled` marks a fair sample among the rows. The others are extreme ones, there only in case they are influential.
    `name` gives the row at a place as the user knows it.
    """
    if rows.design.shape[1] > min(MOST_COLUMNS, sampled.sum() / 2):
        rows = dataclasses.replace(rows, design=rows.design[:, :0])
    influence, places = influential_rows(rows, shifts, name) if shifts else (None, np.zeros(0))
    rows, limits = _leading_variables(rows.take(sampled))
    support = wrong_support(rows)
    if support and support.kind == "two values":
        return [support], ["The other checks wait until that is mended."]

    # An influential row tilts the residuals of all the others, which would pass for a pattern.
    usual = ~np.isin(rows.places, places)
    usual |= usual.sum() < LEAST_ROWS
    mean = _mean_misfit(rest := rows.take(usual))
    if mean.patterns and not usual.all():  # the pattern is real, and those rows may only be its far end
        mean = _mean_misfit(rest := rows)
        influence = influence if np.abs(mean.left.z[~usual]).max() > 3 * mean.left.z.std() else None
        usual = np.ones(len(rows), dtype=bool)
    if not influence and not (prior and prior.matters):
        prior = held_back(rest, winsorised(rest.expected_z)) or prior
    errors = rows.z.copy()
    errors[usual] -= mean.explained + (mean.trend if prior and prior.matters else 0)
    noise = None if support else wrong_noise(rows, errors, len(rows) - mean.df)
    if support or (noise and noise.kind in ("overdispersion", "noise level")):
        influence = None  # on the wrong scale, ordinary rows look surprising
    found = [
        support,
        prior,
        *mean.patterns,
        serial_correlation(rest, mean.left.z),
        noise,
        pile_of_zeros(rows),
        influence,
    ]
    findings = sorted(filter(None, found), key=lambda finding: not finding.matters)
    if not any(finding.matters for finding in findings):
        limits = [_nothing_found(rows), *limits]
    return findings, limits


class MeanMisfit(NamedTuple):
    patterns: list[Finding]
    left: Leftover  # the residuals without them, and without the trend
    explained: Array  # their part of each row's z
    df: int  # which took this many weights
    trend: Array  # the part of z along the model's own terms


def _mean_misfit(rows: Residuals) -> MeanMisfit:
    z = winsorised(rows.expected_z)
    start = Leftover.of(z, rows.tangent)
    patterns, left = missed_patterns(rows, start)
    # A steep curve reaches past where z was cut off, and that part of it must not pass for heavy tails.
    beyond = left.known @ (left.known.T @ (rows.expected_z - z)) if patterns else 0
    return MeanMisfit(patterns, left, start.z - left.z + beyond, start.df - left.df, z - start.z)


def _leading_variables(rows: Residuals) -> tuple[Residuals, list[str]]:
    """Those that vary; of many, those that go most with the prediction."""
    variables, limits = [each for each in rows.variables if each.levels > 1], []
    if len(variables) > MOST_VARIABLES:
        eta = rows.eta - rows.eta.mean()
        limits.append(f"Patterns were sought along the {MOST_VARIABLES} strongest of the {len(variables):,} inputs.")
        variables.sort(key=lambda x: -np.abs(eta @ x.linear / x.linear.std(axis=0)).max() if x.linear.size else -np.inf)
    return dataclasses.replace(rows, variables=tuple(variables[:MOST_VARIABLES])), limits


def _nothing_found(rows: Residuals) -> str:
    along = "the inputs" if rows.variables else "the prediction"
    text = f"No misfit that matters was found in the {'outcomes' if rows.binary else 'errors'} or along {along}"
    text += "." if rows.binary else f", and {rows.coverage}."
    return text + (" So few rows can show only a gross fault." if len(rows) < FEW_ROWS else "")


def concluded(
    findings: Sequence[Finding], scope: Sequence[str], advice: Sequence[str], command: str = ""
) -> ModelCheck:
    doubtful = any(finding.matters for finding in findings)
    texts = [finding.text for finding in findings]
    notes = (*texts, *scope) if doubtful else (*scope[:1], *texts, *scope[1:])
    return ModelCheck("doubtful" if doubtful else "adequate", notes, tuple(advice), command, tuple(findings))
