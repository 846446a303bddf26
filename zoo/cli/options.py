"""The options that commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

type Command = Callable[..., Any]


def several(*options: Command) -> Command:
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


def names(context: click.Context, parameter: click.Parameter, text: str | None) -> list[str] | None:
    """A,B as a list. A name that holds a comma goes in double quotes, as in a CSV."""
    import csv

    return None if text is None else next(csv.reader([text], skipinitialspace=True))


def sampler_named(text: str) -> object:
    """A function from a script; any other text is a sampler as it stands."""
    from zoo.runtime import scripts

    return scripts.named(text) if scripts.in_script(text) else text


def _sampler(context: click.Context, parameter: click.Parameter, text: str | None) -> object:
    return None if text is None else sampler_named(text)


def _dialect(prefix: str = "", hidden: bool = False) -> dict[str, Command]:
    """The options for how a file is written, by their names in `zoo.read`."""

    def option(name: str, **settings: Any) -> tuple[str, Command]:
        flag = f"{prefix}{name}".replace("_", "-")
        flags = f"--{flag}/--no-{flag}" if name == "dayfirst" else f"--{flag}"
        return name, click.option(flags, hidden=hidden, **settings)

    options = [
        option("missing", metavar="A,B", callback=names, help="More words that mean missing."),
        option("decimal", metavar="MARK", help="The decimal mark: . or ,"),
        option("dayfirst", default=None, help="How to read 01/02/2024."),
        option("date_format", metavar="PATTERN", help="Such as %d/%m/%y."),
        option("sep", help="The separator."),
        option("sheet", help="An Excel sheet's name or number."),
        option("skip_rows", type=int, help="Lines to ignore at the top."),
        option("encoding", help="Of a text file that is not UTF-8."),
    ]
    return dict(options)


DIALECT, TEST_DIALECT = _dialect(), _dialect("test_", hidden=True)
COLUMNS = {
    "target": click.option("--target", metavar="Y", help="The column to predict."),
    "features": click.option("--features", metavar="A,B", callback=names, help="The inputs. [default: the rest]"),
    "formula": click.option("--formula", help='In place of both: "log(price) ~ s(carat) + cut + (1 | shop)".'),
    "weights": click.option("--weights", metavar="COLUMN", help="The rows' weights, as in R's lm and glm."),
    "se": click.option("--se", metavar="COLUMN", help="The rows' known standard errors."),
    "trials": click.option("--trials", metavar="COLUMN", help="The trials, of which the target counts successes."),
    "categories": click.option("--categories", metavar="A,B", callback=names, help="Columns to read as categories."),
    "dates": click.option("--dates", metavar="A,B", callback=names, help="Columns to read as dates."),
    "numbers": click.option("--numbers", metavar="A,B", callback=names, help="Columns to read as numbers."),
}
SEED = click.option("--seed", type=int, help="[default: a fresh one, which is reported]")
JSON = click.option("--json", "as_json", is_flag=True, help="Print the result alone, as JSON.")
OUT = click.option("--out", metavar="PAGE.html", type=Path, help="Where to write the report.")
SPEC = 'A short name, or "GP(kernel=SE()+Linear())".'
MODEL = click.option("--model", metavar="SPEC", default="glm", show_default=True, help=SPEC)
FAMILY = click.option(
    "--family", help="gaussian, student, bernoulli, binomial, poisson, negative-binomial, gamma or beta."
)
MODELS = click.option("--model", "models", metavar="SPEC", multiple=True, help="Repeatable. [default: the whole zoo]")
SAMPLER = click.option(
    "--sampler", callback=_sampler, help='One that `zoo list` names, "nuts(target_accept=0.95)", or FILE.py:FUNCTION.'
)
FORM = click.option("--form", help="textbook samples the PyMC model as built; whitened, in better coordinates.")
CHAINS = several(click.option("--draws", type=int, help="In each chain."), click.option("--chains", type=int))
MOST_DRAWS = click.option("--budget", type=int, help="The most draws in each chain.")
READING = several(*COLUMNS.values(), *DIALECT.values())
TABLE = several(click.argument("file"), READING)
STUDY = several(
    click.option("--scheduler", metavar="ADDRESS", help="Run the jobs on this Dask cluster."),
    click.option("--resume", metavar="DIR", help="Keep finished jobs here, and redo only the others."),
    SEED,
    OUT,
    JSON,
)
