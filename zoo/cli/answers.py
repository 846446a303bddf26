"""The subcommands that put a question to a saved fit. Each writes a table as CSV on standard output."""

import json
import sys
from typing import TYPE_CHECKING, Any

import click

import zoo

from .options import DIALECT, JSON, names, several

if TYPE_CHECKING:
    import pandas as pd

    from zoo.inference.fitting import Fit
    from zoo.tables.new_rows import NewRows

SAVED = click.argument("saved", metavar="FIT.nc")
LEVEL = click.option("--level", type=float, default=0.9, show_default=True, help="Of the central interval.")
SEED = click.option("--seed", type=int, help="[default: the fit's]")
ABOVE = click.option("--above", type=float, metavar="LIMIT", help="Add p_above, the probability of exceeding this.")
UNSEEN = click.option("--allow-unseen", is_flag=True, help="Leave a row empty if training did not see its category.")
KEEP = click.option("--keep/--no-keep", default=True, help="Put the file's own columns first. [default: keep]")
NEW_ROWS = several(
    SAVED,
    click.argument("file", metavar="[NEW.csv]", required=False),
    click.option("--horizon", type=int, metavar="STEPS", help="In place of NEW.csv: the dates that come next."),
)
READING = several(*DIALECT.values())


@click.command()
@several(NEW_ROWS, LEVEL, ABOVE, KEEP, UNSEEN, READING, JSON)
def predict(saved: str, level: float, above: float | None, keep: bool, as_json: bool, **options: Any) -> None:
    """Predict new rows from a saved fit, as CSV on standard output. NEW.csv may be - for standard input."""
    fit = zoo.load(saved)
    new = _new_rows(fit, **options)
    table = fit.predict(new.X, level, above=above)
    _write(_beside(new.table, table) if keep else table, as_json)


@click.command()
@several(NEW_ROWS, click.option("--size", type=int, default=1000, show_default=True, help="How many outcomes."))
@several(KEEP, UNSEEN, READING, SEED, JSON)
def simulate(saved: str, size: int, seed: int | None, keep: bool, as_json: bool, **options: Any) -> None:
    """Draw outcomes for new rows, jointly and with noise: a column for each draw."""
    import pandas as pd

    fit = zoo.load(saved)
    new = _new_rows(fit, **options)
    table = pd.DataFrame(fit.simulate(new.X, size, seed).T, columns=[f"draw_{k + 1}" for k in range(size)])
    _write(_beside(new.table, table) if keep else table, as_json)


@click.command()
@several(NEW_ROWS, LEVEL, ABOVE, READING, SEED, JSON)
def total(saved: str, level: float, above: float | None, seed: int | None, as_json: bool, **options: Any) -> None:
    """Predict the sum of the target over new rows."""
    fit = zoo.load(saved)
    _write(fit.total(_new_rows(fit, **options).X, level, above=above, seed=seed).reset_index(), as_json)


@click.command()
@several(SAVED, click.argument("x", metavar="COLUMN"))
@click.option("--by", metavar="COLUMN", help="Within each of this column's values.")
@click.option("--between", metavar="A,B", callback=names, help="The change from one value to another.")
@several(LEVEL, SEED, JSON)
def effect(saved: str, as_json: bool, **options: Any) -> None:
    """Find how the target changes with a column, on average: a slope, or contrasts between its levels."""
    table = zoo.load(saved).effect(**options)
    _write(_beside(table.index.to_frame(index=False), table.reset_index(drop=True)), as_json)


@click.command()
@several(SAVED, LEVEL, SEED, JSON)
def importance(saved: str, level: float, seed: int | None, as_json: bool) -> None:
    """Rank the inputs by how far the fitted mean moves as each varies."""
    _write(zoo.load(saved).importance(level, seed=seed).reset_index(), as_json)


def _new_rows(fit: "Fit", file: str | None, horizon: int | None, **options: Any) -> "NewRows":
    """From the file, or the calendar. Notes on them go to standard error."""
    from zoo.tables.names import counted
    from zoo.tables.new_rows import NewRows, read_new

    if file is not None and horizon is None:
        new = read_new(file, fit.data, **options)
    elif file is None and horizon is not None:
        new = NewRows(dates := fit.future(horizon), fit.data.encode_rows(dates), [])
    else:
        raise ValueError("give NEW.csv or --horizon, and only one of these")
    if far := int(fit.extrapolated(new.X.values).sum()):
        new.notes.append(f"Far outside the training inputs: {far:,} of {counted(len(new.table), 'row')}.")
    for note in new.notes:
        click.echo(note, err=True)
    return new


def _beside(inputs: "pd.DataFrame", table: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    return pd.concat([inputs.rename(columns=lambda name: f"input_{name}" if name in table else name), table], axis=1)


def _write(table: "pd.DataFrame", as_json: bool) -> None:
    from zoo.runtime.results import plain
    from zoo.tables import write_csv

    if as_json:
        click.echo(json.dumps(plain(table.to_dict("records")), ensure_ascii=False, default=str))
    else:
        write_csv(table, sys.stdout)


COMMANDS = (predict, simulate, total, effect, importance)
