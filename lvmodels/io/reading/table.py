"""What every file format hands over: named columns whose meaning is still open."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from lvmodels.data.text.words import tidy
from lvmodels.errors import DataError

ROW_NAMES = "row.names"


@dataclass(frozen=True)
class Column:
    """A column stored by its distinct values, so that each is interpreted only once."""

    name: str
    values: pd.Series
    rows: np.ndarray  # each row's position in `values`
    labels: Mapping[Any, str] = field(default_factory=dict)
    measure: str | None = None  # "nominal", "ordinal" or "scale", where the file says so

    @classmethod
    def of(cls, name: str, cells: pd.Series, **metadata: Any) -> Self:
        rows, values = pd.factorize(cells, use_na_sentinel=False)
        compact = rows.astype(np.min_scalar_type(len(values)))
        return cls(tidy(name), pd.Series(values, name=tidy(name)), compact, **metadata)

    def head(self, n_rows: int) -> Self:
        """The first rows. Their values come first, since values stand in order of appearance."""
        rows = self.rows[:n_rows]
        return replace(self, values=self.values.iloc[: int(rows.max()) + 1], rows=rows)


@dataclass(frozen=True)
class Table:
    """The columns of a file, and the decimal mark and encoding of its text where they are known."""

    columns: list[Column]
    decimal: str | None = "."
    encoding: str | None = None

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]


def with_row_names(columns: list[Column], row_names: Column) -> list[Column]:
    """R's row names as a last column, unless they only count the rows."""
    if row_names.values.tolist() == [str(n + 1) for n in range(len(row_names.rows))]:
        return columns
    return [*columns, Column(ROW_NAMES, row_names.values.rename(ROW_NAMES), row_names.rows)]


def refuse_duplicates(names: Iterable[str], where: str) -> None:
    repeated = [repr(name) for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise DataError(
            f"More than one column is named {', '.join(repeated)} in {where}. Rename them."
        )


def undecodable(encoding: str) -> DataError:
    return DataError(
        f"It is not text in {encoding}. Give its encoding, as in encoding='latin1' or 'cp1251'."
    )
