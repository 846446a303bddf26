"""The Gaussian linear methods on rows with weights, offsets and known errors, against statsmodels and dense algebra."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats

import zoo
from zoo.models import BayesianLinear, FullBayes, Gamma, LeastSquares, LogNormal, Normal, Observations, Ridge

RNG = np.random.default_rng(5)
N = 14
X = RNG.normal(size=(N, 2)) + np.array([1.0, -2.0])
WEIGHTS, OFFSET, SE = RNG.gamma(2, 3, N), RNG.normal(size=N), RNG.uniform(0.1, 0.6, N)
Y = 2 + X @ [1, -0.5] + OFFSET + RNG.normal(size=N) / np.sqrt(WEIGHTS)
PHI, ROWS = sm.add_constant(X), np.arange(N)
WEIGHTED, KNOWN = {"weights": WEIGHTS, "offset": OFFSET}, {"weights": WEIGHTS, "offset": OFFSET, "se": SE}
CASES = [
    (LeastSquares(), WEIGHTED),
    (LeastSquares(sigma=0), KNOWN),
    (Ridge(0.7, intercept=False), WEIGHTED),
    (Ridge(0.7, sigma=0.5), KNOWN),
    (BayesianLinear(2, 3), KNOWN),
    (FullBayes(), WEIGHTED),
    (FullBayes(sigma=0), KNOWN),
]


def close(actual, expected, tolerance=1e-8):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def log_evidence(alpha, noise_variance):
    """Under intercept ~ N(1, 2²)."""
    return stats.multivariate_normal(1 + OFFSET, 4 + X @ X.T / alpha + np.diag(noise_variance)).logpdf(Y)


def test_least_squares_is_statsmodels_wls():
    posterior, wls = LeastSquares().condition(X, Y, **WEIGHTED), sm.WLS(Y - OFFSET, PHI, WEIGHTS).fit()
    found = posterior.estimate()
    close([found["intercept"], *found["w"]], wls.params)
    close([found["intercept_se"], *found["w_se"]], wls.bse)
    theirs = wls.get_prediction(PHI, weights=WEIGHTS).conf_int(obs=True, alpha=0.1)
    close(posterior.predictive(X, None).given(**WEIGHTED).ppf(0.95), theirs[:, 1] + OFFSET)


def test_known_errors_alone_are_a_fixed_effect_meta_regression():
    posterior = LeastSquares(sigma=0).condition(X, Y, se=SE)
    wls = sm.WLS(Y, PHI, SE**-2).fit(cov_type="fixed scale")
    close(posterior.marginals()["w"].mean(), wls.params[1:])
    close(posterior.marginals()["w"].std(), wls.bse[1:])
    close(posterior.predictive(X, None).std(), wls.get_prediction(PHI).se_mean)


def test_the_evidence_is_the_density_of_the_targets():
    fixed = BayesianLinear(2, 3, intercept=Normal(1, 2)).condition(X, Y, **KNOWN)
    close(fixed.evidence(None).value, log_evidence(2, 1 / (3 * WEIGHTS) + SE**2))
    logs = np.linspace(-8, 8, 161)
    for model, extras, given in [
        (FullBayes(2, LogNormal(0, 1), intercept=Normal(1, 2)), WEIGHTED, lambda x: log_evidence(2, 1 / (x * WEIGHTS))),
        (FullBayes(LogNormal(0, 1), sigma=0, intercept=Normal(1, 2)), KNOWN, lambda x: log_evidence(x, SE**2)),
    ]:
        total = special.logsumexp([given(np.exp(u)) + stats.norm.logpdf(u) for u in logs], b=0.1)
        close(model.condition(X, Y, **extras).evidence(None).value, total, 1e-7)


@pytest.mark.parametrize(("model", "extras"), CASES)
def test_a_held_out_row_is_scored_as_a_refit_scores_it(model, extras):
    posterior = model.condition(X, Y, **extras)
    left = posterior.held_out(ROWS, None)
    scores = -np.log(left.average(np.exp(-left.component_logpdf(Y))))
    for row in (0, 5):
        rest, own = posterior.data.take(np.delete(ROWS, row)), posterior.data.take([row])
        refit = posterior.model.condition(rest.X, rest.y, **rest.extras)
        close(scores[row], refit.predictive(own.X, None).given(**own.extras).logpdf(own.y)[0], 1e-6)


@pytest.mark.parametrize(("model", "extras"), CASES)
def test_the_engine_agrees_with_the_closed_form(model, extras):
    posterior = model.condition(X, Y, **extras)
    theirs = posterior.referee().marginals
    for name in theirs.keys() - {"f"}:
        for q in (0.1, 0.8):
            close(posterior.marginals()[name].cdf(theirs[name].ppf(q)), q, 1e-5)
    draws = posterior.draw_all(np.random.default_rng(1), 3)
    sigma = draws.get("sigma", np.full(3, model.fixed_sigma))[:, None]
    sd = np.sqrt(sigma**2 / WEIGHTS + extras.get("se", 0) ** 2)
    mean = draws["w"] @ X.T + draws.get("intercept", np.zeros(3))[:, None] + OFFSET
    close(posterior.log_likelihood(draws), stats.norm(mean, sd).logpdf(Y).sum(axis=1))


@pytest.mark.parametrize("model", [Ridge(), BayesianLinear(), FullBayes()], ids=repr)
def test_only_the_ratios_of_weights_matter_where_the_noise_is_left_out(model):
    one, other = (model.condition(X, Y, weights=unit * WEIGHTS, offset=OFFSET) for unit in (1, 1e9))
    close(one.marginals()["w"].mean(), other.marginals()["w"].mean(), 1e-5)
    close(one.marginals()["w"].std(), other.marginals()["w"].std(), 1e-5)
    assert all(each.agrees for each in other.model.audit(model, other.data))


def test_ridge_minimises_the_weighted_error_of_refits():
    tuned = Ridge().resolve(X, Y, **WEIGHTED)

    def error(penalty):
        total = 0
        for row in ROWS:
            rest = Observations(X, Y, **WEIGHTED).take(np.delete(ROWS, row))
            f = tuned.replaced(penalty=penalty).condition(rest.X, rest.y, **rest.extras).point(X[[row]])[0]
            total += WEIGHTS[row] * (Y[row] - OFFSET[row] - f) ** 2
        return total

    assert error(tuned.penalty) < min(error(tuned.penalty * 1.3), error(tuned.penalty / 1.3))


@pytest.mark.slow
@pytest.mark.parametrize(("model", "extras"), [*CASES, (Ridge(), WEIGHTED), (BayesianLinear(), WEIGHTED)])
def test_both_legs_of_a_validation_take_the_extras(model, extras):
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y, **extras})
    data = zoo.Data(table, formula="y ~ a + b + offset(offset)", weights="weights", se="se" if "se" in extras else None)
    result = zoo.validate(model, data, seed=1)
    assert (result.verdict, result.scope) == ("pass", "")


@pytest.mark.parametrize(
    ("model", "extras", "words"),
    [
        (LeastSquares(), {"se": SE}, "use glm, or give sigma"),
        (FullBayes(beta=Gamma(1, 1)), {"se": SE}, "use glm"),
        (BayesianLinear(), {"se": SE}, "use glm, or give beta"),
        (Ridge(), {"trials": np.full(N, 9.0)}, "cannot take trials"),
        (LeastSquares(sigma=0), {}, "give se"),
        (LeastSquares(sigma=0), {"se": SE * (ROWS != 3)}, r"y\[3\].*positive se"),
        (LeastSquares(), {"weights": WEIGHTS * (ROWS != 4)}, r"y\[4\].*positive weight"),
    ],
)
def test_what_the_algebra_does_not_allow_is_refused(model, extras, words):
    with pytest.raises(ValueError, match=words):
        model.condition(X, Y, **extras)
    with pytest.raises(ValueError, match=words):
        model.build(X, Y, **extras)
