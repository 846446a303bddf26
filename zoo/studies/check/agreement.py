"""Do these draws come from that distribution? The one engine behind `validate`, `check` and `race`, on bare arrays."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd
from scipy import special

from zoo.diagnostics.convergence import element_names
from zoo.diagnostics.diagnosis import listed
from zoo.models import Array, Draws, Labels, Marginal, Referee, Sample, Verdict, in_chains

from .dependence import claimed_pairs, untested_dependence
from .discrepancies import LEVELS, TAILS, Chains, Exact, Pair, Test, constant
from .findings import EVIDENCE, evidence_sentence, finding, remoteness

REFERENCE_DRAWS = 20_000
MAX_QUANTITIES = 1000
MIN_DRAWS = 8  # in each chain
RHAT = 1.01
POWER = 0.95

FAMILY = {
    **dict.fromkeys(["mean", "median", "value"], "mean"),
    **dict.fromkeys(["sd", "spread"], "sd"),
    **dict.fromkeys(["funnel", "shared scale"], "scale"),
    "CDF": "cdf",
    "correlation": "correlation",
}
FALSE_ALARMS = {"mean": 0.0018, "sd": 0.0011, "quantile": 0.0002, "cdf": 0.0004, "correlation": 0.0003, "scale": 0.0002}
"""Each family's share of a run's chance of a false alarm, split evenly among its tests. Small errors in means and
sds are the hardest to see, so they get the most."""

MUST_SEE = {"mean": 0.1, "median": 0.1, "sd": np.log(1.1), "spread": np.log(1.07), "correlation": 0.3}
"""What a pass rules out. Stretching a t distribution with 3 degrees of freedom by 10% stretches its scores by 7%."""

UNSEEN = {
    "mean": "{:.2g} sd in a mean",
    "sd": "{:.1%} in an sd",
    "pooled": "{:.1%} in all sds together",
    "cdf": "{:.2g} in a CDF",
    "correlation": "{:.2g} in a correlation",
    "evidence": "{:.2g} in the log evidence",
}
HELD = "if those in one mean or sd shift or stretch a coordinate with the others held. Other kinds could be larger"

type Basis = Literal["reference", "gradient", "gradient, others held", "evidence"]
"""What the draws were held to."""

type Tester = Callable[[Sample], Agreement]


@dataclass(frozen=True, eq=False)
class Reference:
    """The right answer: draws (chain × draw × …) of every variable to compare, and exact marginals of any."""

    draws: Draws
    marginals: Mapping[str, Marginal] = field(default_factory=dict)
    independent: bool = True  # False for a Markov chain, whose own error is then larger
    joint: Sequence[Sequence[str]] | None = None  # the sets of variables whose dependence is claimed; None: all
    scope: str = ""  # the part of the posterior that it is limited to
    caveats: tuple[str, ...] = ()  # what a pass says nothing of
    notes: tuple[str, ...] = ()  # how it was read, which bears on any verdict
    obstacle: str = ""  # why it is not good enough to judge by
    evidence: Tester | None = None  # of a claimed log evidence, which `judge` makes as well
    prepare: "Callable[[Draws, bool], tuple[Draws, Reference]] | None" = None
    """`judge` calls this with the subject's draws, and whether they are independent. It adds the quantities that come
    from those, such as single elements, and gives the reference to use, which those draws may have made more exact."""

    @classmethod
    def of(cls, referee: Referee, rng: np.random.Generator, size: int = REFERENCE_DRAWS) -> Self:
        """`size` draws of a method's closed form, with its marginals."""
        return cls(in_chains(referee.draw(rng, size), 1), referee.marginals)

    @cached_property
    def exact(self) -> Exact:
        """What the marginals give of every element, in the order of `draws`."""
        parts = [_exact(draws, self.marginals.get(name)) for name, draws in self.draws.items()]
        return Exact(*map(np.concatenate, zip(*parts, strict=True)))


