"""A file, and the user's word on how it is laid out."""

from dataclasses import dataclass
from pathlib import Path

from zoo.models import require, require_count

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq", ".parq")


@dataclass(frozen=True)
class Source:
    path: Path  # "-" is standard input
    sep: str | None = None
    sheet: str | int | None = None
    skip_rows: int | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        usable = self.sep in (None, "\\t") or (isinstance(self.sep, str) and len(self.sep.encode()) == 1)
        require(usable and self.sep not in ("\n", "\r", '"'), "sep", self.sep, "one character")
        require_count("skip_rows", self.skip_rows or 0, 0, 10**9)
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f'unknown encoding {self.encoding!r:.60}; give one such as "cp1252"') from None

    @property
    def is_stdin(self) -> bool:
        return str(self.path) == "-"

    @property
    def is_workbook(self) -> bool:
        return self.path.suffix.lower() in WORKBOOKS

    @property
    def is_parquet(self) -> bool:
        return self.path.suffix.lower() in PARQUET or self.path.is_dir()
