"""The page of `check`: the verdict, the draws against the reference, and the tests."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from zoo.diagnostics.convergence import elements
from zoo.diagnostics.diagnosis import diagnose, listed
from zoo.diagnostics.outcomes import is_whole
from zoo.reporting.figures.agreement import plot_against, plot_evidence
from zoo.reporting.figures.chains import convergence_section
from zoo.reporting.figures.marginals import MOST_PANELS, plot_marginals
from zoo.reporting.figures.run import Run
from zoo.reporting.html.blocks import Block, badge, bullets, details, figure, heading, table
from zoo.reporting.html.page import Page, Section
from zoo.reporting.style import BLUE, GREY, RED, Ax, legend, shortened, styled, subplots
from zoo.studies.check.agreement import Agreement, Reference
from zoo.studies.check.findings import evidence_sentence
from zoo.tables.names import counted

from .calls import Call
from .provenance import repeat_section

if TYPE_CHECKING:
    from zoo.studies.check.study import Check

FAMILIES = {
    "mean": "means",
    "sd": "sds",
    "pooled": "all sds together",
    "quantile": "tail quantiles",
    "cdf": "CDFs",
    "shape": "shapes",
    "conditional": "given earlier ones",
    "correlation": "correlations",
    "scale": "dependence in scale",
    "evidence": "log evidence",
}
MOST_SHOWN = 12
MOST_Z = 20  # Monte Carlo errors. On a wider axis the limits, near 4, would be too small to see.


def page(result: "Check") -> Page:
    """The whole page for a check, against a reference or a model."""
    run, (chains, draws) = tested_run(result), result.trial.shape
    return Page(
        kind="Check",
        title=result.title,
        verdict=result.verdict,
        scope=result.scope,
        summary=result.summary(),
        advice=result.advice(),
        facts={
            "Sampler": result.sampler if result.trial.runs else "none: a trace was given",
            "Draws": f"{chains} × {draws:,}",
            "Tests": result.trial.agreement.tests,
            "Seed": str(result.seed),
        },
        sections=[
            evidence_section(result),
            agreement_section(result, run),
            tests_section(result),
            convergence_section(run),
            repeat_section(_call(result)),
        ],
    )


def _call(result: "Check") -> Call:
    was_sampled = bool(result.trial.runs)
    options = {
        "subject": ...,
        "reference": None if was_sampled and result.trial.agreement.basis == "evidence" else ...,
        "log_evidence": float(result.log_evidence["claimed"]) if result.log_evidence else None,
        "seed": result.seed,
    }
    return Call("check", None, options, unrecorded=("sampler", "draws", "chains", "budget") if was_sampled else ())


def tested_run(result: "Check") -> Run:
    """The draws of the variables that were tested, as the figures take them."""
    sample, reference = result.trial.sample, result.trial.reference
    draws = {name: sample.draws[name] for name in result.trial.variables}
    exact = {}
    if isinstance(reference, Reference):
        densities = {name: each for name, each in reference.marginals.items() if hasattr(each, "pdf")}
        exact = {name: each for name, each in densities.items() if name in draws and not is_whole(draws[name])}
    return Run(sample, draws, draws, result.labels, diagnose(sample, draws, result.labels), exact)


def _shown(result: "Check", run: Run) -> list[str]:
    """Any quantities that are off, then those that matter most."""
    # A coordinate is named for its element, inside the name of any transform: log(sigma).
    quantities = result.trial.agreement.off.quantity
    bare = quantities.where(quantities.isin(run.ranked), quantities.replace(r"^[\w-]+\((.*)\)$", r"\1", regex=True))
    off = [name for name in bare if name in run.ranked]
    chosen = list(dict.fromkeys([*off, *run.ranked]))[:MOST_PANELS]
    return [name for name in run.scalars if name in chosen]


@styled
def plot_agreement(result: "Check") -> Figure:
    """Histograms of the draws, under the reference's density or, where it has none, its own histogram."""
    run, reference = tested_run(result), result.trial.reference
    names = _shown(result, run)
    if not isinstance(reference, Reference):
        return plot_marginals(run, names)
    curved = elements({name: run.draws[name] for name in run.exact}, result.labels)
    return plot_against(run, names, elements(reference.draws, result.labels), list(curved))


