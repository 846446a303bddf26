import itertools
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from zoo.models.engines.net import ensemble, hmc, plan
from zoo.models.engines.net.gradient import Target, log_density
from zoo.models.engines.net.layout import Layout
from zoo.models.engines.net.leapfrog import Mass
from zoo.models.neural_net import ACTIVATIONS
from zoo.models.parts.families.choice import FAMILIES

import zoo
from zoo.inference.coordinates import Whitened
from zoo.inference.samplers.density import Density
from zoo.models import Gamma, NeuralNet, Observations, as_method


def problem(rows, inputs, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, inputs))
    return 5 + 3 * X, 100 + 10 * (np.sin(2 * X[:, 0]) + 0.2 * rng.normal(size=rows))


def from_prior(net, rng, size):
    return rng.normal(*net.prior, size=(size, net.prior.shape[1]))


def unscaled(widths, activation, noise, floor):
    """A net on data that are already standardised."""
    return NeuralNet(widths[1:], activation, noise, floor, [0] * (widths[0] + 1), [1] * (widths[0] + 1))


def wide_limit(K):
    """E[φ(a)φ(a)'] for a ~ N(0, K) and φ the ReLU: the arc-cosine kernel of Cho and Saul (2009)."""
    norms = np.sqrt(np.outer(np.diag(K), np.diag(K)))
    angle = np.arccos(np.clip(K / norms, -1, 1))
    return norms * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / (2 * np.pi)


def fast(net, data, theta):
    gradient = np.empty(len(theta))
    return log_density(Target.of(net, data), theta, gradient), gradient


def standard_errors(chains, expected):
    """How far the mean of chain × draw × … is from `expected`, in Monte Carlo standard errors."""
    from arviz_stats.base import array_stats

    return (chains.mean(axis=(0, 1)) - expected) / array_stats.mcse(chains, chain_axis=0, draw_axis=1)


# The fast form against the textbook form


@pytest.mark.parametrize(
    "spec",
    [
        NeuralNet((5, 3), "tanh", "varying-student"),
        NeuralNet(7, "relu", "gaussian"),
        NeuralNet((2, 1, 4), "sigmoid", "student"),
        NeuralNet(1, "tanh", "varying", floor=3.0),
        NeuralNet((3, 2), alpha=0.7),
    ],
    ids=repr,
)
def test_fast_form_has_the_textbook_density_and_gradient(spec):
    assert_textbook_density(spec, *problem(451, 3))  # three blocks, the last of them padded


@pytest.mark.parametrize(
    "family", [pytest.param(name, marks=[pytest.mark.slow] * (name != "negative-binomial")) for name in FAMILIES]
)
def test_so_it_has_in_every_family_with_the_rows_extras(family, family_rows):
    data = family_rows(family, 251)[0]
    assert_textbook_density(NeuralNet((4, 2), family=family), data.X, data.y, **data.extras)


def assert_textbook_density(spec, X, y, **extras):
    posterior, model = spec.condition(X, y, **extras), spec.build(X, y, **extras)
    net = posterior.net
    whitened = Whitened(model, posterior.coordinates(model))  # θ is these coordinates, shifted and in another order
    given = whitened.model
    textbook = given.compile_fn([given.logp(), given.dlogp()], inputs=given.value_vars, mode="FAST_COMPILE")
    corners, gaps = np.eye(net.prior.shape[1] + 1)[:, 1:], []
    origin, *others = whitened.coordinates({name: x[None] for name, x in net.named(corners).items()})[0]
    for theta in from_prior(net, np.random.default_rng(0), 3):
        lp, slope = textbook({"whitened": origin + theta @ (others - origin)})
        ours, gradient = fast(net, posterior.standardised, theta)
        np.testing.assert_allclose(gradient, (others - origin) @ slope, rtol=1e-4, atol=1e-5 * abs(slope).max())
        gaps.append((ours - lp, abs(lp)))
    assert np.ptp([gap for gap, _ in gaps]) < 1e-5 * max(size for _, size in gaps)


