"""When an engine's chains have run long enough."""

import numpy as np

from ..core.arrays import Array


def mixing(chains: Array) -> tuple[float, float]:
    """The least effective sample size, in the bulk or a tail, and the greatest R-hat of quantity × chain × draw."""
    from arviz_stats.base import array_stats

    with np.errstate(divide="ignore", invalid="ignore"):
        ess = np.min([array_stats.ess(chains), array_stats.ess(chains, method="tail", prob=(0.05, 0.95))])
        return float(ess), float(array_stats.rhat(chains).max()) if chains.shape[1] > 1 else 1.0
