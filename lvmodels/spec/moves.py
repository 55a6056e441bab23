"""How the latent responses' moments move with a parameter, even one that the model lacks.

An entry of the matrices moves the covariance by u v' + v u', and the mean by u times a level. Here
u is how the responses follow some residual or disturbance, and v is another such column or their
covariances with some variable. So two columns of one small *basis* describe each move, and nothing
is ever as large as parameters x items x items.
"""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.parameter import Parameter
from lvmodels.spec.paths import PathLayout


class Terms(NamedTuple):
    """Each of `size` parameters is a weighted sum of terms, which are pairs of basis columns."""

    first: Ints
    second: Ints
    weights: Floats
    parameters: Ints
    size: int

    @classmethod
    def each(cls, first: Ints, second: Ints) -> Terms:
        """A parameter for each pair. A variance is counted once."""
        pairs = first.astype(np.uint32), second.astype(np.uint32)
        places = np.arange(len(first), dtype=np.uint32)
        return cls(*pairs, np.where(first == second, 0.5, 1.0), places, len(first))


class Moves(NamedTuple):
    """The `basis` has a row for each response, and a last one for the levels."""

    basis: Floats
    terms: Terms

    @classmethod
    def of_free_moments(cls, free: Mask) -> Moves:
        """The means, and then these covariances, as parameters of their own."""
        return cls(np.eye(len(free) + 1), Terms.each(*_moments(free)))

    @classmethod
    def of_given_moments(cls, cov: Floats, given: Mask) -> Moves:
        """The same for the given variables alone, while the regressions on them stay."""
        among = np.ix_(given, given)
        basis = np.zeros((len(cov) + 1, np.count_nonzero(given) + 1))
        basis[:-1, :-1], basis[-1, -1] = np.linalg.solve(cov[among], cov[given]).T, 1.0
        return cls(basis, Terms.each(*_moments(np.ones_like(cov[among], bool))))

    def beside(self, other: Moves) -> tuple[Floats, Terms, Terms]:
        """A basis with each column that either uses once, and the terms of both in it."""
        both = np.hstack([self.basis, other.basis])
        pairs = np.hstack([self.terms[:2], np.add(other.terms[:2], self.basis.shape[1])])
        used, pairs = np.unique(pairs, return_inverse=True)
        basis, places = np.unique(both[:, used], axis=1, return_inverse=True)
        ours, theirs = np.hsplit(places[pairs].astype(np.uint32), [len(self.terms.first)])
        return (
            np.ascontiguousarray(basis),
            self.terms._replace(first=ours[0], second=ours[1]),
            other.terms._replace(first=theirs[0], second=theirs[1]),
        )

    def jacobian(self, free: Mask) -> Floats:
        """The means and then these covariances x parameters."""
        (a, b), terms = _moments(free), self.terms
        u, v = self.basis.T[terms.first] * terms.weights[:, None], self.basis.T[terms.second]
        jacobian = np.zeros((terms.size, len(a)))
        np.add.at(jacobian, terms.parameters, u[:, a] * v[:, b] + v[:, a] * u[:, b])
        return jacobian.T


