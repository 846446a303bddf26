"""The command, or the line of Python, that makes a fit."""

import csv
import io
import shlex

from zoo.models import Method

from .fitted import Fitted
from .routes import Settings
from .samplers import label


def shell(*words: object) -> str:
    return " ".join(["zoo", *(_quoted(str(word)) for word in words)])


def _quoted(word: str) -> str:
    """In double quotes if it holds single ones and nothing that a shell would expand, since that is easier to read."""
    return f'"{word}"' if "'" in word and not set(word) & set('"$`\\!') else shlex.quote(word)


def option(name: str, value: object) -> list[str]:
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return [f"--{flag}" if value else f"--no-{flag}"]
    if isinstance(value, list):
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(value)
        value = line.getvalue()
    return [f"--{flag}", str(value)]


def fit_command(fit: Fitted, model: Method | None = None, formula: str | None = None) -> str:
    """For the shell where the data came from a file, and otherwise in Python.

    It repeats the fit or, given a model and a formula, fits those to the same table with the default settings.
    """
    data, defaults = fit.data, vars(Settings(seed=-1))
    given = {} if model else {name: value for name, value in vars(fit.settings).items() if value != defaults[name]}
    spec = repr(model or fit.given)
    if data.source is None or callable(given.get("sampler")):
        texts = {name: label(value) if callable(value) else repr(value) for name, value in given.items()}
        keywords = "".join(f", {name}={text}" for name, text in texts.items()).replace("Sampler(", "zoo.Sampler(")
        columns = "".join(f", {name}={column!r}" for name, column in data.encoding.extras if name != "offset")
        return f"zoo.fit({spec!r}, {f'zoo.Data(table, formula={formula!r}{columns})' if formula else 'data'}{keywords})"
    options = dict(data.options)
    if formula:
        options = {name: x for name, x in options.items() if name not in ("target", "features")} | {"formula": formula}
    options |= {"model": spec, **given}
    return shell("fit", data.source, *(word for name, value in options.items() for word in option(name, value)))
