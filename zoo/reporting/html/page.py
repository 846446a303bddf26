"""The frame that every report shares: a first screen that answers, then sections."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

import jinja2

from zoo.diagnostics.adequacy.findings import ModelCheck
from zoo.models import Verdict
from zoo.runtime.files import atomic

from . import blocks
from .blocks import Block


@dataclass(frozen=True)
class Section:
    """An entry in the navigation. A section with no blocks is left out."""

    title: str
    blocks: Sequence[Block]

    @property
    def anchor(self) -> str:
        """What follows the # in a link to this section."""
        return re.sub(r"\W+", "-", self.title.lower()).strip("-")


@dataclass(frozen=True, kw_only=True)
class Page:
    """The first screen says what was done to what (`kind`, `title`, `facts`), what came of it, and what to do next."""

    kind: str  # "Fit", "Validation", …
    title: str
    verdict: Verdict | None = None
    scope: str = ""  # the reduction that the verdict covers
    headline: str = ""  # the answer in a few words, beside the verdict or in its place
    summary: Sequence[Block] = ()
    advice: Sequence[Block] = ()
    model_check: ModelCheck | None = None  # the second verdict: whether the model suits the data
    facts: Mapping[str, object] = field(default_factory=dict)
    sections: Sequence[Section] = ()

    def html(self) -> str:
        sections = [section for section in self.sections if any(section.blocks)]
        return _template().render(page=self, sections=sections, blocks=blocks)

    def write(self, path: str | Path) -> Path:
        """Write the page whole or not at all."""
        text = self.html()
        with atomic(path) as partial:
            partial.write_text(text, encoding="utf-8")
        return Path(path)


@functools.cache
def _template() -> jinja2.Template:
    folder = resources.files(__package__)
    loader = jinja2.FunctionLoader(lambda name: (folder / name).read_text(encoding="utf-8"))
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html")
