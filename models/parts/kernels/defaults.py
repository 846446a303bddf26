"""Priors for what a kernel leaves out, from the spacing and range of the inputs and the spread of the target."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array, centre_and_scale, varying
from ...core.spec import require
from ..priors import Hyper, LogNormal, Prior
from .composition import Kernel, Leaf, Length, Product, Sum, packed
from .library import Linear, Periodic, Radial
from .periods import find_period


def filled(kernel: Kernel, X: Array, y: Array, *, amplitude: Hyper, raw: bool = False) -> Kernel:
    """The kernel with nothing left out. `raw` keeps inner products in the data's own units."""
    require(X.shape[1], "the number of inputs to a kernel", 0, "at least 1")
    width, leaves = X.shape[1], list(_with_amplitudes(kernel, X, amplitude, raw))
    periods = [
        [p for leaf in leaves if isinstance(leaf, Periodic) for p in _periods(leaf, width, d)] for d in range(width)
    ]
    # Plain terms of a sum could swap roles, and the posterior would have a mode for every order. So they share out
    # the scales between the spacing and the range: the longest to the leftmost.
    plain = [term[0] for term in kernel.terms() if len(term) == 1 and isinstance(leaves[term[0]], Radial)]
    unset = [k for k in plain if leaves[k].lengthscale is None]
    modulating = {k for term in kernel.terms() if any(not isinstance(leaves[j], Radial) for j in term) for k in term}

    seen = [varying(X[:, leaf.columns(width)]) for leaf in leaves]

    def default(k: int, name: str, d: int) -> Prior:
        if name == "period":
            period, doubt = find_period(X[:, d], y, periods[d])
            periods[d].append(period)
            return LogNormal(float(np.log(period)), doubt)
        if name == "roughness":  # a little goes far where lengthscales are long
            return LogNormal(-3.0, 2.0)
        if name in ("alpha", "ratio", "bend") or isinstance(leaves[k], Periodic):
            return LogNormal(0.0, 1.0)
        peers = [j for j in unset if leaves[j].inputs == leaves[k].inputs]
        band = (peers.index(k), len(peers)) if k in peers else (0, 3 if k in modulating else 1)
        return _lengthscale(X[:, d], seen[k], *band)

    for k, leaf in enumerate(leaves):
        changes: dict[str, Length] = {}
        for name in leaf.hyperparameters:
            settings = zip(leaf.each(name, width), leaf.columns(width), strict=False)
            changes[name] = packed([default(k, name, d) if one is None else one for one, d in settings])
        leaves[k] = leaf.replaced(**changes)
    return kernel.rebuilt(iter(leaves))


def _periods(leaf: Periodic, width: int, column: int) -> list[float]:
    given = [one for one, d in zip(leaf.each("period", width), leaf.columns(width), strict=True) if d == column and one]
    return [float(p.ppf(0.5)) if isinstance(p, Prior) else p for p in given if not isinstance(p, Prior) or p.proper]


def _lengthscale(x: Array, inputs: int, band: int, bands: int) -> Prior:
    """Two sds either way reach from the spacing to beyond the range. Bands split that span, the longest first."""
    span = float(np.ptp(x)) or 1.0
    distinct = len(np.unique(x)) if inputs == 1 else len(x)
    low, high = np.log(span / max(distinct, 2) ** (1 / inputs)), np.log(2 * inputs * span)
    step = (high - low) / bands
    # With several inputs, some are irrelevant and need room for a lengthscale far beyond their range.
    return LogNormal(float(high - (band + 0.5) * step), float(max(step / 4, 1.0) + (0.5 if inputs > 1 else 0)))


def _with_amplitudes(kernel: Kernel, X: Array, amplitude: Hyper, raw: bool) -> Iterator[Leaf]:
    """The leaves, with one amplitude to a product and the frame of each inner product settled."""
    if isinstance(kernel, Sum):
        for part in kernel.kernels:
            yield from _with_amplitudes(part, X, amplitude, raw)
    elif isinstance(kernel, Product):
        given = any(all(leaf.amplitude is not None for leaf in part.leaves) for part in kernel.kernels)
        carrier = max(kernel.kernels, key=lambda part: len(part.terms()))  # a sum needs an amplitude for each term
        for index, part in enumerate(kernel.kernels):
            carries = index == kernel.kernels.index(carrier) and (not given or isinstance(part, Sum))
            yield from _with_amplitudes(part, X, amplitude if carries else 1.0, raw or given)
    else:
        assert isinstance(kernel, Leaf)
        if isinstance(kernel, Linear):
            kernel = _framed(kernel, X, raw or kernel.amplitude is not None)
        yield kernel if kernel.amplitude is not None else dataclasses.replace(kernel, amplitude=amplitude)


def _framed(kernel: Linear, X: Array, raw: bool) -> Linear:
    columns = kernel.columns(X.shape[1])
    centre, scale = (np.zeros(1), np.ones(1)) if raw else centre_and_scale(X[:, columns])
    return kernel.replaced(
        centre=packed(centre.tolist()) if kernel.centre is None else kernel.centre,
        lengthscale=kernel.lengthscale or packed((scale * (1 if raw else varying(X[:, columns]) ** 0.5)).tolist()),
    )
