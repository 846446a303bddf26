r"""Reports: one self-contained HTML file for each result. Nothing here runs a sampler.

A page is a first screen and sections of blocks. Plain text is always escaped; the helpers return markup::

    from zoo.reporting import Page, Section, figure, maths, notice, table
    from zoo.reporting.style import BLUE, legend, styled, subplots

    @styled
    def plot_errors(result, ax=None):             # public, and returns a Matplotlib figure
        fig, (ax,) = subplots(ax=ax)
        ax.plot(result.table.z, color=BLUE, label=result.name)
        legend(ax)
        return fig

    def page(result):
        return Page(
            kind="Validation",
            title=f"{result.name} on {result.data.target}",
            verdict=result.verdict, scope=result.scope,
            summary=["What was found, in a sentence or two."],
            advice=["What to do next, if anything."],
            facts={"Rows": len(result.data), "Seed": result.seed},
            sections=[
                Section("Errors", [
                    "A paragraph.",
                    figure(plot_errors(result), "A caption that reads this result.", alt="What is drawn."),
                    table(result.table),
                    maths(r"z = (\hat\mu - \mu) / \mathrm{MCSE}"),
                    notice("Energy does not apply: Metropolis has none."),
                ]),
            ],
        )

The result's own `report(path)` is then `page(self).write(path)`.
"""

from .figures.chains import plot_energy, plot_ranks, plot_trace
from .figures.curves import plot_effects, plot_fit, plot_parts
from .figures.groups import plot_groups
from .figures.interactions import plot_interactions
from .figures.lecture import plot_equivalent_kernel, plot_slide
from .figures.maps import plot_map
from .figures.marginals import plot_marginals, plot_pairs
from .figures.residuals import plot_relevance, plot_residuals
from .figures.smooths import plot_smooths, plot_surface
from .html.blocks import (
    Block,
    badge,
    bullets,
    code,
    details,
    facts,
    figure,
    heading,
    inline_maths,
    join,
    link,
    maths,
    notice,
    paragraph,
    table,
)
from .html.page import Page, Section, indexed_by
from .pages.check import plot_agreement
from .pages.index import Entry, index
from .pages.racing import plot_error_against_time
from .sources import (
    plot_calibration,
    plot_pareto_k,
    plot_predictive,
    plot_reliability,
    plot_rootogram,
    plot_sensitivity,
    report,
)

__all__ = [
    "Block",
    "Entry",
    "Page",
    "Section",
    "badge",
    "bullets",
    "code",
    "details",
    "facts",
    "figure",
    "heading",
    "index",
    "indexed_by",
    "inline_maths",
    "join",
    "link",
    "maths",
    "notice",
    "paragraph",
    "plot_agreement",
    "plot_calibration",
    "plot_effects",
    "plot_energy",
    "plot_equivalent_kernel",
    "plot_error_against_time",
    "plot_fit",
    "plot_groups",
    "plot_interactions",
    "plot_map",
    "plot_marginals",
    "plot_pairs",
    "plot_pareto_k",
    "plot_parts",
    "plot_predictive",
    "plot_ranks",
    "plot_relevance",
    "plot_reliability",
    "plot_residuals",
    "plot_rootogram",
    "plot_sensitivity",
    "plot_slide",
    "plot_smooths",
    "plot_surface",
    "plot_trace",
    "report",
    "table",
]
