"""The numbers behind the figures of a lecture on regression, all made with the zoo's public functions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

import zoo
from zoo.inference.fitting import Fit
from zoo.models import (
    GP,
    SE,
    Array,
    BayesianLinear,
    Exponential,
    Kernel,
    KernelRidge,
    Lasso,
    LeastSquares,
    Method,
    Mixture,
    NadarayaWatson,
    Polynomial,
    RadialBasis,
    Ridge,
)
from zoo.runtime.results import Displayed, seeded
from zoo.tables import Data
from zoo.tables.names import counted

from . import logistic
from .entries import CENTRE, JOINT, SEEN
from .functions import PRODUCTS, SIMPLE

UNIT, WIDE = np.linspace(0, 1, 120), np.linspace(-1, 1, 120)
SINE = np.sin(2 * np.pi * UNIT)

type Curves = Sequence[Array] | Array
type Pair = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class Panel:
    """What one Axes shows. Every curve is over `x`."""

    title: str
    x: Array
    curves: Curves = ()  # unnamed ones, such as draws
    named: dict[str, Array] = field(default_factory=dict)  # curves with a legend
    band: Pair | None = None  # its lower and upper edge
    truth: Array | None = None
    points: Pair | None = None
    bells: Sequence[Pair] = ()  # (x, y) of densities drawn on their side
    surface: Array | None = None  # over x and x
    limits: tuple[float, float] | None = None  # of the vertical axis
    axes: tuple[str, str] = ("x", "")  # their labels


@dataclass(frozen=True, eq=False, repr=False)
class Slide(Displayed):
    """One figure of the lecture. A notebook shows it, and `zoo.reporting.plot_slide` draws it."""

    topic: str
    title: str
    caption: str
    panels: list[Panel]
    columns: int = 3

    def __repr__(self) -> str:
        return f"<{self.title}: a slide of {counted(len(self.panels), 'panel')}>"


def slides(seed: int | None = None) -> dict[str, Slide]:
    """The figures of the formulas page by title, in the lecture's order. No MCMC runs.

    Args:
        seed: For the functions that are drawn from priors and posteriors. The data are always the same.

    >>> slide = zoo.slides(seed=1)["Underfitting and overfitting"]
    >>> zoo.reporting.plot_slide(slide).savefig("degrees.pdf")
    """
    return {slide.title: slide for slide in _in_order(seeded(seed))}


def _in_order(seed: int) -> Iterator[Slide]:
    x = np.linspace(0, 1, 10)
    data = Data(x, np.sin(2 * np.pi * x) + 0.25 * np.random.default_rng(2).normal(size=10))
    yield from _least_squares(data)
    yield from _weights(data, seed)
    yield _equivalent_kernel(seed)
    yield _laplace()
    yield _kernel_ridge(data)
    yield from _kernels(seed)
    yield from _processes(data, seed)
    yield _smoothing(data, seed)


def _equivalent_kernel(seed: int) -> Slide:
    """It does not depend on the targets, so any will do."""
    places, panels = np.array([-0.6, 0.0, 0.6]), []
    for title, basis in ("Gaussian basis", RadialBasis(10)), ("Polynomial basis", Polynomial(10)):
        fit = zoo.fit(BayesianLinear(alpha=1e-4, beta=16.0, basis=basis), Data(WIDE, SINE), seed=seed, draws=10)
        curves = {f"x = {at:g}": k for at, k in zip(places, fit.equivalent_kernel(places), strict=True)}
        panels.append(Panel(title, WIDE, named=curves, limits=(-0.03, 0.15), axes=("xₙ", "k(x, xₙ)")))
    caption = "The weight of the target at xₙ in the mean at x. It is greatest nearby, even if the basis is not local."
    return Slide("Bayesian regression", "The equivalent kernel", caption, panels, 2)


def _laplace() -> Slide:
    x, panels, errors = np.linspace(-5, 5, 60), [], []
    for rows in (10, logistic.ROWS, 160):
        example = logistic.Example.of(rows)
        mean, variance = example.activation(x)
        exact, approximate = example.exact_predictive(x), logistic.moderated(mean, variance)
        curves = {"exact": exact, "Laplace": approximate, "mode": expit(mean)}
        panels.append(Panel(f"N = {rows}", x, named=curves, points=(example.x, example.t), axes=("x", "p(t = 1)")))
        errors.append(f"{np.abs(approximate - exact).max():.3f} with {rows} points")
    caption = "The predictive probability by quadrature, by Laplace's and the probit approximations, and from the mode"
    caption += f" alone. The approximation's largest error is {', '.join(errors)}."
    return Slide(logistic.TOPIC, "How good the approximation is", caption, panels)


def _with_data(data: Data, title: str, curves: Curves, band: Pair | None = None, bells: Sequence[Pair] = ()) -> Panel:
    return Panel(
        title, UNIT, curves, {}, band, SINE, (data.X[:, 0], data.y), bells, limits=(-1.9, 1.9), axes=("x", "t")
    )


def _banded(data: Data, title: str, fit: Fit) -> Panel:
    mean, lower, upper = fit.predict(UNIT)[["mean", "lower", "upper"]].to_numpy().T
    return _with_data(data, title, [mean], (lower, upper))


def _curve(model: Method, data: Data) -> Array:
    return zoo.estimate(model, data).predict(UNIT)


def _polynomial(degree: int, alpha: float) -> BayesianLinear:
    return BayesianLinear(alpha=alpha, beta=16.0, basis=Polynomial(degree, constant=True), intercept=False)


def _square(axis: Array) -> Array:
    return np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)


def _least_squares(data: Data) -> Iterator[Slide]:
    topic, rng = "Least squares", np.random.default_rng(0)
    X = rng.random((25, 2))
    y = X @ [2.0, -1.0] + 0.15 * rng.normal(size=25)
    line, plane = (zoo.estimate(LeastSquares(), Data(inputs, y)) for inputs in (X[:, :1], X))
    heights = plane.predict(_square(UNIT[::7])).reshape(18, 18)
    panels = [
        Panel("One input: a line", UNIT, [line.predict(UNIT)], points=(X[:, 0], y), axes=("x₁", "t")),
        Panel(
            "Two inputs: a plane, from above", UNIT[::7], surface=heights, points=(X[:, 0], X[:, 1]), axes=("x₁", "x₂")
        ),
    ]
    caption = f"A second input takes the residual sd from {line['sigma']:.2f} to {plane['sigma']:.2f}."
    yield Slide(topic, "A line and a plane through points", caption, panels, 2)

    fits = {degree: _curve(LeastSquares(basis=Polynomial(degree)), data) for degree in (0, 1, 3, 9)}
    errors = ", ".join(f"{np.sqrt(np.mean((f - SINE) ** 2)):.2f}" for f in fits.values())
    caption = (
        f"Degrees 0 and 1 underfit, and degree 9 passes through the noise. Their errors against the sine: {errors}."
    )
    panels = [_with_data(data, f"Degree {degree}", [f]) for degree, f in fits.items()]
    yield Slide(topic, "Underfitting and overfitting", caption, panels, 2)

    cubic = zoo.estimate(LeastSquares(basis=Polynomial(3)), data)
    powers = dict(zip(["1", "x", "x²", "x³"], Polynomial(3, constant=True)(UNIT).T, strict=True))
    weights = ", ".join(f"{w:z.1f}" for w in [cubic["intercept"], *cubic["w"]])
    panels = [Panel("The basis", UNIT, named=powers), _with_data(data, "Its weighted sum", [fits[3]])]
    yield Slide(topic, "A cubic as a sum of basis functions", f"The weights are {weights}.", panels, 2)

    offsets, places = np.linspace(-3.5, 3.5, 50) * cubic["sigma"], np.array([0.15, 0.45, 0.75])
    bell = Mixture(np.zeros((1, 50)), cubic["sigma"]).pdf(offsets)
    bells = [(at + 0.1 * bell / bell.max(), f + offsets) for at, f in zip(places, cubic.predict(places), strict=True)]
    caption = (
        f"The likelihood puts a Gaussian around the curve at each x. Maximising it gives σ = {cubic['sigma']:.2f}."
    )
    panels = [_with_data(data, "p(t | x, w)", [fits[3]], bells=bells)]
    yield Slide(topic, "Gaussian noise around the curve", caption, panels)


def _weights(data: Data, seed: int) -> Iterator[Slide]:
    nine, penalties = Polynomial(9), (1e-12, 1e-3, 1.0)
    panels = [_with_data(data, f"Ridge, λ = {p:g}", [_curve(Ridge(penalty=p, basis=nine), data)]) for p in penalties]
    for penalty in (1e-7, 1e-3, 0.1):
        found = zoo.estimate(Lasso(penalty=penalty, basis=nine), data)
        title = f"Lasso, λ = {penalty:g}: {np.count_nonzero(found['w'])} of 9"
        panels.append(_with_data(data, title, [found.predict(UNIT)]))
    caption = "A penalty tames the polynomial of degree 9. Ridge shrinks every weight; the lasso keeps only some."
    yield Slide("Penalties", "Regularisation", caption, panels)

    topic = "Bayesian regression"
    draws = {d: zoo.prior_functions(_polynomial(d, 1.0), WIDE, 5, seed) for d in (0, 1, 2, 3, 5, 17)}
    caption = "Each draw of w ~ N(0, I) is a function. High powers matter only near the ends."
    yield Slide(topic, "Functions from the prior", caption, [Panel(f"Degree {d}", WIDE, f) for d, f in draws.items()])
    fits = {f"λ = {p:g}": zoo.fit(_polynomial(9, 16 * p), data, seed=seed, draws=10) for p in (1e-9, 1e-3, 1.0)}
    panels = [_with_data(data, f"{title}: draws", fit.functions(UNIT, 8)) for title, fit in fits.items()]
    evidence = ", ".join(f"{fit.log_evidence:.1f}" for fit in fits.values())
    caption = f"Degree 9 as λ = α/β grows: draws, then the mean and its 90% band. Log evidence: {evidence}."
    yield Slide(
        topic, "Posterior draws and predictions", caption, panels + [_banded(data, *each) for each in fits.items()]
    )


def _prior(kernel: Kernel, X: Array, seed: int, size: int = 5) -> Array:
    return zoo.prior_functions(GP(kernel=kernel, sigma=0.1, mean=0, solver="dense"), X, size, seed)


def _kernels(seed: int) -> Iterator[Slide]:
    def shapes(kernels: dict[str, Kernel]) -> list[Panel]:
        slices = [Panel(name, WIDE, k(WIDE[:, None], np.array([[0.5]])).T) for name, k in kernels.items()]
        return slices + [Panel(f"{name}: draws", WIDE, _prior(k, WIDE, seed, 3)) for name, k in kernels.items()]

    pair = {"Gaussian": SIMPLE["SE"], "Exponential": Exponential(lengthscale=0.3, amplitude=1.0)}
    caption = "Five draws from each, at one lengthscale. The first are smooth; the second are continuous but rough."
    yield Slide(
        "Kernels", "Smooth and rough priors", caption, [Panel(n, WIDE, _prior(k, WIDE, seed)) for n, k in pair.items()]
    )
    caption = "Each kernel as k(x, 0.5), then draws: local variation, repetition and straight lines."
    yield Slide("Kernels", "Three kernels", caption, shapes(SIMPLE))
    caption = "Each as k(x, 0.5), then draws: parabolas, a drifting season, and variation and a season that grow."
    yield Slide("Kernels", "Products of kernels", caption, shapes({n: a * b for n, (a, b) in PRODUCTS.items()}), 4)


def _kernel_ridge(data: Data) -> Slide:
    def ridge(penalty: float) -> Array:
        return _curve(KernelRidge(kernel=SE(lengthscale=0.6, amplitude=1.0), penalty=penalty, mean=0), data)

    panels = [_with_data(data, f"λ = {penalty:g}", [ridge(penalty)]) for penalty in (10, 0.1, 1e-7)]
    caption = "A Gaussian kernel of width 0.6. So wide a kernel bends only when the penalty is very small."
    return Slide("The dual form", "Kernel ridge regression", caption, panels)


def _processes(data: Data, seed: int) -> Iterator[Slide]:
    def process(length: float, rows: Data = data) -> Fit:
        return zoo.fit(GP(kernel=SE(lengthscale=length, amplitude=1.0), sigma=0.25, mean=0), rows, seed=seed, draws=10)

    topic, axis = "Gaussian processes", np.linspace(-4, 5, 60)
    offsets = _square(axis) - CENTRE
    density = np.exp(-np.sum(offsets * np.linalg.solve(JOINT, offsets.T).T, axis=1) / 2).reshape(60, 60)
    curves = {"p(x)": density.sum(axis=0), f"p(x | y = {SEEN})": density[np.abs(axis - SEEN).argmin()]}
    panels = [
        Panel(
            "p(x, y)",
            axis,
            [np.full(60, SEEN)],
            surface=density / (2 * np.pi * np.linalg.det(JOINT) ** 0.5),
            axes=("x", "y"),
        ),
        Panel("", axis, named={name: f / np.trapezoid(f, axis) for name, f in curves.items()}, axes=("x", "density")),
    ]
    caption = "Summing over y gives a Gaussian, and so does the slice along the line, which is shifted and narrower."
    yield Slide(topic, "A marginal and a conditional", caption, panels, 2)

    few = data.take(np.array([1, 2, 6, 7]))
    fit = process(0.2, few)
    before, after = fit.prior_functions(UNIT, 8), fit.functions(UNIT, 8)
    panels = [Panel("Prior", UNIT, before), _with_data(few, "Given four points", after)]
    yield Slide(topic, "From prior to posterior", "The draws gather at the data, and part between them.", panels, 2)
    fits = {f"ℓ = {length}": process(length) for length in (0.03, 0.25, 2.0)}
    evidence = ", ".join(f"{fit.log_evidence:.1f}" for fit in fits.values())
    caption = f"Too short, suitable and too long: the mean and its 90% band. Log evidence: {evidence}."
    yield Slide(topic, "The lengthscale", caption, [_banded(data, *each) for each in fits.items()])
    axis = np.linspace(-1, 1, 24)
    fields = _prior(SIMPLE["SE"], _square(axis), seed, 2).reshape(2, 24, 24)
    panels = [Panel("", axis, surface=f, axes=("x₁", "x₂")) for f in fields]
    yield Slide(
        topic, "Draws in two dimensions", "The Gaussian kernel gives hills about a lengthscale wide.", panels, 2
    )


def _smoothing(data: Data, seed: int) -> Slide:
    fits = {f"s = {s}": zoo.fit(NadarayaWatson(bandwidth=s, sigma=0.2), data, seed=seed) for s in (0.02, 0.08, 0.3)}
    caption = "The weighted mean and the Parzen density's 90% band. A narrow kernel makes steps; a wide one flattens."
    return Slide("Kernel smoothing", "The bandwidth", caption, [_banded(data, *each) for each in fits.items()])
