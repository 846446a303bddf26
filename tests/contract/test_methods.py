"""What every method promises, on its default settings. A new method is covered as soon as it is exported."""

import dataclasses
import functools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import zoo
from zoo.models import Polynomial, as_method, methods

ZOO = {name: cls for name, cls in methods().items() if cls.__module__.startswith("zoo.")}
FEW = {"draws": 100, "chains": 2, "seed": 1}
BATCHES = 10

pytestmark = [pytest.mark.parametrize("name", ZOO), pytest.mark.filterwarnings("error::RuntimeWarning")]

# Whole numbers, so that they are the same numbers after a shift by 1e13 or a cast to float32.
rng = np.random.default_rng(0)
X = np.column_stack([np.sort(rng.choice(1000, 24, replace=False)), rng.integers(0, 50, 24)]).astype(float)
Y = np.round(400 * np.sin(X[:, 0] / 200) + 3 * X[:, 1] + 60 * rng.normal(size=24))
NEW = np.array([[100.0, 5], [450, 25], [800, 45]])


def named(X):
    return pd.DataFrame(X, columns=["a", "b"][: X.shape[1]])


@functools.cache
def sampled(name, inputs, draws):
    return zoo.fit(name, zoo.Data(named(X[:, :inputs]), Y), **FEW | {"draws": draws})


def usual(name):
    return sampled(name, 2, FEW["draws"])


def moments(fit, X_new):
    """Mean and sd at each row, and their Monte Carlo errors from batches of draws."""
    found, draws = fit.predict(X_new)[["mean", "sd"]].to_numpy(), fit.components
    if draws is None:
        return found, np.zeros_like(found)
    batches = np.array_split(np.arange(len(next(iter(draws.values())))), BATCHES)
    parts = [fit.posterior.predictive(fit.data.encode(X_new), {k: x[i] for k, x in draws.items()}) for i in batches]
    each = np.array([np.column_stack([part.mean(), part.std()]) for part in parts]) - found
    return found, each.std(axis=0, ddof=1) / np.sqrt(BATCHES)


# What is done to x; then y becomes scale·y + shift.
UNITS = {
    "offsets of 1e13": (lambda x: x + 1e13, 1.0, 1e13),
    "millisecond timestamps": (lambda x: x.astype(np.int64) * 60_000 + 1_700_000_000_000, 1e-8, 0.0),
    "tiny x, huge y": (lambda x: x * 1e-8, 1e8, 0.0),
    "unlike scales": (lambda x: x * [1e8, 1e-8][: x.shape[1]], 1.0, -5000.0),
}


@pytest.mark.parametrize("inputs", [pytest.param(1, marks=pytest.mark.slow), 2])
@pytest.mark.parametrize("units", UNITS)
def test_predictions_follow_a_change_of_units(name, units, inputs):
    change, scale, shift = UNITS[units]
    data = zoo.Data(change(X[:, :inputs]), scale * Y + shift)
    for draws in (FEW["draws"], 10 * FEW["draws"]):  # more only where few are too noisy to show a fault
        expected, error = moments(sampled(name, inputs, draws), NEW[:, :inputs])
        found, other = moments(zoo.fit(name, data, **FEW | {"draws": draws}), change(NEW[:, :inputs]))
        # Rounding can send a chain down another path, so chains agree only to their Monte Carlo error.
        tolerance = 7 * np.hypot(error, other / scale) + 1e-3 * expected[:, 1:]
        assert np.all(np.abs((found - [shift, 0]) / scale - expected) <= tolerance)
        if np.all(tolerance < Y.std() / 2):
            return
    pytest.fail("the chains are too noisy to show anything")


def test_the_form_of_the_arrays_changes_nothing_and_they_are_left_alone(name):
    given = np.asfortranarray(X, dtype=np.float32), Y[:, None].astype(np.float32), NEW.copy()
    for array in given:
        array.flags.writeable = False
    fit = zoo.fit(name, zoo.Data(*given[:2]), **FEW)
    assert fit.predict(given[2]).equals(usual(name).predict(NEW))
    assert np.isfinite(fit.log_density(*given[:2])).all()
    assert np.array_equal(fit.data.X, X) and np.array_equal(fit.data.y, Y)


