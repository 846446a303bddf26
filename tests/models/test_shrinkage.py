import dataclasses
import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import linear_model
from zoo.models.engines.linear.conditional import ByRows, ByTerms
from zoo.models.engines.linear.lasso import soft_least_squares

import zoo
from zoo.diagnostics.convergence import convergence
from zoo.models import (
    FAMILIES,
    Flat,
    Gamma,
    HalfCauchy,
    HalfNormal,
    Horseshoe,
    Lasso,
    Normal,
    Observations,
    Polynomial,
    Problem,
)
from zoo.studies.check.agreement import Reference
from zoo.studies.check.verdict import settle


def sparse(rows, inputs, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, inputs)) + 0.7 * rng.normal(size=(rows, 1)) + 3
    return X, 2 * X[:, 0] - X[:, -1] + rng.normal(size=rows)


@given(st.integers(1, 12), st.integers(2, 12), st.floats(1e-4, 1.5), st.integers(0, 100))
def test_the_estimate_meets_the_optimality_conditions(rows, inputs, share, seed):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(rows, inputs)) * 10 ** rng.uniform(-1, 1, inputs), rng.normal(size=rows)
    A[:, 1] = A[:, 0]
    threshold = share * np.abs(A.T @ b).max()
    u = soft_least_squares(A, b, threshold)
    slope = A.T @ (b - A @ u) / threshold
    assert np.abs(slope).max() <= 1 + 1e-7
    np.testing.assert_allclose(slope[u != 0], np.sign(u[u != 0]), atol=1e-7)


def test_an_orthogonal_design_is_soft_thresholded():
    X = np.linalg.qr(np.random.default_rng(0).normal(size=(20, 4)))[0]
    found = zoo.estimate(Lasso(penalty=0.1, intercept=False), zoo.Data(X, X @ [3, -2, 0.5, -0.9]))
    np.testing.assert_allclose(found["w"], [2, -1, 0, 0], rtol=1e-12)


@pytest.mark.parametrize(("rows", "inputs"), [(80, 8), (15, 30)])
def test_the_estimate_is_scikit_learns(rows, inputs):
    X, y = sparse(rows, inputs)
    theirs = linear_model.Lasso(alpha=0.1, tol=1e-14, max_iter=10**6).fit(X, y)
    ours = zoo.estimate(Lasso(penalty=0.2), zoo.Data(X, y))
    np.testing.assert_allclose(ours["w"], theirs.coef_, atol=1e-8)
    np.testing.assert_array_equal(ours["w"] == 0, theirs.coef_ == 0)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)


def test_the_penalty_left_out_is_that_of_leave_one_out():
    X, y = sparse(40, 8)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    ours = zoo.estimate("lasso", zoo.Data(X, y))["penalty"] / 2 * 40 / 39
    alphas = ours * 10 ** (np.arange(8, -9, -1) / 8)
    errors = linear_model.LassoCV(alphas=alphas, cv=40, tol=1e-10).fit(Z, y).mse_path_.mean(axis=1)
    assert errors[8] == pytest.approx(errors.min(), rel=1e-3)


def test_the_prostate_table(shared):
    published = json.loads((shared / "real/published.json").read_text())["prostate_esl"]
    column, table = published["published"]["table_3_3"]["lasso"], pd.read_csv(shared / "real/prostate.csv")
    X, y, train = table[published["terms"][1:]], table["lpsa"], table["train"] == 1
    X = (X - X.mean()) / X.std()
    sd = X[train].std(ddof=0)
    found = zoo.estimate(Lasso(penalty=2 * 0.2092), zoo.Data(X[train] / sd, y[train]))
    printed = [float(value or 0) for value in column["coefficients"]]
    np.testing.assert_allclose([found["intercept"], *(found["w"] / sd)], printed, atol=5e-4)
    error = np.mean((found.predict(X[~train] / sd) - y[~train]) ** 2)
    assert error == pytest.approx(float(column["test_error"]), abs=5e-4)


def test_park_and_casellas_rate(diabetes):
    table = diabetes
    X = table.drop(columns="y") - table.drop(columns="y").mean()
    fit = zoo.fit(Lasso(rate=Gamma(1, 1.78)), zoo.Data(X / np.linalg.norm(X, axis=0), table["y"]), seed=0, draws=2000)
    rate = fit.sample.draws["rate"]
    ess = convergence({"rate": rate}, {})["ess_tail"].iloc[0]
    for value, q in ((0.139, 0.025), (0.279, 0.5), (0.486, 0.975)):
        # Theirs are Monte Carlo estimates too, from 10,000 Gibbs draws: allow them an error like ours.
        assert np.mean(rate < value) == pytest.approx(q, abs=4 * np.sqrt(2 * q * (1 - q) / ess))


CASES = [Lasso(), Lasso(penalty=0.3), Lasso(rate=2.0, sigma=HalfNormal(1), intercept=Normal(0, 0.3))]


