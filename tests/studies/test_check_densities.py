"""A log density as the reference: its quadrature against SciPy's CDFs, and `check` on draws that SciPy makes."""

import math

import cloudpickle
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import zoo
from zoo.models import Sample
from zoo.storage.axes import unlabelled
from zoo.studies.check.references import Solution
from zoo.studies.check.standards import standard
from zoo.studies.check.targets import model_axes
from zoo.studies.check.verdict import judge

SIZE = (4, 2500)
CLEAR = 1.5  # right draws cross a limit in 0.4% of runs, and this many times it hardly ever
slow = pytest.mark.slow


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def normal(x, mean, sd):
    return -(((x - mean) / sd) ** 2) / 2 - np.log(sd)


def mixture(*parts):
    return stats.Mixture([stats.Normal(mu=float(mean), sigma=float(sd)) for mean, sd in parts])


def agrees(result):
    found = result.trial.agreement
    return found.excess < CLEAR and found.shortfall < 1 and found.converged and not found.obstacle


def case(name, function, first, *marks):
    return pytest.param(function, first, id=name, marks=marks)


@pytest.mark.parametrize(
    ("function", "first"),
    [
        case("infinite at both bounds", lambda a: -np.log(a) / 2 - np.log(1 - a) / 2, stats.beta(0.5, 0.5)),
        case("scalars only, and raises", lambda a: 2 * math.log(a) - a, stats.gamma(3)),
        case("no mean", lambda a: -np.log1p(a * a), stats.cauchy()),
        case("narrow and far", lambda a: normal(a, 1e6, 1e-3) - 1e4, stats.norm(1e6, 1e-3)),
        case("a far mode", lambda a: np.logaddexp(normal(a, 0, 1), normal(a, 900, 0.01)), mixture((0, 1), (900, 0.01))),
        case("a ridge", lambda a, b: normal(a, 1, 1e-6) + normal(b, (a - 1) * 1e12, 1e4), stats.norm(1, 1e-6)),
        case("tiny", lambda a: normal(a, 3e-6, 1e-7), stats.norm(3e-6, 1e-7), slow),
        case("past the first reach", lambda a: normal(a, 3e15, 1e12), stats.norm(3e15, 1e12), slow),
        case("a spike", lambda a: np.logaddexp(normal(a, 0, 1), normal(a, 0, 1e-4)), mixture((0, 1), (0, 1e-4)), slow),
        case("an edge", stats.pareto(1.5, scale=7).logpdf, stats.pareto(1.5, scale=7), slow),
        case("a triangle", lambda a, b: np.log(a) + 2 * np.log(b) + np.log(1 - a - b), stats.beta(2, 5), slow),
        case("a banana", lambda a, b: normal(a, 1, 1) + normal(b, a * a, 0.1), stats.norm(1, 1), slow),
        case("a funnel", lambda a, b: normal(a, 0, 3) + normal(b, 0, np.exp(a / 2)), stats.norm(0, 3), slow),
        case("no mean in three", lambda a, b, c: -2 * np.log1p(a * a + b * b + c * c), stats.cauchy(), slow),
        case(
            "a far mode in three",
            lambda a, b, c: np.logaddexp(
                normal(a, 0, 1) + normal(b, 0, 1) + normal(c, 0, 1),
                normal(a, 30, 0.3) + normal(b, -20, 0.3) + normal(c, 5, 0.3),
            ),
            mixture((0, 1), (30, 0.3)),
            slow,
        ),
    ],
)
def test_the_quadrature_needs_no_draws_and_is_as_precise_as_it_says(function, first):
    key = tuple("abc"[: function.__code__.co_argcount if function.__name__ == "<lambda>" else 1])
    (claim,) = Solution.of({key: function}, dict.fromkeys(key, ())).claims
    levels = np.linspace(0.01, 0.99, 50)
    points = first.ppf(levels) if hasattr(first, "ppf") else first.icdf(levels)
    errors = np.array([claim.marginals["a"].cdf(point) for point in points]) - levels
    assert claim.integral.worth >= 1e5
    assert np.abs(errors).max() < 5 * 0.5 / np.sqrt(claim.integral.worth)


