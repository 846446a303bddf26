"""What a calibration found: whether the ranks are uniform, and if not, in what way."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from zoo.diagnostics.diagnosis import listed
from zoo.models import Array, Method, Model, Verdict, name_of
from zoo.runtime.results import Result
from zoo.studies.check.agreement import POWER
from zoo.tables import Data

from . import uniformity
from .simulation import LEVELS, Outcome
from .subjects import LIKELIHOOD

if TYPE_CHECKING:
    from zoo.reporting import Page

FALSE_ALARMS = 0.005  # in a run, shared among the quantities
LEAST_SIMULATIONS = 100
DOUBTFUL = 0.1  # the share of simulations that may be lost or mix badly in a pass


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Result):
    """Whether the truths' ranks among the posterior draws are uniform."""

    model: "Method | Model"
    resolved: Method | None  # a method with the prior that the truths came from
    data: Data | None
    names: tuple[str, ...]
    outcomes: tuple[Outcome, ...]
    scope: str
    seed: int
    seconds: float

    levels = LEVELS

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """A row for each simulation that was fitted, and a column for each quantity."""
        return pd.DataFrame([each.ranks for each in self.outcomes if each.ranks is not None], columns=self.names)

    @cached_property
    def band(self) -> tuple[Array, Array]:
        """The least and greatest number of ranks ≤ 0, 1, … that any quantity may have."""
        return uniformity.band(len(self.ranks), LEVELS, FALSE_ALARMS / len(self.names))

    @cached_property
    def table(self) -> pd.DataFrame:
        """By quantity: where the truth lies in the posterior (`shift`, ideally 0) and how widely (`spread`, ideally 1),
        both in posterior sds; the ECDF's p-value; and whether the ECDF leaves its band."""
        scores = special.ndtri((np.arange(LEVELS) + 0.5) / LEVELS)
        (low, high), rows = self.band, {}
        for name, column in self.ranks.items():
            ranks = column.to_numpy()
            counts, z = uniformity.ecdf(ranks, LEVELS), scores[ranks] / scores.std()
            outside = bool(((counts < low) | (counts > high)).any())
            rows[name] = z.mean(), z.std(), uniformity.p_value(ranks, LEVELS), outside
        columns = ["shift", "spread", "p_value", "off"]
        return pd.DataFrame(list(rows.values()), index=list(rows), columns=columns).rename_axis("quantity")

    @property
    def lost(self) -> int:
        return len(self.outcomes) - len(self.ranks)

    @property
    def unmixed(self) -> int:
        return sum(not each.mixed for each in self.outcomes)

    @property
    def verdict(self) -> Verdict:
        if self.table.off.any():
            return "fail"
        doubtful = self.lost + self.unmixed > DOUBTFUL * len(self.outcomes)
        return "inconclusive" if doubtful or len(self.outcomes) < LEAST_SIMULATIONS else "pass"

    @property
    def unseen(self) -> float:
        """A bias, in posterior sds and in every simulation, that is caught at least 95 times in 100."""
        n, most = len(self.ranks), self.band[1][LEVELS // 2 - 1]
        share = (most + 0.5) / n
        return float(special.ndtri(min(share + special.ndtri(POWER) * np.sqrt(max(share * (1 - share), 0) / n), 1)))

    @property
    def route(self) -> str:
        """The samplers and forms that ran, the most used first."""
        fitted = [each for each in self.outcomes if each.ranks is not None]
        used = Counter(f"{each.sampler}, {each.form} form" if each.form else each.sampler for each in fitted)
        return "; ".join(f"{name} ({count:,})" if len(used) > 1 else name for name, count in used.most_common())

    @property
    def title(self) -> str:
        if isinstance(self.model, Method):
            assert self.data is not None
            return f"{name_of(self.model)} on {self.data.target}"
        free, observed = ([rv.name for rv in each] for each in (self.model.free_RVs, self.model.observed_RVs))
        return f"{listed(free)} given {listed(observed)}"

    def summary(self) -> list[str]:
        """The reasons for the verdict."""
        return list(self._reasons())

    def advice(self) -> list[str]:
        if self.verdict == "fail":
            other = 'form="whitened"' if self.resolved else "another parametrisation"
            return [f"Calibrate another sampler, or {other}: what then passes was not at fault."]
        steps = ["Run more simulations."] if len(self.outcomes) < LEAST_SIMULATIONS else []
        if self.lost + self.unmixed:
            steps.append("Raise the number of draws, or tighten the priors.")
        return steps if self.verdict == "inconclusive" else []

    def _reasons(self) -> Iterator[str]:
        total, off = len(self.outcomes), self.table[self.table.off].sort_values("p_value", kind="stable")
        if off.empty:
            yield f"In {len(self.ranks):,} simulations, the ranks of all {len(self.names)} quantities look uniform."
            if np.isfinite(self.unseen):
                yield f"A bias of up to {self.unseen:.2g} posterior sd could have gone unseen."
        else:
            yield f"In {len(self.ranks):,} simulations, the ranks of {listed(list(off.index))} are not uniform."
        for name, shift, spread in off.head(3)[["shift", "spread"]].itertuples():
            if abs(shift) > np.sqrt(2) * abs(np.log(max(spread, 1e-9))) or abs(shift) > 1:
                yield f"The draws of {name} lie {abs(shift):.2g} sd or more too {'low' if shift > 0 else 'high'}."
            else:
                width = "narrow" if spread > 1 else "wide"
                yield f"The posterior of {name} is too {width}: truths scatter {spread:.2g} times as far as it says."
        if list(off.index) == [LIKELIHOOD]:
            yield "When only the likelihood is off, the sampler ignores some of the data or loses a dependence."
        if total < LEAST_SIMULATIONS and off.empty:
            yield f"A pass needs at least {LEAST_SIMULATIONS} simulations."
        if self.lost:
            first = next(each.error for each in self.outcomes if each.ranks is None)
            yield f"{self.lost:,} of {total:,} simulated data sets could not be fitted; the first: {first}."
        if self.unmixed:
            yield f"In {self.unmixed:,} of {total:,}, even lengthened chains were worth under {LEVELS - 1} draws."
        if diverged := sum(each.diverged for each in self.outcomes):
            yield f"In {diverged:,} of {total:,}, some draws diverged."

    def page(self) -> "Page":
        from zoo.reporting.pages.calibration import page

        return page(self)

    def to_dict(self) -> dict[str, Any]:
        subject = {"model": self.title}
        if self.data is not None:
            subject = {"model": repr(self.model), "resolved_model": repr(self.resolved), "target": self.data.target}
        return {
            **subject,
            "verdict": self.verdict,
            "scope": self.scope,
            "summary": self.summary(),
            "advice": self.advice(),
            "sampler": self.route,
            "seed": self.seed,
            "simulations": len(self.outcomes),
            "lost": self.lost,
            "unmixed": self.unmixed,
            "unseen": self.unseen,
            "table": self.table.to_dict(orient="index"),
            "rank_counts": {name: np.bincount(x, minlength=LEVELS).tolist() for name, x in self.ranks.items()},
            "seconds": self.seconds,
        }

    def __str__(self) -> str:
        furthest = self.table.nsmallest(12, "p_value").reset_index()
        formats = {"shift": "{:+.2f}".format, "spread": "{:.2f}".format, "p_value": "{:.2g}".format}
        return "\n".join(
            [
                ": ".join(filter(None, [self.title, self.verdict, self.scope])),
                *self.summary(),
                *self.advice(),
                f"Fitted by {self.route}; seed {self.seed}.",
                "",
                "Furthest from uniform:",
                furthest.to_string(index=False, formatters=formats),
            ]
        )
