"""Kernel ridge's penalty and lengthscale, by exact leave-one-out error.

With P = (K + λI)⁻¹ on the space that the mean leaves, leaving row n out makes its residual (Pt)ₙ/Pₙₙ. One
eigendecomposition gives P for every λ.
"""

import numpy as np
from scipy import linalg

from ...core.arrays import Array, spread_rows
from ...core.inputs import Recoding
from ...core.observations import Observations
from ...kernel_ridge import PENALTY_ROWS, SEARCH_ROWS, KernelRidge
from ...parts.kernels.composition import Kernel
from ...parts.kernels.covariance import Covariance
from ...parts.kernels.defaults import filled
from ...parts.means import Mean, resolved_mean
from ...parts.priors import Flat
from ...referees.process import without_offset


def tuned(model: KernelRidge, data: Observations) -> KernelRidge:
    """The resolved spec."""
    X, y = data.X, without_offset(data)
    setting = Flat() if model.mean is None else resolved_mean(model.mean, X, y, model.recoding)
    mean = Mean.of(setting, y, flat=True)
    if np.linalg.matrix_rank(mean.columns(X)) < mean.size:
        raise ValueError("the mean function's terms are collinear on these rows; use a smaller basis")
    kernel = filled(model.kernel, model.recoding(X), y, amplitude=1.0, raw=model.penalty is not None)
    kernel, penalty = _best(kernel, model.penalty, mean, model.recoding(X), y, data.weights)
    return model.replaced(kernel=kernel, penalty=penalty, mean=setting)


def _best(
    kernel: Kernel, penalty: float | None, mean: Mean, X: Array, y: Array, weights: Array | None
) -> tuple[Kernel, float]:
    """Numbers in place of a kernel's default priors, and the penalty. Lengthscales move together from their medians."""
    covariance = Covariance(kernel, 1.0, X, Recoding())
    centre = covariance.hypers.quantiles(0.5)
    moves = np.zeros(len(covariance.fixed))
    for slots in covariance.slots:
        moves[slots.get("lengthscale", slice(0))] = 1
    root = np.ones(len(y)) if weights is None else np.sqrt(weights)  # scaled by it, the rows weigh alike
    moves, t, H = moves[covariance.free], root * (y - mean.offset), root[:, None] * mean.columns(X)

    def fit(shift: float, rows: Array) -> tuple[float, float]:
        theta = covariance.at(centre + shift * moves)
        K = root[rows, None] * covariance.matrix(theta, X[rows], X[rows]) * root[rows]
        return _best_penalty(K, H[rows], t[rows], penalty, 10 * covariance.floor(theta))

    shift, tried = 0.0, {}
    if moves.any() and len(y) > mean.size + 2 and np.ptp(y) > 0:
        rows = spread_rows(X, SEARCH_ROWS)
        tried = {step: fit(step, rows) for step in (-2.0, -1.0, 0.0, 1.0, 2.0)}
        for step in (1.0, 1.0, 0.5, 0.25):  # look on either side of the best so far
            shift = min(tried, key=lambda at: tried[at][0])
            tried |= {at: fit(at, rows) for at in (shift - step, shift + step) if at not in tried}
        shift = min(tried, key=lambda at: tried[at][0])
    if penalty is None:
        penalty = (tried[shift] if tried and len(y) <= SEARCH_ROWS else fit(shift, spread_rows(X, PENALTY_ROWS)))[1]
    return covariance.pinned(kernel, covariance.at(centre + shift * moves), [])[0], penalty


def _best_penalty(K: Array, H: Array, t: Array, given: float | None, least: float) -> tuple[float, float]:
    """The least mean squared error, and the λ that has it. K is overwritten."""
    size = float(K.trace()) or 1.0
    if len(t) < H.shape[1] + 2 or not t.any():
        return np.inf, given or size / len(t)
    # Project the mean out, and mark its directions with a negative eigenvalue, so that they come first.
    Q = np.linalg.qr(H)[0]
    half = K @ Q - Q @ (Q.T @ K @ Q - size * np.eye(Q.shape[1])) / 2
    K -= np.hstack([half, Q]) @ np.hstack([Q, half]).T
    values, U = linalg.eigh(K.T, driver="evd", overwrite_a=True, check_finite=False)
    values, U = values[Q.shape[1] :].clip(0), U[:, Q.shape[1] :]
    projected, squares = U.T @ t, U**2
    logs = np.log([given]) if given else np.linspace(np.log(least or 1e-12), np.log(100 * size), 60)
    for _ in range(4):
        shrink = 1 / (values[:, None] + np.exp(logs))
        errors = np.square(U @ (shrink * projected[:, None]) / (squares @ shrink).clip(1e-300)).mean(axis=0)
        best = int(errors.argmin())
        found = float(errors[best]), given or float(np.exp(logs[best]))
        logs = np.linspace(logs[max(best - 1, 0)], logs[min(best + 1, len(logs) - 1)], 1 if given else 17)
    return found
