"""A folder of finished jobs, each filed under a digest of all that it depends on."""

import dataclasses
import functools
import hashlib
import pickle
import sys
import sysconfig
import types
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

import zoo.models

from .files import atomic

LIBRARIES = ("numpy", "scipy", "numba", "pymc", "pytensor", "nutpie")
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("purelib", "platlib"))


class Folder:
    """Results are pickled, so resume only from a folder that you trust as you would a script."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ValueError(f"cannot resume in {path}: {error.strerror}") from None

    def key(self, *values: object) -> str:
        digest = hashlib.sha256(_software())
        for part in _parts(values, {}):
            digest.update(len(part).to_bytes(8) + part)
        return digest.hexdigest()[:32]

    def __contains__(self, key: str) -> bool:
        return self._file(key).is_file()

    def read(self, key: str) -> Any:
        try:
            return pickle.loads(self._file(key).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise ValueError(f"cannot resume from {self._file(key)} ({error}); delete it to redo that job") from None

    def write(self, key: str, result: object) -> None:
        with atomic(self._file(key)) as draft:
            draft.write_bytes(cloudpickle.dumps(result))

    def _file(self, key: str) -> Path:
        return self.path / f"{key}.job"


@functools.cache
def _software() -> bytes:
    """A digest of this package's source and of the versions of the libraries that do its arithmetic."""
    digest = hashlib.sha256(repr([sys.version, *map(version, LIBRARIES)]).encode())
    for package in (zoo, zoo.models):
        for file in sorted(Path(str(package.__file__)).parent.rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.digest()


def _parts(value: object, open_: dict[int, object]) -> Iterator[bytes]:
    """The content of a value. A pickle will not do: it varies between runs, and names a class without its code."""
    if id(value) in open_:  # a cycle
        return
    if isinstance(value, str | bytes | int | float | complex | np.dtype | types.NoneType | types.EllipsisType):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield from (f"{value.dtype}{value.shape}".encode(), value.tobytes())
    elif isinstance(value, types.ModuleType):
        file = None if installed(value.__name__) else getattr(value, "__file__", None)
        yield Path(file).read_bytes() if file else value.__name__.encode()
    else:
        open_[id(value)] = value
        yield f"{type(value).__qualname__}(".encode()
        for item in _contents(value):
            yield from _parts(item, open_)
        yield b")"
        del open_[id(value)]


def _contents(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, dict | types.MappingProxyType):
        return list(value.items())
    if value is np.random.mtrand._rand:  # every frozen SciPy distribution points to NumPy's global generator
        return []
    if hasattr(value, "free_RVs") and not isinstance(value, type):
        return _of_model(value)
    if type(value).__module__.startswith("pytensor.") and hasattr(value, "owner"):  # a variable, such as a `.dist`
        return _of_graph([value])
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, classmethod | staticmethod | functools.cached_property):
        return [value.func if isinstance(value, functools.cached_property) else value.__func__]
    if isinstance(value, type):
        members = {} if installed(value.__module__) else vars(value)
        own = {name: member for name, member in members.items() if not name.startswith(("__", "_abc"))}
        dunder = [member for member in members.values() if _written(member)]
        return [value.__module__, value.__qualname__, own, dunder, value.__bases__]
    if isinstance(value, types.FunctionType):
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        if installed(value.__module__):
            return [value.__module__, value.__qualname__, closure if "<locals>" in value.__qualname__ else None]
        used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
        return [value.__code__, value.__defaults__, value.__kwdefaults__, closure, used]
    if getattr(vars(type(value)).get("__dataclass_params__"), "frozen", False):
        return [type(value), *(getattr(value, field.name) for field in dataclasses.fields(value))]  # not its caches
    if hasattr(value, "__wrapped__"):  # behind a cache, or compiled by Numba
        return [value.__wrapped__]
    try:
        reduced = value.__reduce_ex__(4)
    except TypeError:  # a lock or an open file: its address will differ next time, so the job is redone
        return [repr(value)]
    return [reduced] if isinstance(reduced, str) else [list(x) if isinstance(x, Iterator) else x for x in reduced]


def _of_model(model: zoo.models.Model) -> list[Any]:
    """What a PyMC model computes, and on what. Its own objects hold counters and tracebacks, which vary."""
    outputs = [model.logp(), *model.replace_rvs_by_values([*model.free_RVs, *model.deterministics])]
    starts = [(variable.name, str(start)) for variable, start in model.rvs_to_initial_values.items()]
    return [list(model.named_vars), model.coords, model.named_vars_to_dims, starts, _of_graph(outputs)]


def _of_graph(outputs: list[Any]) -> list[Any]:
    """Each operation with the numbers of its inputs, and the values at the roots."""
    from pytensor.graph.traversal import toposort

    numbers: dict[Any, int] = {}
    found: list[Any] = []

    def number(variable: Any) -> int:
        if variable not in numbers and variable.owner is None:
            value = variable.get_value() if hasattr(variable, "get_value") else getattr(variable, "data", variable.name)
            found.append([str(variable.type), None if isinstance(value, np.random.Generator) else value])
        return numbers.setdefault(variable, len(numbers))

    for node in toposort(outputs):
        op, inner = node.op, getattr(node.op, "inner_outputs", [])
        settings = [str(op), _of_graph(list(inner)), vars(op).get("_FromFunctionOp__fn")]
        found.append([list(map(number, node.inputs)), settings if installed(type(op).__module__) else op])
        found.append(list(map(number, node.outputs)))
    return [found, list(map(number, outputs))]


def _written(member: object) -> bool:
    """Whether this is a special method that a person wrote, where `dataclass` generates others."""
    return (
        isinstance(member, types.FunctionType)
        and member.__name__.startswith("__")
        and member.__code__.co_filename != "<string>"
    )


def _names(code: types.CodeType) -> list[str]:
    inner = (name for constant in code.co_consts if isinstance(constant, types.CodeType) for name in _names(constant))
    return [*code.co_names, *inner]


def installed(module: str) -> bool:
    """Whether this module is the zoo's, Python's or an installed library's, so that a name tells its code."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return str(module).partition(".")[0] in {"zoo", *sys.stdlib_module_names} or file.startswith(_INSTALLED)
