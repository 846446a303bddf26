"""Every method validated on a noisy sine, and fitted to real data.

`mauna_loa.csv` holds monthly means of the weekly CO₂ record of Keeling and Whorf (Scripps Institution of
Oceanography, 2004), in ppm. It is in the public domain, and was taken from statsmodels.
"""

import dataclasses
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import zoo
from zoo.diagnostics.diagnosis import worst
from zoo.models import GP, SE, Matern32, Matern52, Method, Periodic, Polynomial, Verdict, methods
from zoo.runtime import jobs
from zoo.runtime.files import require_writable
from zoo.runtime.progress import task
from zoo.runtime.results import Result
from zoo.studies.problems.regressions import noisy_sine
from zoo.tables import Data

if TYPE_CHECKING:
    from zoo.reporting import Entry

SINE, CO2, MORE = "A noisy sine", "Mauna Loa CO₂", "Further"


def mauna_loa() -> Data:
    """Monthly CO₂ against the date, 1958 to 2001."""
    with (resources.files(__name__) / "mauna_loa.csv").open() as file:
        table = pd.read_csv(file, parse_dates=["date"])
    return Data(table[["date"]], table["co2"])


@dataclasses.dataclass(frozen=True, repr=False)
class Demo(Result):
    """The pages that were written, each with its verdict."""

    index: Path
    entries: tuple["Entry", ...]

    @property
    def verdict(self) -> Verdict:
        return worst(entry.verdict for entry in self.entries if entry.verdict)

    def to_dict(self) -> dict[str, Any]:
        pages = [{"data": e.group, "title": e.title, "verdict": e.verdict, "page": str(e.path)} for e in self.entries]
        return {"verdict": self.verdict, "index": str(self.index), "pages": pages}

    def __str__(self) -> str:
        lines = [f"{entry.group:<16}{entry.title:<28}{entry.verdict or ''}" for entry in self.entries]
        return "\n".join([*lines, "", f"Open {self.index}"])


def demo(folder: Path, seed: int) -> Demo:
    from zoo.reporting import index

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot make the folder {folder}: {error.strerror}") from None
    require_writable(folder / "index.html")
    # The long jobs go first.
    work: list[tuple[object, ...]] = [(_pages, _curved(cls)) for cls in reversed(methods().values())]
    work[1:1] = [(_formulas,), (_seasons,)]
    with task("Running the demo") as progress:
        done = jobs.run(_call, [(*job, folder, seed) for job in work], progress=progress)
    order = [SINE, CO2, MORE, *methods()]
    entries = [entry for each in done for entry in each]
    entries.sort(key=lambda entry: [order.index(key) for key in (entry.group, entry.title) if key in order])
    return Demo(index(entries, folder / "index.html", "The zoo on two data sets"), tuple(entries))


def _curved(cls: type[Method]) -> Method:
    """Settings that suit a curve of one input."""
    if cls is GP:  # on dates its default finds the season, which has a page of its own
        return GP(kernel=Matern52())
    return cls().replaced(basis=Polynomial(5)) if "basis" in cls.__dataclass_fields__ else cls()


def _call(function: Callable[..., list["Entry"]], *arguments: object) -> list["Entry"]:
    return function(*arguments)


def _entry(result: Result, title: str, path: Path, group: str, text: str) -> "Entry":
    from zoo.reporting import Entry

    return Entry(title, result.report(path), result, group, text)


def _pages(model: Method, folder: Path, seed: int) -> list["Entry"]:
    validation, fit = zoo.validate(model, noisy_sine(), seed=seed), zoo.fit(model, mauna_loa(), seed=seed)
    return [
        _entry(validation, model.name, folder / f"sine-{model.name}.html", SINE, f"{model.title}. Validated."),
        _entry(fit, model.name, folder / f"co2-{model.name}.html", CO2, f"{model.title}. Fitted."),
    ]


def _seasons(folder: Path, seed: int) -> list["Entry"]:
    fit = zoo.fit(GP(kernel=SE() + SE() * Periodic(period="1 year") + Matern32()), mauna_loa(), seed=seed)
    text = "A Gaussian process splits the CO₂ record into a trend, a season and what is left."
    return [_entry(fit, "Trend and season", folder / "co2-seasons.html", MORE, text)]


def _formulas(folder: Path, seed: int) -> list["Entry"]:
    text = "The textbook's identities, each checked by two routes, with its figures redrawn."
    return [_entry(zoo.formulas(seed=seed), "Formulas", folder / "formulas.html", MORE, text)]
