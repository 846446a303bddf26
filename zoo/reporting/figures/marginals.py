"""The posterior of the parameters: a table, marginals with the analytic curve on top, and pairs."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zoo.diagnostics.convergence import element_names
from zoo.diagnostics.diagnosis import listed
from zoo.diagnostics.outcomes import is_whole
from zoo.models import Array, Draws, Marginal, Mixture, spaced
from zoo.reporting.html.blocks import Block, figure, notice, table
from zoo.reporting.html.page import Section
from zoo.reporting.style import BLUE, INK, RED, SKY, Ax, few_ticks, legend, shortened, styled, subplots
from zoo.reporting.words import rounded
from zoo.tables.names import counted

from .arviz_axes import dataset, hidden, on_axes, panels, tree_of
from .run import Run, Source, as_run

MOST_ROWS, MOST_PANELS = 40, 12
MOST_POINTS = 1000
BINS, CURVE_POINTS = 35, 60
TICK_ROOM = 20  # characters, under a panel a third of the page wide
QUANTILES = (0.05, 0.5, 0.95)


def posterior_section(run: Run) -> Section:
    """The table, the marginals and the pairs."""
    if not run.scalars:
        return Section("Posterior", [notice("There are no posterior draws to show.")])
    blocks: list[Block] = [posterior_table(run)]
    if run.ranked:
        blocks.append(_marginals_figure(run))
    if pairs := _pairs(run):
        blocks.append(_pairs_figure(run, pairs))
    return Section("Posterior", blocks)


def posterior_table(run: Run) -> Markup:
    names = list(run.scalars) if len(run.scalars) <= MOST_ROWS else run.leading(MOST_ROWS)
    exact = _exact_summaries(run, names) if run.sample.sampler == "exact" else {}
    rows = {}
    for name in names:
        x = run.scalars[name].astype(float)
        with np.errstate(invalid="ignore"):
            mean, sd, low, median, high = exact.get(name, [x.mean(), x.std(), *np.quantile(x, QUANTILES)])
            spread = min(sd, high - low) / (10 if name in exact else 1)
        rows[name] = [rounded(value, spread) for value in (mean, sd, low, median, high)]
    frame = pd.DataFrame.from_dict(rows, orient="index", columns=["mean", "sd", "5%", "median", "95%"])
    drawn, draws = [name for name in names if name not in exact], counted(run.scalars[names[0]].size, "draw")
    caption = f"From {draws}."
    if len(drawn) < len(names):
        caption = f"From the closed form, but for {listed(drawn)}, from {draws}." if drawn else "From the closed form."
    if len(names) < len(run.scalars):
        caption += f" These are {len(names)} of {len(run.scalars):,} quantities: the scalar parameters, the elements"
        caption += " furthest from zero and any that mixed badly."
    return table(frame.rename_axis("parameter"), caption, numeric=frame.columns)


def _marginals(run: Run, wanted: Collection[str]) -> Iterator[tuple[Marginal, Array, list[str]]]:
    """Each analytic marginal, with its draws (chains joined) and its elements' names: perhaps only those `wanted`."""
    for variable, x in run.draws.items():
        if variable in run.exact:
            flat = x.reshape(x.shape[0] * x.shape[1], *x.shape[2:])
            marginal, names = run.exact[variable], element_names(variable, x.shape[2:], run.labels)
            kept = np.flatnonzero([name in wanted for name in names])
            if isinstance(marginal, Mixture) and flat.ndim == 2:
                marginal, flat, names = marginal.take(kept), flat[:, kept], [names[k] for k in kept]
            if len(kept):
                yield marginal, flat, names


def _exact_summaries(run: Run, wanted: Collection[str]) -> Draws:
    found: Draws = {}
    for marginal, _, names in _marginals(run, wanted):
        columns = [marginal.mean(), marginal.std(), *map(marginal.ppf, QUANTILES)]
        found |= zip(names, np.column_stack([np.ravel(column) for column in columns]), strict=True)
    return found


@styled
def plot_marginals(source: Source, names: Sequence[str] | None = None, *, ax: Ax = None) -> Figure:
    """A histogram of each scalar's draws, under its analytic density where there is one.

    Args:
        source: A fit or a trace.
        names: Scalars such as "sigma" or "w[age]". By default, up to twelve that matter most.
        ax: Axes to draw on, one for each scalar.
    """
    run = as_run(source)
    names = _chosen(run, names, MOST_PANELS)
    columns, height = 2 if len(names) == 4 else 3, 1.6 if len(names) > 3 else 2.0
    fig, axes = subplots(len(names), columns, height, ax=ax)
    grids = {name: _histogram(panel, run.scalars[name].ravel()) for name, panel in zip(names, axes, strict=True)}
    curves = _densities(run, grids)
    for name, panel in zip(names, axes, strict=True):
        if name in curves:
            logarithmic = panel.get_xscale() == "log"
            panel.plot(grids[name], curves[name] * (grids[name] if logarithmic else 1), color=INK, label="analytic")
        panel.set(title=shortened(name), ylim=(0, None))
    if curves:
        legend(axes[names.index(next(iter(curves)))])
    return fig


