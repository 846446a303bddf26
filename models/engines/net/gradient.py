"""The fast form: back-propagation by hand in single precision.

Rows go through the net in blocks that fit the cache. A block is laid out units × rows, so that every loop runs
along rows in SIMD. Numba caches what is compiled here, and does not notice a change in another file: after editing
`likelihood.py` or a constant imported below, delete `__pycache__`.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from ...core.arrays import Array
from ...core.compiling import jit
from ...core.observations import Observations
from ...core.simd import SINGLES as LANES
from ...core.simd import exceeds, least, load, most, splat, store, total
from ...neural_net import ACTIVATIONS, LARGEST_LOG_NOISE
from .layout import Layout
from .likelihood import DISPERSION, SLOPE, F, G, call, compiled_likelihood

BLOCK = 13 * LANES
TANH, RELU, SIGMOID = range(len(ACTIVATIONS))

# No reordering: with it a fresh compile and a cached one round differently, and a seed would not repeat.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
compiled, inlined = jit(nogil=True, **OPTIONS), jit(forceinline=True, **OPTIONS)


class Target(NamedTuple):
    """A layout and its data, with room to work in. Each thread needs its own."""

    t: Array
    widths: Array  # the inputs, the hidden layers, and 2 for the function and the logarithm of the noise
    activation: int
    bias: int  # the intercept's place in θ. Then come the level of any `noise`, and `df` or `shape` if free.
    noise: bool
    dispersion: float  # `df` or `shape`, or the least that it can be if it is free; 0 if there is none
    floor: float
    likelihood: int  # the address of a `compiled_likelihood`, which works on the next two; 0 for `_noise`
    table: Array
    numbers: Array
    group: Array
    factor: Array
    prior: Array
    place: Array  # where the layers' matrices hold each weight, then the intercept and the noise's level
    rows: int  # in a block
    # Each hidden layer and the outputs, then each block of inputs, all with a last row of ones for the biases.
    units: Array
    slopes: Array  # the activation's derivative
    errors: Array  # the derivative of the log-likelihood by each unit's input
    w: Array
    dw: Array

    @classmethod
    def of(cls, net: Layout, data: Observations) -> Self:
        """`data` has standardised inputs, and the rest in its own units."""
        x, (centre, unit), extras = data.X, net.units, data.extras
        t, by_hand = (data.y - centre) / unit, net.noise and not extras and net.noise_unit == unit
        blocks = -(-len(t) // BLOCK)
        rows = LANES * -(-len(t) // (LANES * blocks))
        padded = np.ones((blocks * rows, x.shape[1] + 1), np.float32)
        padded[: len(t), :-1] = x
        widths, (group, factor) = np.array([*net.widths, 2]), net.scaling
        work = np.ones((widths[1:] + 1).sum() * rows, np.float32)
        top, last = int(net.index["z_output"][0]), net.widths[-1]
        noise = top + last + 1 + np.arange(last * net.varying)
        address = None if by_hand else compiled_likelihood(net.family, tuple(extras)).address
        return cls(
            np.array(t, dtype=float),
            widths,
            list(ACTIVATIONS).index(net.activation),
            int(net.index["output_bias"]),
            net.noise,
            net.least_dispersion,
            net.floor / unit,
            address or 0,
            np.column_stack([t, t, data.y, *extras.values()]).astype(float, order="C"),
            np.array([centre, unit, net.floor, net.noise_unit, 0, 0], dtype=float),
            group,
            factor,
            net.prior,
            np.concatenate([np.arange(top + last), noise, [top + last, top + 2 * last + 1]]),
            rows,
            aligned(np.append(work, padded.reshape(blocks, rows, -1).transpose(0, 2, 1))),
            aligned(work),
            aligned(work),
            *np.zeros((2, top + 2 * last + 2), np.float32),
        )


def aligned(values: Array) -> Array:
    """A copy that starts on a cache line, so that no vector straddles two."""
    room = np.empty(len(values) + LANES, np.float32)
    room = room[-room.ctypes.data // 4 % LANES :][: len(values)]
    room[:] = values
    return room


@inlined
def _tanh(a: Any) -> Any:
    """Lambert's continued fraction to eleven terms: within 1e-6, and unlike the C library's it vectorises."""
    a = least(most(a, -7.6), 7.6)
    s = a * a
    above = ((((s + 2145.0) * s + 675675.0) * s + 64324260.0) * s + 1964187225.0) * s + 13749310575.0
    below = ((((66.0 * s + 45045.0) * s + 7567560.0) * s + 413513100.0) * s + 6547290750.0) * s + 13749310575.0
    return a * above / below


@inlined
def _exp(x: float) -> float:
    """Taylor's series at x/256, squared eight times, for the same reason."""
    x /= 256
    y = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x / 720)))))
    for _ in range(8):
        y *= y
    return y


