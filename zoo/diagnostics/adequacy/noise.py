"""Whether the noise has the predicted size and shape. Only one fault is named, since each would show as the next."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from zoo.models import Array

from .findings import FALSE_ALARMS, Finding, Remedy
from .regression import Explained, Leftover, winsorised
from .residuals import Residuals, Variable
from .support import count_family, log_target

LEAST_RATIO = 1.5  # of the noise's sd between the noisiest fifth of the rows and the quietest
TOO_NARROW, TOO_WIDE = 1.15, 0.75  # the sd of z, at which 90% intervals hold 85% and 97%
GAUSSIAN_GEARY, GEARY_SD = np.sqrt(2 / np.pi), np.sqrt(1 - 3 / np.pi)  # of mean |z| over the sd, from one row
HEAVY_GEARY = 0.76  # that of a Student-t with about 7 degrees of freedom
LEAST_SKEW = 0.6


def wrong_noise(rows: Residuals, z: Array, df: int) -> Finding | None:
    """`z` is without the patterns that were found, and has `df` degrees of freedom."""
    if rows.binary or df < 8 or z.std() < 1e-9:
        return None
    if rows.discrete:  # such a family ties the variance to the mean, so that is the first thing to doubt
        return _wrong_size(rows, z, df) or _varying(rows, z) or _skewed(rows, z) or _heavy_tails(rows, z)
    return _varying(rows, z) or _skewed(rows, z) or _heavy_tails(rows, z) or _wrong_size(rows, z, df)


def _wrong_size(rows: Residuals, z: Array, df: int) -> Finding | None:
    ratio = np.sqrt(z @ z / df)
    below = special.chdtr(df, z @ z)
    if ratio > TOO_NARROW and 1 - below < FALSE_ALARMS:
        if rows.discrete:
            times = np.mean(np.square((rows.y - rows.mean) / rows.sd))
            text = f"{rows.target.name} is overdispersed: it varies {times:.1f} times as much as the model allows"
            return Finding("overdispersion", f"{text}, and {rows.coverage}.", _more_dispersion(rows))
        text = f"The intervals are too narrow: the errors are {ratio:.1f} times as large as predicted, and"
        return Finding("noise level", f"{text} {rows.coverage}.", _learn_the_noise())
    # Once a pattern is taken out, what is left is rightly less than the model predicted.
    if max(ratio, np.sqrt(np.mean(rows.z**2))) < TOO_WIDE and below < FALSE_ALARMS and not rows.flattered:
        text = (
            f"The intervals are too wide: the errors are {ratio:.2f} times as large as predicted, and {rows.coverage}."
        )
        if rows.discrete:
            words = "Use a family that can vary less: the binomial if the counts have a limit, or else the gaussian"
            return Finding(
                "underdispersion", text, Remedy(words, family="" if rows.family == "binomial" else "gaussian")
            )
        return Finding("noise level", text, _learn_the_noise())
    return None


def _learn_the_noise() -> Remedy:
    return Remedy("Leave the size of the noise for the model to learn", wider_prior=True)


def _more_dispersion(rows: Residuals) -> Remedy:
    if rows.family == "poisson":
        return Remedy("Use the negative-binomial family", family="negative-binomial")
    words = "Give each row an effect of its own: number the rows in a column id, and add (1 | id)"
    return Remedy(words if rows.family else "Use a likelihood with more spread, such as the negative binomial")


def _spreads(rows: Residuals, z: Array) -> Iterator[tuple[Variable, Explained]]:
    """|z|^⅔ is nearly Gaussian (Wilson and Hilferty), so an F test holds for it."""
    left = Leftover.of(np.abs(winsorised(z / z.std())) ** (2 / 3), np.ones((len(z), 1)))
    for each in (rows.prediction, *rows.variables):
        if each.is_quantity:
            waves = np.cos(np.pi * each.ranks[:, None] * np.arange(1, 5))
            yield each, left.along(each.ranks[:, None])
            if each is not rows.prediction:  # the furthest predictions have the largest errors by right
                yield each, left.along(waves)
        elif each.linear.size and each is not rows.prediction:
            yield each, left.by_level(each.codes, np.ones(len(z)))


def _extremes(z: Array, fitted: Array) -> tuple[Array, Array]:
    """The errors in the fifth of the rows where they are expected to be least, and greatest."""
    low, high = np.quantile(fitted, [0.2, 0.8])
    if high - low < 1e-9:  # most rows are of one level
        low, high = fitted.min(), fitted.max()
    return z[fitted <= low + 1e-9], z[fitted >= high - 1e-9]


def _ratio(z: Array, fitted: Array) -> float:
    quiet, noisy = _extremes(z, fitted)
    return float(np.abs(noisy).mean() / max(np.abs(quiet).mean(), 1e-12))


def _varying(rows: Residuals, z: Array) -> Finding | None:
    tests = list(_spreads(rows, z))
    clear = [(each, x) for each, x in tests if x.p * len(tests) < FALSE_ALARMS and _ratio(z, x.fitted) >= LEAST_RATIO]
    if not clear:
        return None
    along, found = max(clear, key=lambda pair: pair[1].share)
    text = f"The noise varies with {along.name}: against what the model predicts, the errors are about"
    text += f" {_ratio(z, found.fitted):.1f} times as large in the noisiest rows as in the quietest."
    return Finding("varying noise", text, _steadying(rows, z, found.fitted, along))


def _steadying(rows: Residuals, z: Array, fitted: Array, along: Variable) -> Remedy:
    """A transform or a family for counts if the noise grows with the mean; otherwise a model of the noise."""
    target = rows.target
    if rows.family == "poisson":
        return _more_dispersion(rows)
    if rows.family in ("gaussian", "student", "") and not rows.discrete and target.low >= 0 and not target.transformed:
        quiet, noisy = (part.mean() for part in _extremes(rows.y, fitted))
        # If the sd goes as this power of the mean, Box and Cox's transform of one minus it steadies the noise.
        power = np.log(_ratio(z, fitted)) / np.log(noisy / quiet) if noisy > 1.01 * quiet > 0 else np.inf
        if power < 1.8 and (counts := count_family(rows)):
            return counts
        if power < 0.7 and target.positive:
            return Remedy("Model the square root of the target", target="sqrt({})")
        if power < 1.8:
            return log_target(rows)
    words = f"Let the noise depend on {'the inputs' if along is rows.prediction else along.name}"
    if rows.family in ("gaussian", "student"):
        return Remedy(
            f"{words}, by a model that learns it or by weights of one over each row's variance", model="neural-net"
        )
    return Remedy(f"{words}, for instance by fitting the noisy and the quiet rows apart" if rows.family else words)


def _skewed(rows: Residuals, z: Array) -> Finding | None:
    """A few outliers skew the third moment, so the median must stand off the mean as well."""
    pulled, root = winsorised(z / z.std(), 3.5), np.sqrt(len(z))
    unit = (pulled - pulled.mean()) / pulled.std()
    skew, lean = np.mean(unit**3), -np.median(unit)
    if abs(skew) < LEAST_SKEW or 2 * special.ndtr(-abs(skew) * root / np.sqrt(6)) > FALSE_ALARMS:
        return None
    if np.sign(skew) * lean < max(0.08, 1.5 / root):
        return None
    text = f"The errors are skewed to the {'right' if skew > 0 else 'left'} of what the model predicts (skewness"
    text += f" {skew:.1f}): {np.mean(unit < 0):.0%} of them are below their mean."
    remedy = Remedy("Transform the target so that its errors are even on both sides, or use another family")
    if skew > 0 and rows.family in ("gaussian", "student", "") and not rows.discrete and rows.target.positive:
        remedy = count_family(rows) or log_target(rows)
    elif rows.family == "gaussian":
        remedy = Remedy(f"{remedy.words}; the student family at least limits the pull of the long tail")
    return Finding("skew", text, remedy)


def _heavy_tails(rows: Residuals, z: Array) -> Finding | None:
    """Geary's test: the mean absolute error over the sd."""
    errors = np.abs(z - z.mean())
    geary = errors.mean() / z.std()
    root = np.sqrt(len(z))
    score = (geary - GAUSSIAN_GEARY) * root / GEARY_SD + 3 / root  # from few rows, the ratio has a long lower tail
    if geary > HEAVY_GEARY or special.ndtr(score) > FALSE_ALARMS:
        return None
    typical = np.median(errors) / special.ndtri(0.75)
    text = f"The errors have heavy tails: {np.mean(errors > 3 * typical):.1%} of them are over three times the sd that"
    text += " the bulk suggests, where the model expects 0.3%."
    return Finding("heavy tails", text, outlier_proof(rows))


def outlier_proof(rows: Residuals) -> Remedy:
    """What would let a few rows lie far from the rest."""
    if rows.family == "gaussian" or not (rows.family or rows.discrete):
        return Remedy("Use the student family, which gives outliers less weight", family="student")
    if rows.family in ("poisson", ""):
        return _more_dispersion(rows)
    return Remedy("Look at the rows that are predicted worst for errors, or for an input that sets them apart")
