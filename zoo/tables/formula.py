"""Formulas such as `log(price) ~ carat * cut`.

Formulaic splits the text, expands the operators and chooses the contrasts. It would also `eval` each factor, so it is
shown only placeholders for them, and `expressions` works them out.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from zoo.models import Array, centre_and_scale, require

from . import expressions
from .columns import Column
from .expressions import Expression, evaluate, variables
from .names import tidy

type Feature = tuple[str, Expression]
"""A column of X: its name, and how to work it out."""

MAX_TEXT = 20_000
MAX_TERMS = 2_000
MAX_ORDER = 8  # factors in one interaction
MAX_DEGREE = 10
MAX_FEATURES = 100_000
SYMBOLS = ("+", "-", "*", ":", "/", "**", "^", "(", ")")


class Formula:
    """A formula whose every operator and function is on the fixed list."""

    def __init__(self, text: str) -> None:
        from formulaic.errors import FormulaicError
        from formulaic.parser.algos import tokenize

        usable = isinstance(text, str) and len(text) <= MAX_TEXT
        require(usable, "formula", text, f'text such as "y ~ a + b", of at most {MAX_TEXT:,} characters')
        try:
            tokens = [(token.token, token.kind.name if token.kind else "") for token in tokenize(text)]
        except FormulaicError as error:
            raise _unreadable(text, error) from None
        if len(tokens) < 3 or tokens[0][1] not in ("NAME", "PYTHON") or not tokens[1][0].startswith("~"):
            raise ValueError(f'a formula has one target, then ~, then the inputs, as in "y ~ a + b"; not {text!r:.80}')
        self.text = text
        self.target = _factor(*tokens[0])
        expressions.invert(self.target[1], np.zeros(0))
        self.target_column = variables(self.target[1])[0]
        self._right = [_checked(*token) for token in [(tokens[1][0][1:], "OPERATOR"), *tokens[2:]] if token[0]]

    @property
    def takes_the_rest(self) -> bool:
        """Whether it has a dot, which stands for every column but the target."""
        return "." in self._right

    @property
    def factors(self) -> list[Expression]:
        return [item[1] for item in self._right if isinstance(item, tuple)]

    @property
    def columns(self) -> list[str]:
        """The input columns that it names."""
        return list(dict.fromkeys(name for factor in self.factors for name in variables(factor)))

    @property
    def categories(self) -> list[str]:
        """The columns that it wraps in C()."""
        return [factor[1] for factor in self.factors if isinstance(factor, tuple) and factor[0] == "C"]

    def terms(self, rest: Sequence[str] = ()) -> list[tuple[Feature, ...]]:
        """The products of factors that the right side expands to, with `rest` in place of a dot."""
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser

        factors: dict[Expression, tuple[str, Feature]] = {}

        def placeholder(factor: Feature) -> str:
            return factors.setdefault(factor[1], (f"f{len(factors)}", factor))[0]

        def word(item: Feature | str) -> str:
            if item == ".":
                return f"({' + '.join(placeholder((name, name)) for name in rest) or 1})"
            return placeholder(item) if isinstance(item, tuple) else item

        text, parser = " ".join(map(word, self._right)), DefaultFormulaParser()
        try:
            if _size(parser.get_ast(text)) > 50 * MAX_TERMS:
                raise ValueError(f"the formula expands to too many terms: the limit is {MAX_TERMS:,}")
            found = [[factor.expr for factor in term.factors] for term in parser.get_terms(text)]
        except (FormulaicError, SyntaxError, RecursionError, StopIteration, TypeError) as error:
            raise _unreadable(self.text, error) from None
        if ["1"] not in found:
            raise ValueError("the intercept belongs to the model, not the formula: write Ridge(intercept=False), say")
        found, by_placeholder = sorted((term for term in found if term != ["1"]), key=len), dict(factors.values())
        if any(name not in by_placeholder for term in found for name in term):
            raise ValueError("in a formula, arithmetic goes inside I(), as in I(2 * x)")
        if len(found) > MAX_TERMS or max(map(len, found), default=0) > MAX_ORDER:
            raise ValueError(f"a formula is limited to {MAX_TERMS:,} terms, each of up to {MAX_ORDER} factors")
        return [tuple(by_placeholder[name] for name in term) for term in found]


def features(
    terms: Sequence[tuple[Feature, ...]], columns: Mapping[str, Column], values: Mapping[str, Array]
) -> list[Feature]:
    """The columns of X. A category loses its first level wherever other terms, or the intercept, stand for it."""
    pieces = {factor: _pieces(factor, columns, values) for term in terms for factor in term}
    categorical = {factor for factor in pieces if _category(factor[1], columns)}
    blocks = [
        [pieces[factor][1:] if reduced else pieces[factor] for factor, reduced in product]
        for product in _contrasts(terms, categorical)
    ]
    if (width := sum(math.prod(map(len, block)) for block in blocks)) > MAX_FEATURES:
        raise ValueError(f"the inputs would be {width:,} columns once encoded: the limit is {MAX_FEATURES:,}")
    return [_product(chosen) for block in blocks for chosen in itertools.product(*block)]


def is_learnt(expression: Expression) -> bool:
    """Whether it depends on the training values, through center, scale or poly."""
    if not isinstance(expression, tuple):
        return False
    return expression[0] in ("center", "scale", "poly") or any(map(is_learnt, expression[1:]))


def _factor(text: str, kind: str) -> Feature:
    return tidy(text), tidy(text) if kind == "NAME" else expressions.parse(text)


def _checked(text: str, kind: str) -> Feature | str:
    if kind in ("NAME", "PYTHON"):
        factor = _factor(text, kind)
        match factor[1]:
            case ("C", inner) if not isinstance(inner, str):
                raise ValueError(f"C() takes a column's name, not {text!r:.80}")
        if not variables(factor[1]):
            raise ValueError(f"{text!r:.80} in the formula uses no column")
        return factor
    if text in (".", *SYMBOLS) or set(text) <= set("+-") or (text.isascii() and text.isdigit() and len(text) < 3):
        return text
    raise ValueError(f"a formula cannot hold {text!r:.80}; its operators are {' '.join(SYMBOLS)} and a dot")


def _unreadable(text: str, error: Exception) -> ValueError:
    reason = "it is too long" if isinstance(error, RecursionError) else "check its operators and brackets"
    return ValueError(f"cannot read the formula {text!r:.80}: {reason}")


def _size(node: Any) -> float:
    """A bound on the terms that formulaic will make, since (a + b + …)**20 would never finish."""
    total, pending = 0.0, [node]
    while pending:  # sums are long, so they are not walked by recursion
        node = pending.pop()
        symbol = node.operator.symbol if hasattr(node, "operator") else None
        if symbol is None:
            total += 1
        elif symbol in ("+", "-"):
            pending += node.args
        elif symbol in ("**", "^"):
            if not str(node.args[1]).isdigit():
                raise SyntaxError
            total += min(_size(node.args[0]), 1e3) ** int(str(node.args[1]))
        else:
            left, right = map(_size, node.args)
            total += left * right + (symbol != ":") * (left + right)
    return total


def _category(expression: Expression, columns: Mapping[str, Column]) -> Column | None:
    match expression:
        case str(name) | ("C", str(name)) if columns[name].kind == "category":
            return columns[name]
    return None


def _pieces(factor: Feature, columns: Mapping[str, Column], values: Mapping[str, Array]) -> list[Feature]:
    """One factor's columns."""
    label, expression = factor
    if category := _category(expression, columns):
        name = category.name
        return [(f"{name}[{level}]", ("==", name, float(i))) for i, level in enumerate(category.levels)]
    for name in variables(expression):
        if columns[name].kind == "category":
            raise ValueError(f"{label} needs numbers, but column {name!r:.60} holds categories")
    match expression:
        case ("poly", inner, degree):
            usable = isinstance(degree, float) and degree.is_integer() and 1 <= degree <= MAX_DEGREE
            require(usable, "the degree in poly", degree, f"a whole number from 1 to {MAX_DEGREE}")
            return _orthogonal(label, _frozen(("scale", inner), values), int(degree), values)
    return [(label, _frozen(expression, values))]


