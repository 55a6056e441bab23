"""Subgroups as conditions on covariates, one per covariate however often a tree split on it."""

import warnings
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from forest.trees.anonymity import LONG_LIST, RARE, Tally
from lvmodels import DataError
from lvmodels.arrays import Floats, Mask
from lvmodels.partition import (
    Covariate,
    RankedCovariates,
)

_MOST_LISTED = 8  # a longer list of levels is cut to its most frequent few
_FEW = 4


class Condition(NamedTuple):
    """`low < number <= high`, or one of `levels` if nominal; `missing` admits the missing too."""

    covariate: int
    low: float = -np.inf
    high: float = np.inf
    missing: bool = False
    levels: tuple[int, ...] | None = None

    def holds(self, numbers: Floats) -> Mask:
        """Which of the covariate's numbers meet it."""
        if self.levels is not None:
            return np.isin(numbers.astype(np.intp), self.levels, kind="table")
        inside = (numbers > self.low) & (numbers <= self.high)
        return inside | np.isnan(numbers) if self.missing else inside

    def within(self, other: Condition) -> Condition:
        """Both conditions on one covariate, as one."""
        if self.levels is not None and other.levels is not None:
            return self._replace(levels=tuple(sorted({*self.levels} & {*other.levels})))
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Condition(self.covariate, low, high, self.missing and other.missing)


#: Conditions in covariate order, so that every path to one subgroup gives one rule.
type Rule = tuple[Condition, ...]


def narrowed(rule: Rule, condition: Condition) -> Rule:
    """The rule with one more condition."""
    by_covariate = {part.covariate: part for part in rule}
    earlier = by_covariate.get(condition.covariate)
    by_covariate[condition.covariate] = condition.within(earlier) if earlier else condition
    return tuple(by_covariate[c] for c in sorted(by_covariate))


