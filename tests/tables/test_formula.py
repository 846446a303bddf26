"""Formulas: the same columns as formulaic's own evaluation, from a language that cannot run anything."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import zoo
from zoo import Data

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
    ],
)
def test_columns_are_those_of_formulaic_on_training_rows_and_new_ones(right):
    data = Data(TABLE[:50], formula=f"y ~ {right}")
    expected = formulaic.model_matrix(f"y ~ {right}", TABLE[:50]).rhs
    ours = np.vstack([data.X, data.encode(TABLE[50:])])
    theirs = np.vstack([expected, expected.model_spec.get_model_matrix(TABLE[50:])])[:, 1:]
    same = np.isclose(ours[:, :, None], theirs[:, None, :]).all(axis=0)
    assert same.any(axis=0).all() and same.any(axis=1).all() and ours.shape == theirs.shape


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
        ("y ~ 0 + a", "intercept=False"),
        ("y ~ 1", "no input"),
        ("y ~ a + (1 | g)", r"cannot hold '\|'"),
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


WORDS = [*"abgh+-*:/^~|.,(){}`'012 ", "**", "log(", "I(", "C(", "poly(", "scale(", "%in%", "[", "]"]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(WORDS), max_size=9))
def test_any_formula_gives_finite_data_or_a_refusal(words):
    try:
        data = Data(TABLE, formula="y ~ " + "".join(words))
    except ValueError:
        return
    assert np.isfinite(data.X).all()
    assert np.array_equal(data.encode(TABLE), data.X)
