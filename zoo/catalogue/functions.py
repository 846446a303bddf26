"""The formulas of kernels, Gaussian processes and kernel smoothing. They are written as printed, inverses and all."""

from collections.abc import Iterator

import numpy as np
from numpy.linalg import inv

from zoo.inference.estimate import estimate
from zoo.models import SE, Array, Exponential, Kernel, KernelRidge, Linear, Mixture, NadarayaWatson, Periodic
from zoo.tables import Data

from .entries import (
    ALPHA,
    BANDWIDTH,
    BETA,
    CENTRE,
    JOINT,
    LAMBDA,
    LENGTH,
    MEAN,
    QUERY,
    SEEN,
    SIGMA,
    Distribution,
    Entry,
    Identity,
    M,
    Misprint,
    N,
    minimum,
    t,
    x,
    x_new,
)
from .sampling import Claim
from .weights import OPTIMISER, Phi, S, m, phi, rss

I = np.eye(N)
SIMPLE: dict[str, Kernel] = {
    "SE": SE(lengthscale=LENGTH, amplitude=1.0),
    "Per": Periodic(lengthscale=1.0, amplitude=1.0, period=0.5),
    "Lin": Linear(amplitude=1.0, centre=0.25),
}
PRODUCTS = {
    f"{a} × {b}": (SIMPLE[a], SIMPLE[b]) for a, b in (("Lin", "Lin"), ("SE", "Per"), ("Lin", "SE"), ("Lin", "Per"))
}


def se(a: Array, b: Array) -> Array:
    return np.exp(-np.square(a[:, None] - b) / (2 * LENGTH**2))


def duality() -> Iterator[Entry]:
    K, a0 = Phi @ Phi.T, np.linspace(-1, 1, N)
    a, w = inv(K + LAMBDA * I) @ t, minimum(lambda w: rss(w) + LAMBDA * w @ w, M)
    yield Identity(
        "The Gram matrix",
        r"K = \Phi \Phi^\top, \quad K_{nm} = \phi_n^\top \phi_m = k(x_n, x_m)",
        K,
        "a pair at a time",
        [[1 + p * q + (p * q) ** 2 for q in x] for p in x],
        [
            Misprint(
                r"K \in \mathbb{R}^{M \times M}", "It has a row for each point, not each weight.", lambda: Phi.T @ Phi
            )
        ],
    )
    yield Identity(
        "The weights lie in the span of the data",
        r"w = \Phi^\top a, \quad a = (t - \Phi w) / \lambda",
        Phi.T @ (t - Phi @ m) / LAMBDA,
        OPTIMISER,
        w,
    )
    yield Identity(
        "The dual objective",
        r"\|\Phi w - t\|^2 + \lambda w^\top w = a^\top K K a - 2 a^\top K t + t^\top t + \lambda a^\top K a",
        a0 @ K @ K @ a0 - 2 * a0 @ K @ t + t @ t + LAMBDA * a0 @ K @ a0,
        "the primal objective",
        rss(a0 @ Phi) + LAMBDA * np.square(a0 @ Phi).sum(),
        [
            Misprint(
                r"\cdots + \lambda\, a K a^\top",
                "The transpose is on the wrong side.",
                lambda: LAMBDA * a0[:, None] @ K @ a0[None],
            )
        ],
    )
    yield Identity(
        "The dual solution", r"a = (K + \lambda I)^{-1} t", a, "the optimiser's residuals", (t - Phi @ w) / LAMBDA
    )
    yield Identity(
        "Prediction from the dual",
        r"y(x) = k(x)^\top a, \quad k(x) = \Phi \phi(x)",
        Phi @ phi @ a,
        "the primal weights",
        phi @ w,
        [Misprint(r"k(x)^\top t", "The targets stand in for the dual weights.", lambda: Phi @ phi @ t)],
    )
    A = Phi.T @ Phi + LAMBDA * np.eye(M)
    yield Identity(
        "The push-through identity",
        r"(\Phi^\top \Phi + \lambda I)^{-1} \Phi^\top = \Phi^\top (\Phi \Phi^\top + \lambda I)^{-1}",
        inv(A) @ Phi.T,
        "the N×N side",
        np.linalg.solve(K + LAMBDA * I, Phi).T,
        [Misprint(r"(\Phi^\top \Phi + \lambda I)^{-1} \Phi", "The transpose is lost.", lambda: inv(A) @ Phi)],
    )
    ridge = estimate(KernelRidge(kernel=SIMPLE["SE"], penalty=SIGMA**2, mean=0), Data(x, t))
    yield Identity(
        "Kernel ridge regression",
        r"f(x_*) = t^\top (K + \lambda I)^{-1} k, \quad k_n = k(x_n, x_*)",
        t @ inv(se(x, x) + SIGMA**2 * I) @ se(x, x_new),
        "the zoo's kernel ridge, at λ = σ²",
        ridge.predict(x_new),
    )


