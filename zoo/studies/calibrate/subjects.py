"""What is calibrated: a zoo method on some inputs, or anyone's PyMC model. Each simulates data and fits them."""

import functools
import pickle
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import cloudpickle
import numpy as np

from zoo.diagnostics.diagnosis import listed
from zoo.inference import samplers
from zoo.inference.routes import Route, Settings
from zoo.inference.samplers import SamplerLike
from zoo.inference.samplers.density import Density
from zoo.models import Array, Draws, Labels, Method, Model, Sample, in_chains, name_of, pm
from zoo.storage.axes import element_labels
from zoo.studies.check.targets import model_axes
from zoo.tables import Data

if TYPE_CHECKING:
    from pytensor.graph import Variable

LIKELIHOOD = "log_likelihood"
MOST_DERIVED = 50  # elements of a Deterministic that is ranked: a larger one is most likely a value for each row
MOST_TRIES = 200  # draws of the prior for each one that meets the model's constraints

type Subject = MethodSubject | ModelSubject


@dataclass(frozen=True)
class Case:
    """The posterior of one simulated data set."""

    run: Callable[[int, int], tuple[Sample, str]]  # (seed, draws in a chain) → the draws, and their form
    # What is ranked. A sampler that ignores the data gets every parameter's rank right, but not the likelihood's.
    quantities: Callable[[Draws], Draws]


@dataclass(frozen=True, eq=False)
class MethodSubject:
    """A resolved method, and the rows that lend their inputs."""

    method: Method
    data: Data

    @property
    def labels(self) -> Labels:
        return self.method.labels(self.data.features, self.data.X)

    @property
    def observed(self) -> Draws:
        return {"y": self.data.y}

    def from_prior(self, size: int, seed: int) -> tuple[Draws, Draws]:
        """Truths, and the data that each gives. They come from the textbook model, and so owe the algebra nothing."""
        model, name = self._textbook(), name_of(self.method)
        if model.potentials or [variable.name for variable in model.observed_RVs] != ["y"] or not model.free_RVs:
            raise ValueError(f"{name} cannot be simulated: it needs free variables, one observed y, and no Potential")
        truths = _drawn([*model.free_RVs, *model.deterministics, model["y"]], size, seed, name)
        return truths, {"y": truths.pop("y")}

    def cases(self, settings: Settings) -> Callable[[Draws], Case]:
        """Simulations share one textbook model, and swap its data."""
        textbook = self._textbook() if settings.form == "textbook" else None

        def case(observed: Draws) -> Case:
            posterior = self.method.condition(self.data.X, observed["y"], **self.data.extras)
            if textbook is not None:
                textbook.set_data("t", observed["y"])
            route = Route(posterior, settings.sampler, settings.form, textbook)

            def quantities(draws: Draws) -> Draws:
                return posterior.model.monitored(draws, posterior.data) | {LIKELIHOOD: posterior.log_likelihood(draws)}

            return Case(lambda seed, draws: route.run(seed, settings.chains, draws, lambda fraction: None), quantities)

        return case

    def _textbook(self) -> Model:
        return self.method.condition(self.data.X, self.data.y, **self.data.extras).textbook()


