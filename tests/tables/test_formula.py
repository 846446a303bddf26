"""Formulas: the same columns as formulaic's own evaluation, from a language that cannot run anything."""

import json

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import zoo
from zoo import Data
from zoo.tables import Encoding

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "y": rng.uniform(0.1, 0.9, 60),
        "a": rng.uniform(1, 2, 60),
        "b": rng.normal(size=60),
        "odd name": rng.uniform(1, 2, 60),
        "g": rng.choice(list("pqr"), 60),
        "h": rng.choice(list("uv"), 60),
        "n": rng.choice([1, 2, 10], 60),
    }
)


@pytest.mark.parametrize(
    "right",
    [
        "a + b + g",
        "a * g + h",
        "g:h",
        "a:g",
        "g / a",
        "(a + b + g)**2 - a:b",
        "np.log(a) + I(b**2) + {a / 2 - b} + np.sqrt(`odd name`)",
        "C(n) * h",
        "center(a) + scale(b)",
        "poly(a, 3)",
        ". - n",
        "n + a:C(n)",
        "np.log(n) + C(n):a + I(n**2)",
        "a - 1",
        "0 + a",
        "0 + g",
        "0 + a + g + h",
        "g * h - 1",
        "a:g + 0 - 1",
        "a * (b + g)",
    ],
)
def test_columns_are_those_of_formulaic_on_training_rows_and_new_ones(right):
    data = Data(TABLE[:50], formula=f"y ~ {right}")
    expected = formulaic.model_matrix(f"y ~ {right}", TABLE[:50]).rhs
    ours = np.vstack([data.X, data.encode(TABLE[50:])])
    both = pd.concat([expected, expected.model_spec.get_model_matrix(TABLE[50:])])
    theirs = both.drop(columns="Intercept", errors="ignore").to_numpy()
    assert data.intercept == ("Intercept" in both)
    same = np.isclose(ours[:, :, None], theirs[:, None, :]).all(axis=0)
    assert same.any(axis=0).all() and same.any(axis=1).all() and ours.shape == theirs.shape


@pytest.mark.parametrize(
    "right",
    [
        *("a + a**2", "a + a^2", "a*a", "a:a", "a/a", "(a-3)**2", "(a+1)**2", "(a - 1)**2", "(a - b)**2", "log(a)**2"),
        *("a * b * a", "(a:b)**2", "a * (a + b)", "a - 3", "a + 2", "a/2", "2*a", "a*1", "a - b", "b + (a - 1)"),
        *("a**0.5", "a - 100", ". + a**2"),
    ],
)
def test_arithmetic_between_terms_is_refused(right):
    with pytest.raises(ValueError, match=r"I\(x\*\*2\)"):
        Data(TABLE, formula=f"y ~ {right}")


def test_a_column_used_both_ways_still_refuses_a_new_level():
    data = Data(TABLE, formula="y ~ n + a:C(n)")
    assert data.encode({"n": 10, "a": 3.0}).tolist() == [[10, 0, 0, 3]]
    with pytest.raises(ValueError, match="not among the categories"):
        data.encode({"n": 5, "a": 3.0})
    assert Data(TABLE, formula="y ~ n + a:C(n)", categories=["n"]).features[:2] == ("n[2]", "n[10]")


def test_a_column_named_pi_comes_before_the_constant():
    a, b = TABLE["a"], TABLE["b"]
    table = TABLE.rename(columns={"b": "pi"})
    data = Data(table, formula="y ~ I(a * pi) + I(pi**2) + I(a * np.pi)")
    assert np.array_equal(data.encode(table), np.column_stack([a * b, b**2, a * np.pi]))
    assert np.array_equal(Data(TABLE, formula="y ~ I(a * pi)").X[:, 0], a * np.pi)
    assert np.array_equal(Data(TABLE.rename(columns={"a": "pi"}), formula="log(pi) ~ b").y, np.log(a))


@pytest.mark.parametrize(
    ("right", "column", "kept"),
    [('C(g, ref="q")', "g", ["p", "r"]), ("C(g,ref='r')", "g", ["p", "q"]), ("C(n, ref=2)", "n", [1, 10])],
)
def test_the_baseline_can_be_chosen(right, column, kept):
    data = Data(TABLE, formula=f"y ~ {right}")
    assert data.features == tuple(f"{column}[{level}]" for level in kept)
    assert np.array_equal(data.X, pd.get_dummies(TABLE[column])[kept])
    assert np.array_equal(data.encode(TABLE), data.X)


def test_an_intercept_alone_has_no_columns_but_keeps_the_rows():
    data = Data(TABLE, formula="y ~ 1")
    assert (data.X.shape, data.intercept, len(data.inputs())) == ((60, 0), True, 60)
    assert data.encode(TABLE[:3]).shape == data.encode([1, 2, 3]).shape == (3, 0)
    assert data.extended(TABLE[:3], TABLE["y"][:3]).X.shape == (63, 0)
    assert [X.shape for X, _ in zoo.frames(TABLE, formula="y ~ 1")] == [(60, 0)]


def test_each_column_says_its_kind_and_its_sources():
    table = TABLE.assign(day=pd.date_range("2020-01-01", periods=60))
    data = Data(table, formula="y ~ day + log(a) + h + I(b > 0) + a:b + log(a):h + h:I(b > 0)")
    assert list(zip(data.kinds, data.encoding.sources, strict=True)) == [
        ("date", ("day",)),
        ("number", ("a",)),
        ("indicator", ("h",)),
        ("indicator", ("b",)),
        ("number", ("a", "b")),
        ("interaction", ("a", "h")),
        ("indicator", ("h", "b")),
    ]


