"""`zoo.check` on real NUTS chains: right models pass, and each realistic bug fails."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import zoo

x = np.linspace(-1, 1, 10)
PHI = np.vander(x, 3, increasing=True)
T = np.sin(np.pi * x) + 0.3 * np.random.default_rng(0).normal(size=10)
ALPHA, BETA = 2.0, 11.1
SCORES = stats.norm.ppf((np.arange(8000) + 0.5) / 8000)
PERFECT = np.random.default_rng(0).permuted(np.column_stack([SCORES, SCORES]), axis=0).reshape(4, 2000, 2)
"""Two standard normals whose marginals have no Monte Carlo error, so that no seed can fail them."""


def weights(alpha=ALPHA, beta=BETA, rows=slice(None), inverse=np.linalg.inv):
    S = np.linalg.inv(alpha * np.eye(3) + beta * PHI[rows].T @ PHI[rows])
    return {"w": stats.multivariate_normal(beta * S @ PHI[rows].T @ T[rows], inverse(np.linalg.inv(S)))}


@pytest.fixture(scope="module")
def regression():
    """Bishop's linear model, with its numbers as data, so that one compiled graph can hold any of the bugs."""
    with pm.Model(coords={"power": ["1", "x", "x²"]}) as model:
        w = pm.Normal("w", 0, pm.Data("prior_sd", 1.0), dims="power")
        pm.Normal("y", pm.Data("Phi", PHI) @ w, pm.Data("noise_sd", 1.0), observed=pm.Data("t", T))

    def built(**bugs):
        pm.set_data({"prior_sd": ALPHA**-0.5, "noise_sd": BETA**-0.5, "Phi": PHI, "t": T} | bugs, model=model)
        return model

    return built


@pytest.fixture(scope="module")
def trace(regression):
    draws = zoo.check(regression(), weights(), seed=1, draws=4000).trial.sample.draws["w"]
    return xr.DataTree.from_dict({"posterior": xr.Dataset({"w": (("chain", "draw", "power"), draws)})})


def test_a_right_model_passes_and_says_what_it_could_have_missed(regression):
    result = zoo.check(regression(), weights(), seed=2)
    assert result.verdict == "pass"
    assert result.unseen["mean"] <= 0.1 and result.unseen["sd"] <= 0.1 and result.unseen["correlation"] <= 0.3
    assert "could have gone unseen" in str(result)
    assert "w[x²]" in set(result.table.quantity)
    again = zoo.check(regression(), weights(), seed=2)
    assert json.loads(again.to_json()) | {"seconds": 0} == json.loads(result.to_json()) | {"seconds": 0}


@pytest.mark.parametrize(
    "bug",
    [
        {"noise_sd": BETA**0.5},
        {"noise_sd": 1 / BETA},
        {"prior_sd": BETA**-0.5, "noise_sd": ALPHA**-0.5},
        {"Phi": PHI[:-1], "t": T[:-1]},
    ],
    ids=["precision for variance", "variance for sd", "alpha and beta swapped", "one row of ten dropped"],
)
def test_a_bug_in_the_model_fails(regression, bug):
    assert zoo.check(regression(**bug), weights(), seed=3).verdict == "fail"


@pytest.mark.parametrize(
    ("formula", "statistic"),
    [
        (weights(inverse=lambda precision: precision), "sd"),
        (weights(alpha=BETA, beta=ALPHA), "mean"),
        (weights(rows=np.arange(10) != 3), "mean"),
        (weights(inverse=lambda precision: np.diag(np.diag(np.linalg.inv(precision)))), "correlation"),
    ],
    ids=["precision for variance", "alpha and beta swapped", "one row of ten dropped", "correlations dropped"],
)
def test_a_bug_in_the_formula_fails(trace, formula, statistic):
    result = zoo.check(trace, formula, seed=3)
    assert result.verdict == "fail"
    assert statistic in set(result.table.statistic[result.table.off])


