"""Anyone's trace, from a netCDF file, a tree or a dict of arrays, as the zoo's own `Sample`."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import numpy as np
import xarray as xr

from zoo.models import Array, Draws, Labels, Sample

from .axes import Axes, axes_of, element_labels, unlabelled

if TYPE_CHECKING:
    import h5py

type TraceLike = xr.DataTree | xr.Dataset | Mapping[str, Array | xr.DataArray] | str | Path

ENGINE: Final = "h5netcdf"
SAMPLE_DIMS = ("chain", "draw")
APPROXIMATION_GROUPS = {"pathfinder": "pathfinder", "fit": "laplace", "optimizer_result": "variational"}  # pymc-extras
ALWAYS_READ = 2**28  # bytes of arrays that a file of any size may declare
MOST_PACKED = 200  # times its own size that it may declare beyond those: far more than draws compress


@dataclass(frozen=True, eq=False)
class Trace:
    """A posterior's draws, with the axes that each variable has after chain and draw."""

    sample: Sample
    axes: dict[str, Axes]
    left_out: tuple[str, ...] = ()  # variables that are not numeric draws

    @property
    def labels(self) -> Labels:
        """A label for each element of each variable."""
        return element_labels(self.axes)


def is_trace(given: object) -> bool:
    """Whether `read_trace` takes this kind of thing."""
    if isinstance(given, Mapping) and not isinstance(given, xr.DataTree | xr.Dataset):
        return len(given) > 0 and all(isinstance(x, np.ndarray | xr.DataArray) for x in given.values())
    return isinstance(given, xr.DataTree | xr.Dataset | str | Path)


def read_trace(source: TraceLike) -> Trace:
    """The posterior draws in a trace, and its sampler's statistics. There may be none of either.

    Args:
        source: A tree, the netCDF file that holds one, its posterior group, or a dict of chain × draw × … arrays.

    Example:
        >>> read_trace({"w": np.zeros((4, 100, 3))}).sample.draws["w"].shape
        (4, 100, 3)
    """
    if isinstance(source, str | Path):
        with open_tree(source) as tree, _refusing_damage(source):
            return read_trace(tree)
    if not isinstance(source, xr.DataTree):
        return _posterior(source, {}, "unknown")
    group = source.children.get("posterior", source)
    sampler = group.attrs.get("sampler") or _approximation(source) or group.attrs.get("inference_library", "unknown")
    draws = next(iter(variables(source, "posterior").values()), None)
    stats = {name: x for name, x in variables(source, "sample_stats").items() if draws is None or same_draws(x, draws)}
    return _posterior(group.to_dataset(), stats, str(sampler))


def _approximation(tree: xr.DataTree) -> str | None:
    """The kind of approximation that made a trace, if one did. None says so outright, but each leaves its marks."""
    if "posterior" not in tree.children or tree["posterior"].sizes.get("draw", 0) < 2:
        return None
    for group, kind in APPROXIMATION_GROUPS.items():
        if group in tree.children:
            return kind
    # Every sampler in PyMC records its statistics and its time. The draws from `pm.fit` are one chain with neither.
    posterior = tree["posterior"]
    sampled = "sampling_time" in posterior.attrs or variables(tree, "sample_stats")
    by_pymc = posterior.attrs.get("inference_library") == "pymc"
    return "variational" if by_pymc and posterior.sizes.get("chain") == 1 and not sampled else None


def _posterior(arrays: Mapping[Any, Array | xr.DataArray], stats: dict[str, xr.DataArray], sampler: str) -> Trace:
    draws, axes, left_out = {}, {}, []
    for key, x in arrays.items():
        name = str(key)
        if name.endswith("__"):  # PyMC's unconstrained copies
            continue
        if not _is_draws(x):
            left_out.append(name)
            continue
        x = _chains_first(x) if isinstance(x, xr.DataArray) else np.atleast_2d(x)
        axes[name] = axes_of(x)[2:] if isinstance(x, xr.DataArray) else unlabelled(x.shape[2:])
        draws[name] = np.asarray(x, dtype=int if x.dtype.kind == "b" else None)
    shapes = {x.shape[:2] for x in draws.values()}
    if len(shapes) > 1:
        raise ValueError("a trace's arrays must all be chain × draw × …, with the same chains and draws")
    statistics = _statistics({name: x.values for name, x in stats.items() if x.shape[:2] in shapes})
    return Trace(Sample(draws, sampler, statistics, independent=sampler == "exact"), axes, tuple(left_out))


