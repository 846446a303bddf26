"""For every method, accidents of a table leave the predictions as they were; and what a formula says is heeded."""

import functools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from zoo.models import GP, SE, Fourier, FullBayes, KernelRidge, LeastSquares, Normal, Polynomial, Ridge, Spline, methods

ZOO = [name for name, cls in methods().items() if cls.in_zoo]
SAMPLED = ["glm", "lasso", "horseshoe", "robust", "gp", "neural-net"]
EXACT = [name for name in ZOO if name not in SAMPLED]


@functools.cache
def table(seed=0, balanced=False):
    rng, size = np.random.default_rng(seed), 48
    g = np.resize([0, 1, 2, 3] if balanced else [0, 1, 2, 2, 3, 2, 1], size)
    x, h = rng.normal(size=size), rng.permutation(np.resize([0, 1], size))
    y = np.sin(x) + np.array([0, 1, 0.3, -1])[g] + h * x / 2 + 0.4 * rng.normal(size=size)
    return pd.DataFrame({"x": 100 + 5 * x, "g": np.array([*"abcd"])[g], "h": np.array([*"uv"])[h], "y": y})


def relabelled(frame, labels):
    return frame.assign(g=frame.g.map(dict(zip("abcd", labels, strict=True))), h=frame.h.map({"u": "z", "v": "a"}))


def predicted(model, frame, formula="y ~ .", seed=1):
    fit = zoo.fit(model, zoo.Data(frame, formula=formula), seed=seed)
    return fit, fit.predict(frame).sort_index()


@pytest.mark.parametrize("name", EXACT)
@settings(max_examples=5)
@given(st.integers(0, 99), st.booleans(), st.permutations("pqrs"), st.sets(st.sampled_from("cxg")), st.randoms())
def test_a_closed_form_ignores_labels_order_constants_and_twins(name, seed, balanced, labels, extras, random):
    frame = table(seed, balanced)
    other = relabelled(frame, labels)
    other = other.assign(**{f"{extra}2": other.get(extra, 3.0) for extra in sorted(extras)})
    other = other.sample(frac=1, random_state=seed)
    other = other[random.sample(list(other), other.shape[1])]
    pd.testing.assert_frame_equal(predicted(name, other)[1], predicted(name, frame)[1], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLED)
def test_a_sampler_ignores_them_within_its_monte_carlo_error(name):
    frame = table()
    other = relabelled(frame, "sqpr").assign(c=3.0, x2=frame.x).iloc[::-1, ::-1]
    (one, ours), (two, theirs) = predicted(name, frame), predicted(name, other, seed=2)
    effective = min(min(fit.diagnosis.table["ess_bulk"].min(), len(fit.components["sigma"])) for fit in (one, two))
    assert np.abs((ours["mean"] - theirs["mean"]) / ours["f_sd"]).max() < 5 * np.sqrt(2 / effective)


@pytest.mark.parametrize("name", SAMPLED[1:])  # glm's priors are too wide to need recoding
def test_new_labels_give_a_sampler_the_very_same_problem(name):
    """The commonest level, c, comes second in one table and first in the other. Recoded, both have columns a, b, d."""
    ours, theirs = (predicted(name, relabelled(table(), labels), "y ~ x + g")[1] for labels in ("prqs", "qrps"))
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("formula", ["y ~ x*g", "y ~ x*h", "y ~ g*h + x", "y ~ x*g*h"])
@given(st.permutations("pqrs"))
@settings(max_examples=5)
def test_interactions_ignore_labels(formula, labels):
    ours, theirs = (predicted("full-bayes", frame, formula)[1] for frame in (table(), relabelled(table(), labels)))
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-6)


@pytest.mark.parametrize(
    "model", [Ridge(basis=Spline(4)), Ridge(basis=Polynomial(2)), KernelRidge(SE(inputs=["x", "g"]))], ids=repr
)
def test_bases_and_named_inputs_ignore_labels(model):
    ours, theirs = (predicted(model, frame, "y ~ x + g")[1] for frame in (table(), relabelled(table(), "sqpr")))
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-6)


def test_weights_are_still_contrasts_with_the_first_level_and_twins_share_theirs():
    frame = table().assign(x2=table().x)
    fit = zoo.fit("bayes-linear", zoo.Data(frame, "y"), seed=1)
    w, rows = fit.summary()["mean"], frame.iloc[[0] * 4].assign(g=[*"abcd"])
    means = fit.predict(rows)["mean"].to_numpy()
    np.testing.assert_allclose(w[["w[g[b]]", "w[g[c]]", "w[g[d]]"]], means[1:] - means[0])
    assert w["w[x]"] == pytest.approx(w["w[x2]"])
    assert "identify these terms: x, x2." in str(fit)
    apart = fit.predict(rows.assign(x2=rows.x + 5))
    assert (apart["f_sd"] > 2 * fit.predict(rows)["f_sd"]).all()


def test_a_prior_that_is_given_and_a_baseline_that_is_chosen_act_on_the_columns_as_they_are():
    data = zoo.Data(table(), "y")
    X = data.X - data.X.mean(axis=0)
    w = np.linalg.solve(X.T @ X + 3 * np.eye(X.shape[1]), X.T @ data.y)
    np.testing.assert_allclose(zoo.fit(Ridge(3.0), data).estimate["w"], w)
    assert not zoo.fit("ridge", zoo.Data(table(), formula='y ~ x + C(g, ref="b")')).model.recoding


