"""The right answer that a race's entries are held to, and where it comes from."""

import dataclasses
import math
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import cloudpickle
import numpy as np

from zoo.diagnostics.convergence import convergence, element_names
from zoo.diagnostics.diagnosis import listed
from zoo.models import Array, Draws, HasMarginals, Labels, Problem, Sample, spaced
from zoo.studies import problems
from zoo.studies.check.agreement import REFERENCE_DRAWS, RHAT, Agreement, Reference, agree
from zoo.studies.check.standards import Refer, standard
from zoo.studies.check.targets import model_axes
from zoo.studies.check.verdict import judge

from .subjects import CHAINS, MethodForm, ModelForm, Sampling, Subject
from .timing import Overrun, Timer, longer

MOST_ELEMENTS = 50  # of one variable, to compare
LEAST_REFERENCE_ESS = 4000  # against a rougher reference no entry can be shown to be right

type Answer = KnownAnswer | GivenAnswer
type Test = Callable[[Sample], tuple[Agreement, Draws]]
"""Gives what was found, and the draws that were compared."""


@dataclass(frozen=True)
class KnownAnswer:
    """Draws of the right posterior, which the zoo found for itself."""

    reference: bytes  # pickled once, so that a resumed race finds the very same arguments
    shapes: dict[str, tuple[int, ...]]  # of the variables that are compared
    text: str
    exact: bool
    sound: bool  # False for a reference run that has not itself converged

    @classmethod
    def of(cls, whole: Reference, text: str, *, exact: bool, sound: bool = True) -> Self:
        shapes = {name: x.shape[2:] for name, x in whole.draws.items()}
        marginals = {name: x for name, x in whole.marginals.items() if math.prod(shapes.get(name, ())) <= MOST_ELEMENTS}
        reference = Reference(few(whole.draws), marginals, whole.independent)
        reference.exact  # noqa: B018 (found once, for all entries)
        return cls(cloudpickle.dumps(reference), shapes, text, exact, sound)

    @property
    def variables(self) -> list[str]:
        return list(self.shapes)

    @property
    def description(self) -> str:
        """What errors are measured against, and what that leaves out."""
        said = f"Errors are measured against {self.text}"
        said += "." if self.exact else ", since the whole posterior has no exact answer."
        if not self.sound:
            said += " That run is too rough to judge by: raise the budget."
        elif not self.exact:
            said += " A fault that the reference shares goes unseen."
        large = {name: size for name, shape in self.shapes.items() if (size := math.prod(shape)) > MOST_ELEMENTS}
        return said + "".join(
            f" Of {name}'s {n:,} elements, {MOST_ELEMENTS} are compared." for name, n in large.items()
        )

    def test(self, subject: Subject, sampling: Sampling, rng: np.random.Generator) -> Test:
        whole: Reference = pickle.loads(self.reference)

        def test(sample: Sample) -> tuple[Agreement, Draws]:
            # Where the forms hold a variable at different rows, only the others can be compared.
            draws = {name: x for name, x in sampling.monitored(sample).items() if self.shapes.get(name) == x.shape[2:]}
            if not draws:
                raise ValueError(f"this form has none of the variables to compare: {', '.join(self.shapes)}")
            labels = dict(sampling.labels)
            for name, x in draws.items():
                if x[0, 0].size > MOST_ELEMENTS:
                    elements = np.array(element_names(name, x.shape[2:], labels))[_picked(x[0, 0].size)]
                    labels[name] = name, [element[len(name) + 1 : -1] for element in elements]
            draws, reference = few(draws), whole
            if len(draws) < len(whole.draws):
                reference = dataclasses.replace(whole, draws={name: whole.draws[name] for name in draws})
            return agree(draws, reference, independent=sample.independent, labels=labels), draws

        return test


