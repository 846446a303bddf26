"""A model zoo for Bayesian regression: PyMC models, checked against their closed forms."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

# Each name is imported at first use, so that `import zoo` costs nothing.
_HOMES = {
    "Data": "tables",
    "read": "tables",
    "frames": "tables",
    "Fit": "inference.fitting",
    "fit": "inference.fitting",
    "Sampler": "inference.samplers",
    "estimate": "inference.estimate",
    "prior_functions": "inference.fitting",
    "load": "inference.fitting",
    "validate": "studies.validate.study",
    "check": "studies.check.study",
    "calibrate": "studies.calibrate.study",
    "compare": "studies.compare.study",
    "race": "studies.race.study",
    "problems": "studies.problems",
    "report": "reporting",
    "formulas": "catalogue",
    "slides": "catalogue",
    "Regressor": "regressor",
}
__all__ = [name for name in _HOMES if name != "Regressor" or find_spec("sklearn")]  # `help` imports each of these


def __getattr__(name: str) -> Any:
    if name in ("models", "reporting"):
        return import_module(f"zoo.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'zoo' has no attribute {name!r}")
    return getattr(import_module(f"zoo.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "models", "reporting"]
