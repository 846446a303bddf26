"""The engine leg: the default fit, which is what users get, against the method's definition.

Its draws are held to the PyMC model's gradient by Stein's test, which needs no closed form. Its predictions at those
draws are held to the formulas, and whatever it gives without draws is held to the draws.
"""

import dataclasses
import time
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from zoo.inference.routes import Route, Settings, suggested
from zoo.inference.samplers.density import Density
from zoo.models import (
    ENSEMBLE,
    Array,
    Comparison,
    Draws,
    FastForm,
    HasMarginals,
    Labels,
    Marginal,
    Mixture,
    Model,
    Sample,
    in_chains,
    thin,
)
from zoo.studies.check.agreement import REFERENCE_DRAWS, Agreement, Reference, agree
from zoo.studies.check.discrepancies import Chains
from zoo.studies.check.stein import stein

from .leg import Leg
from .predictions import compared, probes, without_engine

if TYPE_CHECKING:
    from zoo.inference.coordinates import Whitened

MUST_SEE = 0.2  # a pass rules out a mean off by this many sds, and an sd off by this share
CHAINS = Settings.chains
COMPARED_DRAWS = 8
DEAR_ROWS = 300  # past this many, a fast form with the model's own variables lends its gradient
MOST_ELEMENTS = 200  # of a variable whose exact marginals are tested
POSITION, SCORE = "coordinates__", "gradient__"  # kept among the draws, so that runs can be joined


@dataclass(frozen=True, eq=False)
class DefaultFit:
    """One run of the default route, and all that is tested at its draws."""

    sample: Sample
    form: str
    seconds: float
    tested: Sample
    comparisons: tuple[Comparison, ...]


