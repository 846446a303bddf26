"""Formulas such as `log(price) ~ carat * cut`, from text to terms.

Formulaic splits the text and expands the operators. It would also `eval` each factor, so it is shown only placeholders
for them, and `expressions` works them out.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.models import require

from . import expressions
from .expressions import Expression, variables
from .names import tidy
from .terms import CALL, Feature, GroupTerm, SmoothTerm, Term, Token, group_terms, set_apart, smooth_term

MAX_TEXT = 20_000
MAX_TERMS = 2_000
MAX_ORDER = 8  # factors in one interaction
SYMBOLS = ("+", "-", "*", ":", "/", "**", "^", "(", ")")
WITH_BASELINE = re.compile(r"""C\((?P<column>.+?),\s*ref\s*=\s*(?P<quote>['"]?)(?P<level>.*?)(?P=quote)\s*\)""")
USE_I = "arithmetic goes inside I(), as in I(x**2)"


class Formula:
    """A formula whose every operator and function is on the fixed list."""

    def __init__(self, text: str, pi_is_column: bool = False) -> None:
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
        self.text, self._pi_is_column = text, pi_is_column
        self.baselines: dict[str, str] = {}  # by column, from C(g, ref="b")
        self.target = self._factor(*tokens[0])
        expressions.invert(self.target[1], np.zeros(0))
        self.target_column = variables(self.target[1])[0]
        right = [token for token in [(tokens[1][0][1:], "OPERATOR"), *tokens[2:]] if token[0]]
        plain, special = set_apart(right)
        self._right = [*map(self._word, plain)]
        self.groups: list[GroupTerm] = []
        self.smooths: list[SmoothTerm] = []
        self.offsets: list[Feature] = []
        for piece in special:
            if not (call := CALL.fullmatch(piece[0][0])):
                self.groups += group_terms(piece, self._word)
            elif call[1] == "s":
                self.smooths.append(smooth_term(call[2], self._argument))
            else:
                self.offsets.append(self._argument(call[2]))

    @property
    def takes_the_rest(self) -> bool:
        """Whether it has a dot, which stands for every column but the target."""
        return "." in self._right

    @property
    def factors(self) -> list[Expression]:
        return [item[1] for item in self._right if isinstance(item, tuple)] + self.further_factors

    @property
    def further_factors(self) -> list[Expression]:
        """Those of the groups' slopes, the smooths and the offsets."""
        slopes = [item for group in self.groups for item in group.effects]
        smoothed = [item for smooth in self.smooths for item in (*smooth.along, smooth.by)]
        return [item[1] for item in (*slopes, *smoothed, *self.offsets) if isinstance(item, tuple)]

    @property
    def grouped(self) -> list[str]:
        """The columns that it groups by."""
        return list(dict.fromkeys(name for group in self.groups for name in group.columns))

    @property
    def columns(self) -> list[str]:
        """The columns that its right side names."""
        return list(dict.fromkeys([*(name for factor in self.factors for name in variables(factor)), *self.grouped]))

    @property
    def categories(self) -> list[str]:
        """The columns that it wraps in C()."""
        return [factor[1] for factor in self.factors if isinstance(factor, tuple) and factor[0] == "C"]

    def terms(self, rest: Sequence[str] = ()) -> tuple[list[Term], bool]:
        """The terms of the right side, with `rest` in place of a dot, and whether it keeps the intercept."""
        return self.expanded(self._right, rest)

    def expanded(self, items: Sequence[Feature | str], rest: Sequence[str] = ()) -> tuple[list[Term], bool]:
        """The same, for any factors and operators."""
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser

        factors: dict[Expression, tuple[str, Feature]] = {}

        def placeholder(factor: Feature) -> str:
            return factors.setdefault(factor[1], (f"f{len(factors)}", factor))[0]

        words = [placeholder(item) if isinstance(item, tuple) else item for item in items]
        others = " + ".join(placeholder((name, name)) for name in rest) or "1"
        written, parser = " ".join(words), DefaultFormulaParser()
        expanded = written.replace(".", f"({others})")
        try:
            if _size(parser.get_ast(expanded)) > 50 * MAX_TERMS:
                raise ValueError(f"the formula expands to too many terms: the limit is {MAX_TERMS:,}")
            if problem := _arithmetic(parser.get_ast(written.replace(".", "rest"))):
                raise ValueError(f"the formula {self.text!r:.80} {problem}; {USE_I}")
            found = [[factor.expr for factor in term.factors] for term in parser.get_terms(expanded)]
        except (FormulaicError, SyntaxError, RecursionError, StopIteration, TypeError) as error:
            raise _unreadable(self.text, error) from None
        products, by_placeholder = sorted((term for term in found if term != ["1"]), key=len), dict(factors.values())
        if len(products) > MAX_TERMS or max(map(len, products), default=0) > MAX_ORDER:
            raise ValueError(f"a formula is limited to {MAX_TERMS:,} terms, each of up to {MAX_ORDER} factors")
        return [tuple(by_placeholder[name] for name in term if name != "1") for term in products], ["1"] in found

    def _word(self, token: Token) -> Feature | str:
        return self._factor(*token) if token[1] in ("NAME", "PYTHON") else _symbol(token[0])

    def _argument(self, text: str) -> Feature:
        """A factor in the brackets of s() or offset()."""
        label, expression = self._factor(text, "PYTHON")
        return expression if isinstance(expression, str) else label, expression

    def _factor(self, text: str, kind: str) -> Feature:
        if kind == "NAME":
            return tidy(text), tidy(text)
        baseline = WITH_BASELINE.fullmatch(text)
        code = f"C({baseline['column']})" if baseline else text
        expression = expressions.parse(code, self._pi_is_column)
        if not variables(expression):  # as in log(pi), which can only mean a column
            expression = expressions.parse(code, pi_is_column=True)
        match expression:
            case ("C", inner) if not isinstance(inner, str):
                raise ValueError(f"C() takes a column's name, not {text!r:.80}")
            case ("C", name) if baseline:
                if self.baselines.setdefault(name, baseline["level"]) != baseline["level"]:
                    raise ValueError(f"the formula gives {name!r:.60} two baselines; use the same ref throughout")
        if not variables(expression):
            raise ValueError(f"{text!r:.80} in the formula uses no column")
        return tidy(text), expression


def _symbol(text: str) -> str:
    if text in (".", *SYMBOLS) or set(text) <= set("+-") or (text.isascii() and text.isdigit() and len(text) < 3):
        return text
    advice = USE_I if text[0].isdigit() else f"its operators are {' '.join(SYMBOLS)} and a dot"
    raise ValueError(f"a formula cannot hold {text!r:.80}; {advice}")


def _unreadable(text: str, error: Exception) -> ValueError:
    reason = "it is too long" if isinstance(error, RecursionError) else "check its operators and brackets"
    return ValueError(f"cannot read the formula {text!r:.80}: {reason}")


def _nodes(tree: Any) -> list[tuple[str, Any]]:
    """Every node of formulaic's syntax tree, with its operator or, for a leaf, its text."""
    nodes = [tree]
    for node in nodes:  # sums are long, so they are not walked by recursion
        nodes.extend(getattr(node, "args", ()))
    return [(node.operator.symbol if hasattr(node, "operator") else str(node), node) for node in nodes]


def _leaves(tree: Any) -> set[str]:
    return {word for word, _ in _nodes(tree) if word.isalnum()}


def _arithmetic(tree: Any) -> str | None:
    """What is wrong, if an operator is used as in arithmetic. Between terms x**2, x*x and x - z are all just x."""
    for symbol, node in _nodes(tree):
        if len(sides := getattr(node, "args", [])) != 2:
            continue
        left, right = sides
        if symbol in ("+", "-"):  # 1 is the intercept, and formulaic has made -1 of any 0
            numbers = {side.token for side in sides if hasattr(side, "token")} - {"1"}
        else:
            numbers = _leaves(left) if symbol in ("**", "^") else _leaves(node)
        if any(map(str.isdigit, numbers)):
            return "has a number among its terms"
        if symbol in ("*", ":", "/") and (_leaves(left) & _leaves(right)) - {"rest"}:
            return "crosses a term with itself, which changes nothing"
        if symbol in ("**", "^") and "rest" not in _leaves(left) and len(left.to_terms()) < 2:
            return "raises one term to a power, which changes nothing"
        if symbol == "-" and _removes_nothing(left, right):
            return "removes a term that it does not have"
    return None


def _removes_nothing(left: Any, right: Any) -> bool:
    if _leaves(right) == {"1"}:
        return "1" not in _leaves(left)  # as in (x - 1), since only the whole formula has an intercept
    return "rest" not in _leaves(left) | _leaves(right) and set(left.to_terms()).isdisjoint(right.to_terms())


def _size(tree: Any) -> float:
    """A bound on the terms that formulaic will make, since (a + b + …)**20 would never finish."""
    sizes: dict[int, float] = {}
    for symbol, node in reversed(_nodes(tree)):  # leaves first
        sides = [min(sizes[id(side)], 1e6) for side in getattr(node, "args", ())]
        if symbol in ("**", "^"):
            if not str(node.args[1]).isdigit():
                raise SyntaxError
            sizes[id(node)] = min(sides[0], 1e3) ** int(str(node.args[1]))
        elif symbol in ("*", ":", "/"):
            sizes[id(node)] = sides[0] * sides[1] + (0 if symbol == ":" else sum(sides))
        else:
            sizes[id(node)] = sum(sides) or 1
    return sizes[id(tree)]
