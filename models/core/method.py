"""What a method is: a frozen description (`Method`) and, once it meets data, what follows from draws (`Posterior`).

A method is stated up to three times, and the statements are kept apart so that each can catch the others out:

    the model         `Method.build`: plain PyMC, and the definition
    the closed form   `Method.predictive` and `Method.referee`: the book's formulas in plain NumPy
    the engine        a `Posterior` subclass, registered for the method, that reaches the same posterior faster

Only `build` and `predictive` are needed. Without an engine, NUTS samples the model.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, Draws, chunks, count, spread_rows, without_rounding
from .comparison import Comparison
from .inputs import Inputs, InputSpec, Recoding
from .lazy import Model
from .mixture import Mixture
from .observations import Observations, at_rows
from .protocols import Marginal, Whitening
from .sample import Note
from .spec import OWN, Spec, parse, require, suggestion

type Axis = tuple[str, list[str]]
"""The name of an axis, and of each place along it."""
type Labels = dict[str, Axis | list[Axis]]
"""The axis of each vector variable, or the axes of a matrix."""
type Blocks = Iterable[tuple[Array, Array]]
"""Rows as (X, y) pieces, which can be passed over more than once."""


@dataclass(frozen=True, eq=False)
class Referee:
    """A PyMC model, and what the closed form says that its posterior is.

    `draw(rng, size)` makes independent draws of the variables to compare. Each is one of the model's, or is `derived`
    from the model's draws. Among them is `f`, the function at a few inputs. `marginals` is exact, for any of them.
    """

    model: Model
    draw: Callable[[np.random.Generator, int], Draws]
    marginals: Mapping[str, Marginal] = field(default_factory=dict)
    scope: str = ""  # what was left out of the model, in words; empty for the whole posterior
    derived: Callable[[Draws, np.random.Generator], Draws] = lambda draws, rng: {}
    coordinates: Sequence[Whitening] = ()  # for a model that is not the method's own as it stands


@dataclass(frozen=True, eq=False)
class Problem[M: "Method"]:
    """A resolved method and its rows. `reductions` says how they fall short of what the user gave."""

    method: M
    data: Observations
    reductions: tuple[str, ...] = ()

    def reduced(self, words: str, method: M | None = None, data: Observations | None = None) -> "Problem[M]":
        return Problem(method or self.method, self.data if data is None else data, (*self.reductions, words))

    def on_at_most(self, rows: int) -> "Problem[M]":
        """On rows that are spread evenly along the first input."""
        return self if len(self.data) <= rows else self.on_rows(spread_rows(self.data.X, rows))

    def on_rows(self, kept: Array) -> "Problem[M]":
        """On the rows with these numbers. Of several subsets in turn, `reductions` names only the last."""
        earlier = tuple(words for words in self.reductions if not words.startswith("on a subset"))
        return Problem(self.method, self.data.take(kept), (*earlier, f"on a subset of {len(kept):,} rows"))


class Method(InputSpec):
    """A regression method. What is given is in the data's own units; what is left out is scaled to the data."""

    name: ClassVar[str] = ""  # the short name
    title: ClassVar[str] = ""  # one line for `zoo list`
    refereed_by: ClassVar[str] = ""  # a few words on the closed form
    equations: ClassVar[tuple[str, ...]] = ()  # LaTeX, a line each
    identified: ClassVar[bool] = True  # False if many values of the variables give the same predictions
    parametric: ClassVar[bool] = True  # False if a draw of the variables leaves the function itself still to be drawn
    # When every method is validated at once: the most inputs that are taken, and rows on which the legs run.
    brief_inputs: ClassVar[int] = 60
    brief_rows: ClassVar[int] = 3000
    # The `Observations.extras` that it takes, as keywords after X and y; and "groups" and "smooths", if it takes those.
    accepts: ClassVar[tuple[str, ...]] = ()

    recoding: Recoding = field(default=Recoding(), kw_only=True)  # the columns that its default prior acts on

    def __post_init__(self) -> None:
        require(isinstance(self.recoding, Recoding), "recoding", self.recoding, "left out")
        super().__post_init__()

    # What a table says of the inputs

    def for_inputs(self, inputs: Inputs) -> Self:
        self.require_accepted(name for name, x in (("groups", inputs.groupings), ("smooths", inputs.smooths)) if x)
        spec = super().for_inputs(inputs)
        spec = spec if inputs.intercept else spec.without_intercept()
        usable = spec.usable(inputs.recoding)
        return spec.replaced(recoding=usable) if usable else spec

    def require_accepted(self, names: Iterable[str]) -> None:
        """Refuse what this method cannot honour, and name those that can."""
        for name in sorted(set(names) - set(self.accepts)):
            able = [other for other, cls in methods().items() if name in cls.accepts]
            raise ValueError(f"{name_of(self)} cannot take {name}" + (f"; use {' or '.join(able)}" if able else ""))

    def without_intercept(self) -> Self:
        """For a formula such as y ~ x - 1."""
        raise ValueError(f"{name_of(self)} has no intercept to leave out; drop the - 1 or 0 from the formula")

    def usable(self, recoding: Recoding) -> Recoding:
        """As much of a recoding as this method applies. What the user gave, or `resolve` filled in, takes none."""
        return Recoding()

    # The definition

    def build(self, X: ArrayLike, y: ArrayLike) -> Model:
        """The `pm.Model` for inputs X and targets y. Its observed variable is `y`, at the `pm.Data` named `t`."""
        raise NotImplementedError

    def resolve(self, X: Array, y: Array) -> Self:
        """This method with all that was left out filled in from the data. Resolving again changes nothing."""
        return self

    @property
    def family_name(self) -> str:
        """The family of y about the function."""
        return "gaussian"

    @property
    def proper(self) -> bool:
        """Whether data can be simulated from the prior."""
        return True

    @property
    def tuned(self) -> tuple[str, ...]:
        """The hyperparameters that `resolve` would optimise on the data. LOO must retune them in each fold."""
        return ()

    @classmethod
    def candidates(cls, X: Array) -> Sequence["Method"]:
        """The settings worth comparing on inputs like these: none if the method does not suit them."""
        return [cls()]

    # The closed form, of a resolved method

    def predictive(self, X_new: Array, draws: Draws) -> Mixture:
        """The distribution of y at each row of `X_new` under each draw. `Mixture.given` adds the rows' extras."""
        raise NotImplementedError

    def plain(self, data: Observations) -> "Posterior[Self]":
        """The posterior with no engine. A method whose predictions need the training rows returns a subclass."""
        return Posterior(self, data.X, data.y, **data.extras)

    def prior_functions(
        self, X_new: Array, size: int, rng: np.random.Generator, data: Observations
    ) -> tuple[Array, Array] | None:
        """Functions from the prior (size×n) and the noise sd that goes with each (size×1 or size×n), if it can."""
        return None

    def log_prior(self, draws: Draws, data: Observations) -> Array | None:
        """The log density of the top level of the prior at each draw, up to a constant. None if it is flat."""
        return None

    def referee(self, data: Observations) -> Referee | None:
        """The model and its posterior in closed form, on a problem that `solvable` gave."""
        return None

    def audit(self, given: Self, data: Observations) -> Iterator[Comparison]:
        """What an engine filled in when it resolved `given` on these rows, against plain formulas."""
        return iter(())

    def affordable(self, problem: Problem[Self]) -> Problem[Self]:
        """As much of the problem as the PyMC model can be evaluated on, thousands of times and in double precision."""
        return problem

    def solvable(self, problem: Problem[Self]) -> Problem[Self]:
        """As much of an affordable problem as the closed form solves."""
        return problem

    # What users see

    def reported(self, draws: Draws) -> list[str]:
        """The variables of the summary, in its order."""
        return list(draws)

    def monitored(self, draws: Draws, data: Observations) -> Draws:
        """The quantities on which convergence is judged."""
        return {name: draws[name] for name in self.reported(draws)}

    def labels(self, features: Sequence[str], X: Array) -> Labels:
        """Names for the elements of vector variables."""
        return {}

    # The engine

    def condition(self, X: Array, y: Array, **extras: Array) -> "Posterior[Self]":
        """The resolved method on these rows, with its engine if it has one. What is past a limit is refused at once."""
        self.require_accepted(extras)
        data = Observations(without_rounding(X), y, **extras)
        engine = self._own_engine()
        return engine.condition(self, data) if engine else self.resolve(data.X, y, **extras).plain(data)

    def absorb(self, blocks: Blocks, X: Array, y: Array) -> "Posterior[Self]":
        """`condition` on rows too many to hold, of which X and y are the first."""
        engine = self._own_engine()
        if engine is None or engine.absorb is None:
            raise ValueError(f"{self.name} needs all its rows in memory; only the Gaussian linear methods fit a stream")
        return engine.absorb(self, blocks, Observations(X, y))

    def expected_seconds(self, rows: int, inputs: int, draws: int | None = None) -> float:
        """Roughly how long the engine's own route takes for so many `draws` in all, on two cores of a 2 GHz Xeon."""
        engine = self._own_engine()
        return engine.seconds(self, rows, inputs, draws) if engine else 0.0

    def resolved_by_engine(self, X: Array, y: Array, **extras: Array) -> Self:
        """For `resolve` to call where filling in takes tuning or heavy algebra."""
        for cls in type(self).__mro__:
            if cls in ENGINES:
                return ENGINES[cls].condition(self, Observations(without_rounding(X), y, **extras)).model
        raise ValueError(f"{name_of(self)} has no engine to fill in what was left out; give it in full")

    def _own_engine(self) -> "Engine | None":
        """A subclass that writes another model does not inherit the engine, which would ignore that model."""
        for cls in type(self).__mro__:
            if cls in ENGINES or "build" in vars(cls):
                return ENGINES.get(cls)
        return None


