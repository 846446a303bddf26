"""`glm`: its priors, groups and smooths, awkward data, and each of its samplers against the PyMC model."""

import functools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, interpolate, special, stats
from zoo.models.engines.glm.approximation import marginal
from zoo.models.engines.glm.newton import Peak
from zoo.models.engines.glm.proposal import Proposal, t_step
from zoo.models.engines.glm.taylor import Taylor
from zoo.models.parts.effects.groups import Group
from zoo.models.parts.effects.smooths import Curve

import zoo
from zoo.diagnostics.convergence import convergence
from zoo.inference.fitted import conditioned
from zoo.models import FAMILIES, GLM, Grouping, HalfNormal, Normal, Smooth, as_method


@functools.cache
def table(rows=120, levels=10):
    """A target for each family, which has a slope, a curve, and effects of two crossed groupings."""
    rng = np.random.default_rng(0)
    g, h, x, z = rng.integers(levels, size=rows), rng.integers(4, size=rows), rng.normal(size=rows), rng.random(rows)
    own = rng.normal(size=(2, levels))[:, g]
    eta = 0.3 + (0.5 + 0.3 * own[0]) * x + 0.6 * np.sin(6 * z) + 0.7 * own[1] + 0.3 * rng.normal(size=4)[h]
    p, mu, n = special.expit(eta), np.exp(eta), rng.integers(1, 9, rows)
    targets = {
        "gaussian": eta + 0.5 * rng.normal(size=rows),
        "student": eta + 0.4 * rng.standard_t(3, rows),
        "bernoulli": rng.random(rows) < p,
        "binomial": rng.binomial(n, p),
        "poisson": rng.poisson(n * mu),
        "negative_binomial": rng.negative_binomial(3, 3 / (3 + mu)),
        "gamma": rng.gamma(4, mu / 4),
        "beta": rng.beta(8 * p, 8 * (1 - p)).clip(1e-6, 1 - 1e-6),
    }
    others = {"c": rng.choice([*"abc"], rows), "w": rng.integers(1, 4, rows), "se": 0.2 + rng.random(rows)}
    return pd.DataFrame({"x": x, "z": z, "g": g, "h": h, "n": n, **others, **targets})


def data_of(family, terms, frame=None, **extras):
    extras |= {"trials": "n"} if family == "binomial" else {}
    formula = f"{family.replace('-', '_')} ~ {terms}" + " + offset(log(n))" * (family == "poisson")
    return zoo.Data(table() if frame is None else frame, formula=formula, **extras)


def assert_same_means(ours, theirs):
    """Within Monte Carlo error, for draws by chain."""
    errors = [convergence(each, {}).mcse_mean.to_numpy() for each in (ours, theirs)]
    means = [np.concatenate([np.ravel(x.mean(axis=(0, 1))) for x in each.values()]) for each in (ours, theirs)]
    assert np.all(np.abs(means[0] - means[1]) < 5.5 * np.hypot(*errors))


# The parts


def test_partial_correlations_make_the_uniform_lkj():
    """Each correlation of a uniform q×q matrix is 2·Beta(q/2, q/2) − 1 (Joe, 2006)."""
    group, rng = Group(Grouping("g", 0, 2, (1, 2, 3)), (1.0, 2.0, 3.0, 4.0)), np.random.default_rng(0)
    lkj = rng.beta(group.lkj_shapes, group.lkj_shapes, (4000, 6))
    root, correlations = group.roots({"lkj_g": lkj}, 4000), group.correlations(list(2 * lkj.T - 1))
    assert all(stats.kstest((r + 1) / 2, stats.beta(2, 2).cdf).pvalue > 1e-6 for r in correlations)
    np.testing.assert_allclose(np.diagonal(root @ root.mT, axis1=1, axis2=2) / [1, 4, 9, 16], 1)
    np.testing.assert_allclose((root @ root.mT)[:, 3, 1], 8 * correlations[4])


