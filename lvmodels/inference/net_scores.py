"""Score tests of parameters that were untied across groups, net of those that stay tied.

Freeing a parameter moves the old ones too, as they stop making up for it. Those that one group has
to itself follow within that group's block. So the tests' own algebra has only the parameters that
groups share, and the added ones as departures from those.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, lapack
from scipy.sparse import csr_array

from lvmodels.arrays import Floats, Ints
from lvmodels.data.responses import Responses
from lvmodels.estimation.base import Point
from lvmodels.estimation.blocks import Block, Blocks
from lvmodels.linalg import inverse, whitener
from lvmodels.spec.parameter import Parameter, Terms

REAL_WEIGHT = 0.02  # of a real person, beside a simulated one
_MODEL_ERROR = 0.3  # the prior SD of the ratio of real contributions' variance to the model's
_LEAST_LEFT = 1e-7  # of a change's information, below which the tied parameters can make it too


class Move(NamedTuple):
    """The changes that only some added parameters can make, as the shared ones follow them."""

    columns: Ints
    following: Floats  # shared x added
    basis: Floats | None  # added x changes, unless they are all
    gradient: Floats  # in the added ones
    step: Floats  # Newton's

    @property
    def df(self) -> int:
        """How many changes there are."""
        return len(self.columns) if self.basis is None else self.basis.shape[1]

    def whitener(self, products: Floats) -> Floats:
        """Added x changes that are white under these products."""
        if self.basis is None:
            return whitener(products)
        return self.basis @ whitener(self.basis.T @ products @ self.basis)


class NetScores:
    """Sums over people, made once and group by group, from which each item's test follows.

    The point's last parameters are added ones, which were the `untied` rows.
    """

    def __init__(self, point: Point, untied: Sequence[Parameter], sample: Responses) -> None:
        information = point.expected_blocks()
        self.sample, self.n_tied = sample, point.layout.n_free - len(untied)
        #: The point's parameters x the shared ones and then the added; groups overlap.
        self.changes, self.n_shared = _changes(information, untied)
        self.information = self._products(information)
        self.bread = inverse(self.information.shared)
        self.real, self.simulated = _split(point.contribution_blocks(), len(sample))
        self.spread = self._products(self.real.gram())
        self.gradient = np.zeros(self.changes.shape[1])
        for (_, columns, change), part in zip(self.changes.parts, self.real.parts, strict=True):
            self.gradient[columns] += part.values.sum(axis=0) @ change

    def move(self, added: Sequence[int]) -> Move:
        """For these of the point's parameters."""
        columns = np.array(added) - self.n_tied + self.n_shared
        with_shared, alone = self.information.of(columns)
        following = -self.bread @ with_shared.T
        left = alone + with_shared @ following
        gradient = self.gradient[columns] + self.gradient[: self.n_shared] @ following
        if not lapack.dpotrf(left - _LEAST_LEFT * alone)[1]:
            step = cho_solve((lapack.dpotrf(left)[0], False), gradient)
            return Move(columns, following, None, gradient, step)
        root = whitener(alone)
        shares, axes = np.linalg.eigh(root.T @ left @ root)
        basis = root @ axes[:, shares > _LEAST_LEFT] / np.sqrt(shares[shares > _LEAST_LEFT])
        return Move(columns, following, basis, gradient, basis @ (gradient @ basis))

    def in_point(self, move: Move, changes: Floats) -> Floats:
        """From changes of the added parameters (the first axis) to those of the point's."""
        every = np.zeros((self.changes.shape[0], *changes.shape[1:]))
        for rows, of_group in self._by_group(move, changes):
            every[rows] = of_group
        return every

    def test(self, move: Move, is_rare: bool) -> tuple[float, int]:
        """The statistic and its degrees of freedom."""
        spread = self.spread.along(move)
        root = self._steadied(move, spread) if is_rare else move.whitener(spread)
        white = move.gradient @ root
        if self.sample.cluster is not None:  # white if independent, so these are design effects
            variances, axes = np.linalg.eigh(root.T @ spread @ root)
            root = root @ (axes / np.sqrt(variances.clip(1e-12))) @ axes.T
            totals = self._totals @ self.in_point(move, root)
            white = white @ whitener(totals.T @ totals)
        return float(white @ white), len(white)

    def _steadied(self, move: Move, spread: Floats) -> Floats:
        """The model's whitener, scaled to the real people's spread as far as that is known."""
        copies = self.simulated.shape[0] / len(self.sample)
        root, squares = move.whitener(self._simulated_spread.along(move)), 0.0
        ratio = np.vdot(root, spread @ root) / root.shape[1] * copies / REAL_WEIGHT**2
        for (_, moves), part in zip(self._by_group(move, root), self.simulated.parts, strict=True):
            lengths = _squared_lengths(part.values, moves) / root.shape[1]
            squares += lengths @ lengths
        noise = copies * squares  # the ratio's sampling variance
        trust = _MODEL_ERROR**2 / (_MODEL_ERROR**2 + noise)
        return root * (np.sqrt(copies / (1 + trust * (ratio - 1))) / REAL_WEIGHT)

    @cached_property
    def _simulated_spread(self) -> _Products:
        return self._products(self.simulated.gram())

    @cached_property
    def _totals(self) -> Blocks:
        return self.real.cluster_totals(self.sample)

    def _products(self, blocks: Blocks) -> _Products:
        pairs, size = zip(self.changes.parts, blocks.parts, strict=True), self.changes.shape[1]
        parts = [Block(at, at, change.T @ part.values @ change) for (_, at, change), part in pairs]
        return _Products(Blocks((size, size), parts).compact(), self.n_shared)

    def _by_group(self, move: Move, changes: Floats) -> Iterator[tuple[Ints | slice, Floats]]:
        places = np.full(self.changes.shape[1], -1)
        moved = np.append(np.arange(self.n_shared), move.columns)
        places[moved] = np.arange(len(moved))
        changes = np.concatenate([move.following @ changes, changes])
        for rows, columns, change in self.changes.parts:
            is_moved = places[columns] >= 0
            yield rows, change[:, is_moved] @ changes[places[columns[is_moved]]]


