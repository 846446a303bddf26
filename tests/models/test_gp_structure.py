"""The kernel that the default GP chooses for a dated series, and what it says of it."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from zoo.models.engines.gp.solvers.dense import Dense
from zoo.models.engines.gp.solvers.lagged import Lagged

import zoo
from zoo.models import GP, SE, Growth, Linear, Matern32, Matern52, Periodic, as_method


def dates(rows, freq="MS"):
    return pd.DataFrame({"date": pd.date_range("2001-01-01", periods=rows, freq=freq)})


def wave(rows, period):
    return np.sin(2 * np.pi * np.arange(rows) / period)


def noise(rows):
    return np.random.default_rng(0).normal(size=rows)


def passengers(rows):
    return np.exp(np.arange(rows) / 60 + 0.2 * wave(rows, 12) + 0.02 * noise(rows))


def resolved(table, y, model=GP()):  # noqa: B008
    data = zoo.Data(table, y)
    return model.for_inputs(data.described()).resolve(data.X, data.y)


def periods(model):
    return sorted(leaf.period for leaf in model.kernel.leaves if isinstance(leaf, Periodic))


@pytest.mark.parametrize(
    ("freq", "y", "words", "found"),
    [
        ("MS", passengers(96), "a rising trend, and a yearly season that grows with it", [365.25]),
        ("QS", 3 * wave(60, 4) - np.arange(60) / 4 + noise(60), "a falling trend, and a yearly season", [365.25]),
        ("D", 2 * wave(100, 7) + noise(100), "a steady level, and a weekly season", [7]),
        ("D", 3 * wave(120, 11) + noise(120), "a cycle of about 11", [11]),
        ("MS", noise(80), "a steady level, and no season", []),
        ("MS", noise(80).cumsum(), "no season", []),
    ],
)
def test_it_finds_what_was_planted(freq, y, words, found):
    model = resolved(dates(len(y), freq), y)
    assert words in model.structure
    assert periods(model) == pytest.approx(found, rel=0.02)


def test_the_chosen_kernel_is_the_model_and_forecasts_the_season(tmp_path):
    table, y = dates(84), passengers(84)
    data = zoo.Data(table[:72], y[:72])
    fit = zoo.fit("gp", data, seed=0, draws=100)
    assert np.abs(fit.predict(table[72:])["mean"] / y[72:] - 1).mean() < 0.06  # half of what no season would leave
    assert as_method(repr(fit.model)) == fit.model == resolved(table[:72], y[:72], fit.model)
    assert "structure tuned once" in fit.held_out.method

    fit.save(tmp_path / "fit.nc")
    for each in fit, zoo.load(tmp_path / "fit.nc"):
        assert sum(fit.model.structure in note.text for note in each.diagnosis.notes) == 1

    unresolved = GP().for_inputs(data.described())
    names = [{rv.name for rv in model.build(data.X, data.y).free_RVs} for model in (fit.model, unresolved)]
    assert names[0] == names[1] == set(fit.reported)


def test_other_inputs_get_a_term_and_a_copy_of_the_date_gets_none():
    table = dates(72).assign(year=2001 + np.arange(72) / 12, price=noise(144)[72:])
    model = resolved(table, 2 * wave(72, 12) + table.price**2 + 0.2 * noise(72))
    assert periods(model) == [365.25]
    assert {leaf.inputs for leaf in model.kernel.leaves} == {(0,), (2,)}


@pytest.mark.parametrize(
    ("table", "model"),
    [
        (dates(40), GP(Matern52())),
        (dates(40), GP(solver="state-space")),
        (dates(8), GP()),
        (pd.DataFrame({"month": np.arange(40.0)}), GP()),
    ],
)
def test_nothing_is_chosen_given_a_kernel_or_without_enough_dates(table, model):
    model = resolved(table, wave(len(table), 12), model)
    assert model.structure is None
    assert isinstance(model.kernel, Matern52)


def test_growth_follows_its_formula_in_numpy_and_pymc():
    X, kernel = np.array([[0.0], [1.0], [4.0]]), Growth(2.0, 1.5, 1.0, ratio=3.0, bend=0.5)
    u = np.tanh((X - 1) / 2)
    g = 1.5 * 3**u * 0.5 ** (u * u)
    np.testing.assert_allclose(kernel(X), g @ g.T)
    np.testing.assert_allclose(GP(kernel, 0.1).build(X, X[:, 0]).gp.cov_func(X).eval(mode="FAST_COMPILE"), g @ g.T)


def test_solving_by_lags_is_solving_by_pairs():
    X, at = np.column_stack([np.arange(40.0), noise(40)]), {"inputs": [0]}
    fixed = Growth(ratio=2.0, bend=0.8, **at)
    kernel = Linear(**at) * Periodic(**at) + Growth() * (SE(**at) + SE(inputs=[1])) + fixed + Matern32(**at)
    lagged = GP(kernel).condition(X, passengers(40)).process.solver
    assert isinstance(lagged, Lagged)
    covariance = lagged.covariance
    theta = covariance.at(covariance.hypers.quantiles(0.6))
    (ours, slopes), (theirs, expected) = (
        solver.gradient(theta, lambda G: np.eye(2)) for solver in (lagged, Dense(covariance, X, lagged.R))
    )
    np.testing.assert_allclose([ours[0], *ours[1].flat, *slopes], [theirs[0], *theirs[1].flat, *expected], rtol=1e-7)


@pytest.mark.slow
def test_a_series_with_no_season_is_seldom_given_one():
    rng, memories = np.random.default_rng(1), [0.0, 0.7, 1.0] * 20
    series = (lfilter([1], [1, -memory], rng.normal(size=96)) for memory in memories)
    # At a rate of 1%, six or more in sixty come once in thirty thousand runs.
    assert sum(bool(periods(resolved(dates(96), y))) for y in series) < 6


@pytest.mark.slow
def test_counts_get_their_season():
    counts = np.random.default_rng(0).poisson(np.exp(1.5 + wave(96, 12)))
    assert periods(resolved(dates(96), counts, GP(family="poisson"))) == [365.25]


@pytest.mark.slow
def test_a_long_series_gets_both_its_seasons_and_needs_no_sampler():
    rows = 24 * 7 * 12
    table = dates(rows, "h").assign(heat=noise(2 * rows)[rows:])
    y = 3 * wave(rows, 24) - 2 * (table.date.dt.day_of_week > 4) + table.heat + noise(rows)
    fit = zoo.fit("gp", zoo.Data(table, y), seed=0)
    assert (periods(fit.model), fit.sampler) == ([1, 7], "exact")
    assert fit.model.sigma == pytest.approx(1, abs=0.25)


@pytest.mark.slow
def test_a_chosen_structure_validates():
    assert zoo.validate("gp", zoo.Data(dates(48), passengers(48)), seed=0).verdict == "pass"
