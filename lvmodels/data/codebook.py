"""What the fitted data taught us about its columns, so that new rows are coded alike."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from lvmodels import limits
from lvmodels.arrays import Floats, Ints, kernel
from lvmodels.data.columns import (
    column,
    has_users_order,
    item_numbers,
    levels,
    numeric_answers,
    plain,
)
from lvmodels.data.items import Items
from lvmodels.data.predictors import Predictors
from lvmodels.data.responses import Responses
from lvmodels.data.stray_codes import possible_ranges, refuse_new_codes, refuse_stray_codes
from lvmodels.data.tally import Tally
from lvmodels.data.text.unread import written_numbers
from lvmodels.errors import DataError, suggestion
from lvmodels.families import GRADED

_RUN = 1024  # numbers that stay in the nearest cache


@dataclass(frozen=True)
class Codebook:
    """Ordinal items' categories from low to high, and the groups with the reference first."""

    names: Sequence[str]
    categories: dict[str, list[Any]]
    link: str
    group: str | None
    group_labels: Sequence[Any]
    unasked: Sequence[Sequence[str]]  # by group
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # possible, if numeric
    families: Mapping[str, str] = field(default_factory=dict)  # by item; graded if not named
    predictors: Predictors = field(default_factory=Predictors)

    @classmethod
    def learn(
        cls,
        data: pd.DataFrame,
        names: Sequence[str],
        ordered: Collection[str],
        link: str,
        group: str | None = None,
        reference: Any = None,
        outcomes: Collection[str] = (),
    ) -> tuple[Codebook, Floats]:
        """Read the categories and groups off the data, refusing items that cannot be modelled.

        The data's `values` come too, which saves reading every column again.
        """
        categories, ranges, values = _learn_items(data, names, ordered, outcomes)
        if group is None:
            return cls(names, categories, link, None, [], [[]], ranges), values
        given = ~np.isnan(values)
        groups = column(data, group, "the group")
        is_answering = given.any(axis=1)
        labels = _group_labels(groups if is_answering.all() else groups[is_answering], reference)
        codes = _group_codes(groups, labels)
        unasked = [
            list(compress(names, ~given[codes == g].any(axis=0))) for g in range(len(labels))
        ]
        return cls(names, categories, link, group, labels, unasked, ranges), values

    @cached_property
    def items(self) -> Items:
        """The items' kinds."""
        counts = tuple(len(self.categories.get(name, ())) for name in self.names)
        return Items(tuple(self.names), counts, tuple(map(self.family, self.names)))

    @cached_property
    def is_graded(self) -> bool:
        """Whether `link` says all there is to say of the ordinal items' families."""
        return all(self.family(item) == GRADED[self.link] for item in self.categories)

    @property
    def variables(self) -> list[str]:
        """The items, and then the terms of any covariates."""
        return [*self.names, *self.predictors.terms]

    def family(self, item: str) -> str:
        """The name of an item's family."""
        return self.families.get(item, GRADED[self.link]) if item in self.categories else "normal"

    @property
    def n_groups(self) -> int:
        """The number of groups; 1 without a group column."""
        return len(self.unasked)

    def encode(
        self, data: pd.DataFrame, weights: str | None = None, cluster: str | None = None,
        values: Floats | None = None,
    ) -> Responses:  # fmt: skip
        """Every row of the data, in its order. Its `values` may be known already."""
        values = np.ascontiguousarray(self.values(data) if values is None else values)
        return Responses(
            self.items,
            values,
            self.groups(data, values),
            self.n_groups,
            *sampling_design(data, weights, cluster),
            self.predictors.values(data) if self.predictors.covariates else None,
        )

    def values(self, data: pd.DataFrame) -> Floats:
        """People x items: numbers, categories counted from 0, and NaN for no answer."""
        columns = [column(data, name, "an item") for name in self.names]
        by_item = np.empty((len(columns), len(data)))
        for name, series, values in zip(self.names, columns, by_item, strict=True):
            if name in self.categories:
                _code(name, series, self.categories[name], values)
            else:
                values[:] = numeric_answers(series)
                if name in self.ranges and not has_users_order(series):
                    refuse_new_codes(name, values, *self.ranges[name])
        return by_item.T

    def groups(self, data: pd.DataFrame, values: Floats) -> Ints:
        """Each row's group; rows without an answer need none."""
        if self.group is None:
            return np.zeros(len(values), dtype=np.intp)
        series = column(data, self.group, "the group")
        codes = _group_codes(series, self.group_labels)
        if (codes < 0).any() and (unknown := (codes < 0) & ~np.isnan(values).all(axis=1)).any():
            raise DataError(
                f"Row {series.index[unknown][0]} has {self.group} = "
                f"{plain(series[unknown].iloc[0])!r}, not one of {list(self.group_labels)}."
            )
        return np.maximum(codes, 0)

    def decode(self, values: Floats) -> pd.DataFrame:
        """The answers as the user's data held them."""
        frame = pd.DataFrame(values, columns=list(self.names))
        for name, categories in self.categories.items():
            codes = frame[name].fillna(-1).astype(int)
            answers = pd.Series(pd.Categorical.from_codes(codes, categories, ordered=True))
            frame[name] = answers if _are_words(categories) else pd.to_numeric(answers.to_numpy())
        return frame


