"""X and y are matched by their labels, or refused, at every entry point."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import zoo

rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.normal(size=20)}, index=range(100, 120))
Y = 3 * X["x"].rename("y") + rng.normal(size=20)
SHUFFLED = Y.sample(frac=1, random_state=0)


def trained():
    return zoo.fit("ols", zoo.Data(X, Y.to_numpy()), seed=1, draws=10)


ENTRIES = {
    "Data": lambda X, y: zoo.Data(X, y).y,
    "update": lambda X, y: trained().update(X, y).data.y,
    "log_density": lambda X, y: trained().log_density(X, y),
    "compare": lambda X, y: zoo.compare(["ols"], trained().data, test=(X, y), seed=1).pointwise.to_numpy(),
}


@pytest.mark.parametrize("entry", ENTRIES.values(), ids=ENTRIES)
def test_labels_in_another_order_are_aligned(entry):
    expected = entry(X, Y.to_numpy())
    for inputs, y in [(X, SHUFFLED), (X["x"], SHUFFLED.to_frame()), ({"x": X["x"]}, xr.DataArray(SHUFFLED))]:
        assert np.array_equal(entry(inputs, y), expected)


@pytest.mark.parametrize("entry", ENTRIES.values(), ids=ENTRIES)
def test_labels_that_cannot_be_aligned_are_refused(entry):
    for inputs, y in [
        (X, Y.set_axis(range(110, 130))),
        (X, Y.reset_index(drop=True)),
        (X.set_axis([1, 2] * 10), Y.set_axis([2, 1] * 10)),
    ]:
        with pytest.raises(ValueError, match=r"row labels.*y\.to_numpy\(\)"):
            entry(inputs, y)


def test_rows_go_by_position_if_either_side_has_no_labels_or_both_the_same():
    for inputs, y in [
        (X.to_numpy(), SHUFFLED),
        (pl.from_pandas(X), SHUFFLED),
        (X, pl.from_pandas(SHUFFLED)),
        (X.set_axis([1, 2] * 10), SHUFFLED.set_axis([1, 2] * 10)),
    ]:
        assert np.array_equal(zoo.Data(inputs, y).y, SHUFFLED)


def test_the_labels_of_a_single_row_name_its_columns():
    table = X.assign(z=X["x"] ** 2)
    fit = zoo.fit("ols", zoo.Data(table, Y), seed=1, draws=10)
    assert np.allclose(fit.log_density(table.iloc[3], Y.iloc[[3]]), fit.log_density(table, Y)[3])
    assert np.allclose(fit.predict(table.iloc[3]), fit.predict(table).iloc[[3]])


def test_the_regressor_goes_by_position_as_scikit_learn_does():
    assert np.array_equal(zoo.Regressor("ols").fit(X, SHUFFLED).fit_.data.y, SHUFFLED)