class _Products:
    """A cross-product of gradients, kept as sparse as it comes."""

    def __init__(self, products: Floats | csr_array, n_shared: int) -> None:
        self.shared, self._all = _dense(products[:n_shared, :n_shared]), products

    def of(self, columns: Ints) -> tuple[Floats, Floats]:
        """Those of some added parameters: with the shared ones, and with themselves."""
        rows = self._all[columns]
        return _dense(rows[:, : len(self.shared)]), _dense(rows[:, columns])

    def along(self, move: Move) -> Floats:
        """Those of the added parameters, as the shared ones follow."""
        with_shared, alone = self.of(move.columns)
        half = (with_shared + move.following.T @ self.shared / 2) @ move.following
        return alone + half + half.T


def _changes(information: Blocks, untied: Sequence[Parameter]) -> tuple[Blocks, int]:
    """How each group's parameters move with the shared and added ones; and how many are shared."""
    n_free = information.shape[0]
    n_tied = n_free - len(untied)
    slopes: list[Terms] = [((i, 1.0),) for i in range(n_tied)]
    slopes += [(*row.slopes, (i, 1.0)) for i, row in enumerate(untied, n_tied)]
    sources = [
        np.unique([p for i in part.columns for p, _ in slopes[i]]) for part in information.parts
    ]
    is_own = np.bincount(np.concatenate(sources), minlength=n_free) < 2
    is_own[n_tied:] = False
    places, parts = np.cumsum(~is_own) - 1, []
    for (_, columns, values), of_group in zip(information.parts, sources, strict=True):
        change = np.zeros((len(columns), len(of_group)))
        for row, i in zip(change, columns, strict=True):
            for place, weight in slopes[i]:
                row[of_group.searchsorted(place)] = weight
        of_own, change = change[:, is_own[of_group]], change[:, ~is_own[of_group]]
        pull = of_own.T @ values
        change -= of_own @ (inverse(pull @ of_own) @ (pull @ change))
        parts.append(Block(columns, places[of_group[~is_own[of_group]]], change))
    return Blocks((n_free, places[-1] + 1), parts), places[-1] + 1 - len(untied)


def _split(contributions: Blocks, n_real: int) -> tuple[Blocks, Blocks]:
    """Those of the real people, who come first in every block, and of the simulated ones."""
    (n, n_free), real, simulated = contributions.shape, [], []
    everyone = np.arange(n)
    for rows, columns, values in contributions.parts:
        people = everyone[rows]
        end = people.searchsorted(n_real)
        real.append(Block(people[:end], columns, values[:end]))
        simulated.append(Block(people[end:] - n_real, columns, values[end:]))
    return Blocks((n_real, n_free), real), Blocks((n - n_real, n_free), simulated)


def _dense(matrix: Floats | csr_array) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _squared_lengths(rows: Floats, matrix: Floats) -> Floats:
    """Of the rows of their product, which need not be made if it is wide."""
    if matrix.shape[1] > len(matrix):
        return np.vecdot(rows @ (matrix @ matrix.T), rows)
    product = rows @ matrix
    return np.vecdot(product, product)
