"""Whether a run can be trusted, in words."""

from collections.abc import Sequence
from dataclasses import dataclass

from zoo.models import Draws, Labels, Note, Sample, Verdict


@dataclass(frozen=True)
class Diagnosis:
    verdict: Verdict
    notes: tuple[Note, ...]

    def __str__(self) -> str:
        return " ".join([f"{self.verdict}.", *(note.text for note in self.notes)])

    def to_dict(self) -> dict[str, object]:
        return {"verdict": self.verdict, "notes": [note.text for note in self.notes]}


def diagnose(sample: Sample, monitored: Draws, labels: Labels, notes: Sequence[Note] = ()) -> Diagnosis:
    """`monitored` is chain × draw × …, and empty where a fit has no draws."""
    return Diagnosis("inconclusive", (*sample.notes, *notes))
