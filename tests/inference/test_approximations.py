"""Optimisers reach the best of their family, or say that they have not."""

import numpy as np
import pymc as pm
import pytest

from zoo import Sampler
from zoo.diagnostics.convergence import convergence
from zoo.inference import samplers

MEAN, SD = np.array([3e4, -0.002, 5.0]), np.array([2.0, 1e-4, 300.0])  # far from the start, and in unlike units


@pytest.fixture(scope="module")
def gaussian():
    with pm.Model() as model:
        z = (pm.Flat("x", shape=3) - pm.Data("mean", MEAN)) / pm.Data("sd", SD)
        pm.Potential("density", -z @ pm.Data("precision", np.eye(3)) @ z / 2)

    def with_correlation(rho, mean=MEAN, sd=SD):
        correlation = rho + (1 - rho) * np.eye(3)
        pm.set_data({"precision": np.linalg.inv(correlation), "mean": mean, "sd": sd}, model=model)
        return model, correlation

    return with_correlation


@pytest.mark.parametrize(("name", "rho"), [("advi", 0), ("fullrank-advi", 0), ("fullrank-advi", 0.99)])
def test_advi_is_exact_on_a_posterior_of_its_family(gaussian, name, rho):
    model, correlation = gaussian(rho)
    sample = samplers.sample(model, Sampler(name, steps=4000), seed=1, chains=4, draws=50_000)
    z = np.linalg.solve(np.linalg.cholesky(correlation), ((sample.flat["x"] - MEAN) / SD).T)
    assert sample.converged
    np.testing.assert_allclose(z.mean(axis=1), 0, atol=5 / np.sqrt(200_000))
    np.testing.assert_allclose(np.cov(z), np.eye(3), atol=5 * np.sqrt(2 / 200_000))


def test_mean_field_converges_to_the_conditional_sds_and_says_that_it_is_wrong(gaussian):
    """Bishop (2006), section 10.1.2. The optimiser's error is about 1/√steps."""
    model, correlation = gaussian(0.9)
    sample = samplers.sample(model, "advi", seed=1, chains=4, draws=1000)
    assert sample.converged and sample.notes[-1].verdict != "pass"
    conditional = SD / np.sqrt(np.diag(np.linalg.inv(correlation)))
    np.testing.assert_allclose(sample.flat["x"].std(axis=0), conditional, rtol=5 * np.sqrt(1 / 8000 + 1 / 10_000))


@pytest.mark.parametrize(
    "sampler", ["advi(steps=10)", "advi(learning_rate=1e-5)", "fullrank-advi(steps=50)", "pathfinder(maxiter=2)"]
)
def test_an_optimiser_that_was_cut_short_says_so(gaussian, sampler):
    pytest.importorskip(samplers.SAMPLERS[Sampler.from_text(sampler).name].library)
    sample = samplers.sample(gaussian(0.9, np.ones(3), np.arange(1.0, 4))[0], sampler, seed=1, chains=1, draws=100)
    assert not sample.converged
    assert [note.verdict for note in sample.notes if "has not converged" in note.text] == ["inconclusive"]


@pytest.mark.parametrize("name", ["advi", "pathfinder"])
def test_effort_grows_with_the_draws(gaussian, name):
    pytest.importorskip(samplers.SAMPLERS[name].library)
    model, _ = gaussian(0, np.ones(3), np.ones(3))
    short, long = (samplers.sample(model, name, seed=1, chains=1, draws=draws) for draws in (100, 3000))
    assert long.gradients > 2 * short.gradients


@pytest.mark.parametrize("name", ["pathfinder", pytest.param("blackjax-mclmc", marks=pytest.mark.slow)])
def test_a_round_gaussian_is_found(gaussian, name):
    pytest.importorskip(samplers.SAMPLERS[name].library)
    mean, sd = np.array([3.0, -2, 5]), np.full(3, 0.5)
    z = (samplers.sample(gaussian(0, mean, sd)[0], name, seed=1, chains=4, draws=1000).draws["x"] - mean) / sd
    errors = np.append(z.mean(axis=(0, 1)), (z**2).mean(axis=(0, 1)) - 1)
    assert np.all(abs(errors) < 5 * convergence({"mean": z, "variance": z**2}, {}).mcse_mean)
