import json
import sys

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import special
from sklearn import gaussian_process as sk

import zoo
from zoo.models import (
    GP,
    SE,
    Gamma,
    HalfNormal,
    LogNormal,
    Matern32,
    Matern52,
    OnSquare,
    Periodic,
    Polynomial,
    RationalQuadratic,
)

GRID = np.linspace(-0.2, 1.3, 9)[:, None]


def assert_mean(chains, expected, known_to=0.0):
    assert abs(chains.mean() - expected) < 4.5 * np.hypot(array_stats.mcse(chains), known_to)


def test_matches_scikit_learn(sine):
    kernel = 1.3**2 * sk.kernels.Matern(0.3, nu=2.5)
    peer = sk.GaussianProcessRegressor(kernel, alpha=0.2**2, optimizer=None).fit(*sine)
    fit = zoo.fit(GP(Matern52(0.3, 1.3), sigma=0.2, mean=0), zoo.Data(*sine), seed=0)
    np.testing.assert_allclose(fit.predict(GRID)[["mean", "f_sd"]].T, peer.predict(GRID, return_std=True), atol=1e-10)
    assert fit.log_evidence == pytest.approx(peer.log_marginal_likelihood_value_, abs=1e-10)
    assert (fit.sampler, fit.evidence.kind) == ("exact", "exact")


def test_mauna_loa_log_marginal_likelihood(shared):
    table = pd.read_csv(shared / "real" / "co2_monthly_1959_1997.csv")
    kernel = SE(41.8, 34.4) + SE(180, 3.27) * Periodic(1.44, period=1) + RationalQuadratic(0.957, 0.446, 17.7)
    model = GP(kernel + SE(0.138, 0.197), sigma=0.0336**0.5, mean=table.co2.mean())
    assert zoo.fit(model, zoo.Data(table.t, table.co2), draws=4).log_evidence == pytest.approx(-83.214, abs=0.005)


def test_posteriordb(shared):
    table = pd.read_csv(shared / "posteriordb" / "gp_regr.csv")
    published = json.loads((shared / "posteriordb" / "reference.json").read_text())
    published = published.get("posteriors", published)["gp_pois_regr-gp_regr"]["parameters"]
    model = GP(SE(Gamma(25, 4), HalfNormal(2)), sigma=OnSquare(HalfNormal(1)), mean=0)
    draws = zoo.fit(model, zoo.Data(table.x, table.y), seed=1).sample.draws
    for name, chains in {
        "rho": draws["lengthscale"],
        "alpha": draws["amplitude"],
        "sigma": draws["sigma"] ** 2,
    }.items():
        known = published[name]
        assert_mean(chains, known["mean"], known["mcse_mean"])
        assert_mean((chains - known["mean"]) ** 2, known["sd"] ** 2, 2 * known["sd"] * known["mcse_sd"])


@pytest.fixture(scope="module")
def two_modes():
    """Twenty points that are either a quick wave or noise, and their posterior by brute force on a grid."""
    x = np.linspace(0, 1, 20)
    y = np.sin(8 * np.pi * x) + 0.42 * np.random.default_rng(3).normal(size=20)
    model = GP(SE(LogNormal(-1, 1), 0.8), sigma=LogNormal(-1, 1), mean=0)
    u, v = np.meshgrid(np.linspace(-7, 5, 121), np.linspace(-7, 2, 91), indexing="ij")
    C = 0.64 * np.exp(-((x - x[:, None]) ** 2) / (2 * np.exp(2 * u)[..., None, None]))
    C += np.exp(2 * v)[..., None, None] * np.eye(20)
    log_joint = -(np.linalg.slogdet(C)[1] + np.linalg.solve(C, y) @ y + (u + 1) ** 2 + (v + 1) ** 2) / 2
    log_evidence = special.logsumexp(log_joint) + np.log(0.1 * 0.1) - 11 * np.log(2 * np.pi)
    return model, zoo.Data(x, y), u, special.softmax(log_joint), log_evidence


