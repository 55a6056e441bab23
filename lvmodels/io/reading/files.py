"""Choosing the reader for a file."""

from collections.abc import Callable, Sequence
from inspect import signature
from pathlib import Path

from lvmodels.errors import DataError
from lvmodels.io.reading.delimited import read_delimited
from lvmodels.io.reading.r_files import read_r
from lvmodels.io.reading.table import Table, refuse_duplicates
from lvmodels.io.reading.typed_files import (
    STATISTICAL_READERS,
    read_parquet,
    read_portable,
    read_statistical,
)
from lvmodels.io.reading.workbook import read_workbook

# A format takes the options that its reader has parameters for.
READERS: dict[str, Callable[..., Table]] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".dat"], read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], read_workbook),
    **dict.fromkeys(STATISTICAL_READERS, read_statistical),
    **dict.fromkeys([".por"], read_portable),
    **dict.fromkeys([".rds", ".rdata", ".rda"], read_r),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
}


def load_table(
    path: Path,
    *,
    sheet: str | int | None,
    header: Sequence[int],
    names: Sequence[str],
    decimal: str | None,
    encoding: str | None,
) -> Table:
    """The file's table; every failure is told with the name of the file."""
    for line in header:
        if not isinstance(line, int) or line < 1:
            raise DataError(f"header takes line numbers counted from 1, not {line!r}.")
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise DataError(f"names takes a list with a name for each column, not {names!r}.")
    try:
        "a".encode("utf-8" if encoding is None else encoding)
    except LookupError, TypeError, ValueError:
        raise DataError(f"encoding takes a name such as 'cp1251', not {encoding!r}.") from None
    path = path.expanduser()
    options = {"sheet": sheet, "header": header or None, "names": names or None}
    options |= {"decimal": decimal, "encoding": encoding}
    given = {option: value for option, value in options.items() if value is not None}
    try:
        reader = _reader_for(path)
        if foreign := given.keys() - signature(reader).parameters.keys():
            raise DataError(f"The option {min(foreign)} does not apply to {path.suffix} files.")
        table = reader(path, **given)
        refuse_duplicates(table.names, "the file")
        if not table.columns or not len(table.columns[0].rows):
            raise DataError("It has no rows.")
    except OSError as error:
        raise DataError(f"Cannot read {path}. {error.strerror or error}.") from None
    except DataError as error:
        raise DataError(f"Cannot read {path}. {error}") from None
    return table


def _reader_for(path: Path) -> Callable[..., Table]:
    with path.open("rb") as file:
        if not file.read(1):
            raise DataError("It is empty.")
    if path.suffix.lower() not in READERS:
        raise DataError(f"Its name must end in one of {', '.join(READERS)}.")
    return READERS[path.suffix.lower()]
