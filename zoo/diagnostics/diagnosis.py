"""Whether a run can be trusted, in words, and what to do if it cannot.

The thresholds for R-hat and ESS are those of Vehtari et al. (2021); that for energy is Betancourt's (2016).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from zoo.models import ENSEMBLE, Array, Draws, Labels, Note, Sample, Verdict
from zoo.runtime.results import Displayed

from .convergence import LEAST_DRAWS, convergence, elements, still, suspects
from .geometry import Funnel, Gathering, find_funnel, find_gathering, find_label_switching

R_HAT_DOUBT, R_HAT_FAIL = 1.01, 1.05
LEAST_ESS = 400
LEAST_BFMI = 0.3
DIVERGENCE_FAIL = 0.01  # the share of draws
MOST_JUDGED = 400  # scalars; of more, a cheap screen picks the worst
APPROXIMATIONS = {
    "advi": "ADVI",
    "fullrank-advi": "Full-rank ADVI",
    "pathfinder": "Pathfinder",
    "laplace": "The Laplace approximation",
    "variational": "This trace has the marks of variational inference, not of MCMC. That",
}
SEVERITY: tuple[Verdict, ...] = ("pass", "inconclusive", "fail")

LONGER = "Run longer chains: raise the number of draws."
REFEREE = 'Fit again with sampler="auto", or measure the error with `zoo race`.'
SAMPLE = "Sample the same model with pm.sample, and compare: an approximation is often too narrow."

type Finding = tuple[Note, str]
"""What was found, and what to do about it, if anything."""


@dataclass(frozen=True)
class Diagnosis(Displayed):
    """Whether draws can be trusted as the posterior. The verdict is that of the worst note."""

    verdict: Verdict
    notes: tuple[Note, ...]  # the worst first
    advice: tuple[str, ...] = ()
    table: pd.DataFrame | None = field(default=None, compare=False, repr=False)  # `convergence`, for Markov chains
    gathering: Gathering | None = None
    funnel: Funnel | None = None

    def __str__(self) -> str:
        advice = ["Next:", *self.advice] if self.advice else []
        return " ".join([f"{self.verdict}.", *(note.text for note in self.notes), *advice])

    def to_dict(self) -> dict[str, object]:
        return {"verdict": self.verdict, "notes": [note.text for note in self.notes], "advice": list(self.advice)}


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The gravest of these verdicts, or a pass if there are none."""
    return max(verdicts, key=SEVERITY.index, default="pass")