@compiled
def _product(
    w: Array, at: int, across: int, along: int, m: int, k: int, h: Array, source: int, to: int, rows: int
) -> None:
    """Row i of h[to:] becomes Σⱼ w[at + i·across + j·along] × row j of h[source:], for i < m and j < k."""
    for i in range(0, m, 4):
        i1, i2, i3 = min(i + 1, m - 1), min(i + 2, m - 1), min(i + 3, m - 1)  # a short tile repeats its last row
        for n in range(0, rows, LANES):
            a = b = c = d = splat(np.float32(0))
            for j in range(k):
                unit, column = load(h, source + j * rows + n), at + j * along
                a = a + w[np.uintp(column + i * across)] * unit
                b = b + w[np.uintp(column + i1 * across)] * unit
                c = c + w[np.uintp(column + i2 * across)] * unit
                d = d + w[np.uintp(column + i3 * across)] * unit
            store(h, to + i * rows + n, a)
            store(h, to + i1 * rows + n, b)
            store(h, to + i2 * rows + n, c)
            store(h, to + i3 * rows + n, d)


@compiled
def _outer(dw: Array, at: int, m: int, k: int, errors: Array, above: int, h: Array, below: int, rows: int) -> None:
    """Adds to the m×k matrix at dw[at:] the inner products of the rows of errors[above:] with those of h[below:]."""
    for i in range(0, m, 2):
        i1 = min(i + 1, m - 1)
        for j in range(0, k, 3):
            j1, j2 = min(j + 1, k - 1), min(j + 2, k - 1)
            a = b = c = d = e = f = splat(np.float32(0))
            for n in range(0, rows, LANES):
                first, second = load(errors, above + i * rows + n), load(errors, above + i1 * rows + n)
                unit = load(h, below + j * rows + n)
                a, d = a + first * unit, d + second * unit
                unit = load(h, below + j1 * rows + n)
                b, e = b + first * unit, e + second * unit
                unit = load(h, below + j2 * rows + n)
                c, f = c + first * unit, f + second * unit
            # Every sum is read before any is written, so a repeated row or column is counted once.
            p, q = at + i * k, at + i1 * k
            upper = dw[p + j] + total(a), dw[p + j1] + total(b), dw[p + j2] + total(c)
            dw[q + j], dw[q + j1], dw[q + j2] = dw[q + j] + total(d), dw[q + j1] + total(e), dw[q + j2] + total(f)
            dw[p + j], dw[p + j1], dw[p + j2] = upper


@compiled
def _activate(h: Array, slopes: Array, start: int, stop: int, activation: int) -> None:
    for n in range(start, stop, LANES):
        a = load(h, n)
        if activation == RELU:
            value, slope = most(a, 0), exceeds(a, 0)
        elif activation == TANH:
            value = _tanh(a)
            slope = 1.0 - value * value
        else:
            value = 0.5 + 0.5 * _tanh(0.5 * a)
            slope = value - value * value
        store(h, n, value)
        store(slopes, n, slope)


@compiled
def _noise(
    t: Array, f: Array, g: Array, by_f: Array, by_g: Array, floor: float, df: float
) -> tuple[float, float, float]:
    """Sets the derivatives by both outputs. With z = residual/scale, returns Σ log scale², then for Gaussian noise
    (df = 0) zero and Σ z², and otherwise Σ log(1 + z²/df) and Σ z²/(1 + z²/df)."""
    log_variances = log_tails = squares = 0.0
    heaviness = 1 / df if df else 0.0
    for start in range(0, len(t), LANES):
        variances = tails = 1.0  # products, to take one logarithm for many rows
        for n in range(np.uintp(start), np.uintp(min(start + LANES, len(t)))):
            free = _exp(2 * max(min(float(g[n]), LARGEST_LOG_NOISE), -40.0))
            variance, residual = free + floor * floor, t[n] - f[n]
            precision = 1 / variance
            tail = 1 + heaviness * precision * residual * residual
            pull = precision * residual / tail
            variances, tails, squares = variances * variance, tails * tail, squares + pull * residual
            by_f[n] = pull = (1 + heaviness) * pull
            by_g[n] = (pull * residual - 1) * free * precision
        log_variances, log_tails = log_variances + math.log(variances), log_tails + math.log(tails)
    for n in range(len(t), len(by_f)):
        by_f[n] = by_g[n] = 0
    return log_variances, log_tails, squares


