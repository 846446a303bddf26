"""What the two legs of a validation share."""

from collections.abc import Sequence
from functools import cached_property

from zoo.models import Labels, Method, Posterior, Problem, Progress


class Leg:
    """A problem, and what is built from it. It travels to a worker as the arguments that made it."""

    def __init__(self, problem: Problem[Method], *settings: object) -> None:
        self.problem, self._settings = problem, settings
        self.progress: Progress = lambda fraction: None

    def __reduce__(self) -> tuple[type["Leg"], tuple[object, ...]]:
        return type(self), (self.problem, *self._settings)

    @cached_property
    def posterior(self) -> Posterior[Method]:
        data = self.problem.data
        return self.problem.method.condition(data.X, data.y, **data.extras)

    def labels(self, features: Sequence[str]) -> Labels:
        """By the user's `features`, unless the problem was reduced to other inputs."""
        X = self.problem.data.X
        names = features if len(features) == X.shape[1] else [f"column {d + 1}" for d in range(X.shape[1])]
        return self.problem.method.labels(names, X)
