"""What a method is: a frozen description (`Method`) and, once it meets data, its algebra (`Posterior`).

A method needs only `build` and `predictive`. All that `Posterior` offers beyond them is optional.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, Draws, chunks
from .mixture import Mixture
from .spec import Spec, parse, suggestion

type Verdict = Literal["pass", "fail", "inconclusive"]
type Progress = Callable[[float], None]
"""Told the fraction of the work that is done."""
type Labels = dict[str, tuple[str, list[str]]]
"""For each vector variable, the name of its axis and of each element."""


@dataclass(frozen=True)
class Note:
    """Something that the user should know. A fit's verdict is no better than that of its worst note."""

    text: str
    verdict: Verdict = "pass"


@dataclass(frozen=True, eq=False)
class Sample:
    """What a sampler made. Arrays are chain × draw × …; `stats` uses PyMC's names (diverging, energy, lp, …)."""

    draws: Draws
    sampler: str
    stats: Draws = field(default_factory=dict)
    independent: bool = False  # the draws are not a Markov chain, so R-hat and ESS say nothing
    notes: tuple[Note, ...] = ()
    seconds: dict[str, float] = field(default_factory=dict)  # "compile" and "sample"
    model: "Method | None" = None  # set where sampling settled more of the spec, such as a basis that grew

    def __post_init__(self) -> None:
        # One memory layout, so that sums round alike before and after saving.
        object.__setattr__(self, "draws", {name: np.ascontiguousarray(x) for name, x in self.draws.items()})

    @property
    def flat(self) -> Draws:
        """The draws with the chains joined."""
        return {name: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) for name, x in self.draws.items()}


