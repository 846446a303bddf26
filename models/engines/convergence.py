"""When an engine's chains have run long enough."""

import numpy as np

from ..core.arrays import Array
from ..core.chains import ess_bulk, ess_tail, r_hat


def mixing(chains: Array) -> tuple[float, float]:
    """The least effective sample size, in the bulk or a tail, and the greatest R-hat of quantity × chain × draw."""
    if chains.shape[2] < 4 or np.isnan(chains).any():
        return np.nan, np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        ess = min(min(ess_bulk(x), ess_tail(x)) for x in chains)
        return ess, float(np.max([r_hat(x) for x in chains])) if chains.shape[1] > 1 else 1.0