def listed(names: Sequence[str], most: int = 3) -> str:
    """Names in a sentence: "a, b, c and 5 more"."""
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most + 1 else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def diagnose(
    sample: Sample, monitored: Draws, labels: Labels, notes: Sequence[Note] = (), *, foreign: bool = False
) -> Diagnosis:
    """`monitored` is chain × draw × …, and empty where a fit has no draws.

    A `foreign` trace comes from a model that is not the zoo's, so its owner can change the model and the sampler.
    """
    scalars = elements(monitored, labels)
    broken = [name for name, x in scalars.items() if not np.isfinite(x).all()]
    findings: list[Finding] = []
    table = gathering = funnel = None
    if broken:
        note = Note(f"Some draws of {listed(broken)} are NaN or infinite.", "fail")
        findings.append((note, "Look for an overflow, a division by zero or a prior that allows extreme values."))
    if not scalars:
        findings.append((Note("There are no posterior draws to judge.", "inconclusive"), ""))
    elif sample.sampler in APPROXIMATIONS:
        text = f"{APPROXIMATIONS[sample.sampler]} only approximates the posterior, and R-hat and ESS cannot check it."
        findings.append((Note(text, "inconclusive"), SAMPLE if foreign else REFEREE))
    elif sample.sampler == ENSEMBLE:
        pass  # its own notes say how stable it is
    elif sample.independent:
        source = "the exact posterior" if sample.sampler == "exact" else f"the {sample.sampler} sampler"
        text = f"The {next(iter(scalars.values())).size:,} draws are independent ones from {source}"
        findings.append((Note(f"{text}, so there is no chain to converge."), ""))
    elif next(iter(scalars.values())).shape[1] < LEAST_DRAWS:
        findings.append((Note(f"Chains of under {LEAST_DRAWS} draws cannot be judged.", "inconclusive"), LONGER))
    else:
        finite = {name: x for name, x in scalars.items() if name not in broken}
        moving = {name: x for name, x in finite.items() if not still(x).all()}
        # Variables with few elements are always judged: a model's scales are among them.
        small = elements({name: x for name, x in monitored.items() if x[0, 0].size <= 10}, labels)
        chosen = {*small, *suspects(moving, MOST_JUDGED)} if len(scalars) > MOST_JUDGED else set(scalars)
        table = convergence({name: x for name, x in scalars.items() if name in chosen}, {})
        judged = {name: moving[name] for name in table.index if name in moving}
        diverging = np.asarray(sample.stats.get("diverging", False), dtype=bool)
        gathering = find_gathering(judged, diverging)
        mixing = [*_mixing(table, len(next(iter(scalars.values()))), len(scalars)), *_energy(sample.stats, foreign)]
        if judged and (diverging.any() or any(note.verdict != "pass" for note, _ in mixing)):
            slowest = [str(name) for name in table.ess_bulk.dropna().nsmallest(2).index]
            funnel = find_funnel(monitored, judged, gathering, slowest)
        findings += [*_stuck(finite, monitored, foreign), *_divergences(diverging, gathering, funnel, foreign)]
        switched = find_label_switching(monitored) if foreign else []
        findings += _label_switching(switched, table)
        findings += [(note, "") for note, _ in mixing] if funnel or switched else mixing  # longer chains cure neither
    findings += [(note, "") for note in (*sample.notes, *notes)]
    findings.sort(key=lambda finding: -SEVERITY.index(finding[0].verdict))
    found = tuple(dict.fromkeys(note for note, _ in findings))
    advice = tuple(dict.fromkeys(step for _, step in findings if step))
    return Diagnosis(worst(note.verdict for note in found), found, advice, table, gathering, funnel)


def _stuck(scalars: Draws, variables: Draws, foreign: bool) -> Iterator[Finding]:
    constant, stuck, rare, chains = [], [], [], set()
    for name, x in scalars.items():
        frozen = still(x)
        if frozen.all() and (x == x[0, 0]).all():
            constant.append(name)
        elif frozen.any() and x.dtype.kind != "f" and np.mean(x == x[frozen][0, 0]) > 0.99:
            rare.append(name)  # a discrete value that is nearly certain
        elif frozen.any():
            stuck.append(name)
            chains.update(np.flatnonzero(frozen).tolist())
    restart = "Check the starting values and the log density there, tune for longer, and sample again."
    if stuck:
        which = ("Chain {} is" if len(chains) == 1 else "Chains {} are").format(listed([*map(str, sorted(chains))]))
        yield Note(f"{which} stuck, holding one value of {listed(stuck)} throughout.", "fail"), restart
    if constant and len(constant) == len(scalars):
        yield Note(f"Every chain is stuck: {listed(constant)} stayed constant from the start.", "fail"), restart
    elif constant:
        # Fixed elements of a matrix are usual. A whole variable that is fixed could as well be a stuck sampler.
        doubt = foreign and any(x.size and (x == x[0, 0]).all() for x in variables.values())
        text = f"Constant in every draw, and so without R-hat or ESS: {listed(constant)}."
        advice = "If a constant variable is not fixed by design, its sampler is stuck: check its step method."
        yield (Note(text, "inconclusive"), advice) if doubt else (Note(text), "")
    if rare:
        yield Note(f"Nearly constant, with chains that hold one value throughout: {listed(rare)}."), ""


def _label_switching(switched: Sequence[str], table: pd.DataFrame) -> Iterator[Finding]:
    if switched:
        text = f"Label switching: the components of {listed(switched)} trade places, though the chains agree on their"
        text += " sorted values. A summary of one component mixes several, though a mixture's predictions are unharmed."
        advice = "Order the components, as with transform=pm.distributions.transforms.ordered and initial values in"
        advice += " order, or summarise only what does not depend on their labels."
        yield Note(text, "fail" if (table.r_hat > R_HAT_FAIL).any() else "inconclusive"), advice


