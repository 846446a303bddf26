"""The terms of a formula that are more than columns of X: groups such as (x | g), smooths s(x), and offset(…)."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from zoo.models import require

from .expressions import Expression

type Feature = tuple[str, Expression]
"""A factor of a term, or a column of X: its name, and how to work it out."""
type Term = tuple[Feature, ...]
type Token = tuple[str, str]
"""A word of a formula, and formulaic's name for its kind."""

OPEN, CLOSE, PLUS = ("(", "CONTEXT"), (")", "CONTEXT"), ("+", "OPERATOR")
BARS = (("|", "OPERATOR"), ("||", "OPERATOR"))
CALL = re.compile(r"(s|offset)\((.*)\)", re.DOTALL)


class GroupTerm(NamedTuple):
    """(effects | a:b)"""

    effects: list[Feature | str]  # factors and operators, as on the right of a formula
    columns: tuple[str, ...]
    correlated: bool


class SmoothTerm(NamedTuple):
    along: Term
    by: Feature | None = None
    size: int | None = None
    period: float | str | None = None


def set_apart(tokens: Sequence[Token]) -> tuple[list[Token], list[Sequence[Token]]]:
    """The right side of a formula without its groups, smooths and offsets; and the tokens of each of those."""
    plain: list[Token] = []
    special: list[Sequence[Token]] = []
    pieces = list(_outermost(tokens))
    for k, piece in enumerate(pieces):
        if not any(token in BARS or (token[1] == "PYTHON" and CALL.fullmatch(token[0])) for token in piece):
            plain += piece
            continue
        added = (k == 0 or pieces[k - 1] == [PLUS]) and (k + 1 == len(pieces) or pieces[k + 1][0][0][0] in "+-")
        is_call = len(piece) == 1 and piece[0] not in BARS
        is_group = piece[0] == OPEN and piece[-1] == CLOSE and sum(token in BARS for token in piece) == 1
        if not (added and (is_call or is_group)):
            raise ValueError(
                "in a formula, each (x | g), s(x) and offset(x) stands on its own, joined to the rest by +; "
                "for a curve in each category, write s(x, by=g)"
            )
        special.append(piece)
        del plain[-1:]  # its +
    if special and plain[1:] and plain[0] == PLUS:
        del plain[0]
    return plain or [("1", "VALUE")], special


def _outermost(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    """Each token alone, but for those in brackets, which come together."""
    depth, piece = 0, []
    for token in tokens:
        piece.append(token)
        depth += (token == OPEN) - (token == CLOSE)
        if depth <= 0:
            yield piece
            piece = []
    if piece:
        yield piece


def group_terms(tokens: Sequence[Token], read: Callable[[Token], Feature | str]) -> Iterator[GroupTerm]:
    """As in lme4, (1 | a/b) is (1 | a) + (1 | a:b)."""
    bar = next(k for k, token in enumerate(tokens) if token in BARS)
    effects, right = [*map(read, tokens[1:bar])], [*map(read, tokens[bar + 1 : -1])]
    usable = effects and "." not in effects and len(right) % 2 and all(word in (":", "/") for word in right[1::2])
    columns: list[str] = []
    for factor, after in zip(right[::2], [*right[1::2], "/"], strict=False):
        match factor:
            case (_, str(name) | ("C", str(name))) if name not in columns:
                columns.append(name)
            case _:
                usable = False
        if usable and after == "/":
            yield GroupTerm(effects, tuple(columns), tokens[bar][0] == "|")
    text = " ".join(word for word, _ in tokens[1:-1])
    require(usable, "a group in a formula", f"({text})", "like (1 | g), (x | g), (x || g), (1 | a:b) or (1 | a/b)")


def smooth_term(arguments: str, factor: Callable[[str], Feature]) -> SmoothTerm:
    """From what stands in the brackets of s(…)."""
    along, given = [], {}
    for argument in split_outside(arguments, ","):
        if keyword := re.fullmatch(r"(\w+)\s*=(?!=)\s*(.*)", argument, re.DOTALL):
            given[keyword[1]] = keyword[2]
        else:
            along.append(factor(argument))
    if "bs" in given:
        raise ValueError('s() takes no bs; for a cyclic smooth give its period, as period=12 or period="1 year"')
    usable = len(dict(along)) == len(along) in (1, 2) and given.keys() <= {"by", "k", "period"}
    require(usable, "a smooth in a formula", f"s({arguments})", "of one input or two, and perhaps by=, k= and period=")
    try:
        size, period = (ast.literal_eval(given.get(name, "None")) for name in ("k", "period"))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError(f'in s({arguments:.80}), k and period are numbers, or a period is like "1 year"') from None
    return SmoothTerm(tuple(along), factor(given["by"]) if "by" in given else None, size, period)


def split_outside(text: str, marks: str) -> list[str]:
    """At those of these `marks` that are in no brackets or quotes."""
    depth, parts = 0, [""]
    for piece in re.findall(r"""`[^`]*`|'[^']*'|"[^"]*"|.""", text, re.DOTALL):
        depth += (piece == "(") - (piece == ")")
        if piece in marks and not depth:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts]
