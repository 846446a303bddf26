"""PyMC and PyTensor, imported at first use: they take a second to load, and the algebra needs neither."""

from importlib import import_module
from typing import TYPE_CHECKING


class _Lazy:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(import_module(self._module), name)


if TYPE_CHECKING:
    import pymc as pm
    import pytensor.tensor as pt
else:
    pm, pt = _Lazy("pymc"), _Lazy("pytensor.tensor")

# Aliases are evaluated only on demand, so annotations that use these load nothing.
type Model = pm.Model
type Tensor = pt.TensorVariable

__all__ = ["Model", "Tensor", "pm", "pt"]
