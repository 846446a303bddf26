"""Takes a Matplotlib figure apart, so that the browser can arrange its panels to suit the screen.

Each panel becomes a picture of its own, with its own ticks. The legend and the labels that panels share become text.
A panel is drawn once, unless it is as wide as the page: then it has a second, narrow picture for phones.
Lengths are in points, and a page never shows a point as less than `LEAST_SCALE` pixels.
"""

import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import combinations, cycle, pairwise

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.offsetbox import DrawingArea
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from .style import FONT_SIZE, as_svg, report_style

LEAST_SCALE, FULL_SCALE = 1.11, 1.4  # pixels to a point: text is then from 11 to 14 px
WIDE, HALF, SMALL, NARROW = 548, 270, 168, 308  # a phone holds two small panels, or one half or narrow one
LABELS_HEIGHT = 45  # the part of a row of panels that is title and ticks, roughly
BAR, GAP = 8, 4  # the width of a colour bar, and the least space between two things


@dataclass(frozen=True)
class Picture:
    """A panel as SVG."""

    svg: str
    width: float
    least_width: float  # in pixels, at which its text can still be read
    title: str = ""
    narrow: str = ""  # the same for a phone, where the picture is too wide for one and could be made narrower


@dataclass(frozen=True)
class Parts:
    """A figure's pictures, how many stand in a row on a wide screen, and what they share."""

    pictures: Sequence[Picture]
    columns: int = 1
    keys: Sequence[tuple[str, str]] = ()  # the legend: each entry's sample as SVG, and its label
    title: str = ""
    x_label: str = ""
    y_label: str = ""


def take_apart(figure: Figure) -> Parts:
    """A figure that is not a plain grid of panels stays in one piece, and scrolls on a phone.

    The figure keeps its size and layout, but changes to its text and ticks remain.
    """
    bars = [bar for ax in figure.axes for bar in _colour_bars(ax)]
    axes = [ax for ax in figure.axes if ax not in bars and ax.get_visible() and ax.axison]
    shared = figure.get_suptitle(), figure.get_supxlabel(), figure.get_supylabel()
    if not _is_grid(axes) or any(text.get_text() not in shared for text in figure.texts):
        return Parts([_whole(figure)])
    grid = axes[0].get_gridspec()
    assert grid
    columns = min(grid.ncols, len(axes))
    height = max(72 * figure.get_figheight() / grid.nrows - LABELS_HEIGHT, LABELS_HEIGHT)
    with report_style(), _borrowed(figure):
        for ax in axes:
            _make_complete(ax)
        _repeat_column_titles(axes[:columns], axes[columns:])
        width = {1: WIDE, 2: HALF}.get(columns, SMALL)
        _lay_out(figure, axes, width, height)
        drawn, narrow = [_draw_alone(figure, ax) for ax in axes], [""] * len(axes)
        if width == WIDE:
            _lay_out(figure, axes, NARROW, height)
            narrow = ["" if _is_crowded(ax) else _draw_alone(figure, ax) for ax in axes]
        keys = [key for legend in figure.legends for key in _keys(legend)]
    pictures = [
        Picture(svg, width, LEAST_SCALE * (NARROW if second else width), _title(ax), second)
        for ax, svg, second in zip(axes, drawn, narrow, strict=True)
    ]
    return Parts(pictures, columns, keys, *shared)


def _is_grid(axes: Sequence[Axes]) -> bool:
    """Whether each has a cell of one grid to itself, and all the cells are alike."""
    cells = [cell for ax in axes if ax.name == "rectilinear" and (cell := ax.get_subplotspec())]
    if not axes or len({cell.num1 for cell in cells if cell.num1 == cell.num2}) < len(axes):
        return False
    grid = cells[0].get_gridspec()
    even = all(len(np.unique(ratios)) == 1 for ratios in (grid.get_width_ratios(), grid.get_height_ratios()))
    return even and all(cell.get_gridspec() is grid for cell in cells)


def _whole(figure: Figure) -> Picture:
    svg, width = as_svg(figure), 72 * figure.get_figwidth()
    sizes = [text.get_fontproperties().get_size_in_points() for text in figure.findobj(Text) if text.get_text()]
    return Picture(svg, width, width * LEAST_SCALE * FONT_SIZE / min(sizes, default=np.inf))


def _colour_bars(ax: Axes) -> list[Axes]:
    bars = [artist.colorbar for artist in (*ax.collections, *ax.images)]
    return [bar.ax for bar in bars if bar and bar.orientation == "vertical"][:1]


def _titles(ax: Axes) -> list[Text]:
    """Matplotlib has a title on the left, in the centre and on the right, and hands out only the second."""
    return [child for child in ax.get_children() if isinstance(child, Text) and child not in ax.texts]


def _title(ax: Axes) -> str:
    return " ".join(text.get_text() for text in _titles(ax) if text.get_text())


