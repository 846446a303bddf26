"""`zoo.validate` and `zoo.calibrate`, on a method that is small enough to solve by hand and can be given faults."""

import dataclasses
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import zoo
from zoo.inference import samplers
from zoo.models import Method, Mixture, Note, Posterior, Referee, Sample, in_chains, methods
from zoo.studies.batch import batch
from zoo.studies.calibrate import uniformity


class Level(Method):
    """μ ~ N(0, 1), t ~ N(μ, 1)."""

    fault: str = ""

    def build(self, X, y):
        with pm.Model() as model:
            t = pm.Data("t", y)
            pm.Normal("y", pm.Normal("mu"), 1, observed=t, shape=t.shape)
        return model

    def condition(self, X, y):
        return LevelPosterior(self, X, y)


class LevelPosterior(Posterior):
    closed_form = True

    @property
    def mu(self):
        y = {"ignores the data": self.y[:0], "drops a row": self.y[1:]}.get(self.model.fault, self.y)
        sd = (len(y) + 1) ** -0.5
        shift, stretch = {"biased": (0.7, 1), "narrow": (0, 0.5), "wide": (0, 2.5)}.get(self.model.fault, (0, 1))
        return stats.norm(y.sum() * sd**2 + shift * sd, stretch * sd)

    def draw(self, rng, chains, draws, progress):
        if self.model.fault == "gives up" and self.y.mean() > 0:
            raise ValueError("too high")
        mu = self.mu.rvs(chains * (draws or 1000), random_state=rng)
        if self.model.fault == "sticky":
            return Sample(in_chains({"mu": np.repeat(mu[::40], 40)[: len(mu)]}, chains), "sticky")
        return Sample(in_chains({"mu": mu}, chains), "exact", independent=True)

    def predictive(self, X_new, draws):
        if draws is not None:
            return Mixture(np.tile(draws["mu"][:, None], len(X_new)), 1.0)
        noise = 0.5 if self.model.fault == "wrong predictive" else 1.0
        return Mixture(np.full((1, len(X_new)), self.mu.mean()), np.hypot(noise, self.mu.std()), self.mu.std())

    def referee(self):
        if self.model.fault == "no referee":
            return None
        scope = "on a part" if self.model.fault == "reduced" else ""
        return Referee(self.textbook(), lambda rng, size: {"mu": self.mu.rvs(size, rng)}, {"mu": self.mu}, scope)


DATA = zoo.Data(np.arange(10.0), np.array([2.9, 0.2, 1.4, 0.8, 1.1, -0.3, 1.9, 0.6, 1.0, 0.4]))


def timeless(result):
    return json.loads(result.to_json(), object_hook=lambda each: {k: x for k, x in each.items() if "seconds" not in k})


def test_a_right_method_passes_on_its_parameters_and_its_predictive():
    result = zoo.validate(Level(), DATA, seed=1)
    assert (result.verdict, result.scope, result.sampler) == ("pass", "", "nuts")
    assert {"mu", "y_new[0]"} <= set(result.table.quantity)
    mean = result.legs["model"].table.set_index(["quantity", "statistic"]).loc["mu", "mean"]
    assert mean.reference == pytest.approx(10 / 11)


def test_the_model_leg_takes_a_sampler_of_the_users_own():
    def too_wide(model, draws, chains, seed):
        return {"mu": np.random.default_rng(seed).normal(10 / 11, 1.3 * 11**-0.5, (chains, draws))}

    result = zoo.validate(Level(), DATA, seed=1, sampler=too_wide)
    assert (result.legs["model"].verdict, result.sampler) == ("fail", "too_wide")
    assert result.legs["model"].summary()[0].startswith("The sd of mu")
    untested = zoo.validate(Level("no referee"), DATA, seed=1, sampler=zoo.Sampler("nuts", target_accept=0.9))
    assert json.loads(untested.to_json())["sampler"] == "nuts(target_accept=0.9)"


@pytest.mark.parametrize(("fault", "quantity"), [("drops a row", "mu"), ("wrong predictive", "y_new[")])
def test_wrong_algebra_fails(fault, quantity):
    result = zoo.validate(Level(fault), DATA, seed=1)
    assert result.verdict == "fail"
    assert quantity in " ".join(result.to_dict()["summary"])


