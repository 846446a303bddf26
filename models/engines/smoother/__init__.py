"""The engine of Nadaraya–Watson: sums over neighbours, the Parzen predictive, and the two bandwidths' posterior."""

import numpy as np

from ...core.arrays import centre_and_scale, varying
from ...core.method import ENGINES, Engine
from ...core.observations import Observations
from ...nadaraya_watson import NadarayaWatson
from ...parts.folds import folds, narrowest, scored_rows
from .posterior import ParzenPosterior
from .tuning import cross_validated


def _condition(model: NadarayaWatson, data: Observations) -> ParzenPosterior:
    X, y = data.X, data.y
    model.require_fit_for(X)
    if model.tuned and varying(Z := model.recoding(X)) > 1:
        (centre, widths), used = centre_and_scale(Z), np.ptp(Z, axis=0) > 0
        standard, least = ((Z - centre) / widths)[:, used], (narrowest(Z) / widths)[used]
        widths[used] *= cross_validated(standard, y, scored_rows(X, y, model.scored), folds(X, y), least)
        model = model.replaced(widths=widths)
    return ParzenPosterior(model.resolve(X, y), X, y)


def _seconds(model: NadarayaWatson, rows: int, inputs: int, draws: int | None) -> float:
    """Tuning, which scores a subset, and passes over all the rows."""
    return (5 + 2 * inputs) * min(rows / 10_000, 1) + 1.6e-4 * rows


ENGINES[NadarayaWatson] = Engine(_condition, seconds=_seconds)
