"""Frozen values whose `repr` is their specification, and the parser that reads it back without `eval`."""

import ast
import dataclasses
import difflib
import sys
import warnings
from typing import Any, ClassVar, Self, TypeGuard, dataclass_transform

import numpy as np

MAX_TEXT = 1_000_000
MAX_DEPTH = 40
OWN = "own"  # a user's class that shares its name with one of the zoo's is spelled own.Name


@dataclass_transform(frozen_default=True)
class Spec:
    """Base of methods, bases, kernels and priors. A subclass is a frozen dataclass that `parse` knows by name.

    Fields hold numbers, text, booleans, None, other specs and tuples of these. Lists and arrays become tuples,
    and a dictionary becomes a tuple of pairs.
    """

    known: ClassVar[dict[str, type["Spec"]]] = {}
    in_zoo: ClassVar[bool]
    spelling: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, repr=False)(cls)
        cls.in_zoo = cls.__module__.startswith("zoo.models.")
        taken = cls.__name__ in Spec.known and Spec.known[cls.__name__].in_zoo
        cls.spelling = f"{OWN}.{cls.__name__}" if taken and not cls.in_zoo else cls.__name__
        Spec.known[cls.spelling] = cls

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _frozen(getattr(self, field.name)))
        self.check()

    def check(self) -> None:
        """Raise a ValueError that names any field that is not valid."""

    def replaced(self, **fields: Any) -> Self:
        """A copy with other values in these fields."""
        return dataclasses.replace(self, **fields)

    def __repr__(self) -> str:
        given = ((field, getattr(self, field.name)) for field in dataclasses.fields(self))
        shown = ", ".join(f"{field.name}={value!r}" for field, value in given if value != field.default)
        return f"{self.spelling}({shown})"


def _frozen(value: object) -> object:
    """The value with tuples for its lists, arrays and dictionaries, and Python's numbers for NumPy's."""
    if type(value) is float:
        return value
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        value = list(value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def is_number(value: object) -> TypeGuard[float]:
    """Whether this is a finite int or float, and no boolean."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= sys.float_info.max


def require(condition: object, name: str, value: object, expected: str) -> None:
    """Refuse a bad value, in the words "`name` must be `expected`, not `value`"."""
    if not condition:
        raise ValueError(f"{name} must be {expected}, not {value!r:.80}")


def require_count(name: str, value: object, least: int, most: int) -> None:
    """Refuse all but a whole number in this range."""
    usable = isinstance(value, int | np.integer) and not isinstance(value, bool) and least <= value <= most
    require(usable, name, value, f"a whole number from {least} to {most:,}")


def suggestion(word: str, choices: list[str], otherwise: str = "") -> str:
    """The end of a message about an unknown word."""
    close = difflib.get_close_matches(word, choices, n=1)
    return f"did you mean {close[0]}?" if close else otherwise or f"choose from {', '.join(choices)}"


def parse(text: str) -> Any:
    """The value that `text` spells: calls of known specs, literals, and sums and products of kernels."""
    if len(text) > MAX_TEXT:
        raise ValueError(f"a model's text is limited to {MAX_TEXT:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            return _value(ast.parse(text.strip(), mode="eval").body, 0)
    except (SyntaxError, TypeError, AttributeError, OverflowError, RecursionError, MemoryError) as error:
        raise ValueError(f"cannot read the model {text!r:.80}: {getattr(error, 'msg', error)}") from None


def _value(node: ast.expr, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(f"a model's text is limited to {MAX_DEPTH} levels of nesting")
    depth += 1
    match node:
        case ast.Constant(value=None | bool() | int() | float() | str() as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return tuple(_value(item, depth) for item in items)
        case ast.Dict(keys=keys, values=items) if all(keys):
            return tuple(
                (_value(key, depth), _value(item, depth)) for key, item in zip(keys, items, strict=True) if key
            )
        case ast.Name() | ast.Attribute(value=ast.Name(id="own")):
            return _class(ast.unparse(node))()
        case ast.Call(func=ast.Name() | ast.Attribute(value=ast.Name(id="own")) as name, args=args, keywords=keywords):
            named = {str(keyword.arg): _value(keyword.value, depth) for keyword in keywords}
            return _class(ast.unparse(name))(*(_value(arg, depth) for arg in args), **named)
        case ast.BinOp(op=ast.Add() | ast.Mult() as op):
            left, right = _value(node.left, depth), _value(node.right, depth)
            if isinstance(left, Spec) and isinstance(right, Spec):
                a: Any = left
                return a + right if isinstance(op, ast.Add) else a * right
    raise ValueError(f"a model's text cannot hold {ast.unparse(node)!r:.80}")


def _class(name: str) -> type[Spec]:
    if name not in Spec.known:
        hint = suggestion(name, sorted(Spec.known), otherwise="`zoo list` shows the names")
        raise ValueError(f"unknown name {name!r:.80} in the model; {hint}")
    return Spec.known[name]
