"""From a formula's terms to the columns of X. Formulaic chooses the contrasts."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from zoo.models import Array, centre_and_scale, require

from .columns import Column
from .expressions import Expression, evaluate
from .terms import Feature, Term

MAX_DEGREE = 10
MAX_FEATURES = 100_000


def features(
    terms: Sequence[Term], intercept: bool, columns: Mapping[str, Column], values: Mapping[str, Array]
) -> list[Feature]:
    """The columns of X. A category loses its first level wherever other terms, or the intercept, stand for it."""
    made = {factor: pieces(factor, columns, values) for term in terms for factor in term}
    categorical = {factor for factor in made if category_of(factor[1], columns)}
    blocks = [
        [made[factor][1:] if reduced else made[factor] for factor, reduced in product]
        for product in _contrasts(terms, intercept, categorical)
    ]
    if (width := sum(math.prod(map(len, block)) for block in blocks)) > MAX_FEATURES:
        raise ValueError(f"the inputs would be {width:,} columns once encoded: the limit is {MAX_FEATURES:,}")
    return [_product(chosen) for block in blocks for chosen in itertools.product(*block)]


def is_learnt(expression: Expression) -> bool:
    """Whether it depends on the training values, through center, scale or poly."""
    if not isinstance(expression, tuple):
        return False
    return expression[0] in ("center", "scale", "poly") or any(map(is_learnt, expression[1:]))


def category_of(expression: Expression, columns: Mapping[str, Column]) -> Column | None:
    match expression:
        case ("C", str(name)):
            return columns[name]
        case str(name) if columns[name].kind == "category" and not columns[name].numbers:
            return columns[name]
    return None


def pieces(factor: Feature, columns: Mapping[str, Column], values: Mapping[str, Array]) -> list[Feature]:
    """One factor's columns."""
    label, expression = factor
    if category := category_of(expression, columns):
        name = category.name
        return [(f"{name}[{level}]", ("==", name, float(i))) for i, level in enumerate(category.levels)]
    match expression:
        case ("poly", inner, degree):
            usable = isinstance(degree, float) and degree.is_integer() and 1 <= degree <= MAX_DEGREE
            require(usable, "the degree in poly", degree, f"a whole number from 1 to {MAX_DEGREE}")
            return _orthogonal(label, frozen(("scale", inner), columns, values), int(degree), values)
    return [(label, frozen(expression, columns, values))]


def frozen(expression: Expression, columns: Mapping[str, Column], values: Mapping[str, Array]) -> Expression:
    """With center and scale replaced by the training rows' mean and sd, so that a new row depends on no other."""
    if isinstance(expression, str) and columns[expression].kind == "category":
        if not columns[expression].numbers:
            raise ValueError(f"the formula does arithmetic on a column, but {expression!r:.60} holds categories")
        return ("pick", expression, *columns[expression].numbers)
    if not isinstance(expression, tuple):
        return expression
    name = expression[0]
    if name in ("C", "poly"):
        raise ValueError(f"{name}() makes several columns, so it cannot stand inside a function")
    args = [frozen(arg, columns, values) for arg in expression[1:]]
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


def _contrasts(terms: Sequence[Term], intercept: bool, categorical: set[Feature]) -> list[list[tuple[Feature, bool]]]:
    """Products of factors that span the terms without aliasing, and whether each factor loses its first level."""
    if intercept and all(len(term) == 1 or not categorical.intersection(term) for term in terms):
        return [[(factor, factor in categorical) for factor in term] for term in terms]  # formulaic is slow if wide
    import formulaic

    names = {factor: f"f{i}" for i, factor in enumerate(dict.fromkeys(itertools.chain(*terms)))}
    toy = pd.DataFrame({name: ["a", "b"] if factor in categorical else [0.0, 1.0] for factor, name in names.items()})
    products = [":".join(names[factor] for factor in term) for term in terms]
    formula = formulaic.Formula(["1", *products] if intercept else products)
    factors = {name: factor for factor, name in names.items()}
    return [
        [(factors[part.factor.expr], part.reduced) for part in product.factors]
        for term in formula.get_model_matrix(toy).model_spec.structure or ()
        for product in term.scoped_terms
        if product.factors  # the intercept has none
    ]


def _product(chosen: Sequence[Feature]) -> Feature:
    expression = chosen[0][1]
    for _, other in chosen[1:]:
        expression = ("*", expression, other)
    return ":".join(label for label, _ in chosen), expression