@given(
    st.lists(st.integers(1, 9), min_size=2, max_size=4),
    st.sampled_from(list(ACTIVATIONS)),
    st.booleans(),
    st.integers(1, 500),
)
def test_compiled_density_is_numpys_for_any_shape(widths, activation, varying, rows):
    spec = unscaled(widths, activation, "varying" if varying else "gaussian", 0.1)
    net, rng = Layout.of(spec), np.random.default_rng(rows)
    x, t, theta = rng.normal(size=(rows, widths[0])), rng.normal(size=rows), from_prior(net, rng, 1)
    predicted = spec.predictive(x, net.named(theta))
    f, noise = predicted.loc, predicted.scale
    expected = (
        -(np.log(noise) + ((t - f) / noise) ** 2 / 2).sum() - (((theta - net.prior[0]) / net.prior[1]) ** 2).sum() / 2
    )
    assert fast(net, Observations(x, t), theta[0])[0] == pytest.approx(expected, rel=1e-4, abs=1e-3)


def test_the_reported_sigma_is_the_models():
    X, y = problem(20, 2)
    fit = zoo.fit(NeuralNet((4, 3)), zoo.Data(X, y), seed=0, draws=4, chains=1)
    model, draws = fit.posterior.textbook(), fit.sample.flat
    density = Density(model, 0)
    np.testing.assert_allclose(density.variables(density.vectors(fit.sample.draws))["sigma"][0], draws["sigma"], 1e-9)


# Referees


def test_frozen_hidden_layer_is_bayesian_linear_regression(sine):
    """The textbook log density is quadratic in the output weights, so its gradient gives its mean and covariance."""
    referee = NeuralNet((4, 5), noise="varying").condition(*sine).referee()
    model = referee.model
    slope = model.compile_dlogp([model["output_weights"], model["output_bias"]], mode="FAST_COMPILE")
    origin, *steps = (slope({"output_weights": v[:5], "output_bias": v[5]}) for v in [np.zeros(6), *np.eye(6)])
    covariance, exact = np.linalg.inv(origin - steps), referee.marginals["output_weights"]
    np.testing.assert_allclose((covariance @ origin)[:5], exact.mean(), atol=1e-6)
    np.testing.assert_allclose(np.sqrt(np.diag(covariance))[:5], exact.std(), rtol=1e-6)
    assert "output layer" in referee.scope


@pytest.mark.slow
def test_validates_on_the_motorcycle_data(mcycle):
    assert zoo.validate("neural-net", mcycle, seed=0).verdict == "pass"


@pytest.mark.parametrize("depth", [1, 2])
def test_prior_covariance_approaches_the_arc_cosine_kernel(depth):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5, 2))
    K = x @ x.T / 2
    for _ in range(depth):
        K = wide_limit(K + 1)

    def errors(width):
        """Of the covariance of f given the hidden layers, with every scale at 1, for each of 60 nets."""
        spec = unscaled((2, *[width] * depth), "relu", "gaussian", 1.0)
        net = Layout.of(spec)
        theta = from_prior(net, rng, 60)
        theta[:, len(net.scaling[0]) :] = 0
        h = spec.features(x, net.named(theta))
        return h.mT @ h / width - K

    narrow, wide = errors(4), errors(256)
    assert np.all(abs(wide.mean(axis=0)) < 5 * wide.std(axis=0) / np.sqrt(60))
    assert np.median(abs(wide)) < np.median(abs(narrow)) / 3  # 1/√width would give 8


@pytest.mark.slow
def test_a_small_net_is_calibrated(sine):
    data = zoo.Data(sine[0][::3], sine[1][::3])
    assert zoo.calibrate(NeuralNet(3), data, seed=0).verdict == "pass"


# The book's single precision


