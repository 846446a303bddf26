"""The demo's parts. CI runs the whole of it from an installed wheel."""

import dataclasses
import re
from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pytest

import zoo
from zoo.demo import data, exhibits, index, mauna_loa, noisy_sine, tour
from zoo.models import LeastSquares, Polynomial, Ridge


@pytest.fixture
def tables(tmp_path):
    (tmp_path / exhibits.DATA).mkdir()
    return data.written(tmp_path / exhibits.DATA)


def test_the_files_hold_the_data_exactly(tables):
    assert [tables.sine.fingerprint, tables.co2.fingerprint] == [noisy_sine().fingerprint, mauna_loa().fingerprint]


def test_the_ranking_is_that_of_arviz():
    fits = {f"degree {k}": zoo.fit(LeastSquares(basis=Polynomial(k)), noisy_sine(), seed=1) for k in (1, 3, 9)}
    ours = index.ranked(pd.DataFrame({name: fit.held_out.table["elpd"] for name, fit in fits.items()}))
    theirs = az.compare({name: fit.loo() for name, fit in fits.items()}, round_to="none")
    assert list(ours.index) == list(theirs.index)
    np.testing.assert_allclose(ours["behind the best"], theirs.elpd_diff.abs())
    np.testing.assert_allclose(ours["standard error"], theirs.dse * np.sqrt(40 / 39))  # ArviZ's variance is over n


def sine_fit(sine, folder, seed):
    """In place of a validation, which would have to compile."""
    (exhibit,) = exhibits.co2_fit(Ridge(), sine, folder, seed)
    return [dataclasses.replace(exhibit, group=exhibits.SINE)]


def test_pages_and_index_lead_to_each_other_and_a_fault_on_purpose_does_not_count(tmp_path, monkeypatch, in_process):
    def few(tables):
        model = LeastSquares()
        return [partial(exhibits.co2_fit, model, tables.co2), partial(sine_fit, tables.sine), exhibits.faulty_trace]

    monkeypatch.setattr(tour, "_jobs", few)
    result = tour.demo(tmp_path, seed=1)
    trace, _, fit = result.exhibits
    assert (result.verdict, fit.verdict) == ("pass", "pass") and trace.verdict != "pass"
    linked = re.findall(r'<a href="([^"#:]+)"', result.index.read_text(encoding="utf-8"))
    assert linked == ["trace.html", *["co2-ridge.html"] * 2, *["co2-ols.html"] * 2]  # a card, and a row of a ranking
    assert all('href="index.html"' in (tmp_path / name).read_text(encoding="utf-8") for name in linked)
    assert f"zoo fit {tmp_path / 'demo-data/mauna_loa.csv'} --target co2" in fit.path.read_text(encoding="utf-8")