def kernels() -> Iterator[Entry]:
    import pymc as pm
    from pytensor.compile import Mode

    def pymc(covariance: "pm.gp.cov.Covariance") -> Array:
        return covariance(x[:, None]).eval(mode=Mode("py", None))[1]

    r, cov, X = np.abs(x - x[1]), pm.gp.cov, x[:, None]
    yield Identity(
        "The Gaussian kernel, with noise",
        r"k = v^2 \exp(-(x - z)^2 / 2\ell^2) + \sigma^2 \delta_{xz}",
        se(x, x)[1] + SIGMA**2 * I[1],
        "PyMC",
        pymc(cov.ExpQuad(1, ls=LENGTH) + cov.WhiteNoise(SIGMA)),
    )
    yield Identity(
        "The exponential kernel",
        r"k = \exp(-\theta |x - z|)",
        np.exp(-r / LENGTH),
        "the zoo, at ℓ = 1/θ",
        Exponential(lengthscale=LENGTH, amplitude=1.0)(X, X)[1],
    )
    yield Identity(
        "The periodic kernel",
        r"k = v^2 \exp(-2 \sin^2(\pi (x - z) / p) / \ell^2)",
        np.exp(-2 * np.sin(np.pi * r / 0.5) ** 2),
        "PyMC, whose ls is ℓ/2",
        pymc(cov.Periodic(1, period=0.5, ls=0.5)),
    )
    yield Identity(
        "The linear kernel", r"k = v^2 (x - c)(z - c)", (x - 0.25) * (x[1] - 0.25), "PyMC", pymc(cov.Linear(1, c=0.25))
    )
    fine = np.linspace(-1, 1, 40)[:, None]
    yield Identity(
        "A product of kernels is a kernel",
        r"\min(0,\ \lambda_{\min}(K_1 \circ K_2)) = 0",
        np.zeros(4),
        "the eigenvalues of " + ", ".join(PRODUCTS),
        [min(0, np.linalg.eigvalsh((a * b)(fine, fine))[0]) for a, b in PRODUCTS.values()],
    )


