"""The Gaussian linear methods against dense algebra, brute-force integrals and refits."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import zoo
from zoo.models import (
    BayesianLinear,
    Flat,
    FullBayes,
    Gamma,
    HalfCauchy,
    HalfNormal,
    LeastSquares,
    LogNormal,
    Normal,
    Polynomial,
    Ridge,
    Spline,
)

RNG = np.random.default_rng(3)
X = RNG.normal(size=(12, 2)) + np.array([1.0, -2.0])
Y = 2 + X[:, 0] - 0.5 * X[:, 0] * X[:, 1] + 0.3 * RNG.normal(size=12)
NEW, Y_NEW = np.array([[0.5, -1.0], [4.0, 1.0]]), np.array([3.0, 1.0])
DATA = zoo.Data(X, Y)


def quadratic(X):
    a, b = X.T
    return np.column_stack([np.ones(len(X)), a, b, a * a, a * b, b * b])


def dense(alpha, beta, X=X, y=Y):
    """The posterior of (intercept, w) under intercept ~ N(1, 2²), by the textbook's own formulas."""
    Phi, mean, variance = quadratic(X), np.r_[1.0, np.zeros(5)], np.r_[4.0, np.full(5, 1 / alpha)]
    S = np.linalg.inv(np.diag(1 / variance) + beta * Phi.T @ Phi)
    C, r = Phi * variance @ Phi.T + np.eye(len(y)) / beta, y - Phi @ mean
    evidence = -(np.linalg.slogdet(2 * np.pi * C)[1] + r @ np.linalg.solve(C, r)) / 2
    return S @ (mean / variance + beta * Phi.T @ y), S, evidence


def close(actual, expected, tolerance=1e-8):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@given(st.floats(1e-2, 1e2), st.floats(1e-1, 1e2))
def test_fixed_precisions_give_the_textbook_posterior(alpha, beta):
    fit = zoo.fit(BayesianLinear(alpha, beta, Polynomial(2), Normal(1, 2)), DATA, draws=4)
    m, S, evidence = dense(alpha, beta)
    phi = quadratic(NEW)
    close(fit.summary()["mean"], m)
    close(fit.summary()["sd"], np.sqrt(S.diagonal()))
    close(fit.log_evidence, evidence)
    exact = stats.norm(phi @ m, np.sqrt(1 / beta + (phi @ S * phi).sum(axis=1)))
    close(fit.predict(NEW)[["mean", "sd", "upper"]].T, [exact.mean(), exact.std(), exact.ppf(0.95)])
    close(fit.log_density(NEW, Y_NEW), exact.logpdf(Y_NEW))


@pytest.fixture(scope="module")
def full():
    model = FullBayes(Gamma(2, 1), Gamma(3, 0.5), basis=Polynomial(2), intercept=Normal(1, 2))
    return zoo.fit(model, DATA, seed=1, draws=25_000)


def brute_force(alphas=(-9, 4.5), count=70):
    """Gauss-Legendre over log α and log β: the nodes, their dense posteriors, and their share of the evidence."""
    u, weights = np.polynomial.legendre.leggauss(count)
    (a, da), (b, db) = (
        (np.exp(lo + (hi - lo) * (u + 1) / 2), (hi - lo) / 2 * weights) for lo, hi in (alphas, (-4, 4.8))
    )
    alpha, beta = (each.ravel() for each in np.meshgrid(a, b, indexing="ij"))
    m, S, evidence = map(np.array, zip(*map(dense, alpha, beta), strict=True))
    prior = stats.gamma(2).pdf(alpha) * stats.gamma(3, scale=2).pdf(beta)
    return alpha, beta, m, S, np.exp(evidence) * prior * alpha * beta * np.outer(da, db).ravel()


def test_full_bayes_quadrature_matches_a_brute_force_integral(full):
    alpha, beta, m, S, mass = brute_force()
    p, table = mass / mass.sum(), full.summary()
    close(full.log_evidence, np.log(mass.sum()))
    for name, x in {"alpha": alpha, "beta": beta, "sigma": beta**-0.5}.items():
        close(table.loc[name, ["mean", "sd"]], [p @ x, np.sqrt(p @ (x - p @ x) ** 2)])
    sds = np.sqrt(np.einsum("kii->ki", S))
    close(table["mean"][:6], p @ m)
    close(table["sd"][:6], np.sqrt(p @ (sds**2 + (m - p @ m) ** 2)))
    close(p @ stats.norm(m, sds).cdf(table["lower"][:6]), 0.05)
    close(brute_force((-9, np.log(table.loc["alpha", "upper"])))[-1].sum() / mass.sum(), 0.95)
    phi = quadratic(NEW)
    each = stats.norm(m @ phi.T, np.sqrt(1 / beta[:, None] + np.einsum("ni,kij,nj->kn", phi, S, phi)))
    predicted = full.predict(NEW)
    close(predicted["mean"], p @ each.mean())
    close(predicted["sd"], np.sqrt(p @ (each.var() + (each.mean() - p @ each.mean()) ** 2)))
    close(p @ each.cdf(predicted["upper"]), 0.95)
    close(full.log_density(NEW, Y_NEW), np.log(p @ each.pdf(Y_NEW)))


