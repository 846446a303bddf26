"""With no reference, the entries are held to one another: the gradient test cannot see a mode that a run missed."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special, stats

from zoo.inference.samplers.density import Density, Function
from zoo.models import Array, Draws, Model
from zoo.storage.axes import element_labels
from zoo.studies.check.agreement import Reference, agree
from zoo.studies.check.targets import evaluated, model_axes
from zoo.studies.check.verdict import CLEAR

from .answers import few
from .entries import Attempt, Entry

MISSED = 0.02  # the share of the posterior that a run may not miss
MARGIN = 1.5  # a point is outside a run's region if it is this many times as far out as its furthest draw
LEAST_BEYOND = 20  # draws of another chain out there, before the place is searched
PROBES = 1000


def crosschecked(entries: Sequence[Entry], models: Sequence[Model], shared: Sequence[str], seed: int) -> list[Entry]:
    """The entries, each on its model, with any that missed a mode or that another contradicts no longer right."""
    rng, found = np.random.default_rng([seed, 2]), list(entries)
    for model in dict.fromkeys(models):
        if not model.discrete_value_vars:
            density = Density(model, 0)
            chains = list(_chains(entries, density))
            for k in (k for k, own in enumerate(models) if own is model):
                attempts = [_searched(each, density, chains, rng) for each in entries[k].attempts]
                found[k] = dataclasses.replace(entries[k], attempts=tuple(attempts))
    return _compared(found, shared, models[0])


def _chains(entries: Sequence[Entry], density: Density) -> Iterator[tuple[str, Array]]:
    """Every chain that has this model's variables, in its unconstrained coordinates."""
    for entry in entries:
        for attempt in entry.attempts:
            if all(variable.name in attempt.draws for variable in density.model.free_RVs):
                with np.errstate(all="ignore"):
                    chains = density.vectors(attempt.draws)
                yield from ((entry.name, x[np.isfinite(x).all(axis=1)]) for x in chains)


def _searched(attempt: Attempt, density: Density, chains: list[tuple[str, Array]], rng: np.random.Generator) -> Attempt:
    """Other chains only say where to look, so they need not be right. The model's density says what mass is there."""
    if not _settled(attempt):
        return attempt
    logp, own = density.function("value"), np.concatenate(density.vectors(attempt.draws))
    region, log_mass = _Region(own), None
    for name, chain in chains:
        if len(beyond := chain[~region.holds(chain)]) < LEAST_BEYOND or not np.ptp(beyond, axis=0).all():
            continue
        if log_mass is None:  # an upper bound, as no distribution has more entropy than the Gaussian of its covariance
            log_mass = _evaluated(logp, rng.choice(own, PROBES)).mean() + region.gaussian.entropy()
        proposal = _gaussian(beyond)
        probes = proposal.rvs(PROBES, random_state=rng).reshape(PROBES, -1)
        log_weights = np.where(region.holds(probes), -np.inf, _evaluated(logp, probes) - proposal.logpdf(probes))
        share = special.expit(special.logsumexp(log_weights) - np.log(PROBES) - log_mass)
        if share > MISSED:
            why = f"It misses a mode, which {name} found: about {share:.0%} of the posterior, or more, lies there."
            return dataclasses.replace(attempt, outcome="wrong", reason=why, cause="")
    return attempt


class _Region:
    """The region that some draws cover, with a margin."""

    def __init__(self, draws: Array) -> None:
        self.gaussian, low, high = _gaussian(draws), draws.min(axis=0), draws.max(axis=0)
        self.centre, self.half_width = (low + high) / 2, MARGIN * (high - low) / 2
        self.radius = MARGIN * self._distance(draws).max()

    def holds(self, x: Array) -> Array:
        return (np.abs(x - self.centre) <= self.half_width).all(axis=1) & (self._distance(x) <= self.radius)

    def _distance(self, x: Array) -> Array:
        return np.linalg.norm(self.gaussian.cov_object.whiten(x - self.gaussian.mean), axis=1)


def _gaussian(x: Array) -> stats.rv_continuous:
    """With the draws' moments: their correlations too, if they are enough to show them."""
    size, sd = x.shape[1], x.std(axis=0)
    if len(x) < 10 * size:
        return stats.multivariate_normal(x.mean(axis=0), stats.Covariance.from_diagonal(sd**2))
    root = sd[:, None] * np.linalg.cholesky(np.corrcoef(x, rowvar=False) + 1e-10 * np.eye(size))
    return stats.multivariate_normal(x.mean(axis=0), stats.Covariance.from_cholesky(root))


def _evaluated(logp: Function, x: Array) -> Array:
    """−∞ where the model has no density."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(evaluated(logp, x)[0], nan=-np.inf, neginf=-np.inf)


def _settled(attempt: Attempt) -> bool:
    return attempt.outcome == "right" or attempt.cause == "untested"


def _compared(entries: list[Entry], shared: Sequence[str], model: Model) -> list[Entry]:
    """Two that differ cannot both be right. Where the model has no test, two that agree vouch for each other."""
    pooled = {k: _pooled(entry, shared) for k, entry in enumerate(entries) if all(map(_settled, entry.attempts))}
    labels, disputed, vouched = element_labels(model_axes(model)), dict[int, str](), dict[int, str]()
    for i, j in itertools.combinations(pooled, 2):
        found = agree(pooled[i], Reference(pooled[j], independent=False), labels=labels)
        for ours, theirs in ((i, j), (j, i)):
            if found.excess > CLEAR:
                quantity, other = found.off.quantity.iloc[0], entries[theirs].name
                disputed.setdefault(ours, f"It and {other} differ on {quantity}; only a reference can say which errs.")
            elif found.verdict == "pass":
                vouched.setdefault(
                    ours, f"The gradient test does not apply, but it agrees with {entries[theirs].name}."
                )

    def revised(k: int, attempt: Attempt) -> Attempt:
        attempt = dataclasses.replace(attempt, draws={})
        if k in disputed:
            return dataclasses.replace(attempt, outcome="unsettled", reason=disputed[k])
        if attempt.cause != "untested":
            return attempt
        if k in vouched:
            return dataclasses.replace(attempt, outcome="right", reason="", notes=(*attempt.notes, vouched[k]))
        return dataclasses.replace(attempt, reason=f"{attempt.reason} No other entry confirms its draws.")

    return [
        dataclasses.replace(entry, attempts=tuple(revised(k, attempt) for attempt in entry.attempts))
        for k, entry in enumerate(entries)
    ]


def _pooled(entry: Entry, shared: Sequence[str]) -> Draws:
    """The chains of all its seeds, cut to one length."""
    length = min(attempt.draws[shared[0]].shape[1] for attempt in entry.attempts)
    return few({name: np.concatenate([each.draws[name][:, :length] for each in entry.attempts]) for name in shared})