def _chosen(run: Run, names: Sequence[str] | None, most: int) -> list[str]:
    unknown = [name for name in names or () if name not in run.scalars]
    if unknown:
        raise ValueError(f"the posterior has no {listed(unknown)}; it has {listed(list(run.scalars), 8)}")
    if not (names or run.ranked):
        raise ValueError("the posterior has no draws that vary, so there is nothing to draw")
    return list(names or run.leading(most))


def _skewed(x: Array) -> bool:
    """Whether draws are positive and so spread out that they need a log axis."""
    return bool(x.min() > 0 and np.quantile(x, 0.995) > 10 * np.median(x) and not is_whole(x))


def _edges(x: Array) -> Array:
    """Of bins over the bulk of the draws, which heavy tails would leave in one bin. No whole number is split."""
    low, q1, q3, high = np.quantile(x, [0.001, 0.25, 0.75, 0.999], method="nearest")
    whole = is_whole(x)
    if whole and np.ptp(x) < BINS:
        low, high = x.min(), x.max()
    elif q3 > q1:
        low, high = max(low, q1 - 5 * (q3 - q1)), min(high, q3 + 5 * (q3 - q1))
    if whole:
        step = np.ceil((high - low + 1) / BINS)
        return np.arange(low - 0.5, high + step, step)
    return np.histogram_bin_edges([low, high], BINS)


def _histogram(ax: Axes, x: Array) -> Array:
    """Draws the histogram, and returns a grid over its range."""
    import arviz_plots

    logarithmic, whole = _skewed(x), is_whole(x)
    x = x.astype(float)
    edges = _edges(np.log(x) if logarithmic else x)
    grid = np.linspace(edges[0], edges[-1], CURVE_POINTS)
    draws = panels([x], ["draw"])
    # ArviZ's own density would leave out the draws beyond the bins, and so stand above the analytic curve.
    weights = draws["v0"].copy(data=np.full(len(x), len(edges[1:]) / (len(x) * np.ptp(edges))))
    if logarithmic:
        ax.set_xscale("log")
        edges, grid = np.exp(edges), np.exp(grid)
    visuals = hidden("dist", "title", "credible_interval", "point_estimate", "point_estimate_text")
    arviz_plots.plot_dist(
        draws,
        plot_collection=on_axes([ax], draws),
        sample_dims=["draw"],
        kind="hist",
        stats={"dist": {"bins": edges, "weights": weights, "density": False}},
        visuals={**visuals, "face": {"color": SKY, "alpha": 1, "linewidth": 0, "label": "draws"}},
    )
    few_ticks(ax.xaxis, integer=whole)
    return grid


def _densities(run: Run, grids: dict[str, Array]) -> dict[str, Array]:
    """A marginal takes one value for each of its elements, so all of a variable's curves are traced together."""
    curves: Draws = {}
    for marginal, draws, names in _marginals(run, grids):
        typical = draws[0]
        points = np.column_stack(
            [grids.get(n, np.full(CURVE_POINTS, x)) for n, x in zip(names, typical.flat, strict=True)]
        )
        density = np.array([np.ravel(marginal.pdf(x.reshape(typical.shape))) for x in points])
        curves |= {name: density[:, column] for column, name in enumerate(names) if name in grids}
    return curves


def _marginals_figure(run: Run) -> Markup:
    names = run.leading(MOST_PANELS)
    caption = f"Marginal posteriors of {listed(names)}."
    gaps: dict[str, float] = {}
    for marginal, draws, members in _marginals(run, names):
        gaps |= zip(members, np.ravel(marginal.cdf(np.median(draws, axis=0))), strict=True)
    gaps = {name: share for name, share in gaps.items() if name in names}
    if gaps:
        name = max(gaps, key=lambda name: abs(gaps[name] - 0.5))
        caption += f" The curves are analytic. The median furthest from its curve's is that of {name}, which lies at"
        caption += f" the {gaps[name]:.1%} point."
        if run.sample.sampler == "exact":
            caption += " The same algebra made the draws, so this does not test it; validation does."
    else:
        lean = {name: _lean(run.scalars[name]) for name in names}
        name = max(lean, key=lambda name: abs(lean[name]))
        side = "right" if lean[name] > 0 else "left"
        skew = f" The most skewed is {name}, with a long tail to the {side}: read its quantiles, not its sd."
        caption += skew if abs(lean[name]) > 0.2 else " None is strongly skewed."
        caption += " There are no analytic curves to lay over them."
    return figure(plot_marginals(run, names), caption, f"Histograms of the posterior draws of {listed(names, 12)}")


def _lean(x: Array) -> float:
    """A skewness from quantiles, between −1 and 1."""
    low, median, high = np.quantile(x.astype(float), QUANTILES)
    return float((high + low - 2 * median) / (high - low)) if low < median < high else 0.0