def _mixing(table: pd.DataFrame, chains: int, total: int) -> Iterator[Finding]:
    if chains == 1:
        text = "There is only one chain, so R-hat cannot tell whether another would find a different answer."
        yield Note(text, "inconclusive"), "Run four chains."
    r_hat, ess = table.r_hat.dropna(), table[["ess_bulk", "ess_tail"]].min(axis=1).dropna()
    if ess.empty:
        return
    high, low = r_hat[r_hat > R_HAT_DOUBT].sort_values(ascending=False), ess[ess < LEAST_ESS].sort_values()
    if len(high):
        text = f"R-hat exceeds {R_HAT_DOUBT} for {listed(list(high.index))}, reaching {high.iloc[0]:.3f}."
        if high.iloc[0] > R_HAT_FAIL:
            modes = "If longer chains still disagree, the posterior has several modes or needs tighter priors."
            yield Note(f"The chains disagree: {text}", "fail"), f"{LONGER} {modes}"
        else:
            yield Note(f"The chains do not quite agree: {text}", "inconclusive"), LONGER
    if len(low):
        kind = "bulk" if table.ess_bulk[low.index[0]] == low.iloc[0] else "tail"
        text = f"The effective sample size is under {LEAST_ESS} for {listed(list(low.index))}"
        note = Note(f"{text}, down to a {kind} ESS of {low.iloc[0]:.0f}.", "inconclusive")
        yield note, "" if len(high) else LONGER
    if not len(high) and not len(low):
        agree = f"The {chains} chains agree (R-hat at most {r_hat.max():.3f}), and the" if len(r_hat) else "The"
        yield Note(f"{agree} smallest effective sample size is {ess.min():,.0f}."), ""
    if total > len(table):
        text = f"R-hat and ESS cover {len(table):,} of the {total:,} quantities: a screen of all picked the worst."
        yield Note(text), ""


def _divergences(
    diverging: Array, gathering: Gathering | None, funnel: Funnel | None, foreign: bool
) -> Iterator[Finding]:
    count, texts = int(diverging.sum()), []
    advice = 'Use sampler="auto" and form="auto" if you did not; otherwise tighten the priors or simplify the model.'
    if foreign:
        advice = "Raise target_accept to 0.95 or more; if divergences remain, reparameterise or tighten the priors."
    if count:
        texts.append(f"{count:,} of {diverging.size:,} draws ended in a divergence, so the sampler may miss a region.")
    elif diverging.ndim:
        yield Note("No draw diverged."), ""
    if gathering:
        texts.append(f"The divergences gather where {gathering}.")
    if funnel:
        texts.append(f"The posterior is a funnel: {funnel}.")
        if foreign:
            advice = f"Write {funnel.members} in non-centred form: its mean, plus its scale times a standard normal."
    if texts:
        grave = diverging.mean() >= DIVERGENCE_FAIL or gathering is not None
        yield Note(" ".join(texts), "fail" if grave else "inconclusive"), advice


def bfmi(stats: Draws) -> Array | None:
    """Each chain's Bayesian fraction of missing information; None for a sampler with no energy."""
    energy = stats.get("energy")
    if energy is None or not np.isfinite(energy).all() or still(energy).any():
        return None
    from arviz_stats.base import array_stats  # only now, since it is slow to import

    return array_stats.bfmi(energy)


def _energy(stats: Draws, foreign: bool) -> Iterator[Finding]:
    fractions = bfmi(stats)
    if fractions is not None and fractions.min() < LEAST_BFMI:
        text = (
            f"Energy changes too slowly for the tails to be explored (BFMI {fractions.min():.2f}, under {LEAST_BFMI})."
        )
        yield Note(text, "inconclusive"), "Give the scale parameters priors with lighter tails." if foreign else ""
    capped = np.mean(stats.get("reached_max_treedepth", 0))
    if capped > 0.05:
        yield Note(f"{capped:.0%} of draws reached the greatest tree depth, which costs time but adds no bias."), ""
