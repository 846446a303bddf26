"""Which solver suits a kernel and its data, and how the low-rank one grows its basis."""

import dataclasses

import numpy as np

from ...core.arrays import Array, centre_and_scale
from ...core.threads import one_blas_thread
from ...parts.inducing import MAX_SIZE, InducingPoints
from ...parts.kernels.covariance import Covariance
from ...parts.means import Mean
from .modes import LogPosterior, Mode, find_modes
from .process import Process
from .solvers import state_space
from .solvers.dense import Dense, most_rows
from .solvers.low_rank import ACCEPTABLE, LowRank
from .solvers.solver import Solver

type Choice = str | InducingPoints

MAX_ROWS, MAX_INPUTS = 20_000_000, 200
BEARABLE_ROWS = 4000  # up to here an exact dense fit is preferred to a doubtful low-rank one
PILOT_ROWS, STATE_SPACE_PILOT_ROWS = 400, 20_000  # on which the modes are first sought
GOAL = 0.05  # nats
HOPELESS = 0.005  # nats a row: what the basis misses is then 1% of the noise variance


def make_solver(choice: Choice, covariance: Covariance, X: Array, R: Array) -> Solver:
    if isinstance(choice, InducingPoints):
        with one_blas_thread():
            return LowRank(covariance, X, R, choice)
    if choice == "auto":
        choice = _by_size(covariance, X)
    return (state_space.StateSpace if choice == "state-space" else Dense)(covariance, X, R)


def require_size(X: Array) -> None:
    for count, most, what in ((len(X), MAX_ROWS, "rows"), (X.shape[1], MAX_INPUTS, "inputs")):
        if count > most:
            raise ValueError(f"a GP is limited to {most:,} {what}, not {count:,}; use fewer, or a linear method")


def _by_size(covariance: Covariance, X: Array) -> str:
    if state_space.suits(covariance, X) and len(X) > (300 if covariance.hypers else 1000):
        return "state-space"
    # With fixed hyperparameters one factorisation is all; with many inputs a small basis is unlikely to do.
    most = BEARABLE_ROWS if not covariance.hypers else 1000 if X.shape[1] <= 2 else 2000
    return "dense" if len(X) <= min(most, most_rows(X.shape[1])) else "low-rank"


def settled(choice: Choice, covariance: Covariance, mean: Mean, X: Array, y: Array) -> Choice:
    """The choice with any basis frozen. Refuses what the solver cannot do."""
    if choice == "state-space" and not state_space.suits(covariance, X):
        raise ValueError(
            "the state-space solver takes one input and a sum of Exponential, Matern32 or Matern52 kernels"
        )
    if choice != "low-rank" and (choice != "auto" or _by_size(covariance, X) != "low-rank"):
        return choice
    rows, dense = len(y), most_rows(X.shape[1])
    bearable = choice == "auto" and rows <= (min(BEARABLE_ROWS, dense) if covariance.hypers else dense)
    with one_blas_thread():
        basis, error = _grown(
            covariance,
            mean,
            X,
            np.column_stack([mean.columns(X), y - mean.offset]),
            most=min(MAX_SIZE, rows // 2) if bearable else MAX_SIZE,
            give_up=np.inf if choice == "low-rank" else HOPELESS * rows,
        )
    if choice == "low-rank" or error <= (ACCEPTABLE if bearable else HOPELESS * rows):
        return basis
    if rows > dense:
        raise ValueError(
            f"no solver can hold this GP: the dense one is limited to {dense:,} rows, not {rows:,}, and the function "
            f"is too rough for the low-rank one's {MAX_SIZE:,} points. Use fewer rows or inputs, a smoother kernel "
            '(SE), a Matérn kernel on one input, or solver="low-rank" to accept a measured error'
        )
    return "dense"


def _grown(
    covariance: Covariance, mean: Mean, X: Array, R: Array, most: int, give_up: float
) -> tuple[InducingPoints, float]:
    """Make a basis for where the posterior is thought to be, find the posterior on it, and repeat until they agree."""
    modes: list[Mode] = []
    if covariance.hypers:
        rows = _pilot_rows(X, PILOT_ROWS)
        modes = find_modes(LogPosterior(Process(Dense(covariance, X[rows], R[rows]), mean)))
    thetas, strictness = _probes(covariance, modes), 1.0
    for attempt in range(10):
        tolerance = max(
            strictness * GOAL * covariance.noise(thetas.T).min() / len(X), covariance.floor(thetas[0]) / len(X) / 10
        )
        basis = InducingPoints(tuple(map(tuple, thetas.tolist())), float(tolerance), most)
        solver = LowRank(covariance, X, R, basis)
        full = solver.size == most
        if full and (error := solver.errors(thetas[:1], 2000)[0]) > give_up:
            break
        before = modes
        if modes:
            modes = find_modes(LogPosterior(Process(solver, mean)), [mode.centre for mode in modes])
            thetas = _probes(covariance, modes)
        error = solver.errors(thetas).max()
        still = not modes or min(mode.distance(modes[0].centre) for mode in before) < 2
        # The first basis was made for a few rows' vague posterior. Remake it, unless it is too small to matter.
        if (error < GOAL and (attempt or not modes or solver.size < 150)) or (full and still):
            break
        if still and error >= GOAL:
            strictness /= 10
    return dataclasses.replace(basis, modes=tuple(tuple(mode.centre.tolist()) for mode in modes)), float(error)


def search(process: Process) -> list[Mode]:
    """The modes. On very many rows a search from afar is dear, so it starts where a few of them point."""
    solver, starts = process.solver, process.solver.starts()
    if isinstance(solver, state_space.StateSpace) and len(solver.X) > 3 * STATE_SPACE_PILOT_ROWS:
        rows = _pilot_rows(solver.X, STATE_SPACE_PILOT_ROWS)
        few = state_space.StateSpace(solver.covariance, solver.X[rows], solver.R[rows])
        starts = [mode.centre for mode in find_modes(LogPosterior(Process(few, process.mean)))]
    return find_modes(LogPosterior(process), starts)


def _pilot_rows(X: Array, count: int) -> Array:
    """About `count` rows that see every scale: half are scattered, and half lie in clusters of nearest neighbours."""
    if len(X) <= count:
        return np.arange(len(X))
    scattered, scale = np.random.default_rng(0).choice(len(X), count // 2, replace=False), centre_and_scale(X)[1]
    distances = (np.square((X - X[row]) / scale).sum(axis=1) for row in scattered[:4])
    return np.union1d(scattered, [np.argpartition(d, count // 8)[: count // 8] for d in distances])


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
