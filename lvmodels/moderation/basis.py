"""Covariates as columns: a number as smooth curves in its ranks, and a category by its levels."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander
from scipy import sparse

from lvmodels.arrays import Floats, Ints
from lvmodels.data.columns import plain
from lvmodels.data.covariates import Covariate
from lvmodels.errors import DataError
from lvmodels.moderation.rules import Rule, members

MISSING = "(missing)"
FEWEST = 5  # people, for a level to have a column or a value to be a knot
_LONG_LIST = 20  # more levels than this could be an ID with a few rows for each person
_KNOTS = 41
# Each curve's SD: the line's is that of a balanced 0/1 column, and finer wiggles are less likely.
_CURVE_SDS = np.array([0.5, 0.5, 0.35, 0.25])


@dataclass(frozen=True)
class Term:
    """One covariate's columns: `curves`, given at the `knots`, and then an indicator for each of
    the `levels`. All are in the covariate's `numbers`, where a missing value is the level NaN.

    Of the fitted people, `n_missing` had no value, and `n_rare` a level too rare to be listed.
    """

    covariate: Covariate
    knots: Floats
    curves: Floats  # knots x curves, each with mean 0
    levels: Floats
    n_missing: int
    n_rare: int

    @classmethod
    def learn(cls, data: pd.DataFrame, name: str, weights: Floats, wary: bool = False) -> Term:
        """Choose the columns, refusing a covariate that tells nobody apart, or everybody.

        If `wary`, as a forest's rules are, each level of a long list needs twice as many people.
        """
        covariate = Covariate.learn(data, name)
        if covariate.kind == "nominal":
            counts = pd.Series(covariate.numbers(data)).value_counts()
            fewest = FEWEST * (2 if wary and len(covariate.labels) > _LONG_LIST else 1)
            common = counts.index[counts >= fewest].astype(int)
            labels = [covariate.labels[at] for at in common if at < len(covariate.labels)]
            covariate = replace(covariate, labels=labels)
        elif covariate.kind == "numeric":
            numbers = covariate.numbers(data)
            labels = [label for label in covariate.labels if (numbers == label).sum() >= FEWEST]
            covariate = replace(covariate, labels=labels)
        numbers = _numbers(covariate, data)
        known, is_missing = np.isfinite(numbers), np.isnan(numbers)
        levels = [np.nan] if FEWEST <= is_missing.sum() <= len(numbers) - FEWEST else []
        knots, curves = np.empty(0), np.empty((0, 0))
        if covariate.kind == "nominal" and len(covariate.labels) != 2:
            sizes = np.bincount(numbers[known].astype(int))
            levels = [*np.flatnonzero(sizes <= (~is_missing).sum() - FEWEST), *levels]
        elif known.any():
            knots, curves = _curves(numbers[known], weights[known])
        if not (curves.size or (known.any() and (len(levels) > 1 or np.isnan(levels).any()))):
            raise DataError(
                f"The covariate {name!r} has no two levels of {FEWEST} people. If it is an ID, "
                "leave it out; if it is a number, convert it."
                if np.isinf(numbers).sum() >= FEWEST
                else f"The covariate {name!r} is the same for nearly everyone. Leave it out."
            )
        n_missing, n_rare = int(is_missing.sum()), int(np.isinf(numbers).sum())
        return cls(covariate, knots, curves, np.array(levels, float), n_missing, n_rare)

    @property
    def shapes(self) -> list[str]:
        """What each column is: a "line", a "bend", a "level" or "missing"."""
        curves = ["line", "bend", "bend", "bend"][: self.curves.shape[1]]
        return curves + ["missing" if np.isnan(level) else "level" for level in self.levels]

    def numbers(self, data: pd.DataFrame) -> Floats:
        """NaN where missing, and infinite for a level that is rare or new."""
        return _numbers(self.covariate, data)

    def columns(self, numbers: Floats) -> sparse.csr_array:
        """People x columns. Whoever has no known value gets the average."""
        known = np.isfinite(numbers)
        at = np.where(known, numbers, 0.0)
        curves = [np.interp(at, self.knots, curve) * known for curve in self.curves.T]
        place, n_curves = pd.Index(self.levels).get_indexer(numbers), len(curves)
        entries = np.column_stack([*curves, 1.0 * (place >= 0)])
        places = np.column_stack([np.tile(np.arange(n_curves), (len(at), 1)), n_curves + place])
        kept = entries != 0
        starts = np.append(0, kept.sum(axis=1).cumsum())
        return sparse.csr_array((entries[kept], places[kept], starts), (len(at), len(self.shapes)))


@dataclass(frozen=True)
class Basis:
    """All covariates' columns, then an indicator for each of some subgroups' `rules`.

    `means` are the columns' among the fitted people.
    """

    terms: Sequence[Term]
    means: Floats
    rules: Sequence[Rule] = ()

    @classmethod
    def learn(
        cls, data: pd.DataFrame, names: Sequence[str], weights: Floats, for_forest: bool = False
    ) -> Basis:
        """The basis for these people. A covariate that adds nothing is refused, or else skipped
        if it is `for_forest`.
        """
        terms, outlines = list[Term](), list[_Outline]()
        for name in names:
            try:
                term = Term.learn(data, name, weights, wary=for_forest)
                outline = _Outline.of(term, data)
                outline.refuse_repeat_of(outlines)
                terms.append(term)
                outlines.append(outline)
            except DataError:
                if not for_forest or (name == names[-1] and not terms):
                    raise
        return cls(terms, np.empty(0)).with_rules((), data, weights)

    def with_rules(self, rules: Sequence[Rule], data: pd.DataFrame, weights: Floats) -> Basis:
        """With these subgroups as well."""
        wider = replace(self, rules=(*self.rules, *rules))
        return replace(wider, means=weights @ wider.columns(data) / weights.sum())

    def describe(self, rule: Rule) -> str:
        """A rule in the user's own names and labels."""
        return " and ".join(part.describe(self.terms[part.term].covariate) for part in rule)

    @property
    def names(self) -> list[str]:
        """The covariates' names."""
        return [term.covariate.name for term in self.terms]

    @cached_property
    def term_of(self) -> Ints:
        """The term of each column; for a rule's, one past the last."""
        counts = [*(len(term.shapes) for term in self.terms), len(self.rules)]
        return np.repeat(np.arange(len(counts)), counts)

    @cached_property
    def shapes(self) -> list[str]:
        """What each column is."""
        return [shape for term in self.terms for shape in term.shapes] + ["rule"] * len(self.rules)

    def columns(self, data: pd.DataFrame) -> sparse.csr_array:
        """People x columns, not centred."""
        numbers = [term.numbers(data) for term in self.terms]
        parts = list(map(Term.columns, self.terms, numbers, strict=True))
        inside = np.array([members(rule, numbers) for rule in self.rules], bool)
        parts.append(sparse.csr_array(inside.reshape(len(self.rules), len(data)).T, dtype=float))
        return sparse.hstack(parts, format="csr")

    def combined(self, columns: sparse.csr_array, coefficients: Floats) -> Floats:
        """The centred columns times their coefficients."""
        return columns @ coefficients - self.means @ coefficients

    def warn_of_new_levels(self, data: pd.DataFrame) -> None:
        """Many unknown levels suggest that the column is coded differently than it was."""
        for term in self.terms:
            is_new, name = np.isinf(term.numbers(data)), term.covariate.name
            if is_new.sum() > max(0.5 * len(data), FEWEST):
                warnings.warn(
                    f"Most rows have a level of {name!r} that was rare or absent in the fitted "
                    f"data, such as {plain(data[name][is_new].iloc[0])!r}. They get the average.",
                    stacklevel=4,
                )