def test_exact_draws_follow_the_quadrature_and_are_independent(full):
    draws = full.sample.flat
    for name, marginal in full.posterior.marginals().items():
        x = draws[name].reshape(100_000, -1)
        for q in (0.01, 0.3, 0.5, 0.9, 0.999):
            assert np.abs((x < marginal.ppf(q)).mean(axis=0) - q).max() < 5.5 * np.sqrt(q * (1 - q) / len(x)), name
    assert abs(np.corrcoef(draws["alpha"][1:], draws["alpha"][:-1])[0, 1]) < 5 / np.sqrt(100_000)


MODELS = [
    LeastSquares(),
    LeastSquares(intercept=False),
    Ridge(0.7, Polynomial(2)),
    Ridge(Gamma(2, 1), sigma=HalfNormal(1)),
    BayesianLinear(2, 9, Polynomial(2, constant=True), intercept=False),
    FullBayes(),
    FullBayes(basis=Spline(4)),
    FullBayes(LogNormal(0, 1), sigma=HalfCauchy(1), intercept=Normal(0, 1)),
    FullBayes(0, sigma=Flat(), intercept=Flat()),
]


@pytest.mark.parametrize("model", [*MODELS, Ridge(), BayesianLinear()], ids=repr)
def test_loo_equals_refitting_without_each_row(model):
    fit = zoo.fit(model, DATA, draws=4)
    again = model if model.tuned else fit.model
    refits = [zoo.fit(again, DATA.take(np.delete(np.arange(12), i)), draws=4) for i in range(12)]
    close(fit.loo().elpd_i, [each.log_density(X[[i]], Y[[i]])[0] for i, each in enumerate(refits)], 1e-6)


def test_loo_survives_an_outlier_that_moves_the_posterior_off_its_grid():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    data = zoo.Data(x, x + 0.1 * rng.normal(size=200) + 30 * (np.arange(200) == 0))
    fit = zoo.fit(FullBayes(), data, draws=4)
    rest = zoo.fit(fit.model, data.take(np.arange(1, 200)), draws=4)
    assert fit.held_out.table["refitted"].tolist() == [True] + [False] * 199
    close(fit.held_out.table["elpd"][0], rest.log_density(data.X[:1], data.y[:1])[0])


def log_density_of(model):
    logp = model.compile_fn(model.logp(), inputs=model.value_vars, mode="FAST_COMPILE")
    return lambda point: float(logp(point))


@pytest.mark.parametrize("model", [each for each in MODELS if not isinstance(each, BayesianLinear)], ids=repr)
def test_the_fast_form_is_the_textbook_form_with_the_weights_integrated_out(model):
    """The textbook density is Gaussian in the weights, so finite differences give its integral exactly."""
    posterior = model.condition(X, Y)
    textbook, collapsed = posterior.textbook(), posterior.collapsed()
    joint, marginal = log_density_of(textbook), log_density_of(collapsed)
    size = posterior.design.size

    def gap(shift):
        hypers = {name: value + shift for name, value in collapsed.initial_point().items()}

        def at(v):
            return joint(hypers | {"w": v[:size]} | ({"intercept": v[size]} if posterior.design.intercept else {}))

        steps = np.eye(size + posterior.design.intercept)
        zero, up, down = at(0 * steps[0]), np.array([at(e) for e in steps]), np.array([at(-e) for e in steps])
        hessian = np.array([[at(a + b) for a in steps] for b in steps]) - up - up[:, None] + zero
        slope = (up - down) / 2
        integral = zero - slope @ np.linalg.solve(hessian, slope) / 2 - np.linalg.slogdet(-hessian / (2 * np.pi))[1] / 2
        return integral - marginal(hypers)

    close(gap(-0.5), 0 if model.proper else gap(0.2), 1e-6)


