"""NumPyro's NUTS on the model's log density, translated to JAX."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from zoo.models import Progress, Sample

from .density import Density, Stopwatch
from .steps import TARGET_ACCEPT, WARM_UP

BLOCK = 25  # iterations between returns to Python, where progress is shown and Ctrl-C is heard


def numpyro(model: Any, *, seed: int, chains: int, draws: int, progress: Progress) -> Sample:
    if find_spec("numpyro") is None:
        raise ValueError("numpyro is not installed: install bayes-zoo[numpyro]")
    watch, target = Stopwatch(), Density(model, seed)

    import jax
    from numpyro.infer.hmc import hmc
    from pymc.sampling.jax import get_jaxified_graph
    from pytensor.graph import clone_replace

    graph, data = target.logp.graph, target.logp.arguments
    x, outputs = graph.flattened(graph.outputs)
    # The data go in as constants, since JAX needs those that set a shape or a slice when it traces.
    outputs = clone_replace(
        outputs, {v: v.type.make_constant(array) for v, array in zip(graph.arguments, data, strict=True)}
    )
    try:
        logp = jax.jit(get_jaxified_graph([x], outputs))
        initialise, step = hmc(lambda z: -logp(z)[0], algo="NUTS")
        states = [
            initialise(
                target.start(rng, logp),
                WARM_UP,
                target_accept_prob=TARGET_ACCEPT,
                trajectory_length=None,
                rng_key=jax.random.key(rng.integers(2**31)),
            )
            for rng in np.random.default_rng(seed).spawn(chains)
        ]

        def iterate(state: Any, _: None) -> tuple[Any, Any]:
            state = step(state)
            return state, (state.z, state.diverging, state.energy, -state.potential_energy, state.num_steps)

        advance = jax.jit(lambda state: jax.lax.scan(iterate, state, length=BLOCK))
        jax.block_until_ready(advance(advance(states[0])[0]))  # a new state and a used one differ in their types
    except (NotImplementedError, TypeError) as error:
        raise ValueError(f"numpyro cannot translate this model to JAX: {str(error).splitlines()[0]}") from None
    watch.ready(target, progress)
    blocks, made = -(-(WARM_UP + draws) // BLOCK), []
    for state in states:
        for _ in range(blocks):
            state, block = advance(state)
            made.append(jax.device_get(block))
            progress(len(made) / (chains * blocks))
    vectors, diverging, energy, lp, steps = (
        np.reshape(parts, (chains, blocks * BLOCK, *parts[0].shape[1:]))[:, WARM_UP : WARM_UP + draws]
        for parts in zip(*made, strict=True)
    )
    stats = {"diverging": diverging, "energy": energy, "lp": lp, "tree_depth": np.log2(steps).astype(int) + 1}
    return Sample(target.variables(vectors), "numpyro", stats, seconds=watch.seconds)
