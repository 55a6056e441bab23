"""R's .rds and .RData files."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lvmodels.data.text.dates import DAY_SECONDS, counted_dates
from lvmodels.data.text.words import tidy
from lvmodels.errors import DataError
from lvmodels.io.reading.table import Column, Table, refuse_duplicates, undecodable, with_row_names
from lvmodels.io.reading.typed_files import plain_cells

DIFFTIME_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
CALENDAR = dict(year="year", mon="month", mday="day", hour="hour", min="minute", sec="second")
MISSING_INTEGER64 = np.iinfo(np.int64).min


class Frame(NamedTuple):
    vectors: Mapping[str, Any]
    row_names: Any = None


class Labelled(NamedTuple):
    codes: pd.Series
    labels: dict[Any, str]


def read_r(
    path: Path, decimal: str = ".", encoding: str | None = None, sheet: str | int | None = None
) -> Table:
    with warnings.catch_warnings():
        # The library warns of each class that it reads as a plain vector, and of undecoded text.
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "Exception while decoding")
        try:
            frame = _load(path, encoding, sheet)
        except UserWarning:
            raise undecodable(encoding or "the encoding that it declares") from None
        except DataError, MemoryError:
            raise
        except Exception as error:  # it has no errors of its own
            raise DataError(f"It is damaged or not a {path.suffix} file ({error!r}).") from None
    columns = [column for pair in frame.vectors.items() for column in _columns(*pair)]
    for column in columns:
        if len(column.rows) != len(columns[0].rows):
            raise DataError(f"Column {column.name!r} is no vector. Convert or remove it in R.")
    # Automatic row names are stored as a missing value and a count.
    if frame.row_names is not None and not np.ma.is_masked(frame.row_names):
        columns = with_row_names(columns, Column.of("", pd.Series(frame.row_names, dtype="str")))
    return Table(columns, decimal, encoding)


def _load(path: Path, encoding: str | None, sheet: str | int | None) -> Frame:
    """Only the chosen table is converted, since a workspace may hold any kind of object."""
    from rdata import conversion, parser  # it loads xarray, which other formats do not need

    parsed = parser.parse_file(path)
    convert = conversion.SimpleConverter(
        CONSTRUCTORS, default_encoding=encoding or parsed.extra.encoding or "utf-8"
    ).convert
    objects, node = {}, parsed.object
    while node.info.type is parser.RObjectType.LIST and node.tag:
        objects[convert(node.tag)], node = node.value
    frames, matrices = {}, {}
    for name, stored in (objects or {path.stem: node}).items():
        if stored.info.type.name in ("VEC", "LGL", "INT", "REAL"):
            attributes = conversion.convert_attrs(stored, convert)
            if "data.frame" in attributes.get("class", ()):
                frames[name] = stored
            elif len(attributes.get("dim", ())) == 2:
                matrices[name] = (replace(stored, attributes=None), attributes)
    chosen = _chosen([*frames, *matrices] if sheet is not None else list(frames or matrices), sheet)
    if chosen in frames:
        return convert(frames[chosen])
    stored, attributes = matrices[chosen]
    cells = convert(stored).reshape(attributes["dim"], order="F")
    dimnames = attributes.get("dimnames", [None, None])
    rows, names = dimnames.values() if isinstance(dimnames, Mapping) else dimnames
    names = [f"V{n + 1}" for n in range(cells.shape[1])] if names is None else names
    return _frame(dict(zip(names, cells.T, strict=True)), {"names": names, "row.names": rows})


def _chosen(names: list[str], sheet: str | int | None) -> str:
    if not names:
        raise DataError("It holds no data frame or matrix.")
    if sheet is None and len(names) == 1:
        return names[0]
    if isinstance(sheet, int) and 0 <= sheet < len(names):
        return names[sheet]
    if sheet not in names:
        raise DataError(f"Its tables are {', '.join(map(repr, names))}. Choose one with sheet=.")
    return str(sheet)


def _columns(name: str, vector: Any) -> Iterator[Column]:
    """One column, or several where a data frame or a matrix stands in for one."""
    if isinstance(vector, Labelled):
        yield Column.of(name, plain_cells(vector.codes), labels=vector.labels)
    elif isinstance(vector, Frame):
        for inner, part in vector.vectors.items():
            yield from _columns(f"{name}.{inner}", part)
    elif getattr(vector, "ndim", 1) > 1:
        for number, part in enumerate(vector.T, start=1):
            yield from _columns(name if vector.shape[1] == 1 else f"{name}.{number}", part)
    else:
        yield Column.of(name, plain_cells(_series(vector)))


def _series(vector: Any) -> pd.Series:
    if np.ma.isMaskedArray(vector):
        return pd.Series(np.ma.filled(vector.astype(float), np.nan))
    return pd.Series(list(vector.values()) if isinstance(vector, Mapping) else vector)


def _frame(vectors: Any, attributes: Mapping[str, Any]) -> Frame:
    refuse_duplicates(map(str, attributes["names"]), "the data frame")
    return Frame(vectors or {}, attributes.get("row.names"))


def _factor(codes: Any, attributes: Mapping[str, Any]) -> pd.Series:
    levels = pd.Series(attributes["levels"], dtype="str")
    words = levels.array.take(_series(codes).fillna(0).to_numpy(int) - 1, allow_fill=True)
    is_ordered = "ordered" in attributes["class"]
    return pd.Series(pd.Categorical(words, levels.dropna(), ordered=is_ordered))


def _labelled(vector: Any, attributes: Mapping[str, Any]) -> Labelled:
    """A column that haven brought from SPSS, Stata or SAS."""
    codes, labels = _series(vector), attributes.get("labels", ())
    missing = codes.isin(attributes.get("na_values", []))
    if "na_range" in attributes:
        missing |= codes.between(*attributes["na_range"])
    if not hasattr(labels, "to_series"):  # the library keeps the names of numbers only
        return Labelled(codes.mask(missing), {})
    named = labels.to_series().dropna().items()
    return Labelled(codes.mask(missing), {code: tidy(label) for label, code in named})


def _calendar(fields: Any, _: object) -> pd.Series:
    """What `strptime` returns: the local time, in parts."""
    parts = pd.DataFrame({part: _series(fields[field]) for field, part in CALENDAR.items()})
    parts[["year", "month"]] += [1900, 1]
    return pd.to_datetime(parts, errors="coerce")


def _integer64(bits: Any, _: object) -> pd.Series:
    integers = np.asarray(bits).view(np.int64)
    return pd.Series(pd.arrays.IntegerArray(integers, integers == MISSING_INTEGER64))


CONSTRUCTORS: dict[str | bytes, Any] = {
    "data.frame": _frame,
    "factor": _factor,
    "haven_labelled": _labelled,
    "integer64": _integer64,
    "Date": lambda days, _: counted_dates(_series(days), "1970-01-01", DAY_SECONDS),
    "POSIXct": lambda seconds, _: counted_dates(_series(seconds), "1970-01-01", 1),
    "POSIXlt": _calendar,
    "difftime": lambda times, about: _series(times) * DIFFTIME_SECONDS[about["units"][0]],
}
