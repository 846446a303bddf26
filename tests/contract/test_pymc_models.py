"""Each method's `build` is a plain PyMC model, and PyMC's own tools agree with the fit."""

import functools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from zoo.models.core.method import ENGINES

import zoo
from zoo.models import GP, SE, FullBayes, Gamma, KernelRidge, Lasso, Polynomial, as_method, methods

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": 50 + 10 * rng.random(25), "b": rng.normal(size=25)})
X, Y = TABLE.to_numpy(), 20 + np.sin(TABLE.a.to_numpy() / 2) + 0.5 * TABLE.b.to_numpy() + 0.3 * rng.normal(size=25)
NEW = np.array([[52.0, 0.3], [57.0, -1.0], [61.0, 2.0]])
FAST = {"mode": "FAST_COMPILE"}
QUIET = {"progressbar": False, "compile_kwargs": FAST}

ZOO = [name for name, cls in methods().items() if cls.in_zoo]
LINEAR = ["ols", "ridge", "lasso", "bayes-linear", "full-bayes", "horseshoe", "robust"]
LINEAR += map(repr, [FullBayes(basis=Polynomial(3)), Lasso(basis=Polynomial(2))])
LATENT = ["kernel-ridge", repr(GP(SE((3, 4), 1), 0.3)), repr(KernelRidge(mean=Polynomial(1)))]
MARGINAL = ["gp", repr(GP(SE((Gamma(3, 1), 4)), mean=Polynomial(1)))]
POINTWISE = ["glm", *LINEAR, *LATENT, "neural-net", "nadaraya-watson"]

BOOK = {
    "glm": {"w", "intercept", "sigma"},
    "ols": {"w", "intercept", "sigma"},
    "ridge": {"w", "intercept", "sigma"},
    "lasso": {"w", "intercept", "sigma", "rate"},
    "bayes-linear": {"w", "intercept"},
    "full-bayes": {"w", "intercept", "alpha", "beta"},
    "horseshoe": {"w", "intercept", "sigma", "tau", "slab", "local"},
    "robust": {"w", "intercept", "sigma", "nu"},
    "kernel-ridge": {"f", "intercept", "sigma"},
    "gp": {"lengthscale", "amplitude", "roughness", "sigma", "intercept"},
    "nadaraya-watson": {"stretch", "sigma"},
}

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@functools.cache
def fitted(text):
    return zoo.fit(text, zoo.Data(TABLE, Y), seed=1, draws=100, chains=2)


def assert_drawn_from(replicates, predicted):
    """Each draw's replicate, through that draw's own CDF, is uniform."""
    replicates = np.reshape(replicates, (-1, predicted.loc.shape[1]))
    assert stats.kstest(predicted.component_cdf(replicates).ravel(), "uniform").pvalue > 1e-6


@pytest.mark.parametrize("name", BOOK)
def test_the_free_variables_are_the_books(name):
    assert {variable.name for variable in fitted(name).model.build(X, Y).free_RVs} == BOOK[name]


def test_every_method_is_covered():
    assert set(ZOO) <= {*POINTWISE, *MARGINAL}


@pytest.mark.parametrize("text", POINTWISE + MARGINAL)
def test_idata_holds_every_free_variable_along_the_models_dims(text):
    fit = fitted(text)
    model, posterior = fit.model.build(TABLE, Y), fit.idata["posterior"]
    for variable in model.free_RVs:
        dims = model.named_vars_to_dims.get(variable.name, ())
        assert posterior[variable.name].dims[2 : 2 + len(dims)] == dims
        assert all(model.coords[dim] in (None, tuple(posterior[dim].values)) for dim in dims)
    raw = model["Phi"].get_value()[:, :2] if "Phi" in model else model["X"].get_value()
    assert np.array_equal(raw, X) and np.array_equal(model["t"].get_value(), Y)


