"""Coordinates for the PyMC model: each block standardised by its Gaussian given the sds and the blocks before it.

A level with many rows is then centred and one with few is not, whichever the sd turns out to be.
"""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array
from ...core.lazy import Model, Tensor, pt
from ...core.protocols import Whitening
from ...parts.priors import Hyper, Prior, prior
from .approximation import Approximation
from .quadratic import Quadratic
from .regression import Regression
from .triangular import backward, cholesky, forward, gram, inverse

MOST_CROSSED = 300_000  # cells of a table of two groupings' levels; past this, one is held at its means for the other


def whitenings(approximation: Approximation, model: Model, origin: Array, axes: Array) -> Iterator[Whitening]:
    """The model's (intercept, w) are origin + axes·β."""
    quadratic, centre = approximation.quadratic, approximation.centre
    regression, size = quadratic.regression, len(axes)
    yield from _hyperparameters(approximation, model)

    names = tuple(name for name in ("intercept", "w") if name in model)
    factor = quadratic.given(quadratic.steps[-1], centre).factor(centre.theta)
    spread = np.linalg.qr(np.linalg.inv(factor.dense[0])[:, :size], mode="r").T  # a root of β's marginal covariance
    yield Whitening(names, origin + axes @ centre.x[0, :size], axes @ spread)

    apart = Quadratic(regression, quadratic.weight, quadratic.linear, small=())
    scale = model["sigma"] ** -2 if regression.learns_scale else pt.constant(1.0, dtype="float64")
    units = np.abs(axes).max(axis=1)
    beta = np.linalg.inv(axes / units[:, None]) @ ((pt.concatenate([model[x].ravel() for x in names]) - origin) / units)
    # What the data say of each block while the others are at their means. Each block then moves those after it.
    state, means = centre, centre.x[0]
    moved = beta - means[:size]
    pull = apart.b - apart.A @ means - sum(np.tensordot(state.u[g][:, 0], apart.with_dense[g]) for g in apart.large)
    for curve, place in regression.smooths.items():
        seen, rotation = np.linalg.eigh(apart.A[place, place])
        own = rotation.T @ (pull[place] + apart.A[place, place] @ means[place])
        precision = scale * seen.clip(0) + _setting(model, curve.variable("sd"), curve.sd) ** -2
        mean = scale * (own - (rotation.T @ apart.A[place, : place.start]) @ moved) / precision
        yield Whitening((curve.variable("b"),), axes=rotation, centre=mean, scale=precision**-0.5)
        moved = pt.concatenate([moved, model[curve.variable("b")] - means[place]])

    earlier: dict[int, Tensor] = {}
    for g in sorted(apart.large, key=lambda g: regression.levels[g].shape[1]):
        group, (q, count) = regression.levels[g].group, regression.levels[g].shape
        own_b, across = apart.given(g, state).own_b, apart.with_dense[g].reshape(q * count, -1)
        assert own_b is not None
        shift = own_b.ravel() - across @ means - across @ moved
        for h, change in earlier.items():
            if np.prod(apart.crossed[g, h].shape) <= MOST_CROSSED:
                shift -= apart.crossed[g, h].toarray() @ change
        prior_precision = gram(inverse(_root(regression, g, model)))
        C = cholesky([[scale * apart.own[g][i, j] + prior_precision[i][j] for j in range(i + 1)] for i in range(q)])
        mean = backward(C, forward(C, [scale * shift[i * count : (i + 1) * count] for i in range(q)]))
        shear = None
        if q > 1:  # C'⁻¹ = shear · diag(1/C)
            shear = pt.stack([pt.stack([x * C[j][j] for x in row], axis=1) for j, row in enumerate(inverse(C))], axis=2)
        widths = pt.stack([1 / C[i][i] for i in range(q)], axis=1)
        yield Whitening(
            (group.variable("u"),), centre=pt.stack(mean, axis=1).ravel(), scale=widths.ravel(), shear=shear
        )
        earlier[g] = model[group.variable("u")].T.ravel() - state.u[g].ravel()


def _hyperparameters(approximation: Approximation, model: Model) -> Iterator[Whitening]:
    """Each about its peak, in units of its sd there."""
    regression, theta = approximation.quadratic.regression, approximation.centre.theta[0]
    widths = np.ones(len(theta))
    widths[regression.places(*regression.family.parameters)] = np.linalg.norm(approximation.dispersion.root, axis=1)
    for g, peak in approximation.peaks.items():
        widths[approximation.quadratic.places(g)] = np.linalg.norm(peak.root, axis=1)
    vectors = {levels.group.variable("sd"): list(levels.group.sds) for levels in regression.levels}
    for variable in model.free_RVs:
        if len(places := regression.places(*vectors.get(variable.name, [variable.name]))):
            yield Whitening((variable.name,), theta[places], scale=widths[places])


def _setting(model: Model, name: str, setting: Hyper) -> Tensor:
    return model[name] if isinstance(setting, Prior) else prior(name, setting)


def _root(regression: Regression, g: int, model: Model) -> list[list[Tensor]]:
    """Of the prior covariance of a level's effects."""
    group = regression.levels[g].group
    sd = model[group.variable("sd")] if group.variable("sd") in model else pt.as_tensor(np.array(group.sd, dtype=float))
    partials = 2 * model[group.variable("lkj")] - 1 if len(group.lkj_shapes) else pt.as_tensor(group.partials or 0.0)
    return group.root([sd[k] for k in range(len(group.sd))], [partials[k] for k in range(len(group.pairs))])
