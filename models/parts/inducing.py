"""How a resolved GP records the basis of its low-rank solver."""

import numpy as np

from ..core.spec import Spec, is_number, require, require_count

MAX_SIZE = 1500


class InducingPoints(Spec):
    """A frozen basis: greedy pivots of the `reference` kernels' mean, until only `tolerance` of its variance is left.

    Each reference is a whole θ. `modes` says where the posterior's peaks were found, in the free log θ.
    """

    reference: tuple[tuple[float, ...], ...]
    tolerance: float
    most: int = MAX_SIZE
    modes: tuple[tuple[float, ...], ...] = ()

    def check(self) -> None:
        for name, rows, least in (("reference", self.reference, 0), ("modes", self.modes, -np.inf)):
            nested = isinstance(rows, tuple) and all(isinstance(row, tuple) for row in rows)
            require(nested and all(is_number(x) and x >= least for row in rows for x in row), name, rows, "numbers")
        require(self.reference and is_number(self.tolerance) and self.tolerance > 0, "a basis", self, "one from a fit")
        require_count("most", self.most, 1, MAX_SIZE)
