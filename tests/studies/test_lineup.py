"""Comparing across families, and saying what was left out."""

import html
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import zoo
from zoo.models import GLM, HasFamily, LeastSquares, methods
from zoo.studies.batch import batch
from zoo.studies.compare import study
from zoo.studies.lineup import in_family, lineup

rng = np.random.default_rng(0)
N = 60
TABLE = pd.DataFrame({"x": rng.normal(size=N), "w": rng.integers(1, 4, N), "g": np.resize([*"abcde"], N)})
TABLE["y"] = rng.poisson(np.exp(TABLE.x))


@pytest.mark.parametrize(
    ("y", "options", "linear", "dear"),
    [
        (TABLE.y > 0, {}, "bernoulli gaussian", "bernoulli"),
        (TABLE.y, {"trials": TABLE.y + 2}, "binomial", "binomial"),
        (TABLE.y, {}, "poisson negative-binomial gaussian student", "gaussian negative-binomial"),
        (TABLE.y + 0.5, {}, "gamma gaussian student", "gaussian gamma"),
        (1 / (TABLE.y + 2), {}, "beta gaussian student", "gaussian beta"),
        (TABLE.y - 1, {}, "gaussian student", "gaussian"),
        (TABLE.y, {"se": TABLE.w}, "gaussian student", "gaussian"),
    ],
)
def test_the_families_suit_the_target(y, options, linear, dear):
    models, _ = lineup(zoo.Data(TABLE.x, y, **options))
    others = (kind for kind in methods().values() if issubclass(kind, HasFamily) and kind.family is None)
    for kind, families in (dict.fromkeys(others, dear) | {GLM: linear}).items():
        assert {model.family_name for model in models if type(model) is kind} == set(families.split())


def test_every_method_is_tried_or_named():
    wide = zoo.Data(np.random.default_rng(0).normal(size=(20, 30)), np.arange(20) - 0.5)
    for data, method, why in [
        (zoo.Data(TABLE, formula="y ~ x + (1 | g)"), "ridge", "cannot take groups"),
        (zoo.Data(TABLE, formula="y ~ 0 + x"), "neural-net", "no intercept"),
        (wide, "glm", "20 rows by 30 columns"),
    ]:
        models, left_out = lineup(data)
        assert sorted([*{model.name for model in models}, *left_out]) == sorted(methods())
        assert why in left_out[method]


def test_a_win_is_only_among_those_that_ran(monkeypatch, tmp_path):
    monkeypatch.setattr(study, "lineup", lambda data: ([GLM("poisson"), LeastSquares()], {"<b>mine": "it cannot."}))
    result = zoo.compare(zoo.Data(TABLE.x, TABLE.y), seed=1)
    assert json.loads(result.to_json())["left_out"] == {"<b>mine": "it cannot."}
    page = result.report(tmp_path / "page.html").read_text()
    for text in (str(result), html.unescape(page)):
        assert "wins among the 2 models that were scored" in text and "Left out <b>mine: it cannot." in text
    assert "<b>mine" not in page


def test_beside_a_count_family_a_gaussian_is_scored_by_its_mass():
    train, test = zoo.Data(TABLE[:40], formula="y ~ x"), TABLE[40:]
    (slope, level), inverse = np.polyfit(train.X[:, 0], train.y, 1, cov="unscaled")
    rows, variance = np.vander(test.x, 2), np.square(train.y - level - slope * train.X[:, 0]).sum() / 38
    exact = stats.t(38, level + slope * test.x, np.sqrt(variance * (1 + (rows @ inverse * rows).sum(axis=1))))
    beside, alone = (zoo.compare(models, train, test=test, seed=1) for models in (["ols", GLM("poisson")], ["ols"]))
    np.testing.assert_allclose(beside.pointwise.ols, np.log(exact.cdf(test.y + 0.5) - exact.cdf(test.y - 0.5)))
    np.testing.assert_allclose(alone.pointwise.ols, exact.logpdf(test.y))


def test_weighted_test_rows_score_as_repeated_ones():
    data, test = zoo.Data(TABLE[:40], formula="y ~ x", weights="w"), TABLE[40:]
    models, columns = [GLM("poisson"), GLM("negative-binomial")], ["elpd", "se", "dse", "rmse", "crps"]
    weighted, repeated = (
        zoo.compare(models, data, test=rows, seed=1).table
        for rows in (test, test.loc[test.index.repeat(test.w)].assign(w=1))
    )
    np.testing.assert_allclose(weighted[columns], repeated[columns])
    np.testing.assert_allclose(weighted.weight, repeated.weight, atol=1e-4)


def test_test_rows_may_have_new_levels():
    data, test = zoo.Data(TABLE[TABLE.g < "d"], formula="y ~ x + (1 | g)"), TABLE[TABLE.g >= "c"]
    expected = zoo.fit("glm", data, seed=1).log_density(test, test.y)
    np.testing.assert_allclose(zoo.compare("glm", data, test=test, seed=1).pointwise.glm, expected)


def test_a_family_is_given_only_to_a_model_that_can_take_it():
    assert in_family(GLM(), "Negative Binomial") == GLM("negative-binomial")
    assert in_family(LeastSquares(), "gaussian") == LeastSquares()
    for model in (LeastSquares(), GLM("gamma")):
        with pytest.raises(ValueError, match=r"not poisson; use .*glm"):
            in_family(model, "poisson")


@pytest.mark.slow
def test_validating_the_whole_zoo_names_what_it_skips(tmp_path):
    result = batch(zoo.validate, [], zoo.Data(TABLE, formula="y ~ x + (1 | g)"), seed=1)
    assert set(json.loads(result.to_json())["skipped"]) == set(methods()) - {"glm"}
    for text in (str(result), result.report(tmp_path / "page.html").read_text()):
        assert "ridge cannot take groups" in text