def _code(name: str, series: pd.Series, categories: list[Any], places: Floats) -> None:
    """Fill in an ordinal item's answers as places among its categories."""
    if _are_words(categories):
        codes = pd.Index(categories, dtype=object).get_indexer(series.astype(object))
        numbers, known = np.where(series.isna(), np.nan, codes), np.arange(len(categories))
    else:
        numbers, known = item_numbers(series), np.array(categories)
    places[:] = numbers
    if _to_places(places, known.astype(float)):
        unknown = series[places < 0]
        raise DataError(
            f"Item {name!r} has the answer {plain(unknown.iloc[0])!r} in row "
            f"{unknown.index[0]}, but its categories are {categories}. If that means no "
            "answer, declare it with lv.read(..., missing=[...]) or --missing."
        )


def _are_words(categories: list[Any]) -> bool:
    return any(isinstance(category, str) for category in categories)


def _learn_items(
    data: pd.DataFrame, names: Sequence[str], ordered: Collection[str], outcomes: Collection[str]
) -> tuple[dict[str, list[Any]], dict[str, tuple[float, float]], Floats]:
    """Ordinal items' categories, numeric items' possible ranges, and people x items as values."""
    columns = [column(data, name, "an item") for name in names]
    numbers, categories = np.empty((len(columns), len(columns[0]))), {}
    numeric, unvouched = {}, {}
    for j, (name, series) in enumerate(zip(names, columns, strict=True)):
        is_ordinal, is_declared = name in ordered, has_users_order(series)
        if is_ordinal and is_declared:
            numbers[j] = np.where(series.isna(), np.nan, series.cat.codes)
        else:
            numbers[j] = item_numbers(series) if is_ordinal else numeric_answers(series)
        tally = Tally.of(numbers[j])
        if name in outcomes and not is_declared:  # it shares no scale with the items
            refuse_stray_codes([name], numbers[j, :, None], {0: tally})
        elif not is_declared:
            unvouched[j] = tally
        if len(tally.values) < 2:
            given = levels(series)
            what = f"is constant: every answer is {given[0]!r}" if given else "has no answers"
            raise DataError(f"Item {name!r} {what}. Remove it from the model.")
        if is_ordinal:
            categories[name] = levels(series) if is_declared else list(map(plain, tally.values))
        elif name not in outcomes:
            numeric[j] = tally
    refuse_stray_codes(names, numbers[: len(names) - len(outcomes)].T, unvouched)
    for name, answers in categories.items():
        what, advice = f"categories in item {name!r}", "Treat it as numeric."
        limits.enforce(len(answers), limits.CATEGORIES, what, DataError, advice)
    for j, (name, series) in enumerate(zip(names, columns, strict=True)):
        if name in categories and has_users_order(series):
            _code(name, series, categories[name], numbers[j])
        elif name in categories:
            _to_places(numbers[j], np.array(categories[name], dtype=float))
    return categories, {names[j]: ends for j, ends in possible_ranges(numeric).items()}, numbers.T


def _group_labels(groups: pd.Series, reference: Any) -> list[Any]:
    if groups.isna().any():
        raise DataError(
            f"The group {groups.name!r} is missing in {groups.isna().sum()} row(s), first in row "
            f"{groups.index[groups.isna()][0]}. Give those rows a group, or drop them."
        )
    labels = levels(groups)
    limits.enforce(len(labels), limits.GROUPS, f"groups in {groups.name!r}", DataError)
    if reference is None:
        return labels
    chosen = [label for label in labels if reference in (label, str(label))]
    if not chosen:
        raise DataError(
            f"The reference {reference!r} is not among the groups {labels}."
            f"{suggestion(reference, labels)}"
        )
    return chosen + [label for label in labels if label not in chosen]


def _group_codes(groups: pd.Series, labels: Sequence[Any]) -> Ints:
    """Each row's place among the labels, or -1."""
    codes, distinct = pd.factorize(groups)
    places = {label: g for g, label in enumerate(labels)}
    return np.array([*(places.get(plain(label), -1) for label in distinct), -1])[codes]


def sampling_design(
    data: pd.DataFrame, weights: str | None, cluster: str | None
) -> tuple[Floats | None, Ints | None]:
    """Each row's weight and the number of its cluster, from the columns that are named."""
    return (
        None if weights is None else _weights(column(data, weights, "the weights")),
        None if cluster is None else _clusters(column(data, cluster, "the cluster")),
    )


def _weights(series: pd.Series) -> Floats:
    weights = written_numbers(series).to_numpy(dtype=float, na_value=np.nan)
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise DataError(
            f"The weight {series.name!r} is {plain(series[bad].iloc[0])!r} in row "
            f"{series.index[bad][0]}; weights must be numbers of at least 0."
        )
    if not weights.any():
        raise DataError(f"Every weight in {series.name!r} is 0.")
    return weights


def _clusters(series: pd.Series) -> Ints:
    codes, distinct = pd.factorize(series)
    if (codes < 0).any():
        raise DataError(
            f"The cluster {series.name!r} is missing in row {series.index[codes < 0][0]}."
        )
    if len(distinct) < 2:
        raise DataError(f"The cluster {series.name!r} has a single value.")
    return codes


@kernel
def _to_places(numbers: Floats, categories: Floats) -> int:
    """Turn each number into its place among the categories; count those that get -1 for none."""
    n_unknown, places = 0, np.empty(_RUN)
    for start in range(0, len(numbers), _RUN):
        run = numbers[start : start + _RUN]
        for i in range(len(run)):
            places[i] = np.nan if np.isnan(run[i]) else -1.0
        for k in range(len(categories)):
            for i in range(len(run)):
                places[i] = k if run[i] == categories[k] else places[i]
        for i in range(len(run)):
            run[i] = places[i]
            n_unknown += places[i] < 0
    return n_unknown
