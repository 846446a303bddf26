"""The model as mathematics, and all that it takes to repeat a run."""

import dataclasses
import inspect
import platform
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Protocol, runtime_checkable

import pandas as pd
from markupsafe import Markup

from zoo.inference.fitting import Fit
from zoo.inference.routes import Settings
from zoo.models import AdditiveModel, Kernel, Prior, Spec
from zoo.reporting.html.blocks import Block, code, details, facts, heading, inline_maths, maths, table
from zoo.reporting.html.page import Page, Section
from zoo.tables import Data

from .calls import FROM_STDIN, Call
from .likelihood import likelihood_blocks

LIBRARIES = ("bayes-zoo", "pymc", "nutpie", "arviz", "numpy", "scipy")
REPEAT = "To repeat this run"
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


def repeat_section(call: Call) -> Section:
    """The last section of a study's page."""
    return Section(REPEAT, [code(call.text), *call.needs, facts(_record(call.data))])


def with_command(page: Page, command: str, data: Data | None) -> Page:
    """The page of a study that `command` ran. That names scripts and traces, where the study saw only objects."""
    stdin = FROM_STDIN if data is not None and data.source == "-" else ""
    others = [section for section in page.sections if section.title != REPEAT]
    return dataclasses.replace(page, sections=[*others, Section(REPEAT, [code(command), stdin, facts(_record(data))])])


def _record(data: Data | None) -> dict[str, str]:
    return ({} if data is None else {"Data fingerprint": data.fingerprint}) | {"Report written with": versions()}


def model_section(fit: Fit) -> Section:
    """The last section of a fit's page: its model, and the call that repeats it."""
    defaults = vars(Settings(seed=-1))
    given = {name: value for name, value in vars(fit.settings).items() if value != defaults[name]}
    call = Call("fit", fit.data, {"model": repr(fit.given), **given}, [fit.given])
    run = {"Seed": str(fit.seed), "Sampler": f"{fit.sampler}, {fit.form} form", "Time to fit": f"{fit.seconds:.2f} s"}
    repeat = [heading(REPEAT), code(call.text), *call.needs, facts(run | _record(fit.data))]
    return Section("Model", [*model_blocks(fit), *repeat])


def model_blocks(fit: Fit) -> list[Block]:
    """The equations, the PyMC code, and the priors as they were resolved on the data."""
    blocks: list[Block] = [f"{fit.model.title}." if fit.model.title else ""]
    if fit.model.equations:
        blocks.append(maths(*fit.model.equations))
    blocks += likelihood_blocks(fit)
    if fit.model.in_zoo:
        blocks.append(details("The model in PyMC", [code(textwrap.dedent(inspect.getsource(fit.model.build)))]))
    if settings := dict(_settings(fit)):
        caption = "What was left out of the model has been filled in from the data."
        if fit.tuned:
            caption += f" Tuned on these rows: {', '.join(fit.tuned)}."
        frame = pd.DataFrame({"prior or value": settings}, dtype=object).rename_axis("setting")
        blocks.append(table(frame, caption if fit.given != fit.model else "", most=MOST_SETTINGS))
    resolved = repr(fit.model)
    shown = [code(resolved)]
    blocks += [details("The resolved model", shown)] if len(resolved) > LONG_SPEC else ["Resolved, it reads:", *shown]
    return blocks


@runtime_checkable
class _NamesPriors(Protocol):
    """A method with priors that are not among its fields."""

    @property
    def priors(self) -> Mapping[str, Prior]: ...


def _settings(fit: Fit) -> Iterator[tuple[str, Markup | str]]:
    if isinstance(fit.model, AdditiveModel):
        yield from _additive_priors(fit.model, fit.data.features)
        return
    if isinstance(fit.model, _NamesPriors):
        yield from ((name, inline_maths(_latex(prior))) for name, prior in fit.model.priors.items())
    yield from _hyperparameters(fit.model)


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
        if isinstance(value, Kernel) and len(value.leaves) > 1:
            for name, leaf in zip(value.leaf_names, value.leaves, strict=True):
                yield from _hyperparameters(leaf, f"{path}{name} · ")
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
