"""The route through MCMC: one PyMC model that states how each example is generated, with none of the formulas."""

from dataclasses import dataclass

import numpy as np

from zoo.models import Array, Mixture, Model

from .entries import ALPHA, BANDWIDTH, CENTRE, JOINT, LENGTH, MEAN, QUERY, SEEN, SIGMA, M, N, features, t, x, x_new


def generative_model() -> Model:
    """Independent parts side by side, so that there is one graph to compile."""
    import pymc as pm
    import pytensor.tensor as pt
    from pytensor.compile import Mode

    inputs = np.append(x_new, x)
    root = np.linalg.cholesky(pm.gp.cov.ExpQuad(1, ls=LENGTH)(inputs[:, None]).eval(mode=Mode("py", None)))
    Phi, phi = features(x), features(x_new[:1])
    with pm.Model() as model:
        noise = SIGMA * pm.Normal("noise", shape=N + 2)

        w_prior = pm.Normal("w_prior", 0, ALPHA**-0.5, shape=M)
        pm.Deterministic("y_prior", Phi[::2] @ w_prior)
        joint = pm.Deterministic("t_and_next", np.vstack([Phi, phi]) @ w_prior + noise[: N + 1])
        pm.Deterministic("t_prior", joint[:N])

        # The sampler moves along the principal axes of Φ, which leaves this prior as it is.
        w = pm.Deterministic("w", np.linalg.svd(Phi)[2].T @ pm.Normal("rotated", 0, ALPHA**-0.5, shape=M))
        pm.Normal("t", Phi @ w, SIGMA, observed=t)
        pm.Deterministic("t_next", phi @ w + noise[:1])

        f = root @ pm.Normal("white", shape=(N + 2, 3))  # a draw from the process for each of three examples
        pm.Deterministic("gp_joint", MEAN + f[:, 0] + noise)
        pm.Normal("t_gp", np.array([MEAN, 0]) + f[2:, 1:], SIGMA, observed=np.column_stack([t, t]))
        pm.Deterministic("gp_next", MEAN + f[:2, 1] + noise[:2])
        pm.Deterministic("gp_one", f[:1, 2] + noise[:1])

        pair, given = pm.Flat("pair", shape=2), pm.Flat("given", shape=2)
        points = pt.stack([pair, pt.stack([given[0], SEEN]), pt.stack([SEEN, given[1]])]) - CENTRE
        pm.Potential("gaussian_pair", -pt.sum((points @ np.linalg.inv(JOINT)) * points) / 2)

        target = pm.Flat("parzen", shape=1)
        bumps = -((QUERY - x) ** 2 + (target - t) ** 2) / (2 * BANDWIDTH**2)
        pm.Potential("joint_density", pt.logsumexp(bumps))
    return model


@dataclass(frozen=True, eq=False)
class Claim:
    """A distribution as a formula states it: Gaussian, or of another `shape` with these moments."""

    centre: Array
    covariance: Array
    shape: Mixture | None = None

    def mean(self) -> Array:
        return self.centre

    def std(self) -> Array:
        return np.sqrt(self.covariance.diagonal())

    @property
    def marginal(self) -> Mixture:
        return self.shape or Mixture(self.centre[None], self.std())

    def pdf(self, y: Array) -> Array:
        return self.marginal.pdf(y)

    def cdf(self, y: Array) -> Array:
        return self.marginal.cdf(y)

    def ppf(self, q: float) -> Array:
        return self.marginal.ppf(q)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        if self.shape:
            return self.shape.rvs(rng, size)
        return rng.multivariate_normal(self.centre, self.covariance, size)