def test_an_encoding_survives_json():
    encoding = Data(TABLE, formula="y ~ 0 + n + a:C(n, ref=2)").encoding
    assert Encoding.from_dict(json.loads(json.dumps(encoding.to_dict()))) == encoding
    assert not zoo.frames(TABLE, formula="y ~ a - 1").head.intercept


def test_a_saved_encoding_keeps_its_meaning_even_if_its_formula_is_now_refused():
    saved = json.loads(json.dumps(Data(TABLE, formula="y ~ a").encoding.to_dict())) | {"formula": "y ~ a + a**2"}
    del saved["intercept"]
    encoding = Encoding.from_dict(saved)
    assert (encoding.intercept, encoding.features) == (True, ("a",))


def test_names_read_as_they_were_typed():
    data = Data(TABLE.rename(columns={"b": "Sepal.Length"}), formula="log(y) ~ a * h + I(Sepal.Length^2)")
    assert data.features == ("a", "h[v]", "I(Sepal.Length^2)", "a:h[v]")
    assert np.array_equal(data.X[:, 2], TABLE["b"] ** 2)
    assert (data.target, data.target_column, data.transformed) == ("log(y)", "y", True)


@pytest.mark.parametrize(
    "left", ["log(y)", "log2(y)", "log10(3 * y + 1)", "log1p(y)", "sqrt(y)", "arcsinh(y - 1)", "logit(y)", "I(y / 9)"]
)
def test_a_transformed_target_has_its_inverse_and_its_jacobian(left):
    data, y, step = Data(TABLE, formula=f"{left} ~ a"), TABLE["y"].to_numpy(), 1e-6
    slope = (data.encode_target(y + step)[0] - data.encode_target(y - step)[0]) / (2 * step)
    assert np.allclose(data.decode_target(data.y), y, rtol=1e-12)
    assert np.allclose(data.log_jacobian, np.log(slope), atol=1e-8)


def test_scores_are_in_the_target_columns_own_units():
    plain, scaled = (zoo.fit("ols", Data(TABLE, formula=f"{left} ~ a"), seed=1) for left in ("y", "I(1000 * y)"))
    assert np.allclose(plain.log_density(TABLE, TABLE["y"]), scaled.log_density(TABLE, TABLE["y"]))
    assert plain.loo().elpd == pytest.approx(scaled.loo().elpd)

    logged = zoo.fit("BayesianLinear(alpha=1.0, beta=4.0)", Data(TABLE, formula="log(y) ~ a"), seed=1)
    predicted = logged.predict(TABLE)
    lognormal = stats.lognorm(predicted["sd"], scale=np.exp(predicted["mean"]))
    assert np.allclose(logged.log_density(TABLE, TABLE["y"]), lognormal.logpdf(TABLE["y"]))
    assert np.allclose(predicted["y_upper"], lognormal.ppf(0.95))


@pytest.mark.parametrize(
    "code",
    [
        "open({path!r}, 'w')",
        "I(open({path!r}, 'w'))",
        "{{open({path!r}, 'w')}}",
        "log(a, out=open({path!r}, 'w'))",
        "np.save({path!r}, a)",
        "a.to_csv({path!r})",
        "I([open({path!r}, 'w') for _ in a])",
        "I((lambda: open({path!r}, 'w'))())",
        "C(g, open({path!r}, 'w'))",
    ],
)
def test_code_in_a_formula_is_refused_and_not_run(tmp_path, code):
    code = code.format(path=str(tmp_path / "ran"))
    for formula in (f"y ~ {code}", f"{code} ~ a"):
        with pytest.raises(ValueError, match="formula"):
            Data(TABLE, formula=formula)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("a + b", "one target, then ~"),
        ("y + a ~ b", "one target"),
        ("I(1 / y) ~ a", "target must be one column"),
        ("y ~ aa", "no column 'aa'; did you mean a"),
        ("y ~ a + log(y)", "cannot also be an input"),
        ("y ~ 0", "no input"),
        ("y ~ C(g, ref='z')", "'z' is not among the categories of 'g'"),
        ("y ~ C(g, ref='p') + a:C(g, ref='q')", "two baselines"),
        ("y ~ a | g", "stands on its own"),
        ("y ~ a +", "cannot read"),
        ("y ~ 2:a", r"inside I\(\)"),
        ("y ~ log(g)", "'g' holds categories"),
        ("y ~ log(b)", r"log\(b\) has no finite value in row \d+, where b = -"),
        ("log(b) ~ a", r"log\(b\) has no finite value"),
        ("sqrt(n - 1) ~ a", "slope.*where n = 1"),
        ("y ~ poly(n, 3)", "more than 3 different"),
        ("y ~ (.)**30", "too many terms"),
    ],
)
def test_a_bad_formula_is_refused_with_its_cause(formula, cause):
    with pytest.raises(ValueError, match=cause):
        Data(TABLE, formula=formula)


WORDS = [*"abgh+-*:/^~|.,(){}`'012 ", "**", "log(", "I(", "C(", "poly(", "scale(", "%in%", "[", "]", "s(", "(1|g)"]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(WORDS), max_size=9))
def test_any_formula_gives_finite_data_or_a_refusal(words):
    try:
        data = Data(TABLE, formula="y ~ " + "".join(words))
    except ValueError:
        return
    assert np.isfinite(data.X).all()
    assert np.array_equal(data.encode(TABLE), data.X)