def processes() -> Iterator[Entry]:
    (a, b), ((A, C), (_, B)) = CENTRE, JOINT
    yield Distribution(
        "The marginals of a Gaussian",
        r"\begin{pmatrix} x \\ y \end{pmatrix} \sim \mathcal{N}\left(\begin{pmatrix} a \\ b \end{pmatrix},"
        r" \begin{pmatrix} A & C \\ C^\top & B \end{pmatrix}\right) \Rightarrow x \sim \mathcal{N}(a, A)",
        Claim(CENTRE, JOINT),
        "pair",
    )
    yield Distribution(
        "The conditionals of a Gaussian, each way",
        r"x \mid y \sim \mathcal{N}(a + C B^{-1} (y - b),\ A - C B^{-1} C^\top)",
        Claim(np.array([a + C / B * (SEEN - b), b + C / A * (SEEN - a)]), np.diag([A - C * C / B, B - C * C / A])),
        "given",
    )
    K, k, c = Phi @ Phi.T / ALPHA, Phi @ phi / ALPHA, phi @ phi / ALPHA + 1 / BETA
    C = K + I / BETA
    yield Distribution(
        "A prior on weights is a prior on functions",
        r"y \sim \mathcal{N}(0, K), \quad K = \Phi \Phi^\top / \alpha",
        Claim(np.zeros(3), K[::2, ::2]),
        "y_prior",
        [
            Misprint(
                r"K = \Phi \Phi^\top",
                "The prior's precision is dropped.",
                lambda: Claim(np.zeros(3), ALPHA * K[::2, ::2]),
            )
        ],
    )
    yield Distribution(
        "The marginal of the targets", r"t \sim \mathcal{N}(0, C), \quad C = K + I / \beta", Claim(0 * t, C), "t_prior"
    )
    joint, swapped = np.block([[C, k[:, None]], [k, c]]), np.roll(np.arange(N + 1), -1)
    yield Distribution(
        "Old and new targets together",
        r"\begin{pmatrix} t \\ t_* \end{pmatrix} \sim \mathcal{N}\left(0, \begin{pmatrix} C & k \\ k^\top & c"
        r" \end{pmatrix}\right), \quad c = k(x_*, x_*) + 1/\beta",
        Claim(np.zeros(N + 1), joint),
        "t_and_next",
        [
            Misprint(
                r"\begin{pmatrix} t_* \\ t \end{pmatrix}",
                "The vector's order is not that of the blocks.",
                lambda: Claim(np.zeros(N + 1), joint[np.ix_(swapped, swapped)]),
            )
        ],
    )
    yield Identity(
        "The process predicts as the weights do",
        r"t_* \mid t \sim \mathcal{N}(k^\top C^{-1} t,\ c - k^\top C^{-1} k)",
        [k @ inv(C) @ t, c - k @ inv(C) @ k],
        "the posterior of the weights",
        [m @ phi, 1 / BETA + phi @ S @ phi],
    )
    G, B, own = se(x, x) + SIGMA**2 * I, se(x_new, x), se(x_new, x_new) + SIGMA**2 * np.eye(2)
    level = np.full(N + 2, MEAN)
    yield Distribution(
        "A process with a mean, at old and new inputs",
        r"\begin{pmatrix} t_* \\ t \end{pmatrix} \sim \mathcal{N}\left(\begin{pmatrix} m(X_*) \\ m(X) \end{pmatrix},"
        r" \begin{pmatrix} k(X_*, X_*) + \sigma^2 I & B \\ B^\top & G \end{pmatrix}\right)",
        Claim(level, np.block([[own, B], [B.T, G]])),
        "gp_joint",
        [
            Misprint(
                r"\begin{pmatrix} \cdot & B \\ B & G \end{pmatrix}",
                "One corner must be transposed.",
                lambda: Claim(level, np.block([[own, B], [B, G]])),
            )
        ],
    )
    mean, covariance = MEAN + B @ inv(G) @ (t - MEAN), own - B @ inv(G) @ B.T
    yield Distribution(
        "The posterior of a process",
        r"m_* = m(X_*) + B G^{-1} (t - m(X)), \quad K_* = k(X_*, X_*) + \sigma^2 I - B G^{-1} B^\top",
        Claim(mean, covariance),
        "gp_next",
        [
            Misprint(r"m_* = B^\top G^{-1} t", "B is transposed.", lambda: Claim(B.T @ inv(G) @ t, covariance)),
            Misprint(r"m_* = B G^{-1} t", "The mean function is dropped.", lambda: Claim(B @ inv(G) @ t, covariance)),
            Misprint(
                r"\cdots - B^\top G^{-1} B", "The transposes are swapped.", lambda: Claim(mean, own - B.T @ inv(G) @ B)
            ),
            Misprint(
                r"k(X_*, X_*) + \sigma^2 - \cdots",
                "Without I, new points share their noise.",
                lambda: Claim(mean, covariance + SIGMA**2 * (1 - np.eye(2))),
            ),
        ],
    )
    yield Distribution(
        "One new point, with zero mean",
        r"t_* \mid t \sim \mathcal{N}(k^\top G^{-1} t,\ k(x_*, x_*) + \sigma^2 - k^\top G^{-1} k)",
        Claim(B[:1] @ inv(G) @ t, covariance[:1, :1]),
        "gp_one",
    )


def smoothing() -> Iterator[Entry]:
    kappa = np.exp(-((QUERY - x) ** 2) / (2 * BANDWIDTH**2))
    kappa /= kappa.sum()
    y = kappa @ t
    variance = BANDWIDTH**2 + kappa @ t**2 - y**2
    smoother = estimate(NadarayaWatson(bandwidth=BANDWIDTH, sigma=BANDWIDTH), Data(x, t))
    yield Identity(
        "The Nadaraya–Watson mean",
        r"y = \sum_n \kappa_n t_n, \quad \kappa_n \propto \exp(-(x - x_n)^2 / 2s^2)",
        y,
        "the zoo's smoother",
        smoother.predict([QUERY])[0],
    )
    shape = Mixture(t[:, None], BANDWIDTH, weight=kappa[:, None])
    yield Distribution(
        "The variance of a Parzen estimate",
        r"\mathrm{var}[t \mid x] = s^2 + \sum_n \kappa_n t_n^2 - y^2",
        Claim(np.array([y]), np.array([[variance]]), shape),
        "parzen",
        [
            Misprint(
                r"s^2 - y^2",
                "The targets' second moment is lost.",
                lambda: Claim(np.array([y]), np.array([[BANDWIDTH**2 - y**2]]), shape),
            )
        ],
    )
