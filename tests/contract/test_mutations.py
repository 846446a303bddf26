"""Plant a bug in an engine. If it moves a fitted mean by 0.3 sd or an sd by 30%, `validate` must not pass.

A bug multiplies one number, or one array, that a function returns. The quick test plants a few in each engine. The slow
one finds every function of an engine that the default fit calls, and plants one in each thing that it returns.
"""

import contextlib
import dataclasses
import functools
import inspect
import resource
import signal
import sys

import numpy as np
import psutil
import pytest

import zoo
from zoo.models import GP, SE, BayesianLinear, FullBayes, Horseshoe, Lasso, Matern32, NeuralNet, Polynomial, Ridge

PREFIX = "zoo.models.engines."


@functools.cache
def table(rows, inputs=1):
    rng = np.random.default_rng(0)
    X = 2 + rng.random((rows, inputs))
    return zoo.Data(X, 3 + np.sin(6 * X[:, 0]) + X[:, -1] + 0.3 * rng.normal(size=rows))


def grouped(formula):
    data, rng = table(120), np.random.default_rng(0)
    g = rng.integers(8, size=120)
    y = data.y - 5 + rng.normal(size=8)[g] / 2
    return zoo.Data({"x": data.X[:, 0], "g": g, "y": y, "count": rng.poisson(np.exp(y + 1))}, formula=formula)


CASES = {
    "glm": ("glm", table(30, 3)),
    "mixed glm": ("glm", grouped("y ~ s(x, k=6) + (x | g)")),
    "counts": ("GLM('poisson')", grouped("count ~ x")),
    "mixed counts": ("GLM('poisson')", grouped("count ~ x + (1 | g)")),
    "ols": ("LeastSquares(Polynomial(3))", table(30)),
    "ridge": (Ridge(basis=Polynomial(5)), table(30)),
    "raw ridge": (Ridge(0.5, Polynomial(2)), table(30)),
    "bayes-linear": (BayesianLinear(basis=Polynomial(5)), table(30)),
    "full-bayes": (FullBayes(basis=Polynomial(3)), table(30)),
    "lasso": (Lasso(), table(30, 3)),
    "horseshoe": (Horseshoe(), table(30, 3)),
    "robust": ("robust", table(30, 3)),
    "kernel-ridge": ("kernel-ridge", table(30)),
    "fixed gp": (GP(SE(0.3, 1), 0.3), table(30)),
    "gp": (GP(SE()), table(30)),
    "state-space": (GP(Matern32(), solver="state-space"), table(30)),
    "low-rank": (GP(SE(), solver="low-rank"), table(320)),
    "smoother": ("nadaraya-watson", table(40, 2)),
    "binned smoother": ("nadaraya-watson", table(410)),
    "net": (NeuralNet(3), table(30)),
}


def numbers_in(value, path=()):
    """The path to each float or float array in a result."""
    if isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size):
        yield path
    elif isinstance(value, tuple | dict) and len(path) < 2:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from numbers_in(item, (*path, key))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type | zoo.models.Spec) and len(path) < 2:
        for field in dataclasses.fields(value):
            yield from numbers_in(getattr(value, field.name), (*path, field.name))


def scaled(value, path, factor):
    if path not in numbers_in(value):
        return value
    if not path:
        return value * factor
    key, rest = path[0], path[1:]
    if isinstance(value, dict):
        return value | {key: scaled(value[key], rest, factor)}
    if isinstance(value, tuple):
        items = [scaled(item, rest, factor) if k == key else item for k, item in enumerate(value)]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    return dataclasses.replace(value, **{key: scaled(getattr(value, key), rest, factor)})


def engine_functions():
    """Each function, method and property of the engines, by name, with the module or class that holds it."""
    import zoo.models.engines.gp.solvers.kalman
    import zoo.models.engines.net.hmc  # noqa: F401

    found = {}
    for name, module in list(sys.modules.items()):
        own = (
            [(key, x) for key, x in vars(module).items() if getattr(x, "__module__", None) == name]
            if name.startswith(PREFIX)
            else []
        )
        for key, member in own:
            where = name.removeprefix(PREFIX)
            if inspect.isclass(member):
                for inner, x in vars(member).items():
                    if not inner.startswith("__") and isinstance(
                        x, (type(scaled), property, functools.cached_property, classmethod)
                    ):
                        found[f"{where}.{key}.{inner}"] = member, inner
            elif inspect.isfunction(member) or key in ("leapfrog", "forward", "smooth", "between"):
                found[f"{where}.{key}"] = module, key
    return found


def wrap(patch, name, after):
    """Pass each result of the named function through `after`, wherever it was imported to."""
    owner, key = engine_functions()[name]
    original = vars(owner)[key]
    function = (
        getattr(original, "fget", None) or getattr(original, "func", None) or getattr(original, "__func__", original)
    )

    def wrapped(*arguments, **keywords):
        return after(function(*arguments, **keywords))

    if isinstance(original, property | functools.cached_property | classmethod):
        wrapped = type(original)(wrapped)
        getattr(wrapped, "__set_name__", lambda *_: None)(owner, key)
    holders = [owner] if inspect.isclass(owner) else [m for n, m in list(sys.modules.items()) if n.startswith(PREFIX)]
    for holder in holders:
        if vars(holder).get(key) is original:
            patch.setattr(holder, key, wrapped)