def test_the_scope_stands_beside_the_verdict(tmp_path):
    result = zoo.validate(Level("reduced"), DATA, seed=1)
    assert "pass: model leg checked on a part" in str(result)
    page = result.report(tmp_path / "page.html").read_text()
    said = result.to_dict()["model_check"]["verdict"]
    assert f"model check: {said}" in page.partition("</header>")[0] and f"Model check: {said}" in str(result)
    assert all(words in page for words in ("a part", "Sampled against analytic", "Convergence", "gone unseen"))


class OnFourRows(Level):
    """Validated on a subset, while the fit to all the rows goes badly."""

    def affordable(self, problem):
        return problem.on_at_most(4)

    def condition(self, X, y):
        return Troubled(self, X, y) if len(y) > 4 else super().condition(X, y)


class Troubled(LevelPosterior):
    def draw(self, *settings):
        return dataclasses.replace(super().draw(*settings), notes=(Note("Ten rows were too many.", "fail"),))


def test_a_page_keeps_the_plotted_fit_apart_from_the_one_that_was_tested():
    page = zoo.validate(OnFourRows(), DATA, seed=1).page()
    text = {section.title: " ".join(section.blocks) for section in page.sections}
    assert (page.verdict, page.scope.count("checked on a subset of 4 rows")) == ("pass", 2)
    assert "all 10 rows" in page.summary[-1] and "✗ fail" in page.summary[-1]
    assert "another fit: it was checked on a subset of 4 rows" in text["Fit"]
    assert [title for title in text if "Ten rows were too many" in text[title]] == ["Convergence"]
    assert "First define your own OnFourRows" in text["To repeat this run"]


def test_a_page_says_when_it_plots_only_some_rows():
    data = zoo.Data(np.arange(2500.0), np.random.default_rng(0).normal(size=2500))
    page = zoo.validate(OnFourRows(), data, seed=1).page()
    assert "the default fit to a subset of 2,000 rows" in page.summary[-1]
    assert "2,000 of the table's 2,500 rows" in page.model_check.notes[-1]


def test_without_a_closed_form_only_the_engine_leg_can_pass():
    result = zoo.validate(Level("no referee"), DATA, seed=1)
    assert [result.legs[leg].verdict for leg in ("model", "engine")] == ["inconclusive", "pass"]
    assert result.verdict == "inconclusive" and "want of a closed form" in result.scope


def test_a_budget_too_small_is_inconclusive():
    assert zoo.validate(Level(), DATA, seed=1, draws=50, budget=200).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("study", "model", "options", "message"),
    [
        (zoo.validate, Level(), {"sampler": "exact"}, "its own draws"),
        (zoo.validate, Level(), {"sampler": "nust"}, "did you mean nuts"),
        (zoo.validate, Level(), {"draws": 100, "budget": 10}, "budget"),
        (zoo.calibrate, "ols", {}, "improper"),
        (zoo.calibrate, Level(), {"simulations": 0}, "simulations"),
        (zoo.calibrate, Level(), {"draws": 10}, "draws"),
        (zoo.calibrate, Level(), {"sampler": "exact", "form": "textbook"}, "no exact sampler"),
    ],
)
def test_refusals(study, model, options, message):
    with pytest.raises(ValueError, match=message):
        study(model, DATA, **options)


@pytest.mark.parametrize(
    ("study", "options"),
    [(zoo.validate, {}), (zoo.calibrate, {"form": "textbook", "simulations": 12})],
    ids=["validate", "calibrate"],
)
def test_an_executor_and_a_resumed_run_give_the_local_result(study, options, tmp_path, monkeypatch):
    local = timeless(study(Level(), DATA, seed=7, **options))
    with ThreadPoolExecutor(1) as executor:
        assert timeless(study(Level(), DATA, seed=7, scheduler=executor, resume=tmp_path, **options)) == local
    monkeypatch.setattr(samplers, "sample", None)
    assert timeless(study(Level(), DATA, seed=7, resume=tmp_path, **options)) == local


def test_several_models_are_sent_away_and_kept_one_to_a_job(tmp_path, monkeypatch):
    models, sent = [Level(), Level("drops a row")], []

    class Counting(ThreadPoolExecutor):
        def submit(self, *job):
            sent.append(job)
            return super().submit(*job)

    with Counting(1) as executor:
        away = batch(zoo.validate, models, DATA, seed=7, scheduler=executor, resume=tmp_path)
    assert (len(sent), list(away.table.verdict)) == (2, ["pass", "fail"])
    assert timeless(away.results[repr(models[1])]) == timeless(zoo.validate(models[1], DATA, seed=7))
    monkeypatch.setattr(samplers, "sample", None)
    assert batch(zoo.validate, models, DATA, seed=7, resume=tmp_path).to_json() == away.to_json()