def _exact(draws: Array, marginal: Marginal | None) -> Exact:
    shape, size = draws.shape[2:], draws[0, 0].size
    ordered = np.sort(draws.reshape(-1, size).T.astype(float, order="C"), axis=1)
    grid = ordered[:, (LEVELS * ordered.shape[1]).astype(int)]

    def columns(values: Sequence[Array | float]) -> Array:
        """Element × value, from values that are each one for every element or one for all."""
        return np.column_stack([np.broadcast_to(np.ravel(each), size) for each in values])

    if marginal is None:
        mean, tails = np.full(size, np.nan), np.full((size, len(TAILS)), np.nan)
        return Exact(mean, mean, tails, tails, grid, np.full(grid.shape, np.nan))
    mean, sd = columns([marginal.mean(), np.nan_to_num(marginal.std(), nan=np.inf, posinf=np.inf)]).T
    quantiles = [marginal.ppf(tail) for tail in TAILS]
    own_shape = np.shape(quantiles[0]) if np.size(quantiles[0]) == size else shape
    cdf = columns([marginal.cdf(points.reshape(own_shape)) for points in grid.T])
    return Exact(mean, sd, columns(quantiles), columns([marginal.cdf(each) for each in quantiles]), grid, cdf)


@dataclass(frozen=True, eq=False)
class Agreement:
    """The tests made on one set of draws, by `agree` or by `stein`.

    `table` has the fields of `Test`, its `family`, the `limit` on |z| after correcting for the number of tests, whether
    the statistic is `off`, the largest error that could have gone `unseen`, and the one that a pass `must_see`.
    """

    table: pd.DataFrame
    tests: int  # more than the table's rows if there were many pairs
    rhat: float  # the largest, the reference's included; NaN where it is not used
    basis: Basis = "reference"
    caveats: tuple[str, ...] = ()  # what a pass says nothing of
    obstacle: str = ""  # why no number of draws would bring a pass
    remedy: str = "Test against a formula or reference draws, or write the model in other coordinates."  # for that
    notes: tuple[str, ...] = ()  # how the question was read, which bears on any verdict

    @classmethod
    def impossible(cls, statistic: str, shares: Mapping[str, float]) -> Self:
        """The failure of draws that need no statistics. `shares` has, by quantity, how many of them are at fault."""
        faults = {name: share for name, share in shares.items() if share > 0}
        rows = [Test(name, statistic, share, 0.0, share, 0.0, np.inf, np.nan) for name, share in faults.items()]
        table = pd.DataFrame(rows, columns=Test._fields).astype(dict.fromkeys(Test._fields[2:], float))
        table = table.assign(family="impossible", limit=1.0, off=True, unseen=np.nan, must_see=np.nan)
        return cls(table, len(table), np.nan, "gradient")

    @classmethod
    def inapplicable(cls, obstacle: str) -> Self:
        """No tests, and the reason."""
        return dataclasses.replace(cls.impossible("", {}), obstacle=obstacle)

    def beside(self, other: "Agreement") -> Self:
        """These tests and some more of the same draws."""
        tables = [table for table in (self.table, other.table) if len(table)] or [self.table]
        blocked = self if self.obstacle else other
        return dataclasses.replace(
            self,
            table=pd.concat(tables, ignore_index=True),
            tests=self.tests + other.tests,
            rhat=float(np.fmax(self.rhat, other.rhat)),
            caveats=self.caveats + other.caveats,
            notes=self.notes + other.notes,
            obstacle=blocked.obstacle,
            remedy=blocked.remedy,
        )

    @property
    def evidence(self) -> pd.Series | None:
        """The test of a claimed log evidence, if one was made."""
        rows = self.table[self.table.statistic == EVIDENCE]
        return rows.iloc[0] if len(rows) else None

    @property
    def converged(self) -> bool:
        """Whether R-hat, if it is used, allows a verdict."""
        return not self.rhat > RHAT

    @property
    def ess(self) -> float:
        """The smallest effective sample size of any statistic."""
        return float(self.table.ess.min())

    @property
    def error(self) -> float:
        """The largest error of a mean, in sds, or of an sd, as a log ratio."""
        return float(self.table.error[self.table.family.isin(["mean", "sd"])].abs().max())

    @property
    def off(self) -> pd.DataFrame:
        """The tests that are past their limit: the furthest first, but those that may only echo another last."""
        furthest = self.table[self.table.off].sort_values("z", key=abs, ascending=False, kind="stable")
        return furthest.iloc[np.argsort([remoteness(row) for row in furthest.itertuples()], kind="stable")]

    @property
    def excess(self) -> float:
        """The largest |z| as a multiple of its limit."""
        return float((self.table.z.abs() / self.table.limit).max())

    @property
    def unseen(self) -> dict[str, float]:
        """By family, the error that is caught 95 times in 100: in sds for a mean, and as a fraction for an sd."""
        worst = self.table.groupby("family").unseen.max().dropna()
        found = {family: float(worst[family]) for family in UNSEEN if family in worst}
        ratios = {family: float(np.expm1(min(found[family], 700))) for family in ("sd", "pooled") if family in found}
        return found | ratios

    @property
    def shortfall(self) -> float:
        """How many times more draws a pass needs; at most 1 if these are enough."""
        return float(np.square((self.table.unseen / self.table.must_see).fillna(0).to_numpy().max(initial=0)))

    @property
    def verdict(self) -> Verdict:
        """Chains that have not converged convict nobody, unless they nearly have and are far off."""
        if self.excess > 1 and (self.converged or (self.rhat < 1.1 and self.excess > 3)):
            return "fail"
        return "pass" if self.converged and self.shortfall <= 1 and not self.obstacle else "inconclusive"

    def findings(self, most: int = 4) -> list[str]:
        """Which quantities are off, and by how much: each by its worst statistic, and at most `most` of them."""
        rows = self.off.drop_duplicates("quantity").head(most)
        sentences = [finding(row, estimated=self.basis != "reference") for row in rows.itertuples()]
        if len(self.off) > len(sentences):
            sentences.append(f"In all, {len(self.off):,} of the {self.tests:,} statistics are off.")
        if self.evidence is not None and EVIDENCE not in set(rows.statistic):
            sentences.append(evidence_sentence(self.evidence))
        return sentences

    def precision(self) -> str:
        """How large an error could have gone unseen."""
        if not self.unseen:
            return "Errors of any size could have gone unseen."
        sizes = listed([UNSEEN[family].format(size) for family, size in self.unseen.items()], len(UNSEEN))
        if self.basis == "gradient, others held":
            return f"Errors of up to {sizes} could have gone unseen, {HELD}."
        return f"Errors of up to {sizes} could have gone unseen."


