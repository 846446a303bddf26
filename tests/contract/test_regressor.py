"""The scikit-learn adapter, held to scikit-learn's own checks and answers."""

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import zoo
from zoo.models import Polynomial, Ridge, methods

QUICK = ("ols", "ridge", "full-bayes")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in methods()]
)
def test_check_estimator(name):
    check_estimator(zoo.Regressor(name, draws=20, chains=2))


def test_a_search_over_a_pipeline_scores_as_scikit_learns_ridge_does():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 5)) * [1, 10, 100, 1, 1]
    y = X[:, 0] + rng.normal(size=40)

    def scores(estimator, key):
        search = GridSearchCV(make_pipeline(StandardScaler(), estimator), {key: [0.1, 10.0, 1000.0]}, cv=3)
        return search.fit(X, y).cv_results_["mean_test_score"]

    ours = scores(zoo.Regressor("ridge"), "regressor__model__penalty")
    assert np.allclose(ours, scores(linear_model.Ridge(), "ridge__alpha"), rtol=1e-8)


def test_a_search_reaches_nested_fields_and_whole_models(sine):
    regressor, folds = zoo.Regressor(Ridge(basis=Polynomial(1))), KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(regressor, [{"model__basis__degree": [1, 3]}, {"model": ["ols"]}], cv=folds).fit(*sine)
    assert search.best_estimator_.model == Ridge(basis=Polynomial(3))
    assert regressor.model == Ridge(basis=Polynomial(1))
    with pytest.raises(ValueError, match="no parameter 'alpha'"):
        regressor.set_params(model__alpha=1)


def test_return_std_is_the_predictive_sd_and_names_are_kept(sine):
    X, y = pd.DataFrame(sine[0], columns=["dose"]), sine[1]
    regressor = zoo.Regressor().fit(X, y)
    expected = zoo.fit("full-bayes", zoo.Data(X, y), seed=0).predict(X)
    assert np.allclose(regressor.predict(X, return_std=True), expected[["mean", "sd"]].T)
    assert "w[dose]" in regressor.fit_.summary().index
