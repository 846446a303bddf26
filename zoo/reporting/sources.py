"""The ways in that take a fit, a trace or a file alike."""

from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from zoo.inference.fitting import Fit, load
from zoo.runtime.files import require_writable
from zoo.runtime.results import Result

from .figures.discrete import draw_reliability, draw_rootogram
from .figures.predictive import Checks, draw_calibration, draw_pareto_k, draw_replicates
from .figures.run import as_run
from .figures.sensitivity import draw_sensitivity
from .figures.view import View, as_view

if TYPE_CHECKING:
    import xarray as xr


def report(source: "Result | xr.DataTree | str | Path", path: str | Path) -> Path:
    """Write one self-contained HTML page, and return its path.

    Args:
        source: A fit, the result of a study, any PyMC trace, or a netCDF file of a fit or a trace.
        path: Where the page goes. An earlier file there stays whole unless this succeeds.

    Example:
        >>> zoo.report(pm.sample(model=model), "trace.html")
    """
    file = source if isinstance(source, str | Path) else None
    require_writable(path, file)
    if isinstance(source, Result):
        return source.report(path)
    import xarray as xr

    from zoo.storage.saving import VERSION_KEY
    from zoo.storage.traces import open_tree

    from .pages import trace

    if isinstance(source, xr.DataTree):
        return trace.page(source).write(path)
    if file is None:
        raise ValueError(f"cannot report on a {type(source).__name__}: give a result, a DataTree or a netCDF file")
    with open_tree(file) as tree:
        if VERSION_KEY not in tree.attrs:  # any trace, and no saved fit
            return trace.page(tree, str(file)).write(path)
    return report(load(file), path)


def _checks(source: "Fit | xr.DataTree", name: str | None) -> Checks:
    if isinstance(source, Fit):
        return View(source).checks
    from .pages import trace

    names = trace.observed_names(source)
    if not names or (name is not None and name not in names):
        raise ValueError(f"the trace has no observed variable{f' {name}' if name else ''}")
    return trace.checks(source, name or names[0])


def plot_predictive(source: "Fit | xr.DataTree", name: str | None = None) -> Figure:
    """The data among those simulated from the prior and the posterior. `name` picks a trace's variable."""
    return draw_replicates(_checks(source, name))


def plot_calibration(source: "Fit | xr.DataTree", name: str | None = None) -> Figure:
    """LOO-PIT, and the coverage of central intervals at every level."""
    return draw_calibration(_checks(source, name))


def plot_reliability(fit: Fit) -> Figure:
    """How often the outcome is yes, against its probability as predicted from the other rows."""
    checks = as_view(fit).checks
    if checks.chances is None or checks.y is None:
        raise ValueError("a reliability diagram needs leave-one-out predictions of a yes/no target")
    return draw_reliability(checks.target, checks.y, checks.chances)


def plot_rootogram(source: "Fit | xr.DataTree", name: str | None = None) -> Figure:
    """How many rows have each count, in the data and in data sets simulated from the posterior."""
    checks = _checks(source, name)
    if not checks.discrete or checks.binary or checks.y is None or isinstance(checks.posterior, str):
        raise ValueError("a rootogram needs counts, both observed and simulated from the posterior")
    return draw_rootogram(checks.target, checks.y, checks.posterior)


def plot_pareto_k(source: "Fit | xr.DataTree", name: str | None = None) -> Figure:
    """Each row's Pareto k̂, with the most influential rows named."""
    return draw_pareto_k(_checks(source, name))


def plot_sensitivity(source: "Fit | xr.DataTree") -> Figure:
    """Each parameter's sensitivity to power-scaling the top-level prior and the likelihood."""
    if isinstance(source, Fit):
        return draw_sensitivity(View(source).sensitivity)
    from .pages import trace

    return draw_sensitivity(trace.sensitivity(source, as_run(source)))
