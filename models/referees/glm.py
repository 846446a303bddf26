"""The closed forms of `GLM`, in dense NumPy, on problems that `glm_reductions.solvable` gave.

Gaussian likelihood    all the effects are one Gaussian vector given σ and an sd; quadrature over those two
a few weights          quadrature over them and the family's parameter
one variance           quadrature over a weight and the sd, with each level's effect integrated out within it
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from ..core.arrays import Array, Draws, chunks
from ..core.method import Referee
from ..core.observations import Observations
from ..parts.additive_model import AdditiveModel
from ..parts.hyperparameters import Hyperparameters
from ..parts.priors import Hyper, Normal, is_one_vector, normal_logpdf
from .around_peak import AroundPeak

LEVEL_NODES = np.linspace(-2.4, 2.4, 33)  # a level's effect is 1.5·sinh of these, in its own sds: out to 8 each way

type Drawing = Callable[[np.random.Generator, int], Draws]


def referee(model: AdditiveModel, data: Observations) -> Referee | None:
    if not model.has_normal_priors:
        return None
    closed_form = _conjugate if model.family == "gaussian" else _linked
    return Referee(model.build(data.X, data.y, **data.extras), closed_form(model, data))


def _hypers(model: AdditiveModel) -> Hyperparameters:
    settings: dict[str, Hyper] = {**model.dispersion} | {x.variable("sd"): x.sd for x in model.smooths}
    return Hyperparameters(settings | {name: sd for group in model.groups for name, sd in group.sds.items()})


def _as_the_model_names(model: AdditiveModel, free: Draws) -> Draws:
    """A grouping's sds are one vector, unless some are fixed."""
    for group in model.groups:
        if is_one_vector(group.sd):
            free[group.variable("sd")] = np.column_stack([free.pop(name) for name in group.sds])
    return free


def _fixed(model: AdditiveModel, X: Array) -> tuple[Array, Array, Array]:
    """The columns of the level of η at the centre and of the weights, and their independent priors' means and sds."""
    stated = model.coefficient_priors
    columns = np.column_stack([np.ones((len(X), len(stated) - model.terms)), X[:, : model.terms] - model.centre])
    mean, sd = np.array([(x.mu, x.sd) if isinstance(x, Normal) else (0, np.inf) for x in stated]).T
    return columns, mean, sd


def _coefficients(model: AdditiveModel, beta: Array) -> Draws:
    w = beta[:, beta.shape[1] - model.terms :]
    return ({"intercept": beta[:, 0] - w @ model.centre} if model.intercept else {}) | ({"w": w} if model.terms else {})


def _conjugate(model: AdditiveModel, data: Observations) -> Drawing:
    """t ~ N(Φv, D) and v ~ N(m, S), so v | t is Gaussian with precision S⁻¹ + Φ'D⁻¹Φ."""
    hypers, (fixed, mean, sd) = _hypers(model), _fixed(model, data.X)
    blocks = [fixed, *(curve.basis(data.X) for curve in model.smooths)]
    for group in model.groups:
        member = group.codes(data.X)[:, None] == np.arange(group.grouping.levels)
        blocks.append((member[..., None] * group.design(data.X)[:, None]).reshape(len(data), -1))
    Phi, t = np.hstack(blocks), model.distribution.start(data) - fixed @ mean

    ends, size = np.cumsum([0, *(x.shape[1] for x in blocks)]), Phi.shape[1]
    rows, weights = np.column_stack([Phi, t]), np.ones(len(t)) if data.weights is None else data.weights
    fewer_rows = np.linalg.qr(np.sqrt(weights)[:, None] * rows, mode="r")  # the same sums of squares

    def posterior(U: Array) -> tuple[Array, Array]:
        """At each point: the log evidence; and R, the triangle of the QR of the least-squares problem for v − m."""
        h, prior = hypers.at(U), np.zeros((len(U), size, size + 1))
        noise = np.sqrt(h["sigma"][:, None] ** 2 / weights + (0 if data.se is None else data.se**2))
        whiteners = [np.diag(1 / sd)]
        for curve, B in zip(model.smooths, blocks[1:], strict=False):
            whiteners.append(np.eye(B.shape[1]) / h[curve.variable("sd")][:, None, None])
        for group in model.groups:
            sds = np.column_stack([h[name] for name in group.sds])
            roots = group.roots({group.variable("sd"): sds}, len(U))
            whiteners.append(np.kron(np.eye(group.grouping.levels), np.linalg.inv(roots)))
        for start, end, whitener in zip(ends, ends[1:], whiteners, strict=False):
            prior[:, start:end, start:end] = whitener
        seen = fewer_rows / h["sigma"][:, None, None] if data.se is None else rows / noise[..., None]
        R = np.linalg.qr(np.concatenate([seen, prior], axis=1), mode="r")
        before, after = (np.abs(np.diagonal(x, axis1=1, axis2=2)) for x in (prior, R))
        volumes = np.log(before[:, len(sd) :]).sum(axis=1) - np.log(after[:, :-1]).sum(axis=1)
        return volumes - np.log(noise).sum(axis=1) - after[:, -1] ** 2 / 2, R[:, :-1]

    def log_density(U: Array) -> Array:
        return np.concatenate([posterior(U[part])[0] for part in chunks(len(U), rows.size)]) + hypers.log_prior(U)

    grid = AroundPeak(log_density, np.nan_to_num(hypers.quantiles(0.3)), np.ones(len(hypers))) if len(hypers) else None

    def draw(rng: np.random.Generator, count: int) -> Draws:
        U, v = grid.draw(rng, count) if grid else np.empty((count, 0)), rng.standard_normal((count, size))
        for part in chunks(count, rows.size):
            R = posterior(U[part])[1]
            v[part] = np.linalg.solve(R[..., :-1], R[..., -1:] + v[part, :, None])[..., 0]
        beta, *rest = np.split(v, ends[1:-1], axis=1)
        made = _coefficients(model, mean + beta) | _as_the_model_names(model, hypers.free(U))
        made |= {curve.variable("b"): b for curve, b in zip(model.smooths, rest, strict=False)}
        for group, u in zip(model.groups, rest[len(model.smooths) :], strict=True):
            made[group.variable("u")] = u.reshape(count, -1, len(group.sd)) if len(group.sd) > 1 else u
        return made

    return draw


