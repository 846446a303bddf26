"""A fit as one netCDF file: ArviZ's groups, and beside them all that rebuilds the `Fit`.

The file holds arrays and JSON. Models are parsed from their text and formulas are checked again, so loading runs none
of it.
"""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any, Final

import xarray as xr

from zoo.inference.fitting import Fit, Settings
from zoo.inference.summary import as_tree
from zoo.models import Draws, Note, Sample, as_method
from zoo.runtime.files import atomic, require_writable
from zoo.runtime.results import plain
from zoo.tables import Data, Encoding, Learnt

VERSION = 1
VERSION_KEY, RECORD_KEY = "zoo_format_version", "zoo_fit"  # attributes of the root group
INTERNAL = "zoo"  # the group for what only prediction needs
ENGINE: Final = "h5netcdf"


def save(fit: Fit, path: str | Path) -> Path:
    """Write the fit, training rows included. An earlier file stays whole unless this succeeds."""
    require_writable(path, fit.data.source)
    tree = as_tree(fit, pointwise=False)
    arrays = {f"draws_{name}": x for name, x in fit.sample.draws.items() if name not in tree["posterior"].data_vars}
    if fit.data.raw is not None:
        arrays["inputs"] = fit.data.raw
    tree[INTERNAL] = xr.Dataset({name: ([f"{name}_{d}" for d in range(x.ndim)], x) for name, x in arrays.items()})
    tree.attrs |= {VERSION_KEY: VERSION, RECORD_KEY: json.dumps(_record(fit))}
    checksums = {
        node.path: {name: {"fletcher32": True} for name, x in node.data_vars.items() if x.ndim and x.size}
        for node in tree.subtree
    }
    content = tree.to_netcdf(engine=ENGINE, encoding=checksums)  # in memory, since HDF5 copes badly with a full disk
    with atomic(path) as draft:
        draft.write_bytes(content)
    return Path(path)


def load(path: str | Path) -> Fit:
    """The fit that `save` wrote. A method of your own must be defined first."""
    tree = _opened(path)
    version = tree.attrs.get(VERSION_KEY)
    if version is None:
        raise ValueError(f"{path} is not a saved fit: it is a netCDF file that something else wrote")
    if str(version) != str(VERSION):
        raise ValueError(f"{path} has format version {version}, newer than this bayes-zoo reads ({VERSION}); upgrade")
    try:
        return _rebuilt(tree, json.loads(tree.attrs[RECORD_KEY]))
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"cannot load {path}: a part is missing or damaged ({error!r:.100})") from None


def is_fit(path: str | Path) -> bool:
    """Whether a netCDF file is a saved fit, and not just any trace."""
    return VERSION_KEY in _opened(path, whole=False).attrs


def _opened(path: str | Path, whole: bool = True) -> Any:
    file = Path(os.path.expanduser(path))
    if not file.is_file():
        raise ValueError(f"{path}: there is no such file")
    try:
        return (xr.load_datatree if whole else xr.load_dataset)(file, engine=ENGINE, phony_dims="access")
    except PermissionError as error:
        raise ValueError(f"cannot read {path}: {os.strerror(error.errno or 0)}") from None
    except (OSError, RuntimeError, LookupError, ValueError, TypeError, AttributeError):
        raise ValueError(f"{path} is truncated, damaged or not a netCDF-4 file") from None


def _record(fit: Fit) -> dict[str, Any]:
    data, sample = fit.data, fit.sample
    return {
        "given": repr(fit.given),
        "resolved": repr(fit.model),
        "settings": dataclasses.asdict(fit.settings),
        "form": fit.form,
        "seconds": fit.seconds,
        "sample": {
            "draws": list(sample.draws),
            "sampler": sample.sampler,
            "independent": bool(sample.independent),
            "notes": [dataclasses.asdict(note) for note in sample.notes],
            "seconds": plain(sample.seconds),
            "settled_model": sample.model is not None,
        },
        "data": {
            "encoding": data.encoding.to_dict(),
            "notes": data.notes,
            "source": data.source,
            "options": plain(data.options),
        },
    }


def _rebuilt(tree: xr.DataTree, record: dict[str, Any]) -> Fit:
    def arrays(group: str) -> Draws:
        return {str(name): x.to_numpy() for name, x in tree[group].data_vars.items()} if group in tree else {}

    internal, reported, table, run = arrays(INTERNAL), arrays("posterior"), record["data"], record["sample"]
    encoding, X, y = Encoding.from_dict(table["encoding"]), arrays("constant_data")["X"], arrays("observed_data")["y"]
    if X.shape != (len(y), len(encoding.features)):
        raise ValueError("its training rows do not match their description")
    learnt = Learnt(encoding, X, y, tree["observed_data"]["row"].to_numpy(), table["notes"], internal.get("inputs"))
    data, resolved = Data.of(learnt, table["source"], table["options"]), as_method(record["resolved"])
    sample = Sample(
        {name: reported[name] if name in reported else internal[f"draws_{name}"] for name in run["draws"]},
        run["sampler"],
        arrays("sample_stats"),
        run["independent"],
        tuple(Note(**note) for note in run["notes"]),
        run["seconds"],
        resolved if run["settled_model"] else None,
    )
    given, settings = as_method(record["given"]), Settings(**record["settings"])
    return Fit(given, data, resolved.condition(X, y), sample, settings, record["form"], record["seconds"])
