import subprocess
import sys

import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import zoo
from zoo.diagnostics.convergence import convergence
from zoo.inference import samplers
from zoo.inference.samplers.approximations import peak, trust
from zoo.inference.samplers.density import Density

EXACT_IN_THE_LIMIT = ["nuts", "pymc-nuts", "metropolis", "slice", "demetropolis", "smc", "numpyro", "blackjax-nuts"]
RATE = stats.gamma(3 + 6, scale=1 / (1 + 2))  # a Gamma(3, 1) prior and Poisson counts 2 and 4
LOCATION = stats.norm([1.0, -2.0], np.sqrt(0.5))  # a N(0, 1) prior and one N(·, 1) observation each


@pytest.fixture(scope="module")
def model():
    with pm.Model() as conjugate:
        rate, location = pm.Gamma("rate", 3, 1), pm.Normal("location", shape=2)
        pm.Deterministic("double", 2 * rate)
        pm.Poisson("counts", rate, observed=[2, 4])
        pm.Normal("y", location, observed=[2.0, -4.0])
    return conjugate


@pytest.mark.parametrize("name", EXACT_IN_THE_LIMIT)
def test_each_sampler_finds_a_conjugate_posterior(model, name):
    pytest.importorskip(samplers.SAMPLERS[name].library)
    seen = []
    draws = 3000 if "metropolis" in name else 800
    sample = samplers.sample(model, name, seed=2**62, chains=2, draws=draws, progress=seen.append)
    assert (sample.sampler, seen[0], seen[-1], seen) == (name, 0, 1, sorted(seen))
    assert sample.draws["location"].shape == (2, draws, 2)
    np.testing.assert_allclose(sample.draws["double"], 2 * sample.draws["rate"])
    for variable, exact in {"rate": RATE, "location": LOCATION}.items():
        z = (sample.draws[variable] - exact.mean()) / exact.std()
        table = convergence({"mean": z, "variance": z**2}, {})
        errors = np.append(z.mean(axis=(0, 1)), (z**2).mean(axis=(0, 1)) - 1)
        assert np.all(np.abs(errors) < 5 * table.mcse_mean)
        assert table.ess_bulk.min() > 100


@pytest.mark.parametrize("name", [name for name in samplers.SAMPLERS if name != "blackjax-mclmc"])
def test_a_seed_repeats_whatever_ran_before_and_a_run_can_be_stopped(model, name):
    pytest.importorskip(samplers.SAMPLERS[name].library)

    def stop(fraction):
        if fraction > 0 or name == "laplace":
            raise KeyboardInterrupt

    first = samplers.sample(model, name, seed=1, chains=1, draws=10).draws["rate"]
    with pytest.raises(KeyboardInterrupt):
        samplers.sample(model, name, seed=2, chains=1, draws=10, progress=stop)
    np.testing.assert_array_equal(samplers.sample(model, name, seed=1, chains=1, draws=10).draws["rate"], first)


def test_laplace_keeps_the_jacobian(model):
    """In u = log rate, Gamma(a, b) has its mode at log(a/b) and curvature a. Without the Jacobian, a − 1."""
    sample = samplers.sample(model, "laplace", seed=1, chains=4, draws=10_000)
    u = np.log(sample.flat["rate"])
    assert u.mean() == pytest.approx(np.log(9 / 3), abs=5 / 3 / 200)
    assert u.var() == pytest.approx(1 / 9, rel=5 * np.sqrt(2) / 200)
    assert sample.independent
    assert "Importance sampling" in sample.notes[0].text


@given(st.integers(0, 2**32), st.floats(-8, 8), st.floats(-8, 8))
def test_the_peak_of_a_gaussian_is_found_in_any_units(seed, first, second):
    rng = np.random.default_rng(seed)
    scale = 10 ** np.array([first, second, 0])
    factor = np.linalg.cholesky(stats.wishart(6, np.eye(3)).rvs(random_state=rng))
    mean = 100 * scale * rng.normal(size=3)

    def gradient(x):
        z = np.linalg.solve(factor, (x - mean) / scale)
        return -z @ z / 2, -np.linalg.solve(factor.T, z) / scale

    mode, root = peak(gradient, np.zeros(3), lambda fraction: None)
    root = root / scale[:, None]
    np.testing.assert_allclose((mode - mean) / scale, 0, atol=1e-2)
    np.testing.assert_allclose(root @ root.T, factor @ factor.T, atol=1e-4)


@pytest.mark.parametrize("gradient", [lambda x: (-np.abs(x).sum(), -np.sign(x)), lambda x: (0.0, 0 * x)])
def test_laplace_refuses_a_kink_and_a_plateau(gradient):
    with pytest.raises(ValueError, match="no smooth peak"):
        peak(gradient, np.array([0.3]), lambda fraction: None)


@pytest.mark.parametrize(
    ("mean", "sd", "verdict"), [(0, 1, "pass"), (0.02, 0.98, "pass"), (0.4, 1, "inconclusive"), (5, 1, "fail")]
)
def test_an_approximation_measures_its_own_error(mean, sd, verdict):
    x = np.random.default_rng(0).normal(size=(2000, 1))
    assert trust(x, (stats.norm(mean, sd).logpdf(x) - stats.norm.logpdf(x))[:, 0]).verdict == verdict