def evidence_section(result: "Check") -> Section:
    """The estimate of the log evidence beside the claim. It is empty if there is none."""
    if (test := result.trial.agreement.evidence) is None:
        return Section("Log evidence", [])
    method = (
        "Bridge sampling estimates the evidence from the model's density at the draws, and at as many points of a"
        " normal that is fitted to other draws. Its Monte Carlo error allows for the chains' autocorrelation."
    )
    bar = "reaches as far as Monte Carlo error could explain" if np.isfinite(test.limit) else "is too rough to trust"
    caption = f"{evidence_sentence(test)} The bar {bar}."
    alt = "The estimate of the log evidence with its error bar, beside the claimed value"
    return Section("Log evidence", [method, figure(plot_evidence(test), caption, alt)])


def agreement_section(result: "Check", run: Run, key: str = "") -> Section:
    """The draws in `run`, under the reference if there is one. `key` is a paragraph that says what each is."""
    blocks: list[Block] = [key]
    if result.scope:
        blocks.append(f"This covers less than the whole posterior ({result.scope}), and says nothing of the rest.")
    if not isinstance(reference := result.trial.reference, Reference):
        return Section("The draws", [*blocks, *_draws_alone(result, run)])
    if names := _shown(result, run):
        off = [name for name in names if name in set(result.trial.agreement.off.quantity)]
        caption = "The draws (filled) under the reference (black). "
        if off:
            caption += f"They differ for {listed(off)}."
        elif result.trial.agreement.tests > (result.log_evidence is not None):
            caption += "No marginal differs by more than Monte Carlo error."
        else:
            caption += "The reference is too rough for a test."
        if len(names) < len(run.scalars):
            caption += f" These are {len(names)} of the {len(run.scalars):,} quantities tested."
        alt = f"Histograms of the draws of {listed(names, MOST_PANELS)}, with the reference's density on top"
        blocks.append(figure(plot_agreement(result), caption, alt))
    return Section("Sampled against analytic" if reference.independent else "Draws against reference draws", blocks)


def _draws_alone(result: "Check", run: Run) -> list[Block]:
    if not (names := _shown(result, run)):
        return []
    caption = "The draws. A model gives no marginal densities, so there is no curve to lay over them."
    if len(names) < len(run.scalars):
        caption += f" These are {len(names)} of {len(run.scalars):,} quantities."
    return [figure(plot_agreement(result), caption, f"Histograms of the draws of {listed(names, MOST_PANELS)}")]


@styled
def plot_errors(result: "Check", ax: Ax = None) -> Figure:
    """Each test's error in units of its Monte Carlo error, against the limit for its family.

    An error that is too large for the axis is an arrow at its edge.
    """
    tests = result.trial.agreement.table
    families = [family for family in FAMILIES if family in set(tests.family)]
    fig, (ax,) = subplots(height=1.2 + 0.5 * len(families), ax=ax)
    limits = tests.groupby("family").limit.median().clip(upper=2 * MOST_Z)  # one side has none under heavy tails
    for place, family in enumerate(families):
        rows = tests[tests.family == family]
        heights = place + 0.6 * ((np.arange(len(rows)) + 0.5) / len(rows) - 0.5)
        ax.barh(place, 2 * limits[family], 0.8, -limits[family], color=GREY, alpha=0.2, label="within the limit")
        markers = np.select([rows.z > MOST_Z, rows.z < -MOST_Z, rows.off], [">", "<", "X"], "o")
        for marker, off in dict.fromkeys(zip(markers, rows.off, strict=True)):
            chosen, label = (markers == marker) & (rows.off == off), "off" if off else "agrees"
            label += {">": f", above {MOST_Z}", "<": f", below −{MOST_Z}"}.get(marker, "")
            z, size = rows.z[chosen].clip(-MOST_Z, MOST_Z), 3.5 if marker == "o" else 6
            ax.plot(z, heights[chosen], marker, color=RED if off else BLUE, ms=size, label=label)
    reach = 1.1 * min(max(tests.z.abs().max(), limits.max()), MOST_Z)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_yticks(range(len(families)), [FAMILIES[family] for family in families])
    ax.set(xlim=(-reach, reach), xlabel="too low or too high, in Monte Carlo errors")
    ax.invert_yaxis()
    legend(ax, columns=3)
    return fig


