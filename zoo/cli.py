"""The `zoo` command. Each subcommand imports what it needs when it runs, so that help is instant."""

import contextlib
import functools
import io
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import zoo

EXIT = {"pass": 0, "fail": 1, "inconclusive": 3}
BAD_INPUT, INTERRUPTED, BROKEN_PIPE = 2, 130, 141

type Command = Callable[..., Any]


def _options(*options: Command) -> Command:
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


def _names(context: click.Context, parameter: click.Parameter, text: str | None) -> list[str] | None:
    """A,B as a list. A name that holds a comma goes in double quotes, as in a CSV."""
    import csv

    return None if text is None else next(csv.reader([text], skipinitialspace=True))


_DIALECT = {
    "missing": click.option("--missing", metavar="A,B", callback=_names, help="More words that mean missing."),
    "decimal": click.option("--decimal", metavar="MARK", help="The decimal mark: . or ,"),
    "dayfirst": click.option("--dayfirst/--no-dayfirst", default=None, help="How to read 01/02/2024."),
    "date_format": click.option("--date-format", metavar="PATTERN", help="Such as %d/%m/%y."),
    "sep": click.option("--sep", help="The separator."),
    "sheet": click.option("--sheet", help="An Excel sheet's name or number."),
    "skip_rows": click.option("--skip-rows", type=int, help="Lines to ignore at the top."),
    "encoding": click.option("--encoding", help="Of a text file that is not UTF-8."),
}
_COLUMNS = {
    "target": click.option("--target", metavar="Y", help="The column to predict."),
    "features": click.option("--features", metavar="A,B", callback=_names, help="The inputs. [default: the rest]"),
    "formula": click.option("--formula", help='In place of both: "log(price) ~ carat + cut".'),
    "categories": click.option("--categories", metavar="A,B", callback=_names, help="Columns to read as categories."),
    "dates": click.option("--dates", metavar="A,B", callback=_names, help="Columns to read as dates."),
    "numbers": click.option("--numbers", metavar="A,B", callback=_names, help="Columns to read as numbers."),
}
_SEED = click.option("--seed", type=int, help="[default: a fresh one, which is reported]")
_JSON = click.option("--json", "as_json", is_flag=True, help="Print the result alone, as JSON.")
_OUT = click.option("--out", metavar="PAGE.html", type=Path, help="Where to write the report.")
_MODEL = click.option("--model", metavar="SPEC", required=True, help='A short name, or "GP(kernel=SE()+Linear())".')
_MODELS = click.option("--model", "models", metavar="SPEC", multiple=True, help="Repeatable. [default: the whole zoo]")
_SAMPLER = click.option("--sampler", help="auto, exact, nuts, or another that `zoo list` names.")
_FORM = click.option("--form", help="textbook samples the PyMC model as built; whitened, in better coordinates.")
_CHAINS = _options(click.option("--draws", type=int, help="In each chain."), click.option("--chains", type=int))
_TABLE = _options(click.argument("file"), *_COLUMNS.values(), *_DIALECT.values())
_STUDY = _options(
    click.option("--scheduler", metavar="ADDRESS", help="Run the jobs on this Dask cluster."),
    click.option("--resume", metavar="DIR", help="Keep finished jobs here, and redo only the others."),
    _SEED,
    _OUT,
    _JSON,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="bayes-zoo")
def cli() -> None:
    """Bayesian regression in PyMC, checked against closed forms.

    Exit status: 0 done, 1 a check failed, 2 bad input, 3 a check was inconclusive.
    """


@cli.command("list")
@_JSON
def list_(as_json: bool) -> None:
    """Show the methods, bases, kernels, priors and samplers."""
    from zoo import models
    from zoo.inference import samplers

    exported = [value for value in vars(models).values() if isinstance(value, type)]
    parts = {
        title: [cls.__name__ for cls in exported if issubclass(cls, base) and cls is not base]
        for title, base in {"bases": models.Basis, "kernels": models.Kernel, "priors": models.Prior}.items()
    } | {"samplers": ["auto", "exact", *samplers.SAMPLERS]}
    methods = [
        {"name": name, "class": cls.__name__, "title": cls.title, "referee": cls.refereed_by}
        for name, cls in models.methods().items()
    ]
    if as_json:
        click.echo(json.dumps({"methods": methods, **parts}, indent=2, ensure_ascii=False))
        return
    for method in methods:
        click.echo("{name:<17}{class:<16}{title}\n{:<33}checked by: {referee}".format("", **method))
    click.echo("\n" + "\n".join(f"{title.capitalize()}: {', '.join(names)}" for title, names in parts.items()))