def fitted(case):
    """The mean and sd of each parameter, and of the function and the target at some rows."""
    model, data = CASES[case]
    fit = zoo.fit(model, data, seed=1)
    table, predicted = fit.summary(), fit.predict(data.inputs(slice(None, None, len(data) // 6)))
    steady = (table["sd"] < 0.5 * table["mean"].abs()) | (table["lower"] < 0)  # the moments of a long tail are noise
    mean = np.concatenate([table["mean"], predicted["mean"], predicted["mean"]])
    sd = np.concatenate([table["sd"], predicted["f_sd"], predicted["sd"]])
    return mean, sd, np.append(steady, np.ones(2 * len(predicted), bool))


healthy = functools.cache(fitted)


def movement(case):
    """As a multiple of what must be caught."""
    mean, sd, steady = healthy(case)
    new_mean, new_sd, _ = fitted(case)
    with np.errstate(all="ignore"):
        moves = np.maximum(np.abs(new_mean - mean) / sd, np.abs(new_sd / sd - 1))
    return np.nan_to_num(moves[steady], nan=np.inf).max() / 0.3


@contextlib.contextmanager
def giving_up_after(seconds):
    """A bug can make a loop endless, or a grid grow until memory runs out."""

    def stop(*_):
        raise TimeoutError

    earlier = signal.signal(signal.SIGALRM, stop)
    signal.alarm(seconds)
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2 * 2**30, limits[1]))
    try:
        yield
    finally:
        signal.alarm(0)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        signal.signal(signal.SIGALRM, earlier)


BUGS = [
    ("counts", "glm.regression.Regression.log_posterior", (), 3),
    ("mixed counts", "glm.regression.Regression.level_log_prior", (), 0.3),
    ("raw ridge", "linear.design.Design.prior_axes", (), 1.5),
    ("ridge", "linear.tuning.best_penalty", (), 100),
    ("ols", "linear.student.StudentPosterior.variance", (), 2),
    ("full-bayes", "linear.spectrum.Conditional.moments", (1,), 2),
    ("lasso", "linear.gibbs.lattice_step", (), 1.1),
    ("kernel-ridge", "gp.dual.DualPosterior.misfit", (), 1.5),
    ("gp", "gp.solvers.packed.solve", (), 1.2),
    ("smoother", "smoother.neighbours.Neighbours.moments", (), 1.1),
    ("smoother", "smoother.predictive.Parzen.of", ("loc",), 1.1),
    ("smoother", "smoother.posterior.ParzenPosterior._draw", ("bandwidth",), 1.4),
    ("horseshoe", "linear.gibbs.GibbsPosterior.weights", (1,), 2),
    ("net", "net.hmc.rescaled", (), 1.05),
]
DEAR = ("mixed counts", "horseshoe", "net", "full-bayes", "kernel-ridge")  # to compile


@pytest.mark.parametrize(
    ("case", "name", "path", "factor"),
    [pytest.param(*bug, id=bug[1], marks=[pytest.mark.slow] * (bug[0] in DEAR)) for bug in BUGS],
)
def test_a_planted_bug_fails_the_engine_leg(case, name, path, factor, monkeypatch, engine_leg):
    healthy(case)
    wrap(monkeypatch, name, lambda result: scaled(result, path, factor))
    assert movement(case) > 1
    assert engine_leg(*CASES[case]) == "fail"


def bugs_for(case):
    """Each number that an engine function returns in the default fit."""
    seen = {}

    def note(name, result):
        if name not in seen:
            seen[name] = list(numbers_in(result))
        return result

    with pytest.MonkeyPatch.context() as patch:
        for name in engine_functions():
            wrap(patch, name, functools.partial(note, name))
        fitted(case)
    return [(name, path) for name, paths in seen.items() for path in paths]


@pytest.mark.slow
@pytest.mark.mutations
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES)
def test_no_bug_that_moves_the_fit_passes(case):
    assert zoo.validate(*CASES[case], seed=1).verdict == "pass"
    healthy(case)
    bugs, moved, missed = bugs_for(case), 0, []
    for name, path in bugs:
        with pytest.MonkeyPatch.context() as patch:
            wrap(patch, name, functools.partial(scaled, path=path, factor=1.4))
            # A bug that raises or hangs leaves no fit to be misled by, and no pass.
            with contextlib.suppress(Exception), giving_up_after(60):
                if movement(case) > 1:
                    moved += 1
                    if zoo.validate(*CASES[case], seed=1, draws=8, chains=1, budget=8).legs["engine"].verdict == "pass":
                        missed.append((name, path, movement(case)))
    print(f"{case}: {len(bugs)} planted, {moved} moved the fit, {len(missed)} of those passed: {missed}")
    assert moved >= 3 and not missed