def test_a_smooth_is_a_natural_cubic_spline_whose_prior_penalises_its_roughness():
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 2001)[:, None]
    curve = Curve(Smooth("s(x)", (0,), size=8)).resolved(np.append(rng.random(40), [0, 1])[:, None], 1.0)
    knots, ratios = np.array(curve.knots[0]), []
    for b in rng.normal(size=(3, 6)):
        spline = interpolate.CubicSpline(knots, curve.basis(knots[:, None]) @ b, bc_type="natural")
        np.testing.assert_allclose(curve.basis(grid) @ b, spline(grid[:, 0]), atol=1e-7)
        ratios.append(integrate.trapezoid(spline(grid[:, 0], 2) ** 2) / (b @ b))
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-3)


def test_a_proposal_is_a_density_that_its_steps_leave_alone():
    rng = np.random.default_rng(0)
    first = Proposal.around(Peak(np.array([0.5, -1]), np.array([[0.5, 0], [0.2, 0.4]])), np.array([True, False]))
    taught = np.column_stack([np.log(rng.gamma(3, 1, 500)), rng.gumbel(size=500)])
    proposal = first.refitted(taught, np.ones(500), 500)
    points, log_density = proposal.draw(rng, 40_000)
    inside = np.isfinite(log_density)
    v, again = proposal.standard(points[inside])
    np.testing.assert_allclose(again, log_density[inside], atol=1e-9)
    # Weighted to two boxes, the draws must give those boxes' areas, in the same unknown unit.
    boxes = [((points > low) & (points < np.add(low, 0.7))).all(axis=1) for low in ([0.8, 0], [-0.2, -0.8])]
    one, two = (box * np.exp(-log_density) for box in boxes)
    assert abs(one.mean() - two.mean()) < 5 * (one - two).std() / 200
    start = rng.standard_t(7, (len(v), 1))
    assert stats.kstest(t_step(start, 7, 0.6, rng)[:, 0], stats.t(7).cdf).pvalue > 1e-6


def test_the_engines_marginal_likelihood_is_the_dense_gaussians():
    data = data_of("gaussian", "x + s(z) + (x | g) + (1 | h)", weights="w")
    posterior = conditioned("glm", data)[2]
    model, solver = posterior.model, posterior._solver[0]
    approximation, rng = solver.approximation, np.random.default_rng(0)
    thetas = approximation.centre.theta + 0.5 * rng.normal(size=(4, 6))
    ours = marginal(approximation.quadratic.given(0, approximation.centre), thetas[0], np.arange(6))(thetas)
    draws = posterior.named(thetas, np.zeros((4, solver.regression.columns.shape[1])), [np.zeros((4, 1, 2))] * 2)
    centred, B, theirs = data.X[:, :2] - model.centre, model.smooths[0].basis(data.X), []
    fixed = model.intercept.sd**2 + centred * [prior.sd**2 for prior in model.w] @ centred.T
    for k in range(4):
        covariance = fixed + np.diag(draws["sigma"][k] ** 2 / table().w) + draws["sd_s(z)"][k] ** 2 * B @ B.T
        for group in model.groups:
            Z = group.design(data.X) @ group.roots(draws, 4)[k]
            covariance += Z @ Z.T * (group.codes(data.X)[:, None] == group.codes(data.X))
        theirs.append(stats.multivariate_normal.logpdf(data.y - model.intercept.mu, cov=covariance))
    assert np.ptp(theirs) > 1 and np.ptp(ours - solver.regression.log_prior(thetas) - theirs) < 1e-7


@pytest.mark.parametrize("family", ["bernoulli", "binomial", "poisson"])
def test_the_cubics_bound_holds_and_leaves_the_chains_as_they_were(family, monkeypatch):
    data = data_of(family, "x + z + c", table(600), weights="w")
    solver = conditioned(GLM(family), data)[2]._solver[0]
    peak, rng = solver.mode.beta, np.random.default_rng(0)
    beta = peak.at + rng.standard_t(3, (2000, 5)) @ peak.root.T
    values, errors = Taylor.of(solver.regression, peak)(beta)
    assert np.all(np.abs(values - solver.regression.log_posterior(beta[:, :0], beta)) <= errors + 1e-9)
    assert np.median(errors) < 0.2
    monkeypatch.setattr("zoo.models.engines.glm.independence.GOOD", 0.7)  # so that the pilots decide alike
    quick = zoo.fit(GLM(family), data, seed=1).sample.draws["w"]
    monkeypatch.setattr(Taylor, "of", lambda *_: None)
    np.testing.assert_array_equal(quick, zoo.fit(GLM(family), data, seed=1).sample.draws["w"])


