"""Run the demo: every page, and then the index that leads to them."""

import dataclasses
import gc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from zoo.models import GP, Matern52, Method, Polynomial, Verdict, methods
from zoo.reporting.html.page import indexed_by
from zoo.runtime import jobs, pace
from zoo.runtime.files import require_writable
from zoo.runtime.progress import task
from zoo.runtime.results import Result

from . import data, exhibits, index
from .exhibits import CO2, DATA, INDEX, MORE, SINE, START, Exhibit

SECONDS = 550  # from cold caches, on the machine where the engines were timed

type Job = Callable[[Path, int], list[Exhibit]]
"""(folder, seed) → what it wrote there"""


@dataclasses.dataclass(frozen=True, repr=False)
class Demo(Result):
    """The pages that were written, each with its verdict."""

    index: Path
    exhibits: tuple[Exhibit, ...]

    @property
    def verdict(self) -> Verdict:
        return index.verdict(self.exhibits)

    def to_dict(self) -> dict[str, Any]:
        pages = [{"data": e.group, "title": e.title, "verdict": e.verdict, "page": str(e.path)} for e in self.exhibits]
        return {"verdict": self.verdict, "index": str(self.index), "pages": pages}

    def __str__(self) -> str:
        lines = [
            f"{each.group:<16}{each.title:<22}{each.verdict or ''}{' (on purpose)' if each.on_purpose else ''}"
            for each in self.exhibits
        ]
        return "\n".join([*lines, "", f"Open {self.index}"])


def demo(folder: Path, seed: int) -> Demo:
    """Write the demo's pages to `folder`, with the data that they were made from."""
    try:
        (folder / DATA).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot make the folder {folder}: {error.strerror}") from None
    require_writable(folder / INDEX)
    work = _jobs(data.written(folder / DATA))
    with task("Running the demo", pace.here(SECONDS, len(work))) as progress:
        # From the end, since the quick fits come first and should fill the gaps.
        done = jobs.run(_run, [(job, folder, seed) for job in reversed(work)], progress=progress)
    written = [exhibit for each in reversed(done) for exhibit in each]
    written.sort(key=lambda exhibit: (START, SINE, CO2, MORE).index(exhibit.group))
    return Demo(index.page(written, seed).write(folder / INDEX), tuple(written))


def _jobs(tables: data.DataSets) -> list[Job]:
    """In the order of their cards."""
    models = [_curved(cls) for cls in methods().values()]
    return [
        *(partial(exhibits.co2_fit, model, tables.co2) for model in models),
        partial(exhibits.seasons, tables.co2),
        *(partial(exhibits.validation, model, tables.sine) for model in models),
        exhibits.race,
        exhibits.faulty_trace,
        partial(exhibits.multilevel, tables.pupils),
        exhibits.formulas,
    ]


def _curved(cls: type[Method]) -> Method:
    """Settings that suit a curve of one input."""
    if cls is GP:  # on dates its default finds the season, which has a page of its own
        return GP(kernel=Matern52())
    return cls().replaced(basis=Polynomial(5)) if "basis" in cls.__dataclass_fields__ else cls()


def _run(job: Job, folder: Path, seed: int) -> list[Exhibit]:
    """In whichever process takes it."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000, 20, 20)  # compiling leaves millions of objects, which the collector would sweep often
    try:
        with indexed_by(folder / INDEX):
            return job(folder, seed)
    finally:
        gc.set_threshold(*usual)
