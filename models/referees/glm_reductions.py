"""As much of a `GLM` problem as its PyMC model can be evaluated on, and as much of that as a closed form solves."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array
from ..core.method import Problem
from ..core.observations import Observations
from ..parts.additive_model import AdditiveModel
from ..parts.effects.groups import Group
from ..parts.effects.terms import column_scales
from ..parts.priors import Hyper, Prior

MOST_CELLS, MOST_EFFECTS, MOST_TERMS = 1_000_000, 400, 300  # rows × terms, of each grouping, and fixed
SOLVED_ROWS, SOLVED_EFFECTS, SOLVED_TERMS = 200, 40, 30
FIXED_PARTIAL = 0.3


def affordable[M: AdditiveModel](problem: Problem[M]) -> Problem[M]:
    return _within(problem, MOST_CELLS // max(min(problem.method.terms, MOST_TERMS), 50), MOST_EFFECTS, MOST_TERMS)


def solvable[M: AdditiveModel](problem: Problem[M]) -> Problem[M]:
    """Under a Gaussian likelihood: any terms, with σ and one sd free. Under another: three unknowns, or a grouping."""
    problem = _within(problem, SOLVED_ROWS, SOLVED_EFFECTS, SOLVED_TERMS)
    model = problem.method
    if not model.has_normal_priors:
        return problem
    if model.family == "gaussian":
        return _with_one_sd(problem)
    if model.smooths:
        problem = problem.reduced("without the smooths", model.replaced(smooths=()))
    if not model.groups:
        problem = _with_fixed(problem, ["df"])
        free = sum(isinstance(each, Prior) for each in problem.method.dispersion.values())
        return _on_terms(problem, 3 - free - (model.intercept is not False))
    group = model.groups[0]
    if len(model.groups) > 1 or group.grouping.slopes:
        grouping = group.grouping.replaced(slopes=(), intercept=True)
        only = problem.method.replaced(groups=[Group(grouping, group.sd[:1])])
        problem = problem.reduced(f"with only an intercept for each {grouping.name}", only)
    return _on_terms(_with_fixed(problem, list(model.dispersion)), int(model.intercept is False))


def _within[M: AdditiveModel](problem: Problem[M], rows: int, effects: int, terms: int) -> Problem[M]:
    """Whole levels are kept while they can be, since a few rows of each of many would leave nothing to pool."""
    problem = _on_terms(problem, terms)
    for g, group in enumerate(problem.method.groups):
        codes, most = group.codes(problem.data.X), max(effects // group.grouping.size, 2)
        if len(present := np.unique(codes)) > most:
            words = f"on {most} levels of {group.grouping.name}"
            problem = problem.reduced(words, data=problem.data.take(np.flatnonzero(codes < present[most])))
            problem = dataclasses.replace(problem, reductions=_latest(problem.reductions, group.grouping.name))
        problem = _renumbered(problem, g)
    if len(problem.data) > rows:
        kept = np.sort(np.random.default_rng(0).choice(len(problem.data), rows, replace=False))
        problem = problem.on_rows(kept)
    return problem


def _latest(reductions: tuple[str, ...], name: str) -> tuple[str, ...]:
    return (*(words for words in reductions[:-1] if not words.endswith(f" levels of {name}")), reductions[-1])


def _renumbered[M: AdditiveModel](problem: Problem[M], g: int) -> Problem[M]:
    """Without the levels of grouping g that earlier reductions left with no rows."""
    groups, X = list(problem.method.groups), problem.data.X.copy()
    grouping = groups[g].grouping
    present, codes = np.unique(X[:, grouping.column], return_inverse=True)
    if len(present) == grouping.levels or not problem.reductions:
        return problem
    X[:, grouping.column] = codes
    groups[g] = groups[g].replaced(grouping=grouping.replaced(levels=max(len(present), 2)))
    return Problem(problem.method.replaced(groups=groups), dataclasses.replace(problem.data, X=X), problem.reductions)


def _on_terms[M: AdditiveModel](problem: Problem[M], most: int) -> Problem[M]:
    """With the terms that follow y most closely. They come first in X, and the old X follows for the effects."""
    model, data = problem.method, problem.data
    if model.terms <= most and (model.effects or data.X.shape[1] == model.terms):
        return problem
    kept = np.sort(np.argsort(-_closeness(data, model.terms), kind="stable")[:most])

    def moved(columns: Sequence[int]) -> list[int]:
        return [d + len(kept) for d in columns]

    groups = [
        x.replaced(grouping=x.grouping.replaced(column=x.grouping.column + len(kept), slopes=moved(x.grouping.slopes)))
        for x in model.groups
    ]
    smooths = []
    for curve in model.smooths:
        by = None if curve.smooth.by is None else curve.smooth.by + len(kept)
        smooths.append(curve.replaced(smooth=curve.smooth.replaced(columns=moved(curve.smooth.columns), by=by)))
    w, centre = ([values[d] for d in kept] for values in (model.w or (), model.centre or ()))
    fewer = model.replaced(w=w, centre=centre, groups=groups, smooths=smooths)
    rest = dataclasses.replace(data, X=np.hstack([data.X[:, kept], data.X]) if model.effects else data.X[:, kept])
    if len(kept) == model.terms:
        return Problem(fewer, rest, problem.reductions)
    earlier = tuple(words for words in problem.reductions if not words.endswith(" fixed terms"))
    words = f"on {len(kept)} of the fixed terms" if len(kept) else "with the intercept in place of the fixed terms"
    return Problem(fewer, rest, (*earlier, words))


def _closeness(data: Observations, terms: int) -> Array:
    centre, scale = column_scales(data.X[:, :terms], about_mean=True)
    return np.abs((data.y - data.y.mean()) @ ((data.X[:, :terms] - centre) / scale))


def _typical(setting: Hyper) -> Hyper:
    return float(setting.ppf(0.3)) if isinstance(setting, Prior) and setting.proper else setting


def _with_fixed[M: AdditiveModel](problem: Problem[M], names: list[str]) -> Problem[M]:
    model = problem.method
    if not (free := [name for name in names if isinstance(model.dispersion.get(name), Prior)]):
        return problem
    fixed = {name: _typical(model.dispersion[name]) for name in free}
    return problem.reduced(f"with {' and '.join(free)} fixed", model.replaced(**fixed))


def _with_one_sd[M: AdditiveModel](problem: Problem[M]) -> Problem[M]:
    model, free = problem.method, 0

    def kept(setting: Hyper) -> Hyper:
        nonlocal free
        free += isinstance(setting, Prior)
        return setting if free <= 1 else _typical(setting)

    groups = [
        group.replaced(
            sd=[*map(kept, group.sd)], partials=group.partials or (FIXED_PARTIAL,) * len(group.pairs) or None
        )
        for group in model.groups
    ]
    smooths = [curve.replaced(sd=kept(curve.sd)) for curve in model.smooths]
    fixed = ["all but one sd"] if free > 1 else []
    if any(len(group.lkj_shapes) for group in model.groups):
        fixed.append("the correlations")
    if not fixed:
        return problem
    return problem.reduced(f"with {' and '.join(fixed)} fixed", model.replaced(groups=groups, smooths=smooths))
