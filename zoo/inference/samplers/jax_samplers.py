"""NumPyro's and BlackJAX's samplers."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from zoo.models import Note, Sample

from .jax_chains import Data, Kernel, LogDensity, State, chains
from .run import Run
from .steps import MAX_TREEDEPTH, TARGET_ACCEPT, WARM_UP

if TYPE_CHECKING:
    from jax import Array as Traced

UNADJUSTED = "MCLMC has no Metropolis correction, so its steps bias the draws, and R-hat and ESS cannot see that."


def numpyro(
    run: Run, target_accept: float = TARGET_ACCEPT, tune: int = WARM_UP, max_treedepth: int = MAX_TREEDEPTH
) -> Sample:
    """NumPyro's NUTS, with a diagonal mass matrix."""
    return _nuts(run, _numpyro_nuts, target_accept, tune, max_treedepth)


def blackjax_nuts(
    run: Run, target_accept: float = TARGET_ACCEPT, tune: int = WARM_UP, max_treedepth: int = MAX_TREEDEPTH
) -> Sample:
    """BlackJAX's NUTS, with Stan's windows of adaptation."""
    return _nuts(run, _blackjax_nuts, target_accept, tune, max_treedepth)


def blackjax_mclmc(run: Run, tune: int = 3 * WARM_UP, desired_energy_var: float = 5e-4) -> Sample:
    """Microcanonical Langevin Monte Carlo. A draw is one step, of two gradients."""
    if len(run.density.centre) < 2:
        raise ValueError(f"{run.sampler} needs at least two parameters; use nuts")
    vectors, stats = chains(run, _mclmc, tune=tune, desired_energy_var=desired_energy_var)
    return run.finished(vectors, stats, [Note(UNADJUSTED, "inconclusive")])


def _nuts(run: Run, kernel_of: Callable[..., Kernel], target_accept: float, tune: int, max_treedepth: int) -> Sample:
    vectors, stats = chains(run, kernel_of, target_accept=target_accept, tune=tune, max_treedepth=max_treedepth)
    stats["tree_depth"] = np.log2(stats["n_steps"]).astype(int) + 1
    stats["reached_max_treedepth"] = stats["n_steps"] >= 2**max_treedepth - 1
    return run.finished(vectors, stats)


def _numpyro_nuts(logp: LogDensity, target_accept: float, tune: int, max_treedepth: int) -> Kernel:
    from numpyro.infer.hmc import hmc

    initialise, move = hmc(potential_fn_gen=lambda data: lambda x: -logp(x, data), algo="NUTS")

    def begin(x: "Traced", key: "Traced", data: Data) -> tuple[State, int]:
        options = {"target_accept_prob": target_accept, "max_tree_depth": max_treedepth, "trajectory_length": None}
        return initialise(x, tune, model_args=(data,), rng_key=key, **options), 1

    def step(state: State, data: Data) -> tuple[State, dict[str, "Traced"]]:
        state = move(state, model_args=(data,))
        stats = {"diverging": state.diverging, "energy": state.energy, "lp": -state.potential_energy}
        return state, stats | {"x": state.z, "n_steps": state.num_steps, "gradients": state.num_steps}

    return Kernel(begin, step, tune)


def _blackjax_nuts(logp: LogDensity, target_accept: float, tune: int, max_treedepth: int) -> Kernel:
    """`blackjax.window_adaptation` is one call, which nothing could stop. These are its parts."""
    import jax
    from blackjax.adaptation.metric_recipes import lookup_recipe
    from blackjax.adaptation.staged_adaptation import _make_engine, build_schedule
    from blackjax.mcmc import nuts

    metric = lookup_recipe("welford_diag").build_core()
    untuned, update, final = _make_engine(metric, target_acceptance_rate=target_accept)
    move, schedule = nuts.build_kernel(), jax.numpy.asarray(build_schedule(tune))

    def begin(x: "Traced", key: "Traced", data: Data) -> tuple[State, int]:
        return (nuts.init(x, lambda x: logp(x, data)), untuned(x, 1.0), key, 0), 1

    def step(state: State, data: Data) -> tuple[State, dict[str, "Traced"]]:
        point, tuning, key, done = state
        step_size = jax.numpy.where(done < tune, tuning.step_size, final(tuning)[0])
        key_now = jax.random.fold_in(key, done)
        point, info = move(key_now, point, lambda x: logp(x, data), step_size, final(tuning)[1], max_treedepth)
        tuning = jax.lax.cond(
            done < tune,
            lambda: update(tuning, schedule[done], point.position, point.logdensity_grad, info.acceptance_rate),
            lambda: tuning,
        )
        stats = {"diverging": info.is_divergent, "energy": info.energy, "lp": point.logdensity}
        steps = info.num_integration_steps
        return (point, tuning, key, done + 1), stats | {"x": point.position, "n_steps": steps, "gradients": steps}

    return Kernel(begin, step, tune)


def _mclmc(logp: LogDensity, tune: int, desired_energy_var: float) -> Kernel:
    import jax
    from blackjax import mclmc_find_L_and_step_size
    from blackjax.mcmc import mclmc

    move = mclmc.build_kernel()

    def begin(x: "Traced", key: "Traced", data: Data) -> tuple[State, int]:
        def density(x: "Traced") -> "Traced":
            return logp(x, data)

        first, second, key = jax.random.split(key, 3)
        # It tunes in three stages, each a tenth as long as the run that it is told of.
        point, tuned, steps = mclmc_find_L_and_step_size(
            move, 3 * tune, mclmc.init(x, density, first), second, density, desired_energy_var=desired_energy_var
        )
        return (point, tuned, key), 1 + 2 * steps

    def step(state: State, data: Data) -> tuple[State, dict[str, "Traced"]]:
        point, tuned, key = state
        key, key_now = jax.random.split(key)
        point, info = move(key_now, point, lambda x: logp(x, data), tuned.inverse_mass_matrix, tuned.L, tuned.step_size)
        stats = {"x": point.position, "lp": point.logdensity, "diverging": ~info.nonans}
        return (point, tuned, key), stats | {"gradients": jax.numpy.asarray(2)}

    return Kernel(begin, step, warm_up=0, block=200)
