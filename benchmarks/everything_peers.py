"""The peers of `benchmarks.everything`: for each method, the quickest library that gives the same answer."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import FULL, well_posed
from zoo.models import Array

DRAWS = 4000
SAMPLING = ("Bambi", "nutpie")  # the peers that run a chain on each core
type Jobs = dict[str, Callable[[], Any]]


def encoded(inputs: pd.DataFrame) -> Array:
    """Every prediction starts from the table, categories and all, as ours does."""
    numeric = all(kind.kind in "if" for kind in inputs.dtypes)
    return (inputs if numeric else pd.get_dummies(inputs, drop_first=True)).to_numpy(float)


def statsmodels(inputs: pd.DataFrame, y: Array) -> Jobs:
    import statsmodels.api as sm

    X, kept = encoded(inputs), {}

    def fit() -> Any:
        """With draws from the posterior, as ours has."""
        rng, kept["fit"] = np.random.default_rng(0), (found := sm.OLS(y, sm.add_constant(X)).fit())
        stretch = np.sqrt(found.df_resid / rng.chisquare(found.df_resid, (DRAWS, 1)))
        return found.params + stretch * rng.multivariate_normal(0 * found.params, found.cov_params(), DRAWS)

    def predict() -> Any:
        return kept["fit"].get_prediction(sm.add_constant(encoded(inputs))).summary_frame(0.1)

    return {"fit": fit, "predict": predict}


def scikit_learn(inputs: pd.DataFrame, y: Array) -> Jobs:
    from scipy.stats import norm
    from sklearn.linear_model import BayesianRidge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    X, pipeline = encoded(inputs), make_pipeline(StandardScaler(), BayesianRidge())

    def fit() -> Any:
        ridge = pipeline.fit(X, y)[-1]
        return np.random.default_rng(0).multivariate_normal(ridge.coef_, ridge.sigma_, DRAWS, method="eigh")

    return {"fit": fit, "predict": lambda: norm(*pipeline.predict(encoded(inputs), return_std=True)).interval(0.9)}


def bambi(X: Array, y: Array, family: str, saved: Path) -> Jobs:
    import arviz as az
    import xarray as xr
    from bambi import Model

    table, kept = pd.DataFrame((X - X.mean(axis=0)) / X.std(axis=0)).add_prefix("x").assign(y=y), {}
    model = Model("y ~ " + " + ".join(table.columns[:-1]), table, family=family)
    options = {"chains": 4, "random_seed": 1, "inference_method": "nutpie", "progressbar": False}
    return {
        "fit": lambda: kept.update(trace=model.fit(**options)),
        "predict": lambda: model.predict(kept["trace"], kind="response", data=table, inplace=False),
        "save": lambda: kept["trace"].to_netcdf(saved, engine="h5netcdf"),
        "load": lambda: xr.load_datatree(saved, engine="h5netcdf"),
        "loo": lambda: az.loo(model.compute_log_likelihood(kept["trace"], inplace=False)),
    }


def nutpie(X: Array, y: Array, name: str) -> Jobs:
    """The method's own model in good coordinates, with what it tunes already settled."""
    from nutpie import compile_pymc_model, sample

    model = well_posed(name, X, y)
    return {"fit": lambda: sample(compile_pymc_model(model), chains=4, seed=1, progress_bar=False)}


def peer(name: str, file: Path, target: str) -> tuple[str, Callable[[], Jobs]]:
    """Its name, and how to set up its jobs. A sampler needs FULL=1, and is left out where it would take hours."""
    inputs = pd.read_csv(file)
    y, X, saved = inputs.pop(target).to_numpy(float), encoded(inputs), file.with_suffix(".peer")
    if name == "ols":
        return "statsmodels", lambda: statsmodels(inputs, y)
    if name in ("ridge", "bayes-linear"):
        return "scikit-learn", lambda: scikit_learn(inputs, y)
    if not FULL:
        return "", dict
    if name in ("glm", "full-bayes", "robust") and len(y) < 10_000:
        return "Bambi", lambda: bambi(X, y, "t" if name == "robust" else "gaussian", saved)
    return ("nutpie", lambda: nutpie(X, y, name)) if len(y) < 1000 else ("", dict)
