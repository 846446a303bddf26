"""One run of Hamiltonian Monte Carlo on the net, from a random start.

A net's posterior is narrow and curved, and NUTS would run every trajectory to its cap, so lengths are simply drawn
at random. The step size and the mass keep adapting, ever more slowly, as in Andrieu and Thoms (2008).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...neural_net import FEW_ROWS
from .gradient import Target, log_density
from .layout import Layout
from .leapfrog import EVERY, Mass, leapfrog

ACCEPTANCE = 0.8
RETRIES = 2
DAMPING = 0.1  # the share by which correlations in the mass are shrunk, since they change as the chain moves
# Warm-up, by the fraction of it done. Trajectories grow to their full length; then what was held is let go; and
# until a little later any small error in energy is accepted, which reaches the posterior sooner.
GROWING_UNTIL, HELD_UNTIL, LENIENT_UNTIL = 0.2, 0.3, 0.6
# Left free from the start, the noise explains fine structure away and the inputs behind it are switched off for good.
HELD = ("z_noise", "noise_variation", "df", "relevance")


class Stats(NamedTuple):
    lp: float
    energy: float
    diverging: bool
    acceptance_rate: float
    step_size: float
    n_steps: int


class Curvature:
    """The mean outer product of the gradient, block by block, which under the posterior is the mean Hessian."""

    def __init__(self, net: Layout, rows: int) -> None:
        self.edges, group, size = net.edges, net.scaling[0], net.prior.shape[1]
        places = self.edges[:-1, None] + np.arange(np.diff(self.edges).max())
        self.inside, self.places = places < self.edges[1:, None], places.clip(max=size - 1)
        self.identity, self.prior = np.eye(places.shape[1]), net.prior[1] ** -2
        self.blocks = np.tile(rows * self.identity, (len(places), 1, 1))
        # Units trade roles, the faster the fewer the rows, so a weight's mass leans to that of its kin.
        self.kin = np.unique(np.concatenate([group, -np.arange(len(group), size)]), return_inverse=True)[1]
        self.lean = 0.6 if rows <= FEW_ROWS else 0.0

    def learn(self, gradients: Array, gain: float) -> None:
        by_block = gradients.T[self.places]
        self.blocks += gain * (by_block @ by_block.mT / len(gradients) - self.blocks)

    def mass(self, held: list[int]) -> tuple[Mass, float]:
        """With how far a typical element moves in unit time."""
        own = self.blocks.diagonal(axis1=1, axis2=2)[self.inside]
        typical = (np.bincount(self.kin, own) / np.bincount(self.kin))[self.kin]
        added = (1 - self.lean) * DAMPING * own + self.lean * typical + self.prior
        blocks = (1 - self.lean) * (1 - DAMPING) * self.blocks + self.identity * added[self.places][:, None]
        mass = Mass.of(self.edges, blocks, self.inside & ~np.isin(self.places, held))
        return mass, float(np.mean(blocks.diagonal(axis1=1, axis2=2)[self.inside] ** -0.5))


def chain(
    net: Layout, target: Target, rng: np.random.Generator, warmup: int, most_steps: int
) -> Iterator[tuple[Array, Stats]]:
    """Endless states of one run, its warm-up first. A trajectory has at most `most_steps` steps, on average."""
    theta, curvature = _start(net, rng), Curvature(net, len(target.t))
    held = [i for name in HELD if name in net.index for i in net.index[name].flat]
    walking = ("shape",) if net.varying else ("shape", "noise_level")
    spreads = [int(net.index[name]) for name in walking if name in net.index]
    step, i = 0.1, 0
    while True:
        age = i / warmup
        if i % (1 + i // 30) == 0:  # the mass changes ever more slowly, and need not be factorised each time
            mass, reach = curvature.mass(held if age < HELD_UNTIL else [])
        # Long enough for a typical weight to cross its prior, if the plan allows.
        length = min(5 / (step * reach), most_steps, 8 + most_steps * age / GROWING_UNTIL)
        steps, size = int(np.ceil(length * rng.uniform(0.5, 1.5))), step * rng.uniform(0.6, 1.2)
        theta, stats, seen = transition(target, theta, size, mass, steps, rng, lenient=age < LENIENT_UNTIL)

        gain = 0.5 if age < GROWING_UNTIL else min(0.25, 6 / i) if age >= 1 else max(0.15, 6 / warmup)
        step *= np.exp(gain * (stats.acceptance_rate * (stats.step_size == size) - ACCEPTANCE))
        if seen is not None:
            curvature.learn(seen, gain / 2 if age >= 1 else 0.25)
        yield theta, stats
        if age >= HELD_UNTIL and not net.alpha:
            theta = rescaled(net, theta, rng)
        if age >= GROWING_UNTIL:
            for place in spreads:
                theta = _walked(target, theta, place, rng)
        i += 1


def _walked(target: Target, theta: Array, place: int, rng: np.random.Generator) -> Array:
    """Random-walk steps, long and short, in a parameter that alone sets the spread of y.

    Far from its posterior its gradient grows with the rows, and so does its mass. Trajectories would only creep.
    """
    gradient = np.empty(len(theta))
    height = log_density(target, theta, gradient)
    for width in np.geomspace(1, 3 / np.sqrt(len(target.t)), 4):
        offered = theta.copy()
        offered[place] += width * rng.normal()
        if (there := log_density(target, offered, gradient)) > height - rng.exponential():
            theta, height = offered, there
    return theta


def _start(net: Layout, rng: np.random.Generator) -> Array:
    """Hidden units from the prior, a nearly flat function, and noise that accounts for all of the target.

    The relevances start high, since a run smooths a sharp unit sooner than it sharpens a smooth one.
    """
    theta, count = net.prior[0].copy(), len(net.scaling[0])
    theta[:count] = rng.normal(size=count)
    theta[net.index["z_output"][0] : count] *= 0.1
    for name, value in {"relevance": 0.7, "noise_level": 0, "shape": 0}.items():
        if name in net.index:
            theta[net.index[name]] = value
    return theta


def transition(
    target: Target, theta: Array, size: float, mass: Mass, steps: int, rng: np.random.Generator, lenient: bool = False
) -> tuple[Array, Stats, Array | None]:
    """The next state, its statistics and, if it moved, some of the gradients on the way.

    A trajectory that blows up is tried again with smaller steps. That is reversible, and so is accepted, only if
    the way back blows up at all the larger steps too.
    """
    momentum, seen = mass.momentum(rng), np.empty((-(-steps // EVERY), len(theta)))
    failed: list[float] = []
    while True:
        end, final = theta.copy(), momentum.copy()
        before, after, energy, error = leapfrog(target, end, final, mass, size, steps, seen)
        if error < np.inf or len(failed) == RETRIES:
            break
        failed, size = [*failed, size], size / 3
    back = (leapfrog(target, end.copy(), -final, mass, larger, steps, seen.copy())[-1] for larger in failed)
    chance = float(np.exp(-max(error, 0)))
    moved = (lenient and error < 5) or (rng.random() < chance and all(error == np.inf for error in back))
    stats = Stats(after if moved else before, energy, error == np.inf, chance, size, steps)
    return (end, stats, seen) if moved else (theta, stats, None)


def rescaled(net: Layout, theta: Array, rng: np.random.Generator) -> Array:
    """θ with each scale redrawn given the weights that it governs, which leaves the function as it is.

    Trajectories move a scale well where the data say little about its weights, and this where they say much.
    """
    theta, group = theta.copy(), net.scaling[0]
    z, member, scales = theta[: len(group)], group - len(group), slice(len(group), group.max() + 1)
    mean, sd = net.prior[:, scales]
    # Under a flat prior on log s, Σw²/s² is χ². That is the proposal, so only the prior is left to accept it by.
    shift = np.log(np.bincount(member, z * z) / rng.chisquare(np.bincount(member))) / 2
    shift *= rng.exponential(size=len(shift)) > shift * (theta[scales] - mean + shift / 2) / sd**2
    theta[scales] += shift
    z *= np.exp(-shift)[member]
    return theta
