"""Convergence: R-hat and ESS, and ArviZ's trace, rank and energy plots."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zoo.diagnostics.diagnosis import APPROXIMATIONS, LEAST_BFMI, LEAST_ESS, R_HAT_DOUBT, Diagnosis, bfmi, listed
from zoo.models import ENSEMBLE, Array, spaced
from zoo.reporting.html.blocks import Block, badge, bullets, figure, join, notice, table
from zoo.reporting.html.page import Section
from zoo.reporting.style import BLUE, ORANGE, PALETTE, Ax, few_ticks, legend, shortened, styled, subplots
from zoo.reporting.words import rounded
from zoo.tables.names import counted

from .arviz_axes import CHAIN_DRAW, dataset, hidden, on_axes, panels, tree_of
from .run import Run, Source, as_run, by_interest

if TYPE_CHECKING:
    import xarray as xr
    from arviz_plots import PlotCollection

MOST_PANELS, MOST_ROWS, MOST_CHAINS = 6, 12, 8
MOST_STEPS, MOST_RANKED = 1000, 200  # draws of each chain
MOST_NOTES = 4
HEADLINES = {
    "pass": "The draws can be trusted",
    "inconclusive": "The draws cannot be vouched for",
    "fail": "Do not trust these draws as the posterior",
}


def convergence_section(run: Run) -> Section:
    """The diagnosis and, for Markov chains, the table and figures behind it."""
    diagnosis, sampler = run.diagnosis, run.sample.sampler
    notes = bullets(join(badge(n.verdict), " ", n.text) if n.verdict != "pass" else n.text for n in diagnosis.notes)
    if diagnosis.table is None:
        why = "there are too few draws"
        if sampler == ENSEMBLE:
            text = "R-hat and ESS do not apply to an ensemble, which is judged by how stable its predictions are."
            return Section("Convergence", [notes, notice(text)])
        if sampler in APPROXIMATIONS:
            why = "these are independent draws from an approximation, which would pass them however wrong it was"
        elif run.sample.independent and run.watched:
            why = "the draws are independent, so each counts in full and there is no chain to converge"
        text = f"R-hat, ESS, trace and rank plots, divergences and energy do not apply: {why}."
        return Section("Convergence", [notice(text)] if diagnosis.verdict == "pass" else [notes, notice(text)])
    blocks: list[Block] = [notes]
    if run.monitored.keys() != run.draws.keys():
        blocks.append(f"Convergence is judged on {listed(list(run.monitored), 6)}.")
    blocks.append(_table(run))
    names = _shown(run, None)
    if names:
        blocks += [_trace_figure(run, names), _rank_figure(run, names)]
    if "diverging" not in run.sample.stats:
        blocks.append(notice("No divergences are recorded: NUTS reports them, and this sampler does not."))
    blocks.append(_energy_figure(run))
    return Section("Convergence", blocks)


def _table(run: Run) -> Markup:
    assert run.diagnosis.table is not None
    frame = run.diagnosis.table
    caption = f"R-hat should be at most {R_HAT_DOUBT}, and both effective sample sizes at least {LEAST_ESS}."
    caption += " MCSE is the Monte Carlo error of the mean."
    if len(frame) > MOST_ROWS:
        caption += f" These are the {MOST_ROWS} worst of {len(frame):,}."
        names = dict.fromkeys([*run.troubled, *frame.ess_bulk.sort_values(kind="stable").index])
        frame = frame.loc[list(names)[:MOST_ROWS]]
    if frame.isna().to_numpy().any():
        caption += " A dash marks a figure that does not exist: for one chain, or for draws that never move."
    frame = frame.set_axis(["R-hat", "bulk ESS", "tail ESS", "MCSE"], axis=1).rename_axis("quantity")
    formats: dict[str, Any] = {"R-hat": ".3f", "bulk ESS": ",.0f", "tail ESS": ",.0f", "MCSE": rounded}
    return table(frame, caption, formats=formats)


def _shown(run: Run, names: Sequence[str] | None) -> list[str]:
    if unknown := [name for name in names or () if name not in run.watched]:
        raise ValueError(f"there are no chains of {listed(unknown)}; choose from {listed(list(run.watched), 8)}")
    table = run.diagnosis.table
    slowest = [] if table is None else list(table.ess_bulk.dropna().nsmallest(1).index)
    candidates = [*run.troubled[:4], *slowest, *by_interest(run.monitored, run.labels)]
    return list(names or list(dict.fromkeys(candidates))[:MOST_PANELS])


def _chains(run: Run, names: Sequence[str] | None, most: int) -> tuple[list[str], list[Array], Array]:
    """The scalars to show, at `most` so many draws of each chain, and the places of those draws."""
    names = _shown(run, names)
    if not names:
        raise ValueError("the posterior has no draws that vary, so there is nothing to draw")
    keep = spaced(run.watched[names[0]].shape[1], most)
    return names, [run.watched[name][:MOST_CHAINS, keep].astype(float) for name in names], keep


def _by_chain(axes: Sequence[Axes], names: Sequence[str], draws: "xr.Dataset") -> "PlotCollection":
    """Titles the panels, and gives each chain a colour and a place in the legend."""
    colours = PALETTE[: draws.sizes["chain"]]
    for name, panel in zip(names, axes, strict=True):
        panel.set_title(shortened(name))
        few_ticks(panel.xaxis, panel.yaxis)
    for chain, colour in enumerate(colours):
        axes[0].plot([], [], color=colour, label=f"chain {chain}")
    legend(axes[0])
    return on_axes(axes, draws, aes={"color": ["chain"], "overlay": ["chain"]}, color=colours)


@styled
def plot_trace(source: Source, names: Sequence[str] | None = None, *, ax: Ax = None) -> Figure:
    """Each chain's draws in order, with a tick below for each divergence.

    Args:
        source: A fit or a trace.
        names: Scalars such as "sigma" or "w[age]". By default up to six, the worst behaved first.
        ax: Axes to draw on, one for each scalar.
    """
    import arviz_plots

    run = as_run(source)
    names, chains, keep = _chains(run, names, MOST_STEPS)
    stats = {}
    if "diverging" in run.sample.stats:  # thinning must not hide one
        stats["diverging"] = np.logical_or.reduceat(run.sample.stats["diverging"][:MOST_CHAINS], keep, axis=1)
    draws = panels(chains).assign_coords(draw=keep)
    fig, axes = subplots(len(names), columns=2, height=1.6 if len(names) > 2 else 2.0, ax=ax)
    arviz_plots.plot_trace(
        tree_of(posterior=draws, sample_stats=dataset(stats).assign_coords(draw=keep)),
        plot_collection=_by_chain(axes, names, draws),
        sample_dims=CHAIN_DRAW,
        visuals={**hidden("title", "xlabel", "ticklabels"), "trace": {"width": 0.5, "alpha": 0.8}},
    )
    for panel in axes:
        panel.set_xlabel("draw")
    return fig


@styled
def plot_ranks(source: Source, names: Sequence[str] | None = None, *, ax: Ax = None) -> Figure:
    """How far each chain's ranks among all the draws are from uniform, as a difference of ECDFs.

    The arguments are those of `plot_trace`.
    """
    import arviz_plots

    names, chains, _ = _chains(as_run(source), names, MOST_RANKED)
    if len(chains[0]) < 2:
        raise ValueError("a rank plot compares chains, and there is only one")
    ranks = panels([_untied(x) for x in chains])
    fig, axes = subplots(len(names), columns=3, height=1.8 if len(names) > 3 else 2.0, ax=ax)
    earlier = {mark for panel in axes for mark in panel.get_children()}
    arviz_plots.plot_rank(
        tree_of(posterior=ranks),
        plot_collection=_by_chain(axes, names, ranks),
        sample_dims=CHAIN_DRAW,
        visuals={**hidden("title", "xlabel", "remove_axis"), "ecdf_lines": {"width": 1.0}},
    )
    for panel in axes:
        panel.set(xlabel="fractional rank", ylabel="excess share")
        # ArviZ's test takes the draws to be independent, so its marks go, and R-hat gives the verdict.
        for mark in {*panel.texts, *panel.collections} - earlier:
            mark.remove()
    return fig


def _untied(x: Array) -> Array:
    """Ranks, with ties broken at random, so that a discrete variable's are uniform too."""
    order = np.lexsort([np.random.default_rng(0).random(x.size), x.ravel()])
    return np.argsort(order).reshape(x.shape).astype(float)


