"""When an engine's chains have run long enough."""

from collections.abc import Iterator

import numpy as np

from ..core.arrays import Array, Draws
from ..core.chains import ess_bulk, ess_tail, r_hat

ENOUGH_ESS, ENOUGH_R_HAT = 500, 1.009  # a margin inside the usual 400 and 1.01


def mixing(chains: Array) -> tuple[float, float]:
    """The least effective sample size, in the bulk or a tail, and the greatest R-hat of quantity × chain × draw."""
    if chains.shape[2] < 4 or np.isnan(chains).any():
        return np.nan, np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        ess = min(min(ess_bulk(x), ess_tail(x)) for x in chains)
        return ess, float(np.max([r_hat(x) for x in chains])) if chains.shape[1] > 1 else 1.0


def shortfall(watched: Draws, chains: int, draws: int) -> float:
    """Roughly how many times longer the chains need to be. Only the quantities that look worst are judged."""
    if draws < 50:
        return 1.0
    x = np.hstack([each.reshape(chains * draws, -1) for each in watched.values()]).T.reshape(-1, chains, draws)
    x = x[np.ptp(x, axis=(1, 2)) > 0]
    worst = np.unique(np.concatenate([np.argsort(-each)[:3] for each in _mixing_statistics(x)]))
    ess, r_hat = mixing(x[worst])
    short = min(ENOUGH_ESS, chains * draws / 4) / ess if ess > 0 else np.inf
    return max(short, 1.5) if chains * draws >= 1000 and not r_hat < ENOUGH_R_HAT else short


def _mixing_statistics(x: Array) -> Iterator[Array]:
    """For each quantity, its spread and its tails: how alike neighbouring draws are, and how unlike half-chains."""
    low, middle, high = np.quantile(x, [0.05, 0.5, 0.95], axis=(1, 2), keepdims=True)
    for values in (x, np.abs(x - middle), x < low, x > high):
        z = values - values.mean(axis=(1, 2), keepdims=True)
        z /= z.std(axis=(1, 2), keepdims=True) + 1e-300
        yield (z[..., 1:] * z[..., :-1]).mean(axis=(1, 2))
        yield np.square([half.mean(axis=2) for half in np.array_split(z, 2, axis=2)]).mean(axis=(0, 2))