class Posterior[M: Method]:
    """A resolved method on its data. This class works from the method's definition and any draws of it.

    An engine's subclass overrides what it can do faster, and adds what `protocols` describes.
    """

    closed_form: ClassVar[bool] = False  # `draw` is exact, and `predictive` and `held_out` work without draws
    private: ClassVar[tuple[str, ...]] = ()  # what the engine keeps among the draws beside the model's variables
    dear_draws: ClassVar[bool] = False  # each draw's `likelihood` costs a factorisation
    components: int = 1000  # the most draws that a prediction averages over
    exact_loo_rows: int = 500  # up to this many rows, tuned hyperparameters are retuned for every single row
    refit_rows: float = float("inf")  # past this many, one row has too little pull for LOO to refit or retune for it

    def __init__(self, model: M, X: Array, y: Array, **extras: Array) -> None:
        self.model, self.X, self.y, self.extras = model, X, y, extras

    @property
    def data(self) -> Observations:
        return Observations(self.X, self.y, **self.extras)

    @property
    def total_rows(self) -> int:
        """More than those of X, if the rest were streamed."""
        return len(self.y)

    @property
    def exact_width(self) -> int:
        """How many numbers a prediction without draws needs for each row, which sets the size of its chunks."""
        return self.components

    def textbook(self) -> Model:
        """The definition on these rows."""
        return self.model.build(self.X, self.y, **self.extras)

    def referee(self) -> Referee | None:
        """The closed form on these rows."""
        return self.model.referee(self.data)

    def predictive(self, X_new: Array, draws: Draws | None) -> Mixture:
        """y at new rows: a component for each draw or, without draws, the closed form. Called on chunks of rows."""
        assert draws is not None, "only a closed form predicts without draws"
        return self.model.predictive(X_new, draws)

    def held_out(self, rows: Array, draws: Draws | None) -> Mixture:
        """p(yᵢ | the other rows, θ) for these training rows, with a component for each θ of the full posterior.

        Unlike `predictive`, this and `likelihood` include the rows' extras.
        Given every parameter the rows are independent, and this is the likelihood. A method that integrates
        some out overrides it. The weights are the full posterior's: the workbench takes the row out of them.
        """
        return self.predictive(self.X[rows], draws).given(**at_rows(self.extras, rows))

    def likelihood(self, rows: Array, draws: Draws) -> Mixture:
        """These training rows as the model's `y` has them, with a component for each draw."""
        return self.predictive(self.X[rows], draws).given(**at_rows(self.extras, rows))

    def functions(self, X_new: Array, draws: Draws, rng: np.random.Generator) -> Array:
        """A posterior function for each draw, jointly over `X_new`: the mean of y at rows with no extras."""
        return self.predictive(X_new, draws).loc

    def log_likelihood(self, draws: Draws) -> Array:
        """log p(y | draw) for all rows together."""
        total = np.zeros(count(draws))
        for rows in chunks(len(self.y), len(total)):
            y = self.predictive(self.X[rows], draws).given(**at_rows(self.extras, rows))
            total += (y.copies * y.component_logpdf(self.y[rows])).sum(axis=1)
        return total

    def notes(self, features: Sequence[str]) -> Sequence[Note]:
        """What the user should know of this method on these data."""
        return ()


