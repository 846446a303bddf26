"""The ways in that take a fit, a trace or a file alike."""

from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from zoo.inference.fitting import Fit, load
from zoo.runtime.files import require_writable
from zoo.runtime.results import Result

from .figures.checks import Checks
from .figures.discrete import draw_reliability, draw_rootogram
from .figures.held_out import draw_calibration, draw_pareto_k
from .figures.replicates import draw_replicates
from .figures.sensitivity import draw_sensitivity
from .figures.view import View
from .style import Ax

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
    from .pages import trace_observed

    names = trace_observed.observed_names(source)
    if not names or (name is not None and name not in names):
        raise ValueError(f"the trace has no observed variable{f' {name}' if name else ''}")
    return trace_observed.checks(source, name or names[0])


def plot_predictive(source: "Fit | xr.DataTree", name: str | None = None, *, ax: Ax = None) -> Figure:
    """The data among data sets simulated from the prior and from the posterior.

    Args:
        source: A fit or a trace.
        name: One of a trace's observed variables. By default, the first.
        ax: Axes to draw on: one for the prior and one for the posterior, or just one if the trace lacks either.
    """
    return draw_replicates(_checks(source, name), ax)


def plot_calibration(source: "Fit | xr.DataTree", name: str | None = None, *, ax: Ax = None) -> Figure:
    """LOO-PIT, and the coverage of central intervals at every level.

    Args:
        source: A fit or a trace.
        name: One of a trace's observed variables. By default, the first.
        ax: Two Axes to draw on.
    """
    return draw_calibration(_checks(source, name), ax)


def plot_reliability(source: "Fit | xr.DataTree", name: str | None = None, *, ax: Ax = None) -> Figure:
    """How often an outcome happens, against the probability that it was given.

    For yes or no, that is predicted from the other rows. For categories, or for a trace with no log-likelihood, it is
    the posterior's, which saw the row.

    Args:
        source: A fit or a trace.
        name: One of a trace's observed variables. By default, the first.
        ax: Axes to draw on: one for yes or no, or one for each of the six commonest categories.
    """
    checks = _checks(source, name)
    chances = checks.fitted_chances if checks.chances is None else {1: checks.chances}
    if not chances or checks.y is None:
        raise ValueError("a reliability diagram needs predictions of a yes/no target, or of categories")
    return draw_reliability(checks.target, checks.y, chances, ax)


def plot_rootogram(source: "Fit | xr.DataTree", name: str | None = None, *, ax: Ax = None) -> Figure:
    """How many rows have each count, in the data and in data sets simulated from the posterior.

    Args:
        source: A fit or a trace.
        name: One of a trace's observed variables. By default, the first.
        ax: Axes to draw on.
    """
    checks = _checks(source, name)
    if not checks.discrete or checks.binary or checks.y is None or isinstance(checks.posterior, str):
        raise ValueError("a rootogram needs counts, both observed and simulated from the posterior")
    return draw_rootogram(checks.target, checks.y, checks.posterior, ax)


def plot_pareto_k(source: "Fit | xr.DataTree", name: str | None = None, *, ax: Ax = None) -> Figure:
    """Each row's Pareto k̂, with the most influential rows named.

    Args:
        source: A fit or a trace.
        name: One of a trace's observed variables. By default, the first.
        ax: Axes to draw on.
    """
    return draw_pareto_k(_checks(source, name), ax)


def plot_sensitivity(source: "Fit | xr.DataTree", *, ax: Ax = None) -> Figure:
    """The two parameters that lean most on the prior, as the top-level prior or the likelihood is raised to a power.

    Args:
        source: A fit or a trace.
        ax: Axes to draw on, two for each parameter: for its mean, and for its sd.
    """
    if isinstance(source, Fit):
        return draw_sensitivity(View(source).sensitivity, ax)
    from .pages import trace

    return draw_sensitivity(trace.sensitivity(source, trace.parameters(source)), ax)
