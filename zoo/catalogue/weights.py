"""The formulas of linear models. They are written as printed, inverses and all."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.linalg import inv
from scipy import stats

from zoo.inference.estimate import estimate
from zoo.models import Array, Lasso, LeastSquares, Polynomial, Ridge
from zoo.tables import Data

from .entries import (
    ALPHA,
    BETA,
    LAMBDA,
    SIGMA,
    Distribution,
    Entry,
    Identity,
    M,
    Misprint,
    N,
    features,
    gradient,
    minimum,
    t,
    x,
    x_new,
)
from .sampling import Claim

Phi, phi, I = features(x), features(x_new)[0], np.eye(M)
w0 = np.array([1.0, -2.0, 0.5])  # any weights
S = inv(ALPHA * I + BETA * Phi.T @ Phi)
m = BETA * S @ Phi.T @ t
w_ml = inv(Phi.T @ Phi) @ Phi.T @ t
QUADRATIC, OPTIMISER, DIFFERENCES = Polynomial(2, constant=True), "a numerical optimiser", "finite differences"


def rss(w: Array) -> float:
    return float(sum((np.polyval(w[::-1], x) - t) ** 2))


def log_likelihood(w: Array, sd: float = SIGMA) -> float:
    return float(stats.norm.logpdf(t, np.polyval(w[::-1], x), sd).sum())


def log_joint(w: Array) -> float:
    return log_likelihood(w) + float(stats.norm.logpdf(w, 0, ALPHA**-0.5).sum())


def least_squares() -> Iterator[Entry]:
    fitted = estimate(LeastSquares(basis=QUADRATIC, intercept=False), Data(x, t))
    yield Identity(
        "A polynomial is linear in its weights",
        r"y(x) = \sum_{i<M} w_i x^i, \quad \mathbf{y} = \Phi w",
        Phi @ w0,
        "Horner's rule",
        np.polyval(w0[::-1], x),
    )
    yield Identity(
        "The gradient of the squared error",
        r"E = \tfrac12 \|\Phi w - t\|^2, \quad \nabla E = \Phi^\top (\Phi w - t)",
        Phi.T @ (Phi @ w0 - t),
        DIFFERENCES,
        gradient(lambda w: rss(w) / 2, w0),
    )
    yield Identity(
        "The gradient of the mean squared error",
        r"\nabla \|\Phi w - t\|^2 / N = (2/N)\, \Phi^\top (\Phi w - t)",
        2 / N * Phi.T @ (Phi @ w0 - t),
        DIFFERENCES,
        gradient(lambda w: rss(w) / N, w0),
    )
    yield Identity(
        "The normal equations",
        r"w_{\mathrm{ML}} = (\Phi^\top \Phi)^{-1} \Phi^\top t = (\sum_n \phi_n \phi_n^\top)^{-1} \sum_n t_n \phi_n",
        inv(sum(np.outer(row, row) for row in Phi)) @ (t @ Phi),
        "the zoo's QR",
        fitted["w"],
    )
    yield Identity(
        "The pseudo-inverse",
        r"\Phi^{+} = (\Phi^\top \Phi)^{-1} \Phi^\top",
        inv(Phi.T @ Phi) @ Phi.T,
        "the singular value decomposition",
        np.linalg.pinv(Phi),
    )
    yield Identity(
        "The log likelihood",
        r"\log \prod_n \mathcal{N}(t_n \mid w^\top \phi_n, \beta^{-1})"
        r" = -\beta E + \frac{N}{2} \log \frac{\beta}{2\pi}",
        -BETA * rss(w0) / 2 + N / 2 * np.log(BETA / (2 * np.pi)),
        "SciPy's densities",
        log_likelihood(w0),
    )
    best = minimum(lambda p: -log_likelihood(p[:M], np.exp(p[M])), M + 1)
    yield Identity(
        "Maximum likelihood is least squares",
        r"\mathrm{argmax}_w p(t \mid w) = w_{\mathrm{ML}},"
        r" \quad 1/\beta_{\mathrm{ML}} = \|\Phi w_{\mathrm{ML}} - t\|^2 / N",
        np.append(w_ml, rss(w_ml) / N),
        OPTIMISER,
        np.append(best[:M], np.exp(2 * best[M])),
    )


def penalties() -> Iterator[Entry]:
    yield Identity(
        "Ridge regression",
        r"\mathrm{argmin}_w \|\Phi w - t\|^2 + \lambda w^\top w = (\Phi^\top \Phi + \lambda I)^{-1} \Phi^\top t",
        inv(Phi.T @ Phi + LAMBDA * I) @ Phi.T @ t,
        OPTIMISER,
        minimum(lambda w: rss(w) + LAMBDA * w @ w, M),
        [
            Misprint(
                r"(\Phi^\top \Phi + \lambda I)^{-1} \Phi t",
                "The last transpose is lost.",
                lambda: inv(Phi.T @ Phi + LAMBDA * I) @ Phi @ t,
            )
        ],
    )
    yield Identity(
        "Ridge on the mean squared error",
        r"\mathrm{argmin}_w \|\Phi w - t\|^2 / N + \lambda w^\top w = (\Phi^\top \Phi + N \lambda I)^{-1} \Phi^\top t",
        inv(Phi.T @ Phi + N * 0.1 * I) @ Phi.T @ t,
        OPTIMISER + ", at λ = 0.1",
        minimum(lambda w: rss(w) / N + 0.1 * w @ w, M),
        [
            Misprint(
                r"(\Phi^\top \Phi + \lambda I)^{-1} \Phi^\top t",
                "This belongs to the loss that is not divided by N.",
                lambda: inv(Phi.T @ Phi + 0.1 * I) @ Phi.T @ t,
            )
        ],
    )
    yield Identity(
        "The gradient of the penalised objective",
        r"J = -\|t - \Phi w\|^2 - \lambda w^\top w, \quad \nabla J = 2 (\Phi^\top (t - \Phi w) - \lambda w)",
        2 * (Phi.T @ (t - Phi @ w0) - LAMBDA * w0),
        DIFFERENCES,
        gradient(lambda w: -rss(w) - LAMBDA * w @ w, w0),
        [
            Misprint(
                r"2 (\Phi^\top (t - \Phi w) + \lambda w)",
                "The penalty has the wrong sign.",
                lambda: 2 * (Phi.T @ (t - Phi @ w0) + LAMBDA * w0),
            )
        ],
    )
    sparse = estimate(Lasso(penalty=0.1, basis=QUADRATIC, intercept=False), Data(x, t))["w"]
    yield Identity(
        "The lasso is least squares inside a diamond",
        r"\mathrm{argmin}_w \|\Phi w - t\|^2 / N + \lambda \|w\|_1 = \mathrm{argmin}_{\|w\|_1 \le s} \|\Phi w - t\|^2",
        sparse,
        "a constrained optimiser, at λ = 0.1 and the matching s",
        _inside_diamond(np.abs(sparse).sum()),
    )


def _inside_diamond(size: float) -> Array:
    from scipy.optimize import LinearConstraint, minimize

    faces = LinearConstraint(np.array(list(product([-1, 1], repeat=M))), ub=size)
    return minimize(rss, np.zeros(M), jac=lambda w: gradient(rss, w), constraints=faces, method="SLSQP", tol=1e-14).x


def bayes() -> Iterator[Entry]:
    axis = np.linspace(-6, 6, 101)
    grid, cell = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, M), (axis[1] - axis[0]) ** M
    bell = np.exp(-ALPHA * np.square(grid).sum(axis=1) / 2)
    evidence = (stats.norm.pdf(t, grid @ Phi.T, SIGMA).prod(axis=1) * bell).sum() / bell.sum()
    prior = r"p(w) = (\alpha / 2\pi)^{M/2} \exp(-\alpha w^\top w / 2)"
    yield Identity(
        "The prior's constant",
        prior,
        (ALPHA / (2 * np.pi)) ** (M / 2),
        "quadrature",
        1 / (bell.sum() * cell),
        [
            Misprint(
                r"(\alpha / 2\pi)^{(M+1)/2}",
                "That is for a polynomial of degree M, which has M + 1 weights.",
                lambda: (ALPHA / (2 * np.pi)) ** ((M + 1) / 2),
            )
        ],
    )
    yield Distribution("The prior", r"w \sim \mathcal{N}(0, \alpha^{-1} I)", Claim(np.zeros(M), I / ALPHA), "w_prior")
    yield Identity(
        "Bayes' rule",
        r"\log p(w \mid t) = \log p(t \mid w) + \log p(w) - \log \int p(t \mid w)\, p(w)\, dw",
        stats.multivariate_normal(m, S).logpdf(w0),
        "quadrature",
        log_joint(w0) - np.log(evidence),
    )
    yield Distribution(
        "The posterior",
        r"w \mid t \sim \mathcal{N}(m, S), \quad S^{-1} = \alpha I + \beta \Phi^\top \Phi,"
        r" \quad m = \beta S \Phi^\top t",
        Claim(m, S),
        "w",
        [
            Misprint(
                r"\mathcal{N}(m,\ \alpha I + \beta \Phi^\top \Phi)",
                "The precision is taken for the covariance.",
                lambda: Claim(m, inv(S)),
            )
        ],
    )
    steps = np.vstack([I, -I]) / 10
    yield Identity(
        "The posterior's mode is a minimum of the energy",
        r"U(w) = \beta E + \alpha w^\top w / 2, \quad U(m + d) - U(m) = d^\top S^{-1} d / 2 > 0",
        np.sum(steps @ inv(S) * steps, axis=1) / 2,
        "the log densities, a step d along each axis",
        [log_joint(m) - log_joint(m + d) for d in steps],
        [
            Misprint(
                r"m = \mathrm{argmax}_w U(w)",
                "U would have to fall away from m.",
                lambda: -np.sum(steps @ inv(S) * steps, axis=1) / 2,
            )
        ],
    )
    ridge = estimate(Ridge(penalty=LAMBDA, basis=QUADRATIC, intercept=False), Data(x, t))
    yield Identity(
        "The mode is ridge regression",
        r"w_{\mathrm{MAP}} = m = (\Phi^\top \Phi + \lambda I)^{-1} \Phi^\top t, \quad \lambda = \alpha / \beta",
        m,
        "the zoo's ridge",
        ridge["w"],
        [Misprint(r"w_{\mathrm{MAP}} = w_{\mathrm{ML}}", "The prior is forgotten.", lambda: w_ml)],
    )
    yield Distribution(
        "The predictive distribution",
        r"t_* \mid t \sim \mathcal{N}(m^\top \phi_*,\ \beta^{-1} + \phi_*^\top S \phi_*)",
        Claim(np.array([m @ phi]), np.array([[1 / BETA + phi @ S @ phi]])),
        "t_next",
    )
    yield Identity(
        "The equivalent kernel",
        r"y(x) = \sum_n \hat{k}(x, x_n)\, t_n, \quad \hat{k}(x, z) = \beta \phi(x)^\top S \phi(z)",
        (BETA * phi @ S @ Phi.T) @ t,
        "the zoo's ridge",
        ridge.predict(x_new)[0],
    )


def network() -> Iterator[Entry]:
    W, v = np.array([[0.5, -1.0], [-0.3, 2.0], [1.0, 0.7]]), np.array([0.4, 1.0, -0.6, 0.9])

    def by_units(at: float, units: int) -> float:
        return float(v[0] + sum(v[j] * np.tanh(W[j - 1, 1] * at + W[j - 1, 0]) for j in range(1, units + 1)))

    yield Identity(
        "A network with one hidden layer",
        r"y = v_0 + \sum_{j=1}^{M} v_j\, h(w_{j1} x + w_{j0}) = z^\top v, \quad z = (1,\ h(W \phi))",
        [by_units(at, M) for at in x],
        "matrix products",
        np.column_stack([np.ones(N), np.tanh(Phi[:, :2] @ W.T)]) @ v,
        [
            Misprint(
                r"\sum_{j=0}^{M-1}", "Counting from 0 loses the last unit.", lambda: [by_units(at, M - 1) for at in x]
            )
        ],
    )
