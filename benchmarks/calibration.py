"""Simulations per second of `zoo.calibrate` against simuk: NUTS on the same textbook model, with the same chains.

Both sides warm their caches first, and have one BLAS thread a chain.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import simuk

import zoo
from zoo.models import FullBayes, Polynomial

from .harness import show, timed_chains

CHAINS, DRAWS, TUNE = 2, 250, 400  # the last is nutpie's default, which `calibrate` keeps
TARGET = 10


def rate(run: Callable[[int], object], simulations: int, warm_up: int) -> float:
    run(warm_up)
    return simulations / timed_chains(partial(run, simulations))[0]


def main(ours: int = 200, theirs: int = 8) -> None:
    rng = np.random.default_rng(0)
    x = rng.random(50)
    data, model = zoo.Data(x, np.sin(2 * np.pi * x) + 0.2 * rng.normal(size=50)), FullBayes(basis=Polynomial(3))

    def calibrate(simulations: int, sampler: str, form: str) -> object:
        return zoo.calibrate(
            model, data, seed=1, sampler=sampler, form=form, simulations=simulations, chains=CHAINS, draws=DRAWS
        )

    def peer(simulations: int, sampler: str) -> None:
        options = {"chains": CHAINS, "draws": DRAWS, "tune": TUNE, "nuts_sampler": sampler}
        textbook = model.build(data.X, data.y)
        study = simuk.SBC(textbook, num_simulations=simulations, sample_kwargs=options, seed=1, progress_bar=False)
        study.run_simulations()

    peers = {sampler: rate(partial(peer, sampler=sampler), theirs, 2) for sampler in ("nutpie", "pymc")}
    best, rows = max(peers, key=peers.__getitem__), []
    for name, sampler, form, target in [
        ("NUTS on the textbook model", "nuts", "textbook", f"≥ {TARGET}×"),
        ("The default: exact draws", "auto", "auto", "none"),
    ]:
        found = rate(partial(calibrate, sampler=sampler, form=form), ours, 1)
        rows.append([name, f"{found:.3g}", f"{peers[best]:.3g} (simuk, {best})", f"{found / peers[best]:.1f}×", target])
    print(f"Full Bayes, cubic, 50 rows, {CHAINS} × {DRAWS} draws; {ours} simulations of ours, {theirs} of simuk's.\n")
    show(["Simulations per second", "Ours", "Peer", "Ratio", "Target"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
