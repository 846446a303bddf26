"""The fast form: back-propagation by hand in single precision, and the leapfrog steps that call it.

Rows go through the net in blocks that fit the cache, laid out units × rows so that every loop runs along rows
in SIMD. Numba's cache does not notice a change in another file, so all compiled code is in this one.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numba import njit

from ..arrays import Array
from .layout import ACTIVATIONS, Layout

BLOCK = 256
DIVERGENT = 1000.0  # the energy error at which a trajectory is abandoned, as in Stan
TANH, RELU, SIGMOID = range(len(ACTIVATIONS))

single = np.float32
# Reordering sums lets them vectorise; NaN and infinity keep their meaning.
compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"})


class Target(NamedTuple):
    """A layout and its data, with room to work in. Each thread needs its own."""

    x: Array  # blocks × (inputs + 1) × rows; the last input is 1, and the last block is padded
    t: Array
    widths: Array
    activation: int
    varying: bool
    student: bool
    floor: float
    group: Array
    factor: Array
    prior: Array
    units: Array  # layers × (units + 1) × rows
    errors: Array  # the derivative of the log-likelihood by each unit's input
    heads: Array  # the two outputs, then the derivatives by them
    weights: Array  # the weights, the derivatives by them, and one block's share of those

    @classmethod
    def of(cls, net: Layout, x: Array, t: Array) -> Self:
        blocks = -(-len(t) // BLOCK)
        rows = 32 * -(-len(t) // (32 * blocks))
        padded = np.ones((blocks * rows, x.shape[1] + 1), single)
        padded[: len(t), :-1] = x
        group, factor = net.scaling
        layers = (len(net.widths) - 1, max(net.widths[1:]) + 1, rows)
        return cls(
            padded.reshape(blocks, rows, -1).transpose(0, 2, 1).copy(),
            np.array(t, dtype=float),
            np.array(net.widths),
            list(ACTIVATIONS).index(net.activation),
            net.varying,
            net.student,
            float(net.floor),
            group,
            factor,
            net.prior,
            np.ones(layers, single),
            np.zeros(layers, single),
            np.zeros((4, rows), single),
            np.zeros((3, len(group)), single),
        )


@compiled
def tanh(a: np.float32) -> np.float32:
    """Lambert's continued fraction to eleven terms: within 1e-6, and unlike the C library's it vectorises."""
    a = min(max(a, single(-7.6)), single(7.6))
    s = a * a
    above = ((((s + single(2145)) * s + single(675675)) * s + single(64324260)) * s + single(1964187225)) * s
    below = (((single(66) * s + single(45045)) * s + single(7567560)) * s + single(413513100)) * s + single(6547290750)
    return a * (above + single(13749310575)) / (below * s + single(13749310575))


@compiled
def _activate(a: Array, activation: int) -> None:
    if activation == TANH:
        for i in range(len(a)):
            a[i] = tanh(a[i])
    elif activation == RELU:
        for i in range(len(a)):
            a[i] = single(0.5) * (a[i] + abs(a[i]))
    else:
        for i in range(len(a)):
            a[i] = single(0.5) + single(0.5) * tanh(single(0.5) * a[i])


@compiled
def _slope(h: np.float32, activation: int) -> np.float32:
    """The activation's derivative, from its value."""
    if activation == RELU:
        return single(1) if h > 0 else single(0)
    return (single(1) if activation == TANH else h) - h * h


@compiled
def _noise(t: Array, heads: Array, level: float, floor: float, df: float) -> tuple[float, float, float]:
    """Sets the derivatives by both outputs. With z = residual/scale, returns Σ log scale², Σ z² and 0 or,
    if `df` is positive, Σ log scale², Σ log(1 + z²/df) and Σ z²/(df + z²)."""
    log_variance = misfit = share = 0.0
    variances = tails = 1.0  # running products, to take one logarithm for several rows
    for n in range(len(t)):
        free = float(np.exp(single(2) * min(single(level) + heads[1, n], single(40))))
        variance, residual = free + floor * floor, t[n] - heads[0, n]
        variances *= variance
        if df > 0:
            spread = df * variance + residual * residual
            tails *= spread / (df * variance)
            share += residual * residual / spread
            pull = (df + 1) * residual / spread
        else:
            pull = residual / variance
            misfit += pull * residual
        heads[2, n], heads[3, n] = pull, (pull * residual - 1) * free / variance
        if n % 8 == 7 or n == len(t) - 1:
            log_variance, misfit = log_variance + math.log(variances), misfit + math.log(tails)
            variances = tails = 1.0
    for n in range(len(t), heads.shape[1]):
        heads[2, n] = heads[3, n] = 0
    return log_variance, misfit, share


@compiled
def _student_constant(df: float) -> float:
    return math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(df / 2) / 2


