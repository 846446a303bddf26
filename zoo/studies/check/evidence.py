"""A claimed log evidence against the model's own, by bridge sampling.

With p the model's joint density and q any normalised one, r = p / q and s + t = 1, the evidence Z solves

    E_q[r / (s r + t Z)] = E_posterior[Z / (s r + t Z)].

Here q is a normal in unconstrained coordinates, fitted to the first half of each chain. The second half gives the
right side. Both sides average bounded terms, so the Monte Carlo error is finite whatever the tails are.
"""

import dataclasses
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

from zoo.diagnostics.diagnosis import listed
from zoo.inference.samplers.density import Density
from zoo.models import Array, Draws, require

from .agreement import POWER, Agreement, limits, require_length
from .averages import Drifting
from .discrepancies import Chains, Test
from .findings import EVIDENCE
from .targets import coordinate_owners, discrete_names, evaluated, transform_name

if TYPE_CHECKING:
    import pymc as pm

FALSE_ALARMS = 0.002
MUST_SEE = np.log(1.2)
TRUSTED = 0.2  # past this Monte Carlo error, q and the posterior overlap too little for it to be measured
IMPROPER = ("flat", "half_flat", "icar")
CAVEAT = "The estimated evidence takes the draws to be the posterior's, and leaves out any mode that they miss."


class Bridge(NamedTuple):
    """An estimate of the log evidence. `ess` is that of the posterior's side."""

    estimate: float
    mcse: float
    ess: float


def require_evidence(model: "pm.Model", claimed: float) -> None:
    """A ValueError unless the claim is a number and the model has an evidence to set beside it."""
    number = np.ndim(claimed) == 0 and np.asarray(claimed).dtype.kind in "iuf"
    require(number and np.isfinite(claimed), "log_evidence", claimed, "a finite number")
    if improper := [x.name for x in model.free_RVs if getattr(x.owner.op, "name", "") in IMPROPER]:
        raise ValueError(f"the model has no evidence, since the prior of {listed(improper)} is improper")
    if Density(model, 0).logp.graph.random:
        raise ValueError("the model's evidence cannot be estimated, since its log density is itself random")


def weigh_evidence(model: "pm.Model", claimed: float, draws: Draws, independent: bool, seed: int) -> Agreement:
    """The one test that `claimed` is the log evidence, given posterior draws of every free variable."""
    density, rng = Density(model, 0), np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        x = density.vectors(draws)
    require_length(x.shape[1])
    if not np.isfinite(x).all():
        return _inapplicable("some draws are outside the model's support, or rounded onto a bound")
    ratios = _log_ratios(density, x, rng)
    if isinstance(ratios, str):
        return _inapplicable(ratios)
    estimate, mcse, ess = bridge(*ratios, independent)

    error = estimate - claimed
    table = pd.DataFrame([Test("model", EVIDENCE, estimate, float(claimed), error, mcse, error / mcse, ess)])
    table["family"] = "evidence"
    limit = limits(table, {"evidence": FALSE_ALARMS}, {"evidence": 1}, independent)
    table["limit"] = limit if mcse < TRUSTED else np.inf
    table = table.assign(off=table.z.abs() > table.limit, unseen=(limit + special.ndtri(POWER)) * mcse)
    # A discrete variable may rightly stay at one value.
    rhat = Chains(x[..., np.ptp(x, axis=(0, 1)) > 0].transpose(2, 0, 1), independent).rhat().max()
    return Agreement(table.assign(must_see=MUST_SEE), 1, float(rhat), "evidence", (CAVEAT,), notes=_notes(model))


def _inapplicable(reason: str) -> Agreement:
    found = Agreement.inapplicable(f"The log evidence cannot be estimated: {reason}.")
    return dataclasses.replace(found, basis="evidence", remedy="See whether another sampler's draws do better.")