@cli.command()
@_options(_TABLE, _MODEL, _SAMPLER, _FORM, _CHAINS)
@click.option("--save", metavar="FIT.nc", type=Path, help="Keep the fit, for `zoo predict` and `zoo report`.")
@_options(_SEED, _OUT, _JSON)
def fit(file: str, model: str, save: Path | None, out: Path | None, as_json: bool, **options: Any) -> int:
    """Fit a model to a table, and diagnose the fit."""
    from zoo.runtime.files import require_writable

    method = zoo.models.as_method(model)
    for path in filter(None, (save, out)):
        require_writable(path, file)
    if save and out and save.resolve() == out.resolve():
        raise ValueError("--save and --out name the same file")
    data = _read(file, options)
    result = zoo.fit(method, data, **_given(options))
    if save:
        click.echo(f"Saved {result.save(save)}", err=True)
    return _finish(result, out, as_json, result.diagnosis.verdict)


@cli.command()
@click.argument("saved", metavar="FIT.nc")
@click.argument("file", metavar="NEW.csv")
@click.option("--level", type=float, default=0.9, show_default=True, help="Of the central interval.")
@click.option("--keep/--no-keep", default=True, help="Put the file's own columns first. [default: keep]")
@click.option("--allow-unseen", is_flag=True, help="Leave a row empty if training did not see its category.")
@_options(*_DIALECT.values(), _JSON)
def predict(saved: str, file: str, level: float, keep: bool, as_json: bool, **options: Any) -> None:
    """Predict new rows from a saved fit, as CSV on standard output. NEW.csv may be - for standard input."""
    import pandas as pd

    from zoo.runtime.results import plain
    from zoo.tables import read_new, write_csv

    loaded = zoo.load(saved)
    rows, X, notes = read_new(file, loaded.data, **options)
    table = loaded.predict(X, level)
    for note in notes:
        click.echo(note, err=True)
    if keep:
        table = pd.concat([rows.rename(columns=lambda name: f"input_{name}" if name in table else name), table], axis=1)
    if as_json:
        click.echo(json.dumps(plain(table.to_dict("records")), ensure_ascii=False, default=str))
    else:
        write_csv(table, sys.stdout)


@cli.command()
@_options(_TABLE, _MODELS, _SAMPLER, _CHAINS, _STUDY)
def validate(models: tuple[str, ...], **options: Any) -> int:
    """Test the PyMC model against its closed form, and the default fit against that model."""
    from zoo.studies.batch import batch

    return _study(functools.partial(batch, zoo.validate, _methods(models)), **options)


@cli.command()
@_options(_TABLE, _MODELS, _SAMPLER, _FORM, _CHAINS, click.option("--simulations", type=int), _STUDY)
def calibrate(models: tuple[str, ...], **options: Any) -> int:
    """Test a model and its sampler by simulation-based calibration."""
    from zoo.studies.batch import batch

    return _study(functools.partial(batch, zoo.calibrate, _methods(models)), **options)


@cli.command()
@_options(_TABLE, _MODELS)
@click.option("--test", metavar="FILE", help="Score on these held-out rows, not by leave-one-out.")
@click.option("--folds", type=int, metavar="K", help="Score by K-fold cross-validation.")
@click.option("--budget", type=float, help="Seconds for each fit; a slower model is left unranked.")
@_STUDY
def compare(models: tuple[str, ...], **options: Any) -> int:
    """Find which model predicts best."""
    _methods(models)
    return _study(functools.partial(zoo.compare, list(models) or None), **options)


