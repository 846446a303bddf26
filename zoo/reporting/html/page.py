"""The frame that every report shares: a first screen that answers, then sections."""

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

import jinja2

from zoo.diagnostics.adequacy.findings import ModelCheck
from zoo.models import Verdict
from zoo.runtime.files import atomic

from . import blocks
from .blocks import Block

_INDEX: ContextVar[Path | None] = ContextVar("index", default=None)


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

    def html(self, index: str = "") -> str:
        """The page's text. `index` is the path from this page to one that lists it, and gives a link back."""
        sections = [section for section in self.sections if any(section.blocks)]
        return _template().render(page=self, sections=sections, index=index, blocks=blocks)

    def write(self, path: str | Path) -> Path:
        """Write the page whole or not at all. Within `indexed_by`, it links back to that index."""
        index = _INDEX.get()
        text = self.html(relative_path(index, path) if index and index != Path(path).resolve() else "")
        with atomic(path) as partial:
            partial.write_text(text, encoding="utf-8")
        return Path(path)


@contextmanager
def indexed_by(index: str | Path) -> Iterator[None]:
    """Every page written within this block links back to the page at `index`, which need not exist yet.

    The links are relative, so the folder can be moved as a whole. Another thread or process needs a block of its own.

    Example:
        >>> with indexed_by("pages/index.html"):
        ...     fit.report("pages/fit.html")
    """
    token = _INDEX.set(Path(index).resolve())
    try:
        yield
    finally:
        _INDEX.reset(token)


def relative_path(target: str | Path, page: str | Path) -> str:
    """The way to `target` from the page at `page`, for a link."""
    return Path(os.path.relpath(Path(target).resolve(), Path(page).resolve().parent)).as_posix()


@functools.cache
def _template() -> jinja2.Template:
    folder = resources.files(__package__)
    loader = jinja2.FunctionLoader(lambda name: (folder / name).read_text(encoding="utf-8"))
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html")