@dataclass(frozen=True)
class Engine:
    """`condition` resolves a method, tuning included, and gives its posterior. `absorb` does so on a stream of rows.

    `seconds` is for `Method.expected_seconds`. Where the sizes do not tell, it errs on the short side.
    """

    condition: Callable[[Any, Observations], Posterior[Any]]
    absorb: Callable[[Any, Blocks, Observations], Posterior[Any]] | None = None
    seconds: Callable[[Any, int, int, int | None], float] = lambda model, rows, inputs, draws: 0.0


ENGINES: dict[type[Method], Engine] = {}
"""Each engine registers itself here for its methods."""


def axes_in(labels: Labels, name: str) -> list[Axis]:
    """Those of a variable; none if it has no labels."""
    found = labels.get(name, [])
    return found if isinstance(found, list) else [found]


def coords_of(labels: Labels) -> dict[str, list[str]]:
    """Every axis, as `pm.Model` takes them."""
    return dict(axis for name in labels for axis in axes_in(labels, name))


def methods() -> dict[str, type[Method]]:
    """Every method defined so far by short name: the zoo's, then the user's own."""
    found: dict[str, type[Method]] = {}
    for cls in Spec.known.values():
        if issubclass(cls, Method) and cls.name and not (cls.name in found and found[cls.name].in_zoo):
            found[cls.name] = cls
    return found


def name_of(method: Method) -> str:
    """The short name or, for a method without one, that of its class."""
    return method.name or type(method).__name__


def as_method(model: Method | type[Method] | str) -> Method:
    """A method from itself, its class, its short name or its `repr`."""
    given: object = model
    if isinstance(model, str):
        word, head = model.strip().lower().replace("_", "-"), model.partition("(")[0].strip()
        if word in methods():
            return methods()[word]()
        if "(" not in word and head not in Spec.known:
            raise ValueError(f"unknown model {model!r:.80}; {suggestion(word, list(methods()))}")
        # Only a method can stand here, so a user's own `Linear` is meant and not the kernel.
        meant_own = f"{OWN}.{head}" in Spec.known and not issubclass(Spec.known[head], Method)
        given = parse(f"{OWN}.{model.strip()}" if meant_own else model)
    elif isinstance(model, type) and issubclass(model, Method):
        given = model()
    if not isinstance(given, Method) or type(given).build is Method.build:
        raise ValueError(f"{model!r:.80} is not a model; choose from {', '.join(methods())}")
    return given
