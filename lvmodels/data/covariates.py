"""Covariates as ranks, sorted once so that every test and tree node can reuse them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lvmodels import limits
from lvmodels.arrays import Floats, Ints
from lvmodels.data.columns import column, levels, plain
from lvmodels.data.text.unread import refuse_unread_text, written_numbers
from lvmodels.errors import DataError

_MOST_ORDINAL_VALUES = 10


@dataclass(frozen=True)
class Covariate:
    """A covariate's name and kind: "numeric", "date", "ordinal" or "nominal".

    `labels` are an ordinal or nominal covariate's levels, or a number's values if it has few.
    """

    name: str
    kind: str
    labels: Sequence[Any] = ()

    @classmethod
    def learn(cls, data: pd.DataFrame, name: str) -> Covariate:
        """Type a column by its dtype."""
        series = _ordered_as_such(column(data, name, "a covariate"))
        if series.dtype.kind == "M":
            return cls(name, "date")
        if series.dtype.kind in "iuf":
            few = series.nunique() <= _MOST_ORDINAL_VALUES
            return cls(name, "numeric", levels(series) if few else ())
        if isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.ordered:
            return cls(name, "ordinal", [_label(level) for level in series.cat.categories])
        refuse_unread_text(series)
        labels = [_label(level) for level in levels(series)]
        advice = "If it is an ID, leave it out; if it is a number, convert it."
        what = f"levels in the nominal covariate {name!r}"
        limits.enforce(len(labels), limits.NOMINAL_LEVELS, what, DataError, advice)
        return cls(name, "nominal", labels)

    def numbers(self, data: pd.DataFrame) -> Floats:
        """Values, seconds since 1970 or places among the labels; NaN if missing or unknown.

        To a nominal covariate, missing is a level like any other, and comes last.
        """
        series = column(data, self.name, "a covariate")
        if self.kind in ("ordinal", "nominal"):
            codes, distinct = pd.factorize(series)
            places = {label: float(i) for i, label in enumerate(self.labels)}
            missing = len(self.labels) if self.kind == "nominal" else np.nan
            return np.array([*(places.get(_label(v), np.nan) for v in distinct), missing])[codes]
        is_plain = self.kind == "numeric" and series.dtype in (np.int64, np.float64)
        if is_plain and not np.isinf(series.to_numpy()).any():
            return series.to_numpy(float, copy=True)
        series = _ordered_as_such(series)
        if self.kind == "numeric" and series.dtype.kind == "M":
            raise DataError(f"Covariate {self.name!r} holds dates, where numbers are expected.")
        if self.kind == "date":
            dates = pd.to_datetime(series, errors="coerce", utc=True, format="ISO8601")
            converted = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        else:
            converted = written_numbers(
                series.astype(object) if series.dtype == "category" else series
            )
        numbers = converted.to_numpy(dtype=float, na_value=np.nan)
        expected = "date" if self.kind == "date" else "finite number"
        if (bad := ~np.isfinite(numbers) & series.notna().to_numpy()).any():
            raise DataError(
                f"Covariate {self.name!r} is {plain(series[bad].iloc[0])!r} in row "
                f"{series.index[bad][0]}, which is not a {expected}."
            )
        return numbers


@dataclass(frozen=True)
class RankedCovariates:
    """`ranks` is covariates x people, -1 if missing; `values[c][rank]` is the number ranked."""

    covariates: Sequence[Covariate]
    ranks: Ints
    values: Sequence[Floats]
    n_ranks: Ints
    tests: Sequence[str]

    @classmethod
    def of(cls, data: pd.DataFrame, names: Sequence[str] | str) -> RankedCovariates:
        """Type and rank the named columns."""
        names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
        if not names:
            raise DataError("Name at least one covariate.")
        covariates = [Covariate.learn(data, name) for name in names]
        ranks, values = np.empty((len(names), len(data)), np.int32), []
        for c, covariate in enumerate(covariates):
            ranks[c], distinct = pd.factorize(covariate.numbers(data), sort=True)
            values.append(distinct)
        n_ranks = np.array([len(distinct) for distinct in values])
        tests = [_test(covariate, n) for covariate, n in zip(covariates, n_ranks, strict=True)]
        return cls(covariates, ranks, values, n_ranks, tests)

    def trims(self, trim: float) -> Floats:
        """The share at each end where each covariate's test tries no cut; NaN if it has no cuts."""
        return trim * self._trimming

    @cached_property
    def _trimming(self) -> Floats:
        return np.array([{"supLM": 1.0, "maxLM": 0.0, "LM": np.nan}[test] for test in self.tests])


def _test(covariate: Covariate, n_values: int) -> str:
    if covariate.kind == "nominal":
        return "LM"
    return "maxLM" if covariate.kind == "ordinal" or n_values <= _MOST_ORDINAL_VALUES else "supLM"


def _ordered_as_such(series: pd.Series) -> pd.Series:
    """Dates and numbers of any type as pandas' own; a duration counts days."""
    series = series.infer_objects()
    match pd.api.types.infer_dtype(series):
        case "date" | "datetime":
            return pd.to_datetime(series, utc=True)
        case "period":
            return series.dt.to_timestamp()
        case "timedelta64":
            return series / pd.Timedelta(days=1)
        case "decimal":
            return series.astype(float)
    return series


def _label(level: Any) -> Any:
    """A level in a form that can be saved and recognised again."""
    level = plain(level)
    return level if isinstance(level, str | int | float) else str(level)
