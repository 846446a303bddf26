"""Figures to teach from: the lecture's slides, and a fit's equivalent kernel."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zoo.inference.fitting import Fit
from zoo.reporting.style import BLUE, GREY, INK, ORANGE, RED, Ax, few_ticks, legend, shortened, styled, subplots

from .sweeps import Sweeper
from .view import as_view

if TYPE_CHECKING:
    from zoo.catalogue.lecture import Panel, Slide

SHARES = np.array([0.2, 0.5, 0.8])  # of an input's range, at which a kernel is drawn by default


@styled
def plot_slide(slide: "Slide", ax: Ax = None) -> Figure:
    """One of the lecture's figures.

    Args:
        slide: A value of `zoo.slides()`.
        ax: An Axes for each of `slide.panels`. Left out, a new figure is made.

    Example:
        >>> plot_slide(zoo.slides()["The lengthscale"]).savefig("lengthscale.pdf")
    """
    if not hasattr(slide, "panels"):
        raise ValueError(f"plot_slide needs a slide, such as zoo.slides()['The lengthscale'], not {slide!r:.60}")
    fig, axes = subplots(len(slide.panels), slide.columns, height=2.1 if len(slide.panels) > 2 else None, ax=ax)
    for own, panel in zip(axes, slide.panels, strict=True):
        _draw_panel(own, panel)
        if slide.columns > 3:
            own.set_xticks(np.linspace(panel.x[0], panel.x[-1], 3))
    return fig


def _draw_panel(ax: Axes, panel: "Panel") -> None:
    if panel.surface is not None:
        ax.figure.colorbar(ax.contourf(panel.x, panel.x, panel.surface, 8, cmap="Blues"), ax=ax)
    if panel.band is not None:
        ax.fill_between(panel.x, *panel.band, color=BLUE, alpha=0.2, linewidth=0)
    if panel.truth is not None:
        ax.plot(panel.x, panel.truth, color=GREY, linestyle="--", linewidth=1)
    if len(panel.curves) == 1:
        ax.plot(panel.x, panel.curves[0], color=BLUE if panel.surface is None else RED)
    elif len(panel.curves):
        ax.plot(panel.x, np.transpose(panel.curves), linewidth=1)
    for name, curve in panel.named.items():
        ax.plot(panel.x, curve, label=name)
    for x, y in panel.bells:
        ax.fill_betweenx(y, x.min(), x, color=ORANGE, alpha=0.5)
    if panel.points is not None:
        ax.plot(*panel.points, "o", color=INK, markersize=3.5)
    if panel.named:
        ax.legend()
    ax.set(title=panel.title, xlabel=panel.axes[0], ylabel=panel.axes[1], ylim=panel.limits)
    few_ticks(ax.xaxis, ax.yaxis)


@styled
def plot_equivalent_kernel(fit: Fit, at: object = None, ax: Ax = None) -> Figure:
    """The weight of each training target in the predictive mean, against that target's input.

    Args:
        fit: Of `bayes-linear` or `kernel-ridge`, on one input.
        at: The inputs to predict at, with a curve for each. Left out, three that are spread over the data.
        ax: The Axes to draw in. Left out, a new figure is made.

    Example:
        >>> plot_equivalent_kernel(fit, at=[0.25, 0.75])
    """
    view = as_view(fit)
    if not view.is_curve:
        raise ValueError("this figure needs one input, of numbers or dates; fit.equivalent_kernel gives the numbers")
    (name,), rows = view.inputs, Sweeper(fit.data, np.arange(len(fit.data)))
    places = rows.shown(name, rows.line(name, SHARES)) if at is None else np.atleast_1d(np.asarray(at))
    x = rows.shown(name)
    order = np.argsort(x, kind="stable")
    fig, (axes,) = subplots(ax=ax)
    axes.axhline(0, color=GREY, linewidth=0.8)
    for place, weights in zip(places, fit.equivalent_kernel({name: places}), strict=True):
        label = f"{place:.4g}" if np.issubdtype(places.dtype, np.number) else str(place)[:10]
        axes.plot(x[order], weights[order], marker="." if len(x) < 100 else "", label=f"at {label}")
    axes.set(xlabel=shortened(name, 80), ylabel="weight of the target there")
    legend(axes)
    return fig