@dataclass(frozen=True, eq=False)
class ModelSubject:
    """A copy of the user's model whose observations can be swapped, so that it is compiled once in each process."""

    model: Model

    @classmethod
    def of(cls, given: Model) -> Self:
        """Raises ValueError if the model's prior cannot be drawn from."""
        if not given.free_RVs or not given.observed_RVs:
            raise ValueError("the model cannot be calibrated: it needs a free variable and an observed one")
        if given.potentials:
            names = listed([potential.name for potential in given.potentials])
            raise ValueError(f"the model cannot be calibrated: draws of its prior would ignore the Potential {names}")
        if flat := [rv.name for rv in given.free_RVs if isinstance(rv.owner.op, pm.Flat | pm.HalfFlat)]:
            raise ValueError(f"the model cannot be calibrated: the prior of {listed(flat)} is improper; use `check`")
        with pm.Model(model=None):  # lest the copy join a model that is open
            model = _swappable(given)
        subject = cls(model)
        subject._pickled  # noqa: B018 (before any simulation changes its data)
        return subject

    @functools.cached_property
    def _pickled(self) -> bytes:
        return cloudpickle.dumps(self.model)

    def __reduce__(self) -> tuple[Callable[[bytes], "ModelSubject"], tuple[bytes]]:
        return _received, (self._pickled,)

    @property
    def labels(self) -> Labels:
        return element_labels(model_axes(self.model))

    @property
    def observed(self) -> Draws:
        return {rv.name: _data_of(self.model, rv).get_value() for rv in self.model.observed_RVs}

    def sampler(self, settings: Settings) -> SamplerLike:
        """As in `pm.sample`, "auto" is NUTS, with other steps beside it for discrete variables."""
        if settings.sampler != "auto":
            return settings.sampler
        return "pymc-nuts" if self.model.discrete_value_vars else "nuts"

    def from_prior(self, size: int, seed: int) -> tuple[Draws, Draws]:
        """Truths, and the data that each gives. Those that break a constraint, such as an order, are drawn again."""
        model, rng, kept = self.model, np.random.default_rng(seed), list[Draws]()
        constrained = [rv.name for rv in model.free_RVs if _is_constrained(model, rv)]
        count, batch = 0, 10 * size if constrained else size
        while count < size:
            if len(kept) * batch >= MOST_TRIES * size:
                raise ValueError(
                    f"the model cannot be calibrated: its prior seldom meets the transform of {listed(constrained)}"
                )
            draws = _drawn(model.basic_RVs, batch, int(rng.integers(2**31)), "the model")
            allowed = self._allowed(draws, constrained) if constrained else np.ones(batch, dtype=bool)
            kept.append({name: x[allowed] for name, x in draws.items()})
            count += allowed.sum()
        truths, observed = (
            {rv.name: np.concatenate([part[rv.name] for part in kept])[:size] for rv in variables}
            for variables in (model.free_RVs, model.observed_RVs)
        )
        return truths, observed

    def _allowed(self, draws: Draws, names: list[str]) -> Array:
        density = Density(self.model, 0)
        with np.errstate(all="ignore"):
            back = density.free_variables(density.vectors(in_chains(draws, 1)))
        same = [np.isclose(back[name][0], draws[name]).reshape(len(draws[name]), -1).all(axis=1) for name in names]
        return np.all(same, axis=0)

    def cases(self, settings: Settings) -> Callable[[Draws], Case]:
        model, sampler = self.model, self.sampler(settings)

        def run(seed: int, draws: int) -> tuple[Sample, str]:
            return samplers.sample(model, sampler, seed=seed, chains=settings.chains, draws=draws), ""

        def case(observed: Draws) -> Case:
            for name, values in observed.items():
                data = _data_of(model, model[name])
                data.set_value(np.asarray(values, dtype=data.dtype))
            density = Density(model, settings.seed)

            def quantities(draws: Draws) -> Draws:
                free = {rv.name: draws[rv.name] for rv in model.free_RVs}
                derived = {name: x[0] for name, x in density.deterministics(in_chains(free, 1)).items()}
                derived[LIKELIHOOD] = density.log_likelihood(in_chains(free, 1))[0]
                return free | {name: x for name, x in derived.items() if x[0].size <= MOST_DERIVED}

            return Case(run, quantities)

        return case


@functools.lru_cache(maxsize=1)
def _received(pickled: bytes) -> ModelSubject:
    """A worker keeps the model from one batch to the next, and with it all that was compiled."""
    return ModelSubject(pickle.loads(pickled))


def _drawn(variables: list["Variable"], size: int, seed: int, name: str) -> Draws:
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):  # PyTensor's advice on BLAS
            # One more than is needed, as a single draw would lose its axis. Compiling would cost more than it saves.
            values = pm.draw(variables, size + 1, random_seed=seed, mode="FAST_COMPILE")
    except NotImplementedError as error:
        raise ValueError(
            f"no data can be simulated from {name}: its prior is improper, or has no draws ({error})"
        ) from None
    return {variable.name: x[:size] for variable, x in zip(variables, values, strict=True)}


def _swappable(given: Model) -> Model:
    """A copy in which each observed variable's values are data that nothing else in the model reads.

    The user's own `pm.Data` serves where it can, so that a sampler of theirs finds the simulated values in it.
    """
    from pytensor import shared
    from pytensor.graph.traversal import walk
    from pytensor.tensor.shape import Shape, Shape_i

    def inputs(variable: "Variable") -> list["Variable"]:
        return variable.owner.inputs if variable.owner and not isinstance(variable.owner.op, Shape | Shape_i) else []

    model = pickle.loads(cloudpickle.dumps(given))
    read, fresh = set(walk(model.basic_RVs, inputs)), {}
    for rv in model.observed_RVs:
        data = _data_of(model, rv)
        if not (hasattr(data, "set_value") and data not in read and np.can_cast(rv.dtype, data.dtype)):
            values = np.asarray(model.rvs_to_values[rv].eval(mode="FAST_COMPILE"), dtype=rv.dtype)
            fresh[rv.name] = shared(values, shape=values.shape)
        read.add(data)
    # `pm.observe` refuses a model that has initial values, so they are set aside.
    starts = {rv.name: start for rv, start in model.rvs_to_initial_values.items()}
    model.rvs_to_initial_values.update(dict.fromkeys(model.rvs_to_initial_values))
    model = pm.observe(model, fresh) if fresh else model
    for name, start in starts.items():
        model.set_initval(model[name], start)
    return model


def _data_of(model: Model, rv: "Variable") -> Any:
    """What holds an observed variable's values, beneath any change of type."""
    from pytensor.scalar import Cast

    value = model.rvs_to_values[rv]
    while value.owner and isinstance(getattr(value.owner.op, "scalar_op", None), Cast):
        value = value.owner.inputs[0]
    return value


def _is_constrained(model: Model, rv: "Variable") -> bool:
    """Whether it was given a transform of its own, which may confine it to a part of its distribution's range."""
    from pymc.distributions.transforms import _default_transform

    transform = model.rvs_to_transforms[rv]
    return transform is not None and type(transform) is not type(_default_transform(rv.owner.op, rv))
