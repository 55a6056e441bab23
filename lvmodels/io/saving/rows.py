"""The respondents' rows, for those who ask to save them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from lvmodels.data.columns import column
from lvmodels.io.saving.archive import Archive, Record
from lvmodels.io.saving.values import decode_label, decode_labels, encode_label, encode_labels


class _Stored(NamedTuple):
    cells: Any
    description: Record


def write_rows(archive: Archive, data: pd.DataFrame, names: Sequence[str]) -> None:
    """The index and these columns, and nothing else of the data."""
    levels = [data.index.get_level_values(level) for level in range(data.index.nlevels)]
    index = [_stored(pd.Series(level)) for level in levels]
    codes = data.attrs.get("codes", {})
    used = (column(data, name, "to be saved") for name in dict.fromkeys(names))
    columns = [_stored(series, codes.get(series.name)) for series in used]
    table = pd.DataFrame({str(place): kept.cells for place, kept in enumerate(index + columns)})
    archive["rows.parquet"] = pa.Table.from_pandas(table, preserve_index=False)
    archive["rows.json"] = {
        "index": [level.description for level in index],
        "columns": [stored.description for stored in columns],
    }


def read_rows(archive: Archive) -> pd.DataFrame | None:
    """What `write_rows` wrote, if it did."""
    if "rows.json" not in archive:
        return None
    saved, table = archive["rows.json"], archive["rows.parquet"].to_pandas()
    described, n_levels = [*saved["index"], *saved["columns"]], len(saved["index"])
    columns = [_restored(table[str(place)], record) for place, record in enumerate(described)]
    data = pd.concat(columns[n_levels:], axis=1)
    levels = columns[:n_levels]
    data.index = pd.Index(levels[0]) if n_levels == 1 else pd.MultiIndex.from_arrays(levels)
    data.attrs["codes"] = {
        record["name"]: dict(map(decode_labels, record["codes"]))
        for record in described
        if "codes" in record
    }
    return data


def _stored(column: pd.Series, codes: dict[Any, float] | None = None) -> _Stored:
    """Parquet forgets the order of numeric categories and refuses mixed objects: store places."""
    description: Record = {"name": encode_label(column.name)}
    if codes:
        description["codes"] = [encode_labels(pair) for pair in codes.items()]
    if isinstance(column.dtype, pd.CategoricalDtype):
        places, labels = column.cat.codes.to_numpy(), column.cat.categories
        description["ordered"] = column.cat.ordered
    elif column.dtype == object:
        places, labels = pd.factorize(column)
    else:
        return _Stored(column.array, description)
    return _Stored(places, description | {"labels": encode_labels(labels)})


def _restored(values: pd.Series, description: Record) -> pd.Series:
    if "labels" in description:
        labels = pd.Index(decode_labels(description["labels"]), tupleize_cols=False)
        ordered = description.get("ordered", False)
        values = pd.Series(pd.Categorical.from_codes(values, labels, ordered))
        values = values if "ordered" in description else values.astype(object)
    return pd.Series(values.array, dtype=values.dtype, name=decode_label(description["name"]))