def test_right_fits_are_calibrated(tmp_path):
    result = zoo.calibrate(Level(), DATA, seed=1)
    assert result.verdict == "pass"
    assert list(result.table.index) == ["log_likelihood", "mu"]
    assert "stays inside the band" in result.report(tmp_path / "page.html").read_text()


def test_nuts_on_swapped_data_is_calibrated():
    result = zoo.calibrate(Level(), DATA, seed=1, sampler="nuts", form="textbook", simulations=100, chains=1)
    assert (result.verdict, result.route) == ("pass", "nuts, textbook form")


def test_a_sampler_that_ignores_the_data_is_caught_by_the_likelihood():
    result = zoo.calibrate(Level("ignores the data"), DATA, seed=1)
    assert result.verdict == "fail"
    assert result.table.p_value["log_likelihood"] < 1e-10 and result.table.p_value["mu"] > 1e-4


@pytest.mark.parametrize(("fault", "words"), [("biased", "too high"), ("narrow", "too narrow"), ("wide", "too wide")])
def test_a_miscalibration_is_named(fault, words):
    result = zoo.calibrate(Level(fault), DATA, seed=1)
    assert result.verdict == "fail"
    assert any("of mu" in sentence and words in sentence for sentence in result.summary())


def test_slow_chains_are_lengthened_before_they_are_ranked():
    result = zoo.calibrate(Level("sticky"), DATA, seed=1, draws=200)
    assert result.verdict == "pass"  # as they come, each pair of chains is worth ten draws


def test_few_or_lost_simulations_cannot_pass():
    assert zoo.calibrate(Level(), DATA, seed=1, simulations=20).verdict == "inconclusive"
    result = zoo.calibrate(Level("gives up"), DATA, seed=1)
    assert result.verdict == "inconclusive"
    assert "could not be fitted; the first: too high" in str(result)


def test_a_subset_of_rows_is_the_scope():
    assert zoo.calibrate(Level(), DATA, seed=1, simulations=5, rows=4).scope == "checked on a subset of 4 rows"


def test_the_exact_band_and_p_value_match_simulation():
    n, levels, repeats = 60, 10, 200_000
    counts = np.random.default_rng(0).multinomial(n, np.full(levels, 1 / levels), repeats).cumsum(axis=1)[:, :-1]
    low, high = uniformity.band(n, levels, 0.05)
    left = ((counts < low) | (counts > high)).any(axis=1).mean()
    assert left == pytest.approx(1 - uniformity.coverage(low, high, n), abs=4.5 * np.sqrt(0.05 / repeats))
    assert 0.035 < left < 0.052
    each = stats.binom(n, np.arange(1, levels) / levels)
    tails = np.minimum(each.cdf(counts[:20_000]), each.sf(counts[:20_000] - 1)).min(axis=1)
    for k in range(5):
        ranks = np.repeat(np.arange(levels), np.diff(counts[k], prepend=0, append=n))
        assert uniformity.p_value(ranks, levels) == pytest.approx(np.mean(tails <= tails[k] * 1.000001), abs=0.016)


@pytest.mark.slow
@pytest.mark.parametrize("name", list(methods()))
def test_every_method_passes_on_the_motorcycle_data(name, mcycle):
    assert zoo.validate(name, mcycle, seed=0).verdict == "pass"


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, method in methods().items() if method().proper])
def test_every_proper_method_is_calibrated(name, sine):
    assert zoo.calibrate(name, zoo.Data(*sine), seed=0, simulations=100).verdict == "pass"


def test_a_brief_validation_takes_the_inputs_that_matter_and_says_so():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 70))
    data = zoo.Data(X, 5 * X[:, -1] + rng.normal(size=200))
    result = zoo.validate("bayes-linear", data, seed=1, brief=True)
    assert all("60 of the 70 inputs" in leg.scope for leg in result.legs.values())
    assert len(result.fit.data.features) == 60 and data.features[-1] in result.fit.data.features
    assert "60 of the table's 70 inputs" in result.model_check.notes[-1]
