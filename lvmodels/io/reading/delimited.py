"""CSV and TSV files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from math import inf
from pathlib import Path

from charset_normalizer import from_bytes

from lvmodels.errors import DataError
from lvmodels.io.reading.grid import SAMPLE_ROWS, Numbered, columns_of
from lvmodels.io.reading.numbers import evident_mark
from lvmodels.io.reading.table import Table

ENCODINGS = ["utf_8", "cp1252", "utf_16"]
# The comma comes after those that go with decimal commas, so that it loses a tie.
DELIMITERS = "\t;,|"
DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?[^\w\r\n]*(?=[\r\n])', re.IGNORECASE)
SAMPLE_CHARACTERS = 120_000  # below the longest cell that `csv` accepts


def read_delimited(path: Path, header: Sequence[int] = (), decimal: str | None = None) -> Table:
    text = _decode(path)
    if declared := DECLARED_DELIMITER.match(text):
        delimiter, text = declared[1], text[declared.end() :]
    else:
        delimiter = max(DELIMITERS, key=lambda d: _regular_rows(text[:SAMPLE_CHARACTERS], d))
    columns = columns_of(_rows(text, delimiter), header)
    usual = "." if delimiter == "," else None
    return Table(columns, decimal or evident_mark(column.values for column in columns) or usual)


def _decode(path: Path) -> str:
    # Tables look nothing like prose, so the library's plausibility score is not used.
    matches = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=inf)
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match):
        raise DataError("It is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8.")
    return str(match)


def _regular_rows(text: str, delimiter: str) -> int:
    """How many of the first rows this delimiter splits into the same number of cells."""
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    widths = Counter(len(row) for row in islice(rows, SAMPLE_ROWS) if len(row) > 1)
    return max(widths.values(), default=0)


def _rows(text: str, delimiter: str) -> Iterator[Numbered]:
    # Strict, because an unclosed quote would otherwise swallow the rows after it.
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"Line {line} has an unclosed or stray quote ({error}).") from None