@dataclass(frozen=True, eq=False)
class GivenAnswer:
    """The user's reference, in any form that `check` takes. With none, each entry is held to its own model."""

    # What `standard` made of it, by the model's name. A log density is thus integrated once, and not by each entry.
    standards: Mapping[str, tuple[Refer, Labels]]
    variables: Sequence[str]  # those that every model has, or that the reference gives
    scope: str = ""

    exact = False

    @property
    def text(self) -> str:
        return "the reference that was given" if self.standards else "the model's own gradient"

    @property
    def description(self) -> str:
        """What errors are measured against, and what that leaves out."""
        if self.standards:
            scope = f" ({self.scope})" if self.scope else ""
            return f"Errors are measured against {self.text}, on {listed(self.variables, 8)}{scope}."
        return (
            f"With no reference, errors are measured against {self.text}, and the entries are held to one another."
            " A mode that no entry found goes unseen."
        )

    def test(self, subject: Subject, sampling: Sampling, rng: np.random.Generator) -> Test:
        if self.standards:  # all the forms of a method have one model, which has no name
            refer, labels = self.standards[subject.form if isinstance(subject, ModelForm) else ""]
        else:
            model = subject.model
            refer, labels = standard(model, model_axes(model), model)
        right = refer(rng)

        def test(sample: Sample) -> tuple[Agreement, Draws]:
            trial = judge(sample, right, labels)
            return trial.agreement, {name: x for name, x in trial.sample.draws.items() if name in self.variables}

        return test


def answer_to_problem(problem: problems.Problem, seed: int) -> KnownAnswer:
    """The problem's exact posterior."""
    reference = Reference.of(problem.reference, np.random.default_rng([seed, 0]))
    return KnownAnswer.of(reference, "the exact posterior", exact=True)


def answer_to_method(subject: MethodForm, seed: int, budget: float) -> KnownAnswer:
    """The closed form; or the referee, if it covers the whole posterior; or a long run of the default route."""
    rng, sampling = np.random.default_rng([seed, 0]), subject.sampling("auto")
    posterior, timer = subject.posterior(), Timer(sampling, budget, function=False)
    method, exact = posterior.model, f"the exact posterior ({subject.method.refereed_by or 'its closed form'})"
    try:
        first = REFERENCE_DRAWS // CHAINS if posterior.closed_form else 1000
        sample, seconds = timer.run(int(rng.integers(2**31)), first)
    except Overrun:
        raise ValueError("the run that finds the right answer did not end in time: raise the budget") from None
    if not (draws := sampling.monitored(sample)):
        raise ValueError("there is nothing to race: this model has no posterior draws on these data")
    if posterior.closed_form:
        marginals = posterior.marginals() if isinstance(posterior, HasMarginals) else {}
        return KnownAnswer.of(Reference(draws, marginals, sample.independent), exact, exact=True)
    referee = None if method.solvable(Problem(method, posterior.data)).reductions else posterior.referee()
    if referee is not None and not referee.scope:
        whole = Reference.of(referee, rng)
        # A referee's `f` is at inputs of its own choosing, which a sampler's draws know nothing of.
        if all(name != "f" and name in whole.draws for name in draws):
            reference = Reference({name: whole.draws[name] for name in draws}, whole.marginals)
            return KnownAnswer.of(reference, exact, exact=True)
    return _long_run(timer, sample, seconds, rng)


def _long_run(timer: Timer, sample: Sample, seconds: float, rng: np.random.Generator) -> KnownAnswer:
    while True:
        draws = timer.sampling.monitored(sample)
        size, table = next(iter(draws.values())).shape[1], convergence(few(draws), {})
        ess, r_hat = table.ess_bulk.min(), table.r_hat.max()
        more = longer(sample, 1.2 * REFERENCE_DRAWS / ess) if ess < REFERENCE_DRAWS else 0
        if not more or seconds * more / size > timer.left:
            break
        try:
            sample, seconds = timer.run(int(rng.integers(2**31)), more)
        except Overrun:
            break
    text = f"a long reference run ({sample.sampler}, {CHAINS} × {size:,} draws, ESS {ess:,.0f}, R-hat {r_hat:.3f})"
    sound = r_hat <= RHAT and ess >= LEAST_REFERENCE_ESS
    return KnownAnswer.of(Reference(draws, independent=sample.independent), text, exact=False, sound=bool(sound))


def few(draws: Draws) -> Draws:
    """Each variable, or evenly spaced elements of a large one."""
    return {
        name: x if x[0, 0].size <= MOST_ELEMENTS else x.reshape(*x.shape[:2], -1)[..., _picked(x[0, 0].size)]
        for name, x in draws.items()
    }


def _picked(size: int) -> Array:
    """Hundreds of nearly equal comparisons would only slow and blunt the tests."""
    return spaced(size, MOST_ELEMENTS)