def test_the_textbook_model_has_the_stated_prior_and_likelihood_in_raw_units():
    model = BayesianLinear(2, 9, Polynomial(2), Normal(1, 2)).build(X, Y)
    b, w = RNG.normal(), RNG.normal(size=5)
    prior = stats.norm(1, 2).logpdf(b) + stats.norm(0, 2**-0.5).logpdf(w).sum()
    likelihood = stats.norm(quadratic(X) @ np.r_[b, w], 1 / 3).logpdf(Y).sum()
    close(log_density_of(model)({"w": w, "intercept": b}), prior + likelihood)


def test_the_referee_is_the_same_integral_as_brute_force(full):
    alpha, _, m, _, mass = brute_force()
    marginals, p = full.model.referee(full.posterior.data).marginals, mass / mass.sum()
    close(np.hstack([marginals[name].mean() for name in ("intercept", "w", "alpha")]), [*p @ m, p @ alpha], 1e-6)


def test_the_collapsed_model_has_the_density_that_the_quadrature_integrates(full):
    logp = log_density_of(full.posterior.collapsed())
    close(logp({"alpha_log__": 0.3, "beta_log__": 1.1}), full.posterior.log_posterior(np.array([[0.3, 1.1]])))


@pytest.mark.parametrize("form", ["auto", "whitened", "textbook"])
def test_nuts_finds_the_quadrature_posterior(full, form):
    sampled = zoo.fit(full.model, DATA, sampler="nuts", form=form, seed=2)
    table = sampled.summary()
    assert (sampled.sampler, sampled.form) == ("nuts", "fast" if form == "auto" else form)
    assert (abs(table["mean"] - full.summary()["mean"]) < 5 * table["mcse_mean"]).all()


@pytest.mark.parametrize("model", [BayesianLinear(), FullBayes(basis=Polynomial(2))], ids=repr)
def test_updating_equals_one_fit_under_the_same_prior(model):
    first = zoo.fit(model, DATA.take(np.arange(7)), seed=1)
    updated = first.update(X[7:], Y[7:])
    assert updated.model == first.model
    close(updated.predict(NEW), zoo.fit(first.model, DATA).predict(NEW))
    # The chain rule is an independent route: p(all) = p(first) Π p(next | those before).
    steps = [first.update(X[7:n], Y[7:n]) if n > 7 else first for n in range(7, 12)]
    gains = [step.log_density(X[[n]], Y[[n]])[0] for n, step in zip(range(7, 12), steps, strict=True)]
    close(updated.log_evidence, first.log_evidence + sum(gains))


def test_precisions_left_out_maximise_the_evidence():
    fit = zoo.fit(BayesianLinear(basis=Polynomial(2)), DATA)
    assert fit.evidence.kind == "maximised"
    for name in ("alpha", "beta"):
        for factor in (0.999, 1.001):
            moved = dataclasses.replace(fit.model, **{name: getattr(fit.model, name) * factor})
            assert zoo.fit(moved, DATA, draws=4).log_evidence < fit.log_evidence


def test_a_penalty_left_out_minimises_the_error_of_real_refits():
    best = zoo.estimate(Ridge(basis=Polynomial(2)), DATA).model

    def error(penalty):
        model = dataclasses.replace(best, penalty=penalty)
        refits = (zoo.estimate(model, DATA.take(np.delete(np.arange(12), i))) for i in range(12))
        return sum((each.predict(X[[i]])[0] - Y[i]) ** 2 for i, each in enumerate(refits))

    assert all(error(best.penalty) < error(best.penalty * factor) for factor in (0.01, 0.95, 1.05, 100))


def test_least_squares_gives_the_classical_intervals():
    import statsmodels.api as sm

    fit, peer = zoo.fit(LeastSquares(Polynomial(2)), DATA), sm.OLS(Y, quadratic(X)).fit()
    close(fit.summary()[["lower", "upper"]][:6], peer.conf_int(0.1))
    close(fit.predict(NEW)[["lower", "upper"]], peer.get_prediction(quadratic(NEW)).conf_int(obs=True, alpha=0.1))
    close(fit.estimate["sigma"] ** 2, peer.ssr / 12)
    close(fit.summary().loc["sigma", "mean"], np.sqrt(peer.ssr / 2) * special.gamma(2.5) / special.gamma(3))
    assert fit.log_evidence is None


def test_degenerate_least_squares_still_gives_means():
    exact = zoo.fit("ols", zoo.Data([0.0, 1, 2, 3], [1.0, 3, 5, 7]))
    saturated = zoo.fit("ols", zoo.Data([0.0, 1], [1.0, 3]))
    for fit, sd in ((exact, 0), (saturated, np.inf)):
        close(fit.predict([10.0])[["mean", "sd"]], [[21, sd]])
        assert fit.diagnosis.verdict == "inconclusive"
        assert not fit.sample.draws


