"""`read`: check the options, and type the columns of a file's table."""

from collections.abc import Iterable, Mapping, Sequence, Set
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from lvmodels.data.text.words import as_text, fold, tidy
from lvmodels.errors import DataError, require_choice, suggestion
from lvmodels.io.reading.files import load_table
from lvmodels.io.reading.meaning import TYPES, Rules, as_identifiers, interpret
from lvmodels.io.reading.missing import markers_of
from lvmodels.io.reading.table import Table

type Answers = Iterable[str | float] | str | float


def read(
    path: str | PathLike[str],
    *,
    missing: Answers | Mapping[str, Answers] = (),
    order: Answers | Mapping[str, Answers] | None = None,
    types: Mapping[str, str] | None = None,
    id: str | None = None,
    sheet: str | int | None = None,
    header: int | Sequence[int] | None = None,
    names: Sequence[str] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
) -> pd.DataFrame:
    """Read a text, Excel, SPSS, Stata, SAS, R or Parquet file.

    Parameters
    ----------
    path
        The file. Its extension names the format.
    missing
        Codes, words or value labels that mean "no answer": a list for all columns but `id`,
        or a dict of lists by column.
    order
        Answer words from low to high: a list for every column whose answers are all in it,
        or a dict of lists by column.
    types
        "numeric", "ordinal", "nominal" or "date" by column, overriding the file.
    id
        A column to keep as the text in the file.
    sheet
        The name of a workbook's sheet or of a data frame in an .RData file, or its position from
        0. Needed if there are several tables.
    header
        The line of the column names, from 1, or a list of that line and further header lines
        to skip. Needed if the reader cannot tell.
    names
        The column names of a text file or sheet that has none. With `header`, they replace its own.
    encoding
        Such as "cp1251". Needed for text that is not in UTF-8, UTF-16 or Windows-1252, and for
        statistical files that declare no encoding or a wrong one.
    decimal
        "." or ",". Needed if the file does not show whether 1.234 is above a thousand.
    day_first
        Whether 01/02/2024 is in February. Needed if no date in its column shows it.

    Returns
    -------
    pandas.DataFrame
        Numbers are int64 or float64, ordinal variables ordered categoricals, nominal ones text
        or unordered categoricals, and dates datetime64. ``attrs["codes"][column]`` maps the
        categories of a numerically coded column to their codes, and ``attrs["encoding"]`` names
        the encoding of a text file, or the one that was given for a file without value labels.

    Raises
    ------
    DataError
        If the file cannot be read without guessing, or an option does not fit it.

    Examples
    --------
    >>> read("survey.sav", missing=[-9], id="respondent")  # doctest: +SKIP
    """
    require_choice("decimal", decimal, (None, ".", ","))
    require_choice("day_first", day_first, (None, True, False))
    lists = order.values() if isinstance(order, Mapping) else [order]
    if any(isinstance(answers, Set) for answers in lists):
        raise DataError("order takes lists: a set has no order.")
    if isinstance(names, Set):
        raise DataError("names takes a list: a set has no order.")
    table = load_table(
        Path(path),
        sheet=sheet,
        header=_listed(header),
        names=_listed(names),
        decimal=decimal,
        encoding=encoding,
    )
    return typed_frame(table, missing, order, types, id, day_first)


def typed_frame(
    table: Table,
    missing: Answers | Mapping[str, Answers],
    order: Answers | Mapping[str, Answers] | None,
    types: Mapping[str, str] | None,
    id: str | None,
    day_first: bool | None,
) -> pd.DataFrame:
    """The second half of `read`, for a caller that must see the columns' names first."""
    names = table.names
    id = None if id is None else _known_column("id", id, names)
    missing_in = _by_column("missing", missing, names, id)
    order_in = _by_column("order", order, names, id)
    type_of = _types(types, names, id)
    order_by_column = isinstance(order, Mapping)
    _check_orders(order_in, type_of if order_by_column else {})

    markers = markers_of(table.columns)
    cells, codes = {}, {}
    for column in table.columns:
        rules = Rules(
            type=type_of.get(column.name),
            missing=missing_in.get(column.name, ()),
            order=order_in.get(column.name, ()),
            order_must_fit=order_by_column,
            markers=markers,
            decimal=table.decimal,
            day_first=day_first,
        )
        meaning = as_identifiers(column) if column.name == id else interpret(column, rules)
        cells[column.name] = meaning.values.array.take(column.rows)
        if meaning.codes:
            codes[column.name] = meaning.codes
    frame = pd.DataFrame(cells, copy=False)
    frame.attrs["codes"] = codes
    # pd.concat drops attrs that differ at all, and labels are of no use without their codes.
    if table.encoding and not any(column.labels for column in table.columns):
        frame.attrs["encoding"] = table.encoding
    if order_in and not order_by_column:
        frame.attrs["order"] = [as_text(word) for word in next(iter(order_in.values()))]
    return frame


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _known_column(option: str, name: str, names: list[str], id: str | None = None) -> str:
    if tidy(name) not in names:
        raise DataError(f"{option} names {name!r}, which is no column.{suggestion(name, names)}")
    if tidy(name) == id:
        raise DataError(f"{option} names the id column {id!r}, which is kept as it is.")
    return tidy(name)


def _by_column(option: str, given: Any, names: list[str], id: str | None) -> dict[str, list[Any]]:
    """An option's list for each column, whether it was given once or by column."""
    if isinstance(given, Mapping):
        return {_known_column(option, name, names, id): _listed(v) for name, v in given.items()}
    entries = _listed(given)
    return dict.fromkeys(names, entries) if entries else {}


def _types(types: Mapping[str, str] | None, names: list[str], id: str | None) -> dict[str, str]:
    if not isinstance(types, Mapping | None):
        raise DataError(f"types takes a dict such as {{'region': 'nominal'}}, not {types!r}.")
    for name, kind in (types or {}).items():
        require_choice(f"The type of {name!r}", kind, TYPES)
    return {_known_column("types", name, names, id): kind for name, kind in (types or {}).items()}


def _check_orders(order_in: Mapping[str, list[Any]], type_of: Mapping[str, str]) -> None:
    for name, order in order_in.items():
        if len(order) < 2 or len({fold(as_text(word)) for word in order}) < len(order):
            raise DataError(f"order must list two or more answers, each once, not {order!r}.")
        if type_of.get(name, "ordinal") != "ordinal":
            raise DataError(f"Column {name!r} cannot have an order and be {type_of[name]!r}.")
