"""NumPyro's NUTS on the model's log density, translated to JAX."""

from typing import Any

import numpy as np

from zoo.models import Sample

from .run import Run
from .steps import MAX_TREEDEPTH, TARGET_ACCEPT, WARM_UP

BLOCK = 25  # iterations between returns to Python, where progress is shown and Ctrl-C is heard


def numpyro(
    run: Run, target_accept: float = TARGET_ACCEPT, tune: int = WARM_UP, max_treedepth: int = MAX_TREEDEPTH
) -> Sample:
    target, seed, chains, draws = run.density, run.seed, run.chains, run.draws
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
                tune,
                target_accept_prob=target_accept,
                max_tree_depth=max_treedepth,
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
    run.ready()
    blocks, made = -(-(tune + draws) // BLOCK), []
    for state in states:
        for _ in range(blocks):
            state, block = advance(state)
            made.append(jax.device_get(block))
            run.gradients += int(block[-1].sum())
            run.progress(len(made) / (chains * blocks))
    vectors, diverging, energy, lp, steps = (
        np.reshape(parts, (chains, blocks * BLOCK, *parts[0].shape[1:]))[:, tune : tune + draws]
        for parts in zip(*made, strict=True)
    )
    stats = {"diverging": diverging, "energy": energy, "lp": lp, "tree_depth": np.log2(steps).astype(int) + 1}
    return run.finished(vectors, stats | {"n_steps": steps})
