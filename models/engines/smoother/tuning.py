"""The classical bandwidths, by least-squares cross-validation."""

import numpy as np

from ...core.arrays import Array
from .neighbours import MANY_ROWS, Block, Neighbours


def cross_validated(Z: Array, t: Array, rows: Array, labels: Array, least: Array, shared: bool = False) -> Array:
    """The bandwidths, for each input or `shared`, whose weighted means best predict `rows` in least squares."""
    from scipy.optimize import minimize

    def loss(log_h: Array, gradient: bool = True) -> tuple[float, Array]:
        scaled = Z / np.exp(log_h)

        def terms(block: Block) -> tuple[float, Array]:
            kappa, own = block.weights(np.ones(1))[:, 0], rows[block.queries]
            mean, slope = kappa @ t[block.rows], np.zeros(Z.shape[1])
            if gradient:  # ∂mean/∂log h = Σκ(t − mean)(z − z₀)², in which the square is expanded
                pull = np.multiply(kappa, t[block.rows] - mean[:, None], out=kappa)
                z, z0 = scaled[block.rows] - scaled[own[0]], scaled[own] - scaled[own[0]]
                slope = 2 * (mean - t[own]) @ (pull @ z**2 - 2 * z0 * (pull @ z))
            return np.square(mean - t[own]).sum(), slope

        parts = Neighbours.leaving_out(scaled, t, rows, labels).each(terms, 0.75)  # weights of 1e-7 can go
        total, slope = tiny + sum(part[0] for part in parts), np.sum([part[1] for part in parts], axis=0)
        return float(np.log(total)), (slope.sum(keepdims=True) if shared else slope) / total

    t, nat = t - t[0], 2 / len(rows)  # a change of `nat` in the loss is one of 1 in a Gaussian log likelihood
    tiny = max(1e-24 * float(t @ t), 1e-300)
    high = np.log(100 * np.maximum(Z.std(axis=0), least))
    low = np.log(least)
    if shared:
        low, high = low.min(keepdims=True), high.max(keepdims=True)
    rough = None
    if len(t) > 2 * MANY_ROWS and len(low) > 3:  # a pass over many rows is dear, so a few of them find the way
        few = np.random.default_rng(0).choice(len(t), MANY_ROWS + 1, replace=False)
        found = cross_validated(Z[few], t[few], np.arange(len(rows) // 2).clip(max=MANY_ROWS), labels[few], least)
        rough = np.clip(np.log(found) - np.log(len(t) / MANY_ROWS) / (4 + len(low)), low, high)
    # The loss has local minima, so walk up from narrow kernels, which are cheap, until it has clearly risen.
    start = high - np.log(100) - np.log(max(len(t) / 6, 10)) / Z.shape[1]
    tried = [] if rough is None else [(loss(rough, gradient=False)[0], rough)]
    for step in () if tried else np.arange(0, np.max(high - start) - np.log(30), np.log(2.5)):
        point = np.clip(start + step, low, high)
        tried.append((loss(point, gradient=False)[0], point))
        if tried[-1][0] - min(value for value, _ in tried) > nat * (30 if len(t) == len(rows) else 3):
            break
    base, first = min(tried, key=lambda entry: entry[0])
    if len(first) == 1:  # the walk has bracketed it
        low, high = np.where(first > start, first - 1, low), np.minimum(first + 1, high + 1)

    def excess(log_h: Array) -> tuple[float, Array]:
        value, slope = loss(log_h)
        return 10 * (value - base), 10 * slope

    # On a sample of the rows, or with many inputs, a tenth of a nat is noise.
    enough = 10 * nat * (1e-3 if len(t) == len(rows) and len(first) < 3 else 0.1)
    options = {"ftol": enough / 100, "gtol": 3 * enough, "maxfun": 40 if rough is None else 10}
    found = minimize(excess, first, jac=True, method="L-BFGS-B", bounds=np.column_stack([low, high]), options=options)
    return np.exp(found.x)
