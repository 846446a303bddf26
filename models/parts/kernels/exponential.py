"""exp in vector instructions. Without AVX-512 NumPy takes doubles one at a time, and that is half of a GP's work."""

import math

import numpy as np

from ...core.arrays import Array
from ...core.compiling import jit

_TAYLOR = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which then stands in the low bits
_LN2_HIGH, _LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10


@jit(nogil=True, fastmath={"contract"})
def decay(x: Array, rate: float, least: float) -> None:
    """x becomes exp(max(−rate·x, least)), as 2ᵏ·exp(r) with |r| ≤ ½ log 2, to within two units in the last place."""
    for n in range(len(x)):
        power = max(-rate * x[n], least)
        rounded = np.float64(power * (1 / math.log(2)) + _ROUNDER)
        k = rounded - _ROUNDER
        r, total = power - k * _LN2_HIGH - k * _LN2_LOW, 0.0
        for coefficient in _TAYLOR:
            total = total * r + coefficient
        x[n] = total * np.int64((rounded.view(np.int64) + 1023) << 52).view(np.float64)
