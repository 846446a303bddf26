"""The section of a page that checks prediction."""

from zoo.reporting.html.blocks import Block

from .checks import Checks
from .held_out import held_out_blocks
from .replicates import replicate_blocks


def prediction_blocks(checks: Checks) -> list[Block]:
    """Every check that suits this kind of data, or a line that says why it is missing."""
    return [*replicate_blocks(checks), *held_out_blocks(checks)]