def test_alpha_is_the_precision_of_every_weight_in_the_datas_units():
    """Against equations 5.161 and 5.162 of PRML, on data that are far from standardised."""
    X, y = problem(12, 2)
    alpha, spec = 0.04, NeuralNet(3, alpha=0.04).resolve(X, y)
    model, drawn = spec.build(X, y), spec.from_prior(np.random.default_rng(0), 5000)
    names = ["weights0", "biases0", "output_weights", "output_bias"]
    assert {x.name for x in model.free_RVs} == {*names, "noise_level"}
    w = np.column_stack([drawn[name].reshape(5000, -1) for name in names])
    assert stats.kstest(w.ravel() * alpha**0.5, "norm").pvalue > 1e-6

    W, b, v, c = (drawn[name][0] for name in names)
    f, sigma = c + np.tanh(X @ W.T + b) @ v, np.hypot(spec.floor, y.std())
    expected = stats.norm.logpdf(w[0], 0, alpha**-0.5).sum() + stats.norm.logpdf(y, f, sigma).sum()
    logp = model.compile_fn(model.logp([model[name] for name in (*names, "y")]), mode="FAST_COMPILE")
    assert logp({name: drawn[name][0] for name in names} | {"noise_level_log__": 0.0}) == pytest.approx(expected)
    np.testing.assert_allclose(spec.predictive(X, drawn).loc[0], f)
    assert as_method(repr(spec)) == spec == spec.resolve(X + 1, 2 * y)


@pytest.mark.slow
def test_a_net_with_alpha_validates(sine):
    X, y = sine
    assert zoo.validate(NeuralNet(alpha=0.8), zoo.Data(4 * X, 1 + y), seed=0).verdict == "pass"


# The sampler


def test_a_gamma_nets_shape_reaches_its_true_value_on_many_rows():
    """It starts at 1. Trajectories that are short, as on a large table, would by themselves leave it near 2."""
    rng, rows, shape = np.random.default_rng(0), 4000, 50.0
    X = rng.uniform(-2, 2, (rows, 1))
    posterior = NeuralNet(8, family="gamma").condition(X, rng.gamma(shape, np.exp(np.tanh(X[:, 0])) / shape))
    net = posterior.net
    states = hmc.chain(net, Target.of(net, posterior.standardised), rng, warmup=50, most_steps=32)
    found = net.named(np.array([theta for theta, _ in itertools.islice(states, 50, 60)]))["shape"]
    assert abs(np.log(found.mean() / shape)) < 5 * np.sqrt(2 / rows)  # the standard error of its logarithm


def test_sampler_agrees_with_importance_sampling_from_the_prior():
    X, y = np.array([[0.0], [1.0], [3.0]]), np.array([1.0, -1.0, 0.5])
    fit = zoo.fit(NeuralNet(2, floor=0.5), zoo.Data(X, y), seed=0, draws=2500)
    posterior = fit.posterior
    prior = fit.model.from_prior(np.random.default_rng(0), 400_000)

    def watched(draws):
        f = posterior.predictive(X, draws).loc
        return np.column_stack(
            [f, f**2, *(np.log(draws[name]) for name in ("relevance", "output_scale", "noise_level"))]
        )

    weight, values = np.exp(posterior.log_likelihood(prior)), watched(prior)
    weight /= weight.sum()
    expected = weight @ values
    own_error = np.sqrt(weight**2 @ (values - expected) ** 2)
    chains = watched(fit.sample.flat).reshape(4, 2500, -1)
    miss = chains.mean(axis=(0, 1)) - expected
    assert np.all(abs(miss) < 4.5 * np.hypot(own_error, miss / standard_errors(chains, expected)))


def test_each_move_keeps_the_joint_distribution():
    """θ from the prior is a posterior draw given data made from it, so after exact moves it still has the prior.

    The step is so large that many trajectories blow up and are retried.
    """
    spec = unscaled((1, 2), "tanh", "gaussian", 0.05)
    net, rng = Layout.of(spec), np.random.default_rng(0)
    x, before, after, retried = np.array([[-1.0], [0.0], [1.0]]), from_prior(net, rng, 3000), [], 0
    predicted, curvature = spec.predictive(x, net.named(before)), hmc.Curvature(net, 1)
    mass = Mass.of(curvature.edges, 0 * curvature.blocks + 0.6 * curvature.identity + 0.4, curvature.inside)
    for theta, t in zip(before, rng.normal(predicted.loc, predicted.scale), strict=True):
        target = Target.of(net, Observations(x, t))
        for _ in range(5):
            theta, made, _ = hmc.transition(target, theta, 0.15, mass, 8, rng)
            theta, retried = hmc.rescaled(net, theta, rng), retried + (made.step_size < 0.15)
        after.append(theta)
    assert retried > 3000
    assert np.all(stats.ttest_rel(before, after).pvalue > 1e-5)
    assert np.all(stats.ttest_rel(before**2, np.square(after)).pvalue > 1e-5)