def test_a_sampler_may_have_settings_or_be_a_function(regression):
    def exact(model, draws, chains, seed):
        return {"w": weights()["w"].rvs((chains, draws), random_state=seed)}

    for sampler, name in (exact, "exact()"), (zoo.Sampler("nuts", target_accept=0.9), "nuts"):
        result = zoo.check(regression(), weights(), seed=2, sampler=sampler)
        assert result.verdict == "pass" and json.loads(result.to_json())["sampler"].startswith(name)
    assert zoo.check(regression(prior_sd=0.3), regression(prior_sd=0.3), seed=2, sampler=exact).verdict == "fail"


def test_a_lost_jacobian_fails():
    with pm.Model() as model:
        log_beta = pm.Flat("log_beta")
        beta = pm.Deterministic("beta", pm.math.exp(log_beta))
        pm.Potential("prior", pm.logp(pm.Gamma.dist(2, 1), beta) + pm.Data("jacobian", 1.0) * log_beta)
        pm.Normal("y", 0, tau=beta, observed=T)
    formula = {"beta": stats.gamma(2 + len(T) / 2, scale=1 / (1 + T @ T / 2))}
    assert zoo.check(model, formula, seed=4).verdict == "pass"
    model.set_data("jacobian", 0.0)
    result = zoo.check(model, formula, seed=4)
    assert result.verdict == "fail"
    assert "The mean of beta is" in str(result) and "too low" in str(result)


def test_pymcs_periodic_convention_fails():
    inputs, lengthscale, period = x[::2], 1.5, 2.5
    K = np.exp(-2 * np.sin(np.pi * np.subtract.outer(inputs, inputs) / period) ** 2 / lengthscale**2)
    gain = K @ np.linalg.inv(K + 0.25 * np.eye(5))
    formula = {"f": stats.multivariate_normal(gain @ T[::2], K - gain @ K)}
    with pm.Model() as model:
        root = pm.Data("root", np.eye(5))
        pm.Normal("y", pm.Deterministic("f", root @ pm.Normal("z", shape=5)), 0.5, observed=T[::2])
    for ls, verdict in (lengthscale / 2, "pass"), (lengthscale, "fail"):
        theirs = pm.gp.cov.Periodic(1, period=period, ls=ls)(inputs[:, None]).eval(mode="FAST_COMPILE")
        model.set_data("root", np.linalg.cholesky(theirs))
        assert zoo.check(model, formula, seed=5).verdict == verdict


def test_a_reference_trace_and_a_file_are_taken(trace, tmp_path):
    right = weights()["w"].rvs((4, 5000), random_state=0)
    trace.to_netcdf(tmp_path / "trace.nc")
    assert zoo.check(tmp_path / "trace.nc", {"w": right}).trial.agreement.excess < 1.3
    assert zoo.check(trace, {"w": right * 1.2, "other": right}).verdict == "fail"


def test_only_a_multivariate_formula_claims_correlations():
    joint = stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])
    both = joint.rvs((4, 3000), random_state=0)
    pair = {"a": both[..., 0], "b": both[..., 1]}
    for subject, formula in [
        (pair, {"a": stats.norm(), "b": stats.norm()}),
        ({"w": both}, {"w": stats.norm()}),
        ({"w": both}, {"w": stats.norm([0, 0], 1)}),
        ({"w": both}, {"w": [stats.norm(), stats.norm()]}),
    ]:
        result = zoo.check(subject, formula, seed=0)
        assert "correlation" not in set(result.table.statistic)
        assert result.trial.agreement.excess < 1.3
    assert zoo.check(pair, {("a", "b"): joint}, seed=0).trial.agreement.excess < 1.3
    assert zoo.check(pair, {("a", "b"): stats.multivariate_normal([0, 0])}, seed=0).verdict == "fail"


def test_normal_inverse_gamma_has_its_marginals_but_is_not_their_product():
    rng, marginals = np.random.default_rng(0), {"variance": stats.invgamma(10, scale=10), "mu": stats.t(20)}
    variance = marginals["variance"].rvs((4, 3000), random_state=rng)
    draws = {"variance": variance, "mu": rng.normal(0, variance**0.5)}
    alone = zoo.check(draws, marginals, seed=0)
    assert alone.trial.agreement.excess < 1.5 and alone.scope == "marginals only"
    assert "Dependence was not tested" in alone.trial.agreement.caveats[0]
    apart = {name: family.rvs((4, 5000), random_state=rng) for name, family in marginals.items()}
    for product in {tuple(marginals): list(marginals.values())}, apart:
        result = zoo.check(draws, product, seed=0)
        assert (result.verdict, result.scope) == ("fail", "")
        assert "dependence in scale of variance, mu" in str(result)


