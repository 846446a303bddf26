"""R-hat, effective sample size and Monte Carlo error, for each scalar in a set of chains."""

from collections.abc import Container, Mapping
from itertools import product

import numpy as np
import pandas as pd

from zoo.models import Array, Draws, Labels, axes_in, ess_bulk, ess_tail, mcse_mean, r_hat

COLUMNS = ["r_hat", "ess_bulk", "ess_tail", "mcse_mean"]
LEAST_DRAWS = 4  # in each chain: ArviZ's own floor


def element_names(name: str, shape: tuple[int, ...], labels: Labels) -> list[str]:
    """Names such as "sigma", "w[age]" or "W[0, 2]", in the order in which NumPy flattens a variable of this shape."""
    if not shape:
        return [name]
    given = [", ".join(each) for each in product(*(names for _, names in axes_in(labels, name))) if each]
    if len(set(given)) == len(given) == np.prod(shape):
        return [f"{name}[{label}]" for label in given]
    return [f"{name}[{', '.join(map(str, index))}]" for index in np.ndindex(shape)]


def elements(draws: Draws, labels: Labels) -> Draws:
    """Each scalar's chain × draw array, by name. The arrays are views."""
    return {
        element: values[(slice(None), slice(None), *index)]
        for name, values in draws.items()
        for element, index in zip(
            element_names(name, values.shape[2:], labels), np.ndindex(values.shape[2:]), strict=True
        )
    }


def convergence(draws: Draws, labels: Labels, only: Container[str] | None = None) -> pd.DataFrame:
    """A row for each scalar: rank-normalised R-hat, bulk ESS, tail ESS (5% and 95%) and the MCSE of the mean.

    A figure that does not exist is NaN: R-hat for one chain, and all four for draws that are not finite or for
    chains that never move, to which ArviZ would give a full ESS. `only` names the scalars that are wanted.
    """
    scalars = {name: x for name, x in elements(draws, labels).items() if only is None or name in only}
    return pd.DataFrame(map(_row, scalars.values()), index=list(scalars), columns=COLUMNS, dtype=float)


def _row(chains: Array) -> list[float]:
    x = np.asarray(chains, dtype=float)
    if x.shape[1] < LEAST_DRAWS or not np.isfinite(x).all() or still(x).all():
        return [np.nan] * len(COLUMNS)
    scale = np.ptp(x)
    x = (x - x[0, 0]) / scale  # so that squares neither underflow nor lose the spread
    with np.errstate(divide="ignore", invalid="ignore"):
        return [r_hat(x) if len(x) > 1 else np.nan, ess_bulk(x), ess_tail(x), scale * mcse_mean(x)]


def still(chains: Array) -> Array:
    """Whether each chain holds one value throughout."""
    return (chains == chains[:, :1]).all(axis=1)


def suspects(scalars: Mapping[str, Array], most: int) -> list[str]:
    """The `most` scalars likeliest to have mixed badly, by a screen far cheaper than `convergence`."""

    def mixing(name: str) -> float:
        """The mean square step over the variance: 2 for independent draws, near 0 for slow or separate chains."""
        x = np.asarray(scalars[name], dtype=float)
        halves = np.array_split(x - x.mean(), 2, axis=1)
        apart = np.mean([np.square(half.mean(axis=1)) for half in halves])
        return float(np.square(np.diff(x)).mean() / (x.var() + x.shape[1] * apart / 4))

    return list(scalars) if len(scalars) <= most else sorted(scalars, key=mixing)[:most]
