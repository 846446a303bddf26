"""One simulation: draw a truth and data from the prior, fit those data, and rank the truth among the draws."""

import copy
import dataclasses
from dataclasses import dataclass

import numpy as np
from scipy import stats

from zoo.inference.routes import Route, Settings
from zoo.models import Array, Draws, Method, Model, Posterior, thin
from zoo.studies.check.discrepancies import Chains
from zoo.tables import Data

LEVELS = 50  # the ranks 0 … 49, among 49 draws
LONGER = (1, 4, 16)  # a chain that is worth fewer draws than are ranked is run again, this many times as long
MOST_DRAWS = 250  # in each chain, at which the quantities are computed
LIKELIHOOD = "log_likelihood"


@dataclass(frozen=True, eq=False)
class Outcome:
    """A rank for each quantity, or why there are none."""

    ranks: Array | None
    sampler: str = ""
    form: str = ""
    mixed: bool = True
    diverged: bool = False
    error: str = ""


def from_prior(posterior: Posterior[Method], size: int, seed: int) -> tuple[Draws, Array]:
    """Truths, and the targets that each gives. They come from the textbook model, and so owe the algebra nothing."""
    import pymc as pm

    model, name = posterior.textbook(), type(posterior.model).__name__
    if model.potentials or [variable.name for variable in model.observed_RVs] != ["y"] or not model.free_RVs:
        raise ValueError(f"{name} cannot be simulated: it needs free variables, one observed y, and no Potential")
    variables = [*model.free_RVs, *model.deterministics]
    try:
        with np.errstate(all="ignore"):
            # One more than is needed, as a single draw would lose its axis. Compiling would cost more than it saves.
            *values, y = pm.draw([*variables, model["y"]], size + 1, random_seed=seed, mode="FAST_COMPILE")
    except NotImplementedError:
        raise ValueError(f"{name} has an improper prior, from which no data can be simulated") from None
    return {variable.name: x[:size] for variable, x in zip(variables, values, strict=True)}, y[:size]


def quantities(posterior: Posterior[Method], draws: Draws) -> Draws:
    """What is ranked. A sampler that ignores the data gets every parameter's rank right, but not the likelihood's."""
    return posterior.model.monitored(draws, posterior.data) | {LIKELIHOOD: posterior.log_likelihood(draws)}


def simulate(
    model: Method, data: Data, settings: Settings, truths: Draws, targets: Array, seeds: Array
) -> list[Outcome]:
    """A batch of simulations under the resolved `model`. They share one textbook model, and swap its data."""
    textbook = model.condition(data.X, data.y).textbook() if settings.form == "textbook" else None
    outcomes = []
    for k, (y, seed) in enumerate(zip(targets, seeds.tolist(), strict=True)):
        simulated = copy.copy(data)
        simulated.y = y
        truth = {name: x[k : k + 1] for name, x in truths.items()}
        try:
            outcomes.append(_ranked(model, simulated, dataclasses.replace(settings, seed=seed), truth, textbook))
        except (ValueError, RuntimeError, ArithmeticError) as error:  # a wide prior can give data that nothing fits
            outcomes.append(Outcome(None, error=str(error).partition("\n")[0]))
    return outcomes


def _ranked(model: Method, data: Data, settings: Settings, truth: Draws, textbook: Model | None) -> Outcome:
    if not np.isfinite(data.y).all():
        raise ValueError("the prior gave data that are not finite")
    posterior = model.condition(data.X, data.y)
    if textbook is not None:
        textbook.set_data("t", data.y)
    route = Route(posterior, settings.sampler, settings.form, textbook)
    for times in LONGER:
        sample, form = route.run(settings.seed, settings.chains, times * (settings.draws or 0), lambda fraction: None)
        spaced = {name: x[:, :: -(-x.shape[1] // MOST_DRAWS)] for name, x in sample.draws.items()}
        draws = _columns(quantities(posterior, dataclasses.replace(sample, draws=spaced).flat))
        if not np.isfinite(draws).all():
            raise ValueError("some posterior draws were not finite")
        chains = Chains(draws.reshape(len(draws), settings.chains, -1), sample.independent)
        mixed = bool(chains.ess(stats.rankdata(chains.flat, axis=1)).min() >= LEVELS - 1)
        if mixed:
            break
    kept, true = thin({"": draws.T}, LEVELS - 1)[""].T, _columns(quantities(posterior, truth))
    ties = np.random.default_rng(settings.seed).spawn(1)[0].integers((kept == true).sum(axis=1) + 1)
    return Outcome(
        (kept < true).sum(axis=1) + ties, sample.sampler, form, mixed, bool(np.any(sample.stats.get("diverging", 0)))
    )


def _columns(draws: Draws) -> Array:
    """Quantity × draw, with the variables in alphabetical order."""
    return np.vstack([np.reshape(draws[name], (len(draws[name]), -1)).T for name in sorted(draws)])
