"""The posterior of the parameters: a table, marginals with the analytic curve on top, and pairs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zoo.convergence import element_names
from zoo.diagnosis import listed
from zoo.models import Array

from .blocks import Block, figure, notice, table
from .page import Section
from .run import Run, Source, as_run, spaced
from .style import BLUE, INK, RED, SKY, few_ticks, legend, shortened, styled, subplots
from .words import counted, rounded

MOST_ROWS, MOST_PANELS, MOST_PAIRED = 40, 12, 4
MOST_POINTS = 1000


def posterior_section(run: Run) -> Section:
    if not run.scalars:
        return Section("Posterior", [notice("There are no posterior draws to show.")])
    blocks: list[Block] = [posterior_table(run)]
    if run.ranked:
        blocks.append(marginals_figure(run))
    if len(run.ranked) > 1:
        blocks.append(pairs_figure(run))
    return Section("Posterior", blocks)


def posterior_table(run: Run) -> Markup:
    names = list(run.scalars) if len(run.scalars) <= MOST_ROWS else run.leading(MOST_ROWS)
    rows = {}
    for name in names:
        x = run.scalars[name].astype(float)
        with np.errstate(invalid="ignore"):
            sd, (low, median, high) = x.std(), np.quantile(x, [0.05, 0.5, 0.95])
            spread = min(sd, high - low)
            rows[name] = [rounded(x.mean(), spread), rounded(sd), *(rounded(q, spread) for q in (low, median, high))]
    frame = pd.DataFrame.from_dict(rows, orient="index", columns=["mean", "sd", "5%", "median", "95%"])
    caption = f"From {counted(next(iter(run.scalars.values())).size, 'draw')}."
    if len(names) < len(run.scalars):
        caption += f" These are {len(names)} of {len(run.scalars):,} quantities: the scalar parameters, the elements"
        caption += " furthest from zero and any that mixed badly."
    return table(frame.rename_axis("parameter"), caption, numeric=frame.columns)


@styled
def plot_marginals(source: Source, names: Sequence[str] | None = None) -> Figure:
    """A histogram of each named scalar's draws, under its analytic density where there is one."""
    run = as_run(source)
    names = chosen(run, names, MOST_PANELS)
    fig, axes = subplots(len(names), columns=2 if len(names) == 4 else 3, height=1.6 if len(names) > 3 else 2.0)
    grids = {name: _histogram(ax, run.scalars[name].ravel()) for name, ax in zip(names, axes, strict=True)}
    curves = _densities(run, grids)
    for name, ax in zip(names, axes, strict=True):
        if name in curves:
            logarithmic = ax.get_xscale() == "log"
            ax.plot(grids[name], curves[name] * (grids[name] if logarithmic else 1), color=INK, label="analytic")
        ax.set(title=shortened(name), yticks=[], ylim=(0, None))
        ax.spines.left.set_visible(False)
    if curves:
        legend(axes[names.index(next(iter(curves)))])
    return fig


def chosen(run: Run, names: Sequence[str] | None, most: int) -> list[str]:
    unknown = [name for name in names or () if name not in run.scalars]
    if unknown:
        raise ValueError(f"the posterior has no {listed(unknown)}; it has {listed(list(run.scalars), 8)}")
    if not (names or run.ranked):
        raise ValueError("the posterior has no draws that vary, so there is nothing to draw")
    return list(names or run.leading(most))


def skewed(x: Array) -> bool:
    """Whether draws are positive and so spread out that they need a log axis."""
    return bool(x.dtype.kind == "f" and x.min() > 0 and np.quantile(x, 0.995) > 10 * np.median(x))


def _histogram(ax: Axes, x: Array) -> Array:
    """Draws the histogram, and returns a grid over its range."""
    values, counts = np.unique(x, return_counts=True)
    if len(values) <= 40 and (x.dtype.kind != "f" or len(values) * 10 < len(x)):
        ax.vlines(values, 0, counts / len(x), color=SKY, linewidth=min(12, 90 / len(values)), label="draws")
        ax.margins(x=0.15)
        few_ticks(ax.xaxis, integer=x.dtype.kind != "f")
        return np.linspace(values[0], values[-1], 60)
    logarithmic = skewed(x)
    z = np.log(x) if logarithmic else x
    low, q1, q3, high = np.quantile(z, [0.001, 0.25, 0.75, 0.999])
    if q3 > q1:  # heavy tails would leave the bulk in one bin
        low, high = max(low, q1 - 5 * (q3 - q1)), min(high, q3 + 5 * (q3 - q1))
    edges = np.linspace(low, high, 36)
    if x.dtype.kind != "f":
        step = np.ceil((high - low + 1) / 36)
        edges = np.arange(np.floor(low) - 0.5, high + step, step)
    density = np.histogram(z, edges)[0] / (len(z) * ((edges[-1] - edges[0]) / (len(edges) - 1) or 1))
    grid = np.linspace(low, high, 60)
    if logarithmic:
        ax.set_xscale("log")
        edges, grid = np.exp(edges), np.exp(grid)
    ax.fill_between(edges, np.append(density, 0), step="post", color=SKY, linewidth=0, label="draws")
    few_ticks(ax.xaxis)
    return grid


def _densities(run: Run, grids: dict[str, Array]) -> dict[str, Array]:
    """A marginal takes one value for each of its elements, so all of a variable's curves are traced together."""
    curves = {}
    for variable in (name for name in run.draws if name in run.exact):
        typical = run.draws[variable][0, 0]
        names = element_names(variable, typical.shape, run.labels)
        if any(name in grids for name in names):
            points = np.column_stack([grids.get(n, np.full(60, x)) for n, x in zip(names, typical.flat, strict=True)])
            density = np.array([np.ravel(run.exact[variable].pdf(x.reshape(typical.shape))) for x in points])
            curves |= {name: density[:, column] for column, name in enumerate(names) if name in grids}
    return curves