def _errors_caption(found: Agreement, furthest: pd.Series) -> str:
    drawn = len(found.table)
    caption = (
        f"Past their limit: {len(found.off):,} of the {drawn:,} tests drawn. The furthest out is the"
        f" {furthest.statistic} of {shortened(furthest.quantity, 60)}, at {abs(furthest.z):,.1f} against a limit of"
        f" {furthest.limit:.1f}. Each band is the median limit of its row."
    )
    if beyond := int((found.table.z.abs() > MOST_Z).sum()):
        caption += f" Arrows at the edge stand for {counted(beyond, 'error')} beyond ±{MOST_Z}."
    if found.tests > drawn:
        caption += (
            f" Not drawn or listed are {found.tests - drawn:,} of the {found.tests:,} tests. They are of pairs of"
            " quantities, such as correlations: all pairs are screened, and only those that differ most are kept."
        )
    return caption


def tests_section(result: "Check") -> Section:
    """The tests, in a figure and a table, and the runs that were made. It is empty if no statistic was needed."""
    found = result.trial.agreement
    runs: list[Block] = [heading("Runs"), bullets(result.trial.runs)] if result.trial.runs else []
    if not found.table.family.isin(FAMILIES).any():
        return Section("Tests", [])
    if set(found.table.family) == {"evidence"}:  # it has a section of its own
        return Section("Runs", runs[1:])
    tests = result.table.loc[(result.table.z.abs() / result.table.limit).sort_values(ascending=False).index]
    caption = _errors_caption(found, tests.iloc[0])
    formats = {"sampled": ".6g", "reference": ".6g", "error": ".3f", "mcse": ".3f", "z": ",.1f", "limit": ".1f"}
    marks = {"result": lambda off: badge("fail", "off") if off else badge("pass", "agrees")}
    shown = tests.rename(columns={"off": "result"})[["quantity", "statistic", "result", *formats]]
    units = "Errors are in sds of the reference for means and quantiles, log ratios for sds, and else differences."
    method = "Each statistic is compared with the reference in units of its own Monte Carlo error."
    if found.basis != "reference":
        method = (
            "By Stein's identity, certain averages of the draws and of the model's gradient at them are 0 if the draws"
            " are right. Each is tested in units of its own Monte Carlo error, in unconstrained coordinates."
        )
        units = "Errors are rough estimates: in sds for means, and log ratios for sds."
        shown = shown.drop(columns=["sampled", "reference"])
    units += " mcse is the Monte Carlo error, and z the error in those units; a test is off if |z| is past its limit."
    blocks: list[Block] = [
        f"{method} The limits allow for the number of tests, so that right draws cross one in fewer than 1 run in 100.",
        figure(plot_errors(result), caption, "The error of each test, in rows by kind, over a band of its limits"),
        table(shown.head(MOST_SHOWN), f"The furthest out. {units}", formats={**formats, **marks}, index=False),
    ]
    if len(shown) > MOST_SHOWN:
        rest = table(shown[MOST_SHOWN:], formats={**formats, **marks}, index=False)
        blocks.append(details("The other tests", [rest]))
    return Section("Tests", [*blocks, *runs])
