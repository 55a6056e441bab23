"""Subgroups as conditions on covariates, one per covariate however often a tree split on it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats, Mask
from lvmodels.data.columns import plain
from lvmodels.data.covariates import Covariate, RankedCovariates
from lvmodels.errors import DataError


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

    def within(self, other: "Condition") -> "Condition":
        """Both conditions on one covariate, as one."""
        if self.levels is not None and other.levels is not None:
            return self._replace(levels=tuple(sorted({*self.levels} & {*other.levels})))
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Condition(self.covariate, low, high, self.missing and other.missing)


#: Conditions in covariate order, so that every path to one subgroup gives one rule.
type Rule = tuple[Condition, ...]


def narrowed(rule: Rule, condition: Condition) -> Rule:
    """The rule with one more condition."""
    by_covariate = {own.covariate: own for own in rule}
    earlier = by_covariate.get(condition.covariate)
    by_covariate[condition.covariate] = condition.within(earlier) if earlier else condition
    return tuple(by_covariate[c] for c in sorted(by_covariate))


@dataclass(frozen=True)
class CovariateSpace:
    """The covariates that rules speak of, and what growing saw of them.

    A value that growing never saw (a new level, or a gap in a covariate that had none) is taken
    as the covariate's `typical` one: its median, or its most frequent level.
    """

    covariates: Sequence[Covariate]
    typical: Sequence[float]
    had_missing: Sequence[bool]

    @classmethod
    def of(cls, ranked: RankedCovariates) -> "CovariateSpace":
        """Describe the covariates of the data that a forest grows on."""
        typical, had_missing = [], []
        for covariate, ranks, values in zip(
            ranked.covariates, ranked.ranks, ranked.values, strict=True
        ):
            counts = np.bincount(ranks[ranks >= 0], minlength=1)
            nominal = covariate.kind == "nominal"
            rank = (
                counts.argmax() if nominal else np.searchsorted(counts.cumsum(), counts.sum() / 2)
            )
            typical.append(float(values[rank]) if len(values) else 0.0)
            had_missing.append(
                bool(len(covariate.labels) in values if nominal else (ranks < 0).any())
            )
        return cls(ranked.covariates, typical, had_missing)

    @property
    def names(self) -> list[str]:
        """The covariates' columns."""
        return [covariate.name for covariate in self.covariates]

    def numbers(self, data: pd.DataFrame) -> Floats:
        """Covariates x people, as conditions read them."""
        numbers = np.array([covariate.numbers(data) for covariate in self.covariates])
        for c, (covariate, row) in enumerate(zip(self.covariates, numbers, strict=True)):
            if covariate.labels:
                is_new = (
                    ~np.isin(row, covariate.labels)
                    if covariate.kind == "numeric"
                    else np.isnan(row)
                )
                if (unknown := is_new & data[covariate.name].notna()).any():
                    _object_to_levels(covariate, data[covariate.name], unknown)
            nominal = covariate.kind == "nominal"
            if nominal and not self.had_missing[c]:
                row[row == len(covariate.labels)] = np.nan
            if nominal or not self.had_missing[c]:
                row[np.isnan(row)] = self.typical[c]
        return numbers

    def describe(self, rule: Rule) -> str:
        """A rule in words."""
        return " and ".join(self._describe(condition) for condition in rule) or "everyone"

    def label(self, c: int, number: float) -> object:
        """One of covariate c's numbers, as the user's data hold it."""
        covariate = self.covariates[c]
        if covariate.kind == "date":
            return str(pd.Timestamp(number, unit="s")).removesuffix(" 00:00:00")
        if covariate.kind == "numeric":
            return plain(number)
        return (*covariate.labels, "missing")[int(number)]

    def _describe(self, condition: Condition) -> str:
        c, covariate = condition.covariate, self.covariates[condition.covariate]
        if condition.levels is not None:
            everyone = range(len(covariate.labels) + self.had_missing[c])
            others = [level for level in everyone if level not in condition.levels]
            negated = len(condition.levels) > max(4, len(others))
            labels = [
                str(self.label(c, level)) for level in (others if negated else condition.levels)
            ]
            if len(labels) == 1:
                return f"{covariate.name} {'!=' if negated else '='} {labels[0]}"
            return f"{covariate.name} {'not in' if negated else 'in'} {{{', '.join(labels)}}}"
        low, high = (
            self.label(c, bound) if np.isfinite(bound) else None
            for bound in (condition.low, condition.high)
        )
        text = f"{low} < {covariate.name} <= {high}"
        if low is None or high is None:
            text = f"{covariate.name} <= {high}" if low is None else f"{covariate.name} > {low}"
        numbers = covariate.labels if covariate.kind == "numeric" else range(len(covariate.labels))
        inside = [number for number in numbers if condition.low < number <= condition.high]
        if len(inside) == 1:
            text = f"{covariate.name} = {self.label(c, inside[0])}"
        return f"({text} or missing)" if condition.missing else text


def _object_to_levels(covariate: Covariate, given: pd.Series, unknown: pd.Series) -> None:
    """A file that codes a covariate differently would put everyone in the wrong subgroups."""
    found = (
        f"Covariate {covariate.name!r} has a level that the forest never saw, such as "
        f"{plain(given[unknown].iloc[0])!r}, in {unknown.sum():,} row(s)."
    )
    if unknown.sum() == given.count() and given.nunique() >= max(len(covariate.labels), 2):
        raise DataError(f"{found} Code it as {list(covariate.labels)}.")
    warnings.warn(f"{found} Their subgroups are a guess.", stacklevel=5)
