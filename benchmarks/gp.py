"""Gaussian processes and kernel ridge against their peers: `python -m benchmarks.gp [dense concrete ...]`."""

import logging
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import zoo
from benchmarks.harness import fresh, least_ess, peak_bytes, show, timed
from zoo.models import GP, SE, Array, Kernel, KernelRidge, Matern32, Matern52

CONCRETE = Path(__file__).resolve().parents[2] / "shared" / "data" / "uci" / "concrete.csv"
type Rows = Iterator[tuple[str, str, str, str, str]]


def waves(rows: int, inputs: int = 1) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (rows, inputs))
    f = np.sin(7 * X[:, 0]) + np.cos(3 * X[:, 0]) if inputs == 1 else np.sin(4 * X[:, 0]) * np.cos(3 * X[:, 1])
    return X, f + 0.3 * rng.normal(size=rows)


def ours(kernel: Kernel, X: Array, y: Array) -> tuple[float, zoo.Fit]:
    """Seconds from arrays to draws, after a small fit has done the importing."""
    zoo.fit(GP(kernel), zoo.Data(X[:400, :1], y[:400]), seed=0, draws=4)
    seconds, fit = timed(lambda: zoo.fit(GP(kernel), zoo.Data(X, y), seed=1))
    return seconds, fit


def row(work: str, seconds: float, fit: zoo.Fit, peer: float, target: int) -> tuple[str, str, str, str, str]:
    rate = least_ess(fit.sample.draws) / seconds
    mine = f"{rate:,.0f} ESS/s ({seconds:.1f} s, {fit.posterior.process.solver.name}, {fit.diagnosis.verdict})"
    ratio = f"roughly {float(f'{rate / peer:.1g}'):,.0f}×" if "†" in work else f"{rate / peer:,.0f}×"
    return work, mine, f"{peer:.3g} ESS/s", ratio, f"≥ {target}×"


def dense() -> Rows:
    from benchmarks import gp_peers

    X, y = waves(200)
    seconds, fit = ours(SE(), X, y)
    X_new, draws = np.linspace(-1.1, 1.1, 1000)[:, None], fit.posterior.components
    mine = timed(lambda: fit.predict(X_new))[0]  # the first call, before any peer has run in this process
    yield row("SE, 1 input, N=200; `pm.gp.Marginal`", seconds, fit, gp_peers.marginal_rate(fit.model, X, y), 20)
    peer = gp_peers.conditional_seconds(fit, X_new, draws)
    work = f"Predicting 1,000 points over {draws} draws, N=200; `gp.conditional`†"
    yield work, f"{mine:.2f} s", f"{peer:.1f} s", f"{peer / mine:.0f}×", "≥ 20×"


def concrete() -> Rows:
    from benchmarks import gp_peers

    table = pd.read_csv(CONCRETE).to_numpy()
    X, y = table[:, :-1] - table[:, :-1].mean(axis=0), table[:, -1]
    seconds, fit = ours(Matern52(), X, y)
    peer = gp_peers.scaled_rate(*(gp_peers.marginal(fit.model, X[::step], y[::step])[0] for step in (1, 10)))
    yield row("Matérn 5/2, 8 inputs, concrete; `pm.gp.Marginal`†", seconds, fit, peer, 20)


def state_space() -> Rows:
    from benchmarks import gp_peers

    X, y = waves(10_000)
    seconds, fit = ours(Matern32(), X, y)
    yield row("Matérn 3/2, 1 input, N=10,000; tinygp†", seconds, fit, gp_peers.tinygp_rate(fit.model, X, y), 30)


def low_rank() -> Rows:
    from benchmarks import gp_peers

    for inputs in (1, 2):
        X, y = waves(20_000, inputs)
        seconds, fit = ours(SE(), X, y)
        size = gp_peers.hilbert_size(fit)
        peer = max(
            gp_peers.scaled_rate(
                *(gp_peers.hilbert(fit.model, X, y, size, centred=c, reduced=r) for r in (False, True))
            )
            for c in (False, True)
        )
        yield row(f"SE, {inputs}-D, N=20,000; `pm.gp.HSGP`†, m={size**inputs}", seconds, fit, peer, 10)


def _alone(rows: int) -> tuple[float, int]:
    return ours(Matern32(), *waves(rows))[0], peak_bytes()


def million() -> Rows:
    (small, _), (large, memory) = fresh(_alone, 100_000), fresh(_alone, 1_000_000)
    work = "Matérn 3/2, N=1,000,000; itself at N=100,000"
    yield (
        work,
        f"{large:.1f} s, {memory / 1e9:.2f} GB",
        f"{small:.1f} s",
        f"{large / small:.1f}× the time",
        "≤ 12×, < 2 GB",
    )


def kernel_ridge() -> Rows:
    from sklearn import kernel_ridge, model_selection

    X, y = waves(1000, 2)
    for name, kernel, gammas in (("penalty", SE(0.5), [2.0]), ("penalty and lengthscale", SE(), np.logspace(-1, 2, 5))):
        grid = {"alpha": np.logspace(-4, 1, 10), "gamma": gammas}
        search = model_selection.GridSearchCV(kernel_ridge.KernelRidge(kernel="rbf"), grid, cv=5, n_jobs=-1)
        mine = timed(lambda kernel=kernel: zoo.estimate(KernelRidge(kernel), zoo.Data(X, y)).predict(X), 3)[0]
        peer = timed(lambda search=search: search.fit(X, y).predict(X), 3)[0]  # the first starts its workers
        work = f"Kernel ridge, N=1,000, tuning its {name}; scikit-learn, 5 folds of {10 * len(gammas)} settings"
        yield work, f"{mine:.2f} s", f"{peer:.2f} s", f"{peer / mine:.1f}×", "≥ 2×"


def main(names: list[str]) -> None:
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    # The million rows come first: a child process inherits its parent's peak memory.
    works = (million, dense, concrete, state_space, low_rank, kernel_ridge)
    chosen = [work for work in works if work.__name__ in names or not names]
    show(["Work; peer", "Ours", "Peer", "Ratio", "Target"], (line for work in chosen for line in work()))
    print("† Scaled up from a short run, with the peer's compiling left out; see `benchmarks/gp_peers.py`.")


if __name__ == "__main__":
    main(sys.argv[1:])
