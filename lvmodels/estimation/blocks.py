"""Matrices with a dense block for each group, so that their cost is linear in the groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from lvmodels.arrays import Floats, Ints
from lvmodels.data.responses import Responses, sum_by

_FEWEST_SPARSE_CELLS, _MOST_SPARSE_SHARE = 2**16, 0.1


class Block(NamedTuple):
    """Some `values`, and their places."""

    rows: Ints | slice
    columns: Ints
    values: Floats


@dataclass(frozen=True)
class Blocks:
    """The sum of some blocks, with zeros elsewhere."""

    shape: tuple[int, int]
    parts: Sequence[Block]

    @classmethod
    def whole(cls, values: Floats) -> Blocks:
        """A plain matrix."""
        n_rows, n_columns = values.shape
        return cls((n_rows, n_columns), [Block(slice(0, n_rows), np.arange(n_columns), values)])

    def dense(self) -> Floats:
        """As a plain matrix."""
        if len(self.parts) == 1 and self.parts[0].values.shape == self.shape:
            return self.parts[0].values
        total = np.zeros(self.shape)
        for rows, columns, values in self.parts:
            total[rows if isinstance(rows, slice) else rows[:, None], columns] += values
        return total

    def compact(self) -> Floats | csr_array:
        """As a sparse matrix, if it is large and empty enough for that to pay."""
        cells, filled = self.shape[0] * self.shape[1], sum(p.values.size for p in self.parts)
        if cells < _FEWEST_SPARSE_CELLS or filled > _MOST_SPARSE_SHARE * cells:
            return self.dense()
        every = np.arange(self.shape[0])
        places = np.hstack(
            [np.reshape(np.meshgrid(every[r], c, indexing="ij"), (2, -1)) for r, c, _ in self.parts]
        )
        values = np.concatenate([part.values.ravel() for part in self.parts])
        return coo_array((values, tuple(places)), self.shape).tocsr()

    def __matmul__(self, other: Floats) -> Floats:
        product = np.zeros((self.shape[0], *other.shape[1:]))
        for rows, columns, values in self.parts:
            product[rows] += values @ other[columns]
        return product

    def pulled(self, other: Floats) -> Floats:
        """The transpose, times a matrix or vector."""
        product = np.zeros((self.shape[1], *other.shape[1:]))
        for rows, columns, values in self.parts:
            product[columns] += values.T @ other[rows]
        return product

    def gram(self, other: Blocks | None = None) -> Blocks:
        """The transpose times itself, or another with the same rows. No blocks may share rows."""
        other = other or self
        pairs = zip(self.parts, other.parts, strict=True)
        parts = [Block(a.columns, b.columns, a.values.T @ b.values) for a, b in pairs]
        return Blocks((self.shape[1], other.shape[1]), parts)

    def scaled(self, by_row: Floats) -> Blocks:
        """With each row multiplied by a number."""
        parts = [Block(r, c, values * by_row[r, None]) for r, c, values in self.parts]
        return Blocks(self.shape, parts)

    def summed_by(self, labels: Ints) -> Blocks:
        """The sums of the rows that share each label from 0 on. Labels may span the blocks."""
        places = [np.unique(labels[part.rows]) for part in self.parts]
        parts = [
            Block(at, columns, sum_by(values, labels[rows]))
            for at, (rows, columns, values) in zip(places, self.parts, strict=True)
        ]
        sums = Blocks((int(labels.max()) + 1, self.shape[1]), parts)
        is_nested = np.bincount(np.concatenate(places)).max() == 1
        return sums if is_nested else Blocks.whole(sums.dense())

    def cluster_totals(self, responses: Responses) -> Blocks:
        """`Responses.cluster_totals`, where the rows are people."""
        if responses.cluster is None:
            return self
        totals = self.summed_by(responses.cluster_places)
        n = totals.shape[0]
        return totals.scaled(np.full(n, np.sqrt(n / max(n - 1, 1))))