@cli.command()
@_options(_TABLE, _MODEL)
@click.option("--sampler", "samplers", multiple=True, help="Repeatable. [default: all]")
@click.option("--form", help="both, textbook, whitened or fast. [default: both]")
@click.option("--budget", type=float, help="Seconds for each entry. [default: 30]")
@_STUDY
def race(model: str, samplers: tuple[str, ...], **options: Any) -> int:
    """Find which sampler gets the right answer soonest."""
    return _study(functools.partial(zoo.race, *_methods((model,)), samplers=list(samplers) or None), **options)


@cli.command()
@click.argument("file", metavar="TRACE.nc")
@_OUT
def report(file: str, out: Path | None) -> None:
    """Write the report of a saved fit, or of any PyMC trace."""
    click.echo(f"Report: {zoo.report(file, out or _default_page(Path(file).stem))}", err=True)


@cli.command()
@_options(_SEED, _OUT, _JSON)
def formulas(seed: int | None, out: Path | None, as_json: bool) -> int:
    """Check the textbook's identities, and redraw its figures."""
    from zoo.runtime.files import require_writable

    if out:
        require_writable(out)
    result = zoo.formulas(seed=seed)
    return _finish(result, out or (None if as_json else _default_page("formulas")), as_json, result.verdict)


@cli.command()
@click.option("--out", metavar="DIR", type=Path, default="reports", show_default=True)
@click.option("--seed", type=int, default=1, show_default=True)
@_JSON
def demo(out: Path, seed: int, as_json: bool) -> int:
    """Report every method on two data sets, and validate each."""
    from zoo.demo import demo as run
    from zoo.runtime.results import seeded

    result = run(out, seeded(seed))
    return _finish(result, None, as_json, result.verdict)


def _methods(models: tuple[str, ...]) -> list[Any]:
    return [zoo.models.as_method(model) for model in models]


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _read(file: str, options: dict[str, Any]) -> Any:
    """Takes the table's own options out of `options`."""
    return zoo.read(file, **_given({name: options.pop(name) for name in _COLUMNS | _DIALECT}))


def _study(run: Command, file: str, seed: int | None, out: Path | None, as_json: bool, **options: Any) -> int:
    from zoo.runtime.files import require_writable

    data = _read(file, options)
    if out is None and not as_json:
        stem = "stdin" if file == "-" else Path(file).stem
        out = _default_page(f"{stem}-{click.get_current_context().command.name}")
    if out:
        require_writable(out, file, options.get("test"))
    result = run(data, seed=seed, **_given(options))
    return _finish(result, out, as_json, getattr(result, "verdict", "pass"))


def _default_page(stem: str) -> Path:
    try:
        Path("reports").mkdir(exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot make the folder reports ({error.strerror}); name the page with --out") from None
    return Path("reports", f"{stem}.html")


def _finish(result: Any, out: Path | None, as_json: bool, verdict: str) -> int:
    click.echo(result.to_json() if as_json else str(result))
    if out:
        click.echo(f"Report: {result.report(out)}", err=True)
    return EXIT[verdict]


def main(arguments: list[str] | None = None) -> None:
    from zoo.runtime.progress import announce

    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # Windows gives a pipe an encoding that lacks most letters
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    token = announce.set(True)
    try:
        status = cli.main(arguments, prog_name="zoo", standalone_mode=False)
        sys.stdout.flush()  # a full disk should be reported here, and not as Python exits
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        status = 0
    except click.Abort:
        status = INTERRUPTED
    except SystemExit:  # click's answer to a reader that closed the pipe
        status = BROKEN_PIPE
    except Exception as error:  # exit 1, which Python would give, means a failed check
        if os.environ.get("ZOO_TRACEBACK"):
            raise
        click.echo(f"zoo: {_cause(error)}", err=True)
        status = BAD_INPUT
        with contextlib.suppress(OSError):  # or Python would try to write what is left, and change the status
            if isinstance(error, OSError):
                sys.stdout.close()
    finally:
        announce.reset(token)
    sys.exit(status or 0)


def _cause(error: Exception) -> str:
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, ValueError):
        return str(error)
    first = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first} (ZOO_TRACEBACK=1 shows where)"
