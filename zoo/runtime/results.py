"""What every result offers: text for a terminal, HTML for a notebook, JSON and a report."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .files import require_writable

if TYPE_CHECKING:
    from zoo.reporting import Page


class Displayed:
    """A notebook shows it as `zoo.reporting.notebook` says."""

    def _repr_html_(self) -> str | None:
        from zoo.reporting import notebook

        return notebook.html(self)


class Result(Displayed):
    """What a fit or a study returns. Print it, show it in a notebook, or write it out with `report` or `to_json`."""

    def __str__(self) -> str:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values: the same for the same seed, but for anything under a key with "seconds"."""
        raise NotImplementedError

    def page(self) -> "Page":
        """The report, before it is written."""
        raise NotImplementedError

    def report(self, path: str | Path) -> Path:
        """Write one self-contained HTML page at `path`, and return that path."""
        require_writable(path)
        return self.page().write(path)

    def to_json(self) -> str:
        """`to_dict` as strict JSON."""
        return json.dumps(plain(self.to_dict()), indent=2, ensure_ascii=False)

    def __repr__(self) -> str:
        return str(self)


def plain(value: Any) -> Any:
    """A value that strict JSON can hold: arrays become lists, and what is not finite becomes null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def seeded(seed: int | None) -> int:
    """The seed to use and record: a fresh one if none was given."""
    if seed is None:
        return int(np.random.default_rng().integers(2**31))
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise ValueError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
    return int(seed)
