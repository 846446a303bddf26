"""What a model check finds, what would mend it, and the verdict that follows."""

import textwrap
from dataclasses import dataclass, field
from typing import Literal

from zoo.runtime.results import Displayed

type Adequacy = Literal["adequate", "doubtful", "unchecked"]

NOUNS = {"serial": "serial correlation", "influence": "influential rows", "zeros": "pile of zeros"}
FALSE_ALARMS = 0.003  # of each kind of test, over all the columns that it tries. There are about a dozen kinds.


@dataclass(frozen=True)
class Remedy:
    """`words` suit any model. The other fields say the same to the zoo, which makes a command of them."""

    words: str
    family: str = ""
    target: str = ""  # a transform, with {} for the column
    terms: tuple[str, ...] = ()  # to add to the formula
    without: tuple[str, ...] = ()  # and to take out
    model: str = ""  # another method, which is tried before `terms`
    kernel: str = ""  # for that method, to add to one that does what the formula did
    wider_prior: bool = False

    @property
    def rescales(self) -> bool:
        """Whether it changes the scale on which the terms add up, or the noise about them."""
        return bool(self.family or self.target)


@dataclass(frozen=True)
class Finding:
    kind: str  # such as "curve" or "overdispersion"
    text: str  # what is wrong, and by how much
    remedy: Remedy
    matters: bool = True  # false for what is worth knowing, but no sign of a wrong model

    def failing_that(self) -> str:
        """The remedy, where an earlier one may make it needless."""
        words = "add curves or interactions" if self.kind == "curve" and not self.remedy.terms else self.remedy.words
        return f"If that does not also mend the {NOUNS.get(self.kind, self.kind)}, {words[0].lower()}{words[1:]}"


@dataclass(frozen=True, repr=False)
class ModelCheck(Displayed):
    """Whether the model suits the data. Only a trace can be "unchecked", for want of predictions."""

    verdict: Adequacy
    notes: tuple[str, ...]  # the findings, then what was and was not checked
    advice: tuple[str, ...] = ()
    command: str = ""  # the fit that follows the advice, as far as one can
    findings: tuple[Finding, ...] = field(default=(), compare=False)

    @property
    def kinds(self) -> list[str]:
        """Those of the findings that make the verdict doubtful."""
        return [finding.kind for finding in self.findings if finding.matters]

    def to_dict(self) -> dict[str, object]:
        return {
            "verdict": self.verdict,
            "notes": list(self.notes),
            "advice": list(self.advice),
            "kinds": self.kinds,
            "command": self.command or None,
        }

    def __str__(self) -> str:
        """A command stays on one line, so that it can be copied."""

        def item(text: str) -> str:
            whole = self.command and self.command in text
            return f"- {text}" if whole else textwrap.fill(f"- {text}", 100, subsequent_indent="  ")

        steps = ["Next:", *map(item, self.advice)] if self.advice else []
        return "\n".join([f"Model check: {self.verdict}.", *map(item, self.notes), *steps])

    __repr__ = __str__


def in_formula(name: str) -> str:
    """A column's name as a formula takes it."""
    return name if name.isidentifier() else f"`{name}`"
