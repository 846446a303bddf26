"""A page of links to other pages, with their verdicts."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from zoo.diagnostics.diagnosis import SEVERITY, listed, worst
from zoo.inference.fitting import Fit
from zoo.models import Verdict
from zoo.reporting.figures.curves import plot_thumbnail
from zoo.reporting.html.blocks import badge, check_badge, image, join, link
from zoo.reporting.html.page import Page, Section
from zoo.runtime.results import Result
from zoo.tables.names import counted


@dataclass(frozen=True)
class Entry:
    """A page already written to `path`. Its verdict and its picture come from `result`."""

    title: str
    path: str | Path
    result: Result | None = None
    group: str = ""  # the section that it is listed in
    text: str = ""

    @property
    def verdict(self) -> Verdict | None:
        return self.result.diagnosis.verdict if isinstance(self.result, Fit) else getattr(self.result, "verdict", None)


def index(entries: Sequence[Entry], path: str | Path, title: str = "Reports") -> Path:
    """Write the page that leads to the others. Its links are relative, so the folder can be moved as a whole."""
    folder = Path(path).resolve().parent
    groups: dict[str, list[Markup]] = {}
    for entry in entries:
        groups.setdefault(entry.group or "Pages", []).append(_card(entry, folder))
    counts = Counter(entry.verdict for entry in entries if entry.verdict)
    tally = listed([f"{counts[verdict]} {verdict}" for verdict in SEVERITY if counts[verdict]])
    doubtful = [entry for entry in entries if entry.verdict not in (None, "pass")]
    return Page(
        kind="Index",
        title=title,
        verdict=worst(counts) if counts else None,
        headline=counted(len(entries), "page") + (f": {tally}" if counts else ""),
        advice=[
            join("Read why ", _link(entry, folder), f" ({entry.group})" if entry.group else "", " did not pass.")
            for entry in doubtful
        ],
        sections=[
            Section(name, [Markup('<div class="cards">{}</div>').format(join(*cards))])
            for name, cards in groups.items()
        ],
    ).write(path)


def _link(entry: Entry, folder: Path) -> Markup:
    return link(entry.title, Path(os.path.relpath(Path(entry.path).resolve(), folder)).as_posix())


def _card(entry: Entry, folder: Path) -> Markup:
    fit = entry.result if isinstance(entry.result, Fit) else getattr(entry.result, "fit", None)
    picture = image(plot_thumbnail(fit), f"The fit of {entry.title}") if isinstance(fit, Fit) else ""
    scope = getattr(entry.result, "scope", "")
    verdict = badge(entry.verdict, f"{entry.verdict}: {scope}" if scope else None) if entry.verdict else ""
    verdict = join(verdict, " ", check_badge(fit.model_check)) if isinstance(fit, Fit) else verdict
    template = Markup('<div class="card">{}<h3>{}</h3><p>{}</p><p class="caption">{}</p></div>')
    return template.format(picture, _link(entry, folder), verdict, entry.text)
