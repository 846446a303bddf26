"""What the mean has missed: a curve, an interaction, a season, or a difference between groups.

The clearest pattern is taken out of the residuals before the next is sought, so that one fault is not named twice.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zoo.models import Array

from .findings import FALSE_ALARMS, Finding, Remedy, in_formula
from .regression import Explained, Leftover
from .residuals import MOST_LEVELS, Residuals, Variable
from .seasons import strongest_period
from .support import log_target

LEAST_SHARE = 0.02  # of the residuals' variance, for a pattern to matter; half that for yes or no
MOST_PATTERNS = 4
MOST_PAIRS = 4  # that are tested in full, after a screen of all
KNOTS = 8
FEW_LEVELS = 8  # of a quantity, below which a weight for each is simpler than a smooth
HARMONICS = 4


class Pattern(NamedTuple):
    kind: str
    subject: str  # of a sentence
    remedy: Remedy
    found: Explained
    tries: float  # how many like it were looked for
    columns: Array | None  # that take it out
    label: str = ""  # the number that turned out to label groups
    cycles: float = np.nan  # of a season, over the range of its input


def missed_patterns(rows: Residuals, left: Leftover) -> tuple[list[Finding], Leftover]:
    """The findings, and the residuals without them."""
    findings: dict[str, Finding] = {}
    seasons: list[float] = []
    total, least = left.z @ left.z, LEAST_SHARE / (2 if rows.binary else 1)
    for _ in range(MOST_PATTERNS):
        searches = (_curves, _seasons, _groups, _interactions, _bend)
        remaining = left.z @ left.z / max(total, 1e-300)
        clear = [
            each
            for search in searches
            for each in search(rows, left)
            if each.found.p * each.tries < FALSE_ALARMS
            and each.found.share * remaining >= least
            and each.subject not in findings
            and not any(abs(each.cycles - known) < 3 for known in seasons)  # the same season, changing in size
        ]
        # A curve in the prediction names no input, so any pattern that does is more use.
        clear = [each for each in clear if not each.remedy.model] or clear
        if any(each.kind == "slopes" for each in findings.values()):  # a grouping's term can be rewritten only once
            clear = [each for each in clear if each.kind != "slopes"]
        if not clear:
            break
        # Of patterns that are all beyond doubt, the one that explains most for its number of weights (by BIC).
        best = min(clear, key=lambda x: len(rows) * np.log1p(-x.found.share) + x.found.df * _cost(x, len(rows)))
        text = f"{best.subject}, which accounts for {best.found.share * remaining:.0%} of the residual variance."
        findings[best.subject] = Finding(best.kind, text, best.remedy)
        seasons.append(best.cycles)
        if best.label:  # from here on it is a grouping, whose levels may differ in their slopes too
            regrouped = (replace(x, kind="group") if x.name == best.label else x for x in rows.variables)
            rows = replace(rows, variables=tuple(regrouped))
        whole = best.found if best.columns is None else left.along(best.columns)
        left = left.less(whole, best.columns) if whole.df else left.less(best.found)
    return list(findings.values()), left


def _cost(pattern: Pattern, size: int) -> float:
    """Of each weight, beyond the one that `share` has already charged. A group's effects are shrunk, so cost less."""
    return 1.0 if pattern.kind == "groups" else float(np.log(size)) - 1


