"""Numbers as captions and tables give them."""

import math

from zoo.tables.names import counted

SEE_CHECK = "The model check, at the top of the page, says whether that is enough to matter."


def rounded(value: float, spread: float | None = None) -> str:
    """To three digits or, given a `spread`, to that spread's second digit, so that a large offset hides nothing."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "−∞"
    if value == 0:
        return "0"
    size = math.floor(math.log10(abs(value)))
    last = size - 2
    if spread is not None and 0 < spread < math.inf:
        last = max(math.floor(math.log10(spread)) - 1, size - 15)
    plain = -5 <= max(size, last) < 7
    text = f"{value:z,.{max(-last, 0)}f}" if plain else f"{value:.{max(size - last, 0)}e}"
    return text.replace("-", "−")


def share_of(shown: int, total: int, noun: str = "row") -> str:
    """ "the 30 rows" or "a random 2,000 of the 50,000 rows"."""
    return f"{'' if shown == total else f'a random {shown:,} of '}the {counted(total, noun)}"
