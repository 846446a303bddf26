"""The subcommands. Each imports what it needs when it runs, so that help is instant."""

import functools
import json
from pathlib import Path
from typing import Any

import click

import zoo

from . import answers
from .options import (
    CHAINS,
    COLUMNS,
    DIALECT,
    FAMILY,
    FORM,
    JSON,
    MODEL,
    MODELS,
    MOST_DRAWS,
    OUT,
    READING,
    SAMPLER,
    SEED,
    SPEC,
    STUDY,
    TABLE,
    TEST_DIALECT,
    several,
)
from .steps import (
    Remembering,
    as_methods,
    as_problems,
    as_samplers,
    default_page,
    finish,
    given,
    pymc_model,
    read_table,
    run_study,
    study_table,
    trace_or_object,
    without_table,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="bayes-zoo")
def cli() -> None:
    """Bayesian regression in PyMC, checked against closed forms.

    Exit status: 0 done, 1 a check failed, 2 bad input, 3 a check was inconclusive.
    """


cli.command_class = Remembering
for command in answers.COMMANDS:
    cli.add_command(command)


@cli.command("list")
@JSON
def list_(as_json: bool) -> None:
    """Show the methods, bases, kernels, priors, samplers and problems."""
    from zoo import models
    from zoo.inference import samplers

    exported = [value for value in vars(models).values() if isinstance(value, type)]
    parts = {
        title: [cls.__name__ for cls in exported if issubclass(cls, base) and cls is not base]
        for title, base in {"bases": models.Basis, "kernels": models.Kernel, "priors": models.Prior}.items()
    } | {"samplers": ["auto", "exact", *samplers.SAMPLERS], "problems": list(zoo.problems)}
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
@several(TABLE, MODEL, FAMILY, SAMPLER, FORM, CHAINS)
@click.option("--save", metavar="FIT.nc", type=Path, help="Keep the fit, for `zoo predict`, `zoo effect` and so on.")
@several(SEED, OUT, JSON)
def fit(file: str, model: str, save: Path | None, out: Path | None, as_json: bool, **options: Any) -> int:
    """Fit a model to a table, and diagnose the fit."""
    from zoo.runtime.files import require_writable
    from zoo.studies.lineup import in_family

    method = in_family(zoo.models.as_method(model), options.pop("family"))
    for path in filter(None, (save, out)):
        require_writable(path, file)
    if save and out and save.resolve() == out.resolve():
        raise ValueError("--save and --out name the same file")
    data = read_table(file, options)
    result = zoo.fit(method, data, **given(options))
    if save:
        click.echo(f"Saved {result.save(save)}", err=True)
    return finish(result, out, as_json, result.diagnosis.verdict)


@cli.command()
@several(TABLE, MODELS, FAMILY, SAMPLER, CHAINS, MOST_DRAWS, STUDY)
@click.option(
    "--brief", is_flag=True, default=None, help="Take fewer of a large table's rows and inputs, as with no --model."
)
def validate(models: tuple[str, ...], **options: Any) -> int:
    """Test the PyMC model against its closed form, and the default fit against that model."""
    from zoo.studies.batch import batch

    return study_table(functools.partial(batch, zoo.validate, as_methods(models)), **options)


@cli.command()
@several(TABLE, MODELS, FAMILY, SAMPLER, FORM, CHAINS, click.option("--simulations", type=int), STUDY)
def calibrate(models: tuple[str, ...], **options: Any) -> int:
    """Test a model and its sampler by simulation-based calibration.

    FILE is a table, for the zoo's methods, or a PyMC model as model.py:NAME.
    """
    from zoo.runtime import scripts
    from zoo.studies.batch import batch

    if not scripts.in_script(options["file"]):
        return study_table(functools.partial(batch, zoo.calibrate, as_methods(models)), **options)
    without_table(options, model=models or None, family=options.pop("family"))
    file = options.pop("file")
    return run_study(functools.partial(zoo.calibrate, pymc_model(file)), [file], **options)


@cli.command()
@click.argument("subject")
@click.argument("reference", required=False)
@click.option("--log-evidence", type=float, help="What log p(y) should be.")
@several(SAMPLER, CHAINS, MOST_DRAWS, SEED, OUT, JSON)
def check(subject: str, reference: str | None, **options: Any) -> int:
    """Test draws, or a PyMC model, against what the posterior should be.

    SUBJECT is a trace.nc, or a model as model.py:NAME. REFERENCE is a model, a trace.nc, or a dict of distributions
    as formulas.py:NAME.
    """
    run = functools.partial(zoo.check, trace_or_object(subject), trace_or_object(reference))
    return run_study(run, [subject, reference], **options)


