"""NUTS through nutpie."""

import time
from typing import Any

from zoo.models import Progress, Sample


def nuts(model: Any, *, seed: int, chains: int, draws: int, progress: Progress) -> Sample:
    import nutpie

    start = time.perf_counter()
    compiled = nutpie.compile_pymc_model(model)
    ready = time.perf_counter()
    trace = nutpie.sample(
        compiled, seed=seed, chains=chains, draws=draws, tune=600, target_accept=0.9, progress_bar=False
    )
    names = [variable.name for variable in (*model.free_RVs, *model.deterministics)]
    stats = {"diverging": "diverging", "energy": "energy", "lp": "logp", "tree_depth": "depth"}
    return Sample(
        {name: trace.posterior[name].values for name in names},
        "nuts",
        {ours: trace.sample_stats[theirs].values for ours, theirs in stats.items()},
        seconds={"compile": ready - start, "sample": time.perf_counter() - ready},
    )
