"""How figures look, and how they become part of a page. No global Matplotlib setting is touched.

Text in a figure is never read as maths, so that a column named `a$b$` appears as typed: write symbols in Unicode.
"""

import functools
import inspect
import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib import dates, font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

# Okabe and Ito's palette, whose colours stay apart under the common kinds of colour blindness.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#222222", "#999999")
BLUE, ORANGE, GREEN, PURPLE, SKY, RED, INK, GREY = PALETTE
VERDICT_COLOURS = {"pass": BLUE, "inconclusive": ORANGE, "fail": RED}

WIDTH = 7.6  # inches
FONT_SIZE = 10  # points, of all text
DENSE = 600  # points; an artist with more is stored as pixels, so that a page's size has a bound
WIDE_SCRIPT_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "PingFang SC", "Microsoft YaHei", "Arial Unicode MS")
_FINE_DIGITS = re.compile(r"(?<=\.\d\d)\d{3,}")

type Ax = Axes | Sequence[Axes] | np.ndarray | None
"""The `ax` of a plot function: the user's Axes, one for each panel, or None for a new figure."""


class ReportFigure(Figure):
    """A figure that `subplots` made. Any other is the user's, and only the Axes given may be changed."""


@functools.cache
def _settings() -> dict[Any, Any]:
    installed = set(font_manager.get_font_names())
    fallback = [name for name in WIDE_SCRIPT_FONTS if name in installed][:1]
    defaults = {key: value for key, value in mpl.rcParamsDefault.items() if key not in ("backend", "interactive")}
    return defaults | {
        "axes.edgecolor": "#777777",
        "axes.formatter.limits": (-4, 6),
        "axes.prop_cycle": cycler(color=PALETTE),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlelocation": "left",
        "axes.titlesize": "medium",
        "date.converter": "concise",
        "figure.constrained_layout.wspace": 0.05,
        "font.family": ["DejaVu Sans", *fallback, "sans-serif"],
        "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
        "font.size": FONT_SIZE,
        "legend.frameon": False,
        "lines.linewidth": 1.5,
        "lines.markersize": 4,
        "svg.fonttype": "none",  # the browser sets the text, in any script
        "svg.hashsalt": "zoo",  # the same figure gives the same bytes
        "text.parse_math": False,
        "xtick.color": "#444444",
        "ytick.color": "#444444",
    }


