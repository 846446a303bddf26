"""How a resolved GP records what its approximate solver froze: inducing points, or neighbours."""

import numpy as np

from ..core.spec import Spec, is_number, require, require_count
from .kernels.covariance import Covariance

MAX_SIZE, MAX_NEIGHBOURS = 1500, 400
SOLVERS = ("auto", "dense", "state-space", "low-rank", "neighbours")

type Points = tuple[tuple[float, ...], ...]


class InducingPoints(Spec):
    """A frozen basis: greedy pivots of the `reference` kernels' mean, until only `tolerance` of its variance is left.

    Each reference is a whole θ. `modes` says where the posterior's peaks were found, in the free log θ.
    """

    reference: Points
    tolerance: float
    most: int = MAX_SIZE
    modes: Points = ()

    def check(self) -> None:
        _require_points(self)
        require(is_number(self.tolerance) and self.tolerance > 0, "a basis", self, "one from a fit")
        require_count("most", self.most, 1, MAX_SIZE)


class Neighbours(Spec):
    """The rows that are nearest under the one `reference` θ: `size` in the likelihood, and `reach` in a prediction."""

    reference: Points
    size: int
    reach: int
    modes: Points = ()

    def check(self) -> None:
        _require_points(self)
        require_count("size", self.size, 1, MAX_NEIGHBOURS)
        require_count("reach", self.reach, self.size, MAX_NEIGHBOURS)


type Frozen = InducingPoints | Neighbours


def require_solver(solver: object) -> None:
    known = isinstance(solver, InducingPoints | Neighbours) or solver in SOLVERS
    require(known, "solver", solver, f"one of {', '.join(SOLVERS)}")


def _require_points(frozen: Frozen) -> None:
    for name, rows, least in (("reference", frozen.reference, 0), ("modes", frozen.modes, -np.inf)):
        nested = isinstance(rows, tuple) and all(isinstance(row, tuple) for row in rows)
        require(nested and all(is_number(x) and x >= least for row in rows for x in row), name, rows, "numbers")
    require(frozen.reference, "a solver", frozen, "one from a fit")


def require_made_for(frozen: Frozen, covariance: Covariance) -> None:
    fits = {len(theta) for theta in frozen.reference} == {len(covariance.fixed)}
    if not fits or any(len(mode) != len(covariance.free) for mode in frozen.modes):
        raise ValueError('this solver was made for another kernel; use solver="auto"')