@pytest.mark.parametrize("text", POINTWISE)
def test_pymc_gives_the_fits_log_likelihood(text):
    fit = fitted(text)
    found = pm.compute_log_likelihood(fit.idata, model=fit.model.build(X, Y), extend_inferencedata=False, **QUIET)
    np.testing.assert_allclose(found["y"], fit.idata["log_likelihood"]["y"], rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("text", POINTWISE)
def test_pymc_draws_from_the_fits_predictive(text):
    fit = fitted(text)
    found = pm.sample_posterior_predictive(fit.idata, model=fit.model.build(X, Y), random_seed=1, **QUIET)
    replicates = found["posterior_predictive"]["y"].values.reshape(200, -1)
    if text == "nadaraya-watson":  # its components take one value a row
        predicted = fit.posterior.likelihood(np.arange(25), fit.sample.flat)
        assert np.all(np.abs(replicates.mean(axis=0) - predicted.mean()) < 5 * predicted.std() / 200**0.5)
    else:
        assert_drawn_from(replicates, fit.posterior.likelihood(np.arange(25), fit.sample.flat))


@pytest.mark.parametrize("text", [*LINEAR, "neural-net"])
def test_set_data_predicts_new_rows(text):
    fit = fitted(text)
    model = fit.model.build(X, Y)
    pm.set_data({"Phi": fit.model.terms(NEW)} if text in LINEAR else {"X": NEW}, model=model)
    found = pm.sample_posterior_predictive(fit.idata, model=model, predictions=True, random_seed=1, **QUIET)
    assert_drawn_from(found["predictions"]["y"].values, fit.posterior.predictive(NEW, fit.sample.flat))


@pytest.mark.filterwarnings("ignore:The following trace variables")
@pytest.mark.parametrize("text", LATENT + MARGINAL)
def test_the_gps_conditional_predicts_new_rows(text):
    fit = fitted(text)
    with fit.model.build(X, Y) as model:
        assert isinstance(model.gp, pm.gp.Latent if text in LATENT else pm.gp.Marginal)
        model.gp.conditional("f_new", NEW, jitter=0.0)
        found = pm.sample_posterior_predictive(fit.idata, var_names=["f_new"], random_seed=1, **QUIET)
    predicted = fit.posterior.predictive(NEW, fit.sample.flat)
    z = (found["posterior_predictive"]["f_new"].values.reshape(200, -1) - predicted.loc) / predicted.f_scale
    assert all(stats.kstest(column, "norm").pvalue > 1e-6 for column in z.T)


@pytest.mark.parametrize("text", LINEAR)
def test_do_sets_the_weights(text):
    spec = fitted(text).model
    model, w = spec.build(X, Y), np.linspace(-1, 1, spec.terms.size)
    fixed = {name: 5.0 for name in ("sigma", "beta", "nu") if name in [x.name for x in model.free_RVs]}
    changed = pm.do(model, {"w": w, "intercept": 2.0, **fixed})
    y = pm.draw(changed["y"], 400, random_seed=1, **FAST)
    assert np.all(np.abs(y.mean(axis=0) - 2 - spec.terms(X) @ w) < 5.5 * y.std(axis=0) / 20)


@pytest.mark.parametrize("text", POINTWISE + MARGINAL)
def test_observe_leaves_the_joint_density_as_it_is(text):
    fit = fitted(text)
    model = fit.model.build(X, Y)
    draw = {variable.name: fit.sample.flat[variable.name][0] for variable in model.free_RVs}
    kept = next(reversed(draw))

    def log_density(model):
        plain = pm.model.transform.remove_value_transforms(model)
        logp = plain.compile_fn(plain.logp(), inputs=plain.value_vars, **FAST)
        return logp({variable.name: draw[variable.name] for variable in plain.free_RVs})

    observed = pm.observe(model, {name: value for name, value in draw.items() if name != kept})
    assert [variable.name for variable in observed.free_RVs] == [kept]
    # Where K is singular but for its jitter, the order of the sums moves the last few digits.
    assert log_density(observed) == pytest.approx(log_density(model), abs=1e-3 if text in LATENT else 1e-9)


@pytest.mark.parametrize(
    "text", ["glm", "full-bayes", "horseshoe", "robust", repr(FullBayes(basis=Polynomial(3))), "neural-net"]
)
def test_prior_functions_are_the_models(text):
    fit = fitted(text)
    model = fit.model.build(X, Y)
    y = model["y"].owner
    theirs = pm.draw(y.op.dist_params(y)[-2], 2000, random_seed=1, **FAST)
    ours = fit.prior_functions(X, 2000, seed=2)
    for contrast in (np.eye(25)[0], np.eye(25)[0] - np.eye(25)[7]):
        assert stats.ks_2samp(theirs @ contrast, ours @ contrast).pvalue > 1e-6


@pytest.mark.parametrize("name", ZOO)
def test_building_a_resolved_method_runs_no_engine(name, monkeypatch):
    resolved = fitted(name).model
    for cls in ENGINES:
        monkeypatch.setitem(ENGINES, cls, None)
    assert "y" in resolved.build(X, Y)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name == "ridge" else pytest.mark.slow) for name in ZOO]
)
def test_without_its_engine_a_resolved_method_fits_and_predicts(name, monkeypatch):
    fit = zoo.fit("NeuralNet(2)" if name == "neural-net" else name, zoo.Data(TABLE, Y), seed=1)
    for cls in list(ENGINES):
        monkeypatch.delitem(ENGINES, cls)
    plain = zoo.fit(fit.model, fit.data, seed=1, draws=300)
    assert (plain.sampler, plain.form) == ("nuts", "textbook")
    ours, theirs = fit.predict(NEW), plain.predict(NEW)
    # A prediction averages at least 100 draws, which leaves a tenth of f's sd in its mean.
    assert np.all(np.abs(ours["mean"] - theirs["mean"]) < 5 * np.sqrt(2) * ours.f_sd / 10)


def test_a_subclass_with_its_own_model_does_not_inherit_the_engine():
    class Positive(FullBayes):
        name = ""

        def build(self, X, y):
            with super().build(X, y) as model:
                pm.Potential("tilt", -1e4 * model["w"][1] ** 2)
            return model

    fit = zoo.fit(Positive(), zoo.Data(TABLE, Y), seed=1, draws=100, chains=1)
    assert fit.sampler == "nuts" and abs(fit.sample.flat["w"][:, 1]).max() < 0.1
    assert isinstance(as_method("full-bayes"), FullBayes)
