"""Models that `pm.sample` takes, though their graphs are more than tensors and arithmetic."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor import sparse as pts
from scipy import sparse, stats

import zoo
from zoo.inference.samplers.density import Density

VECTORS = np.random.default_rng(0).normal(size=(2, 500, 3))


def test_a_model_with_named_axes():
    import pymc.dims as pmd

    with pm.Model(coords={"g": list("abc"), "h": [1, 2]}) as model:
        x, s = pmd.Normal("x", dims="g"), pmd.Gamma("s", 9, 3, dims=("h", "g"))
        pmd.Deterministic("product", (x * s).transpose("g", "h"))
        pmd.Normal("y", x, 1, observed=pmd.Data("t", np.array([2.0, 0, -2]), dims="g"))
    result = zoo.check(model, {"x": stats.norm([1, 0, -1], 0.5**0.5), "s": stats.gamma(9, scale=1 / 3)}, seed=1)
    assert result.verdict == "pass" and "s[2, c]" in set(result.table.quantity)
    draws = result.trial.sample.draws
    np.testing.assert_allclose(draws["product"], draws["x"][..., None] * draws["s"].swapaxes(2, 3))
    assert zoo.check(draws, model).trial.agreement.excess < 1.5


def test_a_sparse_shared_variable():
    A, y = np.array([[2.0, 0, 1], [0, 3, 0]]), np.array([1.0, -1])
    with pm.Model() as model:
        f = pts.structured_dot(pytensor.shared(sparse.csr_matrix(A)), pm.Normal("x", shape=3)[:, None])[:, 0]
        pm.Normal("y", pm.Deterministic("f", f), 1, observed=y)
    density, x = Density(model, 0), VECTORS[0, 0]
    np.testing.assert_allclose(density.function("gradient")(x)[1], A.T @ (y - A @ x) - x)
    np.testing.assert_allclose(density.variables(VECTORS)["f"], VECTORS @ A.T)


def test_a_random_deterministic_is_drawn_afresh_and_repeats_with_the_seed():
    with pm.Model() as model:
        pm.Deterministic("noisy", pm.Normal("x", shape=3) + pm.Normal.dist(0, 2.2, shape=3))
    first, again, other = (Density(model, seed).variables(VECTORS)["noisy"] for seed in (1, 1, 2))
    assert (first - VECTORS).std(axis=1) == pytest.approx(2.2, rel=5 / np.sqrt(2 * 500))
    assert (first == again).all() and (first != other).all()


@pytest.mark.parametrize(
    ("symbolic", "numeric"),
    [
        (lambda x: x[x > 0].sum(), lambda x: x.clip(0).sum(axis=2)),
        (lambda x: pt.nonzero(x > 0)[0].size, lambda x: (x > 0).sum(axis=2)),
        (lambda x: pt.set_subtensor(x[x < 0], 0), lambda x: x.clip(0)),
        (lambda x: pytensor.ifelse(x[0] > 0, x[1], x[2]), lambda x: np.where(x[..., 0] > 0, x[..., 1], x[..., 2])),
    ],
    ids=["mask", "nonzero", "masked assignment", "branch"],
)
def test_a_deterministic_whose_steps_depend_on_the_values(symbolic, numeric):
    with pm.Model() as model:
        pm.Deterministic("d", symbolic(pm.Normal("x", shape=3)))
    # In the second, a selection of one follows a selection of two, and could be broadcast without an error.
    for vectors in VECTORS[:, :20], np.array([[[1.0, 2, -1], [3, -1, -1]]]):
        np.testing.assert_allclose(Density(model, 0).variables(vectors)["d"], numeric(vectors))


def test_smc_starts_from_the_prior_whatever_the_initval():
    with pm.Model() as model:
        pm.Poisson("counts", pm.Gamma("rate", 3, 1, initval=5.0), observed=[2, 4])
    assert zoo.check(model, {"rate": stats.gamma(9, scale=1 / 3)}, sampler="smc", seed=1, draws=1000).verdict == "pass"


def test_long_sums_small_products_and_division_by_data_keep_their_values():
    rng = np.random.default_rng(0)
    A, y, sd = rng.normal(size=(2, 3)), rng.normal(size=1003), rng.uniform(0.5, 2, 1003)
    with pm.Model() as model:
        f = A @ pm.Normal("x", shape=3)
        pm.Normal("y", f[0] * f[1], sd, observed=y)
    x = VECTORS[0, 0]
    f = A @ x
    value, slope = Density(model, 0).function("gradient")(x)
    assert value == pytest.approx(stats.norm.logpdf(x).sum() + stats.norm(f.prod(), sd).logpdf(y).sum(), rel=1e-12)
    np.testing.assert_allclose(slope, ((y - f.prod()) / sd**2).sum() * f[::-1] @ A - x, rtol=1e-10)