@pytest.mark.parametrize(
    ("function", "right"),
    [
        (lambda k: k * math.log(3) - math.log(math.factorial(k)), stats.poisson(3)),
        (lambda k: np.log([2, 5, 3])[k], stats.rv_discrete(values=([0, 1, 2], [0.2, 0.5, 0.3]))),
        (lambda k: k * np.log(1e6) - special.gammaln(k + 1), stats.poisson(1e6)),
    ],
    ids=["factorial", "table", "large"],
)
def test_whole_numbers_are_summed(rng, function, right):
    result = zoo.check({"k": right.rvs(size=SIZE, random_state=rng)}, {"k": function}, seed=0)
    assert agrees(result) and "summed" in str(result)
    exact = result.table.set_index("statistic").reference
    assert (exact["mean"], exact["sd"]) == pytest.approx((right.mean(), right.std()), rel=1e-7)


def test_a_mode_that_the_draws_miss_fails_and_is_on_the_page(rng, tmp_path):
    from zoo.reporting.pages.check import plot_agreement

    result = zoo.check({"x": rng.normal(size=SIZE)}, {"x": lambda x: np.logaddexp(-x * x / 2, -((x - 30) ** 2) / 2)})
    assert result.verdict == "fail"
    assert plot_agreement(result).axes[0].get_xlim()[1] > 30
    assert "integrated over (−∞, ∞)" in result.report(tmp_path / "page.html").read_text()


def test_a_mode_that_only_the_draws_find_is_integrated_after_all(rng):
    def needle(x):
        return np.log(np.exp(normal(x, 0, 1)) + np.exp(normal(x, 777.7, 1e-7)))

    refer, labels = standard({"x": needle}, {"x": ()})
    assert refer(rng).draws["x"].max() < 10
    x = np.where(rng.random(SIZE) < 0.5, rng.normal(size=SIZE), rng.normal(777.7, 1e-7, SIZE))
    trial = judge(Sample({"x": x}, "given"), refer(rng), labels)
    assert trial.agreement.excess < CLEAR and trial.reference.marginals["x"].cdf(10.0) == pytest.approx(0.5, abs=0.003)


def test_draws_that_are_stuck_in_a_mode_with_no_mass_fail(rng):
    def decoy(x):
        return np.logaddexp(normal(x, 0, 1), normal(x, 1e6, 1e-7) - 28)

    assert zoo.check({"x": rng.normal(1e6, 1e-7, SIZE)}, {"x": decoy}).verdict == "fail"


def test_an_integral_that_is_too_rough_convicts_nobody(rng):
    result = zoo.check({"p": rng.beta(2, 2, SIZE)}, {"p": lambda p: -0.9 * np.log(p * (1 - p))})
    assert result.verdict == "inconclusive" and "too near a bound" in str(result)


@slow
def test_a_joint_density_claims_the_dependence(rng):
    a = rng.normal(size=SIZE)
    b = rng.normal(0.5 * a)
    # The arguments have the key's names, and so are matched by them.
    joint = {("a", "b"): lambda b, a: normal(a, 0, 1) + normal(b, 0.5 * a, 1)}
    assert agrees(zoo.check({"a": a, "b": b}, joint, seed=0))
    apart = zoo.check({"a": a, "b": rng.permuted(b, axis=1)}, joint, seed=0)
    assert apart.verdict == "fail" and apart.summary()[0].startswith("The correlation of a, b")


@slow
def test_a_whole_number_beside_a_real_one(rng):
    k = rng.binomial(1, 0.3, SIZE)
    formula = {("k", "x"): lambda k, x: np.log([0.7, 0.3])[k] + normal(x, 8 * k, 1)}
    result = zoo.check({"k": k, "x": rng.normal(8 * k)}, formula, seed=0)
    assert agrees(result) and "over {0, …, 1} × (−∞, ∞)" in str(result)


@pytest.mark.parametrize(
    "function",
    [
        lambda w: normal(w[0], 0, 1) + normal(w[1], 5, 2),
        pytest.param(stats.multivariate_normal([0, 5], [1, 4]).logpdf, marks=slow),
        pytest.param(lambda w: normal(w, np.array([0, 5]), np.array([1, 2])).sum(), marks=slow),
        pytest.param(lambda w: normal(w[:, 0], 0, 1) + normal(w[:, 1], 5, 2), marks=slow),
    ],
    ids=["columns", "rows", "one at a time", "arrays only"],
)
def test_a_vector_is_passed_however_the_function_takes_it(rng, function):
    assert agrees(zoo.check({"w": rng.normal([0, 5], [1, 2], (*SIZE, 2))}, {"w": function}, seed=0))