# The priors


def test_a_prior_goes_to_the_term_that_it_names():
    given = {
        "x": Normal(1, 0.1),
        "c": Normal(0, 2),
        "sd_g[x]": 0.3,
        "sd_s(z)": HalfNormal(4),
        "intercept": Normal(2, 3),
    }
    model = GLM(priors=given)
    assert as_method("GLM(priors={'x': Normal(1, 0.1)})") == GLM(priors={"x": Normal(1, 0.1)})
    fit = zoo.fit(model, data_of("gaussian", "x + c + s(z) + (x || g)"), draws=50)
    assert fit.model.w[:3] == (Normal(1, 0.1), Normal(0, 2), Normal(0, 2)) and fit.model.intercept == Normal(2, 3)
    assert fit.model.groups[0].sd[1] == 0.3 and fit.model.smooths[0].sd == HalfNormal(4) and not any(fit.model.centre)
    assert {x.name for x in fit.posterior.textbook().free_RVs} <= set(fit.idata["posterior"])
    assert as_method(repr(fit.model)) == fit.model
    with pytest.raises(ValueError, match="did you mean sd_g"):
        zoo.fit(GLM(priors={"sd_gg": 1.0}), data_of("gaussian", "x + (1 | g)"))


@pytest.mark.parametrize("terms", ["treated + age", "treated * year", "treated + year + I(year**2)"])
def test_default_priors_leave_the_estimates_to_the_data(terms):
    """Even the huge weights that uncentred powers and interactions need."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"treated": rng.integers(2, size=200), "year": 2000 + 10 * rng.random(200), "age": table(200).x}
    )
    frame["y"] = frame.treated * (frame.year - 2003) + (frame.year - 2005) ** 2 / 3 + rng.normal(size=200)
    data = zoo.Data(frame, formula=f"y ~ {terms}")
    ours, theirs = (zoo.fit(name, data).summary()[:-1] for name in ("glm", "ols"))
    assert np.all(np.abs(ours["mean"] - theirs["mean"]) < 0.1 * theirs.sd + 5 * ours.mcse_mean)


def test_weights_that_count_are_repeated_rows():
    model = GLM("poisson", priors={"w": Normal(0, 2), "intercept": Normal(0, 3), "sd_g": HalfNormal(1)})
    weighted = zoo.fit(model, data_of("poisson", "x + (1 | g)", weights="w"))
    repeated = zoo.fit(model, data_of("poisson", "x + (1 | g)", table().loc[table().index.repeat(table().w)]))
    assert_same_means(weighted.reported, repeated.reported)


# Groups and smooths


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_new_level_is_drawn_from_the_population(family):
    fit = zoo.fit(GLM(family), data_of(family, "x + (x | g)"))
    new = pd.DataFrame({"x": [1.0, 1, 1, 1], "g": [0, 77, 77, 78], "n": 1})
    predicted, functions, draws = fit.predict(new), fit.functions(new, 2000), fit.components
    assert predicted.f_sd[1] > 1.5 * predicted.f_sd[0] * (predicted["mean"][1] / predicted["mean"][0]) ** (
        family == "poisson"
    )
    assert np.array_equal(functions[:, 1], functions[:, 2]) and not np.any(functions[:, 2] == functions[:, 3])
    sd, eta = draws["sd_g"], draws["intercept"] + draws["w"][:, 0]
    spread = np.sqrt(np.square(sd).sum(axis=1) + 2 * draws["corr_g"][:, 0] * sd.prod(axis=1))
    linked = np.log if family == "poisson" else np.asarray
    for found in (functions[:, 1], fit.posterior.predictive(fit.data.encode(new), draws).loc[:, 1]):
        if np.std(found) > 3 * eta.std() or family == "poisson":  # a Gaussian's components hold the spread themselves
            assert (
                stats.kstest(stats.norm.cdf(linked(found)[:, None], eta, spread).mean(axis=1), "uniform").pvalue > 1e-6
            )
    if family == "gaussian":
        assert predicted.f_sd[1] == pytest.approx(np.sqrt(eta.var() + np.mean(spread**2)))


def test_each_smooth_learns_its_own_smoothness_and_a_cyclic_one_joins_up():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.random(600), "month": rng.integers(1, 13, 600), "g": rng.choice([*"uv"], 600)})
    truth = np.where(frame.g == "u", np.sin(12 * frame.a), frame.a) + np.cos(np.pi * frame.month / 6)
    data = zoo.Data(frame.assign(y=truth + 0.3 * rng.normal(size=600)), formula="y ~ s(a, by=g) + s(month, period=12)")
    fit = zoo.fit("glm", data)
    assert np.median(fit.sample.draws["sd_s(a):g[u]"]) > 10 * np.median(fit.sample.draws["sd_s(a):g[v]"])
    assert np.sqrt(np.mean(np.square(fit.predict(frame)["mean"] - truth))) < 0.1
    pd.testing.assert_frame_equal(fit.predict(frame[:3].assign(month=0)), fit.predict(frame[:3].assign(month=12)))


def test_a_surface_is_found():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"east": 5e5 + 1e4 * rng.random(600), "north": rng.random(600)})
    truth = np.sin(frame.east / 2500) * np.cos(4 * frame.north)
    fit = zoo.fit("glm", zoo.Data(frame.assign(y=truth + 0.3 * rng.normal(size=600)), formula="y ~ s(east, north)"))
    assert np.sqrt(np.mean(np.square(fit.predict(frame)["mean"] - truth))) < 0.1


def test_memory_grows_with_the_rows_plus_the_levels():
    rng = np.random.default_rng(0)
    g, h = rng.integers(4000, size=(2, 20_000))
    frame = pd.DataFrame({"g": g, "h": h, "y": rng.normal(size=4000)[g] + rng.normal(size=20_000)})
    data = zoo.Data(frame, formula="y ~ (1 | g) + (1 | h)")
    tracemalloc.start()
    zoo.fit("glm", data, draws=4, chains=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 4000 * 8 / 5


# Awkward data

X, NOISE = np.random.default_rng(1).normal(size=(2, 60))
G, COUNTS = np.arange(60) // 5, np.random.default_rng(1).poisson(8, 60)
AWKWARD = {
    "one row in each group": ("gaussian", np.arange(60), NOISE),
    "one row in most groups": ("poisson", np.minimum(np.arange(60), 40), COUNTS),
    "no variance between groups": ("gaussian", G, NOISE - NOISE.reshape(12, 5).mean(axis=1)[G]),
    "no variance, yes or no": ("bernoulli", G, np.arange(60) % 5 < 2),
    "groups that are all zero": ("poisson", G, COUNTS * (G > 2)),
    "two levels": ("gaussian", G % 2, NOISE + G % 2),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_groups_just_work(case):
    family, g, y = AWKWARD[case]
    fit = zoo.fit(GLM(family), zoo.Data(pd.DataFrame({"x": X, "g": g, "y": y}), formula="y ~ x + (1 | g)"), seed=1)
    assert fit.diagnosis.verdict == "pass"


def test_separation_gives_a_finite_posterior_and_a_note():
    frame = pd.DataFrame({"x": X, "c": np.resize([*"abc"], 60), "y": (NOISE > 0) | (np.arange(60) % 3 == 1)})
    fit = zoo.fit("glm", zoo.Data(frame, "y"), seed=1)
    assert fit.diagnosis.verdict == "pass" and "predicted perfectly by c[b]." in str(fit.diagnosis)
    assert 2 < fit.summary()["mean"]["w[c[b]]"] < 15 and 2 < fit.estimate["w"][1] < 15
    assert "Separation" not in str(zoo.fit("glm", zoo.Data(frame.assign(y=NOISE > 0), "y")).diagnosis)


@pytest.mark.parametrize("model", ["robust", GLM("student")], ids=str)
def test_outliers_far_out_in_x_do_not_capture_the_line(model):
    x, y = np.append(X, [12] * 4), np.append(X + 0.3 * NOISE, [-10] * 4)
    assert zoo.fit(model, zoo.Data(x, y)).sample.flat["w"].mean() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(
    ("family", "value", "words"),
    [
        ("poisson", -1, "negative"),
        ("negative-binomial", 2.5, "whole number"),
        ("binomial", 9, "more successes"),
        ("bernoulli", 2, "neither 0 nor 1"),
        ("gamma", 0, "not above 0"),
        ("beta", 0, "between 0 and 1"),
    ],
)
def test_a_target_outside_the_family_is_refused_by_its_row(family, value, words):
    column = family.replace("-", "_")
    frame = table().astype({column: float})
    frame.loc[17, column] = value
    with pytest.raises(ValueError, match=rf"{column}.*row 18.*{words}"):
        zoo.fit(GLM(family), data_of(family, "x", frame))


def test_what_cannot_be_honoured_is_refused():
    with pytest.raises(ValueError, match="cannot take groups; use glm"):
        zoo.fit("gp", data_of("gaussian", "x + (1 | g)"))
    with pytest.raises(ValueError, match="poisson family cannot take se"):
        zoo.fit(GLM("poisson"), data_of("poisson", "x", se="se"))
    with pytest.raises(ValueError, match="has no sigma"):
        zoo.fit(GLM(sigma=1.0), data_of("bernoulli", "x"))
    with pytest.raises(ValueError, match="needs an se"):
        zoo.fit(GLM(sigma=0), data_of("gaussian", "x"))
    with pytest.raises(ValueError, match="groups fit y exactly"):
        zoo.fit("glm", data_of("gaussian", "x + (1 | g)", table().assign(gaussian=np.sin(table().g))))
    with pytest.raises(ValueError, match="did you mean poisson"):
        GLM("poison")


# Against the PyMC model


def test_nested_groupings_in_turn_are_what_they_are_together(monkeypatch):
    """Two large groupings take turns, and shift together. As one block they are integrated out exactly."""
    data = data_of("gaussian", "x + (1 | h/g)")
    together = zoo.fit("glm", data)
    monkeypatch.setattr("zoo.models.engines.glm.quadratic.MOST_DENSE", 0)
    in_turn = zoo.fit("glm", data)
    assert (together.sampler, in_turn.sampler) == ("independence", "gibbs")
    assert_same_means(*({**fit.monitored, "square": fit.monitored["u_h"] ** 2} for fit in (together, in_turn)))


VALIDATED = [
    ("gaussian", "x + c", {}),
    ("gaussian", "x + (x | g)", {}),
    ("gaussian", "x + s(z) + (1 | g) + (1 | h)", {"weights": "w"}),
    ("gaussian", "x + (1 | g)", {"se": "se"}),
    ("student", "x + c", {"se": "se"}),
    ("bernoulli", "x + c", {}),
    ("binomial", "x + (1 | g/c)", {"weights": "w"}),
    ("poisson", "x + (1 | g)", {}),
    ("negative-binomial", "x + s(z) + (x | g)", {}),
    ("gamma", "x", {"weights": "w"}),
    ("beta", "x + (x || g)", {}),
]


@pytest.mark.slow
@pytest.mark.parametrize(("family", "terms", "extras"), VALIDATED, ids=str)
def test_both_legs_of_validate_pass(family, terms, extras):
    assert {family for family, *_ in VALIDATED} == set(FAMILIES)
    assert zoo.validate(GLM(family), data_of(family, terms, **extras), seed=1).verdict == "pass"


def test_metropolis_within_gibbs_draws_what_quadrature_does():
    posterior = conditioned(GLM("poisson"), data_of("poisson", "(1 | g)", table()[:40]))[2]
    ours = posterior.draw(np.random.default_rng(1), 4, None, lambda done: None).draws
    theirs = posterior.referee().draw(np.random.default_rng(2), 8000)
    both = [{name: each[name].reshape(4, -1) for name in theirs} for each in (ours, theirs)]
    assert_same_means(*({**each, "square": each["intercept"] ** 2, "log": np.log(each["sd_g"])} for each in both))


@pytest.mark.slow
@pytest.mark.parametrize(("family", "terms"), [("gaussian", "x + (x | g) + s(z)"), ("bernoulli", "x + (1 | g)")])
def test_it_is_calibrated(family, terms):
    assert zoo.calibrate(GLM(family), data_of(family, terms, table()[:40]), seed=1).verdict == "pass"


@pytest.mark.slow
def test_a_prior_that_is_not_normal_goes_to_nuts():
    fit = zoo.fit(GLM(priors={"z": HalfNormal(1)}), data_of("gaussian", "x + z + (1 | g)"), seed=1)
    assert fit.sampler == "nuts" and fit.sample.flat["w"][:, 1].min() > 0 > fit.estimate["w"][1]
