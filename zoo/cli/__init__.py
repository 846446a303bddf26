"""The `zoo` command: its streams, and its exit status."""

import contextlib
import gc
import io
import os
import sys

import click

from .commands import cli

BAD_INPUT, INTERRUPTED, BROKEN_PIPE = 2, 130, 141
QUICKER = {  # said when work turns out to be long
    "fit": "For a quicker answer, give fewer --draws or fewer rows, or use --model glm.",
    "predict": "A saved fit with fewer --draws predicts sooner.",
    "validate": "For a quicker answer, name one --model.",
    "calibrate": "For a quicker answer, name one --model or give fewer --simulations.",
    "check": "For a quicker answer, lower the --budget.",
    "compare": "For a quicker answer, name each --model, set a --budget, or score on a --test file.",
    "race": "For a quicker answer, name one --problem or each --sampler, or lower the --budget.",
}


def main(arguments: list[str] | None = None) -> None:
    from zoo.runtime.progress import command

    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # Windows gives a pipe an encoding that lacks most letters
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    name = next(iter(sys.argv[1:] if arguments is None else arguments), "")
    if arguments is None:  # importing and compiling make so many objects that seeking cycles would take a tenth or more
        gc.set_threshold(50_000)
    try:
        with command(f"zoo {name}", QUICKER.get(name, "")):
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
    sys.exit(status or 0)


def _cause(error: Exception) -> str:
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, ValueError):
        return str(error)
    first = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first} (ZOO_TRACEBACK=1 shows where)"