def in_chains(draws: Draws, chains: int) -> Draws:
    return {name: x.reshape(chains, len(x) // chains, *x.shape[1:]) for name, x in draws.items()}


class Marginal(Protocol):
    """The exact distribution of each element of a variable, as a `Mixture` or a frozen scipy.stats one gives it."""

    def mean(self) -> Any: ...
    def std(self) -> Any: ...
    def pdf(self, x: Any, /) -> Any: ...
    def cdf(self, x: Any, /) -> Any: ...
    def ppf(self, q: float, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class Referee:
    """A textbook PyMC model, and what the algebra says that its posterior is.

    `draw(rng, size)` makes independent draws of the variables to compare, each of which the model has too. Among
    them is `f`, the function at a few inputs, wherever there is one. `marginals` is exact, for any of them.
    """

    model: Any
    draw: Callable[[np.random.Generator, int], Draws]
    marginals: Mapping[str, Marginal] = field(default_factory=dict)
    scope: str = ""  # the reduction checked, such as "output layer only"; empty for the whole posterior


@dataclass(frozen=True)
class Evidence:
    """log p(y | X), and how it was found: "exact", "maximised" (over tuned hyperparameters) or "estimated"."""

    value: float
    kind: Literal["exact", "maximised", "estimated"] = "exact"


class Method(Spec):
    """A regression method. What is given is in the data's own units; what is left out is scaled to the data."""

    name: ClassVar[str] = ""  # the short name
    title: ClassVar[str] = ""  # one line for `zoo list`
    refereed_by: ClassVar[str] = ""  # a few words on the closed form
    equations: ClassVar[tuple[str, ...]] = ()  # LaTeX, a line each

    def build(self, X: ArrayLike, y: ArrayLike) -> Any:
        """The textbook `pm.Model`. Its observed variable is `y`, observed at the `pm.Data` named `t`."""
        raise NotImplementedError

    def predictive(self, X_new: Array, draws: Draws) -> Mixture:
        """The distribution of y at each row of `X_new` under each draw, for a method with no `Posterior` class."""
        raise NotImplementedError

    def resolve(self, X: Array, y: Array) -> Self:
        """This method with all that was left out filled in from the data. Resolving again changes nothing."""
        return self

    def condition(self, X: Array, y: Array) -> "Posterior":
        """The algebra of the resolved method on these data. Refuses, before allocating, what is past a limit."""
        return Posterior(self.resolve(X, y), X, y)

    def absorb(self, blocks: Iterable[tuple[Array, Array]], X: Array, y: Array) -> "Posterior":
        """`condition` on rows too many to hold, of which X and y are the first. `blocks` can be passed over again."""
        raise ValueError(f"{self.name} needs all its rows in memory; only the Gaussian linear methods fit a stream")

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


class Posterior:
    """A resolved method on its data. Subclasses compute lazily and cache, so one factorisation serves all."""

    closed_form: ClassVar[bool] = False  # `draw` is exact, and `predictive` and `held_out` work without draws
    components: int = 1000  # the most draws that a prediction averages over
    exact_loo_rows: int = 500  # up to this many rows, tuned hyperparameters are retuned for every single row

    def __init__(self, model: Any, X: Array, y: Array) -> None:
        self.model, self.X, self.y = model, X, y

    @property
    def total_rows(self) -> int:
        """More than those of X, if the rest were streamed."""
        return len(self.y)

    # Sampling

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample | None:
        """The method's own fastest route to the posterior. None hands over to NUTS.

        `draws` counts each chain's; None leaves it to the method.
        """
        return None

    def textbook(self) -> Any:
        return self.model.build(self.X, self.y)

    def collapsed(self) -> Any:
        """The fast form: a `pm.Model` of the hyperparameters alone, the rest integrated out. None if there is none."""
        return None

    def complete(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Draws of the fast form, with what it integrated out drawn back."""
        return draws

    def reported(self, draws: Draws) -> list[str]:
        """The variables that users see. The others are coordinates, kept because prediction needs them."""
        return list(draws)

    def monitored(self, draws: Draws) -> Draws:
        """The quantities on which convergence is judged."""
        return {name: draws[name] for name in self.reported(draws)}

    def labels(self, features: Sequence[str]) -> Labels:
        return {}

    def notes(self, features: Sequence[str]) -> Sequence[Note]:
        return ()

    # Prediction

    def predictive(self, X_new: Array, draws: Draws | None) -> Mixture:
        """y at new rows: a component for each draw or, without draws, the closed form. Called on chunks of rows."""
        return self.model.predictive(X_new, draws)

    def held_out(self, rows: Array, draws: Draws | None) -> Mixture:
        """p(yᵢ | the other rows, θ) for these training rows, with a component for each θ of the full posterior.

        Given every parameter the rows are independent, and this is the likelihood. A method that integrates
        some out overrides it. The weights are the full posterior's: the workbench takes the row out of them.
        """
        return self.predictive(self.X[rows], draws)

    def functions(self, X_new: Array, draws: Draws, rng: np.random.Generator) -> Array:
        """A posterior function for each draw, jointly over `X_new`."""
        return self.predictive(X_new, draws).loc

    def prior_functions(self, X_new: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array] | None:
        """Functions from the prior (size×n) and the noise sd that goes with each (size×1 or size×n), if it can."""
        return None

    def parts(self, X_new: Array, draws: Draws) -> dict[str, Mixture]:
        """The function's additive components by name, where it has several."""
        return {}

    def periods(self, draws: Draws) -> dict[str, float]:
        """Of those `parts` that repeat along the first input."""
        return {}

    # Classical answers

    def estimate(self) -> dict[str, Any]:
        """The point answer (least squares, MAP or the evidence's optimum), under the posterior's names."""
        return {}

    def point(self, X_new: Array) -> Array:
        """The prediction of `estimate` alone."""
        raise ValueError(f"{type(self.model).__name__} has no point estimate")

    def evidence(self, sample: Sample) -> Evidence | None:
        return None

    def marginals(self) -> Mapping[str, Marginal]:
        """The exact marginal posterior of those variables that have one."""
        return {}

    def referee(self) -> Referee | None:
        return None

    # Densities

    def log_prior(self, draws: Draws) -> Array | None:
        """The log density of the top level of the prior at each draw, up to a constant. None if it is flat."""
        return None

    def log_likelihood(self, draws: Draws) -> Array:
        """log p(y | draw) for all rows together. A method that overrides `held_out` may override this too."""
        size = len(next(iter(draws.values())))
        return sum(
            (self.predictive(self.X[rows], draws).component_logpdf(self.y[rows]).sum(axis=1))
            for rows in chunks(len(self.y), size)
        ) + np.zeros(size)


def methods() -> dict[str, type[Method]]:
    """Every method defined so far, the user's own included, by short name."""
    return {cls.name: cls for cls in Spec.known.values() if issubclass(cls, Method) and cls.name}


def name_of(method: Method) -> str:
    return method.name or type(method).__name__


def as_method(model: "Method | type[Method] | str") -> Method:
    """A method from itself, its class, its short name or its `repr`."""
    given: Any = model
    if isinstance(model, str):
        word = model.strip().lower().replace("_", "-")
        if word in methods():
            return methods()[word]()
        if "(" not in word and model.strip() not in Spec.known:
            raise ValueError(f"unknown model {model!r:.80}; {suggestion(word, list(methods()))}")
        given = parse(model)
    elif isinstance(model, type) and issubclass(model, Method):
        given = model()
    if not isinstance(given, Method) or type(given).build is Method.build:
        raise ValueError(f"{model!r:.80} is not a model; choose from {', '.join(methods())}")
    return given
