"""CSV and other delimited text. The first lines show the layout, and pandas reads the rest."""

import csv
import gzip
import itertools
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa

from .dialect import NO_NUMBER, SPREADSHEET_ERRORS
from .layout import HEAD, TOO_WIDE, Row, Sheet, filled, find_header, headed, is_value
from .names import complaint, tidy
from .numerals import PADDED, numeral, table_mark
from .source import Source

HEAD_CHARACTERS, MORE_LINES = 1_000_000, 20  # of a very wide table, fewer lines show how it is written
SPACES = r"\s+"
TEXT = pd.ArrowDtype(pa.large_string())  # pandas parses to this twice as fast as to `str`


def read_delimited(source: Source, wanted: Sequence[str], decimal: str | None, as_text: Callable[[str], bool]) -> Sheet:
    """The table, by line number. It is text but for columns of plain numbers whose names are not `as_text`."""
    skipped = source.skip_rows or 0
    with _opened(source) as stream:
        head = list(itertools.islice(stream, skipped, skipped + HEAD))
    head = head[: sum(size < HEAD_CHARACTERS for size in itertools.accumulate(map(len, head))) + MORE_LINES]
    if not "".join(head).strip():
        raise ValueError("it is empty")
    head[0] = head[0].removeprefix("\ufeff")  # which encoding="utf-8" leaves in
    sep = {"\\t": "\t", " ": SPACES}.get(source.sep or "", source.sep) or _separator(head, decimal)
    if sep == SPACES:
        head[0] = head[0].removeprefix("# ")  # as NumPy writes a header
    rows, lines = _records(head, sep)
    if _lacks_first_name(rows, head, sep):
        rows[0].insert(0, "")
    width = max(map(len, rows))
    rows = [[*map(tidy, row), *[""] * (width - len(row))] for row in rows]
    header = find_header(rows, wanted)
    samples = [[row[d] for row in rows[header.end :] if row[d] not in NO_NUMBER] for d in range(width)]
    shown = table_mark(sample[:50] for sample in samples[:200])
    mark = decimal or shown or ("." if sep == "," else None)
    plain = [d for d in range(width) if mark and _are_plain(samples[d], mark) and not as_text(header.names[d])]

    start, padded = skipped + lines[header.end - 1], any(f"{sep} " in line for line in head)
    options = {"sep": sep, "names": range(width), "decimal": mark or ".", "skipinitialspace": padded}
    body = _body(source, start, plain, options)
    if lost_zeros := [d for d in plain if _may_be_padded(samples[d], body[d])]:
        body = _body(source, start, [d for d in plain if d not in lost_zeros], options)
    body = _by_line(body, start, sep, header.names)
    return headed(_without_blank_lines(body, source), header, rows)._replace(sep=sep, mark=shown)


def _opened(source: Source) -> TextIO:
    opener = gzip.open if source.path.suffix.lower() == ".gz" else open
    return opener(source.path, "rt", encoding=source.encoding or "utf-8-sig")


def _records(lines: list[str], sep: str) -> tuple[list[Row], list[int]]:
    """The fields of each row, and the number of the line on which it ends."""
    if sep == SPACES:
        lines, sep = [re.sub(r"\s+", " ", line.strip()) for line in lines], " "
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    numbered = [(row, reader.line_num) for row in reader]
    return [row for row, _ in numbered], [line for _, line in numbered]


def _separator(head: list[str], decimal: str | None) -> str:
    """The mark that splits the most lines into the same number of fields. `csv.Sniffer` trips on titles."""

    def agreement(sep: str) -> int:
        widths = Counter(len(row) for row in _records(head, sep)[0] if len(row) > 1)
        return max(widths.values(), default=0)

    if head[1:] and all(re.match(r'"[^"]*" ["\w.-]', line) for line in head[1:] if line.strip()):
        return SPACES  # R's write.table
    marks = ["\t", ";", "|"] if decimal == "," and "," not in head[0] else ["\t", ";", "|", ","]
    best = max(marks, key=agreement)  # on a tie the comma loses, since it also stands inside numbers
    spaced = [row for row in _records(head, SPACES)[0] if row]
    if agreement(SPACES) > agreement(best) and sum(bool(numeral(cell)) for cell in spaced[-1]) > 1:
        return SPACES if len(spaced[-1]) == len(spaced[0]) - (spaced[0][0] == "#") or not agreement(best) else best
    return best


def _lacks_first_name(rows: list[Row], head: list[str], sep: str) -> bool:
    """Whether, as R writes them, all rows start with a label of their own, for which the header has no field."""
    body = [row for row in rows[1:] if row]
    if not body or any(len(row) != len(rows[0]) + 1 for row in body) or not any(row[-1].strip() for row in body):
        return False
    labels = {row[0] for row in body}
    # Unquoted, the extra field could as well be half of 1,5, or a measurement with a name missing elsewhere.
    are_labels = head[1].startswith('"') or (sep != "," and all(re.fullmatch(r"\d+|\D.*", label) for label in labels))
    is_header = all(rows[0]) and (len(rows[0]) > 1 or any(map(is_value, body[0])))  # and not a title
    return are_labels and is_header and len(labels) == len(body)


