"""The kernel methods on ordinary tables, each as a whole command: `python -m benchmarks.gp_tables [power small ...]`.

A time runs from the start of a new Python process to its end, imports and reading included.
"""

import json
import resource
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import SHARED, fresh, in_full, peak_bytes, show, timed

SEASONS = (
    'GP(Matern32(inputs=["time"]) + Periodic(period="1 day", inputs=["time"])'
    ' + SE(inputs=["time"]) * Periodic(period="7 days", inputs=["time"]) + SE(inputs=["temperature"]))'
)
type Rows = Iterator[tuple[str, str, str, str]]


def friedman(rows: int, inputs: int) -> pd.DataFrame:
    """Friedman's (1991) function, as far as there are inputs for it. Any past the fifth do not matter."""
    rng = np.random.default_rng(0)
    X = rng.random((rows, inputs))
    f = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:5] @ [10, 5][: inputs - 3]
    return pd.DataFrame(X).add_prefix("x").assign(y=f + rng.normal(size=rows))


def ripples(rows: int) -> pd.DataFrame:
    """Too rough for inducing points."""
    table = friedman(rows, 3)
    return table.assign(y=table.y + 5 * np.sin(40 * table.x0) * np.sin(40 * table.x1) * np.sin(40 * table.x2))


def yes_or_no(rows: int) -> pd.DataFrame:
    table = friedman(rows, 3)
    return table.assign(y=table.y + 2 * np.random.default_rng(1).logistic(size=rows) > 7)


def hourly() -> pd.DataFrame:
    """A year of demand: two seasons, a response to the weather, and noise that lingers for some hours."""
    rng, day = np.random.default_rng(0), np.arange(8760) / 24
    weather, lingering = (np.convolve(rng.normal(size=8759 + n), np.hanning(n), "valid") / n**0.5 for n in (96, 12))
    temperature = 10 - 8 * np.cos(2 * np.pi * day / 365) + 3 * np.sin(2 * np.pi * (day - 0.3)) + 4 * weather
    seasons = 5 * np.sin(2 * np.pi * day) + 2 * np.sin(4 * np.pi * day) - 4 * (day % 7 >= 5)
    y = 50 + seasons + 0.05 * (temperature - 15) ** 2 + 2 * lingering + rng.normal(size=len(day))
    return pd.DataFrame(
        {"time": pd.date_range("2023-01-02", periods=8760, freq="h"), "temperature": temperature, "y": y}
    )


def all_diamonds() -> pd.DataFrame:
    return pd.read_csv(SHARED / "real" / "diamonds.csv").rename(columns={"price": "y"})


def _fit(model: str, table: Callable[[], pd.DataFrame], jobs: tuple[str, ...]) -> str:
    import zoo

    rows = table()
    fit = zoo.fit(model, zoo.Data(rows, "y"), seed=1)
    str(fit)
    with TemporaryDirectory() as folder:
        more = {
            "LOO": fit.loo,
            "predict": lambda: fit.predict(rows),
            "report": lambda: fit.report(Path(folder) / "fit.html"),
        }
        times = "".join(f", {job} {timed(more[job])[0]:.0f} s" for job in jobs)
    solver = type(getattr(fit.model, "solver", "")).__name__.replace("str", "exact")
    return f"{fit.diagnosis.verdict}, {solver}, {peak_bytes() / 1e9:.1f} GB{times}"


def _children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def line(
    work: str, model: str, table: Callable[[], pd.DataFrame], target: str, *jobs: str
) -> tuple[str, str, str, str]:
    before = _children_seconds()
    seconds, found = timed(lambda: fresh(_fit, model, table, jobs))
    return work, f"{seconds:.1f} s ({_children_seconds() - before:.0f} CPU s)", found, target


def small() -> Rows:
    yield line("`gp`, 50 × 10", "gp", partial(friedman, 50, 10), "5 s")
    yield line("`gp`, 2,500 × 12", "gp", partial(friedman, 2500, 12), "20 s")
    yield line("`gp` and its LOO, 8,000 × 6", "gp", partial(friedman, 8000, 6), "40 s", "LOO")


def seasons() -> Rows:
    yield line("`gp`, a year of hours, two seasons and a covariate", SEASONS, hourly, "60 s")


def family() -> Rows:
    yield line("`gp`, Bernoulli, 10,000 × 3", "gp", partial(yes_or_no, 10_000), "")


def diamonds() -> Rows:
    yield line("`gp`, all the diamonds", "gp", all_diamonds, "3 min")


def smoothers() -> Rows:
    for model in "kernel-ridge", "nadaraya-watson":
        yield line(f"`{model}`, all the diamonds", model, all_diamonds, "60 s each", "predict", "LOO", "report")


def million() -> Rows:
    yield line("`gp`, a million rows by 3, smooth", "gp", partial(friedman, 1_000_000, 3), "5 min, 4 GB")
    yield line("The same, rough", "gp", partial(ripples, 1_000_000), "5 min, 4 GB")


def _power_split(peer: bool, split: int) -> tuple[float, float]:
    """The mean log density of the test rows, and the share of them inside the 90% interval."""
    table = pd.read_csv(SHARED / "uci" / "power_plant.csv")
    test = json.loads((SHARED / "uci" / "power_plant.splits.json").read_text())[split]
    train, X, y = table.drop(index=test), table.drop(columns="y").loc[test], table.y[test]
    if not peer:
        import zoo

        fit = zoo.fit("gp", zoo.Data(train, "y"), seed=split)
        predicted = fit.predict(X)
        return fit.log_density(X, y).mean(), y.between(predicted.lower, predicted.upper).mean()
    import gpboost
    from scipy import stats

    centre, scale = train.mean(), train.std()
    train, X = ((train - centre) / scale), ((X - centre) / scale)[X.columns]
    settings = {"cov_function": "matern_ard", "cov_fct_shape": 1.5, "gp_approx": "vecchia"}
    model = gpboost.GPModel(gp_coords=train[X.columns].to_numpy(), **settings).fit(train.y.to_numpy())
    found = model.predict(gp_coords_pred=X.to_numpy(), predict_var=True, predict_response=True)
    predicted = stats.norm(centre.y + scale.y * found["mu"], scale.y * np.sqrt(found["var"]))
    return predicted.logpdf(y).mean(), np.mean(np.abs(predicted.cdf(y) - 0.5) < 0.45)


def power(splits: int = 5) -> Rows:
    for peer, name in (False, "`gp`, the whole posterior"), (True, "GPBoost's Vecchia point estimate, Matérn 3/2"):
        before = _children_seconds()
        seconds, scores = timed(lambda peer=peer: [fresh(_power_split, peer, split) for split in range(splits)])
        density, coverage = np.mean(scores, axis=0)
        taken = f"{seconds / splits:.1f} s ({(_children_seconds() - before) / splits:.0f} CPU s) a split"
        found = f"test log-likelihood {density:.3f}, 90% coverage {coverage:.1%}"
        yield f"Power plant, {splits} splits: {name}", taken, found, "" if peer else "half GPBoost's time"


if __name__ == "__main__":
    usual, large = (small, power, seasons, smoothers), (family, diamonds, million)
    chosen = [work for work in usual + large if work.__name__ in sys.argv[1:]] or usual + in_full(*large)
    show(["Work", "Whole command", "Result", "Target"], (row for work in chosen for row in work()))
