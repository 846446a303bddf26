"""What a formula can name, and the kinds of distribution that it can give."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import zoo
from zoo.models import Sample
from zoo.studies.check.standards import standard
from zoo.studies.check.targets import model_axes
from zoo.studies.check.verdict import judge

SIZE = (4, 2500)
CLEAR = 1.5  # right draws cross a limit in 0.4% of runs, and this many times it hardly ever
EYE = np.eye(2)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def agrees(result):
    found = result.trial.agreement
    return found.excess < CLEAR and found.converged and not found.obstacle


@pytest.fixture
def labelled(rng):
    """Each element's mean is its place."""
    arrays = {
        "w": (("chain", "draw", "term"), rng.normal([0, 1, 2], 1, (*SIZE, 3))),
        "M": (("chain", "draw", "row", "column"), rng.normal([[0, 1], [2, 3]], 1, (*SIZE, 2, 2))),
        "s": (("chain", "draw"), rng.normal(size=SIZE)),
    }
    return xr.Dataset(arrays, {"term": ["x1", "Sex[Male]", "St. Paul's"], "row": ["a", "b"]})


@pytest.mark.parametrize(
    ("key", "mean"), [("w[x1]", 0), ("w[Sex[Male]]", 1), ("w[St. Paul's]", 2), ("M[b, 0]", 2), ("M['a',1]", 1)]
)
def test_an_element_goes_by_its_label(labelled, key, mean):
    result = zoo.check(labelled, {key: stats.norm(mean)}, seed=0)
    assert agrees(result) and result.scope.startswith(f"only {key[0]}[") and result.table.quantity.nunique() == 1
    assert zoo.check(labelled, {key: stats.norm(mean + 0.2)}, seed=0).verdict == "fail"


def test_forms_mix_in_one_formula(labelled, tmp_path):
    formula = {
        ("w[x1]", "M[b, 1]"): stats.multivariate_normal([0, 3]),
        ("s", "M[a, 0]"): [lambda s: -s * s / 2, pm.Normal.dist()],
        "w[Sex[Male]]": stats.Normal(mu=1),
    }
    result = zoo.check(labelled, formula, seed=0)
    assert agrees(result)
    assert set(result.table.query("statistic == 'correlation'").quantity) == {"w[x1], M[b, 1]", "s, M[a, 0]"}
    assert "w[Sex[Male]]" in result.report(tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ({"w[x11]": stats.norm()}, r"did you mean w\[x1\]\?"),
        ({"w[0]": stats.norm()}, r"no element w\[0\]; there are w\[x1\]"),
        ({"M[0, 0]": stats.norm()}, "no element"),
        ({"s[0]": stats.norm()}, "s is a scalar"),
        ({"w": stats.norm(), "w[x1]": stats.norm()}, "two distributions"),
        ({"w": [stats.norm()]}, "a list of 1, where 3"),
        ({"s": stats.Normal}, "not the class"),
        ({"s": stats.Normal(sigma=-1)}, "cannot draw"),
        ({"s": stats.gaussian_kde([0, 1, 2])}, "cannot draw"),
        ({"s": pm.Flat.dist()}, "cannot draw"),
        ({"w": pm.MvNormal.dist([0, 0], EYE)}, r"shape \(3,\)"),
        ({"w": stats.dirichlet_multinomial([1, 1, 1], 5)}, "dirichlet_multinomial has no rvs"),
        ({"M": stats.unitary_group(2)}, "not real numbers"),
        ({"M": stats.random_correlation([0.5, 1.5])}, "cannot draw"),
        (None, "nothing to check against"),
    ],
)
def test_a_bad_formula_is_refused_by_name(labelled, formula, message):
    with pytest.raises(ValueError, match=message):
        zoo.check(labelled, formula)


@pytest.mark.parametrize(
    ("given", "same"),
    [
        (stats.Normal(mu=[1, 2], sigma=3), stats.multivariate_normal([1, 2], 9)),
        (2 * stats.make_distribution(stats.gamma)(a=3) + 1, stats.gamma(3, 1, 2)),
        (stats.truncate(stats.Normal(), 0, 2), stats.truncnorm(0, 2)),
        (stats.Mixture([stats.Uniform(a=0, b=1), stats.Uniform(a=1, b=4)], weights=[0.25, 0.75]), stats.uniform(0, 4)),
        (stats.Binomial(n=9, p=0.3), stats.binom(9, 0.3)),
        (stats.exp(stats.make_distribution(stats.expon)()), stats.pareto(1)),
        (pm.Beta.dist(3, 4), stats.beta(3, 4)),
        (pm.Normal.dist(), stats.multivariate_normal([0, 0])),
        (pm.Poisson.dist(4), stats.poisson(4)),
        (pm.Dirichlet.dist([2, 3, 4]), stats.dirichlet([2, 3, 4])),
        (pm.Mixture.dist([0.25, 0.75], pm.Uniform.dist([0, 1], [1, 4])), stats.uniform(0, 4)),
        pytest.param(pm.Normal.dist(pm.Normal.dist(0, 3), 4), stats.norm(0, 5), marks=pytest.mark.slow),
        pytest.param(pm.math.exp(pm.Normal.dist(0, 0.3)), stats.lognorm(0.3), marks=pytest.mark.slow),
    ],
    ids=lambda value: type(value).__name__,
)
def test_newer_and_pymc_distributions_match_their_older_twins(rng, given, same):
    x = same.rvs(size=SIZE, random_state=rng)
    assert agrees(zoo.check({"x": x}, {"x": given}, seed=0))
    assert zoo.check({"x": x * 1.25}, {"x": given}, seed=0).verdict == "fail"