@dataclass(frozen=True)
class CovariateSpace:
    """The covariates that rules speak of, and what growing saw of them.

    A value that growing never saw (a new level, or a gap in a covariate that had none) is taken
    as the covariate's `typical` one: its median, or its most frequent level. Where rare levels
    were pooled, a new level joins them. `n_rare` of the `n_people` had a label that is not listed.
    `by_frequency` has the levels of each nominal covariate that has many, most frequent first.
    """

    covariates: Sequence[Covariate]
    typical: Sequence[float]
    had_missing: Sequence[bool]
    n_rare: Sequence[int]
    n_people: int
    by_frequency: Sequence[Sequence[int]]

    @classmethod
    def of(cls, ranked: RankedCovariates, n_rare: Sequence[int]) -> CovariateSpace:
        """Describe the covariates of the data that a forest grows on."""
        typical, had_missing, by_frequency = [], [], []
        for c, covariate in enumerate(ranked.covariates):
            tally = Tally.of(ranked, c)
            has_many = covariate.kind == "nominal" and len(tally.values) > _MOST_LISTED
            order = np.argsort(-tally.counts, kind="stable")
            by_frequency.append(tally.values[order].astype(int).tolist() if has_many else [])
            if covariate.kind == "nominal":
                typical.append(float(tally.values[tally.counts.argmax()]))
                had_missing.append(len(covariate.labels) in tally.values)
            else:
                typical.append(tally.middle() if len(tally.values) else 0.0)
                had_missing.append(bool((ranked.ranks[c] < 0).any()))
        n_people = ranked.ranks.shape[1]
        return cls(ranked.covariates, typical, had_missing, n_rare, n_people, by_frequency)

    def without_long_lists(self, used: Container[int]) -> CovariateSpace:
        """The same for rules on the `used` covariates, with any other's many levels all pooled."""
        covariates, typical, n_rare = list(self.covariates), list(self.typical), list(self.n_rare)
        by_frequency = [order if c in used else [] for c, order in enumerate(self.by_frequency)]
        for c, covariate in enumerate(self.covariates):
            if c not in used and covariate.kind == "nominal" and len(covariate.labels) > LONG_LIST:
                covariates[c] = replace(covariate, labels=[RARE])
                typical[c], n_rare[c] = 0.0, self.n_people
        return replace(
            self, covariates=covariates, typical=typical, n_rare=n_rare, by_frequency=by_frequency
        )

    @property
    def names(self) -> list[str]:
        """The covariates' columns."""
        return [covariate.name for covariate in self.covariates]

    def numbers(self, data: pd.DataFrame) -> Floats:
        """Covariates x people, as conditions read them."""
        numbers = np.array([covariate.numbers(data) for covariate in self.covariates])
        for c, (covariate, row) in enumerate(zip(self.covariates, numbers, strict=True)):
            # Rare labels are expected about as often as in growing.
            expected = self.n_rare[c] * max(1, 2 * len(data) / self.n_people)
            _object_to_new_levels(covariate, data, row, expected)
            nominal = covariate.kind == "nominal"
            if nominal and self.n_rare[c]:
                row[np.isnan(row)] = len(covariate.labels) - 1
            if nominal and not self.had_missing[c]:
                row[row == len(covariate.labels)] = np.nan
            if nominal or not self.had_missing[c]:
                row[np.isnan(row)] = self.typical[c]
        return numbers

    def describe(self, rule: Rule) -> str:
        """A rule in words."""
        words = self._words
        for condition in rule:
            if condition not in words:
                in_words = self._range if condition.levels is None else self._levels
                words[condition] = in_words(condition)
        return " and ".join(words[condition] for condition in rule) or "everyone"

    def label(self, c: int, number: float) -> object:
        """One of covariate c's numbers, as the user's data hold it."""
        covariate = self.covariates[c]
        if covariate.kind == "date":
            return str(pd.Timestamp(number, unit="s")).removesuffix(" 00:00:00")
        if covariate.kind == "numeric":
            return _plain(number)
        return (*covariate.labels, "missing")[int(number)]

    @cached_property
    def _words(self) -> dict[Condition, str]:
        """The conditions described so far, which a large forest repeats in many rules."""
        return {}

    def _levels(self, condition: Condition) -> str:
        c, covariate = condition.covariate, self.covariates[condition.covariate]
        inside = condition.levels or ()
        every_level = range(len(covariate.labels) + self.had_missing[c])
        outside = [level for level in every_level if level not in inside]
        negated = len(inside) > max(4, len(outside))
        levels = outside if negated else inside
        if len(levels) == 1:
            return f"{covariate.name} {'!=' if negated else '='} {self.label(c, levels[0])}"
        return f"{covariate.name} {'not in' if negated else 'in'} {{{self._listed(c, levels)}}}"

    def _listed(self, c: int, levels: Sequence[int]) -> str:
        rest = ""
        if len(levels) > _MOST_LISTED and self.by_frequency[c]:
            rest = f" and {len(levels) - _FEW} rarer levels"
            nameable = {level for level in levels if self.label(c, level) != RARE}
            levels = [level for level in self.by_frequency[c] if level in nameable][:_FEW]
        return ", ".join(str(self.label(c, level)) for level in levels) + rest

    def _range(self, condition: Condition) -> str:
        c, low, high = condition.covariate, condition.low, condition.high
        covariate = self.covariates[c]
        known = covariate.labels if covariate.kind == "numeric" else range(len(covariate.labels))
        inside = [number for number in known if low < number <= high]
        if len(inside) == 1 and not self.n_rare[c]:
            text = f"{covariate.name} = {self.label(c, inside[0])}"
        elif np.isinf(low):
            text = f"{covariate.name} <= {self.label(c, high)}"
        elif np.isinf(high):
            text = f"{covariate.name} > {self.label(c, low)}"
        else:
            text = f"{self.label(c, low)} < {covariate.name} <= {self.label(c, high)}"
        return f"({text} or missing)" if condition.missing else text


def _object_to_new_levels(
    covariate: Covariate, data: pd.DataFrame, numbers: Floats, expected: float
) -> None:
    """A file that codes a covariate differently would put everyone in the wrong subgroups."""
    if not covariate.labels:
        return
    known = np.isin(numbers, covariate.labels) if covariate.kind == "numeric" else numbers >= 0
    if known.all():
        return
    given = data[covariate.name]
    unknown = given.notna() & ~known
    if unknown.sum() <= expected:
        return
    message = (
        f"Covariate {covariate.name!r} has a level that the forest never saw, such as "
        f"{_plain(given[unknown].iloc[0])!r}, in {unknown.sum():,} row(s)."
    )
    labels = [label for label in covariate.labels if label != RARE]
    if unknown.sum() == given.count() and given.nunique() >= max(len(labels), 2):
        raise DataError(f"{message} Code it as {labels}.")
    warnings.warn(f"{message} Their subgroups are a guess.", stacklevel=5)


def _plain(value: object) -> object:
    """3 rather than np.float64(3.0)."""
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value