@pytest.mark.parametrize(("stiff_from", "end"), [(0.0, 1.0), (-2.0, -1.0)])
def test_a_retry_is_accepted_only_if_the_way_back_needs_it_too(monkeypatch, stiff_from, end):
    def mirror(target, theta, momentum, mass, step, steps, gradients):
        error = np.inf if step > 0.5 and theta[0] > stiff_from else 0.0
        theta *= -1
        return 0.0, 0.0, 0.0, error

    monkeypatch.setattr(hmc, "leapfrog", mirror)
    mass = Mass.of(np.arange(2), np.ones((1, 1, 1)), np.ones((1, 1), bool))
    assert hmc.transition(None, np.ones(1), 1.0, mass, 1, np.random.default_rng(0))[0] == end


def test_draws_do_not_depend_on_the_cores(sine, monkeypatch):
    found = []
    for cores in 1, 3:
        monkeypatch.setattr(ensemble, "cores", lambda cores=cores: cores)
        found.append(zoo.fit("neural-net", zoo.Data(*sine), seed=5, draws=10).sample.draws["weights0"])
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("when", range(4))  # so that it strikes in different chains
def test_an_interruption_stops_every_chain(sine, when):
    calls = itertools.count()

    def interrupt(fraction):
        if next(calls) == when:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        NeuralNet().condition(*sine).draw(np.random.default_rng(0), 4, 50_000, interrupt)
    assert next(calls) < 50_000


# What a user sees


def test_noise_is_small_before_the_impact(mcycle):
    fit = zoo.fit("neural-net", mcycle, seed=0, draws=200)
    bands = fit.predict(np.array([8.0, 30.0]))
    before, after = bands.upper - bands.lower
    assert before < 15 and after > 60  # the readings span 5 g before the impact and 100 g after


def test_bands_widen_in_a_gap_and_beyond_the_ends():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-3, -1, 30), rng.uniform(1, 3, 30)])
    fit = zoo.fit("neural-net", zoo.Data(x, np.sin(2 * x) + 0.1 * rng.normal(size=60)), seed=0, draws=200)
    f_sd = fit.predict(np.array([-2.0, 2.0, -5.0, 0.0, 5.0])).f_sd
    assert f_sd[2:].min() > 3 * f_sd[:2].max()


def test_relevance_finds_the_input_that_matters():
    fit = zoo.fit("neural-net", zoo.Data(*problem(80, 4)), seed=0, draws=100)
    relevance = fit.idata.posterior["relevance"].median(("chain", "draw"))
    assert list(relevance["input"].values) == list(fit.data.features)
    assert relevance[0] > 4 * relevance[1:].max()
    assert set(fit.monitored) == {"f", "sigma", "log_likelihood"}
    assert "function space" in str(fit.diagnosis)


def test_the_shift_is_that_between_two_ensembles():
    """Of runs whose means are independent, as those of two seeds are."""
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 16, 20_000)) * 0.3
    seen = np.median(abs(first.mean(axis=0) - second.mean(axis=0)) / 2)
    assert ensemble.rerun_shift(first, 2.0).mean() / ensemble.NEW_ROWS == pytest.approx(seen, rel=0.05)


@pytest.mark.parametrize(("apart", "verdict", "rounds"), [(0.005, "pass", 2), (0.15, "pass", 4), (3.0, "fail", 12)])
def test_an_ensemble_is_judged_by_how_far_apart_its_runs_are(monkeypatch, apart, verdict, rounds):
    heights = itertools.cycle([-apart, apart])

    def still(net, target, rng, warmup, steps):
        """A flat function at a height of its own, with noise of sd 1."""
        theta = np.zeros(net.prior.shape[1])
        theta[net.index["output_bias"]] = next(heights)
        return itertools.repeat((theta, hmc.Stats(0.0, 0.0, False, 1.0, 0.1, 1)))

    monkeypatch.setattr(ensemble, "chain", still)
    fit = zoo.fit(NeuralNet(2, noise="gaussian"), zoo.Data(*problem(300, 1)))
    assert (fit.sampler, fit.diagnosis.verdict) == ("ensemble", verdict)
    assert f"mixture of {4 * rounds} runs" in str(fit.diagnosis) and fit.summary()["r_hat"].isna().all()


