"""Which solver suits a kernel and its data: an exact one where that is cheap, else the cheaper that is accurate.

Inducing points suit a function that is smooth beside its noise, and neighbours one that is rough. Each approximation
is grown until its error, which is measured on the data at hand, is small or its cost is too great.
"""

import dataclasses

import numpy as np

from ...core.arrays import Array
from ...core.threads import one_blas_thread
from ...parts.inducing import MAX_SIZE, InducingPoints, Neighbours, Points
from ...parts.kernels.covariance import Covariance
from .modes import LogPosterior, Mode, climb, find_modes
from .process import Process, weights
from .solvers.dense import most_rows, require_dense
from .solvers.low_rank import LowRank
from .solvers.neighbours import Vecchia
from .system import Choice, System
from .thinning import sketch

MANY_ROWS, MAX_NEIGHBOUR_ROWS = 30_000, 3_000_000
DENSE_ROWS, FIXED_DENSE_ROWS = 1000, 4000  # with fixed hyperparameters one factorisation is all
PILOT_ROWS, GROWTH_ROWS, GROWTH_TERMS = 400, 30_000, 3000  # on which the modes are first sought, and solvers grown
EXACT = 0.05  # nats in all, which a basis aims at for as long as it is small
CLOSE = 0.01  # nats a row: as much as a mean that is off by a seventh of a predictive sd
SIZES, REACHES = (16, 24, 32), (32, 64, 128, 256)  # the neighbours that are tried, in the likelihood and to predict


def settled(choice: Choice, system: System, sweeping: bool = False) -> Choice:
    """The choice with any approximation frozen. Refuses what the solver cannot do.

    `sweeping` says that it will be solved many times even if its hyperparameters are fixed.
    """
    rows, inputs = system.X.shape
    if choice == "dense":
        require_dense(system.X, 'use solver="auto"')
    if choice == "state-space" and not system.is_markov:
        raise ValueError(
            "the state-space solver takes one input and a sum of Exponential, Matern32 or Matern52 kernels, "
            "with the gaussian family and no weights or known errors"
        )
    small = rows <= min(DENSE_ROWS if system.covariance.hypers or sweeping else FIXED_DENSE_ROWS, most_rows(inputs))
    if choice not in ("auto", "low-rank", "neighbours") or (choice == "auto" and (small or system.is_markov)):
        return choice
    with one_blas_thread():
        modes = []
        if system.covariance.hypers:
            modes = find_modes(LogPosterior(system.pilot(PILOT_ROWS).process("dense")))
        if choice == "low-rank":
            return _basis(system, modes, MAX_SIZE, np.inf)[0]
        return _neighbours(system, modes)[0] if choice == "neighbours" else _cheapest(system, modes)