QUICK = ("lasso",)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in ZOO if name not in ("ols", "glm")],
)
def test_the_pymc_model_is_recoded_as_the_engine_is(name, tmp_path, engine_leg):
    data = zoo.Data(table().assign(x2=table().x)[:30], formula="y ~ x + g + x2")
    # Among 16 units some gradients can be too heavy-tailed for Stein's test, which then gives no verdict.
    assert engine_leg("NeuralNet(3)" if name == "neural-net" else name, data) == "pass"
    fit = zoo.fit(name, data, seed=1, draws=50)
    assert fit.model.recoding
    for again in zoo.load(fit.save(tmp_path / "fit.nc")), zoo.fit(fit.model, data, seed=1, draws=50):
        pd.testing.assert_frame_equal(again.predict(data.X), fit.predict(data.X))


def test_the_nets_estimate_is_in_the_tables_own_columns():
    data = zoo.Data(table(), "y")
    found = zoo.estimate("NeuralNet(3)", data)
    f = found["intercept"] + np.tanh(data.X @ found["W0"].T + found["b0"]) @ found["w"]
    np.testing.assert_allclose(f, found.predict(data.X))


# Formulas


@pytest.mark.parametrize("formula", ["y ~ x - 1", "y ~ 0 + g + x", "y ~ 1"])
def test_least_squares_has_an_intercept_if_the_formula_does(formula):
    import formulaic

    y, X = formulaic.model_matrix(formula, table())
    expected = X.to_numpy() @ np.linalg.lstsq(X, y.to_numpy().ravel())[0]
    np.testing.assert_allclose(predicted("ols", table(), formula)[1]["mean"], expected)
    np.testing.assert_allclose(zoo.estimate("ols", zoo.frames(table(), formula=formula)).predict(table()), expected)


@pytest.mark.parametrize("name", ZOO)
def test_a_method_leaves_the_intercept_out_or_refuses(name):
    data = zoo.Data(table(), formula="y ~ x - 1")
    if name in ("nadaraya-watson", "neural-net"):
        with pytest.raises(ValueError, match="no intercept to leave out"):
            zoo.fit(name, data)
    else:
        assert "intercept" not in zoo.fit(name, data, draws=20).summary().index


@pytest.mark.parametrize("model", [Ridge(intercept=Normal(0, 1)), GP(mean=Polynomial(1))], ids=repr)
def test_a_prior_on_an_intercept_that_the_formula_removes_is_refused(model):
    with pytest.raises(ValueError, match="formula that removes"):
        zoo.fit(model, zoo.Data(table(), formula="y ~ x - 1"))


@pytest.mark.parametrize("name", ZOO)
def test_with_no_input_a_method_predicts_the_mean_or_refuses(name, tmp_path):
    if name not in ("glm", "ols", "ridge", "bayes-linear", "full-bayes"):
        with pytest.raises(ValueError, match=r"the number of (terms|inputs)"):
            predicted(name, table(), "y ~ 1")
        return
    fit, found = predicted(name, table(), "y ~ 1")
    error = 6 * found["f_sd"][0] / 1000**0.5 if name == "glm" else 0  # its prediction is an average of 1,000 draws
    np.testing.assert_allclose(found["mean"], table().y.mean(), atol=error)
    assert fit.report(tmp_path / "page.html").exists() and len(zoo.load(fit.save(tmp_path / "fit.nc")).data) == 48


def test_a_kernel_takes_inputs_by_name():
    by_name, by_number = (
        predicted(GP(SE(2, 1, inputs=inputs), 0.4), table())[1] for inputs in (["g", "x"], [1, 2, 3, 0])
    )
    pd.testing.assert_frame_equal(by_name, by_number)
    with pytest.raises(ValueError, match=r"one of x, g\[b\].*not 'age'"):
        predicted(GP(SE(inputs=["age"])), table())


def test_a_fourier_period_may_be_a_duration():
    days = np.arange(0, 1440, 30)
    frame = table().assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"))
    frame["y"] = np.sin(2 * np.pi * days / 365.25 + 1) + 2 * frame.x
    fit, found = predicted(LeastSquares(Fourier(2, period="1 year")), frame, "y ~ x + day")
    np.testing.assert_allclose(found["mean"], frame.y)
    assert fit.summary().loc["w[x]", "mean"] == pytest.approx(2)
    with pytest.raises(ValueError, match="holds dates"):
        predicted(LeastSquares(Fourier(2, period="1 year")), table())


def test_a_spline_leaves_categories_linear():
    fit, _ = predicted(FullBayes(basis=Spline(6)), table())
    assert fit.labels["w"][1] == [*(f"spline{k}(x)" for k in range(1, 7)), "g[b]", "g[c]", "g[d]", "h[v]"]
    by_hand = np.column_stack([np.ones(48), Spline(6)(table().x.to_numpy()), fit.data.X[:, 1:]])
    w = zoo.fit(LeastSquares(Spline(6)), fit.data).estimate["w"]
    np.testing.assert_allclose(w, np.linalg.lstsq(by_hand, table().y)[0][1:])
