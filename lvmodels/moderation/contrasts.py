"""The comparisons that results are stated in: a level with the commonest, or a number's thirds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from lvmodels.arrays import Floats, Ints
from lvmodels.moderation.basis import FEWEST, MISSING, Basis, Term
from lvmodels.moderation.rules import members

BEND = "middle third"


@dataclass(frozen=True)
class Contrasts:
    """Sets of people as a sets x people matrix of weights, and pairs of them to compare.

    `table` has each pair's covariate, level and reference, and the places of its two `sets`.
    """

    sets: sparse.csr_array
    table: pd.DataFrame
    pairs: Ints

    @classmethod
    def of(cls, basis: Basis, data: pd.DataFrame, weights: Floats) -> Contrasts:
        """Every covariate's. A number also has its middle third against the outer two."""
        members: list[Ints] = []
        rows, pairs = [], []
        for term in basis.terms:
            sets, places = dict(_sets(term, term.numbers(data), weights)), {}
            for label, people in sets.items():
                places[label] = len(members)
                members.append(people)
            for level, reference in _pairs(list(sets)):
                rows.append((term.covariate.name, level, reference))
                pairs.append((places[level], places[reference]))
        people, starts = np.concatenate(members), np.cumsum([0, *map(len, members)])
        matrix = sparse.csr_array((weights[people], people, starts), (len(members), len(data)))
        table = pd.DataFrame(rows, columns=["covariate", "level", "reference"], dtype=object)
        return cls(matrix, table, np.array(pairs).reshape(-1, 2))

    @property
    def is_bend(self) -> np.ndarray:
        """Which compare a number's middle with its ends."""
        return (self.table["reference"] == "outer thirds").to_numpy()

    def others_being_equal(self, basis: Basis, data: pd.DataFrame, weights: Floats) -> Floats:
        """Contrasts x columns: how much each column differs through the contrast's own covariate.

        A subgroup counts as far as people, on average, meet its conditions on the others.
        """
        differences, numbers = self.differences(), [term.numbers(data) for term in basis.terms]
        term_of = np.array([basis.names.index(name) for name in self.table["covariate"]])
        by_column = (differences @ basis.columns(data)).toarray() * (
            term_of[:, None] == basis.term_of
        )
        for column, rule in enumerate(basis.rules, len(basis.term_of) - len(basis.rules)):
            for term in {condition.term for condition in rule}:
                here = members(tuple(c for c in rule if c.term == term), numbers)
                elsewhere = members(tuple(c for c in rule if c.term != term), numbers)
                share, rows = np.average(elsewhere, weights=weights), term_of == term
                by_column[rows, column] = share * (differences @ here.astype(float))[rows]
        return by_column

    def differences(self, shares: Floats | None = None) -> sparse.csr_array:
        """Contrasts x people: what takes the difference of the two sets' means.

        With `shares`, each set's total is divided by that of the people's shares instead.
        """
        totals = self.sets.sum(axis=1) if shares is None else self.sets @ shares
        means = sparse.csr_array(self.sets / totals[:, None])
        return means[self.pairs[:, 0]] - means[self.pairs[:, 1]]


def _pairs(labels: list[Any]) -> list[tuple[Any, Any]]:
    """The first set is the reference."""
    if "outer thirds" in labels:
        return [(labels[1], labels[0]), (BEND, "outer thirds")]
    return [(label, labels[0]) for label in labels[1:]]


def _sets(term: Term, numbers: Floats, weights: Floats) -> Iterator[tuple[Any, Ints]]:
    covariate, known = term.covariate, np.isfinite(numbers)
    if covariate.kind in ("nominal", "ordinal"):
        by_code = pd.Series(numbers).groupby(numbers).indices
        named = [code for code in by_code if np.isfinite(code) and len(by_code[code]) >= FEWEST]
        for code in sorted(named, key=lambda code: -weights[by_code[code]].sum()):
            yield covariate.labels[int(code)], by_code[code]
    elif len(term.knots) == 2 and covariate.kind == "numeric" and len(covariate.labels) == 2:
        for label in covariate.labels:
            yield label, np.flatnonzero(numbers == label)
    elif len(term.knots) > 1:
        values, places = np.unique(numbers[known].clip(*term.knots[[0, -1]]), return_inverse=True)
        shares = np.bincount(places, weights[known]) / weights[known].sum()
        thirds = (3 * (shares.cumsum() - shares / 2)).astype(int)
        thirds[0], thirds[len(values) - 1] = 0, 2  # however many people tie at an end
        third, people = thirds[places], np.flatnonzero(known)
        yield from (("bottom third", people[third == 0]), ("top third", people[third == 2]))
        if (third == 1).sum() >= FEWEST:
            yield from ((BEND, people[third == 1]), ("outer thirds", people[third != 1]))
        return
    else:
        yield "(given)", np.flatnonzero(known)
    if np.isnan(term.levels).any():
        yield MISSING, np.flatnonzero(np.isnan(numbers))