def test_a_prediction_depends_on_its_own_row_and_the_names_of_its_columns(name):
    fit = usual(name)
    alone = pd.concat([fit.predict(named(NEW).iloc[[row]]) for row in range(len(NEW))])
    crowd = named(np.vstack([NEW, [[np.nan, 1], [1e6, -1e6]], X])).assign(other="ignored")[["other", "b", "a"]]
    together = fit.predict(crowd)
    assert list(np.flatnonzero(together.pop("extrapolated") == 1)) == [4]
    assert np.allclose(together[:3], alone, rtol=1e-7, atol=0)
    assert np.allclose(fit.log_density(crowd, np.zeros(len(crowd)))[0], fit.log_density(NEW[:1], [0]), rtol=1e-7)
    assert together.iloc[3].isna().all() and np.isfinite(together.drop(index=3)).all(axis=None)
    assert (alone["lower"] < alone["upper"]).all() and (alone["f_sd"] < alone["sd"]).all()
    assert fit.predict(NEW[:0]).shape == (0, 5)


def test_a_spec_is_its_own_text_and_the_resolved_one_repeats_the_fit(name):
    fit = usual(name)
    for model in (fit.given, fit.model):
        assert as_method(repr(model)) == model
    assert fit.model.resolve(fit.data.X, fit.data.y) == fit.model
    again = zoo.fit(repr(fit.model), fit.data, **FEW)
    (expected, error), (found, other) = moments(fit, NEW), moments(again, NEW)
    assert np.all(np.abs(found - expected) <= 7 * np.hypot(error, other) + 1e-9 * expected[:, 1:])


@pytest.mark.parametrize("form", ["auto", pytest.param("textbook", marks=pytest.mark.slow)])
def test_a_loaded_fit_is_the_fit(name, form, tmp_path):
    fit = usual(name) if form == "auto" else zoo.fit(name, zoo.Data(X, Y), form=form, **FEW)
    loaded = zoo.load(fit.save(tmp_path / "fit.nc"))
    assert loaded.predict(NEW).equals(fit.predict(NEW))
    assert np.array_equal(loaded.functions(NEW, 3), fit.functions(NEW, 3))
    assert (loaded.given, loaded.model, loaded.to_json()) == (fit.given, fit.model, fit.to_json())


def test_a_fit_in_use_can_be_sent_to_another_process(name):
    """scikit-learn and Dask pickle it, with whatever it has cached."""
    fit = usual(name)
    expected = fit.predict(NEW)
    fit.loo()
    assert pickle.loads(pickle.dumps(fit)).predict(NEW).equals(expected)


LINE = 3 * X[:, 0] + 7
DEGENERATE = {  # X, y, and whether a refusal would be unreasonable
    "one row": (X[:1], Y[:1], False),
    "two rows": (X[:2], Y[:2], False),
    "constant y": (X, np.full(24, 7.0), False),
    "constant column": (X * [1, 0], Y, True),
    "collinear columns": (X[:, [0, 0]] * [1, -2], Y, True),
    "duplicated rows": (np.tile(X[:12], (2, 1)), np.tile(Y[:12], 2), True),
    "tied x": (np.round(X / [300, 100]) * [300, 100], Y, True),
    "one x": (np.ones((24, 2)), Y, False),
    "no noise": (X, LINE, False),
}


@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_data_give_a_sensible_answer_or_a_clear_refusal(name, case):
    inputs, y, must_answer = DEGENERATE[case]
    try:
        fit = zoo.fit(name, zoo.Data(inputs, y), **FEW)
    except ValueError as error:
        raised_in = pytest.ExceptionInfo.from_exception(error).traceback[-1].frame.f_globals["__name__"]
        assert type(error) is ValueError and raised_in.startswith("zoo."), "a library's error"
        assert not must_answer
        return
    predicted, between = fit.predict(inputs), fit.predict(inputs + 0.5)
    assert not predicted.isna().any(axis=None) and not between.isna().any(axis=None)
    assert not np.isnan(fit.log_density(inputs, y)).any()
    # At its own rows a fit is no further off than the mean of y is, give or take its own doubt.
    miss = np.sqrt(np.mean(np.square(predicted["mean"] - y)))
    assert miss <= 1.1 * (y.std() or predicted["f_sd"].max()) + 1e-9
    assert fit.diagnosis.verdict in str(fit)


@functools.cache
def very_wide():
    return zoo.Data(np.random.default_rng(0).random((5, 100_000)), Y[:5])


def refusal_and_peak(model, data):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"limit|at most|too many|more than") as caught:
            model.condition(data.X, data.y)
        return str(caught.value), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_size_past_a_limit_is_refused_before_it_is_allocated(name):
    """A basis of 5e13 terms for the methods that take one, and 100,000 inputs for all."""
    rng = np.random.default_rng(0)
    cases = [(ZOO[name](), very_wide())]
    if "basis" in {field.name for field in dataclasses.fields(ZOO[name])}:
        cases.append((ZOO[name](basis=Polynomial(10)), zoo.Data(rng.random((24, 100)), Y)))
    for model, data in cases:
        message, peak = refusal_and_peak(model, data)
        assert any(map(str.isdigit, message)) and peak < 4 * data.X.nbytes + 5e6
