"""The engine of Nadaraya–Watson: sums over neighbours, the Parzen predictive, and the two bandwidths' posterior."""

from ...core.arrays import centre_and_scale
from ...core.method import ENGINES, Engine
from ...core.observations import Observations
from ...nadaraya_watson import NadarayaWatson
from ...parts.folds import folds, narrowest, scored_rows
from .posterior import ParzenPosterior
from .tuning import cross_validated


def _condition(model: NadarayaWatson, data: Observations) -> ParzenPosterior:
    X, y = data.X, data.y
    model.require_fit_for(X)
    if model.tuned and X.shape[1] > 1:
        centre, sd = centre_and_scale(X)
        best = cross_validated((X - centre) / sd, y, scored_rows(X, y, model.scored), folds(X, y), narrowest(X) / sd)
        model = model.replaced(widths=sd * best)
    return ParzenPosterior(model.resolve(X, y), X, y)


ENGINES[NadarayaWatson] = Engine(_condition)
