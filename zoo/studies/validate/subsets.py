"""Parts of a table that is too large for a validation to take whole."""

import numpy as np
import pandas as pd

from zoo.diagnostics.adequacy.residuals import runs_of_rows
from zoo.models import Method, centre_and_scale
from zoo.tables import Data

MOST_ROWS = 2000  # on which a kernel method tunes itself, and of a fit that is made only to be shown
BRIEF_ROWS = 300


def some_rows(data: Data, brief: bool) -> Data:
    """They come in runs of neighbours, so that the model check still sees serial correlation."""
    most = BRIEF_ROWS if brief else MOST_ROWS
    return data if len(data) <= most else data.take(runs_of_rows(len(data), most))


def subset(method: Method, data: Data, brief: bool) -> tuple[Data, tuple[str, ...]]:
    """The part of the table that the method is resolved on, and the words for how it falls short of the whole."""
    # Tuning a kernel on a large table takes minutes, and the legs would then test it on a few hundred rows.
    part = data if method.parametric else some_rows(data, brief)
    words = [f"on a subset of {len(part):,} rows"] if len(part) < len(data) else []
    plain = not (data.encoding.groupings or data.encoding.smooths or "offset" in data.extras)
    if brief and plain and len(data.features) > method.brief_inputs:
        part = _some_inputs(part, method.brief_inputs)
        words.append(f"with {len(part.features)} of the {len(data.features):,} inputs")
    return part, tuple(words)


def expected_seconds(method: Method, data: Data, brief: bool) -> float:
    """Of a validation: compiling two models, and a few fits to the part that it takes."""
    inputs = min(len(data.features), method.brief_inputs) if brief else len(data.features)
    return 20 + 3 * method.expected_seconds(min(len(data), BRIEF_ROWS if brief else MOST_ROWS), inputs)


def _some_inputs(data: Data, count: int) -> Data:
    """Those that go most with the target."""
    strength = np.abs((data.y - data.y.mean()) @ data.X) / centre_and_scale(data.X)[1]
    kept = np.sort(np.argsort(-strength, kind="stable")[:count])
    inputs = pd.DataFrame(data.X[:, kept], columns=[data.features[d] for d in kept])
    weights, se, trials = map(data.extras.get, ("weights", "se", "trials"))
    return Data(inputs, pd.Series(data.y, name=data.target), weights=weights, se=se, trials=trials)
