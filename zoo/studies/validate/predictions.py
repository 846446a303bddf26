"""An engine's predictions at given draws, against the method's closed form and its PyMC model."""

from collections.abc import Iterator

import numpy as np

from zoo.inference.samplers.density import Density
from zoo.models import Array, Comparison, Draws, Method, Mixture, Model, Posterior, in_chains, spread_rows

ROWS = 6
ENDS = (0.05, 0.95)


def probes(X: Array) -> Array:
    """Training inputs, points between them, and one beyond the last."""
    seen = X[spread_rows(X, ROWS)]
    return np.vstack([seen, (seen[1:] + seen[:-1]) / 2, seen[-1] + (seen[-1] - seen[0]) / 20])


def without_engine(posterior: Posterior[Method]) -> Posterior[Method]:
    """What predicts by the closed form. A method that states its predictive only once has no other."""
    method = type(posterior.model)
    stated = method.predictive is not Method.predictive or method.plain is not Method.plain
    return posterior.model.plain(posterior.data) if stated else posterior


def compared(posterior: Posterior[Method], model: Model, draws: Draws) -> Iterator[Comparison]:
    """At a few flat `draws` of the default fit."""
    X = probes(posterior.X)
    ours, theirs = posterior.predictive(X, draws), without_engine(posterior).predictive(X, draws)
    least = 1e-4 * posterior.y.std()  # below which a difference is rounding
    f_sd = np.maximum(np.sqrt(theirs.loc.var(axis=0) + theirs.average(np.square(theirs.f_scale))), least)
    yield Comparison(
        "The engine's and the formula's predictive means", _most((ours.loc - theirs.loc) / f_sd), 0.1, "sd"
    )
    widths = [(ours.f_scale - theirs.f_scale) / f_sd, (ours.scale - theirs.scale) / np.maximum(theirs.scale, least)]
    yield Comparison("Their predictive sds", max(map(_most, widths)), 0.1, "of themselves")
    yield Comparison("Their tables of predictions", _table_gap(ours, theirs, least), 0.1, "sd")
    if posterior.closed_form:  # `predict` then uses no draws. The draws test this distribution, and it tests the table.
        exact = posterior.predictive(X, None)
        yield Comparison("The exact predictive and its table", _table_gap(exact, exact, least), 0.1, "sd")
    yield from _deterministics(model, draws)
    if model["y"].owner.op.ndim_supp == 0:  # otherwise the rows are one observation, and have no densities of their own
        rows = spread_rows(posterior.X, 50)
        stated = _pointwise(model, draws)
        if stated.shape[1:] == posterior.y.shape:
            gap = posterior.likelihood(rows, draws).component_logpdf(posterior.y[rows]) - stated[:, rows]
            error = _most(gap / np.maximum(np.abs(stated[:, rows]), 1))
            yield Comparison("The fit's and the PyMC model's log likelihoods of a row", error, 0.01, "nats")


def _table_gap(ours: Mixture, theirs: Mixture, least: float) -> float:
    """Between the table that `predict` makes of one, block by block, and the other's moments and quantiles."""
    direct = np.column_stack([theirs.mean(), theirs.std(), theirs.f_std(), *map(theirs.ppf, ENDS)])
    f_sd = np.sqrt(theirs.average(np.square(theirs.loc - theirs.mean()) + np.square(theirs.f_scale)))
    units = np.maximum(np.column_stack([f_sd, direct[:, 1], f_sd, direct[:, 1], direct[:, 1]]), least)
    return _most(np.where(np.isinf(direct), ours.summary(ENDS) != direct, (ours.summary(ENDS) - direct) / units))


def _deterministics(model: Model, draws: Draws) -> Iterator[Comparison]:
    """What the fit records beside the free variables, against what the model makes of those."""
    if recorded := [variable.name for variable in model.deterministics if variable.name in draws]:
        density = Density(model, 0)
        stated = density.variables(density.vectors(in_chains(draws, 1)))
        for name in recorded:
            spread = np.maximum(stated[name][0].std(axis=0), 1e-4 * np.abs(stated[name]).max())
            yield Comparison(
                f"The fit's and the model's {name}", _most((draws[name] - stated[name][0]) / spread), 0.1, "sd"
            )


def _pointwise(model: Model, draws: Draws) -> Array:
    """The model's own log density of each observed row, under each draw."""
    from zoo.inference.samplers.graphs import Expression

    density = Density(model, 0)
    shapes = tuple(x.shape for x in density.point.values())
    bound = Expression(model.value_vars, model.logp(model["y"], sum=False)).bound(shapes)
    return np.concatenate(
        [bound.graph.batched(x[None], *bound.arguments)[0] for x in density.vectors(in_chains(draws, 1))[0]]
    )


def _most(errors: Array | float) -> float:
    return float(np.nan_to_num(np.abs(errors), nan=np.inf).max())