@pytest.mark.parametrize(
    "model", [*CASES, Lasso(rate=1.0, sigma=1.0, intercept=False), Horseshoe(slab=2.0, tau=HalfCauchy(0.5))], ids=repr
)
def test_gibbs_agrees_with_the_referee(model):
    X, y = sparse(25, 3)
    resolved = model.resolve(X, y)
    problem = resolved.solvable(Problem(resolved, Observations(X, y)))
    part = problem.method.condition(problem.data.X, problem.data.y)
    referee, probes = part.referee(), problem.method.probed(problem.data)[1]

    def run(seed, draws):
        made = part.draw(np.random.default_rng(seed), 4, draws, lambda fraction: None)
        made.draws["f"] = part.terms.function(probes, made.draws["theta"])
        return made

    assert settle(run, partial(Reference.of, referee), {}, seed=0, draws=2000, budget=40_000).verdict == "pass"


def test_the_horseshoe_leaves_signals_alone_and_silences_the_rest():
    data = zoo.Data(*sparse(60, 20))
    horseshoe, lasso = (
        zoo.fit(m, data, seed=0, draws=150).sample.flat["w"].mean(axis=0) for m in (Horseshoe(), Lasso())
    )
    np.testing.assert_allclose(horseshoe[[0, -1]], [2, -1], atol=0.5)
    assert np.linalg.norm(horseshoe[1:-1]) < 0.7 * np.linalg.norm(lasso[1:-1])


@pytest.mark.parametrize(("verdicts", "draws", "length"), [([2, 1], None, 1500), ([2] * 9, None, 3000), ([2], 50, 50)])
def test_gibbs_runs_on_while_its_chains_have_not_mixed(monkeypatch, verdicts, draws, length):
    shortfalls, rng = iter(verdicts), np.random.default_rng(0)
    monkeypatch.setattr("zoo.models.engines.linear.gibbs.shortfall", lambda *_: next(shortfalls))
    fit = zoo.fit("lasso", zoo.Data(rng.normal(size=(40, 2)), rng.normal(size=40)), draws=draws, seed=1)
    assert fit.sample.draws["w"].shape == (4, length, 2)


def test_a_sweep_never_reads_the_rows():
    posterior = Lasso().condition(*sparse(5000, 3))
    posterior.X = posterior.y = None
    made = posterior.draw(np.random.default_rng(0), 2, 20, lambda fraction: None)
    np.testing.assert_allclose(made.flat["w"].mean(axis=0), [2, 0, -1], atol=0.07)


def test_a_penalty_and_a_rate_are_refused_together():
    with pytest.raises(ValueError, match="not both"):
        Lasso(penalty=1.0, rate=1.0)


@pytest.mark.slow
@pytest.mark.parametrize("model", [*CASES, Lasso(basis=Polynomial(2)), Horseshoe()], ids=repr)
def test_nuts_agrees_with_the_referee(model):
    assert zoo.validate(model, zoo.Data(*sparse(25, 3)), seed=0).verdict == "pass"


@pytest.mark.slow
@pytest.mark.parametrize("model", [Lasso(), Horseshoe()], ids=repr)
def test_gibbs_agrees_with_nuts_on_correlated_columns(model):
    data = zoo.Data(*sparse(25, 4))
    gibbs = zoo.fit(model, data, seed=0, draws=10_000).idata.posterior.to_dataset()
    nuts = zoo.fit(model, data, seed=0, draws=10_000, form="whitened").idata  # as built, the horseshoe is a funnel
    assert zoo.check(nuts, gibbs, seed=0).verdict == "pass"


@pytest.mark.slow
def test_the_horseshoe_is_calibrated():
    assert zoo.calibrate(Horseshoe(), zoo.Data(*sparse(15, 3)), seed=0).verdict == "pass"


# More terms than rows


@pytest.mark.parametrize("intercept", [True, False, Flat(), Normal(1, 2)], ids=repr)
def test_both_factorisations_give_the_dense_posterior(intercept):
    (X, y), rng = sparse(6, 9), np.random.default_rng(0)
    X[:, 1] = X[:, 0]
    X[1] = X[0]
    posterior = Horseshoe(tau=1.0, intercept=intercept).condition(X, y)
    model, design, Phi = posterior.model, posterior.design, np.column_stack([np.full(6, intercept is not False), X])
    mean, spread, lever = model.intercept_prior() or (0.0, 1e4, np.zeros(9))
    gaps = []
    for sd, sigma in (rng.random(9), 0.5), (3 * rng.random(9), 1.5):
        root = np.block([[np.array([[spread]]), -lever * sd], [np.zeros((9, 1)), np.diag(sd)]])
        prior, marginal = root @ root.T, Phi @ root @ root.T @ Phi.T + sigma**2 * np.eye(6)
        gain = np.linalg.solve(marginal, Phi @ prior).T
        expected = np.append(mean, np.zeros(9)) + gain @ (y - mean * Phi[:, 0])
        sds = np.sqrt(np.diag(prior - gain @ Phi @ prior))
        for kind in ByTerms, ByRows:
            found = kind(design, design.intercept_prior(model)).given(sd, sigma)
            gaps.append(found.log_evidence - stats.multivariate_normal(mean * Phi[:, 0], marginal).logpdf(y))
            raw = model.terms.in_units(posterior.weights([found] * 2000, rng)[1])
            drawn = np.column_stack([raw["intercept"], raw["w"]]) if intercept is not False else raw["w"]
            z = (drawn - expected[-drawn.shape[1] :]) / sds[-drawn.shape[1] :]
            assert abs(z.mean(axis=0)).max() < 5 / 2000**0.5 and abs(z.std(axis=0) - 1).max() < 5 / 4000**0.5
    assert np.ptp(gaps) < 1e-4