def test_normal_inverse_gamma_is_the_joint_of_two_variables(rng):
    s2 = 2 / rng.gamma(9, size=SIZE)
    draws, right = {"mu": rng.normal(1, np.sqrt(s2 / 4)), "s2": s2}, stats.normal_inverse_gamma(1, 4, 9, 2)
    assert agrees(zoo.check(draws, {("mu", "s2"): right}, seed=0))
    assert zoo.check(draws | {"s2": rng.permuted(s2, axis=1)}, {("mu", "s2"): right}, seed=0).verdict == "fail"


@pytest.mark.parametrize(
    "family",
    [
        stats.invwishart(9, EYE),
        stats.matrix_normal(np.zeros((2, 3))),
        stats.multinomial(9, [0.2, 0.3, 0.5]),
        stats.multivariate_hypergeom([5, 9, 7], 6),
        stats.ortho_group(2),
        stats.special_ortho_group(3),
        stats.random_table([5, 9], [7, 7]),
        stats.uniform_direction(3),
        stats.vonmises_fisher([0, 1], 2),
    ],
    ids=lambda family: type(family).__name__,
)
def test_scipys_other_multivariate_families(rng, family):
    x = family.rvs(size=4000, random_state=rng)
    assert agrees(zoo.check({"x": x.reshape(4, 1000, *x.shape[1:])}, {"x": family}, seed=0))


@pytest.mark.parametrize(
    ("drawn", "claimed", "start"),
    [
        (stats.bernoulli(0.3), stats.bernoulli(0.5), "The probability that z is 1, which is its mean, is 0."),
        (stats.bernoulli(0.9), stats.bernoulli(0.5), "The probability that z is 1, which is its mean, is 0."),
        (stats.bernoulli(0.05), pm.Bernoulli.dist(0.01), "The probability that z is 1, which is its mean, is 0.0"),
        (stats.poisson(6), stats.poisson(3), "The mean of z is 1."),
        (stats.poisson(0.06), stats.poisson(0.02), "The probability that z is at most 0 is 0.0"),
    ],
)
def test_an_error_in_whole_numbers_leads_with_a_probability_or_a_mean(rng, drawn, claimed, start):
    result = zoo.check({"z": drawn.rvs(SIZE, random_state=rng)}, {"z": claimed}, seed=0)
    assert result.verdict == "fail" and result.summary()[0].startswith(start)


@pytest.fixture(scope="module")
def coins():
    """The prior is data, which PyMC's own predictive would take as a reason to redraw p from it."""
    with pm.Model(coords={"coin": ["old", "new"]}) as model:
        p = pm.Beta("p", pm.Data("a", 1.0), 1)
        pm.Binomial("y", [10, 4], p, observed=[3, 0], dims="coin")
    return model


def test_an_observed_variable_is_simulated_at_each_draw(coins, rng):
    sample = Sample({"p": rng.beta(4, 12, (4, 1000))}, "given")

    def trial(formula):
        refer, labels = standard(formula, model_axes(coins), coins)
        return judge(sample, refer(rng), labels)

    right = trial({"y": stats.betabinom([10, 4], 4, 12)})
    assert right.agreement.excess < CLEAR and right.scope == "y from the posterior predictive; marginals only"
    plugged_in = trial({"y[old]": stats.binom(10, 0.25)})
    assert plugged_in.verdict == "fail" and plugged_in.summary()[0].startswith("The sd of y[old]")


def test_a_model_that_cannot_simulate_is_refused():
    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("mu"), logp=lambda y, mu: -((y - mu) ** 2), observed=1.0)
    with pytest.raises(ValueError, match="cannot simulate y"):
        zoo.check(model, {"y": stats.norm()})


def test_a_trace_gives_its_own_posterior_predictive(rng, tmp_path):
    p = rng.beta(4, 8, SIZE)
    groups = {"posterior": {"p": p}, "posterior_predictive": {"y": rng.binomial(10, p)}}
    groups = {key: xr.Dataset({k: (("chain", "draw"), x) for k, x in each.items()}) for key, each in groups.items()}
    groups["observed_data"] = xr.Dataset({"y": 3})
    formula = {"p": stats.beta(4, 8), "y": stats.betabinom(10, 4, 8)}
    xr.DataTree.from_dict(groups).to_netcdf(tmp_path / "trace.nc")
    result = zoo.check(tmp_path / "trace.nc", formula, seed=0)
    assert agrees(result) and result.scope.startswith("y from the posterior predictive")

    thinned = groups | {"posterior_predictive": groups["posterior_predictive"].isel(draw=slice(1000))}
    assert zoo.check(xr.DataTree.from_dict(thinned), {"y": stats.binom(10, 1 / 3)}, seed=0).verdict == "fail"
    with pytest.raises(ValueError, match="other draws"):
        zoo.check(xr.DataTree.from_dict(thinned), formula)
    del groups["posterior_predictive"]
    with pytest.raises(ValueError, match="sample_posterior_predictive"):
        zoo.check(xr.DataTree.from_dict(groups), formula)
