"""Arithmetic on columns, held as plain data and worked out from a fixed table. Nothing here runs the user's text.

An expression is a number, a column's name, or an operation and its arguments: `("log", ("+", "price", 1.0))`.
`("pick", "year", 2019.0, 2024.0)` is the number that each level of a category stands for.
`("group", "a", "b")` is the level of the grouping a:b, which takes all the rows at once: see `groups`.
"""

import ast
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import special

from zoo.models import Array

from .names import counted, tidy

type Expression = float | str | tuple[Any, ...]

MAX_DEPTH = 30
OPERATORS = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.Mod: "%", ast.FloorDiv: "//",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
}  # fmt: skip
UNARY: dict[str, Callable[..., Any]] = {
    "log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp, "sqrt": np.sqrt,
    "abs": np.abs, "sin": np.sin, "cos": np.cos, "tan": np.tan, "tanh": np.tanh, "arcsinh": np.arcsinh,
    "logit": special.logit, "floor": np.floor,
}  # fmt: skip
BINARY: dict[str, Callable[..., Any]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power, "%": np.mod,
    "//": np.floor_divide, "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "==": np.equal, "!=": np.not_equal, "minimum": np.minimum, "maximum": np.maximum,
}  # fmt: skip
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
LEARNT = {"C": 1, "center": 1, "scale": 1, "poly": 2}
"""Functions that depend on the training rows, by number of arguments. Fitting rewrites them as plain arithmetic."""
ARITY = dict.fromkeys(UNARY, 1) | dict.fromkeys(BINARY, 2)

INCREASING: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "log": (np.exp, np.negative),
    "log2": (np.exp2, lambda y: -y * np.log(2) - np.log(np.log(2))),
    "log10": (lambda y: 10**y, lambda y: -y * np.log(10) - np.log(np.log(10))),
    "log1p": (np.expm1, np.negative),
    "sqrt": (lambda y: np.maximum(y, 0) ** 2, lambda y: -np.log(2 * y)),
    "arcsinh": (np.sinh, lambda y: np.log(2) - np.logaddexp(y, -y)),
    "logit": (special.expit, lambda y: -special.log_expit(y) - special.log_expit(-y)),
}
"""What a target may go through: for each y = f(t), t and log dy/dt as functions of y."""


def parse(code: str, pi_is_column: bool = False) -> Expression:
    """The expression that a piece of a formula spells. Backticks quote a name."""
    aliases: dict[str, Expression] = {"np.pi": np.pi, "pi": "pi" if pi_is_column else np.pi}

    def alias(match: re.Match[str]) -> str:
        name = f"_quoted{len(aliases)}_"
        aliases[name] = tidy(match[1])
        return f" {name} "

    source = re.sub(r"`([^`]*)`", alias, code).replace("^", "**").strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            return _expression(ast.parse(source, mode="eval").body, aliases, 0)
    except (SyntaxError, OverflowError, RecursionError, MemoryError):
        raise ValueError(
            f"cannot read {code!r:.80} in the formula; put an unusual column name in `backticks`"
        ) from None


def _expression(node: ast.expr, aliases: Mapping[str, Expression], depth: int) -> Expression:
    if depth > MAX_DEPTH:
        raise ValueError(f"a formula is limited to {MAX_DEPTH} levels of nesting")

    def inner(child: ast.expr) -> Expression:
        return _expression(child, aliases, depth + 1)

    match node:
        case ast.Constant(value=int() | float() as number) if np.isfinite(float(number)):
            return float(number)
        case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", name := ast.unparse(node)):
            return aliases.get(name, name)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            value = inner(operand)
            return -value if isinstance(value, float) else ("*", -1.0, value)
        case ast.BinOp(left=left, op=op, right=right) | ast.Compare(left=left, ops=[op], comparators=[right]):
            if type(op) in OPERATORS:
                return (OPERATORS[type(op)], inner(left), inner(right))
        case ast.Call(func=function, args=args, keywords=[]):
            name, known = ast.unparse(function).removeprefix("np."), {"I": 1} | ARITY | LEARNT
            if name not in known:
                allowed = ", ".join(word for word in known if word.isidentifier())
                raise ValueError(f"a formula cannot call {name!r:.60}; its functions are {allowed}")
            if len(args) != known[name]:
                raise ValueError(f"in a formula, {name} takes {counted(known[name], 'argument')}")
            return inner(args[0]) if name == "I" else (name, *map(inner, args))
    raise ValueError(f"a formula cannot hold {ast.unparse(node)!r:.80}")


def restore(saved: Any) -> Expression:
    """An expression from JSON, held to the same list of operations."""
    match saved:
        case str() | float():
            return saved
        case [str(name), *args] if ARITY.get(name) == len(args) or (name in ("pick", "group") and args):
            return (name, *map(restore, args))
    raise ValueError(f"a formula cannot hold {saved!r:.80}")


def variables(expression: Expression) -> list[str]:
    """The columns that it uses, with repeats."""
    if isinstance(expression, tuple):
        return [name for arg in expression[1:] for name in variables(arg)]
    return [expression] if isinstance(expression, str) else []


def is_indicator(expression: Expression) -> bool:
    """Whether it is a comparison, as each level of a category is."""
    return isinstance(expression, tuple) and expression[0] in COMPARISONS


def multiplied(expression: Expression) -> list[Expression]:
    """The factors of a product; of anything else, itself."""
    if isinstance(expression, tuple) and expression[0] == "*":
        return [factor for arg in expression[1:] for factor in multiplied(arg)]
    return [expression]


def jumps(expression: Expression, name: str) -> bool:
    """Whether it moves in steps with this column, through a comparison or by rounding down."""
    if not isinstance(expression, tuple):
        return False
    steps = expression[0] in (*COMPARISONS, "floor", "//")
    return name in variables(expression) if steps else any(jumps(part, name) for part in expression[1:])


def evaluate(expression: Expression, columns: Mapping[str, Array]) -> Any:
    if not isinstance(expression, tuple):
        return columns[expression] if isinstance(expression, str) else expression
    name, *args = expression
    if name == "pick":  # unlike indexing, interpolation leaves a missing value missing
        return np.interp(columns[args[0]], np.arange(len(args) - 1), args[1:])
    with np.errstate(all="ignore"):
        return np.asarray((UNARY.get(name) or BINARY[name])(*(evaluate(arg, columns) for arg in args)), dtype=float)


def invert(expression: Expression, y: Array) -> tuple[Array, Array]:
    """For a transformed target y = f(t): t, and log dy/dt. Refuses an f that is not known to increase."""
    with np.errstate(all="ignore"):
        match expression:
            case str():
                return y, np.zeros(np.shape(y))
            case (str(name), inner) if name in INCREASING:
                value, slope = (function(y) for function in INCREASING[name])
            case ("+", inner, float(c)) | ("+", float(c), inner):
                value, slope = y - c, np.zeros(())
            case ("-", inner, float(c)):
                value, slope = y + c, np.zeros(())
            case ("*", inner, float(c)) | ("*", float(c), inner) if c > 0:
                value, slope = y / c, np.log(c)
            case ("/", inner, float(c)) if c > 0:
                value, slope = y * c, -np.log(c)
            case _:
                allowed = ", ".join(INCREASING)
                raise ValueError(
                    f"the target must be one column, which may be shifted, scaled or put through {allowed}"
                )
    original, rest = invert(inner, value)
    return original, slope + rest