def _linked(model: AdditiveModel, data: Observations) -> Drawing:
    hypers, (fixed, mean, sd), family = _hypers(model), _fixed(model, data.X), model.distribution

    def log_likelihoods(eta: Array, h: Draws) -> Array:
        y = family.predictive(eta, {name: h[name][:, None] for name in family.parameters}).given(**data.extras)
        return y.copies * y.component_logpdf(data.y)

    def over_levels(eta: Array, h: Draws) -> Array:
        """log ∫ p(a level's rows | u) N(u | 0, sd²) du, by the trapezoid rule about the mode in u, for all levels."""
        (group,) = model.groups
        member = (group.codes(data.X)[:, None] == np.arange(group.grouping.levels)).astype(float)
        spread, columns = h[f"{group.variable('sd')}_0"][:, None], {name: x[:, None] for name, x in h.items()}
        u, reach = np.zeros((len(eta), member.shape[1])), 1.0 if family.link != "identity" else np.inf
        for _ in range(25):
            slope, curvature = family.derivatives(eta + u @ member.T, columns, data)
            precision = curvature @ member + spread**-2
            u += ((slope @ member - u / spread**2) / precision).clip(-reach, reach)
        width, terms = 1.5 / np.sqrt(precision), []
        for node in LEVEL_NODES:
            at, length = u + width * np.sinh(node), width * np.cosh(node)
            terms.append(log_likelihoods(eta + at @ member.T, h) @ member + normal_logpdf(at, spread) + np.log(length))
        return special.logsumexp(terms, axis=0)

    def log_density(points: Array) -> Array:
        beta, U = np.split(points, [len(mean)], axis=1)
        total = hypers.log_prior(U) - np.square((beta - mean) / sd).sum(axis=1) / 2
        for part in chunks(len(points), len(data), 100_000):
            eta, h = beta[part] @ fixed.T, hypers.at(U[part])
            total[part] += (over_levels if model.groups else log_likelihoods)(eta, h).sum(axis=1)
        return total

    level, unit = family.centre_and_unit(data)
    start = np.append(np.where(np.ptp(fixed, axis=0) == 0, level, 0), np.nan_to_num(hypers.quantiles(0.3)))
    sizes = np.sqrt(np.square(fixed).mean(axis=0))
    grid = AroundPeak(log_density, start, np.append(unit / np.where(sizes > 0, sizes, 1), np.ones(len(hypers))))

    def draw(rng: np.random.Generator, size: int) -> Draws:
        beta, U = np.split(grid.draw(rng, size), [len(mean)], axis=1)
        return _coefficients(model, beta) | _as_the_model_names(model, hypers.free(U))

    return draw
