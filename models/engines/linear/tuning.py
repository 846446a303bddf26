"""What the Gaussian linear methods leave to be optimised: ridge's penalty, and the precisions of the evidence."""

from collections.abc import Iterable

import numpy as np

from ...bayesian_linear import BayesianLinear
from ...core.arrays import Array, chunks
from ...core.observations import Observations
from ...referees.quadrature import maximise
from .spectrum import Spectrum


def best_penalty(spectrum: Spectrum, blocks: Iterable[Observations]) -> float:
    """Leaving row n out turns its residual eₙ into eₙ/(1 − hₙ), and one SVD gives e and h for every λ."""
    design, s = spectrum.design, spectrum.s[spectrum.s > 0]
    if not len(s) or design.rows < 3:
        return 1.0

    def score(logs: Array) -> Array:
        shrink = 1 / (spectrum.s[:, None] ** 2 + np.exp(logs.T))
        slopes, total = shrink * (spectrum.s * spectrum.q)[:, None], np.zeros(len(logs))
        for block in blocks:
            for rows in chunks(len(block), len(spectrum.s) + len(logs), 100_000):
                H, weight = design.centred(block.X[rows], spectrum.W), np.ones(1)
                t = (block.y[rows] - design.scaling.y_centre - design.means[-1])[:, None]
                if block.weights is not None:
                    weight = block.weights[rows, None]
                    H, t = np.sqrt(weight) * H, np.sqrt(weight) * t
                error = H @ slopes - t
                error /= 1 - weight * design.intercept / design.total - np.square(H, out=H) @ shrink
                total -= np.einsum("nk,nk->k", error, error)
        return total

    low, high = np.log(max(s.min() ** 2 / 1e6, s.max() ** 2 / 1e14)), np.log(s.max() ** 2 * 1e4)
    # Each pass over the rows is dear, so take the vertex of a parabola after two.
    for count in (40, 15):
        logs = np.linspace(low, high, count)
        scores = score(logs[:, None])
        best = int(np.clip(scores.argmax(), 1, count - 2))
        low, high = logs[best - 1], logs[best + 1]
    before, at, after = scores[best - 1 : best + 2]
    bend = 2 * at - before - after
    shift = np.clip((after - before) / (2 * bend), -1, 1) if bend > 0 else np.sign(after - before)
    return float(np.exp(logs[best] + shift * (high - low) / 2))


def best_precisions(model: BayesianLinear, spectrum: Spectrum) -> dict[str, float]:
    """Those of α and β that were left out, at the maximum of the evidence."""
    rows, variance = spectrum.design.rows, spectrum.design.scaling.noise_scale**2
    if model.beta is None and rows <= spectrum.design.intercept:
        raise ValueError("one row cannot tell the noise: give beta, or use full-bayes")
    s = spectrum.s[spectrum.s > 0] if spectrum.s.any() else np.ones(1)
    # The evidence can rise for ever (α with no signal, β with no noise); at these bounds nothing changes any more.
    bounds = {
        "alpha": (s.min() ** 2 / (1e3 * rows * variance), 1e6 * s.max() ** 2 / variance),
        "beta": (1e-3 / variance, 10 * rows / spectrum.rss),
    }

    def log_evidence(logs: Array) -> Array:
        given = {name: np.full(len(logs), value) for name, value in model.hypers.items() if value is not None}
        return spectrum.log_marginal(*model.precisions(given | dict(zip(model.tuned, np.exp(logs.T), strict=True))))

    best = maximise(log_evidence, *np.log([bounds[name] for name in model.tuned]).T)
    return dict(zip(model.tuned, np.exp(best).tolist(), strict=True))
