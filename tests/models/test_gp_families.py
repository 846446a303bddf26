"""The GP's families against Stan's draws, against quadrature, and against NUTS on the model."""

import json

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

import zoo
from zoo.models import GP, SE, Gamma, HalfNormal, Normal

FAMILIES = ["student", "bernoulli", "binomial", "poisson", "negative-binomial", "gamma", "beta"]


def table(family, rows, inputs=1):
    """Inputs, targets, the rows' extras, and the true mean of y at rows with none."""
    rng = np.random.default_rng(rows)
    X = rng.random((rows, inputs))
    f, offset = 1.5 * np.sin(5 * X[:, 0]) + X[:, -1], rng.normal(0, 0.3, rows)
    eta, p = f + offset, special.expit(f + offset)
    y = {
        "student": eta + 0.3 * rng.standard_t(4, rows),
        "bernoulli": rng.binomial(1, p),
        "binomial": rng.binomial(8, p),
        "poisson": rng.poisson(np.exp(eta)),
        "negative-binomial": rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
        "gamma": rng.gamma(4, np.exp(eta) / 4),
        "beta": rng.beta(20 * p, 20 * (1 - p)).clip(1e-9, 1 - 1e-9),
    }[family]
    mean = f if family == "student" else special.expit(f) if family[0] == "b" else np.exp(f)
    return (
        X,
        y.astype(float),
        {"offset": offset} | ({"trials": np.full(rows, 8.0)} if family == "binomial" else {}),
        mean,
    )


def data(family, rows, inputs=1):
    X, y, extras, _ = table(family, rows, inputs)
    return zoo.Data(X, y, trials=extras.get("trials"))


def test_a_yes_no_target_is_bernoulli():
    fit = zoo.fit(GP(SE(0.3, 1.5)), data("bernoulli", 60), seed=1, draws=200)
    predicted = fit.predict(np.linspace(-1, 2, 30))
    assert (fit.model.family, fit.diagnosis.verdict) == ("bernoulli", "pass")
    assert ((predicted.mean_lower > 0) & (predicted.mean_lower < predicted["mean"]) & (predicted.mean_upper < 1)).all()
    assert np.isfinite(fit.held_out.table.elpd).all()


def test_a_level_alone_has_the_posterior_of_quadrature():
    """At a vast lengthscale f is one number, whose posterior, and that without each row, are integrals on a line."""
    X, y, extras, _ = table("poisson", 40)
    extras["weights"] = np.resize([1.0, 2.0], 40)
    posterior = GP(SE(1e4, 0.7), mean=0.2, family="poisson").condition(X, y, **extras)
    f = np.linspace(-3, 4, 2001)
    terms = extras["weights"] * stats.poisson(np.exp(f[:, None] + extras["offset"])).logpmf(y)
    log_mass = stats.norm(0.2, 0.7).logpdf(f) + terms.sum(axis=1)
    mass, draws = special.softmax(log_mass), {"f_middle": np.zeros(1)}
    mean, sd = (x[0, 0] for x in posterior.latent(X[:1], draws))
    exact_sd = np.sqrt(mass @ (f - mass @ f) ** 2)
    assert (mean - mass @ f) / exact_sd == pytest.approx(0, abs=0.05)
    assert sd == pytest.approx(exact_sd, rel=0.02)
    without = special.softmax(log_mass[:, None] - terms / extras["weights"], axis=0)  # one copy of each row
    expected = np.log((without * np.exp(terms / extras["weights"])).sum(axis=0))
    np.testing.assert_allclose(posterior.held_out(np.arange(40), draws).logpdf(y), expected, atol=0.02)


def test_what_a_family_cannot_have_is_refused():
    with pytest.raises(ValueError, match="no sigma"):
        zoo.fit(GP(sigma=1, family="poisson"), data("poisson", 40))
    with pytest.raises(ValueError, match="whole number"):
        zoo.fit(GP(family="poisson"), data("gamma", 40))
    with pytest.raises(ValueError, match="gaussian family"):
        zoo.fit(GP(family="poisson", solver="state-space"), data("poisson", 40))


def assert_mean(chains, expected, known_to):
    assert abs(chains.mean() - expected) < 4.5 * np.hypot(array_stats.mcse(chains), known_to)


@pytest.mark.slow
def test_posteriordbs_poisson_gp(shared):
    published = json.loads((shared / "posteriordb" / "families.json").read_text())
    published = published["posteriors"]["gp_pois_regr-gp_pois_regr"]
    model = GP(SE(Gamma(25, 4), HalfNormal(2)), mean=0, family="poisson")
    fit = zoo.fit(model, zoo.Data(published["data"]["x"], published["data"]["k"]), seed=1)
    draws = fit.sample.draws
    ours = {"rho": draws["lengthscale"], "alpha": draws["amplitude"]}
    ours |= {f"f[{n + 1}]": draws["f"][..., n] for n in range(11)}
    assert fit.diagnosis.verdict == "pass"
    for name, known in published["parameters"].items():
        assert_mean(ours[name], known["mean"], known["mcse_mean"])
        assert_mean((ours[name] - known["mean"]) ** 2, known["sd"] ** 2, 2 * known["sd"] * known["mcse_sd"])


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bernoulli", "negative-binomial", "student"])
def test_propagation_is_close_to_nuts_on_the_model(family):
    """Within the 0.1 nats a hyperparameter that a pass allows, which is a mean off by 0.45 sd."""
    model, rows = GP(SE(), mean=Normal(0, 2), family=family), data(family, 50)
    ours, exact = zoo.fit(model, rows, seed=1), zoo.fit(model, rows, seed=1, form="whitened", draws=500)
    # Fifty rows leave a shape so open that the sites cannot be held. The fit measures that, and hands over.
    assert ours.sampler == "propagation" or (family == "negative-binomial" and "So NUTS ran" in str(ours.diagnosis))
    for name in ours.sample.draws.keys() - {"intercept", "f", "f_rotated_"}:
        found, expected = (np.log(fit.sample.draws[name]) for fit in (ours, exact))
        assert abs(found.mean() - expected.mean()) < 0.45 * expected.std()
    found, expected = (fit.predict(np.linspace(0, 1, 9)) for fit in (ours, exact))
    assert np.all(np.abs(found["mean"] - expected["mean"]) < 0.25 * expected.f_sd)
    np.testing.assert_allclose(found.f_sd, expected.f_sd, rtol=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_recovers_the_truth_from_many_rows(family):
    X, y, extras, mean = table(family, 1500, inputs=2)
    posterior = GP(family=family).condition(X, y, **extras)
    sample = posterior.draw(np.random.default_rng(0), 4, 200, lambda done: None)
    assert {note.verdict for note in sample.notes} == {"pass"}
    found = posterior.predictive(X[:300], sample.flat)
    assert np.sqrt(np.mean(np.square((found.mean() - mean[:300]) / found.f_std()))) < 2


@pytest.mark.slow
def test_both_legs_of_validate():
    result = zoo.validate(GP(family="poisson"), data("poisson", 200), seed=1)
    assert result.verdict == "pass"
    assert "3 rows" in result.legs["model"].scope and "24 rows" in result.legs["engine"].scope
