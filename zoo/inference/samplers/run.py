"""One run of a sampler: what was asked for, and the account of its time and work."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from zoo.models import Array, Draws, Model, Note, Progress, Sample

from .density import Density, Function


@dataclass(eq=False)
class Run:
    """A sampler compiles, calls `ready`, counts what it evaluates, and returns `finished(…)`."""

    model: Model
    sampler: str
    seed: int
    chains: int
    draws: int
    progress: Progress
    retry: bool
    gradients: float = 0
    densities: float = 0
    _began: float = field(default_factory=time.perf_counter)
    _compiled: float = 0.0

    @cached_property
    def density(self) -> Density:
        return Density(self.model, self.seed)

    def counted(self, name: Literal["value", "gradient"]) -> Function:
        """`density.function(name)`, with each call added to the account."""
        function = self.density.function(name)

        def call(x: Array) -> Sequence[Array]:
            if name == "value":
                self.densities += 1
            else:
                self.gradients += 1
            return function(x)

        return call

    def ready(self) -> None:
        """Marks the end of compiling. Calls that served only to compile are not counted."""
        self.density.variables(self.density.centre[None, None])  # compiles the Deterministics too
        self.gradients = self.densities = 0
        self._compiled = time.perf_counter()
        self.progress(0.0)

    @property
    def seconds(self) -> dict[str, float]:
        """The time that each part has taken so far."""
        return {"compile": self._compiled - self._began, "sample": time.perf_counter() - self._compiled}

    def finished(
        self,
        vectors: Array,
        stats: Draws | None = None,
        notes: Sequence[Note] = (),
        *,
        independent: bool = False,
        converged: bool = True,
    ) -> Sample:
        """The sample, from unconstrained draws as chain × draw × coordinate."""
        self.progress(1.0)
        return Sample(
            self.density.variables(vectors),
            self.sampler,
            stats or {},
            independent,
            tuple(notes),
            self.seconds,
            gradients=float(self.gradients),
            densities=float(self.densities),
            converged=converged,
        )