def agree(draws: Draws, reference: Reference, *, independent: bool = False, labels: Labels | None = None) -> Agreement:
    """Compare draws with a reference, on each variable that it has. Right draws fail in at most 0.4% of runs.

    Args:
        draws: By variable, each chain × draw × …
        reference: The right answer.
        independent: Whether the draws are independent ones, and not Markov chains.
        labels: Names for the variables' elements.

    Example:
        >>> reference = Reference({"x": rng.normal(size=(1, 20_000))}, {"x": stats.norm()})
        >>> agree({"x": rng.laplace(0, 0.5**0.5, (4, 2000))}, reference).verdict
        'fail'
    """
    require_comparable(draws, reference)
    if reference.obstacle:
        remedy = "Give the log density in coordinates where it is simpler, or give reference draws."
        return dataclasses.replace(Agreement.inapplicable(reference.obstacle), basis="reference", remedy=remedy)
    elements = {name: element_names(name, x.shape[2:], labels or {}) for name, x in reference.draws.items()}
    names = np.array([element for each in elements.values() for element in each], dtype=object)
    owners = np.array([name for name, each in elements.items() for _ in each])
    ours, theirs = (_stack(each, list(elements), names) for each in (draws, reference.draws))

    free = np.ptp(theirs, axis=(1, 2)) > 1e-13 * np.abs(theirs[:, 0, 0])
    tests = [constant(names[d], ours[d].ravel(), theirs[d, 0, 0]) for d in np.flatnonzero(~free)]
    i, j = claimed_pairs(owners[free], reference.joint)
    rhat, kinds = np.nan, {}
    if free.any():
        sides = Chains(ours[free], independent), Chains(theirs[free], reference.independent)
        pair = Pair(names[free], *sides, Exact(*(part[free] for part in reference.exact)))
        marginals = [*pair.locations(), *pair.widths(), *pair.tails()]
        least_ess = np.reshape([test.ess for test in marginals], (-1, free.sum())).min(axis=0)
        tests += [*marginals, *pair.cdfs(least_ess), *pair.correlations(i, j), *pair.scales(i, j)]
        rhat = np.fmax(sides[0].rhat(), sides[1].rhat()).max()
        kinds = dict(zip(pair.names, pair.kinds, strict=True))

    table = pd.DataFrame(tests)
    table["kind"] = table.quantity.map(kinds)
    table["family"] = table.statistic.map(FAMILY).fillna("quantile")
    counts = table.family.value_counts().to_dict() | {"correlation": len(i), "scale": 3 * len(i)}
    looks = counts | {"cdf": free.sum() * len(LEVELS)}  # each CDF's test is the worst of this many
    table["limit"] = limits(table, FALSE_ALARMS, looks, independent and reference.independent)
    table["off"] = table.z.abs() > table.limit
    table["unseen"] = (table.limit + special.ndtri(POWER)) * table.mcse
    table.loc[table.family == "cdf", "unseen"] += np.diff(LEVELS).max()  # a gap can hide between two points
    table["must_see"] = table.statistic.map(MUST_SEE)
    caveats = untested_dependence(owners[free], reference.joint, len(i)) + reference.caveats
    return Agreement(table, sum(counts.values()), float(rhat), caveats=caveats, notes=reference.notes)