def test_data_that_broadcast_against_a_batch_do_not_pass_for_vectorising(rng):
    y = rng.normal(size=61)
    draws = {"mu": rng.normal(y.sum() / 62, 62**-0.5, SIZE)}
    assert agrees(zoo.check(draws, {"mu": lambda mu: normal(y, mu, 1).sum() + normal(mu, 0, 1)}, seed=0))


@pytest.fixture(scope="module")
def model():
    with pm.Model(coords={"side": ["left", "right"]}) as bounded:
        pm.HalfNormal("h", default_transform=None)
        pm.Uniform("u", 2, [3, 5], dims="side")
        pm.Dirichlet("shares", [2, 0.5, 4])
        pm.Normal("sorted", shape=2, transform=pm.distributions.transforms.ordered, initval=[0, 1])
        pm.Bernoulli("z", 0.3)
        pm.BetaBinomial("n", 1, 1, 7)
        pm.DiscreteUniform("die", 1, 6)
        pm.Categorical("c", [0.2, 0.8])
        pm.NegativeBinomial("count", 2, 2)
        pm.ZeroSumNormal("contrast", shape=3)
    return bounded


@pytest.mark.parametrize(
    ("name", "function", "mean"),
    [
        ("h", lambda h: -h * h / 2, math.sqrt(2 / math.pi)),
        ("u[right]", lambda u: 0, 3.5),
        ("shares", lambda p: np.log(p) @ [1, -0.5, 3], np.array([2, 0.5, 4]) / 6.5),
        ("sorted", lambda x: -(x[0] ** 2 + x[1] ** 2) / 2, np.array([-1, 1]) / math.sqrt(math.pi)),
        ("z", lambda z: z * math.log(0.3 / 0.7), 0.3),
        ("n", lambda n: 0, 3.5),
        ("die", lambda k: 0, 3.5),
        ("c", lambda k: 0, 0.5),
        ("count", lambda k: k * math.log(0.5), 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_models_support_bounds_the_integral(model, name, function, mean):
    (claim,) = Solution.of({name: function}, model_axes(model), model).claims
    marginal = claim.marginals[name]
    assert np.all(np.abs(marginal.mean() - mean) < 1e-9 + 5 * marginal.std() / np.sqrt(claim.integral.worth))


def test_a_standard_travels_to_a_worker_without_integrating_again(rng):
    calls = []

    def counted(x):
        calls.append(np.size(x))
        return -x * x / 2

    refer, labels = standard({"x": counted}, {"x": ()})
    calls.clear()
    sample = Sample({"x": rng.normal(0.2, 1, SIZE)}, "given")
    assert judge(sample, refer(rng), labels).verdict == "fail"
    assert sum(calls) < sample.draws["x"].size
    assert judge(sample, cloudpickle.loads(cloudpickle.dumps(refer))(rng), labels).verdict == "fail"


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ({"a": lambda a: -a}, "does not normalise"),
        ({"a": lambda a: -np.log(a) + 3 * np.log(1 - a)}, r"does not normalise over \(0, 1\)"),
        ({("a", "b"): lambda a, b: -((a - b) ** 2)}, "does not normalise"),
        ({"a": stats.norm().pdf}, "the log of a density"),
        ({"a": lambda a: np.nan}, "not finite at any point"),
        ({"a": lambda a, b: 0}, "raises TypeError"),
        ({"w": lambda w: -w * w}, "one number for each point"),
        ({("a", "w"): lambda a, w: 0}, "at most 3 dimensions, and that of a, w has 4"),
    ],
)
def test_a_bad_log_density_is_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        standard(formula, {"a": (), "b": (), "w": unlabelled([3])})


def test_elements_that_sum_to_zero_are_refused(model):
    with pytest.raises(ValueError, match="tied together"):
        standard({"contrast": lambda x: -x @ x / 2}, model_axes(model), model)
