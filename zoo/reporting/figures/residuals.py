"""How the rows stand against their predictions, and which inputs a model found relevant."""

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from zoo.diagnostics.diagnosis import listed
from zoo.inference.fitting import Fit
from zoo.models import Array
from zoo.reporting.html.blocks import figure
from zoo.reporting.style import BLUE, ORANGE, SKY, Ax, few_ticks, shortened, styled, subplots
from zoo.reporting.words import rounded

from .target import target_name
from .view import View, as_view

MOST_INPUTS = 20


def _scatter(ax: Axes, x: Array, y: Array) -> None:
    size, shade = (6, 0.8) if len(x) < 250 else (4, 0.45)
    ax.plot(x, y, ".", color=BLUE, markersize=size, alpha=shade, markeredgewidth=0)
    ax.locator_params(axis="y", nbins=5)
    few_ticks(ax.xaxis)


def _against(view: View) -> tuple[Array, str]:
    if view.is_curve:
        return view.sweeper.shown(view.inputs[0]), view.inputs[0]
    return view.pooled_mean, "the prediction"


def _as_scores(view: View) -> bool:
    """Whether the model itself expects plain residuals to be skewed, heavy-tailed or of unequal size."""
    unequal = view.family.name != "gaussian" or view.fit.data.extras.keys() & {"weights", "se"}
    return bool(unequal and view.fit.sample.draws and np.isfinite(view.predicted.pit).all())


def _residuals(view: View) -> Array:
    """y less its prediction, or else quantile residuals (Dunn and Smyth, 1996)."""
    if _as_scores(view):
        return special.ndtri(view.predicted.pit.clip(1e-9, 1 - 1e-9))
    return view.y - view.predicted.mean


@styled
def plot_residuals(fit: Fit | View, *, ax: Ax = None) -> Figure:
    """Observed against predicted, and the residuals against the only input or else the prediction.

    `ax` takes two Axes.
    """
    view = as_view(fit)
    predicted, (x, name) = view.predicted.mean, _against(view)
    fig, (left, right) = subplots(2, height=2.9, ax=ax)
    _scatter(left, predicted, view.y)
    if labels := view.fit.data.encoding.output.levels:
        left.set_yticks(range(len(labels)), [shortened(label, 12) for label in labels])
    else:
        ends = [max(predicted.min(), view.y.min()), min(predicted.max(), view.y.max())]
        left.plot(ends, ends, color=ORANGE, linewidth=1, zorder=1)
    left.set(title=shortened(target_name(view.fit), 40), xlabel="predicted", ylabel="observed")
    _scatter(right, x, _residuals(view))
    right.axhline(0, color=ORANGE, linewidth=1, zorder=1)
    right.set(
        title="Quantile residuals" if _as_scores(view) else "Residuals",
        xlabel=shortened(name, 40) if view.is_curve else "predicted",
    )
    return fig


def residuals_figure(view: View) -> Markup:
    (predicted, _, how), (_, name) = view.predicted, _against(view)
    error = np.sqrt(np.mean(np.square(view.y - predicted)))
    caption = f"For {view.scope}, {how}, the root mean square error is {rounded(error)}"
    caption += f", against an sd of {rounded(view.y.std())} in {target_name(view.fit)}."
    if _as_scores(view):
        caption += " A quantile residual is the row's place in its predictive distribution"
        caption += ", randomised within a whole number's step," if view.family.discrete else ""
        caption += " as a normal score: under the model they are all standard normal."
    if "serial" in view.fit.model_check.kinds:
        caption += " The model check finds serial correlation: each residual is like its neighbours, which can be so"
        caption += " even where their band is flat."
    return figure(plot_residuals(view), caption, f"Observed against predicted values, and residuals against {name}")


def _relevance(view: View) -> pd.DataFrame:
    """The 5%, 50% and 95% points of each input's relevance, the greatest first; empty for a model without."""
    draws = view.fit.sample.flat.get("relevance")
    if draws is None or draws.shape[1:] != (len(view.fit.data.features),):
        return pd.DataFrame()
    frame = pd.DataFrame(np.quantile(draws, [0.05, 0.5, 0.95], axis=0).T, list(view.fit.data.features))
    return frame.sort_values(1, ascending=False)


@styled
def plot_relevance(fit: Fit | View, *, ax: Ax = None) -> Figure:
    """The posterior of each input's relevance: the scale of the weights that leave it. `ax` takes one Axes."""
    frame = _relevance(as_view(fit))[:MOST_INPUTS]
    if frame.empty:
        raise ValueError("this model has no relevance for each input")
    fig, (ax,) = subplots(height=0.8 + 0.22 * len(frame), ax=ax)
    place = np.arange(len(frame))
    ax.hlines(place, frame[0], frame[2], color=SKY, linewidth=4)
    ax.plot(frame[1], place, "o", color=BLUE)
    ax.set_yticks(place, [shortened(name) for name in frame.index])
    ax.set(xlabel="relevance", xlim=(0, None), ylim=(len(frame) - 0.5, -0.5))
    return fig


def relevance_figure(view: View) -> Markup:
    frame = _relevance(view)
    if len(frame) < 2:
        return Markup()
    caption = f"Each input's relevance, with its 90% interval. The model leans most on {frame.index[0]}."
    if idle := list(frame.index[frame[1] < frame[1].iloc[0] / 10]):
        caption += f" It nearly ignores {listed(idle, 5)}, at under a tenth of that."
    if len(frame) > MOST_INPUTS:
        caption += f" These are the first {MOST_INPUTS} of {len(frame):,}."
    return figure(plot_relevance(view), caption, "The relevance of each input, with its 90% interval")
