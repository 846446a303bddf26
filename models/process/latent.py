"""The latent function at the training rows as PyMC variables, for a kernel that is fixed."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..lazy import pm, pt
from .covariance import Covariance
from .means import Mean

MAX_ROWS = 10_000


def require_textbook(rows: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f'the textbook form is limited to {MAX_ROWS:,} rows, not {rows:,}; use form="auto"')


def mean_function(mean: Mean, beta: Any, X: Array) -> Any:
    """The mean at X. Its weights enter the model as `intercept` and `w`, in the user's units."""
    origin, steps = mean.named(np.zeros(mean.size)), mean.slopes()
    for name in origin:
        pm.Deterministic(name, pm.Data(f"{name}_origin", origin[name]) + beta @ pm.Data(f"{name}_steps", steps[name]))
    offset = pm.Data("y_centre", mean.offset)
    return offset + pm.Data("H", mean.columns(X)) @ beta if mean.size else offset


def mean_weights(mean: Mean, shift: Any = 0.0) -> Any:
    """β, sampled as β + shift, which has the same prior."""
    if not mean.size:
        return None
    return (pm.Flat("level", shape=mean.size) if mean.flat else pm.Normal("level", shift, shape=mean.size)) - shift


def latent_function(covariance: Covariance, mean: Mean, X: Array, stretch: Any = None, typical: float = 1.0) -> Any:
    """f ~ GP(mean, stretch²·k), sampled along the eigenvectors of K, where the data leave coordinates independent."""
    require_textbook(len(X))
    origin, H = X.mean(axis=0), mean.columns(X)
    K = covariance.pymc(pt.as_tensor(covariance.fixed), origin)(X - origin).eval(mode="FAST_COMPILE")
    values, vectors = np.linalg.eigh(K)
    keep = values >= 1e-14 * values.max()
    B = vectors[:, keep] * np.sqrt(values[keep])
    overlap = np.linalg.lstsq(H, B)[0]  # what the kernel could add to the mean's weights
    _, strength, turn = np.linalg.svd(B - H @ overlap, full_matrices=False)
    if stretch is None:
        z = pm.Normal("z", shape=len(turn))
    else:  # the scale is unknown: centre the coordinates that outweigh the noise, and no others, to avoid a funnel
        centred = pm.Data("centred", strength**2 / (strength**2 + covariance.fixed[-1] ** 2))
        unit = pm.Data("unit", typical)
        z = pm.Normal("z", 0, (stretch / unit) ** centred, shape=len(turn)) * stretch / (stretch / unit) ** centred
    beta = mean_weights(mean, pm.Data("overlap", overlap @ turn.T) @ z if mean.size else 0.0)
    return pm.Deterministic("f", mean_function(mean, beta, X) + pm.Data("B", B @ turn.T) @ z)
