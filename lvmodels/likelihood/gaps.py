"""The precision of the items that a person answered, by inverting the smaller of two blocks.

One is the covariance of the answered items. The other is the block of the whole precision K for the
missing ones m, as the answered items' precision is K - K[:, m] K[m, m]^-1 K[m, :].
"""

from collections.abc import Iterator

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask, kernel
from lvmodels.likelihood.gaussian import invert

_LOG_2PI = np.log(2 * np.pi)
_MOST_INFLATION = 1e5  # of a variance over that given all other items; beyond, the difference blurs


class Precision:
    """`whole` is the inverse of `cov`, if that is positive definite."""

    def __init__(self, cov: Floats) -> None:
        self.cov, self.whole = cov, np.empty_like(cov)
        self._constant = invert(cov, np.ones(len(cov), bool), self.whole)
        if self._constant == -np.inf:
            self.whole[:] = 0.0
        inflation = (cov.diagonal() * self.whole.diagonal()).max()
        self._is_steady = bool(0 < inflation < _MOST_INFLATION)

    def of_people(self, deviations: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Each person's log-likelihood, and their precision times their deviations from the mean;
        and the weighted sum of those precisions. Neighbours with the same gaps share their work.
        """
        whole = self.whole
        loglik, pulls, answered, missing, n_by_missing = _people(
            deviations, weights, self.cov, whole, self._constant, self._is_steady
        )
        if n_by_missing:
            answered += n_by_missing * whole - whole @ missing @ whole
        return loglik, pulls, answered

    def solutions(self, patterns: Mask, matrix: Floats) -> Iterator[Floats]:
        """For each pattern, its precision times its rows of the matrix."""
        pulled = self.whole @ matrix
        for given in patterns:
            missing = np.flatnonzero(~given)
            if self._is_steady and 2 * len(missing) < len(given):
                rows = self.whole[missing]
                yield (pulled - rows.T @ np.linalg.solve(rows[:, missing], pulled[missing]))[given]
            else:
                yield np.linalg.solve(self.cov[np.ix_(given, given)], matrix[given])

    def in_basis(self, patterns: Mask, basis: Floats) -> Floats:
        """Patterns x columns x columns: each pattern's precision between the basis's columns."""
        pulled = self.whole @ basis
        complete = basis.T @ pulled
        if patterns.all():
            return complete[None]
        return _in_basis(patterns, self.cov, self.whole, self._is_steady, basis, pulled, complete)


@kernel
def _inverted_block(
    given: Mask, cov: Floats, whole: Floats, is_steady: bool
) -> tuple[bool, Ints, Floats, float]:
    """Whether the block is that of the missing items; its items, inverse and log constant."""
    n_given = 0
    for a in range(len(given)):
        n_given += given[a]
    by_missing = is_steady and 2 * n_given > len(given)
    size, source = (len(given) - n_given, whole) if by_missing else (n_given, cov)
    at, block, inverse = np.empty(size, np.uint32), np.empty((size, size)), np.empty((size, size))
    every, count = np.empty(size, np.bool_), 0
    for a in range(len(given)):
        if given[a] != by_missing:
            at[count], every[count] = a, True
            count += 1
    for a in range(size):
        for b in range(size):
            block[a, b] = source[at[a], at[b]]
    return by_missing, at, inverse, invert(block, every, inverse) + by_missing * size * _LOG_2PI


@kernel
def _people(
    deviations: Floats, weights: Floats, cov: Floats, whole: Floats, whole_constant: float,
    is_steady: bool,
) -> tuple[Floats, Floats, Floats, Floats, float]:  # fmt: skip
    n, p = deviations.shape
    loglik, pulls, sums, n_by_missing = np.zeros(n), np.zeros((n, p)), np.zeros((2, p, p)), 0.0
    given, deviation, source = np.zeros(p, np.bool_), np.empty(p), np.empty(p)
    by_missing, at, inverse, constant = _inverted_block(given, cov, whole, is_steady)
    for i in range(n):
        is_new = False
        for a in range(p):
            is_new |= given[a] == np.isnan(deviations[i, a])
            given[a] = not np.isnan(deviations[i, a])
            deviation[a] = source[a] = deviations[i, a] if given[a] else 0.0
        if is_new:
            by_missing, at, inverse, constant = _inverted_block(given, cov, whole, is_steady)
        if constant == -np.inf:
            loglik[i] = constant
            break
        for a in range(p if by_missing else 0):
            total = 0.0
            for b in range(p):
                total += whole[a, b] * deviation[b]
            pulls[i, a] = source[a] = total
        for a in range(len(at)):
            total = 0.0
            for b in range(len(at)):
                total += inverse[a, b] * source[at[b]]
                sums[int(by_missing), at[a], at[b]] += weights[i] * inverse[a, b]
            if by_missing:
                for b in range(p):
                    pulls[i, b] -= total * whole[at[a], b]
            else:
                pulls[i, at[a]] = total
        distance = 0.0
        for a in range(p):
            pulls[i, a] *= given[a]
            distance += pulls[i, a] * deviation[a]
        loglik[i] = constant + (whole_constant if by_missing else 0.0) - distance / 2
        n_by_missing += weights[i] * by_missing
    return loglik, pulls, sums[0], sums[1], n_by_missing


@kernel
def _in_basis(
    patterns: Mask, cov: Floats, whole: Floats, is_steady: bool, basis: Floats, pulled: Floats,
    complete: Floats,
) -> Floats:  # fmt: skip
    q = len(complete)
    precisions = np.empty((len(patterns), q, q))
    for s in range(len(patterns)):
        by_missing, at, inverse, _ = _inverted_block(patterns[s], cov, whole, is_steady)
        sign, rows = (-1.0, pulled) if by_missing else (1.0, basis)
        levers = np.zeros((len(at), q))
        for a in range(len(at)):
            for b in range(len(at)):
                weight, item = sign * inverse[a, b], at[b]
                for v in range(q):
                    levers[a, v] += weight * rows[item, v]
        for u in range(q):
            for v in range(q):
                precisions[s, u, v] = by_missing * complete[u, v]
            for a in range(len(at)):
                weight = rows[at[a], u]
                for v in range(q if weight else 0):
                    precisions[s, u, v] += weight * levers[a, v]
    return precisions
