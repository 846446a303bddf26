"""The model as mathematics, and all that it takes to repeat a run."""

import dataclasses
import inspect
import platform
import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import pandas as pd
from markupsafe import Markup

from zoo.inference.commands import fit_command
from zoo.inference.fitting import Fit
from zoo.models import AdditiveModel, Prior, Spec
from zoo.reporting.html.blocks import Block, code, details, facts, heading, inline_maths, maths, table
from zoo.reporting.html.page import Section

from .likelihood import likelihood_blocks

LIBRARIES = ("bayes-zoo", "pymc", "nutpie", "arviz", "numpy", "scipy")
LONG_SPEC = 400  # characters
MOST_SETTINGS = 30
MOST_SHOWN = 8  # of a hyperparameter with a value for each input


@cache
def versions() -> str:
    found = [f"Python {platform.python_version()}"]
    for name in LIBRARIES:
        try:
            found.append(f"{name} {version(name)}")
        except PackageNotFoundError:  # run from a checkout
            continue
    return ", ".join(found)


def model_section(fit: Fit) -> Section:
    blocks: list[Block] = [f"{fit.model.title}." if fit.model.title else ""]
    if fit.model.equations:
        blocks.append(maths(*fit.model.equations))
    blocks += likelihood_blocks(fit)
    if fit.model.in_zoo:
        blocks.append(details("The model in PyMC", [code(textwrap.dedent(inspect.getsource(fit.model.build)))]))
    if settings := dict(
        _additive_priors(fit.model, fit.data.features)
        if isinstance(fit.model, AdditiveModel)
        else _hyperparameters(fit.model)
    ):
        caption = "What was left out of the model has been filled in from the data."
        if fit.tuned:
            caption += f" Tuned on these rows: {', '.join(fit.tuned)}."
        frame = pd.DataFrame({"prior or value": settings}, dtype=object).rename_axis("setting")
        blocks.append(table(frame, caption if fit.given != fit.model else "", most=MOST_SETTINGS))
    resolved = repr(fit.model)
    shown = [code(resolved)]
    blocks += [details("The resolved model", shown)] if len(resolved) > LONG_SPEC else ["Resolved, it reads:", *shown]
    record = {
        "Seed": str(fit.seed),
        "Sampler": f"{fit.sampler}, {fit.form} form",
        "Time to fit": f"{fit.seconds:.2f} s",
        "Data fingerprint": fit.data.fingerprint,
        "Report written with": versions(),
    }
    return Section("Model", [*blocks, heading("To repeat this run"), code(fit_command(fit)), facts(record)])


def _additive_priors(model: AdditiveModel, features: Sequence[str]) -> Iterator[tuple[str, Markup]]:
    """Under the names of the summary, with the terms last, since they may be many."""
    found: dict[str, object] = {
        "η at the centre of the data" if any(model.centre or ()) else "intercept": model.intercept
    }
    found |= {**model.dispersion, **{curve.variable("sd"): curve.sd for curve in model.smooths}}
    for group in model.groups:
        found |= {
            f"{group.variable('sd')}[{term}]": sd for term, sd in zip(group.terms(features), group.sd, strict=True)
        }
        found |= {group.variable("corr"): r"\text{LKJ}(1)"} if len(group.lkj_shapes) else {}
    found |= {f"w[{term}]": setting for term, setting in zip(features, model.w or (), strict=False)}
    for place, (name, setting) in enumerate(found.items()):
        if setting is not False:  # typesetting is slow, so the rows that the table leaves out go without
            latex = setting if isinstance(setting, str) else _latex(setting)
            yield name, inline_maths(latex) if place <= MOST_SETTINGS else Markup()


def _hyperparameters(spec: Spec, path: str = "") -> Iterator[tuple[str, Markup | str]]:
    """The priors and numbers in a spec and in those within it."""
    for field in dataclasses.fields(spec):
        value, name = getattr(spec, field.name), path + field.name
        if field.name in ("scaling", "recoding"):  # centres and scales, which the resolved text gives
            continue
        items = value if isinstance(value, tuple) else (value,)
        if all(isinstance(item, Prior | float) for item in items) and items:
            shown = [_latex(item) for item in (items[:1] if len(set(items)) == 1 else items[:MOST_SHOWN])]
            shown += [r"\dots"] if len(shown) == MOST_SHOWN < len(items) else []
            yield name, Markup(", ").join(map(inline_maths, shown))
            continue
        for index, item in enumerate(items):
            if isinstance(item, Spec) and not isinstance(item, Prior):
                place = f" {index}" if len(items) > 1 else ""
                yield from _hyperparameters(item, f"{path}{type(item).__name__}{place} · ")


def _latex(value: Any) -> str:
    if not isinstance(value, Spec):
        return re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", f"{value:.4g}")
    arguments = ",\\ ".join(
        rf"\text{{{field.name.replace('_', ' ')}}} = {_latex(getattr(value, field.name))}"
        for field in dataclasses.fields(value)
        if isinstance(getattr(value, field.name), Spec | int | float)
    )
    return rf"\text{{{type(value).__name__.replace('_', ' ')}}}" + (f"({arguments})" if arguments else "")
