"""What algebra can say about a net: its output layer given the rest, and its prior as the layers widen."""

import dataclasses
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from ..arrays import Array, Draws, spaced
from ..lazy import pm, pt
from ..method import Referee
from ..mixture import Mixture

if TYPE_CHECKING:
    from .posterior import NetPosterior

REFEREE_ROWS = 500


def output_layer(full: "NetPosterior") -> Referee:
    """With the hidden layers, the scales and Gaussian noise frozen, the net is Bayesian linear regression:

        S⁻¹ = I + Φ'BΦ,   m = SΦ'Bt,   B = diag(1/s²).

    They are frozen where a short chain leaves them, so that the features are ones that fit the data.
    """
    from .gradient import Target
    from .hmc import Plan, chain

    rows = spaced(len(full.y), REFEREE_ROWS)
    model = dataclasses.replace(full.model, noise="varying" if full.net.varying else "gaussian")
    part = type(full)(model, full.X[rows], full.y[rows])
    net, x = part.net, part.x
    theta = next(islice(chain(net, Target.of(net, x, part.t), np.random.default_rng(0), Plan(60, 1, 32)), 60, None))[0]
    frozen, noise = net.named(theta), net.outputs(theta[None], x)[1][0]
    hidden = net.features(net.weights(theta), x).T * frozen["output_scale"] / np.sqrt(net.widths[-1])
    Phi = np.column_stack([hidden, np.ones(len(x))])

    # The textbook model's own graph gives its frozen part, evaluated once rather than at every step.
    with pm.Model():
        h = model.hidden_layers(frozen, pt.as_tensor(x))
        h, sd = (graph.eval(mode="FAST_COMPILE") for graph in (h, model.noise_scale(frozen, h) * pt.ones(len(x))))
    # The features are nearly collinear. Turning the weights to the design's axes leaves the prior as it is.
    axes = linalg.eigh((Phi.T / noise**2) @ Phi)[1]
    with pm.Model() as textbook:
        z = pm.Deterministic("output_weights", pm.Data("axes", axes) @ pm.Normal("turned", 0, 1, shape=len(axes)))
        p = {"z_output": z[:-1], "output_bias": z[-1], "output_scale": pm.Data("output_scale", frozen["output_scale"])}
        f = model.output_layer(p, pm.Data("h", h))
        pm.Deterministic("f", pt.specify_shape(f[pm.Data("probes", part.probes)], len(part.probes)))
        pm.Normal("y", f, pm.Data("noise", sd), observed=pm.Data("t", part.y), shape=f.shape)

    lower = linalg.cholesky(np.eye(len(axes)) + (Phi.T / noise**2) @ Phi, lower=True)
    mean = linalg.cho_solve((lower, True), Phi.T @ (part.t / noise**2))
    maps = {"output_weights": (0.0, np.eye(len(axes))), "f": (part.centre, part.scale * Phi[part.probes])}
    normals = {
        name: (shift + A @ mean, linalg.solve_triangular(lower, A.T, lower=True)) for name, (shift, A) in maps.items()
    }

    def draw(rng: np.random.Generator, size: int) -> Draws:
        white = rng.normal(size=(size, len(mean)))
        return {name: loc + white @ root for name, (loc, root) in normals.items()}

    marginals = {name: Mixture(loc[None], np.linalg.norm(root, axis=0)[None]) for name, (loc, root) in normals.items()}
    subset = f", on {len(rows)} rows" if len(rows) < len(full.y) else ""
    return Referee(textbook, draw, marginals, "output layer only" + subset)


def wide_limit(K: Array) -> Array:
    """E[φ(a)φ(a)'] for a ~ N(0, K) and φ the ReLU: the arc-cosine kernel of Cho and Saul (2009)."""
    norms = np.sqrt(np.outer(np.diag(K), np.diag(K)))
    angle = np.arccos(np.clip(K / norms, -1, 1))
    return norms * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / (2 * np.pi)
