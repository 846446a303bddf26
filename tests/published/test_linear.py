"""The linear methods against answers that others have published."""

import json

import numpy as np
import pandas as pd
import pytest

import zoo
from zoo.models import Flat, FullBayes, HalfCauchy, HalfNormal, LeastSquares, Normal, Polynomial, Ridge

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{n}" for n in range(1, 6))]


def coefficients(estimate, suffix=""):
    return np.r_[estimate.get("intercept" + suffix, []), estimate["w" + suffix]]


def digits(found, certified):
    certified = np.array(certified, dtype=float)
    return -np.log10(np.max(abs(found - certified) / np.where(certified == 0, 1, abs(certified))) + 1e-17)


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(shared, name):
    nist = json.loads((shared / "nist/certified.json").read_text())[name]
    data = zoo.read(shared / "nist" / nist["file"], "y", nist["predictors"])
    estimate = zoo.fit(LeastSquares(Polynomial(nist["degree"] or 1), nist["intercept"]), data).estimate
    assert digits(coefficients(estimate), nist["coefficients"]) >= 12
    assert digits(coefficients(estimate, "_se"), nist["coefficient_sds"]) >= 10


FLAT = {"alpha": 0, "intercept": Flat()}
POSTERIORDB = {
    "sblrc-blr": FullBayes(alpha=10**-2, sigma=HalfNormal(10), intercept=False),
    "kidiq-kidscore_momiq": FullBayes(sigma=HalfCauchy(2.5), **FLAT),
    "kidiq-kidscore_interaction": FullBayes(sigma=HalfCauchy(2.5), **FLAT),
    "earnings-logearn_interaction": FullBayes(sigma=Flat(), **FLAT),
    "mesquite-logmesquite": FullBayes(sigma=Flat(), **FLAT),
    "kilpisjarvi_mod-kilpisjarvi": FullBayes(alpha=30**2, sigma=Flat(), intercept=Normal(9.31290322580645, 100)),
}


@pytest.mark.parametrize("name", POSTERIORDB)
def test_posteriordb_reference_posteriors(shared, name):
    reference = json.loads((shared / "posteriordb/reference.json").read_text())["posteriors"][name]
    table = pd.read_csv(shared / "posteriordb" / reference["file"])
    X = np.column_stack([table.eval(term) for term in reference["terms"] if term != "1"])
    ours = zoo.fit(POSTERIORDB[name], zoo.Data(X, table.eval(reference["response"]))).summary()
    theirs = pd.DataFrame(reference["parameters"]).T
    for column in ("mean", "sd"):  # ours are exact, so the only error is that of the reference draws
        assert (abs(ours[column].to_numpy() - theirs[column]) < 4 * theirs[f"mcse_{column}"]).all()


@pytest.mark.parametrize("degree", [0, 1, 3, 9])
def test_bishops_table_1_1(shared, degree):
    printed = np.array(json.loads((shared / "prml/published.json").read_text())["table_1_1"]["published"][str(degree)])
    found = coefficients(
        zoo.estimate(LeastSquares(Polynomial(degree)), zoo.read(shared / "prml/curvefitting.csv", "y"))
    )
    # The file rounds the points to six decimals, which moves the degree-9 weights by up to 1.5e-5 of their size.
    np.testing.assert_allclose(found, printed.astype(float), atol=0.005, rtol=1.5e-5 * (degree == 9))


def test_the_prostate_tables_of_hastie_tibshirani_and_friedman(shared):
    printed = json.loads((shared / "real/published.json").read_text())["prostate_esl"]["published"]
    table = pd.read_csv(shared / "real/prostate.csv")
    X, y, train = table.iloc[:, :8], table["lpsa"], table["train"] == 1
    X = (X - X.mean()) / X.std()

    def agrees(found, text, tolerance):
        np.testing.assert_allclose(found, np.array(text, dtype=float), atol=tolerance, rtol=0)

    def fitted(model, columns=X.columns):
        estimate = zoo.estimate(model, zoo.Data(X.loc[train, columns], y[train]))
        return estimate, np.mean((estimate.predict(X[~train]) - y[~train]) ** 2)

    ols, error = fitted("ols")
    agrees(coefficients(ols, "_se"), printed["table_3_2"]["std_error"], 0.005)
    agrees(coefficients(ols) / coefficients(ols, "_se"), printed["table_3_2"]["z"], 0.005)
    column = printed["table_3_3"]["least_squares"]
    agrees([*coefficients(ols), error], [*column["coefficients"], column["test_error"]], 0.0005)
    subset, error = fitted("ols", ["lcavol", "lweight"])
    column = printed["table_3_3"]["best_subset"]
    agrees([*coefficients(subset), error], [*column["coefficients"][:3], column["test_error"]], 0.0005)
    ridge, error = fitted(Ridge(24.0))  # five effective degrees of freedom, which the book gives to one decimal
    column = printed["table_3_3"]["ridge"]
    agrees([*ridge["w"], error], [*column["coefficients"][1:], column["test_error"]], 0.0025)


@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
def test_scikit_learns_ridge(diabetes, collinear, intercept):
    from sklearn import linear_model

    data = zoo.Data(diabetes.assign(both=diabetes.s1 + diabetes.s2) if collinear else diabetes, "y")
    peer = linear_model.Ridge(alpha=3.0, fit_intercept=intercept, solver="svd").fit(data.X, data.y)
    fit = zoo.fit(Ridge(3.0, intercept=intercept), data)
    np.testing.assert_allclose(fit.estimate["w"], peer.coef_, rtol=1e-8)
    np.testing.assert_allclose(fit.predict(data.X)["mean"], peer.predict(data.X), rtol=1e-8)


def test_the_collinear_energy_table(shared):
    data = zoo.read(shared / "uci/energy.csv", "y")
    fit, Phi = zoo.fit("ols", data), np.column_stack([np.ones(len(data)), data.X])
    np.testing.assert_allclose(fit.predict(data.X)["mean"], Phi @ np.linalg.lstsq(Phi, data.y)[0], rtol=1e-8)
    assert "do not identify these terms: x2, x3, x4." in str(fit.diagnosis)
