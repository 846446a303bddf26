"""Which quantities' dependence a reference claims, and what a pass must say of the rest."""

import math
from collections.abc import Sequence

import numpy as np

from zoo.diagnostics.diagnosis import listed
from zoo.models import Array

MARGINALS_ONLY = "Dependence was not tested: the reference gives only marginals."


def claimed_pairs(owners: Array, joint: Sequence[Sequence[str]] | None) -> tuple[Array, Array]:
    """The pairs of quantities whose dependence the reference claims, given the variable that each belongs to."""
    i, j = np.triu_indices(len(owners), 1)
    if joint is None:
        return i, j
    groups = {name: k for k, group in enumerate(joint) for name in group}
    group = np.array([groups.get(owner, np.nan) for owner in owners])
    together = group[i] == group[j]
    return i[together], j[together]


def untested_dependence(owners: Array, joint: Sequence[Sequence[str]] | None, pairs: int) -> tuple[str, ...]:
    """The caveat, if there is one, when this many pairs were tested."""
    if joint is None or pairs == math.comb(len(owners), 2):
        return ()
    if not pairs:
        return (MARGINALS_ONLY,)
    groups = [", ".join(group) for group in joint if np.isin(owners, group).sum() > 1]
    return (f"Dependence was tested only within {listed([f'({group})' for group in groups])}.",)
