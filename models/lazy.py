"""PyMC and PyTensor, imported at first use: they take a second to load, and the algebra needs neither."""

from importlib import import_module
from typing import Any


class _Lazy:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(import_module(self._module), name)


pm: Any = _Lazy("pymc")
pt: Any = _Lazy("pytensor.tensor")