@contextmanager
def report_style() -> Iterator[None]:
    """Matplotlib's settings for a report, within this block alone."""
    with mpl.rc_context(_settings()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")  # from xarray, about ArviZ's calls
        yield


def styled[**P](draw: Callable[P, Figure]) -> Callable[P, Figure]:
    """Decorates a function that makes a figure, so that it draws in the reports' style.

    One that can draw into a user's Axes calls that argument `ax`, and passes it to `subplots`.
    """

    @functools.wraps(draw)
    def drawn(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with report_style():
            figure = draw(*args, **kwargs)
        given = inspect.signature(draw).bind(*args, **kwargs).arguments.get("ax")
        axes = figure.axes if given is None else _flat(given)
        for axis in (axis for ax in axes for axis in (ax.xaxis, ax.yaxis)):
            # Matplotlib's own labels for a log axis are maths.
            if isinstance(axis.get_major_formatter(), ticker.LogFormatterMathtext):
                axis.set_major_formatter(_PlainLog())
            if isinstance(axis.get_minor_formatter(), ticker.LogFormatterMathtext):
                axis.set_minor_formatter(_PlainLog(minor_thresholds=(1, 0.4)))
        return figure

    return drawn


class _PlainLog(ticker.LogFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return _plain(x) if x == 0 or super().__call__(x, pos) else ""


def _plain(x: float, position: float | None = None) -> str:
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{x:g}").replace("-", "−")


def subplots(
    panels: int = 1, columns: int = 3, height: float | None = None, *, ax: Ax = None, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A page-wide figure and a flat list of its axes. `height` is each row's, in inches; `options` as in pyplot.

    Pyplot never learns of the figure, so there is nothing to close. Given `ax`, nothing is made: those Axes are
    returned as they are, with the figure that they are in.
    """
    if ax is not None:
        given = _flat(ax)
        if len(given) != panels:
            raise ValueError(f"this figure needs {panels} Axes in ax, one for each panel, but was given {len(given)}")
        return cast(Figure, given[0].get_figure(root=True)), given
    columns = min(columns, panels)
    rows = -(-panels // columns)
    height = height or {1: 3.4, 2: 2.7}.get(columns, 1.9)
    figure = ReportFigure(figsize=(WIDTH, rows * height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for unused in axes[panels:]:
        unused.remove()
    return figure, axes[:panels]


def _flat(ax: Ax) -> list[Axes]:
    axes = list(np.asarray(ax, dtype=object).flat)
    if others := [each for each in axes if not isinstance(each, Axes)]:
        raise ValueError(f"ax must be a Matplotlib Axes or a sequence of them, not a {type(others[0]).__name__}")
    return axes


def shared_labels(axes: Sequence[Axes], x: str = "", y: str = "") -> None:
    """Axis labels that hold for all these panels: once for the figure or, in a user's figure, on each panel."""
    figure = axes[0].figure
    if isinstance(figure, ReportFigure):
        if x:
            figure.supxlabel(x, fontsize="medium")
        if y:
            figure.supylabel(y, fontsize="medium")
        return
    for ax in axes:
        ax.set(xlabel=x or ax.get_xlabel(), ylabel=y or ax.get_ylabel())


def legend(ax: Axes, columns: int = 4) -> None:
    """A legend of this panel's labelled artists, above the whole figure, where it hides nothing.

    In a user's figure it goes in the panel. Unlike Matplotlib's, it keeps a name that starts with an underscore.
    """
    artists: list[Any] = [*ax.lines, *ax.collections, *ax.patches, *ax.containers]
    named = {
        label: artist
        for artist in artists
        if (label := artist.get_label()) and not re.fullmatch(r"_(child\d+|container\d+|nolegend_)", label)
    }
    if isinstance(ax.figure, ReportFigure):
        ax.figure.legend(named.values(), named, loc="outside upper left", ncols=columns, columnspacing=1.4)
    else:
        ax.legend(named.values(), named)


def few_ticks(*axes: Axis, integer: bool = False) -> None:
    """As many ticks as a small panel has room for. Ticks are also most of a panel's drawing time."""
    for axis in axes:
        low, high = axis.get_view_interval()
        if axis.get_scale() == "log":
            axis.set_major_locator(ticker.LogLocator(numticks=4, subs=(1,) if high > 100 * low else (1, 3)))
            axis.set_major_formatter(_plain)
            axis.set_minor_locator(ticker.NullLocator())
        elif axis.get_converter() is None:
            short = high - low > 0.1 and max(-low, high) < 1000  # the labels
            axis.set_major_locator(ticker.MaxNLocator(5 if short else 3, steps=[1, 2, 5, 10], integer=integer))
        else:
            dates_at = dates.AutoDateLocator(minticks=2, maxticks=5)
            dates_at.maxticks[dates.DAILY] = 6  # two months, in fortnights
            axis.set_major_locator(dates_at)
            axis.set_major_formatter(dates.ConciseDateFormatter(dates_at))


def shortened(name: str, most: int = 28) -> str:
    """A name that fits a panel: a long one loses its middle."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-((most - 1) // 2) :]}"


def as_svg(figure: Figure) -> str:
    """What is visible of a figure, with its text as text and its dense artists as pixels."""
    for ax in figure.axes:
        for line in ax.lines:
            if len(line.get_xydata()) > DENSE:  # type: ignore[arg-type]
                line.set_rasterized(True)
        for group in ax.collections:
            vertices = sum(len(path) for path in group.get_paths())
            if len(group.get_offsets()) > DENSE or vertices > 8 * DENSE:  # type: ignore[arg-type]
                group.set_rasterized(True)
    text = io.StringIO()
    with report_style():
        # Left to itself, savefig draws everything once more just to lay it out.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(text, format="svg", dpi=150, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        figure.set_layout_engine(engine)
    # Matplotlib places a point to a millionth, and the digits that no screen can show are a fifth of the page.
    svg = re.sub(r"<(?:path|use) [^>]*>", lambda tag: _FINE_DIGITS.sub("", tag[0]), text.getvalue())
    # XML cannot hold control characters, and a column's name can.
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "\ufffd", svg[svg.index("<svg") :])