def test_both_modes_are_found_and_weighed(two_modes):
    model, data, u, mass, log_evidence = two_modes
    fit, short = zoo.fit(model, data, seed=1), mass[u < -1.95].sum()
    assert 0.1 < short < 0.9
    assert len(fit.posterior.modes) == 2
    assert (fit.sampler, fit.diagnosis.verdict) == ("independence", "pass")
    assert_mean(1.0 * (np.log(fit.sample.draws["lengthscale"]) < -1.95), short)
    ratios = np.exp(fit.sample.stats["log_weight"] - log_evidence)
    assert np.exp(fit.log_evidence - log_evidence) == pytest.approx(ratios.mean())
    assert ratios.mean() == pytest.approx(1, abs=0.05)


def test_the_referee_is_the_same_integral(two_modes):
    model, data, u, mass, _ = two_modes
    referee = model.condition(data.X, data.y).referee()
    assert referee.marginals["lengthscale"].mean() == pytest.approx((mass * np.exp(u)).sum(), rel=1e-3)
    drawn = referee.draw(np.random.default_rng(0), 20_000)
    assert set(drawn) - {"f"} <= set(referee.model.named_vars)
    assert_mean(np.log(drawn["lengthscale"]).reshape(4, -1), (mass * u).sum())
    for k, (mean, sd) in enumerate(zip(referee.marginals["f"].mean(), referee.marginals["f"].std(), strict=True)):
        assert_mean((drawn["f"][:, k].reshape(4, -1) - mean) ** 2, sd**2)


@pytest.mark.slow
def test_nuts_takes_over_from_a_proposal_that_fails(sine, monkeypatch):
    model, data = GP(SE(amplitude=1)), zoo.Data(*sine)
    exact = model.condition(*sine).referee().marginals["lengthscale"]
    proposal = sys.modules["zoo.models.engines.gp.proposal"]

    def astray(modes):
        return proposal.Proposal([proposal.Component(modes[0].centre + 3, modes[0].root / 2, 1.0)])

    monkeypatch.setattr(proposal.Proposal, "around", astray)
    monkeypatch.setattr(proposal.Proposal, "refitted", lambda self, *_: self)
    fit = zoo.fit(model, data, seed=1, draws=300, chains=2)
    assert fit.sampler == "nuts"
    assert "failed its own check" in str(fit.diagnosis)
    assert_mean(fit.sample.draws["lengthscale"], exact.mean())
    assert np.isfinite(fit.log_evidence)


def test_random_walk_steps_reach_what_the_proposal_misses(sine, monkeypatch):
    model = GP(SE(amplitude=1))
    exact, proposal = model.condition(*sine).referee().marginals, sys.modules["zoo.models.engines.gp.proposal"]

    def narrow(modes):
        return proposal.Proposal(
            [proposal.Component(modes[0].centre + modes[0].root[:, 0] / 2, modes[0].root / 3, 1.0)]
        )

    monkeypatch.setattr(proposal.Proposal, "around", narrow)
    monkeypatch.setattr(proposal.Proposal, "refitted", lambda self, *_: self)
    monkeypatch.setattr("zoo.models.engines.gp.sampler.MOST_PARETO_K", -np.inf)
    monkeypatch.setattr("zoo.models.engines.gp.sampler.EVEN", 1)
    fit = zoo.fit(model, zoo.Data(*sine), seed=1, draws=1500)
    assert "random-walk steps" in str(fit.diagnosis)
    for name in "lengthscale", "sigma":
        assert_mean(fit.sample.draws[name], exact[name].mean())
        assert_mean((fit.sample.draws[name] - exact[name].mean()) ** 2, exact[name].std() ** 2)


def test_leave_one_out_matches_refits(sine):
    X, y = sine
    fit = zoo.fit(GP(SE()), zoo.Data(X, y), seed=1)
    row = int(fit.held_out.table.elpd.argmin())
    refit = zoo.fit(fit.model, zoo.Data(np.delete(X, row, 0), np.delete(y, row)), seed=2)
    densities = np.exp(refit.posterior.predictive(X[[row]], refit.sample.flat).component_logpdf(y[[row]]))
    # The importance-sampling estimate rests on fewer draws, with uneven weights.
    assert_mean(densities.reshape(4, -1), np.exp(fit.held_out.table.elpd.iloc[row]), 2 * densities.std() / 1000**0.5)


