"""A claimed log evidence, on models whose evidence SciPy gives as a marginal distribution of the data."""

import json

import numpy as np
import pymc as pm
import pytest
from scipy import signal, special, stats

import zoo
from zoo.models import Sample
from zoo.studies.check.evidence import bridge
from zoo.studies.check.standards import standard
from zoo.studies.check.targets import model_axes
from zoo.studies.check.verdict import judge

SIZE = (4, 2500)
CLEAR = 1.5  # a right claim crosses its limit in 0.2% of runs, and this many times it hardly ever
COUNTS = np.array([3, 9, 5])
EXACT = stats.dirichlet_multinomial(np.ones(3), 17).logpmf(COUNTS) + stats.nbinom(2, 0.5).logpmf(4)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def model():
    """Both variables are transformed, so that a lost Jacobian would show."""
    with pm.Model() as conjugate:
        pm.Multinomial("picks", 17, pm.Dirichlet("p", np.ones(3)), observed=COUNTS)
        pm.Poisson("events", pm.Gamma("rate", 2, 1), observed=4)
    return conjugate


@pytest.fixture
def draws(rng):
    return {"p": rng.dirichlet(1 + COUNTS, SIZE), "rate": rng.gamma(6, 0.5, SIZE)}


def weighed(model, draws, claim):
    refer, labels = standard(None, model_axes(model), model, log_evidence=claim)
    return judge(Sample(draws, "given"), refer(np.random.default_rng(1)), labels)


@pytest.mark.slow
def test_a_model_is_sampled_and_its_evidence_estimated(model, tmp_path):
    result = zoo.check(model, log_evidence=EXACT, seed=1)
    assert (result.verdict, result.scope) == ("pass", "log evidence only")
    record = json.loads(result.to_json())
    assert record["log_evidence"]["claimed"] == EXACT and record["unseen"]["evidence"] < np.log(1.2)
    assert list(result.table.statistic) == ["log evidence"]
    assert "Bridge sampling puts" in result.report(tmp_path / "page.html").read_text()


@pytest.mark.parametrize(("factor", "side"), [(1.2, "too high"), (1 / 1.2, "too low")])
def test_a_factor_of_one_and_a_fifth_fails_beside_right_draws(model, draws, factor, side):
    result = zoo.check(draws, model, log_evidence=EXACT + np.log(factor), seed=0)
    assert result.verdict == "fail" and any("log evidence" in each and side in each for each in result.summary())
    assert abs(result.log_evidence["estimate"] - EXACT) < 5 * result.log_evidence["mcse"]
    assert "log(rate)" in set(result.table.quantity)
    assert json.loads(result.to_json())["log_evidence"]["claimed"] == EXACT + np.log(factor)


def test_a_right_evidence_does_not_excuse_a_wrong_formula(model, draws, rng):
    refer, labels = standard({"rate": stats.gamma(6, scale=0.6)}, model_axes(model), model, log_evidence=EXACT)
    trial = judge(Sample(draws, "given"), refer(rng), labels)
    assert trial.verdict == "fail" and abs(trial.agreement.evidence.z) < 5


def test_too_few_draws_to_see_the_factor_are_inconclusive(model, draws):
    trial = weighed(model, {name: x[:, :8] for name, x in draws.items()}, EXACT)
    assert trial.verdict == "inconclusive" and trial.agreement.unseen["evidence"] > np.log(1.2)


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_the_stated_error_is_the_scatter_among_runs(rng, correlation):
    """The posterior is N(0, 1) with Z = 1, and q is N(1, 1)."""
    runs, z = 150, []
    for _ in range(runs):
        noise = rng.normal(size=(4, 1000)) * np.append(1, np.full(999, np.sqrt(1 - correlation**2)))
        x = signal.lfilter([1], [1, -correlation], noise)
        found = bridge(0.5 - x, 0.5 - rng.normal(1, 1, 4000), independent=False)
        z.append(found.estimate / found.mcse)
    assert abs(np.mean(z)) < 4.5 / np.sqrt(runs) and abs(np.std(z) - 1) < 4.5 / np.sqrt(2 * runs)


def test_discrete_variables_are_summed_over_and_potentials_count(rng):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 4 * pm.Bernoulli("k", 0.3)), observed=2.5)
        pm.Potential("bonus", pm.math.constant(0.7))
        pm.VonMises("angle", 3, 1)
    joint = np.log([0.7, 0.3]) + stats.norm([0, 4], 2**0.5).logpdf(2.5)
    k = rng.choice(2, SIZE, p=special.softmax(joint))
    draws = {"k": k, "mu": rng.normal((4 * k + 2.5) / 2, 0.5**0.5), "angle": rng.vonmises(3, 1, SIZE)}
    trial = weighed(model, draws, special.logsumexp(joint) + 0.7)
    assert trial.agreement.excess < CLEAR and trial.agreement.shortfall < 1
    text = " ".join(trial.summary())
    assert "Potentials (bonus) count as likelihood" in text and "summed over the discrete variables (k)" in text


def test_draws_outside_the_support_give_no_estimate(model, draws):
    trial = weighed(model, draws | {"rate": -draws["rate"]}, EXACT)
    assert trial.verdict == "inconclusive" and "cannot be estimated" in trial.summary()[0]


def test_what_has_no_evidence_is_refused(model, draws):
    with pm.Model() as flat:
        pm.Normal("y", pm.Flat("mu"), observed=1.0)
    with pytest.raises(ValueError, match="the prior of mu is improper"):
        zoo.check(flat, log_evidence=0.0)
    with pytest.raises(ValueError, match="needs the model's density"):
        zoo.check(draws, {"rate": stats.gamma(6)}, log_evidence=EXACT)
    for claim in np.nan, -np.inf, "-3.2", [1, 2]:
        with pytest.raises(ValueError, match="log_evidence must be a finite number"):
            zoo.check(model, log_evidence=claim)