def _frozen(expression: Expression, values: Mapping[str, Array]) -> Expression:
    """With center and scale replaced by the training rows' mean and sd, so that a new row depends on no other."""
    if not isinstance(expression, tuple):
        return expression
    name, args = expression[0], [_frozen(arg, values) for arg in expression[1:]]
    if name in ("C", "poly"):
        raise ValueError(f"{name}() makes several columns, so it cannot stand inside a function")
    if name not in ("center", "scale"):
        return (name, *args)
    x = np.atleast_1d(evaluate(args[0], values))
    if not np.isfinite(x).all():
        return args[0]  # refused, with its row, when X is made
    mean, sd = map(float, centre_and_scale(x))
    centred = ("-", args[0], mean)
    return centred if name == "center" else ("/", centred, sd * math.sqrt(len(x) / max(len(x) - 1, 1)))


def _orthogonal(label: str, z: Expression, degree: int, values: Mapping[str, Array]) -> list[Feature]:
    """Polynomials in z that are orthonormal on the training rows, as R's `poly` gives, in Horner's form."""
    x = np.atleast_1d(evaluate(z, values))
    if not np.isfinite(x).all() or len(np.unique(x)) <= degree:
        raise ValueError(f"{label} needs finite values, and more than {degree} different ones")
    R = np.linalg.qr(np.vander(x, degree + 1, increasing=True), mode="r")
    coefficients = np.linalg.solve(R, np.diag(np.sign(np.diag(R))))
    found: list[Feature] = []
    for k in range(1, degree + 1):
        polynomial: Expression = float(coefficients[k, k])
        for c in coefficients[k - 1 :: -1, k]:
            polynomial = ("+", ("*", polynomial, z), float(c))
        found.append((f"{label}[{k}]", polynomial))
    return found


def _contrasts(terms: Sequence[tuple[Feature, ...]], categorical: set[Feature]) -> list[list[tuple[Feature, bool]]]:
    """Products of factors that span the terms without aliasing, and whether each factor loses its first level."""
    if all(len(term) == 1 or not categorical.intersection(term) for term in terms):
        return [[(factor, factor in categorical) for factor in term] for term in terms]
    import formulaic

    names = {factor: f"f{i}" for i, factor in enumerate(dict.fromkeys(itertools.chain(*terms)))}
    toy = pd.DataFrame({name: ["a", "b"] if factor in categorical else [0.0, 1.0] for factor, name in names.items()})
    formula = formulaic.Formula(["1", *(":".join(names[factor] for factor in term) for term in terms)])
    structure: Any = formula.get_model_matrix(toy).model_spec.structure
    factors = {name: factor for factor, name in names.items()}
    return [
        [(factors[part.factor.expr], part.reduced) for part in product.factors]
        for term in structure[1:]
        for product in term.scoped_terms
    ]


def _product(chosen: Sequence[Feature]) -> Feature:
    expression = chosen[0][1]
    for _, other in chosen[1:]:
        expression = ("*", expression, other)
    return ":".join(label for label, _ in chosen), expression