class _Outline(NamedTuple):
    """What shows that two covariates say the same: who shares a value, and a number's line."""

    name: str
    codes: Ints
    line: Floats | None  # centred, and of length 1

    @classmethod
    def of(cls, term: Term, data: pd.DataFrame) -> _Outline:
        numbers, line = term.numbers(data), None
        if term.curves.shape[1] > 1:
            line = np.nan_to_num(np.interp(numbers, term.knots, term.curves[:, 0]))
            line = (line - line.mean()) / line.std() / math.sqrt(len(line))
        return cls(term.covariate.name, pd.factorize(numbers, use_na_sentinel=False)[0], line)

    def refuse_repeat_of(self, earlier: Sequence[_Outline]) -> None:
        for other in earlier:
            if self.line is None or other.line is None:
                is_same = np.array_equal(self.codes, other.codes)
            else:
                is_same = bool(abs(self.line @ other.line) > 0.999)
            if is_same:
                raise DataError(
                    f"The covariates {other.name!r} and {self.name!r} say the same about "
                    "everyone, so their effects cannot be told apart. Leave one out."
                )


def _numbers(covariate: Covariate, data: pd.DataFrame) -> Floats:
    numbers = covariate.numbers(data)
    is_missing = pd.isna(data[covariate.name].array)
    return np.where(is_missing, np.nan, np.where(np.isnan(numbers), np.inf, numbers))


def _knots(ordered: Floats) -> Floats:
    """Quantiles. One that few people share gives way to a round number, so that it names nobody."""
    n = len(ordered)
    edge = min(FEWEST - 1, (n - 1) // 2)
    places = np.linspace(0, n - 1, _KNOTS).round().astype(int).clip(edge, n - 1 - edge)
    values, inner = ordered[places], ordered[places + np.where(2 * places < n - 1, edge, -edge)]
    counts = ordered.searchsorted(values, "right") - ordered.searchsorted(values)
    rare = counts < FEWEST
    values[rare] = list(map(_roundest, values[rare].tolist(), inner[rare].tolist(), strict=True))
    return np.unique(values)


def _roundest(value: float, other: float) -> float:
    """The number of fewest digits beyond `value` and up to `other`."""
    low, high = sorted((value, other))
    for digits in range(-15, 16):
        for step in (0, 1):
            number = round((math.ceil(low * 10.0**digits) + step) / 10.0**digits, digits)
            if number != value and low <= number <= high:
                return number
    return other


def _curves(numbers: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Knots, and at them orthogonal polynomials in the ranks, which no wild value can bend."""
    knots = _knots(np.sort(numbers))
    ordered = np.sort(numbers.clip(knots[0], knots[-1]))
    ranks = sum(ordered.searchsorted(knots, side) for side in ("left", "right")) / len(ordered) - 1
    degree = min(len(knots) - 1, len(_CURVE_SDS))
    at_knots = legvander(ranks, degree)
    at_people = np.column_stack([np.interp(numbers, knots, curve) for curve in at_knots.T])
    root = np.linalg.cholesky(at_people.T * (weights / weights.sum()) @ at_people)
    curves = np.linalg.solve(root, at_knots.T).T[:, 1:] * _CURVE_SDS[:degree]
    return knots, curves / np.ptp(curves) if degree == 1 else curves