def marginals_figure(run: Run) -> Markup:
    names = run.leading(MOST_PANELS)
    caption = f"Marginal posteriors of {listed(names)}."
    gaps = {}
    for variable in (name for name in run.draws if name in run.exact):
        flat = run.draws[variable].reshape(-1, *run.draws[variable].shape[2:])
        shares = np.ravel(run.exact[variable].cdf(np.median(flat, axis=0)))
        gaps |= dict(zip(element_names(variable, flat.shape[1:], run.labels), shares, strict=True))
    gaps = {name: share for name, share in gaps.items() if name in names}
    if gaps:
        name = max(gaps, key=lambda name: abs(gaps[name] - 0.5))
        caption += f" The curves are analytic. The median furthest from its curve's is that of {name}, which lies at"
        caption += f" the {gaps[name]:.1%} point."
        if run.sample.sampler == "exact":
            caption += " The same algebra made the draws, so this is no test of it: zoo validate is."
    else:
        lean = {name: _lean(run.scalars[name]) for name in names}
        name = max(lean, key=lambda name: abs(lean[name]))
        side = "right" if lean[name] > 0 else "left"
        skew = f" The most skewed is {name}, with a long tail to the {side}: read its quantiles, not its sd."
        caption += skew if abs(lean[name]) > 0.2 else " None is strongly skewed."
        caption += " There are no analytic curves to lay over them."
    return figure(plot_marginals(run, names), caption, f"Histograms of the posterior draws of {listed(names, 12)}")


def _lean(x: Array) -> float:
    low, median, high = np.quantile(x.astype(float), [0.05, 0.5, 0.95])
    return float((high + low - 2 * median) / (high - low)) if high > low else 0.0


def _correlations(run: Run, names: Sequence[str]) -> Array:
    """Rank correlations, with zeros on the diagonal."""
    keep = spaced(run.scalars[names[0]].size, 4 * MOST_POINTS)
    ranks = pd.DataFrame({name: run.scalars[name].ravel()[keep] for name in names}).rank()
    return np.nan_to_num(ranks.corr().to_numpy()) * (1 - np.eye(len(names)))


def _paired(run: Run) -> list[str]:
    """Where the sampler struggled, then the most correlated pair."""
    names, funnel = run.ranked[:MOST_ROWS], run.diagnosis.funnel
    strength = np.abs(_correlations(run, names))
    tied = [names[index] for index in np.unravel_index(strength.argmax(), strength.shape)]
    members = [name for name in run.ranked if funnel and name.startswith(f"{funnel.members}[")]
    troubled = [name for name in run.troubled if name in run.scalars]
    return list(dict.fromkeys([*troubled[:1], *members[:1], *tied, *troubled, *names]))[:MOST_PAIRED]


@styled
def plot_pairs(source: Source, names: Sequence[str] | None = None) -> Figure:
    """Each pair of the named scalars, with divergences marked."""
    run = as_run(source)
    names = chosen(run, names or (_paired(run) if len(run.ranked) > 1 else None), MOST_PAIRED)
    if len(names) < 2:
        raise ValueError("a plot of pairs needs two quantities that vary")
    values = {name: run.scalars[name].ravel() for name in names}
    keep = spaced(values[names[0]].size, MOST_POINTS)
    diverged = np.flatnonzero(run.sample.stats.get("diverging", False))
    diverged = diverged[spaced(len(diverged), MOST_POINTS // 2)]
    neck = run.diagnosis.funnel.scale if run.diagnosis.funnel else ""
    scales = {n: "log" if skewed(x) or (n == neck and x.min() > 0) else "linear" for n, x in values.items()}
    pairs = [(a, b) for index, a in enumerate(names) for b in names[index + 1 :]]
    fig, axes = subplots(len(pairs), height=2.0 if len(pairs) > 1 else 3.0)
    for (a, b), ax in zip(pairs, axes, strict=True):
        ax.plot(values[a][keep], values[b][keep], ".", color=BLUE, alpha=0.3, markeredgewidth=0, label="draws")
        if len(diverged):
            ax.plot(values[a][diverged], values[b][diverged], "x", color=RED, markersize=3.5, label="divergences")
        ax.set(xlabel=shortened(a, 24), ylabel=shortened(b, 20), xscale=scales[a], yscale=scales[b])
        few_ticks(ax.xaxis, ax.yaxis)
    if len(diverged):
        legend(axes[0])
    return fig


def pairs_figure(run: Run) -> Markup:
    names, diagnosis = _paired(run), run.diagnosis
    correlation = _correlations(run, names)
    i, j = np.unravel_index(np.abs(correlation).argmax(), correlation.shape)
    caption = f"The closest tie is between {names[i]} and {names[j]}"
    caption += f" (rank correlation {rounded(correlation[i, j], 0.1)})"
    caption += ": the data fix a combination of them better than either." if abs(correlation[i, j]) > 0.8 else "."
    if diagnosis.funnel:
        caption = f"The funnel: {diagnosis.funnel}. {caption}"
    if diagnosis.gathering:
        caption += f" The divergences (crosses) gather where {diagnosis.gathering}."
    elif np.any(run.sample.stats.get("diverging", False)):
        caption += " The divergences (crosses) show no clear place of gathering."
    return figure(plot_pairs(run, names), caption, f"Scatter plots of each pair of {listed(names, MOST_PAIRED)}")
