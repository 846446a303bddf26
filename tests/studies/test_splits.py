"""Comparisons by formula, by held-out groups and from rolling origins, against least squares by hand."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import zoo

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=60), np.resize(list("abcdef"), 60)
    y = 5 + x + rng.normal(size=6)[np.arange(60) % 6] + 0.3 * rng.normal(size=60)
    return pd.DataFrame({"when": pd.date_range("2020-01-01", periods=60), "x": x, "site": site, "y": y})


def by_hand(x, y, fitted, scored):
    A = np.column_stack([np.ones(len(x)), x])
    w, (rss,), *_ = np.linalg.lstsq(A[fitted], y[fitted])
    df, leverage = fitted.sum() - 2, np.sum(A[scored] @ np.linalg.inv(A[fitted].T @ A[fitted]) * A[scored], axis=1)
    return stats.t(df, A[scored] @ w, np.sqrt(rss / df * (1 + leverage))).logpdf(y[scored]).sum()


@pytest.mark.parametrize("source", ["frame", "file", "labels"])
def test_whole_groups_are_held_out_though_the_model_lacks_their_column(table, source, tmp_path):
    table.to_csv(tmp_path / "t.csv", index=False)
    data = zoo.read(tmp_path / "t.csv", formula="y ~ x") if source == "file" else zoo.Data(table, formula="y ~ x")
    found = zoo.compare("ols", data, groups=table.site[::-1] if source == "labels" else "site", seed=1).table.iloc[0]
    each = [by_hand(table.x, table.y, table.site != site, table.site == site) for site in "abcdef"]
    assert (found.elpd, found.se) == pytest.approx((sum(each), np.sqrt(6) * np.std(each, ddof=1)))


def test_a_held_out_group_is_a_new_level(table):
    data = zoo.Data(table, formula="y ~ x + (1 | site)")
    known, new = (zoo.compare("glm", data, seed=1, **how).table.iloc[0] for how in ({}, {"groups": "site", "folds": 3}))
    assert known.rmse < 0.4 < 0.8 * table.y.sub(table.x).std() < new.rmse
    assert new.coverage > 0.6


def test_forecasts_see_only_the_past(table):
    data, day = zoo.Data(table.sample(frac=1, random_state=0), formula="y ~ when"), np.arange(60)
    result = zoo.compare("ols", data, horizon=4, folds=3, seed=1)
    expected = sum(by_hand(day, table.y, day < start, (day >= start) & (day < start + 4)) for start in (48, 52, 56))
    assert result.table.elpd.iloc[0] == pytest.approx(expected)
    assert json.loads(result.to_json())["scored"] == "forecasts"


def test_dated_comparisons_say_what_they_scored(table):
    def scored(rows, formula="y ~ when", **how):
        return zoo.compare("ols", zoo.Data(rows, formula=formula), seed=1, **how)

    assert "This scored interpolation" in " ".join(scored(table).conclusion)
    assert scored(table[:50], test=table[50:]).scored == "forecasts"
    assert scored(table[10:], test=table[:10]).scored == "interpolation"
    assert scored(table, "y ~ x").scored is None


def test_formulas_are_scored_on_the_same_rows(table):
    gappy = table.assign(site=table.site.where(table.index >= 5))
    formulas = ["y ~ x", "log(y) ~ x + site"]
    result = zoo.compare("ols", [zoo.Data(gappy, formula=text) for text in formulas], seed=1)
    for text in formulas:
        alone = zoo.compare("ols", zoo.Data(table[5:], formula=text), seed=1)
        assert result.table.elpd[text] == pytest.approx(alone.table.elpd.iloc[0])
    assert "Dropped 5 rows that only some of the formulas could use." in result.remarks


def test_bad_requests_are_refused(table):
    data = zoo.Data(table, formula="y ~ when")
    for given, how, message in [
        ([data, zoo.Data(table, formula="x ~ when")], {}, "same column of the same table"),
        (data, {"horizon": 50}, "horizon must be a whole number from 1 to 40"),
        (data, {"horizon": 2, "groups": "site"}, "not both"),
        (data, {"groups": "sight"}, "no column 'sight'"),
        (zoo.Data(table, formula="y ~ x + site"), {"horizon": 2}, "needs a date"),
    ]:
        with pytest.raises(ValueError, match=message):
            zoo.compare("ols", given, **how)