@compiled
def _any_family(address: int, table: Array, numbers: Array, f: Array, g: Array, by_f: Array, by_g: Array) -> float:
    """Sets the derivatives by both outputs, and returns the log-likelihood."""
    for n in range(len(table)):
        table[n, F], table[n, G] = f[n], g[n]
    value = call(address, table, numbers)
    for n in range(len(by_f)):
        by_f[n], by_g[n] = (table[n, F], table[n, G]) if n < len(table) else (0.0, 0.0)
    return value


@inlined
def _student_constant(df: float) -> float:
    return math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(df / 2) / 2


@compiled
def log_density(target: Target, theta: Array, gradient: Array) -> float:
    """log p(θ, t), up to a constant. Its gradient is written to `gradient`."""
    t, widths, activation, bias, noise, dispersion, floor, likelihood, table, numbers = target[:10]
    group, factor, prior, place, rows, units, slopes, errors, w, dw = target[10:]
    layers, count, free = len(widths) - 1, len(group), len(theta) > bias + 1 + noise
    excess = math.exp(theta[-1]) if free else 0.0
    df = dispersion + excess
    numbers[DISPERSION], numbers[SLOPE] = df, 0
    scales, learned = np.empty(bias), bias > count  # under α, no scales lie between the weights and the intercept
    for i in range(count, bias):
        scales[i] = math.exp(theta[i])
    for i in range(count):
        scales[i] = scales[np.uintp(group[i])] * factor[i] if learned else factor[i]
        w[np.uintp(place[i])] = theta[i] * scales[i]
    w[place[-2]], w[place[-1]] = theta[bias], theta[bias + 1] if noise else 0.0
    for i in range(len(dw)):
        dw[i] = 0

    lp = log_variances = log_tails = squares = 0.0
    for start in range(0, len(t), rows):
        inputs = len(errors) + start * (widths[0] + 1)
        at, below, above = 0, inputs, 0
        for k in range(layers):
            m, fan_in = widths[k + 1], widths[k] + 1
            _product(w, at, fan_in, 1, m, fan_in, units, below, above, rows)
            if k < layers - 1:
                _activate(units, slopes, above, above + m * rows, activation)
            at, below, above = at + m * fan_in, above, above + (m + 1) * rows

        f, g = slice(below, below + rows), slice(below + rows, below + 2 * rows)
        if likelihood:
            lp += _any_family(
                likelihood, table[start : start + rows], numbers, units[f], units[g], errors[f], errors[g]
            )
        else:
            sums = _noise(t[start : start + rows], units[f], units[g], errors[f], errors[g], floor, df)
            log_variances, log_tails, squares = log_variances + sums[0], log_tails + sums[1], squares + sums[2]

        for k in range(layers - 1, -1, -1):
            m, fan_in = widths[k + 1], widths[k] + 1
            at, above, below = at - m * fan_in, below, below - fan_in * rows if k else inputs
            _outer(dw, at, m, fan_in, errors, above, units, below, rows)
            if k:
                _product(w, at, 1, fan_in, widths[k], m, errors, above, below, rows)
                for n in range(below, below + widths[k] * rows, LANES):
                    store(errors, n, load(errors, n) * load(slopes, n))

    lp -= log_variances / 2
    for i in range(len(theta)):
        gradient[i] = (prior[0, i] - theta[i]) / prior[1, i] ** 2
        lp += gradient[i] * (theta[i] - prior[0, i]) / 2
    for i in range(count):
        by_z = dw[np.uintp(place[i])] * scales[i]
        gradient[i] += by_z
        if learned:
            gradient[np.uintp(group[i])] += by_z * theta[i]
    gradient[bias] += dw[place[-2]]
    if noise:
        gradient[bias + 1] += dw[place[-1]]
    if likelihood or not df:
        gradient[-1] += excess * numbers[SLOPE] if free else 0.0
        return lp - squares / 2
    step = 1e-4 * df  # Numba has no digamma function
    slope = (_student_constant(df + step) - _student_constant(df - step)) / (2 * step)
    gradient[-1] += excess * (len(t) * slope - log_tails / 2 + (df + 1) / (2 * df**2) * squares)
    return lp + len(t) * _student_constant(df) - (df + 1) / 2 * log_tails
