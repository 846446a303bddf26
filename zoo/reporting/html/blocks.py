"""The pieces of a page. Each takes plain text, which it escapes, or the markup that another piece returned."""

import base64
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from zoo.diagnostics.adequacy.findings import ModelCheck
from zoo.reporting.panels import FULL_SCALE, NARROW, Picture, take_apart
from zoo.reporting.style import as_svg

from .mathml import mathml

type Block = Markup | str
"""In a section, plain text is a paragraph."""

MARKS = {"pass": "✓", "inconclusive": "?", "fail": "✗", "adequate": "✓", "doubtful": "!", "unchecked": "–"}
"""So that colour is never the only sign."""
SUITS = {
    "adequate": "No sign that the model is wrong for these data",
    "doubtful": "The model may not suit these data",
    "unchecked": "Whether the model suits the data is not known",
}


def join(*parts: object) -> Markup:
    """Text and inline markup (`link`, `badge`, `inline_maths`), run together."""
    return Markup("").join(map(escape, parts))


def paragraph(*parts: object) -> Markup:
    return Markup("<p>{}</p>").format(join(*parts))


def stack(blocks: Iterable[Block]) -> Markup:
    return Markup("\n").join(block if isinstance(block, Markup) else paragraph(block) for block in blocks if block)


def heading(text: str) -> Markup:
    return Markup("<h3>{}</h3>").format(text)


def notice(*parts: object) -> Markup:
    """A line set apart: why a diagnostic does not apply, or what was left out."""
    return Markup('<p class="notice">{}</p>').format(join(*parts))


def bullets(items: Iterable[Block]) -> Markup:
    return Markup("<ul>{}</ul>").format(join(*(Markup("<li>{}</li>").format(item) for item in items if item)))


def code(text: str) -> Markup:
    return Markup("<pre><code>{}</code></pre>").format(text)


def link(text: str, path: str) -> Markup:
    """A link to a file beside the page, or to a `#section` of this one."""
    return Markup('<a href="{}">{}</a>').format(path if path.startswith("#") else quote(path), text)


def badge(verdict: str, text: str | None = None) -> Markup:
    """A verdict, for a table's cell or a line of text."""
    return Markup('<span class="badge {}">{} {}</span>').format(verdict, MARKS[verdict], text or verdict)


def check_badge(check: ModelCheck) -> Markup:
    return badge(check.verdict, f"model check: {check.verdict}")


def second_verdict(check: ModelCheck) -> Markup:
    """A model check, as a box that stands beside the verdict on the draws."""
    parts: list[Block] = [bullets(check.notes) if check.kinds else " ".join(check.notes)]
    if check.advice:
        steps = [step.removesuffix(check.command) for step in check.advice]
        parts += [Markup('<p class="next">What to do next</p>'), bullets(steps)]
        parts += [code(check.command)] if check.command else []
    box = Markup('<div class="answer {}"><p class="headline">{} {}</p>{}</div>')
    return box.format(check.verdict, check_badge(check), SUITS[check.verdict], stack(parts))


def details(summary: str, blocks: Iterable[Block]) -> Markup:
    """Blocks that stay folded until asked for."""
    return Markup("<details><summary>{}</summary>{}</details>").format(summary, stack(blocks))


def facts(values: Mapping[str, object]) -> Markup:
    """Names beside their values."""
    pairs = (Markup("<div><dt>{}</dt><dd>{}</dd></div>").format(name, cell(value)) for name, value in values.items())
    return Markup("<dl>{}</dl>").format(join(*pairs))


def maths(*lines: str) -> Markup:
    """Displayed equations, from a line of LaTeX each. Users' text never goes in here."""
    return Markup('<div class="maths scrolls" tabindex="0">{}</div>').format(
        join(*(mathml(x, block=True) for x in lines))
    )


def inline_maths(latex: str) -> Markup:
    return mathml(latex, block=False)


def image(drawn: Figure, alt: str) -> Markup:
    """A figure in one piece, scaled to the room there is: for a picture without text."""
    return Markup('<img src="{}" alt="{}">').format(_data_address(as_svg(drawn)), alt)


