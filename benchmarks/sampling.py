"""The zoo's NUTS against `pm.sample` and nutpie, on the named problems; with FULL=1, on all that have a gradient.

From definition to draws, each side runs in a fresh process, with imports left out and disk caches warm, and the zoo
makes its usual retries. For sampling alone both have compiled already, neither retries, and they take turns over
several seeds. Every run is 4 chains of 1,000 draws on all cores, with one BLAS thread a chain.
"""

import sys
from collections.abc import Iterator

import numpy as np

import zoo
from benchmarks.harness import FULL, fresh, load_libraries, show, timed_chains
from zoo.inference import samplers
from zoo.models import cores

SIZE = {"chains": 4, "draws": 1000}
SEEDS = 7
USUAL = [*zoo.problems] if FULL else ["ill-conditioned", "eight-schools-noncentred"]


def whole(name: str, ours: bool) -> float:
    """Seconds from the model's definition to its draws."""
    load_libraries()
    import pymc as pm

    problem = zoo.problems[name]

    def run() -> object:
        if ours:
            return samplers.sample(problem.build(), "nuts", seed=1, **SIZE)
        options = {"cores": min(cores(), 4), "quiet": True, "compute_convergence_checks": False}
        return pm.sample(model=problem.build(), random_seed=1, **SIZE, **options)

    return timed_chains(run)[0]


def alone(name: str) -> tuple[float, float]:
    """Our mean seconds of sampling, and nutpie's on the model with its data frozen in, which suits it best."""
    load_libraries()
    import nutpie
    from pymc.model.transform.optimization import freeze_dims_and_data

    model = zoo.problems[name].model
    compiled = nutpie.compile_pymc_model(freeze_dims_and_data(model))
    options = {"cores": min(cores(), 4), "progress_bar": False, "save_warmup": False}

    def turn(seed: int) -> tuple[float, float]:
        ours, _ = timed_chains(lambda: samplers.sample(model, "nuts", seed=seed, retry=False, **SIZE))
        theirs, _ = timed_chains(lambda: nutpie.sample(compiled, seed=seed, **SIZE, **options))
        return ours, theirs

    turn(0)
    return tuple(np.mean([turn(seed) for seed in range(1, SEEDS + 1)], axis=0))


def rows(names: list[str]) -> Iterator[list[str]]:
    for name in names:
        if samplers.unsuited(zoo.problems[name].model, "nuts"):
            continue
        ours, theirs = fresh(alone, name)
        fresh(whole, name, False)  # warms the disk cache, as `alone` did for our side
        our_whole, their_whole = fresh(whole, name, True), fresh(whole, name, False)
        yield [
            name,
            *(f"{our_whole:.2f}", f"{their_whole:.2f}", f"{their_whole / our_whole:.1f}×", "2×" if theirs < 1 else ""),
            *(f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.2f}×", "0.91×"),
        ]


def main() -> None:
    whole_run = ["Definition to draws, s", "`pm.sample`, s", "Ratio", "Target"]
    show(["Problem", *whole_run, "Sampling, s", "nutpie, s", "Ratio", "Target"], rows(sys.argv[1:] or USUAL))


if __name__ == "__main__":
    main()