class ModelMoments:
    """One group's moments, of the items and then the covariates' terms if those are `joint`.

    Otherwise the terms are given, and at their means. With n items and factors, the full basis has
    n columns of effects, n of covariances with the means as levels, and one with a level alone.
    """

    def __init__(self, layout: Layout, m: Matrices, joint: bool = True) -> None:
        p, n = len(m.loadings), len(m.loadings) + len(m.paths)
        self.layout, self._n = layout, n
        self._given = slice(p + layout.n_latent if isinstance(layout, PathLayout) else n, n)
        effects = m.total_effects()
        varying = slice(None if joint else self._given.start - p)
        full = self._full = np.eye(n + 1, 2 * n + 1)
        full[:n, p:n] = effects
        full[:n, n:-1] = effects[:, varying] @ m.factor_cov[varying, varying] @ effects.T[varying]
        full[:p, n : n + p] += m.residual_cov
        full[n, n:-1], full[n, -1] = effects @ m.factor_means, 1.0
        full[n, n : n + p] += m.intercepts
        seen = np.concatenate([np.arange(p), np.arange(self._given.start if joint else n, n + 1)])
        self._seen = full.take(seen, axis=0)
        moments = self._seen.take(n + seen[:-1], axis=1)
        self.mean, self.cov = moments[-1], moments[:-1]

    def of_free(self, group: int) -> Moves:
        """The moves of the group's free parameters."""
        used, terms = _free_terms(self.layout)[group]
        return Moves(self._seen.take(used, axis=1), terms)

    def bending(self, group: int) -> Floats:
        """Columns x columns of that basis: what second derivatives are made of.

        A path's column moves along the effects that reach its source, and with their covariances.
        """
        n, used = self._n, _free_terms(self.layout)[group][0]
        bending = np.zeros((2 * n + 1, 2 * n + 1))
        bending[n:-1], bending[:n, n:-1] = self._full[:n], self._full[:n, :n].T
        return bending[np.ix_(used, used)]

    def of_rows(self, rows: Sequence[Parameter]) -> Moves:
        """The moves of these rows, each as a parameter of its own."""
        layout, n = self.layout, self._n
        place = {name: i for i, name in enumerate((*layout.items.names, *layout.factors))}
        ends = ((r.rhs, r.lhs) if r.op == "=~" else (r.lhs, r.rhs or r.lhs) for r in rows)
        to, source = np.array([(place[a], place[b]) for a, b in ends]).T
        ops = np.array([row.op for row in rows])
        second = np.select([ops == "~~", ops == "~1"], [source, 2 * n], n + source)
        terms = Terms.each(to, second)
        return Moves(self._seen, terms._replace(weights=terms.weights * (ops != "|")))

    def levels_by_term(self, moves: Moves) -> Floats:
        """Rows x the covariates' terms: how the level of each of `of_rows` moves with them."""
        by_column = np.zeros((2 * self._n + 1, self._given.stop - self._given.start))
        by_column[self._n : -1] = self._full[:-1, self._given]
        return by_column[moves.terms.second] * moves.terms.weights[:, None]


_known_terms = WeakKeyDictionary[Layout, list[tuple[Ints, Terms]]]()


def _free_terms(layout: Layout) -> list[tuple[Ints, Terms]]:
    """By group, the columns of the full basis that its free parameters use, and their terms."""
    if layout in _known_terms:
        return _known_terms[layout]
    p, n = len(layout.items.names), len(layout.items.names) + len(layout.factors)
    items, factors = np.arange(p), np.arange(p, n)
    by_slot = np.full((2, len(layout.placements[0].fixed)), -1)
    first, second = map(layout.unflatten, by_slot)
    first.loadings[:], second.loadings[:] = items[:, None], n + factors
    first.paths[:], second.paths[:] = factors[:, None], n + factors
    first.factor_cov[:], second.factor_cov[:] = factors[:, None], factors
    first.factor_means[:], second.factor_means[:] = factors, 2 * n
    first.residual_cov[:], second.residual_cov[:] = items[:, None], items
    first.intercepts[:], second.intercepts[:] = items, 2 * n
    by_group = []
    for placement in layout.placements:
        pairs = by_slot[:, placement.slots]
        kept = (pairs[0] >= 0) & (pairs[0] <= pairs[1])  # a covariance has two slots
        used, pairs = np.unique(pairs[:, kept], return_inverse=True)
        a, b, halves, _, _ = Terms.each(*pairs)
        places = placement.columns.searchsorted(placement.sources[kept]).astype(np.uint32)
        weights = halves * placement.weights[kept]
        by_group.append((used, Terms(a, b, weights, places, len(placement.columns))))
    _known_terms[layout] = by_group
    return by_group


def _moments(free: Mask) -> tuple[Ints, Ints]:
    """Each mean as a pair with the row of levels, and then these covariances."""
    p, (a, b) = len(free), np.nonzero(np.tril(free))
    return np.append(np.arange(p), a), np.append(np.full(p, p), b)
