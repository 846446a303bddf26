import numpy as np
import pytest
from sklearn import kernel_ridge

import zoo
from zoo.models import SE, Gamma, KernelRidge, Linear, Polynomial, PolynomialKernel, Ridge

GRID = np.linspace(-0.2, 1.3, 9)[:, None]


@pytest.mark.parametrize(
    ("kernel", "settings"),
    [
        (SE(0.6), {"kernel": "rbf", "gamma": 1 / (2 * 0.6**2)}),
        (Linear(), {"kernel": "linear"}),
        (PolynomialKernel(3), {"kernel": "poly", "gamma": 1, "degree": 3}),
    ],
)
@pytest.mark.parametrize("penalty", [1e-4, 0.1, 10])
def test_matches_scikit_learn(sine, kernel, settings, penalty):
    peer = kernel_ridge.KernelRidge(alpha=penalty, **settings).fit(*sine)
    fit = zoo.fit(KernelRidge(kernel, penalty, mean=0), zoo.Data(*sine), seed=0, draws=4)
    np.testing.assert_allclose(fit.predict(GRID)["mean"], peer.predict(GRID), atol=1e-8)
    np.testing.assert_allclose(fit.posterior.point(GRID), peer.predict(GRID), atol=1e-8)
    np.testing.assert_allclose(fit.estimate["dual"], peer.dual_coef_, rtol=1e-7)


def test_dual_equals_primal_in_mean_spread_and_held_out_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(2, 1, (25, 3)), rng.normal(size=25)
    dual, primal = (zoo.fit(m, zoo.Data(X, y), seed=0, draws=4) for m in (KernelRidge(Linear(), 2.0), Ridge(2.0)))
    np.testing.assert_allclose(dual.predict(3 * X), primal.predict(3 * X), rtol=1e-7)
    np.testing.assert_allclose(dual.held_out.table.elpd, primal.held_out.table.elpd, rtol=1e-7)


@pytest.mark.parametrize("mean", [None, 0, Polynomial(1)])
def test_equivalent_kernel_weighs_the_targets(sine, mean):
    posterior = KernelRidge(SE(0.2), 0.1, mean).condition(*sine)
    weights = posterior.equivalent_kernel(GRID)
    np.testing.assert_allclose(weights @ sine[1], posterior.point(GRID), atol=1e-10)
    assert np.allclose(weights.sum(axis=1), 1) == (mean != 0)


def test_the_penalty_minimises_the_error_of_real_refits(sine):
    X, y = sine

    def error(model):
        fits = (model.condition(np.delete(X, n, 0), np.delete(y, n)) for n in range(len(y)))
        return sum((fit.point(X[[n]])[0] - y[n]) ** 2 for n, fit in enumerate(fits))

    assert KernelRidge().tuned == ("lengthscale", "penalty")
    assert KernelRidge(SE(0.2)).tuned == ("penalty",)
    best = KernelRidge().resolve(X, y)
    assert not best.tuned
    assert best.resolve(X, y) == best
    assert error(best) < min(error(KernelRidge(best.kernel, best.penalty * factor)) for factor in (0.9, 1.1))
    assert error(best) < min(error(KernelRidge(SE(best.kernel.lengthscale * f)).resolve(X, y)) for f in (0.3, 3))


def test_far_from_the_data_the_prior_variance_returns(sine):
    far = KernelRidge(SE(0.2), 0.04, sigma=0.2, mean=1).condition(*sine).predictive(np.array([[9.0]]), None)
    assert (far.mean()[0], far.f_std()[0]) == pytest.approx((1, 0.2 / 0.04**0.5))


def test_evidence_with_a_known_sigma_is_that_of_the_gp(sine):
    ridge, gp = "KernelRidge(SE(0.2), 0.25, mean=0, sigma=0.3)", "GP(SE(0.2, 0.6), 0.3, mean=0)"
    first, second = (zoo.fit(model, zoo.Data(*sine), draws=4).log_evidence for model in (ridge, gp))
    assert first == pytest.approx(second)


def test_priors_and_too_many_rows_are_refused():
    with pytest.raises(ValueError, match="GP takes priors"):
        KernelRidge(SE(Gamma(2, 1)))
    with pytest.raises(ValueError, match=r'limited to 10,000 rows.*solver="auto"'):
        KernelRidge(SE(1), 1, solver="dense").condition(np.zeros((10_001, 1)), np.zeros(10_001))


def test_weights_are_those_of_scikit_learn(sine):
    weights = np.linspace(0.2, 5, 30)
    peer = kernel_ridge.KernelRidge(alpha=0.1, kernel="rbf", gamma=2).fit(*sine, sample_weight=weights)
    fit = zoo.fit(KernelRidge(SE(0.5), 0.1, mean=0), zoo.Data(*sine, weights=weights), draws=4)
    np.testing.assert_allclose(fit.predict(GRID)["mean"], peer.predict(GRID), atol=1e-8)
    with pytest.raises(ValueError, match=r"cannot take se; use .*gp"):
        zoo.fit("kernel-ridge", zoo.Data(*sine, se=weights))


@pytest.mark.slow
@pytest.mark.parametrize("model", [KernelRidge(), KernelRidge(SE(0.2), 0.1, mean=0), KernelRidge(mean=Polynomial(1))])
def test_nuts_on_the_textbook_model_agrees(sine, model):
    assert zoo.validate(model, zoo.Data(*sine), seed=1).verdict == "pass"
