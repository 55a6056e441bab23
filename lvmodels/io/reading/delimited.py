"""Text files with a delimiter or spaces between their cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from math import inf
from pathlib import Path

from charset_normalizer import from_bytes

from lvmodels.data.text.numbers import evident_mark
from lvmodels.errors import DataError
from lvmodels.io.reading.grid import columns_of
from lvmodels.io.reading.row_names import has_row_names
from lvmodels.io.reading.rows import SAMPLE_ROWS, Numbered
from lvmodels.io.reading.table import Table, undecodable, with_row_names

ENCODINGS = {"utf_8": "UTF-8", "cp1252": "Windows-1252", "utf_16": "UTF-16"}
# The comma comes after those that go with decimal commas, so that it loses a tie.
DELIMITERS = "\t;,|"
DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?[^\w\r\n]*(?=[\r\n])', re.IGNORECASE)
SAMPLE_CHARACTERS = 120_000  # below the longest cell that `csv` accepts
QUOTED = re.compile(r'"(?:\\"|[^"])*"?')
NO_DECIMAL_COMMA = re.compile(r"[\t;|]|(?<!\d),|,(?!\d)")
ONLY_NUMBERS = re.compile(r"[-.\d]* [-.\d ]+")


def read_delimited(
    path: Path,
    header: Sequence[int] = (),
    names: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str | None = None,
) -> Table:
    text, encoding = _decode(path, encoding)
    if declared := DECLARED_DELIMITER.match(text):
        delimiter, text = declared[1], text[declared.end() :]
    else:
        delimiter = _delimiter(text[:SAMPLE_CHARACTERS])
    rows = _rows(text, delimiter)
    opening = list(islice(rows, SAMPLE_ROWS))
    is_from_r = not names and has_row_names(opening, text[:SAMPLE_CHARACTERS], delimiter, header)
    if is_from_r:
        opening[0][1].insert(0, "")
    columns = columns_of(chain(opening, rows), header, names)
    if is_from_r and columns[0].name == "column 1":
        columns = with_row_names(columns[1:], columns[0])
    usual = "." if delimiter in ", " else None
    return Table(columns, decimal or evident_mark((c.values for c in columns), usual), encoding)


def _decode(path: Path, encoding: str | None) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    if encoding:
        try:
            text = path.read_bytes().decode(encoding).removeprefix("\ufeff")
        except UnicodeError:
            raise undecodable(encoding) from None
    else:
        # Tables look nothing like prose, so the library's plausibility score is not used.
        known = list(ENCODINGS)
        matches = from_bytes(path.read_bytes(), cp_isolation=known, threshold=inf)
        match = min(matches, key=lambda match: known.index(match.encoding), default=None)
        if match is None or "\0" in (text := str(match)):
            raise undecodable("UTF-8, UTF-16 or Windows-1252")
        return text, ENCODINGS[match.encoding]
    if "\0" in text:
        raise undecodable(encoding)
    return text, encoding


def _delimiter(sample: str) -> str:
    lines = QUOTED.sub("x", sample).strip().splitlines()[:SAMPLE_ROWS]
    if lines and "," not in lines[0] and not any(map(NO_DECIMAL_COMMA.search, lines)):
        split = [len(line.split()) > 1 for line in lines if line.strip()]
        # Under a single word, spaces part columns only if they part numbers.
        if (split[0] or ONLY_NUMBERS.fullmatch(lines[-1])) and sum(split[1:]) >= 0.9 * len(
            split[1:]
        ):
            return " "
    return max(DELIMITERS, key=lambda delimiter: _regular_rows(sample, delimiter))


def _regular_rows(text: str, delimiter: str) -> int:
    """How many of the first rows this delimiter splits into the same number of cells."""
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    widths = Counter(len(row) for row in islice(rows, SAMPLE_ROWS) if len(row) > 1)
    return max(widths.values(), default=0)


def _is_spaced_by_r(sample: str) -> bool:
    """Whether the names are quoted, or each row has one cell more than they, and an empty last."""
    names, *rows = sample.splitlines()[:SAMPLE_ROWS] or [""]
    return bool(re.fullmatch(r'(?:"[^"]*" )+"[^"]*"', names)) or all(
        row.count(" ") == names.count(" ") + 1 and row[0] != " " == row[-1]
        for row in rows[:-1] or rows or [""]  # the sample may end within a row
    )


def _rows(text: str, delimiter: str) -> Iterator[Numbered]:
    is_quoted = text.startswith('"')
    # R writes a quote within text as \", which other files have only at the end of a cell.
    within = "" if delimiter == " " else rf'(?!["{re.escape(delimiter)}\r\n]|\Z)'
    if is_quoted and re.search(rf'\\"{within}|\\""[\t\r\n]', text):
        text = text.replace('\\"', '""')
    lines: Iterator[str] = io.StringIO(text, newline="")
    # As R writes them, two spaces enclose an empty cell; elsewhere they align columns.
    skips = delimiter != " " or not _is_spaced_by_r(text[:SAMPLE_CHARACTERS])
    if delimiter == " " and skips and not is_quoted:
        lines = (line.strip() + "\n" for line in lines)
    # Strict, because an unclosed quote would otherwise swallow the rows after it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=skips, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"Line {line} has an unclosed or stray quote ({error}).") from None