def _log_ratios(density: Density, x: Array, rng: np.random.Generator) -> tuple[Array, Array] | str:
    """log r at the later draws (chain × draw) and at as many draws of q; or else why there are none."""
    model, (chains, length, size) = density.model, x.shape
    owners = coordinate_owners(density)
    whole = np.isin(owners, discrete_names(model))
    angles = np.isin(owners, [name for name in set(owners) if transform_name(model, name) == "circular"])
    if not np.ptp(x, axis=(0, 1)).any() or not np.ptp(x[:, : length // 2], axis=(0, 1))[~whole].all():
        return "the draws never move"
    # Spreading each whole number over its unit interval turns the sum over them into an integral.
    x = x + whole * rng.uniform(-0.5, 0.5, x.shape)
    early, late = x[:, : length // 2].reshape(-1, size), x[:, length // 2 :].reshape(-1, size)
    centre, root = early.mean(axis=0), _root(early)
    function = density.function("value")

    def log_ratio(points: Array) -> Array:
        z = linalg.solve_triangular(root, (points - centre).T, lower=True)
        log_q = -(np.square(z).sum(axis=0) + size * np.log(2 * np.pi)) / 2 - np.log(np.diag(root)).sum()
        with np.errstate(all="ignore"):
            log_p = evaluated(function, np.where(whole, points.round(), points))[0]
        one_turn = (np.abs(points[:, angles]) <= np.pi).all(axis=1)
        return np.where(np.isfinite(log_p) & one_turn, log_p - log_q, -np.inf)

    ours, proposed = log_ratio(late), log_ratio(centre + rng.normal(size=late.shape) @ root.T)
    if not np.isfinite(ours).all():
        return "the model gives some draws no density"
    if not np.isfinite(proposed).any():
        return "a normal that is fitted to the draws lies outside the model's support"
    return ours.reshape(chains, -1), proposed


def _root(x: Array) -> Array:
    """A Cholesky factor of the rows' covariance, with correlations shrunk as far as they look like noise."""
    sd, (count, size) = x.std(axis=0), x.shape
    z = (x - x.mean(axis=0)) / sd
    # The two halves' correlations differ by noise alone, autocorrelation included.
    first, second = (half.T @ half / len(half) for half in (z[: count // 2], z[count // 2 :]))
    correlation, apart = z.T @ z / count, ~np.eye(size, dtype=bool)
    noise, total = np.square(first - second)[apart].sum() / 4, np.square(correlation)[apart].sum()
    shrink = min(noise / total, 1.0) if total > 0 else 0.0
    if count > 10 * size and shrink < 0.5:  # any shrinking would blur a narrow ridge
        shrink = 0.0
    shrink = max(shrink, 1e-12)
    return sd[:, None] * np.linalg.cholesky((1 - shrink) * correlation + shrink * np.eye(size))


def bridge(posterior: Array, proposed: Array, independent: bool) -> Bridge:
    """From log r at posterior draws (chain × draw), and at independent draws of q.

    The error is the two sides' relative errors, added in quadrature.
    """
    chains = Drifting(posterior[None], independent)
    worth = np.fmin(chains.ess(chains.flat)[0], posterior.size)
    odds = np.log(worth / proposed.size)  # log(s / t): each side counts by its effective draws

    def terms(log_z: float) -> tuple[Array, Array]:
        """Logarithms of the terms on the left and on the right, each times s."""
        return special.log_expit(proposed + odds - log_z), odds + special.log_expit(log_z - odds - chains.flat[0])

    def gap(log_z: float) -> float:
        left, right = (special.logsumexp(side) - np.log(side.size) for side in terms(log_z))
        return left - right

    ends = np.concatenate([posterior.ravel(), proposed[np.isfinite(proposed)]])
    estimate = optimize.brentq(gap, posterior.min() - 50 - max(posterior.min() - proposed.max(), 0), ends.max() + 50)
    left, right = (special.softmax(side) * side.size for side in terms(estimate))
    ess = float(np.fmin(chains.ess(right[None])[0], right.size))
    mcse = np.sqrt(left.var() / left.size + right.var() / ess)
    return Bridge(estimate, float(np.hypot(mcse, 1e-12 * estimate)), ess)


def _notes(model: "pm.Model") -> tuple[str, ...]:
    found = []
    if potentials := [each.name for each in model.potentials]:
        found.append(
            f"Potentials ({listed(potentials)}) count as likelihood, constants and all: "
            "one that stands for a prior must be normalised."
        )
    if discrete := discrete_names(model):
        found.append(f"The evidence is summed over the discrete variables ({listed(discrete)}).")
    if ordered := [x.name for x in model.free_RVs if transform_name(model, x.name) in ("ordered", "chain")]:
        found.append(
            f"PyMC does not renormalise a prior that a transform restricts ({listed(ordered)}), nor does this."
        )
    return tuple(found)
