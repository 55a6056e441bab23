"""A regression's covariates as its terms: numbers as they are, and a dummy for each later level."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from lvmodels import limits
from lvmodels.arrays import Floats, Mask
from lvmodels.data.columns import column, listed, plain
from lvmodels.data.covariates import Covariate
from lvmodels.data.responses import Responses
from lvmodels.errors import DataError
from lvmodels.linalg import flat_variables

_FEWEST_ROW_NUMBERS = 50  # consecutive whole numbers that are no accident


@dataclass(frozen=True)
class Predictors:
    """Covariates, and by group the `means` and `covs` of their terms in the fitted rows.

    `levels` has the levels that fitted rows had, the reference first. A level that only rows left
    out of the fit had says nothing, and counts as missing.
    """

    covariates: Sequence[Covariate] = ()
    levels: dict[str, list[Any]] = field(default_factory=dict)
    means: Sequence[Floats] = ()
    covs: Sequence[Floats] = ()

    @classmethod
    def learn(
        cls, data: pd.DataFrame, names: Sequence[str], people: Responses, groups: Sequence[Any]
    ) -> Predictors:
        """Code the columns, refusing those whose effects these people could not tell apart."""
        covariates = [Covariate.learn(data, name) for name in names]
        codes = [_codes(covariate, data) for covariate in covariates]
        used = people.usable & ~np.isnan(codes).any(axis=0)
        _require_people(names, codes, used, people, groups)
        levels = {}
        for covariate, numbers in zip(covariates, codes, strict=True):
            _refuse_useless(covariate, numbers, used)
            if covariate.kind != "numeric":
                places = np.unique(numbers[used]).astype(int)
                levels[covariate.name] = [covariate.labels[place] for place in places]
        coded = cls(covariates, levels)
        what, advice = "terms among the covariates", "Merge levels, or use model.moderate."
        limits.enforce(len(coded.terms), limits.TERMS, what, DataError, advice)
        values, means, covs = coded._terms_of(codes), [], []
        for g in range(people.n_groups):
            rows = used & (people.group == g)
            terms, shares = values[rows], people.weights[rows] / people.weights[rows].sum()
            deviations = terms - terms[0]  # so that a constant is exactly 0
            deviations -= shares @ deviations
            means.append(shares @ terms)
            covs.append(deviations.T * shares @ deviations)
            coded._refuse_dependent(covs[g], f" in the group {groups[g]!r}" if groups else "")
        return cls(covariates, levels, means, covs)

    @classmethod
    def standard_normal(cls, names: Sequence[str], n_groups: int) -> Predictors:
        """Independent numbers, for a population that only a syntax describes."""
        means, covs = [np.zeros(len(names))] * n_groups, [np.eye(len(names))] * n_groups
        return cls([Covariate(name, "numeric") for name in names], {}, means, covs)

    @cached_property
    def terms_by_column(self) -> dict[str, list[str]]:
        """Such as `{"age": ["age"], "sex": ["sex[male]"]}`."""
        dummies = {n: [f"{n}[{x}]" for x in levels[1:]] for n, levels in self.levels.items()}
        return {c.name: dummies.get(c.name, [c.name]) for c in self.covariates}

    @cached_property
    def terms(self) -> list[str]:
        """The names of the columns of `values`."""
        return [term for terms in self.terms_by_column.values() for term in terms]

    def values(self, data: pd.DataFrame, needed: Mask | None = None) -> Floats:
        """People x terms; NaN in the terms of a covariate that is missing, or not `needed`."""
        wanted = set(self.terms if needed is None else compress(self.terms, needed))
        return self._terms_of(
            [
                _codes(covariate, data)
                if wanted.intersection(self.terms_by_column[covariate.name])
                else np.full(len(data), np.nan)
                for covariate in self.covariates
            ]
        )

    def _terms_of(self, codes: Sequence[Floats]) -> Floats:
        columns = []
        for covariate, numbers in zip(self.covariates, codes, strict=True):
            if covariate.name in self.levels:
                places = [covariate.labels.index(level) for level in self.levels[covariate.name]]
                dummies = numbers[:, None] == places
                numbers = np.where(dummies.any(axis=1, keepdims=True), dummies[:, 1:], np.nan)
            columns.append(numbers)
        return np.column_stack(columns)

    def _refuse_dependent(self, cov: Floats, where: str) -> None:
        if (constant := cov.diagonal() == 0).any():
            raise DataError(
                f"Covariate {self.terms[constant.argmax()]!r} is constant{where}, so it can have "
                "no effect there. Remove it, or merge its rare levels."
            )
        if flat := set(compress(self.terms, flat_variables(cov))):
            names = [name for name, terms in self.terms_by_column.items() if flat & set(terms)]
            raise DataError(
                f"The covariates {listed(names)} are duplicates{where}: one is a copy or a linear "
                "combination of the rest, so their effects cannot be told apart. Remove one."
            )


def _codes(covariate: Covariate, data: pd.DataFrame) -> Floats:
    """Numbers, or places among the labels; NaN if missing."""
    name, series = covariate.name, column(data, covariate.name, "a covariate")
    if covariate.kind == "numeric" and series.dtype.kind in "iuf":
        numbers = series.to_numpy(float, na_value=np.nan)
        if not np.isinf(numbers).any():  # or else `Covariate.numbers` names the row
            return numbers
    if covariate.kind == "date":
        raise DataError(f"Covariate {name!r} holds dates. Turn them into a number, such as years.")
    missing = series.isna().to_numpy()
    codes = np.where(missing, np.nan, covariate.numbers(data))
    if (is_new := np.isnan(codes) & ~missing).any():
        raise DataError(
            f"Covariate {name!r} is {plain(series[is_new].iloc[0])!r} in row "
            f"{series.index[is_new][0]}, but the fitted levels are {listed(covariate.labels)}."
        )
    return codes


def _require_people(
    names: Sequence[str], codes: list[Floats], used: Mask, people: Responses, groups: Sequence[Any]
) -> None:
    for g in np.flatnonzero(np.bincount(people.group, used, people.n_groups) == 0).tolist():
        gaps = np.isnan(codes)[:, people.group == g]
        absent = list(compress(names, gaps.all(axis=1))) or list(compress(names, gaps.any(axis=1)))
        where = f" in the group {groups[g]!r}" if groups else ""
        raise DataError(f"Nobody{where} has an answer and a value of {listed(absent)}.")


def _refuse_useless(covariate: Covariate, codes: Floats, used: Mask) -> None:
    name, n, n_values = covariate.name, int(used.sum()), len(pd.unique(codes[used]))
    if n_values == 1:
        raise DataError(f"Covariate {name!r} is constant in the rows used. Remove it.")
    if covariate.kind != "numeric" and n_values > n / 2:
        raise DataError(
            f"Covariate {name!r} looks like an ID: it has {n_values} levels among {n} people. "
            "Remove it; or if it is a number, convert it."
        )
    if n_values == n >= _FEWEST_ROW_NUMBERS and (np.diff(np.sort(codes)) == 1).all():
        raise DataError(
            f"Covariate {name!r} looks like an ID: it numbers the rows. Remove it; or if their "
            "order is meant, divide it by their number."
        )
