"""The peer of `benchmarks.reports`: the figures of a `full-bayes` page, as a PyMC and ArviZ user would make them.

A page for exact draws has no trace, rank, energy or Pareto k̂ plot, so this draws none either.
"""

import base64
import io
import sys
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm


def main(file: str, page: str) -> None:
    table = pd.read_csv(file)
    inputs = table.drop(columns="y")
    X, y = ((inputs - inputs.mean()) / inputs.std()).to_numpy(), table.y.to_numpy(float)
    with pm.Model(coords={"term": inputs.columns}):
        alpha = pm.Gamma("precision", 1, y.var() / 10)  # ArviZ reserves the name alpha
        beta = pm.LogNormal("beta", -np.log(y.var()), 3)
        w = pm.Normal("w", 0, alpha**-0.5, dims="term")
        intercept = pm.Normal("intercept", y.mean(), 10 * y.std())
        pm.Normal("y", intercept + X @ w, beta**-0.5, observed=y)
        tree = pm.sample(chains=4, random_seed=1, quiet=True)
        pm.compute_log_likelihood(tree, progressbar=False)
        pm.stats.compute_log_prior(tree, progressbar=False)
        pm.sample_posterior_predictive(tree, extend_inferencedata=True, random_seed=1, progressbar=False)
        tree.update(pm.sample_prior_predictive(50, random_seed=1))
    weights, level = tree.posterior["w"].values.reshape(-1, X.shape[1]), tree.posterior["intercept"].values.ravel()

    effects, axes = plt.subplots(3, 3, layout="constrained")
    for column, ax in enumerate(axes.flat):
        grid = np.linspace(X[:, column].min(), X[:, column].max(), 40)
        curves = level[:, None] + np.outer(weights[:, column], grid)
        ax.fill_between(grid, *np.quantile(curves, [0.05, 0.95], axis=0), alpha=0.3)
        ax.plot(grid, curves.mean(axis=0))
        ax.set_title(inputs.columns[column])
    residuals, (left, right) = plt.subplots(1, 2, layout="constrained")
    predicted = level.mean() + X @ weights.mean(axis=0)
    left.plot(predicted, y, ".")
    right.plot(predicted, y - predicted, ".")
    sensitivity, ax = plt.subplots(layout="constrained")
    scaled = az.psense_summary(tree, prior_var_names=["precision", "beta"])
    ax.plot(scaled[["prior", "likelihood"]], scaled.index, "o")

    layout = {"figure_kwargs": {"layout": "constrained"}}
    plots = [
        az.plot_dist(tree, var_names=["w", "intercept", "beta"], kind="hist", **layout),
        az.plot_pair(tree, var_names=["w"], coords={"term": inputs.columns[4:7]}, marginal=False, **layout),
        az.plot_ppc_dist(tree, group="prior_predictive", kind="ecdf", num_samples=25, **layout),
        az.plot_ppc_dist(tree, kind="ecdf", num_samples=25, **layout),
        az.plot_loo_pit(tree, **layout),
        az.plot_loo_pit(tree, coverage=True, **layout),
    ]
    parts = [az.summary(tree).to_html(), f"<pre>{az.loo(tree)}</pre>"]
    for figure in (effects, residuals, sensitivity, *(plot.viz["figure"].item() for plot in plots)):
        picture = io.BytesIO()
        figure.savefig(picture, format="png")
        parts.append(f'<img src="data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}">')
    Path(page).write_text("\n".join(parts), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
