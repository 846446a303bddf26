"""The steps that commands share: from their arguments to objects, and from a result to its output and exit status."""

import functools
from pathlib import Path
from typing import Any

import click

import zoo

from .options import COLUMNS, DIALECT, Command, sampler_named

EXIT = {"pass": 0, "fail": 1, "inconclusive": 3}


class Remembering(click.Command):
    """A command that keeps its arguments as they were typed, for the page to show."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["typed"] = list(args)
        return super().parse_args(ctx, args)


def as_methods(models: tuple[str, ...]) -> list[Any]:
    return [zoo.models.as_method(model) for model in models]


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def read_table(file: str, options: dict[str, Any]) -> Any:
    """Takes the table's own options out of `options`."""
    return zoo.read(file, **given({name: options.pop(name) for name in COLUMNS | DIALECT}))


def without_table(options: dict[str, Any], **others: object) -> None:
    """Takes the table's options out of `options`, and refuses any that was given."""
    for name in given({name: options.pop(name) for name in COLUMNS | DIALECT} | others):
        raise ValueError(f"--{name.replace('_', '-')} is for a table, and a PyMC model holds its own data")


def pymc_model(text: str) -> Any:
    from zoo.runtime import scripts
    from zoo.studies.check.standards import is_model

    found = scripts.built(text)
    if not (is_model(found) or isinstance(found, dict)):
        raise ValueError(f"{text} must be a pm.Model or a function that returns one, not {type(found).__name__}")
    return found


def trace_or_object(text: str | None) -> Any:
    from zoo.runtime import scripts

    return scripts.built(text) if text and scripts.in_script(text) else text


def as_samplers(texts: tuple[str, ...]) -> list[object] | None:
    return [sampler_named(text) for text in texts] or None


def as_problems(names: tuple[str, ...]) -> Any:
    """One problem, or a dict of several."""
    for name in set(names) - {"all", *zoo.problems}:
        raise ValueError(f"there is no problem {name!r}; {zoo.models.suggestion(name, ['all', *zoo.problems])}")
    if "all" in names:
        return zoo.problems
    return {name: zoo.problems[name] for name in names} if len(names) > 1 else zoo.problems[names[0]]


def study_table(run: Command, file: str, **options: Any) -> int:
    data = read_table(file, options)
    return run_study(functools.partial(run, data), [file], **options)


def run_study(
    run: Command, inputs: list[str | None], seed: int | None, out: Path | None, as_json: bool, **options: Any
) -> int:
    """The page is named after the first of the `inputs`, and may overwrite none of them."""
    from zoo.runtime import scripts
    from zoo.runtime.files import require_writable

    files = [scripts.place(text)[0] if scripts.in_script(text) else Path(text) for text in inputs if text]
    if out is None and not as_json:
        stem = "stdin" if inputs[0] == "-" else files[0].stem
        out = default_page(f"{stem}-{click.get_current_context().command.name}")
    if out:
        require_writable(out, *files)
    result = run(seed=seed, **given(options))
    status = finish(result, None, as_json, getattr(result, "verdict", "pass"))
    if out:
        from zoo.reporting.pages.provenance import with_command

        command = _typed(result.seed if seed is None else None)
        page = with_command(result.page(), command, getattr(result, "data", None))
        click.echo(f"Report: {page.write(out)}", err=True)
    return status


def _typed(drawn_seed: int | None) -> str:
    """The command that is running, with the seed that it drew if it was given none."""
    from zoo.inference.commands import shell

    context = click.get_current_context()
    words = context.meta["typed"]
    end = words.index("--") if "--" in words else len(words)  # no option may follow that
    seed = [] if drawn_seed is None else ["--seed", drawn_seed]
    return shell(context.command.name, *words[:end], *seed, *words[end:])


def default_page(stem: str) -> Path:
    try:
        Path("reports").mkdir(exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot make the folder reports ({error.strerror}); name the page with --out") from None
    return Path("reports", f"{stem}.html")


def finish(result: Any, out: Path | None, as_json: bool, verdict: str) -> int:
    click.echo(result.to_json() if as_json else str(result))
    if out:
        click.echo(f"Report: {result.report(out)}", err=True)
    return EXIT[verdict]