@pytest.mark.slow
def test_a_scan_keeps_the_joint_distribution():
    """A draw from the prior is a posterior draw given data made from it, so after exact moves it has the prior."""
    from zoo.models.engines.linear.scan import Columns, scan

    rng = np.random.default_rng(0)
    A = rng.normal(size=(5, 40)) + 2 * rng.normal(size=(5, 1)) * rng.choice([-1, 1], 40)
    columns, local = Columns.of(A, np.zeros(5)), abs(rng.standard_cauchy((20_000, 40)))
    u = rng.normal(0, ((0.05 * local) ** -2 + 2.0**-2) ** -0.5)
    b = u @ A.T + rng.normal(size=(len(u), 5))

    def watched():
        return np.column_stack([np.log(local), np.log(abs(u)), abs(u), np.square(b - u @ A.T)])

    before = watched()
    for k in range(len(u)):
        for _ in range(3):
            scan(columns._replace(b=b[k]), u[k], local[k], 0.05, 2.0, 1.0, rng)
    assert np.all(stats.ttest_rel(before, watched()).pvalue > 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("model", [Lasso(sigma=HalfNormal(2)), Horseshoe(sigma=Gamma(10, 10))], ids=repr)
def test_a_wide_table_validates(model, engine_leg):
    """The horseshoe's σ is kept off zero, where the funnel leaves Stein's test nothing to say."""
    X, y = sparse(15, 30)
    X[:, 3], X[:, 5] = X[:, 2], 1.0
    assert engine_leg(model, zoo.Data(X, y)) == "pass"


# Weights and families


def test_a_whole_weight_is_that_many_rows_in_the_lassos_estimate():
    (X, y), weights = sparse(20, 4), np.resize([1, 3, 2, 2], 20)
    weighted = Lasso(penalty=0.6).condition(X, y + X[:, 1], weights=1.0 * weights, offset=X[:, 1]).estimate()
    theirs = linear_model.Lasso(alpha=0.15, tol=1e-14, max_iter=10**6).fit(X.repeat(weights, 0), y.repeat(weights))
    np.testing.assert_allclose([weighted["intercept"], *weighted["w"]], [theirs.intercept_, *theirs.coef_], atol=1e-8)


@pytest.mark.parametrize("model", [Lasso(), Horseshoe()], ids=repr)
def test_the_unit_of_the_weights_changes_only_sigma(model):
    (X, y), weights = sparse(20, 4), np.resize([1.0, 3.0, 2.0], 20)
    one, other = (model.condition(X, y, weights=unit * weights) for unit in (1, 1024))
    one, other = (each.draw(np.random.default_rng(0), 1, 5, lambda done: None).flat for each in (one, other))
    np.testing.assert_allclose(other["w"], one["w"], rtol=1e-4)
    np.testing.assert_allclose(other["sigma"], 32 * one["sigma"], rtol=1e-4)


def with_extras(data):
    table = pd.DataFrame(data.X, columns=["a", "b", "c"]).assign(y=data.y, **data.extras)
    named = {name: name for name in data.extras if name != "offset"}
    return zoo.Data(table, formula="y ~ a + b + c + offset(offset)", **named)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_the_horseshoe_validates_in_every_family(family, family_rows):
    result = zoo.validate(Horseshoe(family=family), with_extras(family_rows(family, 150)[0]), seed=0)
    assert result.verdict == "pass"
    w = result.fit.sample.flat["w"]
    assert np.all(abs(w.mean(axis=0) - [1, -0.5, 0]) < 5 * w.std(axis=0))


@pytest.mark.slow
@pytest.mark.parametrize("model", [Lasso(), Horseshoe()], ids=repr)
def test_gibbs_validates_with_weights_and_an_offset(model, family_rows):
    data = dataclasses.replace(family_rows("gaussian", 30)[0], se=None)
    assert zoo.validate(model, with_extras(data), seed=0).verdict == "pass"
