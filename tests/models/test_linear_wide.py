"""Far more terms than rows, where the engine keeps only the directions that the data see, against dense algebra."""

import numpy as np
import pytest
from scipy import stats

from zoo.models import BayesianLinear, FullBayes, LeastSquares, Normal, Ridge

RNG = np.random.default_rng(8)
N, M = 12, 450
X, NEW = np.split(RNG.normal(0.3, RNG.uniform(0.5, 2, M), (N + 3, M)), [N])
Y, WEIGHTS = 1 + X[:, :3].sum(axis=1) + RNG.normal(size=N), RNG.gamma(2, 1, N)
TWINS = X[[0, *range(N - 1)]]


def close(actual, expected, tolerance=1e-8):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("X", [X, TWINS], ids=["distinct rows", "a repeated row"])
@pytest.mark.parametrize("alpha", [40.0, None])
def test_the_posterior_is_that_of_a_gaussian_process(X, alpha):
    posterior = BayesianLinear(alpha, 2.0, intercept=Normal(1, 2)).condition(X, Y, weights=WEIGHTS)
    sds = np.sqrt(np.cov(X.T, aweights=WEIGHTS, ddof=0).diagonal())
    prior = np.append(4, np.ones(M) / alpha if alpha else 1 / (posterior.model.alpha * sds**2))
    Phi, new = (np.column_stack([np.ones(len(x)), x]) for x in (X, NEW))
    C = Phi * prior @ Phi.T + np.diag(1 / (2 * WEIGHTS))
    gain = np.linalg.solve(C, Phi * prior).T
    mean, S = np.eye(M + 1)[0] + gain @ (Y - 1), np.diag(prior) - gain @ Phi * prior

    close(posterior.evidence(None).value, stats.multivariate_normal(np.ones(N), C).logpdf(Y))
    marginals, predicted = posterior.marginals(), posterior.predictive(NEW, None)
    close(np.append(marginals["intercept"].mean(), marginals["w"].mean()), mean)
    close(np.append(marginals["intercept"].std(), marginals["w"].std()), np.sqrt(S.diagonal()))
    close(predicted.f_std(), np.sqrt((new @ S @ new.T).diagonal()))
    left, inverse = posterior.held_out(np.arange(N), None), np.linalg.inv(C)
    close(left.mean(), Y - inverse @ (Y - 1) / inverse.diagonal())
    close(left.std(), inverse.diagonal() ** -0.5)

    draws, rows = posterior.draw_all(np.random.default_rng(1), 4000), np.vstack([Phi, new])
    f = np.column_stack([draws["intercept"], draws["w"]]) @ rows.T
    z = (f - rows @ mean) / np.sqrt((rows @ S @ rows.T).diagonal())
    assert np.abs(z.mean(axis=0)).max() < 5.5 / np.sqrt(4000)
    assert np.abs(z.std(axis=0) - 1).max() < 5.5 / np.sqrt(2 * 4000)


def test_a_fit_through_every_row_is_left_out_without_refits():
    posterior = BayesianLinear(40.0, 1e14, intercept=False).condition(X, Y)
    inverse = np.linalg.inv(X @ X.T / 40)
    close(posterior.held_out(np.arange(N), None).mean(), Y - inverse @ Y / inverse.diagonal())


def test_a_column_in_huge_units_keeps_its_digits():
    huge = X * np.append(1e9, np.ones(M - 1))
    w = BayesianLinear(40.0, 2.0, intercept=False).condition(huge, Y).marginals()["w"]
    # Beside such a column its prior is flat, which leaves generalised least squares.
    weights = np.linalg.solve(X[:, 1:] @ X[:, 1:].T / 40 + np.eye(N) / 2, X[:, 0])
    close(1e9 * w.mean()[0], weights @ Y / (weights @ X[:, 0]), 1e-6)
    close(1e9 * w.std()[0], (weights @ X[:, 0]) ** -0.5, 1e-6)


def test_ridge_and_least_squares():
    centred = X - X.mean(axis=0)
    close(
        Ridge(3.0).condition(X, Y).estimate()["w"], centred.T @ np.linalg.solve(centred @ centred.T + 3 * np.eye(N), Y)
    )
    exact = LeastSquares().condition(X, Y)
    close(exact.point(X), Y)
    assert np.count_nonzero(exact.estimate()["w"]) == N - 1


def test_many_weights_on_half_the_grid_have_the_marginals_of_the_whole(monkeypatch):
    posterior = FullBayes().condition(X, Y)
    monkeypatch.setattr("zoo.models.engines.linear.gaussian.MOST_CELLS", np.inf)
    whole = posterior.functional(posterior.coefficients[1:9], 0.0, 0.0)
    monkeypatch.setattr("zoo.models.engines.linear.gaussian.MOST_CELLS", 0)
    half = posterior.functional(posterior.coefficients[1:9], 0.0, 0.0)
    assert len(half.loc) < len(whole.loc) / 4
    close(half.cdf(whole.ppf(0.05)), 0.05, 1e-5)
