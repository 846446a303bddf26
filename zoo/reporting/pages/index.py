"""A page of links to other pages, with their verdicts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from zoo.diagnostics.diagnosis import SEVERITY, Diagnosis, listed, worst
from zoo.inference.fitting import Fit
from zoo.models import Verdict
from zoo.reporting.figures.curves import plot_thumbnail
from zoo.reporting.html.blocks import Block, badge, bullets, check_badge, image, join, link, paragraph
from zoo.reporting.html.page import Page, Section, relative_path
from zoo.runtime.results import Result
from zoo.tables.names import counted


@dataclass(frozen=True)
class Entry:
    """A page already written to `path`. Its verdict and its picture come from `result`."""

    title: str
    path: str | Path
    result: Result | Diagnosis | None = None  # for a trace, its diagnosis
    group: str = ""  # the section that it is listed in
    text: str = ""

    @property
    def verdict(self) -> Verdict | None:
        return self.result.diagnosis.verdict if isinstance(self.result, Fit) else getattr(self.result, "verdict", None)


def index(entries: Sequence[Entry], path: str | Path, title: str = "Reports") -> Path:
    """Write the page that leads to the others. Its links are relative, so the folder can be moved as a whole.

    Args:
        entries: The pages, in sections by their `group`.
        path: Where the index goes.
        title: Its heading.
    """
    groups: dict[str, list[Markup]] = {}
    for entry in entries:
        groups.setdefault(entry.group or "Pages", []).append(card(entry, path))
    verdicts = [entry.verdict for entry in entries if entry.verdict]
    doubtful = [entry for entry in entries if entry.verdict not in (None, "pass")]
    return Page(
        kind="Index",
        title=title,
        verdict=worst(verdicts) if verdicts else None,
        headline=counted(len(entries), "page") + (f": {tally(verdicts)}" if verdicts else ""),
        advice=[
            join("Read why ", _link(entry, path), f" ({entry.group})" if entry.group else "", " did not pass.")
            for entry in doubtful
        ],
        sections=[
            *(Section(name, [grid(cards)]) for name, cards in groups.items()),
            *([verdicts_section()] if verdicts else []),
        ],
    ).write(path)


def tally(verdicts: Iterable[Verdict]) -> str:
    """Such as "3 pass and 1 fail"."""
    counts = Counter(verdicts)
    return listed([f"{counts[verdict]} {verdict}" for verdict in SEVERITY if counts[verdict]])


def verdicts_section() -> Section:
    """What the badges mean."""
    on_the_draws = {
        "pass": "No fault was found. On a validation, the draws agree with the answer worked out another way. On a fit"
        " or a trace it says less: only that the sampler shows no sign of trouble.",
        "inconclusive": "The draws were too few, or mixed too badly, to tell.",
        "fail": "Something is wrong, by more than chance explains. The page says what.",
    }
    on_the_model = {
        "adequate": "Each row was predicted from the others, and the errors show no misfit that matters.",
        "doubtful": "The model misses something, such as a season. The page says what, and how to mend it.",
        "unchecked": "The trace holds no observations or predictions to check.",
    }
    return Section(
        "Reading the verdicts",
        [
            "The first verdict is on the draws: was the model's posterior computed rightly?",
            bullets(join(badge(verdict), " ", text) for verdict, text in on_the_draws.items()),
            "Words after it, such as “checked on a subset of 30 rows”, give its scope. A closed form exists only for so"
            " much of some models, and the verdict says nothing of the rest.",
            "The second is the model check: does the model suit these data? A posterior can be computed perfectly for"
            " a model that does not.",
            bullets(join(badge(verdict), " ", text) for verdict, text in on_the_model.items()),
        ],
    )


def grid(cards: Iterable[Markup]) -> Block:
    """Cards side by side, in as many columns as fit."""
    return Markup('<div class="cards">{}</div>').format(join(*cards))


def card(entry: Entry, index_path: str | Path) -> Markup:
    """An entry's picture, link and verdicts, for the index at `index_path`."""
    fit = entry.result if isinstance(entry.result, Fit) else getattr(entry.result, "fit", None)
    picture = image(plot_thumbnail(fit), f"The fit of {entry.title}") if isinstance(fit, Fit) else ""
    scope = getattr(entry.result, "scope", "")
    verdict = badge(entry.verdict, f"{entry.verdict}: {scope}" if scope else None) if entry.verdict else ""
    check = check_badge(fit.model_check) if isinstance(fit, Fit) else ""
    badges = join(*(paragraph(each) for each in (verdict, check) if each))
    template = Markup('<div class="card">{}<h3>{}</h3>{}<p class="caption">{}</p></div>')
    return template.format(picture, _link(entry, index_path), badges, entry.text)


def _link(entry: Entry, index_path: str | Path) -> Markup:
    return link(entry.title, relative_path(entry.path, index_path))
