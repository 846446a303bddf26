"""`zoo.calibrate` on anyone's PyMC model."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import zoo
from zoo.inference.routes import Settings
from zoo.inference.samplers import density
from zoo.studies.calibrate.subjects import ModelSubject

Y = np.array([0.3, -0.2, 1.1])
pytestmark = pytest.mark.usefixtures("in_process")


def level(observed=lambda: pm.Data("t", Y)):
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Deterministic("double", 2 * mu)
        pm.Deterministic("constant", 0 * mu)
        pm.Normal("y", mu, 1, observed=observed())
    return model


def conjugate(width=1.0, rows=3):
    def sampler(model, draws, chains, seed):
        y = model["t"].get_value()[:rows]
        z = np.random.default_rng(seed).normal(size=(chains, draws))
        return {"mu": y.sum() / (1 + rows) + width * z / np.sqrt(1 + rows)}

    return sampler


def test_a_right_function_passes_and_the_users_model_keeps_its_data(tmp_path):
    model = level()
    result = zoo.calibrate(model, sampler=conjugate(), seed=1)
    assert (result.verdict, result.names) == ("pass", ("constant", "double", "log_likelihood", "mu"))
    assert np.array_equal(model["t"].get_value(), Y) and list(model.named_vars) == [
        "mu",
        "double",
        "constant",
        "t",
        "y",
    ]
    assert "mu given y" in result.report(tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("sampler", "words"), [(conjugate(width=0.5), "too narrow"), (conjugate(rows=0), "ignores some of the data")]
)
def test_a_wrong_function_fails_with_its_fault(sampler, words):
    result = zoo.calibrate(level(), sampler=sampler, seed=1)
    assert result.verdict == "fail"
    assert words in " ".join(result.summary())


def test_nuts_is_calibrated_on_constant_data_and_its_graphs_are_built_once(monkeypatch):
    built, build = [], density._Expressions.__init__
    monkeypatch.setattr(density._Expressions, "__init__", lambda self, model: built.append(model) or build(self, model))
    result = zoo.calibrate(level(lambda: Y), seed=1, simulations=100, chains=1)
    assert (result.verdict, result.route, len(built)) == ("pass", "nuts", 1)


def test_data_that_the_prior_reads_stay_as_they_were():
    with pm.Model() as model:
        t = pm.Data("t", Y)
        pm.Normal("y", pm.Normal("mu", t.mean()), 1, observed=t)
    subject = ModelSubject.of(model)
    subject.cases(Settings(1))({"y": Y + 5})
    assert np.array_equal(subject.model["t"].get_value(), Y) and np.array_equal(subject.observed["y"], Y + 5)


def test_what_depends_on_an_observed_variable_takes_its_simulated_values():
    with pm.Model() as model:
        n = pm.Poisson("n", pm.Gamma("rate", 3, 1), observed=3)
        pm.Deterministic("expected", n * pm.Beta("p", 2, 2))
        pm.Binomial("k", n, model["p"], observed=1)
    case = ModelSubject.of(model).cases(Settings(1))({"n": np.array(9), "k": np.array(8)})
    found = case.quantities({"rate": np.full(5, 2.0), "p": np.full(5, 0.5)})
    np.testing.assert_allclose(found["expected"], 4.5)
    np.testing.assert_allclose(found["log_likelihood"], stats.poisson.logpmf(9, 2) + stats.binom.logpmf(8, 9, 0.5))


def test_the_likelihood_of_censored_data_is_at_the_given_parameters():
    with pm.Model() as model:
        pm.Censored("y", pm.Normal.dist(pm.Normal("mu"), 1), lower=None, upper=1, observed=[0.0, 0.0])
    mu, case = np.array([0.0, 2.0]), ModelSubject.of(model).cases(Settings(1))({"y": np.array([0.5, 1.0])})
    expected = stats.norm.logpdf(0.5, mu) + stats.norm.logsf(1, mu)
    np.testing.assert_allclose(case.quantities({"mu": mu})["log_likelihood"], expected)


def test_an_ordered_prior_is_drawn_in_order():
    with pm.Model() as model:
        x = pm.Normal("x", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
        pm.Poisson("n", pm.math.exp(x), observed=[1, 2])
    truths, observed = ModelSubject.of(model).from_prior(1000, seed=1)
    assert stats.kstest(truths["x"][:, 1], lambda x: stats.norm.cdf(x) ** 2).pvalue > 1e-4  # the larger of two
    assert observed["n"].shape == (1000, 2)


@pytest.mark.parametrize(
    ("more", "options", "message"),
    [
        (lambda: pm.Flat("flat"), {}, "flat is improper"),
        (lambda: pm.Potential("extra", pm.math.constant(0.0)), {}, "Potential extra"),
        (lambda: pm.Poisson("n", 1), {"sampler": "nuts"}, "discrete variable"),
        (lambda: None, {"sampler": "exact"}, "such as nuts"),
        (lambda: None, {"draws": 0}, "draws must be"),
        (lambda: None, {"data": zoo.Data([1, 2], [3, 4])}, "holds its own"),
        (lambda: None, {"sampler": lambda model, draws, chains, seed: {}["mu"], "simulations": 2}, "KeyError"),
    ],
)
def test_what_cannot_be_calibrated_is_refused(more, options, message):
    with level() as model:
        more()
    with pytest.raises(ValueError, match=message):
        zoo.calibrate(model, **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["eight-schools-noncentred", "simplex", "change-point"])
def test_the_default_sampler_is_calibrated_on_varied_models(name):
    assert zoo.calibrate(zoo.problems[name], seed=1, simulations=100).verdict == "pass"
