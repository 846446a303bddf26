"""The demo's jobs. Each runs something, writes its page, and returns only what the index shows of it."""

from dataclasses import dataclass
from pathlib import Path

import arviz
from markupsafe import Markup

import zoo
from zoo.inference import samplers
from zoo.inference.fitting import Fit
from zoo.inference.loo import HeldOut, leave_one_out
from zoo.models import GP, SE, Matern32, Method, Periodic, Verdict
from zoo.reporting.figures.run import as_run
from zoo.reporting.pages.index import Entry, card
from zoo.runtime.results import Result
from zoo.tables import Data

from .data import GAIN, GAIN_SD, PUPILS, WEEKS

START, SINE, CO2, MORE = "Start here", "A noisy sine", "Mauna Loa CO₂", "The textbook"
INDEX, DATA = "index.html", "demo-data"  # in the demo's folder
FIRST = "full-bayes"  # the method whose validation a newcomer is sent to


@dataclass(frozen=True, eq=False)
class Exhibit:
    """A page that was written, as the index shows it."""

    group: str
    title: str
    path: Path
    verdict: Verdict | None
    card: Markup
    held_out: HeldOut | None = None  # of a fit that is ranked in its group
    on_purpose: bool = False  # it is there to show a fault, so it does not count against the demo


def _exhibit(entry: Entry, ranked: Fit | None = None, on_purpose: bool = False) -> Exhibit:
    path = Path(entry.path)
    held_out = None if ranked is None else leave_one_out(ranked, refit=False)  # as on the fit's own page
    shown = card(entry, path.parent / INDEX)
    return Exhibit(entry.group, entry.title, path, entry.verdict, shown, held_out, on_purpose)


def _reported(result: Result, title: str, path: Path, group: str, text: str) -> Entry:
    return Entry(title, result.report(path), result, group, text)


def validation(model: Method, sine: Data, folder: Path, seed: int) -> list[Exhibit]:
    result = zoo.validate(model, sine, seed=seed)
    entry = _reported(result, model.name, folder / f"sine-{model.name}.html", SINE, f"{model.title}.")
    exhibits = [_exhibit(entry, result.fit)]
    if model.name == FIRST:
        text = "Is a method computed rightly? Draws from its PyMC model are tested against the textbook's formulas."
        exhibits.append(_exhibit(Entry("A validation", entry.path, result, START, text)))
    return exhibits


def co2_fit(model: Method, co2: Data, folder: Path, seed: int) -> list[Exhibit]:
    fit = zoo.fit(model, co2, seed=seed)
    return [_exhibit(_reported(fit, model.name, folder / f"co2-{model.name}.html", CO2, f"{model.title}."), fit)]


def seasons(co2: Data, folder: Path, seed: int) -> list[Exhibit]:
    fit = zoo.fit(GP(kernel=SE() + SE() * Periodic(period="1 year") + Matern32()), co2, seed=seed)
    text = "A Gaussian process that splits the record into a trend, a season and what is left."
    return [_exhibit(_reported(fit, "gp with a season", folder / "co2-seasons.html", CO2, text), fit)]


def race(folder: Path, seed: int) -> list[Exhibit]:
    problem = zoo.problems["eight-schools-noncentred"]
    result = zoo.race(problem, samplers=["nuts", "metropolis", "laplace"], budget=3, seed=seed)
    text = f"Which sampler is right soonest? On the eight schools model, {' '.join(result.conclusion[:-1])}"
    return [_exhibit(_reported(result, "A race of samplers", folder / "race.html", START, text))]


def faulty_trace(folder: Path, seed: int) -> list[Exhibit]:
    model = zoo.problems["eight-schools-centred"].model
    sample = samplers.sample(model, "nuts", seed=seed, chains=4, draws=1000, retry=False)
    groups = {"posterior": sample.draws, "sample_stats": sample.stats}
    trace = arviz.from_dict(groups, coords={"school": list(model.coords["school"])}, dims={"theta": ["school"]})
    trace["posterior"].attrs["sampler"] = sample.sampler
    trace.to_netcdf(file := folder / DATA / "eight-schools.nc")
    diagnosis = as_run(trace).diagnosis
    text = (
        "What is wrong with these draws? Here the eight schools model is written badly on purpose, with a funnel that"
        " NUTS cannot enter. Any PyMC trace gets such a report."
    )
    entry = Entry("A faulty trace", zoo.report(file, folder / "trace.html"), diagnosis, START, text)
    return [_exhibit(entry, on_purpose=True)]


def multilevel(pupils: Data, folder: Path, seed: int) -> list[Exhibit]:
    fit = zoo.fit("glm", pupils, seed=seed)
    text = (
        f"Simulated data: {PUPILS} pupils over {WEEKS} weeks, each with a level and a gain of their own. The gains were"
        f" drawn around {GAIN:g} points a week, with an sd of {GAIN_SD:g}."
    )
    return [_exhibit(_reported(fit, "A multilevel model", folder / "simulated-pupils.html", START, text))]


def formulas(folder: Path, seed: int) -> list[Exhibit]:
    text = "The identities behind the methods, each checked by two routes, with the textbook's figures redrawn."
    return [_exhibit(_reported(zoo.formulas(seed=seed), "Formulas", folder / "formulas.html", MORE, text))]
