"""The levels of a grouping: the combinations of its columns' values that the training rows have."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from zoo.models import Array

from .columns import Column
from .names import as_label


@dataclasses.dataclass(frozen=True)
class Levels:
    sources: tuple[str, ...]  # the table's columns: two for a:b
    values: tuple[tuple[float, ...], ...]  # for each of those, its value at each level

    @classmethod
    def learnt(cls, sources: tuple[str, ...], values: Mapping[str, Array]) -> Self:
        """In sorted order."""
        return cls._among(sources, [values[name] for name in sources], sort=True)

    def grown(self, values: Mapping[str, Array]) -> Self:
        """With any new levels of these rows, after the others."""
        return self._among(self.sources, self._followed_by(values), sort=False)

    def __len__(self) -> int:
        return len(self.values[0])

    def codes(self, values: Mapping[str, Array]) -> Array:
        """Each row's level. New levels are numbered on from the last."""
        return _numbered(self._followed_by(values), sort=False)[len(self) :]

    def labels(self, columns: Mapping[str, Column]) -> list[str]:
        shown = (columns[name].shown(np.array(x)).tolist() for name, x in zip(self.sources, self.values, strict=True))
        return [":".join(map(as_label, level)) for level in zip(*shown, strict=True)]

    def _followed_by(self, values: Mapping[str, Array]) -> list[Array]:
        return [np.append(known, values[name]) for name, known in zip(self.sources, self.values, strict=True)]

    @classmethod
    def _among(cls, sources: tuple[str, ...], columns: Sequence[Array], sort: bool) -> Self:
        codes = _numbered(columns, sort)
        example = np.empty(codes.max() + 1, dtype=int)  # a row of each level
        example[codes] = np.arange(len(codes))
        return cls(sources, tuple(tuple(column[example].tolist()) for column in columns))


def _numbered(columns: Sequence[Array], sort: bool) -> Array:
    """A number for each distinct row: in sorted order, or else in order of appearance."""
    codes = np.zeros(len(columns[0]), dtype=int)
    for column in columns:
        own, distinct = pd.factorize(column, sort=sort, use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + own, sort=sort)[0]
    return codes
