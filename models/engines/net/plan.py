"""How many runs a net gets, and how long they are."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...neural_net import FEW_ROWS, NeuralNet, default_hidden, mixing_rows, weight_count

WARMUP, DRAWS = 50, 25  # of one short run
LONGEST = 320  # leapfrog steps in a trajectory, on average


@dataclass(frozen=True)
class Plan:
    """A round adds one run to each chain. Effort is counted in gradients, not seconds, so a seed fixes the result."""

    warmup: int
    draws: int
    steps: int  # the most leapfrog steps in a trajectory, on average
    rounds: int = 1  # unless the runs agree sooner
    most_rounds: int = 1  # if the predictions are not stable by then
    long: bool = True  # whether the runs are long enough for R-hat to judge them

    @classmethod
    def of(cls, rows: int, widths: tuple[int, ...], microseconds: float, draws: int | None) -> Self:
        """`microseconds` are those of one gradient."""
        steps = int(np.clip(120_000 / microseconds, 64, 128 if rows <= FEW_ROWS else LONGEST))
        if draws is not None:
            return cls(int(np.clip(draws // 2, WARMUP, 250)), draws, steps)
        if rows <= mixing_rows(widths):
            return cls(250, 1000, steps, 3, 4)
        rounds = 4 if steps * microseconds < 100_000 else 2
        return cls(WARMUP, DRAWS, steps, rounds, 3 * rounds, long=False)


def gradient_microseconds(rows: int, parameters: int, has_link: bool = False) -> float:
    """Roughly, on a quick machine. A row of the likelihood costs as much as 100 weights, or 600 through a link."""
    return 3 + rows * (parameters + (600 if has_link else 100)) / 10_000


def seconds(model: NeuralNet, rows: int, inputs: int, draws: int | None) -> float:
    """For four chains, if the predictions are stable by the end of the planned rounds."""
    widths = (inputs, *model.replaced(hidden=model.hidden or default_hidden(rows)).layers)
    microseconds = gradient_microseconds(rows, weight_count((*widths, 1)))
    plan = Plan.of(rows, widths, microseconds, draws and draws // 4)
    return 7e-6 * microseconds * plan.steps * (plan.warmup + plan.draws) * (1 if plan.long else plan.rounds)