@compiled
def log_density(target: Target, theta: Array, gradient: Array) -> float:
    """log p(θ, t), up to a constant. Its gradient is written to `gradient`."""
    widths, activation, group, heads = target.widths, target.activation, target.group, target.heads
    units, errors, prior, factor = target.units, target.errors, target.prior, target.factor
    w, dw, part = target.weights[0], target.weights[1], target.weights[2]
    depth, last, rows, count = len(widths) - 1, widths[-1], heads.shape[1], len(group)
    bias = len(theta) - 2 - target.student  # the noise's level follows it, then df
    df = 2 + math.exp(theta[-1]) if target.student else 0.0
    scales = np.empty(bias)
    for i in range(count, bias):
        scales[i] = math.exp(theta[i])
    for i in range(count):
        scales[i] = scales[group[i]] * factor[i]
        w[i], dw[i] = theta[i] * scales[i], 0
    total = log_variance = misfit = share = 0.0
    for i in range(len(theta)):
        gradient[i] = (prior[0, i] - theta[i]) / prior[1, i] ** 2
        total += gradient[i] * (theta[i] - prior[0, i]) / 2

    for block in range(len(target.x)):
        h, at = target.x[block], 0
        for k in range(depth):
            size, a = widths[k + 1] * len(h), units[k, : widths[k + 1]]
            np.dot(w[at : at + size].reshape(len(a), len(h)), h, a)
            _activate(a.reshape(a.size), activation)
            h, at = units[k, : len(a) + 1], at + size
        for n in range(rows):
            heads[0, n], heads[1, n] = theta[bias], 0
        for j in range(last):
            v, u = w[at + j], w[at + last + j] if target.varying else single(0)
            for n in range(rows):
                unit = h[j, n]
                heads[0, n] += v * unit
                heads[1, n] += u * unit

        sums = _noise(target.t[block * rows : (block + 1) * rows], heads, theta[bias + 1], target.floor, df)
        log_variance, misfit, share = log_variance + sums[0], misfit + sums[1], share + sums[2]

        by_f, by_g, error = heads[2], heads[3], errors[depth - 1]
        dv = du = single(0)
        for n in range(rows):
            dv, du = dv + by_f[n], du + by_g[n]
        gradient[bias] += dv
        gradient[bias + 1] += du
        for j in range(last):
            v, u = w[at + j], w[at + last + j] if target.varying else single(0)
            dv = du = single(0)
            for n in range(rows):
                unit, df_n, dg_n = h[j, n], by_f[n], by_g[n]
                dv, du = dv + unit * df_n, du + unit * dg_n
                error[j, n] = (v * df_n + u * dg_n) * _slope(unit, activation)
            dw[at + j] += dv
            if target.varying:
                dw[at + last + j] += du
        top = at
        for k in range(depth - 1, -1, -1):
            h, error = units[k - 1, : widths[k] + 1] if k else target.x[block], errors[k, : widths[k + 1]]
            size = len(error) * len(h)
            at -= size
            np.dot(error, h.T, part[at : at + size].reshape(len(error), len(h)))
            if k:
                below = errors[k - 1, : len(h)]
                np.dot(w[at : at + size].reshape(len(error), len(h)).T, error, below)
                for j in range(widths[k]):
                    for n in range(rows):
                        below[j, n] *= _slope(h[j, n], activation)
        for i in range(top):
            dw[i] += part[i]

    for i in range(count):
        gradient[i] += dw[i] * scales[i]
        gradient[group[i]] += dw[i] * w[i]
    if not target.student:
        return total - (log_variance + misfit) / 2
    N, step = len(target.t), 1e-4 * df  # Numba has no digamma function
    slope = (_student_constant(df + step) - _student_constant(df - step)) / (2 * step)
    gradient[-1] += (df - 2) * (N * slope - misfit / 2 + (df + 1) / (2 * df) * share)
    return total + N * _student_constant(df) - (log_variance + (df + 1) * misfit) / 2


@compiled
def leapfrog(
    target: Target, theta: Array, momentum: Array, step: Array, steps: int, curvature: Array
) -> tuple[float, float, float]:
    """Moves θ along a trajectory, with a step size for each element and unit-variance momentum.

    Returns the log density at each end and the error in energy. `curvature` is set to the mean squared gradient.
    """
    gradient = np.empty(len(theta))
    first = lp = log_density(target, theta, gradient)
    start, error = -first, 0.0
    for i in range(len(theta)):
        start += momentum[i] ** 2 / 2
        curvature[i] = 0
    for _ in range(steps):
        for i in range(len(theta)):
            momentum[i] += step[i] * gradient[i] / 2
            theta[i] += step[i] * momentum[i]
        lp = log_density(target, theta, gradient)
        error = -lp - start
        for i in range(len(theta)):
            momentum[i] += step[i] * gradient[i] / 2
            error += momentum[i] ** 2 / 2
            curvature[i] += gradient[i] ** 2 / steps
        if not abs(error) < DIVERGENT:
            return first, lp, math.inf
    return first, lp, error