def limits(
    table: pd.DataFrame, false_alarms: Mapping[str, float], counts: Mapping[str, int], independent: bool
) -> pd.Series:
    """Each test's limit on |z|, when its family's chance of a false alarm is split among `counts` of them."""
    level = table.family.map(false_alarms) / table.family.map(counts)
    # An autocorrelation time is itself an estimate, with about one degree of freedom for eight effective draws.
    freedom = table.ess if independent else table.ess / 8
    return -special.stdtrit(np.maximum(freedom, 2), level / 2)


def require_comparable(draws: Draws, reference: Reference) -> None:
    """A ValueError unless the draws have each of the reference's variables, in its shape and at some length."""
    require_quantities(sum(x[0, 0].size for x in reference.draws.values()))
    for name, theirs in reference.draws.items():
        if name not in draws:
            raise ValueError(f"the draws have no variable {name!r}; they have {', '.join(draws)}")
        if draws[name].shape[2:] != theirs.shape[2:]:
            raise ValueError(f"{name} has shape {draws[name].shape[2:]}, but its reference has {theirs.shape[2:]}")
        require_length(min(draws[name].shape[1], theirs.shape[1]))


def require_quantities(number: int) -> None:
    if not 0 < number <= MAX_QUANTITIES:
        raise ValueError(f"between 1 and {MAX_QUANTITIES:,} quantities can be compared, not {number:,}")


def require_length(draws: int) -> None:
    if draws < MIN_DRAWS:
        raise ValueError(f"each chain needs at least {MIN_DRAWS} draws")


def _stack(draws: Draws, variables: list[str], names: Array) -> Array:
    """Quantity × chain × draw."""
    parts = [draws[name].reshape(*draws[name].shape[:2], -1).transpose(2, 0, 1) for name in variables]
    values = np.concatenate(parts, out=np.empty((len(names), *parts[0].shape[1:])))
    finite = np.isfinite(values).all(axis=(1, 2))
    if not finite.all():
        raise ValueError(f"some draws of {names[~finite][0]} are not finite")
    return values