def _curves(rows: Residuals, left: Leftover) -> Iterator[Pattern]:
    quantities = [each for each in rows.variables if each.is_quantity]
    for each in quantities:
        x, name, order = each.linear, in_formula(each.name), np.argsort(each.values, kind="stable")
        knots = np.quantile(x, np.linspace(0, 1, min(KNOTS, len(rows) // 12) + 2)[1:-1])
        # Each cubic piece points away from the middle, which keeps the columns far from parallel.
        pieces = (np.where(knots > np.median(x), 1, -1) * (x - knots)).clip(0) ** 3
        spline = rows.gain[:, None] * np.hstack([x, x**2, x**3, pieces])
        remedy = Remedy(f"Add a curve in {each.name}", terms=(f"s({name})",), without=(name,))
        if each.levels < FEW_LEVELS:
            remedy = Remedy(f"Treat {each.name} as a category", terms=(f"C({name})",), without=(name,))
        for columns in (spline[:, :2], spline[:, :4], spline):
            found = left.along(columns, order)
            yield Pattern(
                "curve", f"The model misses a curve in {each.name}", remedy, found, 3 * len(quantities), spline
            )


def _seasons(rows: Residuals, left: Leftover) -> Iterator[Pattern]:
    quantities = [each for each in rows.variables if each.is_quantity]
    for each in quantities:
        season = strongest_period(each, left.z)
        if season is None or season.p * len(quantities) > FALSE_ALARMS:
            continue
        angles = 2 * np.pi * (each.values / season.period % 1)[:, None] * np.arange(1, HARMONICS + 1)
        columns = rows.gain[:, None] * np.hstack([np.cos(angles), np.sin(angles)])
        period = f'"{season.words}"' if each.kind == "date" else season.words
        term = f"s({in_formula(each.name)}, period={period})"
        remedy = Remedy(f"Add a cycle in {each.name} with a period of {season.words}", terms=(term,))
        subject = f"The model misses a season in {each.name} with a period of {season.words}"
        found, cycles = left.along(columns)._replace(p=season.p), np.ptp(each.values) / season.period
        yield Pattern("season", subject, remedy, found, len(quantities), columns, cycles=cycles)


def _may_label_groups(variable: Variable) -> bool:
    """A rough curve would pass for groups, so a few uneven doses do not count, nor does a rounded measurement."""
    if not variable.is_quantity or not 6 <= variable.levels <= 0.6 * len(variable.values):
        return False
    if variable.levels < FEW_LEVELS:
        return bool(np.ptp(np.diff(np.unique(variable.values))) == 0)
    return variable.levels <= MOST_LEVELS or not (variable.values % 1).any()


def _groups(rows: Residuals, left: Leftover) -> Iterator[Pattern]:
    """A number that only labels groups; and, in groups that the model has, slopes that differ."""
    labels = [each for each in rows.variables if _may_label_groups(each)]
    for each in labels:
        name = in_formula(each.name)
        subject = f"Rows with the same {each.name} are not independent: it groups them into {each.levels:,} levels"
        remedy = Remedy(f"Give each {each.name} an effect of its own", terms=(f"(1 | {name})",), without=(name,))
        if (each.values % 1).any():  # a measurement of each group, which keeps its slope
            remedy = replace(remedy, without=())
        if each.kind == "date":
            remedy = Remedy(f"Give each {each.name} an effect of its own, through a copy of that column as a group")
        yield Pattern("groups", subject, remedy, left.by_level(each.codes, rows.gain), len(labels), None, each.name)
    groups = [each for each in rows.variables if each.kind == "group"]
    slopes = [each for each in rows.variables if each.linear.shape[1] == 1 and each.kind != "date"]
    for group, each in itertools.product(groups, slopes):
        x, weights = each.linear[:, 0], rows.gain**2
        means = np.bincount(group.codes, weights * x) / np.bincount(group.codes, weights).clip(1e-300)
        within = x - means[group.codes]
        if np.bincount(group.codes).mean() < 3:  # within a pair, a slope is just the noise
            continue
        name, old = in_formula(group.name), f"(1 | {in_formula(group.name)})"
        words = f"Give each {group.name} a slope of its own in {each.name}"
        remedy = Remedy(words, terms=(f"({in_formula(each.name)} | {name})",), without=(old,))
        ones = left.by_level(group.codes, rows.gain)  # only the differences within a level can show its slope
        found = left.less(ones).by_level(group.codes, rows.gain * within)
        subject = f"The model misses how the slope of {each.name} differs by {group.name}"
        yield Pattern("slopes", subject, remedy, found, len(groups) * len(slopes), None)


def _interactions(rows: Residuals, left: Leftover) -> Iterator[Pattern]:
    variables = [each for each in rows.variables if each.linear.size]
    if len(variables) < 2:
        return
    # The screen: the squared score of every product of two columns, summed over each pair of variables.
    L = np.hstack([each.linear for each in variables])
    scores = (L.T @ (L * (rows.gain * left.z)[:, None])) ** 2 / ((L**2).T @ (L * rows.gain[:, None]) ** 2).clip(1e-12)
    widths = np.array([each.linear.shape[1] for each in variables])
    starts, sizes = np.cumsum(widths) - widths, np.outer(widths, widths)
    sums = np.add.reduceat(np.add.reduceat(scores, starts, axis=0), starts, axis=1) / max(left.z.var(), 1e-300)
    promise = (sums - sizes) / np.sqrt(sizes)
    pairs = [
        pair for pair in itertools.combinations(range(len(variables)), 2) if sizes[pair] <= min(100, len(rows) / 4)
    ]
    for i, j in sorted(pairs, key=lambda pair: -promise[pair])[:MOST_PAIRS]:
        a, b = variables[i], variables[j]
        columns = rows.gain[:, None] * (a.linear[:, :, None] * b.linear[:, None, :]).reshape(len(rows), -1)
        remedy = Remedy(f"Let {a.name} and {b.name} interact", terms=(f"{in_formula(a.name)} * {in_formula(b.name)}",))
        subject = f"The model misses an interaction of {a.name} and {b.name}"
        yield Pattern("interaction", subject, remedy, left.along(columns), len(pairs), columns)


def _bend(rows: Residuals, left: Leftover) -> Iterator[Pattern]:
    """Tukey's test of additivity: a curve in the prediction itself, where no one input shows it."""
    prediction = rows.prediction
    if len(rows.variables) == 1 or not prediction.is_quantity:
        return
    columns = rows.gain[:, None] * prediction.linear**2
    found = left.along(columns)
    remedy = Remedy("Let the function bend, with curves or interactions", model="gp")
    if rows.target.positive and rows.family in ("gaussian", "student") and columns[:, 0] @ left.z > 0:
        remedy = log_target(rows)
    yield Pattern("curve", "The model misses a curve in its own prediction", remedy, found, 2, columns)
