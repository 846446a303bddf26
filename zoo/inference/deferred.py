"""Arrays of a tree that are worked out when they are first read, as xarray does with those of a file."""

from collections.abc import Callable
from typing import Self

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from zoo.models import Array


class _Deferred(BackendArray):
    def __init__(self, compute: Callable[[], Array], shape: tuple[int, ...], dtype: type) -> None:
        self.compute, self.shape, self.dtype = compute, shape, np.dtype(dtype)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Array:
        basic = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, basic, lambda at: self.compute()[at])

    def __deepcopy__(self, memo: object) -> Self:
        return self


def deferred(compute: Callable[[], Array], shape: tuple[int, ...], dtype: type) -> Array:
    """`compute` is called at every reading, so it should keep its result."""
    lazy = indexing.LazilyIndexedArray(_Deferred(compute, shape, dtype))
    return indexing.MemoryCachedArray(indexing.CopyOnWriteArray(lazy))  # type: ignore[return-value, arg-type]