@pytest.mark.parametrize("rows", [4, 12])
def test_a_design_without_full_rank_predicts_correctly_and_names_the_terms(rows):
    wide = np.column_stack([X, X[:, 0] - X[:, 1], RNG.normal(size=(12, 3))])[:rows]
    data, centred, y = zoo.Data(wide, Y[:rows]), wide - wide.mean(axis=0), Y[:rows] - Y[:rows].mean()
    ridge, ols = zoo.fit(Ridge(0.5), data), zoo.fit("ols", data)
    close(ridge.estimate["w"], np.linalg.solve(centred.T @ centred + 0.5 * np.eye(6), centred.T @ y))
    close(ols.predict(wide)["mean"], Y[:rows].mean() + centred @ np.linalg.lstsq(centred, y)[0])
    assert "do not identify these terms: x1, x2, x3" + ("." if rows == 12 else ",") in str(ridge.diagnosis)
    assert "Dropped as aliased: x3" in str(ols.diagnosis)


def test_a_prior_on_raw_powers_is_accurate_or_refused():
    import mpmath

    x = np.linspace(2, 58, 40)
    y, Phi = np.sin(x / 9), x[:, None] ** np.arange(10)
    with mpmath.workdps(80):
        A = mpmath.matrix([[mpmath.mpf(value) ** k for k in range(10)] for value in x])
        w = np.array(mpmath.lu_solve(A.T * A + mpmath.eye(10), A.T * mpmath.matrix(y)).tolist(), dtype=float)[:, 0]
    model = Ridge(1, Polynomial(9, constant=True), intercept=False)
    close(zoo.estimate(model, zoo.Data(x, y)).predict(x), Phi @ w, 1e-7)
    with pytest.raises(ValueError, match="centre the inputs"):
        zoo.estimate(model, zoo.Data(x + 1e4, y))


def test_prior_functions_have_the_priors_covariance():
    grid = np.array([-1.0, 0.5, 2.0])
    f = zoo.prior_functions(BayesianLinear(2, 1, Polynomial(2, constant=True), False), grid, size=50_000, seed=1)
    Phi = grid[:, None] ** np.arange(3)
    K = Phi @ Phi.T / 2
    assert (abs(f.T @ f / len(f) - K) < 5 * np.sqrt((np.outer(K.diagonal(), K.diagonal()) + K**2) / len(f))).all()
    with pytest.raises(ValueError, match="no proper prior"):
        zoo.prior_functions("ols", grid)


@pytest.mark.parametrize("model", ["ols", "ridge", "bayes-linear", FullBayes(basis=Spline(4))], ids=str)
def test_a_streamed_fit_equals_the_fit_in_memory_and_keeps(model, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": np.arange(3000.0), "b": rng.normal(size=3000), "kind": rng.choice(["u", "v"], 3000)})
    table["y"] = table["a"] / 1000 + (table["kind"] == "u") + rng.normal(size=3000)
    table.to_parquet(tmp_path / "rows.parquet")
    streamed = zoo.fit(model, zoo.frames(tmp_path / "rows.parquet", "y", rows=700), seed=1)
    whole = zoo.fit(model, zoo.read(tmp_path / "rows.parquet", "y"), seed=1)
    assert (len(streamed.data), streamed.to_dict()["rows"]) == (700, 3000)
    close(streamed.summary(), whole.summary(), 1e-6)
    close(zoo.load(streamed.save(tmp_path / "fit.nc")).predict(table[-3:]), whole.predict(table[-3:]), 1e-7)
    close(streamed.loo().elpd_i, zoo.fit(whole.model, whole.data).loo().elpd_i[:700], 1e-6)


@pytest.mark.parametrize("model", ["ols", "bayes-linear", "full-bayes"])
def test_noise_free_data_are_not_handed_to_a_chain(model):
    x = np.linspace(0, 1, 40)
    with pytest.raises(ValueError, match="fit is exact"):
        zoo.validate(model, zoo.Data(x, 2 * x + 1))


def test_many_rows_at_once_are_predicted_as_a_few_are():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"far": 1e12 + rng.normal(size=900), "x": rng.normal(3, 1, 900)})
    table = table.assign(twin=table.x, kind=rng.choice(list("abc"), 900, p=[0.1, 0.6, 0.3]))
    table["y"] = table.far - 1e12 + table.x + (table.kind == "a") + rng.normal(size=900)
    fit = zoo.fit("ridge", zoo.Data(table, "y"), draws=4)
    close(fit.predict(table)[:20], fit.predict(table[:20]), 1e-10)
