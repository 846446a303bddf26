"""The demo's data sets.

`mauna_loa.csv` holds monthly means of the weekly CO₂ record of Keeling and Whorf (Scripps Institution of
Oceanography, 2004), in ppm. It is in the public domain, and was taken from statsmodels.
"""

from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.studies.problems.regressions import noisy_sine
from zoo.tables import Data, read

PUPILS, WEEKS = 15, 8
GAIN, GAIN_SD = 2.0, 0.8  # of a pupil's score in a week: the mean over pupils, and its sd among them


def mauna_loa() -> Data:
    """Monthly CO₂ against the date, 1958 to 2001."""
    with (resources.files(__package__) / "mauna_loa.csv").open() as file:
        table = pd.read_csv(file, parse_dates=["date"])
    return Data(table[["date"]], table["co2"])


def _pupils() -> pd.DataFrame:
    """Simulated weekly scores, in which each pupil has a level and a gain of their own."""
    rng = np.random.default_rng(0)
    level, gain = rng.normal(50, 6, PUPILS), rng.normal(GAIN, GAIN_SD, PUPILS)
    pupil, week = np.repeat(np.arange(PUPILS), WEEKS), np.tile(np.arange(WEEKS), PUPILS)
    score = rng.normal(level[pupil] + gain[pupil] * week, 2)
    return pd.DataFrame({"pupil": [f"P{k + 1:02}" for k in pupil], "week": week, "score": score.round(1)})


@dataclass(frozen=True)
class DataSets:
    sine: Data
    co2: Data
    pupils: Data


def written(folder: Path) -> DataSets:
    """Each data set as read from a file in `folder`, so that the command on every page runs as it stands."""

    def through_file(name: str, table: pd.DataFrame, target: str | None = None, formula: str | None = None) -> Data:
        table.to_csv(folder / name, index=False)
        return read(folder / name, target, formula=formula)

    sine, co2 = noisy_sine(), mauna_loa()
    return DataSets(
        through_file("sine.csv", sine.inputs().assign(y=sine.y), target="y"),
        through_file("mauna_loa.csv", co2.inputs().assign(co2=co2.y), target="co2"),
        through_file("simulated_pupils.csv", _pupils(), formula="score ~ week + (week | pupil)"),
    )