def _cheapest(system: System, modes: list[Mode]) -> Choice:
    """A draw costs about the same on a few hundred inducing points as on neighbours, and ten times that on 1,500."""
    reducible = LowRank.takes(system.covariance, system.noise)
    if reducible:
        basis, error = _basis(system, modes, int(np.clip(6 * len(system) ** 0.5, 400, 800)), 5 * CLOSE)
        if error <= CLOSE:
            return basis
    neighbours, least, modes = _neighbours(system, modes)
    # In one or two inputs the error can fall off a cliff once there are points enough. In more it falls slowly.
    if reducible and least > CLOSE and (system.X.shape[1] <= 2 or error < 8 * least):
        basis, error = _basis(system, modes, min(MAX_SIZE, len(system) // 2), least)
        if error <= least / 2:
            return basis
    return neighbours


def _basis(system: System, modes: list[Mode], most: int, give_up: float) -> tuple[InducingPoints, float]:
    """Make a basis for where the posterior is thought to be, find the posterior on it, and repeat until they agree.

    Gives its error too, in nats a row.
    """
    covariance, goal = system.covariance, EXACT / len(system)
    system, thetas, strictness = system.pilot(GROWTH_ROWS), _probes(covariance, modes), 1.0
    for attempt in range(10):
        noise = system.noise.typical(covariance.noise(thetas.T).min())
        tolerance = max(strictness * goal * noise, covariance.floor(thetas[0]) * goal / EXACT / 10)
        basis = InducingPoints(_points(thetas), float(tolerance), most)
        process = system.process(basis)
        solver, before = process.solver, modes
        assert isinstance(solver, LowRank)
        full = solver.size == most
        if full and (error := solver.errors(thetas[:1], 2000)[0]) > give_up:
            break
        if modes:
            modes = find_modes(LogPosterior(process), modes)
            thetas = _probes(covariance, modes)
        error = solver.errors(thetas[:1] if full else thetas).max()
        still = not modes or min(mode.distance(modes[0].centre) for mode in before) < 2 + len(modes[0].centre) ** 0.5
        # The first basis was made for a few rows' vague posterior. Remake it, unless it is too small to matter.
        if (error < goal and (attempt or not modes or solver.size < 150)) or (full and (still or attempt > 1)):
            break
        if still and error >= goal:
            strictness /= 10
    return dataclasses.replace(basis, modes=_points([mode.centre for mode in modes])), float(error)


def _neighbours(system: System, modes: list[Mode]) -> tuple[Neighbours, float, list[Mode]]:
    """Find the neighbours under a kernel, the kernel on those neighbours, and repeat; then count how many it takes.

    Gives the error of its predictions too, in nats a row, and the modes.
    """
    covariance, rows = system.covariance, len(system)
    if rows > MAX_NEIGHBOUR_ROWS:
        raise ValueError(
            f"a GP this rough is limited to {MAX_NEIGHBOUR_ROWS:,} rows, not {rows:,}. Use fewer, a smoother kernel "
            '(SE), or solver="low-rank" to accept a measured error'
        )

    def on(theta: Array) -> tuple[Vecchia, Process]:
        solver = system.process(Neighbours(_points([theta]), SIZES[1], SIZES[1])).solver
        assert isinstance(solver, Vecchia)
        return solver, Process(sketch(solver, GROWTH_TERMS), system.mean)

    for _ in range(4 if modes else 0):
        posterior, start = LogPosterior(on(covariance.at(modes[0].centre))[1]), modes[0].centre
        climbed = (climb(posterior, mode.centre, mode.root, [], 30, 0.3) or mode for mode in modes[:3])
        modes = sorted(climbed, key=lambda mode: -mode.height)
        best = modes[0]
        modes = [best, *(m for m in modes[1:] if m.height > best.height - 20 and best.distance(m.centre) > 3)]
        if modes[0].height - posterior(start[None])[0] < 2 * len(start):
            break
    theta = covariance.at(modes[0].centre) if modes else covariance.fixed
    solver, few = on(theta)
    error = solver.errors(theta, weights(system.mean, few.grams(theta[None])[1][0])[0])
    # A pass over the rows costs the cube of the neighbours for each, and many rows cannot afford the most.
    sizes, reaches = (SIZES, REACHES) if rows <= MANY_ROWS else (SIZES[:1], REACHES[:-1])
    size = next((size for size in sizes if error(size) <= 2 * CLOSE), sizes[len(sizes) // 2])
    reach = next((reach for reach in reaches if error(reach) <= CLOSE / 4), reaches[-1])
    return Neighbours(_points([theta]), size, reach, _points([mode.centre for mode in modes])), error(reach), modes


def _points(rows: Array | list[Array]) -> Points:
    return tuple(tuple(row.tolist()) for row in rows)


def _probes(covariance: Covariance, modes: list[Mode]) -> Array:
    """θ at each mode, and where its posterior asks most of a basis: shorter lengthscales, and periods either way."""
    if not modes:
        return covariance.fixed[None]
    kind = np.zeros(len(covariance.fixed), dtype=object)
    for name, at in (slot for slots in covariance.slots for slot in slots.items()):
        kind[at] = name
    shorter, period = (1.0 * (kind[covariance.free] == name) for name in ("lengthscale", "period"))
    points = []
    for mode in modes[:2]:
        reach = (3 * np.linalg.norm(mode.root, axis=1)).clip(max=0.4)
        points += [mode.centre + reach * move for move in (0, period - shorter, -period - shorter)]
    return covariance.at(np.array(list(dict.fromkeys(map(tuple, points)))))