def test_draws_do_not_depend_on_the_number_of_cores(monkeypatch):
    rng = np.random.default_rng(0)
    data, found = zoo.Data(rng.random(150), rng.normal(size=150)), []
    for cores in (1, 3):
        for module in ("zoo.models.core.threads", "zoo.models.engines.gp.parallel"):
            monkeypatch.setattr(sys.modules[module], "cores", lambda cores=cores: cores)
        monkeypatch.setattr("zoo.models.engines.gp.parallel.WORTH_A_THREAD", 1e-6)
        found.append(zoo.fit(GP(SE(0.1)), data, seed=5, draws=20).sample.draws["sigma"])
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize(
    ("kernel", "solver"), [(SE(), "dense"), (Matern32(), "state-space"), (SE(), "low-rank"), (SE(3e8, 1), "dense")]
)
def test_noise_free_duplicated_timestamps_on_a_dense_grid(kernel, solver):
    x = 1.7e12 + 1e7 * np.repeat(np.arange(40.0), 2)
    grid = np.linspace(x[0], x[-1], 400)
    model = GP(kernel, sigma=0 if kernel.amplitude else None, solver=solver)
    fit = zoo.fit(model, zoo.Data(x, np.sin((x - x[0]) / 2e8)), seed=1, draws=50)
    predicted = fit.predict(grid)
    np.testing.assert_allclose(predicted["mean"], np.sin((grid - x[0]) / 2e8), atol=2e-3)
    assert (predicted.f_sd >= 0).all()
    assert (predicted.sd < 0.01).all()
    np.testing.assert_allclose(fit.functions(grid, 3) - predicted["mean"].to_numpy(), 0, atol=0.02)


def test_prior_functions_have_the_kernel_as_covariance():
    kernel, size = SE(0.5, 2) + Periodic(1, 1, 0.3), 5000
    f = zoo.prior_functions(GP(kernel, 0.1, mean=3), GRID, size, seed=1) - 3
    np.testing.assert_allclose(f.T @ f / size, kernel(GRID), atol=4.5 * 5 * (2 / size) ** 0.5)


@pytest.mark.slow
@pytest.mark.parametrize("model", [GP(), GP(SE(0.2, 1), 0.2), GP(SE() + Periodic(period=1), mean=Polynomial(1))])
def test_nuts_on_the_textbook_model_agrees(sine, model):
    assert zoo.validate(model, zoo.Data(*sine), seed=1).verdict == "pass"


@pytest.mark.slow
def test_mauna_loa_forecast(shared):
    table = pd.read_csv(shared / "real" / "co2_monthly.csv")
    past, future = table[table.t < 1997], table[table.t >= 1997]
    fit = zoo.fit(GP(SE() + SE() * Periodic() + RationalQuadratic() + SE()), zoo.Data(past.t, past.co2), seed=1)
    predicted = fit.predict(future.t)
    assert fit.diagnosis.verdict == "pass"
    assert fit.estimate["k2_period"] == pytest.approx(1, abs=0.002)
    assert np.sqrt(np.mean((predicted["mean"] - future.co2) ** 2)) < 2
    assert len(fit.posterior.parts(fit.data.X[:5], fit.components)) == 4


@pytest.mark.slow
def test_births(births):
    data = zoo.Data(births, "births")
    fit = zoo.fit(GP(SE() + Periodic(period="1 year") + SE() * Periodic(period="7 days")), data, seed=1)
    assert fit.diagnosis.verdict == "pass"
    *_, weekly = fit.posterior.parts(data.X[-7:], fit.components).values()
    assert set(np.argsort(weekly.mean())[:2]) == {0, 6}  # 1988 ended on a Saturday


@pytest.mark.slow
def test_an_input_that_passes_for_noise_is_found(shared):
    """On the energy data, every general start ends in a mode that ignores x8 and has far more noise."""
    test = json.loads((shared / "uci" / "energy.splits.json").read_text())[0]
    table = pd.read_csv(shared / "uci" / "energy.csv").drop(index=test)
    found = zoo.estimate(GP(), zoo.Data(table.drop(columns="y"), table.y))
    assert found["lengthscale"][7] < 3 * np.ptp(table.x8)
    assert found["sigma"] < 0.35