def _statistics(stats: Draws) -> Draws:
    """Those with one value for each draw, under PyMC's names."""
    if "diverging" in stats:  # a compound step has one for each of its parts
        stats["diverging"] = stats["diverging"].reshape(*stats["diverging"].shape[:2], -1).any(axis=2)
    if "maxdepth_reached" in stats:  # nutpie's name
        stats["reached_max_treedepth"] = stats["maxdepth_reached"]
    return {name: x for name, x in stats.items() if x.ndim == 2}


def variables(tree: xr.DataTree, group: str) -> dict[str, xr.DataArray]:
    """A group's numeric variables, with chain and draw first and in the posterior's order; none if it is missing."""
    if group not in tree.children:
        return {}
    found = tree[group].to_dataset()
    for dim in SAMPLE_DIMS if "posterior" in tree.children else ():
        ours, theirs = found.indexes.get(dim), tree["posterior"].indexes.get(dim)
        if ours is None or theirs is None or ours.equals(theirs):
            continue
        if ours.is_unique and ours.sort_values().equals(theirs.sort_values()):
            found = found.sel({dim: theirs})
    return {str(name): _chains_first(x) for name, x in found.items() if _is_draws(x)}


def same_draws(x: xr.DataArray, other: xr.DataArray) -> bool:
    """Whether two of a trace's `variables` are of the same draws, so that they can be paired."""
    return all(x.get_index(dim).equals(other.get_index(dim)) for dim in SAMPLE_DIMS)


def _is_draws(x: Array | xr.DataArray) -> bool:
    return x.dtype.kind in "biuf" and x.size > 0 and (isinstance(x, np.ndarray) or "draw" in x.dims)


def _chains_first(x: xr.DataArray) -> xr.DataArray:
    return (x if "chain" in x.dims else x.expand_dims("chain")).transpose(*SAMPLE_DIMS, ...)


@contextmanager
def open_tree(path: str | Path) -> Iterator[xr.DataTree]:
    """A netCDF file's groups, whose arrays are read when they are used. Every such file is opened through this.

    A file that is missing or damaged is a ValueError. So is one that declares far more data than it can hold, which
    would otherwise be allocated and filled with blanks.

    Example:
        >>> with open_tree("trace.nc") as tree:
        ...     w = tree["posterior"]["w"].values
    """
    import h5py

    file = Path(os.path.expanduser(path))
    if not file.is_file():
        raise ValueError(f"cannot read {path}: there is no such file")
    # This comes first, since xarray reads a file's coordinates as soon as it opens it.
    with _refusing_damage(path), h5py.File(file, "r") as root:
        declared = _declared_bytes(root)
    if declared > ALWAYS_READ + MOST_PACKED * (size := file.stat().st_size):
        raise ValueError(
            f"{path} declares {declared / 2**30:,.1f} GiB of arrays in a file of {size / 1000:,.0f} kB, so it is "
            "damaged or nearly all blank; write it again, without compression"
        )
    with _refusing_damage(path):
        tree = xr.open_datatree(file, engine=ENGINE, phony_dims="access")
    with tree:
        yield tree


def load_tree(path: str | Path) -> xr.DataTree:
    """The whole of a netCDF file in memory, refused as by `open_tree`."""
    with open_tree(path) as tree, _refusing_damage(path):
        return tree.load()


def _declared_bytes(group: "h5py.Group") -> int:
    """The memory that the arrays in a group, and in those within it, would take. Each axis is stored as one too."""
    import h5py

    sizes: list[int] = []

    def measure(name: bytes) -> None:
        if isinstance(item := h5py.h5o.open(group.id, name), h5py.h5d.DatasetID):
            sizes.append(math.prod(item.shape or ()) * max(item.dtype.itemsize, 8))

    h5py.h5o.visit(group.id, measure)
    return sum(sizes)


@contextmanager
def _refusing_damage(path: str | Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise ValueError(f"cannot read {path}: {os.strerror(error.errno or 0)}") from None
    except (OSError, RuntimeError, LookupError, ValueError, TypeError, AttributeError):
        raise ValueError(f"cannot read {path}: it is truncated, damaged or not a netCDF-4 file") from None