def test_a_model_that_was_sampled_before_is_sampled_as_it_now_stands():
    with pm.Model() as swapped:
        pm.Normal("x", pm.Data("centre", np.zeros(1)))
    for centre in ([0.0], [50.0], [7.0, 9.0]):
        pm.set_data({"centre": centre}, model=swapped)
        draws = samplers.sample(swapped, "laplace", seed=1, chains=1, draws=100).flat["x"]
        np.testing.assert_allclose(draws.mean(axis=0), centre, atol=0.5)
    with swapped:
        pm.Potential("tilt", 20 * swapped["x"].sum())
    draws = samplers.sample(swapped, "laplace", seed=1, chains=1, draws=100).flat["x"]
    np.testing.assert_allclose(draws.mean(axis=0), [27, 29], atol=0.5)


def test_models_that_differ_only_in_their_numbers_share_one_compiled_graph():
    def density(centre, y):
        with pm.Model() as model:
            t = pm.Data("t", y)
            pm.Normal("y", pm.Normal("mu", centre, 1.7), 0.3, observed=t, shape=t.shape)
        return Density(model, 0)

    first, second = density(0.1, [1.0, 2.0]), density(-4.2, [0.5, 0.7, 3.0])
    assert first.logp.graph is second.logp.graph
    expected = stats.norm(-4.2, 1.7).logpdf(0.6) + stats.norm(0.6, 0.3).logpdf([0.5, 0.7, 3.0]).sum()
    assert second.function("value")(np.array([0.6]))[0] == pytest.approx(expected)


def test_draws_are_mapped_back_to_the_vectors_that_made_them():
    with pm.Model() as model:
        low = pm.HalfNormal("low")
        pm.Uniform("between", low, low + 2, shape=2)
        pm.Dirichlet("shares", np.ones(3))
    density, vectors = Density(model, 0), np.random.default_rng(0).normal(size=(2, 7, 5))
    np.testing.assert_allclose(density.vectors(density.variables(vectors)), vectors)


@pytest.mark.parametrize("name", ["metropolis", "pymc-nuts"])
def test_a_discrete_latent_variable(name):
    """y = 1 is drawn from N(x + centre[k], 1) and x from N(0, 1), so y | k ~ N(centre[k], 2)."""
    centre, prior = np.array([-1.0, 0.5, 2.0]), np.array([0.5, 0.2, 0.3])
    with pm.Model() as mixture:
        k = pm.Categorical("k", prior)
        pm.Normal("y", pm.Normal("x") + pm.math.constant(centre)[k], observed=1.0)
    assert "discrete variable 'k'; use metropolis or pymc-nuts" in samplers.unsuited(mixture, "slice")
    k = samplers.sample(mixture, zoo.Sampler(name, tune=200), seed=1, chains=2, draws=800).draws["k"]
    chosen, exact = np.eye(3)[k], prior * stats.norm(centre, np.sqrt(2)).pdf(1)
    assert np.all(abs(chosen.mean(axis=(0, 1)) - exact / exact.sum()) < 5 * convergence({"k": chosen}, {}).mcse_mean)


def test_a_missing_library_is_named_by_its_extra(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymc_extras", None)
    assert "pathfinder" not in samplers.available() and "nuts" in samplers.available()
    with pytest.raises(ValueError, match=r"install bayes-zoo\[pathfinder\]"):
        samplers.sample(model, "pathfinder", seed=1, chains=1, draws=10)


def test_samplers_refuse_what_they_cannot_serve():
    with pm.Model() as flat:
        pm.Potential("nowhere", pm.math.log(-(pm.Flat("x") ** 2) - 1))
    for model, name, message in [
        (flat, "smc", "'x' is declared flat"),
        (flat, "slice", "not finite"),
        (flat, "slyce", "did you mean slice"),
        (pm.Model(), "advi", "no free variables"),
    ]:
        with np.errstate(invalid="ignore"), pytest.raises(ValueError, match=message):
            samplers.sample(model, name, seed=1, chains=1, draws=10)


def test_importing_the_samplers_loads_no_sampling_library():
    libraries = {"pymc", "pytensor", "nutpie", "jax", "blackjax", "pymc_extras", "arviz_stats"}
    code = f"import sys, zoo.inference.samplers; assert not {libraries} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("minor", "rescued"), [(1e-6, True), (0.5, False)])
def test_nuts_reruns_only_chains_on_a_mode_of_negligible_mass(minor, rescued):
    with pm.Model() as model:
        x, share = pm.Flat("x"), pm.Data("minor", minor)
        left, right = (pm.logp(pm.Normal.dist(centre, 0.03), x) for centre in (-0.7, 0.7))
        pm.Potential("modes", pm.math.logaddexp(pm.math.log(share) + left, pm.math.log(1 - share) + right))
    run = samplers.sample(model, "nuts", seed=1, chains=24, draws=100)
    assert any("negligible mass" in note.text for note in run.notes) == (run.draws["x"] > 0).all() == rescued
