"""The options that commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

type Command = Callable[..., Any]


def several(*options: Command) -> Command:
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


def _names(context: click.Context, parameter: click.Parameter, text: str | None) -> list[str] | None:
    """A,B as a list. A name that holds a comma goes in double quotes, as in a CSV."""
    import csv

    return None if text is None else next(csv.reader([text], skipinitialspace=True))


def sampler_named(text: str) -> object:
    """A function from a script; any other text is a sampler as it stands."""
    from zoo.runtime import scripts

    return scripts.named(text) if scripts.in_script(text) else text


def _sampler(context: click.Context, parameter: click.Parameter, text: str | None) -> object:
    return None if text is None else sampler_named(text)


DIALECT = {
    "missing": click.option("--missing", metavar="A,B", callback=_names, help="More words that mean missing."),
    "decimal": click.option("--decimal", metavar="MARK", help="The decimal mark: . or ,"),
    "dayfirst": click.option("--dayfirst/--no-dayfirst", default=None, help="How to read 01/02/2024."),
    "date_format": click.option("--date-format", metavar="PATTERN", help="Such as %d/%m/%y."),
    "sep": click.option("--sep", help="The separator."),
    "sheet": click.option("--sheet", help="An Excel sheet's name or number."),
    "skip_rows": click.option("--skip-rows", type=int, help="Lines to ignore at the top."),
    "encoding": click.option("--encoding", help="Of a text file that is not UTF-8."),
}
COLUMNS = {
    "target": click.option("--target", metavar="Y", help="The column to predict."),
    "features": click.option("--features", metavar="A,B", callback=_names, help="The inputs. [default: the rest]"),
    "formula": click.option("--formula", help='In place of both: "log(price) ~ carat + cut".'),
    "categories": click.option("--categories", metavar="A,B", callback=_names, help="Columns to read as categories."),
    "dates": click.option("--dates", metavar="A,B", callback=_names, help="Columns to read as dates."),
    "numbers": click.option("--numbers", metavar="A,B", callback=_names, help="Columns to read as numbers."),
}
SEED = click.option("--seed", type=int, help="[default: a fresh one, which is reported]")
JSON = click.option("--json", "as_json", is_flag=True, help="Print the result alone, as JSON.")
OUT = click.option("--out", metavar="PAGE.html", type=Path, help="Where to write the report.")
SPEC = 'A short name, or "GP(kernel=SE()+Linear())".'
MODEL = click.option("--model", metavar="SPEC", required=True, help=SPEC)
MODELS = click.option("--model", "models", metavar="SPEC", multiple=True, help="Repeatable. [default: the whole zoo]")
SAMPLER = click.option(
    "--sampler", callback=_sampler, help='One that `zoo list` names, "nuts(target_accept=0.95)", or FILE.py:FUNCTION.'
)
FORM = click.option("--form", help="textbook samples the PyMC model as built; whitened, in better coordinates.")
CHAINS = several(click.option("--draws", type=int, help="In each chain."), click.option("--chains", type=int))
READING = several(*COLUMNS.values(), *DIALECT.values())
TABLE = several(click.argument("file"), READING)
STUDY = several(
    click.option("--scheduler", metavar="ADDRESS", help="Run the jobs on this Dask cluster."),
    click.option("--resume", metavar="DIR", help="Keep finished jobs here, and redo only the others."),
    SEED,
    OUT,
    JSON,
)
