"""Held-out log-likelihood against time: `neural-net`'s own sampler, and NUTS on its PyMC model, non-centred.

    python -m benchmarks.net [yacht|energy|concrete|wine_red]

Every fourth row is held out. Each peer runs four chains on all cores at each tree depth, in a short run and, with
FULL=1, in one four times as long. Their compiling is left out of the times, as is ours, which is cached on disk.
`sklearn-contrib-bde`, which has a model of its own, is shown if it is installed; its time includes compiling.
"""

import contextlib
import importlib.util
import io
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any, NamedTuple

import numpy as np

import zoo
from benchmarks.harness import fresh, in_full, show, timed_chains, well_posed
from benchmarks.net_accuracy import UCI
from zoo.models import Array, Draws, Mixture, NeuralNet, centre_and_scale

DEPTHS = (5, 7, 9)
GRADIENTS = (2**14, *in_full(2**16))  # in each of a peer's chains, warm-up included
CHAINS = 4


class Run(NamedTuple):
    name: str
    seconds: float
    score: float


def rows(name: str) -> tuple[Array, Array, Array, Array]:
    table = np.random.default_rng(0).permutation(np.loadtxt(UCI / f"{name}.csv", delimiter=",", skiprows=1))
    train, test = np.delete(table, np.s_[::4], axis=0), table[::4]
    return train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]


def score(name: str, draws: Draws) -> float:
    X, y, X_test, y_test = rows(name)
    flat = {key: np.concatenate(np.asarray(x)) for key, x in draws.items()}
    return float(NeuralNet().condition(X, y).predictive(X_test, flat).logpdf(y_test).mean())


def ours(name: str) -> Iterator[Run]:
    X, y, X_test, y_test = rows(name)
    zoo.fit("neural-net", zoo.Data(X, y), seed=0, draws=4, chains=1)
    for draws in 5, 60, None:
        fit = zoo.fit("neural-net", zoo.Data(X, y), seed=0, draws=draws)
        yield Run(f"ours, {draws or 'default'} draws", fit.seconds, float(fit.log_density(X_test, y_test).mean()))


def _lengths(gradients: int, depth: int) -> tuple[int, int]:
    """Warm-up and draws. Early trajectories end before the cap, so warm-up gets more iterations."""
    return 2 * gradients // 2**depth // 3, gradients // 2**depth // 3


def nutpie_runs(name: str) -> list[Run]:
    import nutpie

    model = well_posed("neural-net", *rows(name)[:2])
    compiled, runs = nutpie.compile_pymc_model(model), []
    for gradients, depth in product(GRADIENTS, DEPTHS):
        tune, draws = _lengths(gradients, depth)
        options = {"tune": tune, "draws": draws, "maxdepth": depth, "chains": CHAINS, "seed": 0, "progress_bar": False}
        seconds, trace = timed_chains(lambda options=options: nutpie.sample(compiled, **options))
        found = {variable.name: trace.posterior[variable.name].values for variable in model.deterministics}
        runs.append(Run(f"nutpie, depth {depth}, {draws} draws", seconds, score(name, found)))
    return runs


def numpyro_run(name: str, gradients: int, depth: int) -> Run:
    import jax
    from numpyro.infer import MCMC, NUTS
    from pymc.sampling.jax import get_jaxified_graph, get_jaxified_logp

    model = well_posed("neural-net", *rows(name)[:2])
    (origin,) = model.initial_point().values()
    kernel = NUTS(potential_fn=get_jaxified_logp(model, negative_logp=False), max_tree_depth=depth)
    tune, draws = _lengths(gradients, depth)

    def chain(key: Any) -> Any:
        start = jax.random.uniform(key, origin.shape, minval=-1)  # PyMC's own jitter
        mcmc = MCMC(kernel, num_warmup=tune, num_samples=draws, progress_bar=False)
        mcmc.run(jax.random.fold_in(key, 1), init_params=[start])
        return mcmc.get_samples()[0]

    keys = list(jax.random.split(jax.random.key(0), CHAINS))
    compiled = jax.jit(chain).lower(keys[0]).compile()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        seconds, z = timed_chains(lambda: list(pool.map(lambda key: np.asarray(compiled(key)), keys)))
    restore = get_jaxified_graph(model.value_vars, model.replace_rvs_by_values(model.deterministics))
    found = dict(zip((x.name for x in model.deterministics), jax.vmap(jax.vmap(restore))(np.array(z)), strict=True))
    return Run(f"NumPyro, depth {depth}, {draws} draws", seconds, score(name, found))


def numpyro_runs(name: str) -> list[Run]:
    return [numpyro_run(name, *plan) for plan in product(GRADIENTS, DEPTHS)]


def bde_run(name: str) -> Run:
    os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={CHAINS}"
    from bde import BdeRegressor

    X, y, X_test, y_test = rows(name)
    (x_centre, x_scale), (centre, scale) = centre_and_scale(X), centre_and_scale(y)
    options = {"epochs": 1000, "patience": 20, "warmup_steps": 5000, "n_samples": 2000, "n_thinning": 10}
    peer = BdeRegressor(n_members=CHAINS, hidden_layers=[16, 16], **options)
    with contextlib.redirect_stderr(io.StringIO()):  # it draws its progress bar at every step
        seconds, _ = timed_chains(lambda: peer.fit((X - x_centre) / x_scale, (y - centre) / scale))
    heads = np.concatenate(np.asarray(peer.predict((X_test - x_centre) / x_scale, raw=True), dtype=float))
    predicted = Mixture(centre + scale * heads[..., 0], scale * (np.logaddexp(0, heads[..., 1]) + 1e-6))
    return Run("sklearn-contrib-bde, 2 × 16 units", seconds, float(predicted.logpdf(y_test).mean()))


def main(name: str = "yacht") -> None:
    own = list(ours(name))
    show(["Run", "Seconds", "Log-likelihood"], ([run.name, f"{run.seconds:.2f}", f"{run.score:.3f}"] for run in own))

    def row(peer: Run, target: str = "≥ 3×") -> list[str]:
        matched = min((run.seconds for run in own if run.score >= peer.score), default=None)
        result = [f"{matched:.2f}", f"{peer.seconds / matched:.1f}×"] if matched else ["not reached", "none"]
        return [peer.name, f"{peer.seconds:.1f}", f"{peer.score:.3f}", *result, target]

    def peers() -> Iterator[list[str]]:
        for runs in nutpie_runs, numpyro_runs:
            yield from map(row, fresh(runs, name))
        if importlib.util.find_spec("bde"):
            yield row(fresh(bde_run, name), "none")

    show(["Peer", "Seconds", "Log-likelihood", "Our seconds to match it", "Ratio", "Target"], peers())


if __name__ == "__main__":
    main(*sys.argv[1:])