def test_a_pass_says_which_dependence_it_did_not_test():
    assert "Dependence was not tested" in str(zoo.check({"w": PERFECT}, {"w": stats.norm()}, seed=0))
    formula = {"w": stats.multivariate_normal([0, 0]), "v": stats.norm()}
    found = zoo.check({"w": PERFECT, "v": PERFECT[..., 0]}, formula, seed=0).trial.agreement
    assert found.caveats == ("Dependence was tested only within (w).",)


def test_references_are_matched_by_label():
    means = pd.Series([0.0, 5.0], ["a", "b"])
    ours = xr.Dataset({"w": (("chain", "draw", "g"), PERFECT + means.to_numpy())}, {"g": means.index})
    backwards = means[::-1]
    for reference in [
        ours.sel(g=["b", "a"]),
        {"w": stats.norm(backwards, 1)},
        {"w": stats.norm(loc=xr.DataArray(backwards.rename_axis("g")))},
        {"w": backwards.map(stats.norm)},
        {"w": {"b": stats.norm(5), "a": stats.norm(0)}},
    ]:
        assert zoo.check(ours, reference, seed=0).verdict == "pass"
    for reference in ours.assign_coords(g=["a", "c"]), {"w": stats.norm(means.set_axis(["c", "b"]))}:
        with pytest.raises(ValueError, match="cannot be matched by label along g: it has 'c'"):
            zoo.check(ours, reference)
    # The draws have no labels here, but the parameters must still be paired with each other.
    sds = pd.Series([2.0, 1.0], ["b", "a"])
    bare = {"w": PERFECT * [1, 2] + [0, 5]}
    assert zoo.check(bare, {"w": stats.norm(means, sds)}, seed=0).verdict == "pass"


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (stats.poisson(3), stats.poisson(3.3)),
        (stats.bernoulli(0.5), stats.bernoulli(0.56)),
        (stats.dirichlet([2, 3, 4]), stats.dirichlet([3, 3, 4])),
        (stats.wishart(5, np.eye(2)), stats.wishart(6, np.eye(2))),
        (stats.multivariate_t([0, 0], df=1.5), stats.multivariate_t([0, 0.2], df=1.5)),
        (stats.invgamma(1.5), stats.invgamma(1.7)),
    ],
    ids=["poisson", "bernoulli", "dirichlet", "wishart", "multivariate t", "inverse gamma"],
)
def test_other_families(right, wrong):
    values = right.rvs(size=16_000, random_state=0)
    draws = {"v": values.reshape(4, 4000, *values.shape[1:])}
    found = zoo.check(draws, {"v": right}, seed=0).trial.agreement
    assert found.excess < 1.3 and found.shortfall < 1
    assert zoo.check(draws, {"v": wrong}, seed=0).verdict == "fail"


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ({"v": stats.norm()}, "no variable 'v'"),
        ({"w": stats.multivariate_normal([0, 0])}, r"shape \(3,\)"),
        ({"w": 3.0}, "frozen scipy.stats"),
        ({"w": stats.gamma}, "frozen scipy.stats"),
        ({"w": stats.norm(0, -1)}, "cannot draw"),
        ({}, "must be a trace"),
        (stats.norm(), "must be a trace"),
        ({"v": np.zeros((4, 100))}, "none is among"),
        ("missing.nc", "cannot read"),
    ],
)
def test_a_bad_reference_is_refused_by_name(trace, formula, message):
    with pytest.raises(ValueError, match=message):
        zoo.check(trace, formula)


def test_the_page_says_what_is_off(trace, tmp_path):
    page = zoo.check(trace, weights(alpha=5), seed=0).report(tmp_path / "check.html").read_text()
    assert "fail" in page and "The mean of w[1] is" in page
