"""A check with no Monte Carlo error in it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    """Two routes to the same numbers. `what` names them, as the subject of "differ by"."""

    what: str
    error: float  # the largest
    tolerance: float
    unit: str

    @property
    def agrees(self) -> bool:
        return bool(self.error <= self.tolerance)

    def __str__(self) -> str:
        size = f"up to {self.error:.2g} {self.unit}"
        return f"{self.what} differ by {size}" + ("." if self.agrees else f", where {self.tolerance:g} is allowed.")


def tuning(name: str, loss: float, rivals: list[float], tolerance: float = 0.02) -> Comparison:
    """How far a tuned setting's loss, in nats, is from the best among settings near it."""
    what = f"By the plain criterion, the tuned {name} and the best of the settings around it"
    return Comparison(what, max(loss - min(rivals, default=loss), 0.0), tolerance, "nats")


NEARBY = (1 / 300, 1 / 10, 1 / 2, 1 / 1.2, 1.2, 2, 10, 300)
"""The factors that make those settings."""