@styled
def plot_energy(source: Source, *, ax: Ax = None) -> Figure:
    """The spread of the energy, against that of its change from one draw to the next.

    Args:
        source: A fit or a trace, from a Hamiltonian sampler such as NUTS.
        ax: Axes to draw on.
    """
    import arviz_plots

    stats = as_run(source).sample.stats
    if bfmi(stats) is None:
        raise ValueError("the sampler recorded no energy, as NUTS would")
    fig, (panel,) = subplots(height=2.4, ax=ax)
    # These are the names that ArviZ gives the two densities.
    curves = dataset({"Energy": np.zeros(2)}, ["energy"]).assign_coords(energy=["marginal", "transition"])
    arviz_plots.plot_energy(
        tree_of(sample_stats=dataset({"energy": stats["energy"]})),
        plot_collection=on_axes([panel], curves, aes={"color": ["energy"]}, color=[BLUE, ORANGE]),
        sample_dims=CHAIN_DRAW,
        kind="kde",
        show_bfmi=False,
        stats={"dist": {"grid_len": 128}},
        visuals={**hidden("title", "legend", "remove_axis"), "face": {"alpha": 0.3}},
    )
    panel.plot([], [], color=BLUE, label="energy, less its mean")
    panel.plot([], [], color=ORANGE, label="change from draw to draw")
    panel.set(xlabel="energy", ylabel="density", yticks=[], ylim=(0, None))
    legend(panel)
    return fig