@pytest.mark.slow
@pytest.mark.parametrize(("stable", "verdict"), [(np.inf, "pass"), (1e-6, "inconclusive")])
def test_runs_that_differ_validate_only_if_their_average_is_stable(monkeypatch, stable, verdict):
    monkeypatch.setattr("zoo.models.engines.net.posterior.NetPosterior._converged", lambda *_: False)
    monkeypatch.setattr("zoo.models.engines.net.posterior.STABLE", stable)
    monkeypatch.setattr("zoo.studies.validate.engine_leg.Chains.rhat", lambda _: np.array([1.05]))
    monkeypatch.setattr("zoo.studies.validate.study._model_leg", lambda *_: None)
    leg = zoo.validate(NeuralNet(3), zoo.Data(*problem(20, 1)), seed=1).legs["engine"]
    assert leg.verdict == verdict and "within each run of an ensemble" in leg.scope


@pytest.mark.slow
def test_another_seed_moves_the_predictions_as_far_as_the_fit_says(shared, tmp_path):
    table = np.random.default_rng(0).permutation(np.loadtxt(shared / "uci/concrete.csv", delimiter=",", skiprows=1))
    data, new = zoo.Data(table[:600, :-1], table[:600, -1]), table[600:, :-1]
    fit, again = (zoo.fit("neural-net", data, seed=seed) for seed in (0, 1))
    first, second = fit.predict(new), again.predict(new)
    moved = np.median(abs(first["mean"] - second["mean"]) / first["sd"])
    said = float(re.search(r"by about ([\d.]+) of its sd", str(fit.diagnosis))[1])
    assert fit.diagnosis.verdict == "pass" and said / 2 < moved < 0.1
    assert zoo.load(fit.save(tmp_path / "fit.nc")).diagnosis == fit.diagnosis


