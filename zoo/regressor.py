"""Any method of the zoo as a scikit-learn estimator."""

import dataclasses
from collections import defaultdict
from typing import Any, ClassVar, Self

import numpy as np

from zoo.inference import fitting
from zoo.models import Array, Method, as_method
from zoo.storage.migrations import as_gaussian
from zoo.tables import Data

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils import check_array, check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("zoo.Regressor needs scikit-learn: pip install 'bayes-zoo[sklearn]'") from error


class Regressor(RegressorMixin, BaseEstimator):
    """Any method as a scikit-learn estimator.

    The model's own fields can be searched as `model__penalty` or `model__basis__degree`. After `fit`, `fit_` is the
    `zoo.Fit`. As elsewhere in scikit-learn, the inputs are numbers with no gaps. A target of 0s and 1s is Gaussian
    like any other, unless the model names its family.

    Args:
        model: A method, its short name or its text.
        sampler, form, draws, chains: As in `zoo.fit`.
        random_state: The seed.

    >>> mean, sd = zoo.Regressor("gp").fit(X, y).predict(X_new, return_std=True)
    """

    __metadata_request__fit: ClassVar = {"sample_weight": None}

    def __init__(
        self,
        model: Method | str = "full-bayes",
        *,
        sampler: str = "auto",
        form: str = "auto",
        draws: int | None = None,
        chains: int = 4,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.model = model
        self.sampler = sampler
        self.form = form
        self.draws = draws
        self.chains = chains
        self.random_state = random_state

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Takes `sample_weight`, as the `weights` of `zoo.Data`.

        It is not in the signature, by which scikit-learn would take it to repeat rows. In most families it does not.
        """
        weights, model = params.pop("sample_weight", None), as_method(self.model)
        if params:
            raise TypeError(f"fit takes no {min(params)!r}")
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2)
        model = as_gaussian(model) if np.isin(y, (0, 1)).all() else model
        data = Data(X, y, weights=None if weights is None else check_array(weights, ensure_2d=False))
        if hasattr(self, "feature_names_in_"):
            data = data.labelled(self.feature_names_in_)
        state = self.random_state
        seed = state if isinstance(state, int | np.integer) else check_random_state(state).randint(2**31 - 1)
        settings = {name: getattr(self, name) for name in ("sampler", "form", "draws", "chains")}
        self.fit_ = fitting.fit(model, data, seed=int(seed), **settings)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The predictive mean and, if asked for, the predictive sd, noise included."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=float)
        mean, sd = np.empty((2, len(X)))
        for rows, mixture in self.fit_.mixtures(X):
            mean[rows] = mixture.mean()
            if return_std:
                sd[rows] = mixture.std()
        return (mean, sd) if return_std else mean

    def set_params(self, **params: Any) -> Self:
        """A model is frozen, so `model__name` replaces it with one that differs in that field."""
        fields = {key.removeprefix("model__"): params.pop(key) for key in list(params) if key.startswith("model__")}
        super().set_params(**params)
        if fields:
            self.model = _replaced(as_method(self.model), fields)
        return self


def _replaced(spec: Any, changes: dict[str, Any]) -> Any:
    """The spec with these fields changed, all at once. `a__b` is field b of the spec in field a."""
    known = [field.name for field in dataclasses.fields(spec)] if dataclasses.is_dataclass(spec) else []
    own, inner = {}, defaultdict[str, dict[str, Any]](dict)
    for key, value in changes.items():
        name, _, rest = key.partition("__")
        if name not in known:
            raise ValueError(f"{spec!r:.80} has no parameter {name!r}")
        if rest:
            inner[name][rest] = value
        else:
            own[name] = value
    own |= {name: _replaced(own.get(name, getattr(spec, name)), fields) for name, fields in inner.items()}
    return dataclasses.replace(spec, **own)