def figure(drawn: Figure, caption: Block, alt: str) -> Markup:
    """`caption` says what this result shows; `alt` says what is drawn, for those who cannot see it.

    On a narrow screen the panels stand in fewer columns, so a caption names a panel by its title and not by its place.
    """
    parts = take_apart(drawn)
    several = len(parts.pictures) > 1
    pictures = (_picture(each, each.title if several and each.title else alt) for each in parts.pictures)
    least = max(picture.least_width for picture in parts.pictures)
    grid = Markup('<div class="panels" role="group" aria-label="{}" style="--columns: {}; --least: {}px">{}</div>')
    pieces = [
        _label("title", parts.title),
        _label("legend", join(*(_key(*key) for key in parts.keys))),
        _label("y-label", parts.y_label),
        grid.format(alt, parts.columns, math.ceil(least), join(*pictures)),
        _label("x-label", parts.x_label),
    ]
    return Markup("<figure>{}<figcaption>{}</figcaption></figure>").format(join(*pieces), caption)


def _data_address(svg: str) -> Markup:
    return Markup("data:image/svg+xml;base64,{}").format(base64.b64encode(svg.encode()).decode())


def _picture(picture: Picture, alt: str) -> Markup:
    widest = max(round(FULL_SCALE * picture.width), math.ceil(picture.least_width))
    wide = Markup('<img src="{}" alt="{}" style="max-width: {}px">').format(_data_address(picture.svg), alt, widest)
    if picture.narrow:
        source = Markup('<source media="screen and (max-width: 640px)" srcset="{}">')
        return Markup("<picture>{}{}</picture>").format(source.format(_data_address(picture.narrow)), wide)
    if picture.width > NARROW:
        box = Markup('<div class="scrolls" tabindex="0"><div style="min-width: {}px">{}</div></div>')
        return box.format(math.ceil(picture.least_width), wide)
    return wide


def _key(sample: str, label: str) -> Markup:
    shown = Markup('<img src="{}" alt="">').format(_data_address(sample)) if sample else ""
    return Markup("<span>{}{}</span> ").format(shown, label)


def _label(kind: str, text: str) -> Markup:
    return Markup('<p class="{}">{}</p>').format(kind, text) if text else Markup()


def table(
    frame: pd.DataFrame,
    caption: Block = "",
    *,
    formats: Mapping[str, str | Callable[[Any], object]] | None = None,
    numeric: Iterable[str] = (),
    index: bool = True,
    most: int = 200,
) -> Markup:
    """The first `most` rows. `formats` gives a column a format spec (".1%") or a function (`badge`).

    `numeric` names columns of numbers already made text, to align as numbers.
    """
    shown = frame.head(most)
    columns = [(shown.index.name or "", shown.index.to_series()), *shown.items()][0 if index else 1 :]
    head, body = [], []
    for position, (name, values) in enumerate(columns):
        labels = index and position == 0
        align = Markup(' class="number"' if (values.dtype.kind in "iuf" or name in numeric) and not labels else "")
        template = Markup('<th scope="row"{}>{}</th>' if labels else "<td{}>{}</td>")
        head.append(Markup('<th scope="col"{}>{}</th>').format(align, name))
        body.append([template.format(align, cell(value, (formats or {}).get(str(name)))) for value in values])
    rows = join(*(Markup("<tr>{}</tr>").format(join(*row)) for row in zip(*body, strict=True)))
    if len(frame) > most:
        caption = join(caption, f" The first {most:,} of {len(frame):,} rows are shown.")
    return Markup(
        '<div class="table scrolls" tabindex="0"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>{}'
    ).format(join(*head), rows, Markup('<p class="caption">{}</p>').format(caption) if caption else "")


def cell(value: Any, form: str | Callable[[Any], object] | None = None) -> object:
    """A value as a table shows it."""
    if value is None or value is pd.NA or (isinstance(value, float | np.floating) and math.isnan(value)):
        return "–"
    if callable(form):
        return form(value)
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, numbers.Real):
        return value
    whole = isinstance(value, numbers.Integral) or 1e3 <= abs(float(value)) < 1e7
    text = format(value, form or (",.0f" if whole else ".4g"))
    return (text if text.strip("-0.%") else text.lstrip("-")).replace("-", "−")  # a zero has no sign