def _trace_figure(run: Run, names: list[str]) -> Markup:
    assert run.diagnosis.table is not None
    ess, (chains, draws) = run.diagnosis.table.ess_bulk.dropna(), run.watched[names[0]].shape
    caption = "No chain moves."
    if len(ess):
        caption = f"The slowest to mix is {ess.idxmin()}: its {chains * draws:,} draws are worth {ess.min():,.0f}"
        caption += " independent ones, " + ("too few to trust." if ess.min() < LEAST_ESS else "which is enough.")
    if diverged := int(np.sum(run.sample.stats.get("diverging", 0))):
        caption += f" Ticks below mark the {counted(diverged, 'divergence')}."
    if draws > MOST_STEPS or chains > MOST_CHAINS:
        shown = counted(min(chains, MOST_CHAINS), "chain")
        caption += f" Shown are {min(draws, MOST_STEPS):,} evenly spaced draws from each of {shown}."
    return figure(plot_trace(run, names), caption, f"Trace plots of {listed(names, MOST_PANELS)}")


def _rank_figure(run: Run, names: list[str]) -> Markup:
    assert run.diagnosis.table is not None
    if len(run.watched[names[0]]) < 2:
        return notice("Rank plots and R-hat compare chains, and there is only one.")
    r_hat = run.diagnosis.table.r_hat.dropna()
    caption = "Each line is the share of a chain's draws up to a rank among all draws, less the share expected."
    caption += " Chains that explore the same distribution stay near zero."
    if len(r_hat):
        caption += f" They differ most on {r_hat.idxmax()} (R-hat {r_hat.max():.3f}), "
        caption += "by too much." if r_hat.max() > R_HAT_DOUBT else "which is close enough."
    return figure(plot_ranks(run, names), caption, f"Rank plots of {listed(names, MOST_PANELS)}")


def _energy_figure(run: Run) -> Markup:
    fractions = bfmi(run.sample.stats)
    if fractions is None:
        return notice("There is no energy plot: NUTS records an energy that varies, and this sampler does not.")
    caption = f"The lowest BFMI of any chain is {rounded(fractions.min(), 0.1)}, "
    if fractions.min() < LEAST_BFMI:
        caption += f"under {LEAST_BFMI}: the steps in energy are too small to reach its tails often."
    else:
        caption += f"not under {LEAST_BFMI}: the steps in energy are large enough to cross its range."
    return figure(plot_energy(run), caption, "Densities of the energy and of its change between draws")


def first_screen(diagnosis: Diagnosis, sampler: str = "") -> dict[str, Any]:
    """A diagnosis as the fields of a `Page`. The gravest notes come first, and the rest wait for their section."""
    grave = [note.text for note in diagnosis.notes if note.verdict != "pass"]
    texts = grave[:MOST_NOTES] or [note.text for note in diagnosis.notes]
    summary = [bullets(texts) if len(grave) > 1 else " ".join(texts)]
    headline = HEADLINES[diagnosis.verdict]
    if sampler == ENSEMBLE:  # less was tested
        headline = f"The predictions are {'stable' if diagnosis.verdict == 'pass' else 'not stable'} between seeds"
    return {"verdict": diagnosis.verdict, "headline": headline, "summary": summary, "advice": diagnosis.advice}