@contextmanager
def _borrowed(figure: Figure) -> Iterator[None]:
    """Hides all of the figure, makes a pixel a point, and afterwards puts everything back where it was."""
    size, dpi, engine = figure.get_size_inches(), figure.dpi, figure.get_layout_engine()
    places = {ax: (ax.get_position(original=True), ax.get_in_layout()) for ax in figure.axes}
    shown = [artist for artist in (*figure.axes, *figure.legends, *figure.texts) if artist.get_visible()]
    figure.set_layout_engine(None)
    figure.set_dpi(72)
    for artist in shown:
        artist.set_visible(False)
    try:
        yield
    finally:
        figure.set(size_inches=size, dpi=dpi, layout_engine=engine)
        for ax, (position, in_layout) in places.items():
            ax.set(position=position, in_layout=in_layout)
        for artist in shown:
            artist.set_visible(True)


def _make_complete(ax: Axes) -> None:
    """A panel may be parted from its neighbours, so it cannot rely on their ticks and labels."""
    for axis, sharing, side in (
        (ax.xaxis, [other.xaxis for other in ax.get_shared_x_axes().get_siblings(ax)], "labelbottom"),
        (ax.yaxis, [other.yaxis for other in ax.get_shared_y_axes().get_siblings(ax)], "labelleft"),
    ):
        if any(other.get_tick_params().get(side) for other in sharing):
            axis.set_tick_params("major", **{side: True})
            axis.offsetText.set_visible(True)
        labels = {other.get_label_text() for other in sharing} - {""}
        if len(labels) == 1:
            axis.set_label_text(*labels)
    for each in (ax, *_colour_bars(ax)):
        each.tick_params(which="both", labelsize=FONT_SIZE)
        legend = each.get_legend()
        labels_of_axes = [text for axis in (each.xaxis, each.yaxis) for text in (axis.label, axis.offsetText)]
        for text in (*_titles(each), *each.texts, *labels_of_axes, *(legend.findobj(Text) if legend else ())):
            text.set_fontsize(FONT_SIZE)


def _repeat_column_titles(top: Sequence[Axes], below: Sequence[Axes]) -> None:
    """Where only the top row has titles, they head columns, which a narrow screen breaks up."""
    if len(top) > 1 and not any(map(_title, below)):
        for ax, head in zip(below, cycle(top), strict=False):
            ax.set_title(_title(head))


def _lay_out(figure: Figure, axes: Sequence[Axes], width: float, height: float) -> None:
    """Sizes the figure to hold one panel, and puts every panel in that one place, so that their frames line up.

    `height` is that of a frame. Labels depend on the room and the room on the labels, so this may take a few rounds.
    """
    renderer = _renderer(width, height, io.StringIO())
    margins = np.array([40.0, 35, 10, 20])  # left, bottom, right, top
    height = max(height, *(_wrap_row_names(ax, 0.45 * width, renderer) for ax in axes))
    _place(figure, axes, width, height, margins)
    for _ in range(3):
        ticks = _ticks(axes)
        margins = np.max([_margins(ax, renderer) for ax in axes], axis=0) + GAP / 2
        _place(figure, axes, width, height, margins)
        changed = [_fit_labels(ax, width, renderer) for ax in axes]
        if not any(changed) and ticks == _ticks(axes):
            break


