"""A model, sampler or reference that the command line names as FILE.py:NAME. The file is run, as a module."""

import contextlib
import functools
import re
import sys
import traceback
from collections.abc import Iterator
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from zoo.models import suggestion

_PLACE = re.compile(r"(?P<file>.+\.py)(:(?P<name>\w*))?")


def in_script(text: str) -> bool:
    """Whether this names something in a Python file."""
    return _PLACE.fullmatch(text) is not None


def place(text: str) -> tuple[Path, str]:
    """The file, and the name in it."""
    found = _PLACE.fullmatch(text)
    if not found or not found["name"]:
        raise ValueError(f"name the Python file and the object in it, as in model.py:model, not {text!r}")
    return Path(found["file"]), found["name"]


def named(text: str) -> object:
    """The object itself."""
    file, name = place(text)
    held = vars(_module(file.expanduser().resolve()))
    if name not in held:
        raise ValueError(f"{file} has no {name!r}; {suggestion(name, [key for key in held if key[0] != '_'])}")
    return held[name]


def built(text: str) -> object:
    """The object or, if it is a function, what that returns."""
    found = named(text)
    if not callable(found):
        return found
    with _running(place(text)[0].expanduser().resolve()):
        return found()


@functools.cache
def _module(file: Path) -> ModuleType:
    if not file.is_file():
        raise ValueError(f"there is no file {file}")
    spec = spec_from_file_location("__script__", file)
    assert spec and spec.loader
    sys.path.insert(0, str(file.parent))  # for its neighbours, here and in worker processes
    module = sys.modules[spec.name] = module_from_spec(spec)
    try:
        with _running(file):
            spec.loader.exec_module(module)
    finally:
        del sys.modules[spec.name]  # so that what it defines goes to workers whole, and not by name
    return module


@contextlib.contextmanager
def _running(file: Path) -> Iterator[None]:
    """What the script prints stays out of the result, and its error names its line."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"{file.name}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {cause}"
        ) from error