def test_leave_one_out_refits_cost_at_most_two_fits(monkeypatch):
    runs = []

    def counted(net, target, rng, warmup, steps):
        """The function jumps by more than the noise, so that importance sampling fails on every row."""
        runs.append(len(target.t))
        theta = np.zeros((plan.WARMUP + plan.DRAWS, net.prior.shape[1]))
        theta[:, net.index["output_bias"]] = 3 * np.resize([-1, 1], len(theta) // 5).repeat(5)
        theta[:, net.index["output_bias"]] += 0.01 * rng.normal(size=len(theta))
        return ((x, hmc.Stats(0.0, 0.0, False, 1.0, 0.1, 1)) for x in theta)

    monkeypatch.setattr(ensemble, "chain", counted)
    monkeypatch.setattr("zoo.runtime.workers.PATIENCE", 1e3)
    fit = zoo.fit(NeuralNet(2, noise="gaussian"), zoo.Data(*problem(300, 1)))
    own = len(runs)
    assert fit.held_out.table["refitted"].all()
    assert own < len(runs) <= 3 * own and min(runs) >= 0.75 * 300


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_finds_the_function(family, family_rows):
    data, eta = family_rows(family, 600)
    posterior = NeuralNet(8, family=family).condition(data.X, data.y, **data.extras)
    sample = posterior.draw(np.random.default_rng(0), 4, None, lambda done: None)
    y = posterior.predictive(data.X, sample.flat)
    drawn = getattr(y, "eta", y.loc)
    assert {note.verdict for note in sample.notes} == {"pass"}
    assert np.mean(np.square(drawn.mean(axis=0) - eta)) < min(4 * drawn.var(axis=0).mean(), eta.var() / 4)


def test_the_family_follows_the_target_and_the_noise_follows_the_family(sine):
    X, y = sine
    yes = (y > 0).astype(float)
    assert NeuralNet().resolve(X, yes).family_name == "bernoulli"
    assert NeuralNet(noise="gaussian").resolve(X, yes).family_name == "gaussian"
    assert NeuralNet().resolve(X, 3 * yes, trials=np.full(len(X), 5.0)).family_name == "binomial"
    assert NeuralNet().resolve(X, y).noise == "varying-student"
    assert "df" not in NeuralNet(family="gaussian").build(X, y).named_vars
    with pytest.raises(ValueError, match="noise"):
        NeuralNet(family="bernoulli", noise="varying").resolve(X, yes)
    handed = NeuralNet(family="student", df=Gamma(2, 0.1)).condition(X, y).draw(None, 4, None, None)
    assert "NUTS" in handed.text


@pytest.mark.parametrize("alpha", [None, 0.001])
def test_estimate_is_a_least_squares_fit_in_the_datas_units(alpha):
    X, _ = problem(60, 2)
    y = 7 + 4 * np.tanh(X @ [0.3, -0.2] - 0.5) + 0.1 * np.random.default_rng(1).normal(size=60)
    posterior = NeuralNet(1, alpha=alpha).condition(X, y)
    found = posterior.estimate()
    f = found["intercept"] + np.tanh(X @ found["W0"].T + found["b0"]) @ found["w"]
    np.testing.assert_allclose(posterior.point(X), f)

    from scipy.optimize import least_squares

    peer = least_squares(lambda p: p[0] + p[1] * np.tanh(X @ p[2:4] + p[4]) - y, [7, 4, 0.3, -0.2, -0.5])
    assert found["sigma"] == pytest.approx(np.sqrt(np.mean(peer.fun**2)), rel=1e-4)


@pytest.mark.parametrize(("shift", "scale"), [(1e13, 1e3), (0, 1e-8), (0, 1e8)])
def test_units_do_not_matter(sine, shift, scale):
    X, y = sine
    plain, moved = NeuralNet().condition(X, y), NeuralNet().condition(shift + scale * X, shift + scale * y)
    draws = plain.model.from_prior(np.random.default_rng(0), 5)
    a, b = plain.predictive(X, draws), moved.predictive(shift + scale * X, draws)
    np.testing.assert_allclose((b.loc - shift) / scale, a.loc, atol=1e-3)
    np.testing.assert_allclose(b.scale / scale, a.scale, rtol=1e-3)


@pytest.mark.parametrize(
    ("x", "y"),
    [([1.0], [2.0]), (np.arange(9.0), np.full(9, 2.0)), (np.ones(9), np.arange(9.0)), (np.arange(9.0), np.arange(9.0))],
    ids=["one row", "constant y", "constant x", "no noise"],
)
def test_degenerate_data_give_finite_predictions(x, y):
    fit = zoo.fit("neural-net", zoo.Data(x, y), seed=0, draws=60)
    predicted = fit.predict(np.array(x))
    assert np.isfinite(predicted.to_numpy()).all() and np.isfinite(fit.estimate["sigma"])
    assert predicted.lower.mean() < np.mean(y) < predicted.upper.mean()


def test_a_grade_gets_no_spikes():
    X, y = problem(100, 1)
    grade = np.round(y / 10)
    fit = zoo.fit("neural-net", zoo.Data(X, grade), seed=0, draws=30)
    assert fit.log_density(X, grade).max() <= 0


def test_resolved_spec_reads_back(sine):
    resolved = NeuralNet().resolve(*sine)
    assert as_method(repr(resolved)) == resolved == resolved.resolve(sine[0] + 1, 2 * sine[1])


@pytest.mark.parametrize(
    "field",
    [
        {"hidden": 0},
        {"hidden": ()},
        {"hidden": 2.5},
        {"activation": "gelu"},
        {"noise": 1},
        {"floor": 0},
        {"alpha": 0},
        {"alpha": Gamma(1, 1)},
        {"noise": "varying", "alpha": 1},
        {"scale": (0, 1)},
    ],
    ids=str,
)
def test_bad_fields_are_named(field):
    with pytest.raises(ValueError, match=next(iter(field))):
        NeuralNet(**field)


def test_refuses_a_net_that_is_too_large(sine):
    with pytest.raises(ValueError, match="limited to"):
        NeuralNet((5000, 5000)).condition(*sine)
