"""Score tests of parameters that were untied across groups, net of those that stay tied."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array, eye_array, issparse

from lvmodels.arrays import Floats, Ints
from lvmodels.data.responses import Responses
from lvmodels.estimation.base import Point
from lvmodels.estimation.blocks import Block, Blocks
from lvmodels.linalg import inverse, whitener
from lvmodels.spec.parameter import Parameter

REAL_WEIGHT = 0.02  # of a real person, beside a simulated one
_MODEL_ERROR = 0.3  # the prior SD of the ratio of real contributions' variance to the model's
_LEAST_LEFT = 1e-7  # of a change's information, below which the tied parameters can make it too


class Move(NamedTuple):
    """The changes that only some added parameters can make, as the tied ones follow them."""

    columns: Ints
    following: Floats  # tied x added
    root: Floats  # added x changes, each of which has unit information

    @property
    def df(self) -> int:
        return self.root.shape[1]

    def along(self, gradients: Floats) -> Floats:
        """From gradients in all parameters (the first axis) to those in the added ones."""
        return gradients[self.columns] + self.following.T @ gradients[: len(self.following)]


class _Products:
    """A cross-product of gradients, kept as sparse as it comes."""

    def __init__(self, products: Floats | csr_array, n_tied: int) -> None:
        self.tied, self._all = products[:n_tied, :n_tied], products

    def of(self, columns: Ints) -> tuple[Floats | csr_array, Floats]:
        """Those of some added parameters: with the tied ones, and with themselves."""
        rows = self._all[columns]
        return rows[:, : self.tied.shape[0]], _dense(rows[:, columns])

    def along(self, move: Move) -> Floats:
        """Those of the added parameters, as the tied ones follow."""
        with_tied, alone = self.of(move.columns)
        crossed = with_tied @ move.following
        return alone + crossed + crossed.T + move.following.T @ (self.tied @ move.following)


class NetScores:
    """Sums over people, made once and group by group, from which each item's test follows.

    They are in the tied parameters, which move all groups, and in each added one's departure.
    """

    def __init__(self, point: Point, untied: list[Parameter], sample: Responses) -> None:
        n_free, self.sample = point.layout.n_free, sample
        self.n_tied = n_free - len(untied)
        ties = [(self.n_tied + i, *term) for i, row in enumerate(untied) for term in row.slopes]
        rows, columns, weights = np.reshape(ties, (-1, 3)).T
        ties = csr_array((weights, (rows.astype(int), columns.astype(int))), (n_free, n_free))
        #: From those to the point's own parameters.
        self.to_point = (eye_array(n_free) + ties).tocsr()
        self.information = self._products(point.expected_blocks())
        self.bread = inverse(_dense(self.information.tied))
        self.real, self.simulated = _split(point.contribution_blocks(), len(sample))
        self.gradient = self.to_point.T @ self.real.pulled(np.ones(len(sample)))
        self.spread = self._products(self.real.gram())

    def move(self, columns: Ints) -> Move:
        """Freeing a parameter moves the old ones too, as they stop making up for it."""
        with_tied, alone = self.information.of(columns)
        following = np.ascontiguousarray(-(with_tied @ self.bread).T)
        root = whitener(alone)
        left = root.T @ (alone + with_tied @ following) @ root
        if lapack.dpotrf(left - _LEAST_LEFT * np.eye(len(left)))[1]:
            shares, axes = np.linalg.eigh(left)
            kept = shares > _LEAST_LEFT
            return Move(columns, following, root @ axes[:, kept] / np.sqrt(shares[kept]))
        return Move(columns, following, root @ whitener(left))

    def step(self, move: Move) -> Floats:
        """Newton's, in the point's parameters."""
        return self._in_point(move, move.root @ (move.along(self.gradient) @ move.root))

    def test(self, move: Move, is_rare: bool) -> tuple[float, int]:
        """The statistic and its degrees of freedom."""
        spread = self.spread.along(move)
        root = self._steadied(move, spread) if is_rare else _whitener_within(move.root, spread)
        white = move.along(self.gradient) @ root
        if self.sample.cluster is not None:  # white if independent, so these are design effects
            variances, axes = np.linalg.eigh(root.T @ spread @ root)
            root = root @ (axes / np.sqrt(variances.clip(1e-12))) @ axes.T
            totals = self._totals @ self._in_point(move, root)
            white = white @ whitener(totals.T @ totals)
        return float(white @ white), len(white)

    def _steadied(self, move: Move, spread: Floats) -> Floats:
        """The model's whitener, scaled to the real people's spread as far as that is known."""
        copies = self.simulated.shape[0] / len(self.sample)
        root = _whitener_within(move.root, self._simulated_spread.along(move))
        ratio = np.vdot(root, spread @ root) / root.shape[1] * copies / REAL_WEIGHT**2
        moves, squares = self._in_point(move, root), 0.0
        for _, columns, values in self.simulated.parts:
            lengths = _squared_lengths(values, moves[columns]) / root.shape[1]
            squares += lengths @ lengths
        noise = copies * squares  # the ratio's sampling variance
        trust = _MODEL_ERROR**2 / (_MODEL_ERROR**2 + noise)
        return root * np.sqrt(copies / (1 + trust * (ratio - 1))) / REAL_WEIGHT

    @cached_property
    def _simulated_spread(self) -> _Products:
        return self._products(self.simulated.gram())

    @cached_property
    def _totals(self) -> Blocks:
        return self.real.cluster_totals(self.sample)

    def _products(self, blocks: Blocks) -> _Products:
        products = self.to_point.T @ (self.to_point.T @ blocks.compact()).T
        return _Products(products.tocsr() if issparse(products) else products, self.n_tied)

    def _in_point(self, move: Move, changes: Floats) -> Floats:
        every = np.zeros((self.to_point.shape[0], *changes.shape[1:]))
        every[: self.n_tied], every[move.columns] = move.following @ changes, changes
        return self.to_point @ every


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


def _whitener_within(basis: Floats, products: Floats) -> Floats:
    return basis @ whitener(basis.T @ products @ basis)


def _squared_lengths(rows: Floats, matrix: Floats) -> Floats:
    """Of the rows of their product, which need not be made if it is wide."""
    if matrix.shape[1] > len(matrix):
        return np.vecdot(rows @ (matrix @ matrix.T), rows)
    product = rows @ matrix
    return np.vecdot(product, product)