class EngineLeg(Leg):
    @cached_property
    def _definition(self) -> "Whitened":
        """The method's model. Any coordinates would do, but in good ones the gradient is less noisy."""
        return self._whitened(self.posterior.textbook())

    def _whitened(self, model: Model) -> "Whitened":
        from zoo.inference.coordinates import Whitened

        return Whitened(model, suggested(self.posterior, model))

    @cached_property
    def _stand_in(self) -> "Whitened | None":
        """The engine's own statement of the same density, where the model's gradient is too dear for every draw."""
        posterior = self.posterior
        if len(posterior.y) <= DEAR_ROWS or not isinstance(posterior, FastForm) or not (fast := posterior.collapsed()):
            return None
        ours, theirs = ({x.name for x in model.free_RVs} for model in (fast, self._definition.given))
        return self._whitened(fast) if ours == theirs else None

    def fit(self, seed: int) -> DefaultFit:
        posterior, start = self.posterior, time.perf_counter()
        definition = self._definition  # first, since it refuses what no chain can explore
        sample, form = Route(posterior, "auto", "auto").run(seed, CHAINS, None, self.progress)
        seconds = time.perf_counter() - start
        if missing := [x.name for x in definition.given.free_RVs if x.name not in sample.draws]:
            raise ValueError(f"the default fit has no draws of the model's variable {missing[0]!r}")
        z, score = definition.coordinates(sample.draws), []
        gradient = Density((self._stand_in or definition).model, 0).function("gradient")
        with np.errstate(all="ignore"):
            for done, point in enumerate(points := z.reshape(-1, z.shape[-1])):
                score.append(gradient(np.ascontiguousarray(point))[1])
                self.progress(done / len(points))
            few = thin(sample.flat | {POSITION: points}, COMPARED_DRAWS)
            comparisons = [*self._densities(few.pop(POSITION)), *compared(posterior, definition.given, few)]
        shown = posterior.model.monitored(sample.flat, posterior.data) | self._predicted(sample.flat, seed)
        tested = in_chains(shown, CHAINS) | {POSITION: z, SCORE: np.reshape(score, z.shape)}
        return DefaultFit(sample, form, seconds, dataclasses.replace(sample, draws=tested), tuple(comparisons))

    def _densities(self, points: Array) -> list[Comparison]:
        """Whether the stand-in has the model's log density, up to a constant, and its slope along a line."""
        if self._stand_in is None:
            return []
        definition, gradient = (
            Density(self._definition.model, 0).logp,
            Density(self._stand_in.model, 0).function("gradient"),
        )
        line, step, gaps, slopes = np.random.default_rng(0).normal(size=points.shape[1]), 0.01, [], []
        for z in points:
            before, after = (
                definition.graph.batched((z + by * line)[None], *definition.arguments)[0][0] for by in (-step, step)
            )
            value, slope = gradient(z)
            gaps.append((before + after) / 2 - value)
            slopes.append(((after - before) / (2 * step) - slope @ line) / np.linalg.norm(line))
        return [
            Comparison("The engine's and the PyMC model's log densities", float(np.std(gaps)), 0.1, "nats"),
            Comparison("Their slopes", float(np.sqrt(np.mean(np.square(slopes)))), 0.2, "nats for each sd"),
        ]

    # What the engine gives with no draws

    @cached_property
    def _probes(self) -> Array:
        return probes(self.posterior.X)[[0, -3, -1]]

    def _predicted(self, draws: Draws, seed: int) -> Draws:
        """The function and a new observation at a few inputs, by the formulas, under each draw."""
        if not self.posterior.closed_form:
            return {}
        y, rng = without_engine(self.posterior).predictive(self._probes, draws), np.random.default_rng(seed)
        f = y.loc + y.f_scale * rng.standard_normal(y.loc.shape)
        return {"f_new": f, "y_new": y.component_draw(rng, np.indices(y.loc.shape)[0])}

    @cached_property
    def _exact(self) -> Reference:
        """What `summary` and `predict` give. The draws here only tell the tests what shapes to expect."""
        posterior, rng = self.posterior, np.random.default_rng(0)
        marginals: dict[str, Marginal] = dict(posterior.marginals()) if isinstance(posterior, HasMarginals) else {}
        marginals = {name: each for name, each in marginals.items() if np.size(each.mean()) <= MOST_ELEMENTS}
        for name, each in marginals.items():
            if np.isnan(np.append(each.mean(), each.std())).any():
                raise ValueError(f"the exact mean or sd of {name} is not a number")
        made = Route(posterior, "auto", "auto").run(0, 1, REFERENCE_DRAWS // 4, lambda fraction: None)[0].draws
        reported = posterior.model.reported(made)
        draws = {name: made[name] for name in marginals if name in reported}
        y = posterior.predictive(self._probes, None)
        f = Mixture(y.loc, y.f_scale, df=y.df, weight=y.weight)
        draws |= {name: each.rvs(rng, REFERENCE_DRAWS // 4)[None] for name, each in (("f_new", f), ("y_new", y))}
        return Reference(draws, marginals | {"f_new": f, "y_new": y}, joint=[])

    def test(self, tested: Sample, labels: Labels) -> Agreement:
        """Of the `tested` draws of one or more fits."""
        draws, identified = tested.draws, self.posterior.model.identified
        options = {"independent": tested.independent, "identified": identified}
        found = stein(draws[POSITION], draws[SCORE], self._definition.names(labels), must_see=MUST_SEE, **options)
        if tested.sampler == ENSEMBLE and found.verdict == "pass" and all(n.verdict == "pass" for n in tested.notes):
            return found  # its runs are meant to differ, and the fit has measured that their average is stable
        if not identified:  # the chains may differ in their coordinates, but must agree in what they predict
            watched = [x.reshape(*x.shape[:2], -1) for name, x in draws.items() if name not in (POSITION, SCORE)]
            rhat = Chains(np.concatenate(watched, axis=2).transpose(2, 0, 1), tested.independent).rhat().max()
            return dataclasses.replace(found, rhat=float(rhat), caveats=found.caveats[:1])
        if not self.posterior.closed_form:
            return found
        exact = agree(draws, self._exact, independent=tested.independent, labels=labels)
        table = pd.concat([found.table, exact.table.assign(must_see=exact.table.must_see * MUST_SEE / 0.1)])
        return dataclasses.replace(found, table=table.reset_index(drop=True), tests=found.tests + exact.tests)
