import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import zoo
from zoo.models import SE, BayesianLinear, Flat, KernelRidge, Normal, Polynomial, RadialBasis
from zoo.reporting import plot_equivalent_kernel

NEW = np.array([-0.1, 0.3, 0.8])


def fitted(model, X, y, **extras):
    return zoo.fit(model, zoo.Data(X, y, **extras), seed=0, draws=4)


def test_it_is_the_books_formula(sine):
    X, y = sine
    Phi, phi = np.vander(X[:, 0], 4), np.vander(NEW, 4)
    S = np.linalg.inv(0.5 * np.eye(4) + 25 * Phi.T @ Phi)
    fit = fitted(BayesianLinear(0.5, 25.0, Polynomial(3, constant=True), intercept=False), X, y)
    np.testing.assert_allclose(fit.equivalent_kernel(NEW), 25 * phi @ S @ Phi.T, atol=1e-10)
    np.testing.assert_allclose(fit.equivalent_kernel(NEW) @ y, fit.predict(NEW)["mean"])


@pytest.mark.parametrize(
    "model",
    [
        BayesianLinear(basis=Polynomial(9)),
        BayesianLinear(basis=Polynomial(2), intercept=False),
        BayesianLinear(0.1, 4.0, RadialBasis(5), Flat()),
        BayesianLinear(0.1, 4.0, intercept=Normal(3, 0.2)),
    ],
    ids=repr,
)
@pytest.mark.parametrize("origin", [0, 2000])
def test_it_is_how_far_each_target_moves_the_engines_mean(sine, model, origin):
    (X, y), rng = (origin + sine[0], sine[1]), np.random.default_rng(0)
    weights, change = rng.uniform(0.5, 2, len(y)), rng.normal(size=len(y))
    fit = fitted(model, X, y, weights=weights)
    before, after = (
        each.predict(origin + NEW)["mean"] for each in (fit, fitted(fit.model, X, y + change, weights=weights))
    )
    np.testing.assert_allclose(fit.equivalent_kernel(origin + NEW) @ change, after - before, atol=1e-7)


def test_under_a_flat_intercept_it_sums_to_one_and_takes_named_columns(sine):
    table = pd.DataFrame({"x": sine[0][:, 0], "g": np.resize(["a", "b", "b"], 30), "y": sine[1]})
    fit = zoo.fit(BayesianLinear(intercept=Flat()), zoo.Data(table, formula="y ~ x + g"), seed=0, draws=4)
    k = fit.equivalent_kernel(table[["g", "x"]])
    np.testing.assert_allclose(k.sum(axis=1), 1)
    np.testing.assert_allclose(k @ table.y, fit.predict(table)["mean"])


def test_a_method_without_one_says_so(sine):
    with pytest.raises(ValueError, match="use bayes-linear"):
        fitted("full-bayes", *sine).equivalent_kernel(NEW)


@pytest.mark.parametrize("model", [BayesianLinear(basis=Polynomial(3), intercept=Flat()), KernelRidge(SE(0.2), 0.1)])
def test_the_figure_draws_each_weight_at_its_rows_input(sine, model):
    X, y = sine
    fit, ax = fitted(model, X[::-1], y[::-1]), Figure().subplots()
    assert plot_equivalent_kernel(fit, at=0.3, ax=ax) is ax.figure
    x, weights = ax.lines[-1].get_data()
    np.testing.assert_array_equal(x, X[:, 0])
    assert weights @ y == pytest.approx(fit.predict([0.3])["mean"].item())
