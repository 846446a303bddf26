"""A fit as one netCDF file: ArviZ's groups, and beside them all that rebuilds the `Fit`.

The file holds arrays and JSON. Models are parsed from their text and formulas are checked again, so loading runs none
of it.
"""

import dataclasses
import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.models import Draws, Method, Note, Sample, as_method
from zoo.runtime.files import atomic, require_writable
from zoo.runtime.results import plain
from zoo.tables import Data, Encoding, Learnt

from .migrations import as_gaussian, from_version_1, with_exact_solver

if TYPE_CHECKING:
    import xarray as xr

VERSION = 2
VERSION_KEY, RECORD_KEY, CHECKSUM_KEY = "zoo_format_version", "zoo_fit", "zoo_fit_sha256"  # of the root group
EFFORT = ("gradients", "densities", "converged")  # of a sample; earlier files lack them
INTERNAL = "zoo"  # the group for what only prediction needs


@dataclass(frozen=True, eq=False)
class Saved:
    """All that rebuilds a `Fit`."""

    given: Method
    resolved: Method
    data: Data
    sample: Sample
    settings: dict[str, Any]
    form: str
    seconds: float


def save(fit: Saved, tree: "xr.DataTree", path: str | Path) -> Path:
    """Write the fit beside ArviZ's groups in `tree`. An earlier file stays whole unless this succeeds."""
    import xarray as xr

    from .traces import ENGINE

    require_writable(path, fit.data.source)
    arrays = {f"draws_{name}": x for name, x in fit.sample.draws.items() if name not in tree["posterior"].data_vars}
    if fit.data.raw is not None:
        arrays["inputs"] = fit.data.raw
    tree[INTERNAL] = xr.Dataset({name: ([f"{name}_{d}" for d in range(x.ndim)], x) for name, x in arrays.items()})
    record = json.dumps(_record(fit))
    tree.attrs |= {VERSION_KEY: VERSION, RECORD_KEY: record, CHECKSUM_KEY: _checksum(record)}
    checksums = {
        node.path: {name: {"fletcher32": True} for name, x in node.data_vars.items() if x.ndim and x.size}
        for node in tree.subtree
    }
    # In memory, since HDF5 copes badly with a full disk; and as bytes, since a view left in a traceback crashes Python.
    content = bytes(tree.to_netcdf(engine=ENGINE, encoding=checksums))
    with atomic(path) as draft:
        draft.write_bytes(content)
    return Path(path)


@contextmanager
def loading(path: str | Path) -> Iterator[Saved]:
    """Yields what `save` wrote. Whatever goes wrong in rebuilding the fit from it is put down to the file."""
    from .traces import load_tree

    tree = load_tree(path)
    version = tree.attrs.get(VERSION_KEY)
    if version is None:
        raise ValueError(f"{path} is not a saved fit: it is a netCDF file that something else wrote")
    if str(version) not in ("1", "2"):
        raise ValueError(f"{path} has format version {version}, newer than this bayes-zoo reads ({VERSION}); upgrade")
    try:
        record = tree.attrs[RECORD_KEY]
        if (version != 1 or CHECKSUM_KEY in tree.attrs) and tree.attrs[CHECKSUM_KEY] != _checksum(record):
            raise ValueError("it is damaged, since its description does not match its checksum")
        yield _rebuilt(tree, json.loads(record), int(version))
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"cannot load {path}: a part is missing or damaged ({error!r:.100})") from None


def _checksum(record: str) -> str:
    return hashlib.sha256(record.encode(errors="replace")).hexdigest()


def _record(fit: Saved) -> dict[str, Any]:
    data, sample = fit.data, fit.sample
    return {
        "given": repr(fit.given),
        "resolved": repr(fit.resolved),
        "settings": fit.settings,
        "form": fit.form,
        "seconds": fit.seconds,
        "sample": {
            "draws": list(sample.draws),
            "sampler": sample.sampler,
            "independent": bool(sample.independent),
            "notes": [dataclasses.asdict(note) for note in sample.notes],
            "seconds": plain(sample.seconds),
            "effort": {name: getattr(sample, name) for name in EFFORT if not math.isnan(getattr(sample, name))},
        },
        "data": {
            "encoding": data.encoding.to_dict(),
            "notes": data.notes,
            "source": data.source,
            "options": plain(data.options),
        },
    }


def _rebuilt(tree: "xr.DataTree", record: dict[str, Any], version: int) -> Saved:
    def arrays(group: str) -> Draws:
        return {str(name): x.to_numpy() for name, x in tree[group].data_vars.items()} if group in tree else {}

    internal, reported, table, run = arrays(INTERNAL), arrays("posterior"), record["data"], record["sample"]
    encoding, constant = Encoding.from_dict(table["encoding"]), arrays("constant_data")
    X, y = constant["X"], arrays("observed_data")["y"].astype(float)
    if X.shape != (len(y), len(encoding.features)):
        raise ValueError("its training rows do not match their description")
    rows, extras = tree["observed_data"]["row"].to_numpy(), {name: constant[name] for name, _ in encoding.extras}
    learnt = Learnt(encoding, X, y, rows, table["notes"], internal.get("inputs"), extras)
    given, resolved = as_method(record["given"]), as_method(record["resolved"])
    if version == 1:
        given, resolved = as_gaussian(given), with_exact_solver(as_gaussian(resolved), X)
    data = Data.of(learnt, table["source"], table["options"])
    draws = {name: reported[name] if name in reported else internal[f"draws_{name}"] for name in run["draws"]}
    sample = Sample(
        from_version_1(resolved, draws) if version == 1 else draws,
        run["sampler"],
        arrays("sample_stats"),
        run["independent"],
        tuple(Note(**note) for note in run["notes"]),
        run["seconds"],
        **run.get("effort", {}),
    )
    return Saved(given, resolved, data, sample, record["settings"], record["form"], record["seconds"])
