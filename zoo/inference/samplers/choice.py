"""The ways to say which sampler: a name, a name with settings, or a function."""

import ast
import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Self

import numpy as np

from zoo.models import require, require_count, suggestion

from .kinds import SAMPLERS

type Setting = int | float | str
type SamplerFunction = Callable[..., object]
"""(model, draws, chains, seed) → a trace"""
type SamplerLike = str | Sampler | SamplerFunction

ARGUMENTS = ("model", "draws", "chains", "seed")
# What each setting may be, whichever sampler takes it.
COUNTS = {
    "tune": (1, 10**7),
    "max_treedepth": (1, 20),
    "steps": (10, 10**8),
    "particles": (10, 10**7),
    "num_paths": (1, 10**5),
    "maxiter": (1, 10**7),
}
FRACTIONS = ("target_accept", "threshold", "correlation_threshold")
CHOICES = {"adaptation": ("diag", "draw_diag", "low_rank")}


class Sampler:
    """A sampler with its settings. They are kept as given: no retry overrides one.

    Args:
        name: One that `zoo list` shows.
        settings: Such as `target_accept` and `tune`. The manual's page on samplers lists each one's.

    Example:
        >>> zoo.fit("robust", data, sampler=zoo.Sampler("nuts", target_accept=0.95))
    """

    __slots__ = ("name", "settings")
    name: str
    settings: Mapping[str, Setting]

    def __init__(self, name: str, /, **settings: Setting) -> None:
        _require_known(name, list(SAMPLERS))
        known = SAMPLERS[name].settings
        for key in settings:
            if key not in known:
                hint = suggestion(key, known) if known else "it has none"
                hint += f" It takes {', '.join(known)}" if hint.endswith("?") else ""
                raise ValueError(f"{name} has no setting {key!r}; {hint}")
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "settings", MappingProxyType({k: _checked(k, settings[k]) for k in sorted(settings)}))

    @classmethod
    def from_text(cls, text: str) -> Self:
        """The inverse of `str`. Only literals are read, so the text of a file runs nothing."""
        name, bracket, rest = text.partition("(")
        try:
            call = ast.parse(f"f({rest if bracket else ')'}", mode="eval").body
            if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or call.args:
                raise ValueError
            settings = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            raise ValueError(f"cannot read the sampler {text!r:.80}; write it as nuts(target_accept=0.95)") from None
        return cls(name.strip(), **settings)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Sampler is frozen: make another")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[Callable[[str], "Sampler"], tuple[str]]:
        return Sampler.from_text, (str(self),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sampler) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"Sampler({', '.join([repr(self.name), *self._written])})"

    def __str__(self) -> str:
        """Such as "nuts(tune=500)", which is taken wherever a name is."""
        return f"{self.name}({', '.join(self._written)})" if self.settings else self.name

    @property
    def _written(self) -> list[str]:
        return [f"{key}={value!r}" for key, value in self.settings.items()]


def _require_known(name: object, known: list[str]) -> None:
    if not isinstance(name, str) or name not in known:
        raise ValueError(f"unknown sampler {name!r:.80}; {suggestion(str(name), known)}")


def _checked(name: str, given: Setting) -> Setting:
    """As a plain Python value, which prints and saves as it should."""
    value = given.item() if isinstance(given, np.generic) else given
    if name in COUNTS:
        require_count(name, value, *COUNTS[name])
        return value
    if name in CHOICES:
        require(isinstance(value, str) and value in CHOICES[name], name, value, " or ".join(map(repr, CHOICES[name])))
        return value
    most, expected = (1, "between 0 and 1") if name in FRACTIONS else (math.inf, "a positive number")
    require(isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < most, name, value, expected)
    return float(value)


def resolved(sampler: SamplerLike) -> Sampler | SamplerFunction:
    """A name or a text as its `Sampler`. Raises ValueError if this is no sampler."""
    if isinstance(sampler, str):
        return Sampler.from_text(sampler)
    if not isinstance(sampler, Sampler):
        expected = "a name, a zoo.Sampler or a function of (model, draws, chains, seed)"
        require(callable(sampler), "sampler", sampler, expected)
        bound(sampler, *ARGUMENTS)
    return sampler


def require_sampler(sampler: SamplerLike, also: Sequence[str] = ()) -> None:
    """Refuse what is neither a sampler nor one of the names in `also`."""
    if isinstance(sampler, str) and "(" not in sampler:
        _require_known(sampler, [*also, *SAMPLERS])
    else:
        resolved(sampler)


def bound(function: SamplerFunction, *values: object) -> Callable[[], object]:
    """`function` on the model, draws, chains and seed: by name where it uses those names, and otherwise in order."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # compiled code may not declare one
        return functools.partial(function, *values)
    for in_order in range(len(ARGUMENTS) + 1):
        args, kwargs = values[:in_order], dict(zip(ARGUMENTS[in_order:], values[in_order:], strict=True))
        if not in_order and "model" not in signature.parameters:  # or **kwargs would swallow the model
            continue
        try:
            signature.bind(*args, **kwargs)
        except TypeError:
            continue
        return functools.partial(function, *args, **kwargs)
    raise ValueError(f"the sampler {label(function)} must take (model, draws, chains, seed), not {signature}")


def label(sampler: SamplerLike) -> str:
    """A sampler's name in a table: "nuts", "nuts(target_accept=0.95)" or the name of a function."""
    if isinstance(sampler, str | Sampler):
        return str(Sampler.from_text(sampler) if isinstance(sampler, str) and "(" in sampler else sampler)
    if isinstance(sampler, functools.partial):
        return label(sampler.func)
    return str(getattr(sampler, "__name__", type(sampler).__name__))
