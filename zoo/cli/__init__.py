"""The `zoo` command: its streams, and its exit status."""

import contextlib
import io
import os
import sys

import click

from .commands import cli

BAD_INPUT, INTERRUPTED, BROKEN_PIPE = 2, 130, 141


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