def _pairs(run: Run) -> dict[tuple[str, str], float]:
    """The pairs worth a look, with their rank correlations: where the sampler struggled, then the closest ties."""
    troubled = [name for name in run.troubled if name in run.scalars][:1]
    names, funnel = list(dict.fromkeys([*troubled, *run.ranked[:MOST_ROWS]])), run.diagnosis.funnel
    if len(names) < 2:
        return {}
    keep = spaced(run.scalars[names[0]].size, 4 * MOST_POINTS)
    ranks = pd.DataFrame({name: run.scalars[name].ravel()[keep] for name in names}).rank()
    correlation = ranks.corr().fillna(0).to_numpy()
    # A function of another quantity, as a precision is of an sd, shows nothing new.
    distinct = [j for j in range(len(names)) if not (np.abs(correlation[:j, j]) > 1 - 1e-12).any()]
    ties = {(names[i], names[j]): float(correlation[i, j]) for i, j in combinations(distinct, 2)}
    closest = sorted(ties, key=lambda pair: -abs(ties[pair]))
    neck = [pair for pair in closest if pair[0] in troubled]
    neck.sort(key=lambda pair: not (funnel and pair[1].startswith(f"{funnel.members}[")))
    return {pair: ties[pair] for pair in [*neck[:3], *[pair for pair in closest if pair not in neck[:3]][:3]]}


@styled
def plot_pairs(source: Source, names: Sequence[str] | None = None, *, ax: Ax = None) -> Figure:
    """The draws of one scalar against another's, with divergences marked.

    Args:
        source: A fit or a trace.
        names: Scalars, of which every pair is drawn. By default, up to six pairs that are worth a look.
        ax: Axes to draw on, one for each pair.
    """
    import arviz_plots

    run = as_run(source)
    pairs = list(combinations(_chosen(run, names, 0), 2) if names else _pairs(run))
    if not pairs:
        raise ValueError("a plot of pairs needs two quantities that vary")
    values = {name: run.scalars[name].ravel() for pair in pairs for name in pair}
    neck = run.diagnosis.funnel.scale if run.diagnosis.funnel else ""
    scales = {n: "log" if _skewed(x) or (n == neck and x.min() > 0) else "linear" for n, x in values.items()}
    diverged = np.flatnonzero(run.sample.stats.get("diverging", False))
    keep = np.union1d(spaced(values[pairs[0][0]].size, MOST_POINTS), diverged[spaced(len(diverged), MOST_POINTS // 2)])
    stats = dataset({"diverging": np.isin(keep, diverged)}, ["draw"])
    fig, axes = subplots(len(pairs), height=2.0 if len(pairs) > 1 else 3.0, ax=ax)
    for (a, b), panel in zip(pairs, axes, strict=True):
        across, up = (panels([values[name][keep]], ["draw"]) for name in (a, b))
        panel.set(xlabel=shortened(a, 24), ylabel=shortened(b, 20), xscale=scales[a], yscale=scales[b])
        arviz_plots.plot_pair_focus(
            tree_of(posterior=across, sample_stats=stats),
            up["v0"],
            plot_collection=on_axes([panel], across),
            sample_dims=["draw"],
            visuals={
                **hidden("xlabel", "ylabel"),
                "scatter": {"color": BLUE, "alpha": 0.3, "size": 4, "label": "draws"},
                "divergence": {"color": RED, "alpha": 1, "marker": "x", "size": 12, "width": 1, "label": "divergences"},
            },
        )
        few_ticks(panel.xaxis, panel.yaxis)
        if len(pairs) > 1:
            _thin_ticks(panel)
    if len(diverged):
        legend(axes[0])
    return fig


def _thin_ticks(ax: Axes) -> None:
    """Drops every other tick along the bottom until the labels fit: a pair's panel is narrowed by those at its side."""
    low, high = ax.get_xlim()
    ticks = [tick for tick in ax.get_xticks() if low <= tick <= high]
    longest = max(map(len, ax.xaxis.get_major_formatter().format_ticks(ticks)), default=0)
    while len(ticks) > 2 and len(ticks) * (longest + 1) > TICK_ROOM:
        ticks = ticks[::2]
        ax.set_xticks(ticks)


def _pairs_figure(run: Run, pairs: dict[tuple[str, str], float]) -> Markup:
    diagnosis, closest = run.diagnosis, max(pairs, key=lambda pair: abs(pairs[pair]))
    caption = f"The most correlated are {listed(closest)} (rank correlation {rounded(pairs[closest], 0.1)})"
    caption += ": the data fix a combination of them better than either." if abs(pairs[closest]) > 0.8 else "."
    if diagnosis.funnel:
        caption = f"The funnel: {diagnosis.funnel}. {caption}"
    if diagnosis.gathering:
        caption += f" The divergences (crosses) gather where {diagnosis.gathering}."
    elif np.any(run.sample.stats.get("diverging", False)):
        caption += " The divergences (crosses) show no clear place of gathering."
    return figure(plot_pairs(run), caption, "Scatter plots of " + "; ".join(f"{b} against {a}" for a, b in pairs))
