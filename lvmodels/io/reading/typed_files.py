"""Files that store their columns' types: SPSS, Stata, SAS and Parquet."""

import codecs
import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
from pandas.api.types import infer_dtype

from lvmodels.data.text.dates import counted_dates, plain_dates
from lvmodels.data.text.words import is_text, tidy
from lvmodels.errors import DataError
from lvmodels.io.reading.stored_times import stored_times
from lvmodels.io.reading.table import Column, Table, undecodable

STATISTICAL_READERS: dict[str, Any] = {
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".por": pyreadstat.read_por,
    ".dta": pyreadstat.read_dta,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}
DECODING_FAILURE = re.compile("encoding|character set")
XPORT_RECORD_BYTES = 80
STATA_START, STATA_END = b"<stata_dta>", b"</stata_dta>"
FORMAT_WIDTH = "0123456789."  # what may follow the name of a SAS format, as in AGREE12.


def read_statistical(path: Path, decimal: str = ".", encoding: str | None = None) -> Table:
    suffix = path.suffix.lower()
    if _is_cut_off(path):
        raise DataError(f"It is cut off or not a {suffix} file.")
    # The library takes iconv's names, which Python's own come closest to.
    decoding = {"encoding": codecs.lookup(encoding).name.replace("_", "-")} if encoding else {}
    try:
        # It turns user-missing codes into NaN. Its dates would fail the file on one bad value.
        frame, about = STATISTICAL_READERS[suffix](
            path, disable_datetime_conversion=True, **decoding
        )
        labels = _catalog_labels(path, about, decoding) if suffix == ".sas7bdat" else None
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        if isinstance(error, UnicodeError) or DECODING_FAILURE.search(str(error)):
            raise undecodable(encoding or "UTF-8 or an encoding that it declares") from None
        raise DataError(f"It is damaged or not a {suffix} file ({error}).") from None
    labels = labels or about.variable_value_labels
    columns = []
    for name, stored in frame.items():
        cells, display = plain_cells(stored), about.original_variable_types.get(name) or ""
        if not is_text(cells) and (times := stored_times(cells, display, suffix)) is not None:
            columns.append(Column.of(name, times))
            continue
        words = {code: tidy(label) for code, label in labels.get(name, {}).items()}
        columns.append(
            Column.of(name, cells, labels=words, measure=about.variable_measure.get(name))
        )
    return Table(columns, decimal, encoding)


def read_portable(path: Path, decimal: str = ".") -> Table:
    return read_statistical(path, decimal)  # the library takes no encoding for it


def read_parquet(path: Path, decimal: str = ".") -> Table:
    try:
        conversion = {"integer_object_nulls": True, "date_as_object": False}
        frame = pd.read_parquet(path, to_pandas_kwargs=conversion)
        about = pq.read_schema(path).pandas_metadata or {"columns": []}
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"It is damaged or not a Parquet file ({error}).") from None
    stored_index = [name for name in frame.index.names if name and name not in frame.columns]
    frame = frame.reset_index(stored_index) if stored_index else frame
    # Categoricals of numbers come back as plain numbers; only the metadata tell them apart.
    measures = {
        column["name"]: "ordinal" if column["metadata"]["ordered"] else "nominal"
        for column in about["columns"]
        if column["pandas_type"] == "categorical"
    }
    columns = [
        Column.of(name, plain_cells(cells), measure=measures.get(name))
        for name, cells in frame.items()
    ]
    return Table(columns, decimal)


def _is_cut_off(path: Path) -> bool:
    """The cuts that the library overlooks: in a transport file's rows, in Stata's labels."""
    size = path.stat().st_size
    if path.suffix.lower() == ".xpt":
        return size % XPORT_RECORD_BYTES != 0
    with path.open("rb") as file:
        start = file.read(len(STATA_START))
        file.seek(max(size - len(STATA_END), 0))
        return start == STATA_START and file.read() != STATA_END


def _catalog_labels(path: Path, about: Any, decoding: dict[str, Any]) -> dict[str, dict[Any, str]]:
    """Value labels by variable from the catalog that SAS keeps beside its data, if any."""
    for catalog in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if catalog.is_file():
            try:
                formats = pyreadstat.read_sas7bcat(catalog, **decoding)[1].value_labels
            except pyreadstat.ReadstatError as error:
                raise DataError(
                    f"Its catalog {catalog.name} is unreadable ({error}). Move the catalog away "
                    "to read the codes without labels."
                ) from None
            labels = {key.rstrip(FORMAT_WIDTH): value for key, value in formats.items()}
            return {
                name: labels.get(key.rstrip(FORMAT_WIDTH), {})
                for name, key in about.variable_to_label.items()
            }
    return {}


def plain_cells(cells: pd.Series) -> pd.Series:
    """The many storage types as float64, datetime64, categorical or text."""
    kind = infer_dtype(cells)
    if kind == "categorical":
        return cells
    if cells.dtype == "datetime64[ms]":  # Parquet's days, which may lie beyond any calendar
        return counted_dates(cells.astype("int64").where(cells.notna()), "1970-01-01", 0.001)
    if kind in ("date", "datetime", "datetime64"):
        return plain_dates(cells)
    if kind in ("timedelta", "timedelta64"):
        return pd.to_timedelta(cells).dt.total_seconds()
    if kind == "integer" and cells.dropna().astype("float64").abs().max() >= 2**53:
        return cells.astype("str")  # identifiers, whose last digits a float would lose
    if kind in ("integer", "floating", "boolean", "decimal", "empty"):
        return cells.astype("Float64").astype("float64")
    if kind != "string":
        cells = cells.map(str, na_action="ignore")
    return cells.astype("str")