@cli.command()
@several(click.argument("file"), *(option for name, option in COLUMNS.items() if name != "formula"))
@click.option("--formula", "formulas", multiple=True, help="Repeatable, to compare formulas: by default under glm.")
@several(*DIALECT.values(), MODELS)
@click.option(
    "--test",
    metavar="FILE",
    help="Score on these held-out rows, not by leave-one-out. --test-sheet, --test-sep and so on say how to read it.",
)
@several(*TEST_DIALECT.values())
@click.option("--allow-unseen", is_flag=True, help="Drop a test row if training did not see its category.")
@click.option("--folds", type=int, metavar="K", help="Score by K-fold cross-validation, or from K origins.")
@click.option("--groups", metavar="COLUMN", help="Hold out whole groups of rows.")
@click.option("--horizon", type=int, metavar="STEPS", help="Score forecasts this far ahead, from rolling origins.")
@click.option("--budget", type=float, help="Seconds for each fit; a slower model is left unranked.")
@STUDY
def compare(file: str, formulas: tuple[str, ...], models: tuple[str, ...], **options: Any) -> int:
    """Find which model predicts best."""
    from zoo.tables import read_test

    reading = given({name: options.pop(f"test_{name}") for name in TEST_DIALECT})
    if reading and options["test"] is None:
        raise ValueError(f"--test-{next(iter(reading)).replace('_', '-')} is for the file that --test names")

    if file == "-" and formulas[1:]:
        raise ValueError("standard input can be read only once, so several formulas need a file")
    as_methods(models)
    table = {name: options.pop(name) for name in COLUMNS | DIALECT if name != "formula"}
    tables = [read_table(file, table | {"formula": formula}) for formula in formulas or [None]]

    def run(test: str | None = None, **settings: Any) -> object:
        rows = test and [read_test(test, data, allow_unseen=settings["allow_unseen"], **reading) for data in tables]
        return zoo.compare(list(models) or None, tables if formulas[1:] else tables[0], test=rows, **settings)

    return run_study(run, [file, options["test"]], **options)


@cli.command()
@several(
    click.argument("files", nargs=-1, metavar="[FILE]..."),
    READING,
    click.option("--model", metavar="SPEC", help=SPEC),
    FAMILY,
)
@click.option("--problem", "problems", multiple=True, help="In place of FILE: all, or one that `zoo list` names.")
@click.option("--reference", help="The right answer: a trace.nc, or FILE.py:NAME as for `zoo check`.")
@click.option(
    "--sampler", "samplers", multiple=True, help='Repeatable: nuts, "nuts(tune=500)", FILE.py:FUNCTION. [default: all]'
)
@click.option("--seeds", type=int, help="Repeats of each entry, which give its time an interval. [default: 1]")
@click.option("--form", help="Of a method: both, textbook, whitened or fast. [default: both]")
@click.option("--budget", type=float, help="Seconds for each entry. [default: 30, or 10 on several problems]")
@STUDY
def race(files: tuple[str, ...], problems: tuple[str, ...], model: str | None, **options: Any) -> int:
    """Find which sampler gets the right answer soonest.

    FILE is a table, for the method that --model names; or one or more PyMC models, each as model.py:NAME.
    """
    from zoo.runtime import scripts
    from zoo.studies.lineup import in_family

    reference, samplers, family = options.pop("reference"), options.pop("samplers"), options.pop("family")
    run = functools.partial(zoo.race, samplers=as_samplers(samplers), reference=trace_or_object(reference))
    if bool(files) == bool(problems):
        raise ValueError("give a table, PyMC models as model.py:NAME, or --problem, and only one of these")
    if files and not all(map(scripts.in_script, files)):
        if len(files) > 1 or model is None:
            raise ValueError("give one table with --model, or PyMC models as model.py:NAME")
        return study_table(functools.partial(run, in_family(zoo.models.as_method(model), family)), files[0], **options)
    without_table(options, model=model, family=family)
    if problems:
        return run_study(
            functools.partial(run, as_problems(problems)),
            ["problems" if problems[1:] or "all" in problems else problems[0]],
            **options,
        )
    names = [scripts.place(file)[1] for file in files]
    several_models = dict(zip(names if len(set(names)) == len(names) else files, map(pymc_model, files), strict=True))
    subject = several_models if len(files) > 1 else next(iter(several_models.values()))
    return run_study(functools.partial(run, subject), [*files, reference], **options)


@cli.command()
@click.argument("file", metavar="TRACE.nc")
@OUT
def report(file: str, out: Path | None) -> None:
    """Write the report of a saved fit, or of any PyMC trace."""
    click.echo(f"Report: {zoo.report(file, out or default_page(Path(file).stem))}", err=True)


@cli.command()
@several(SEED, OUT, JSON)
def formulas(seed: int | None, out: Path | None, as_json: bool) -> int:
    """Check the textbook's identities, and redraw its figures."""
    from zoo.runtime.files import require_writable

    if out:
        require_writable(out)
    result = zoo.formulas(seed=seed)
    return finish(result, out or (None if as_json else default_page("formulas")), as_json, result.verdict)


@cli.command()
@click.option("--out", metavar="DIR", type=Path, default="reports", show_default=True)
@click.option("--seed", type=int, default=1, show_default=True)
@JSON
def demo(out: Path, seed: int, as_json: bool) -> int:
    """Write a tour of the zoo: every method validated and ranked, a race of samplers, and a faulty trace."""
    from zoo.demo.tour import demo as run
    from zoo.runtime.results import seeded

    result = run(out, seeded(seed))
    return finish(result, None, as_json, result.verdict)
