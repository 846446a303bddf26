"""Bases, priors, mixtures, quadrature and PSIS, each against an independent route."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats
from zoo.models.core.arrays import gaussian_draws

import zoo
from zoo import models
from zoo.models import Fourier, FullBayes, Mixture, Polynomial, Quadrature, RadialBasis, Sigmoid, Spline

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 3), st.integers(1, 4), st.booleans())
def test_a_polynomial_of_shifted_inputs_expands_by_the_binomial_theorem(seed, inputs, degree, constant):
    rng, basis = np.random.default_rng(seed), Polynomial(degree, constant)
    X, shift, stretch = rng.normal(size=(5, inputs)), rng.normal(size=inputs), rng.normal(size=inputs)
    plain, moved = (np.column_stack([np.ones(5), basis(each)]) for each in (X, shift + stretch * X))
    np.testing.assert_allclose(
        plain @ basis.expansion(np.block([[1, shift], [0 * shift[:, None], np.diag(stretch)]])), moved, atol=1e-9
    )
    assert basis.size(inputs) == len(set(basis.terms(["a", "b", "c"][:inputs]))) == plain.shape[1] - 1


def test_bases_are_those_of_the_peers_and_the_book():
    from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

    X = np.random.default_rng(0).random((20, 2))
    np.testing.assert_allclose(Polynomial(3, constant=True)(X), PolynomialFeatures(3).fit_transform(X))
    x, far = np.linspace(0, 4, 9)[:, None], np.linspace(-2, 7, 30)[:, None]
    np.testing.assert_allclose(RadialBasis(3)(x), np.exp(-((x - [0, 2, 4]) ** 2) / (2 * 2**2)))
    np.testing.assert_allclose(Sigmoid(3)(x), 1 / (1 + np.exp([0, 2, 4] - x)))
    waves = np.hstack([wave(2 * np.pi * k * x / 3) for k in (1, 2) for wave in (np.sin, np.cos)])
    np.testing.assert_allclose(Fourier(2, period=3)(x), waves, atol=1e-14)
    # The knots outside the range differ, so it is the spans that must agree.
    theirs = SplineTransformer(n_knots=5, extrapolation="linear").fit(x).transform(far)
    ours = np.column_stack([np.ones(30), Spline(6, low=0, high=4)(far)])
    np.testing.assert_allclose(ours @ np.linalg.lstsq(ours, theirs)[0], theirs, atol=1e-10)


@pytest.mark.parametrize("basis", [Polynomial(4), RadialBasis(5), Sigmoid(5), Fourier(2), Spline(5)], ids=repr)
def test_predictions_follow_a_change_of_units_in_every_basis(basis):
    rng = np.random.default_rng(1)
    X, y, new = rng.integers(0, 1000, (40, 2)).astype(float), rng.normal(size=40), np.array([[5.0, 1200.0]])
    plain = zoo.fit(FullBayes(basis=basis), zoo.Data(X, y))
    moved = zoo.fit(FullBayes(basis=basis), zoo.Data(1e13 + 8 * X, 1e-8 * y))
    np.testing.assert_allclose(1e8 * moved.predict(1e13 + 8 * new), plain.predict(new), rtol=1e-5)
    terms = np.column_stack([np.ones(1), plain.model.basis(new)])
    np.testing.assert_allclose(terms @ plain.summary()["mean"][: terms.shape[1]], plain.predict(new)["mean"])


def test_a_huge_basis_is_refused_before_it_is_built():
    with pytest.raises(ValueError, match="limit of 5,000"):
        zoo.fit(FullBayes(basis=Polynomial(10)), zoo.Data(np.random.default_rng(0).random((5, 100)), np.arange(5.0)))


@pytest.mark.parametrize(
    ("prior", "peer"),
    [
        (models.Gamma(2.5, 4), stats.gamma(2.5, scale=1 / 4)),
        (models.InverseGamma(3, 2), stats.invgamma(3, scale=2)),
        (models.HalfNormal(2), stats.halfnorm(scale=2)),
        (models.HalfCauchy(2), stats.halfcauchy(scale=2)),
        (models.LogNormal(-1, 2), stats.lognorm(2, scale=np.exp(-1))),
        (models.Normal(-1, 2), stats.norm(-1, 2)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_priors_agree_with_scipy_and_pymc(prior, peer):
    import pymc as pm

    x = np.array([0.1, 1.0, 7.0])
    with pm.Model():
        logp = pm.logp(prior.variable("x"), x).eval(mode="FAST_COMPILE")
    np.testing.assert_allclose([prior.logpdf(x), logp], [peer.logpdf(x)] * 2, rtol=1e-7)
    np.testing.assert_allclose(prior.ppf(np.array([0.01, 0.6])), peer.ppf([0.01, 0.6]))


def test_a_prior_on_the_square_carries_its_jacobian():
    x, prior = np.array([0.1, 1.0, 3.0]), models.OnSquare(models.Gamma(1.5, 0.5))
    np.testing.assert_allclose([*prior.logpdf(x), prior.ppf(0.3)], [*stats.chi(3).logpdf(x), stats.chi(3).ppf(0.3)])


@given(seeds, st.sampled_from([None, 3.0]), st.floats(0.001, 0.999))
def test_a_mixtures_quantile_inverts_its_cdf(seed, df, q):
    rng = np.random.default_rng(seed)
    loc, scale, weight = 5 * rng.normal(size=(4, 3)), rng.lognormal(size=(4, 3)), rng.dirichlet(np.ones(4))[:, None]
    mixture = Mixture(loc, scale, df=df, weight=weight)
    each = stats.norm(loc, scale) if df is None else stats.t(df, loc, scale)
    y = mixture.ppf(q)
    np.testing.assert_allclose((weight * each.cdf(y)).sum(axis=0), q, atol=1e-7)
    np.testing.assert_allclose(mixture.logpdf(y), special.logsumexp(each.logpdf(y), axis=0, b=weight), atol=1e-9)
    np.testing.assert_allclose(mixture.std() ** 2, (weight * each.moment(2)).sum(axis=0) - mixture.mean() ** 2)


@given(seeds, st.sampled_from([1, 2, 700]))
def test_a_mixture_in_blocks_is_the_whole_mixture(seed, rows):
    rng = np.random.default_rng(seed)
    loc, scale, df = rng.normal(size=(200, rows)), rng.lognormal(size=rows), 3 + rng.random((200, 1))
    mixture = Mixture(loc, scale, df=df, weight=rng.dirichlet(np.ones(200), rows).T)
    y = rng.normal(size=rows)
    found = np.concatenate(mixture.in_blocks(lambda part, at: part.cdf(y[at])))
    np.testing.assert_allclose(found, (mixture.weight * stats.t(df, loc, scale).cdf(y)).sum(axis=0))


@pytest.mark.parametrize("df", [1, 2, 3, 40])
def test_the_noise_of_least_squares_has_scipys_distribution(df):
    from zoo.models.engines.linear.student import ScaledInverseChi

    ours, peer, x = ScaledInverseChi(df, 7.0), stats.gengamma(df / 2, -2, scale=3.5**0.5), np.array([0.4, 3.0])
    np.testing.assert_allclose([*ours.pdf(x), *ours.cdf(x), ours.ppf(0.2)], [*peer.pdf(x), *peer.cdf(x), peer.ppf(0.2)])
    for order, moment in (1, ours.mean()), (2, ours.std() ** 2 + ours.mean() ** 2):
        assert moment == (pytest.approx(peer.moment(order)) if df > order else np.inf)


def test_quadrature_finds_two_modes_and_a_box_that_was_too_small():
    def log_density(u):
        return np.logaddexp(stats.norm(0, 0.3).logpdf(u[:, 0]), np.log(3) + stats.norm(5, 1).logpdf(u[:, 0]))

    grid = Quadrature.over(log_density, [-1], [6])
    assert grid.log_integral == pytest.approx(np.log(4), abs=1e-9)
    assert integrate.quad(grid.marginal(0).pdf, 0, 1)[0] == pytest.approx(0.125 + 0.75 * special.ndtr(-5), abs=1e-7)
    share = (grid.draw(np.random.default_rng(0), 40_000) < 0).mean()
    assert abs(share - 0.125) < 5 * np.sqrt(0.125 * 0.875 / 40_000)
    with pytest.raises(ValueError, match="improper"):
        Quadrature.over(lambda u: np.minimum(u[:, 0], 0), [-1], [1])


def test_arviz_takes_the_tree_and_its_loo_agrees_with_the_closed_form(sine):
    import arviz as az

    fits = {degree: zoo.fit(FullBayes(basis=Polynomial(degree)), zoo.Data(*sine), seed=1) for degree in (0, 1)}
    tree = fits[1].idata
    assert list(az.summary(tree).index) == list(fits[1].summary().index)
    inverse = np.exp(-tree.log_likelihood["y"].values.reshape(4000, -1))
    error = np.sqrt(np.square(inverse.std(axis=0) / inverse.mean(axis=0)) / 4000)
    assert (abs(az.loo(tree, pointwise=True).elpd_i.values - fits[1].loo().elpd_i.values) < 6 * error).all()
    assert next(iter(az.compare({str(degree): fit.loo() for degree, fit in fits.items()}).index)) == "1"


@pytest.mark.parametrize("rank", [0, 2, 6])
def test_gaussian_draws_have_a_covariance_of_any_rank(rank):
    rng = np.random.default_rng(rank)
    root = rng.normal(size=(6, rank)) * np.geomspace(0.1, 10, 6)[:, None]
    K, draws = root @ root.T, gaussian_draws(root @ root.T, 20_000, rng)
    error = np.sqrt((np.outer(K.diagonal(), K.diagonal()) + K**2) / len(draws))
    assert np.all(np.abs(draws.T @ draws / len(draws) - K) <= 5 * error)
