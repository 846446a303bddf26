"""The page of one study of several models: their verdicts first, then each one's own page as a section."""

from typing import TYPE_CHECKING

from zoo.reporting.html.blocks import (
    Block,
    badge,
    bullets,
    check_badge,
    details,
    heading,
    join,
    link,
    paragraph,
    second_verdict,
    table,
)
from zoo.reporting.html.page import Page, Section
from zoo.runtime import jobs
from zoo.runtime.results import Result
from zoo.studies.lineup import by_reason
from zoo.tables.names import counted

from .index import tally
from .provenance import REPEAT

if TYPE_CHECKING:
    from zoo.studies.batch import Batch

VERDICTS = "Verdicts"  # the first section, which leads to the others
OPEN = 2  # of each model's own sections; the others are folded


def page(batch: "Batch") -> Page:
    pages = dict(zip(batch.results, jobs.run(_drawn, [(each,) for each in batch.results.values()]), strict=True))
    sections = [Section(name, _folded(each)) for name, each in pages.items()]
    left_out = f"; {len(batch.skipped)} more left out" if batch.skipped else ""
    return Page(
        kind=next(iter(pages.values())).kind,
        title=f"{counted(len(pages), 'model')} of {batch.data.target}",
        verdict=batch.verdict,
        headline=tally(result.verdict for result in batch.results.values()) + left_out,
        summary=[*_model_checks(pages), *by_reason(batch.skipped)],
        advice=[
            join(f"{name}: ", step) for name, each in pages.items() if each.verdict != "pass" for step in each.advice
        ],
        facts={"Data": batch.data.source, "Rows": len(batch.data), "Seed": str(batch.seed)},
        sections=[Section(VERDICTS, [_verdicts(batch, sections)]), *sections],
    )


def _verdicts(batch: "Batch", sections: list[Section]) -> Block:
    links = {section.title: link(section.title, f"#{section.anchor}") for section in sections}
    rows, caption = batch.table.loc[list(links)], "A verdict says nothing of what lies outside its scope."
    return table(rows, caption, formats={"model": links.get, "verdict": badge})


def _model_checks(pages: dict[str, Page]) -> list[Block]:
    """A line for each verdict on whether the models suit the data."""
    checks = {name: each.model_check for name, each in pages.items() if each.model_check}
    return [
        paragraph(check_badge(check), " ", ", ".join(name for name in checks if checks[name].verdict == verdict))
        for verdict, check in {check.verdict: check for check in checks.values()}.items()
    ]


def _drawn(result: Result) -> Page:
    return result.page()


def _folded(own: Page) -> list[Block]:
    assert own.verdict is not None
    kept = [section for section in own.sections if any(section.blocks) and section.title != REPEAT]
    shown = [block for section in kept[:OPEN] for block in (heading(section.title), *section.blocks)]
    folded = [details(section.title, section.blocks) for section in kept[OPEN:]]
    verdict = badge(own.verdict, f"{own.verdict}: {own.scope}" if own.scope else None)
    check = second_verdict(own.model_check) if own.model_check else ""
    back = paragraph(link("↑ All verdicts", f"#{Section(VERDICTS, []).anchor}"))
    return [verdict, bullets(own.summary), check, *shown, *folded, back]