def _renderer(width: float, height: float, file: io.StringIO) -> RendererSVG:
    return RendererSVG(width, height, file, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


def _ticks(axes: Sequence[Axes]) -> list[list[float]]:
    return [list(axis.get_majorticklocs()) for ax in axes for axis in (ax.xaxis, ax.yaxis)]


def _place(figure: Figure, axes: Sequence[Axes], width: float, height: float, margins: np.ndarray) -> None:
    left, bottom, right, top = margins
    figure.set_size_inches(width / 72, (bottom + height + top) / 72)
    frame = Bbox.from_bounds(left, bottom, max(width - left - right, width / 4), height)
    to_figure = figure.transFigure.inverted()
    for ax in axes:
        ax.set_position(frame.transformed(to_figure))
        for bar in _colour_bars(ax):
            bar.set_box_aspect(None)
            bar.set_position(Bbox.from_bounds(frame.x1 + 2 * GAP, bottom, BAR, height).transformed(to_figure))


def _margins(ax: Axes, renderer: RendererSVG) -> list[float]:
    """How far a panel's labels reach beyond its frame on each side. The length of a title is not counted."""
    boxes = []
    for each in (ax, *_colour_bars(ax)):
        each.set_visible(True)
        extras = [artist for artist in (*each.texts, each.get_legend()) if artist and artist.get_visible()]
        boxes.append(each.get_tightbbox(renderer, bbox_extra_artists=extras, for_layout_only=True))
        each.set_visible(False)
    reach, frame = Bbox.union([box for box in boxes if box]), ax.get_position(original=True)
    frame = frame.transformed(ax.figure.transFigure)
    return [frame.x0 - reach.x0, frame.y0 - reach.y0, reach.x1 - frame.x1, reach.y1 - frame.y1]


def _wrapped(text: str, room: float, renderer: RendererSVG, like: Text) -> str:
    """In lines no longer than `room`, if it is not so already."""

    def length(lines: str) -> float:
        font = like.get_fontproperties()
        return max(renderer.get_text_width_height_descent(line, font, False)[0] for line in lines.split("\n"))

    wrapped, letters = text, len(text)
    while text and letters > 4 and length(wrapped) > room:
        letters = min(letters - 1, int(max(map(len, wrapped.split("\n"))) * room / length(wrapped)))
        wrapped = textwrap.fill(text, max(letters, 4))
    return wrapped


def _wrap_row_names(ax: Axes, room: float, renderer: RendererSVG) -> float:
    """Wraps the names down a panel's side, and returns the height that they then need."""
    if not isinstance(ax.yaxis.get_major_locator(), ticker.FixedLocator) or not (labels := ax.get_yticklabels()):
        return 0
    names = [_wrapped(label.get_text(), room, renderer, label) for label in labels]
    if names != [label.get_text() for label in labels]:
        ax.yaxis.set_ticklabels(names)
    return len(names) * FONT_SIZE * (1.2 * max(name.count("\n") + 1 for name in names) + 0.1)


def _fit_labels(ax: Axes, width: float, renderer: RendererSVG) -> bool:
    """Wraps labels that are too long for the panel, and parts ticks that collide. Returns whether any was."""
    frame, changed = ax.bbox, False
    centred = 2 * min(frame.intervalx.mean(), width - frame.intervalx.mean())
    rooms = {text: width - frame.x0 if text.get_horizontalalignment() == "left" else centred for text in _titles(ax)}
    rooms[ax.xaxis.label] = centred
    rooms[ax.yaxis.label] = frame.height + 2 * min(frame.y0, ax.figure.bbox.height - frame.y1)
    for text, room in rooms.items():
        if (wrapped := _wrapped(text.get_text(), room, renderer, text)) != text.get_text():
            text.set_text(wrapped)
            changed = True
    return _part_ticks(ax, renderer) or changed


def _part_ticks(ax: Axes, renderer: RendererSVG) -> bool:
    """Along the bottom, numbers and dates that collide are thinned, and names are turned."""
    low, high = sorted(ax.get_xlim())
    every = {label.get_position()[0]: label for label in ax.get_xticklabels(which="both") if label.get_text()}
    places = sorted(x for x in every if low <= x <= high)
    labels = [every[x] for x in places]
    boxes = [label.get_window_extent(renderer).padded(GAP / 2) for label in labels if not label.get_rotation()]
    if not any(a.overlaps(b) for a, b in pairwise(boxes)):
        return False
    if any(label.get_text() for label in ax.get_xticklabels(minor=True)):  # as on a log axis of a decade or so
        ax.set_xticks(places[::2], [label.get_text() for label in labels[::2]])
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    elif isinstance(ax.xaxis.get_major_locator(), ticker.FixedLocator) and any(map(_is_name, labels)):
        for label in ax.get_xticklabels():
            if len(labels) * 2 * FONT_SIZE < ax.bbox.width:
                label.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")
            else:
                label.set_rotation(90)
    else:
        ax.xaxis.set_major_locator(ticker.FixedLocator(places[::2]))
    return True


def _is_name(label: Text) -> bool:
    """Whether a tick's label says anything but its place on the axis."""
    try:
        return float(label.get_text().replace("−", "-").replace(",", "")) != label.get_position()[0]
    except ValueError:
        return label.axes is None or label.axes.xaxis.get_converter() is None


def _is_crowded(ax: Axes) -> bool:
    """Whether text inside the panel overlaps side by side, as that in the cells of a wide table would."""
    renderer = _renderer(1, 1, io.StringIO())
    boxes = [text.get_window_extent(renderer) for text in ax.texts if type(text) is Text]
    return any(a.overlaps(b) for a, b in combinations(boxes, 2))


def _draw_alone(figure: Figure, ax: Axes) -> str:
    shown = (ax, *_colour_bars(ax))
    for each in shown:
        each.set_visible(True)
    svg = as_svg(figure)
    for each in shown:
        each.set_visible(False)
    return svg


def _keys(legend: Legend) -> Iterator[tuple[str, str]]:
    if title := legend.get_title().get_text():
        yield "", title
    for sample, label in zip(legend.findobj(DrawingArea), legend.get_texts(), strict=True):
        file = io.StringIO()
        renderer = _renderer(sample.width + 2 * GAP, sample.height + GAP, file)
        sample.set_offset((GAP, GAP / 2))
        sample.draw(renderer)
        renderer.finalize()
        yield file.getvalue(), label.get_text()