def _are_plain(sample: Sequence[str], mark: str) -> bool:
    number = re.compile(rf"(?!{PADDED}$)[+-]?\d*[{mark}]?\d+([eE][+-]?\d+)?")
    return bool(sample) and all(map(number.fullmatch, sample))


def _may_be_padded(sample: Sequence[str], numbers: pd.Series) -> bool:
    """Whether whole numbers that start out all as long get shorter later, as postcodes do that lose a leading zero."""
    digits = len(sample[0])
    alike = digits > 2 and all(text.isdigit() and len(text) == digits for text in sample)
    return alike and (numbers.dtype.kind == "O" or numbers.min() < 10 ** (digits - 1))


def _body(source: Source, start: int, plain: Sequence[int], options: dict[str, Any]) -> pd.DataFrame:
    """The rows after line `start`, blank ones included. A word among `plain` numbers leaves their column as text."""
    text, missing = sorted(set(options["names"]).difference(plain)), NO_NUMBER | SPREADSHEET_ERRORS
    with _opened(source) as stream, warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        for _ in range(start):
            next(stream)
        # Given a path, pandas reads on several cores. But it skips lines in its own way, and wrongly after a lone \r.
        is_usual = source.encoding is None and source.path.suffix.lower() != ".gz" and stream.newlines in ("\n", "\r\n")
        by_path = is_usual and start == 1
        try:
            body = pd.read_csv(
                source.path if by_path else stream,
                skiprows=int(by_path),
                header=None,
                compression=None,
                dtype=dict.fromkeys(text, TEXT),
                na_values=dict.fromkeys(plain, missing) if text else missing,  # pandas is slow over a set a column
                keep_default_na=False,
                skip_blank_lines=False,
                **options,
            )
        except pd.errors.ParserError as error:
            raise ValueError(_explained(str(error), 0 if by_path else start)) from None
    return body.astype(dict.fromkeys(text, "str")) if text else body


def _explained(error: str, skipped: int) -> str:
    if match := re.search(r"Expected \d+ fields in line (\d+)", error):
        return f"line {int(match[1]) + skipped} {TOO_WIDE}"
    if match := re.search(r"EOF inside string starting at row (\d+)", error):
        return f"a quote opens in line {int(match[1]) + 1 + skipped} and never closes"
    return f"it is not a table: {error.strip():.200}"


def _by_line(body: pd.DataFrame, start: int, sep: str, names: Row) -> pd.DataFrame:
    """With each row labelled by its line. Refuses a cell that runs over lines which are shaped like rows."""
    lines = pd.RangeIndex(start + 1, start + 1 + len(body), name="line")
    texts = {d: body[d].astype(str) for d in body if body[d].dtype.kind == "O"}
    long = {d: cells for d, cells in texts.items() if _has_line_break(cells)}
    if long:
        breaks = sum(cells.str.count("\n").fillna(0).to_numpy(int) for cells in long.values())
        lines = pd.Index(lines + np.cumsum(breaks) - breaks, name="line")
    for d, cells in long.items():
        if any(faulty := [_holds_rows(cell, sep, d, len(names)) for cell in cells.fillna("")]):
            problem = 'swallows the rows below it, as its " closes only lines later; remove that quote, or escape it'
            raise complaint(cells.set_axis(lines).rename(names[d]), np.array(faulty), problem)
    return body.set_axis(lines)


def _has_line_break(cells: pd.Series) -> bool:
    """One search through Arrow's bytes is ten times quicker than one in each cell."""
    return any(b"\n" in chunk.buffers()[2].to_pybytes() for chunk in pa.chunked_array(cells).chunks)


def _holds_rows(cell: str, sep: str, position: int, width: int) -> bool:
    """Whether most of a cell's lines have just the fields that rows would have, with numbers or dates among them."""
    lines = [line.split(None if sep == SPACES else sep) for line in cell.split("\n") if line.strip()]
    if len(lines) < 2:
        return False
    expected = [width - position, *[width] * (len(lines) - 2), position + 1]
    shaped = [fields for fields, count in zip(lines, expected, strict=True) if len(fields) == count]
    return 2 * len(shaped) > len(lines) and any(is_value(tidy(field)) for fields in shaped for field in fields)


def _without_blank_lines(body: pd.DataFrame, source: Source) -> pd.DataFrame:
    """A blank line is no row, though a line of bare separators is. In a single column it is a missing value."""
    empty = body
    for d in sorted(body, key=lambda d: body[d].dtype.kind == "O"):  # numbers are the quicker to look through
        if (empty := empty[~filled(empty[d])]).empty:
            return body
    with _opened(source) as stream:
        blank = np.array([not line.strip(" \n") for line in stream])
    if body.shape[1] == 1:
        blank[: np.flatnonzero(~blank)[-1]] = False
    return body[~body.index.isin(empty.index.intersection(np.flatnonzero(blank) + 1))]
