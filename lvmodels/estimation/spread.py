"""How a statistic that is the squared length of a sum of people's shares varies by chance.

With independent shares a_i of mean 0, |sum a_i|^2 has mean sum |a_i|^2 and, about that, variance
2 sum (a_i . a_j)^2 over i != j. Both hold however unequal the shares are, provided that they are
taken about the model's predictions: centring them would hide the largest.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.data.responses import Responses
from lvmodels.estimation.blocks import Block, Blocks
from lvmodels.linalg import generalised_inverse


class Shares(NamedTuple):
    """Some `people`'s weighted shares of the whitened residuals in `span`; 0 elsewhere."""

    people: Ints | slice
    span: slice
    values: Floats


class Fitted:
    """The whitened residuals that the parameters can remove. Each block's rows are a span."""

    def __init__(self, jacobian: Blocks) -> None:
        self.jacobian = jacobian
        self.bread, rank = generalised_inverse(jacobian.gram().dense())
        self.df = jacobian.shape[0] - rank

    def left(self, residual: Floats) -> float:
        """The squared length of what they cannot remove."""
        pull = self.jacobian.pulled(residual)
        return float(residual @ residual - pull @ self.bread @ pull)

    def at(self, span: slice) -> tuple[Ints, Floats, Floats]:
        """The parameters that move a group's span, or all rows; their Jacobian and bread."""
        _, columns, values = self._by_span.get(span) or Blocks.whole(self.jacobian.dense()).parts[0]
        return columns, values, self.bread[np.ix_(columns, columns)]

    @cached_property
    def _by_span(self) -> dict[object, Block]:
        return {part.rows: part for part in self.jacobian.parts}


class Spread(NamedTuple):
    """A statistic's mean and half its variance, both of which are df for a chi-square."""

    mean: float
    half_variance: float

    @classmethod
    def of(cls, responses: Responses, blocks: Iterable[Shares], fitted: Fitted) -> Spread:
        """Of the residuals that the parameters leave. A span's blocks come in a row."""
        if responses.cluster is not None:
            blocks = [_cluster_totals(responses.cluster_places, blocks, fitted.jacobian.shape[0])]
        mean, squares, own_squares = traces(blocks, fitted)
        return cls(mean, squares - own_squares)

    def correction(self, df: int) -> tuple[float, float]:
        """The scaling and shift that give the statistic a chi-square's mean and variance."""
        if df <= 0 or self.half_variance <= 0:
            return 1.0, 0.0
        scaling = float(np.sqrt(self.half_variance / df))
        return scaling, float(df - self.mean / scaling)


def traces(blocks: Iterable[Shares], fitted: Fitted) -> tuple[float, float, float]:
    """For what is left of the shares: the sums of a_i . a_i, of (a_i . a_j)^2, and of |a_i|^4."""
    mean = squares = own_squares = 0.0
    inner = np.zeros_like(fitted.bread)
    for span, of_span in groupby(blocks, attrgetter("span")):
        columns, jacobian, bread = fitted.at(span)
        reached, products = np.zeros_like(jacobian), _Products()
        for _, _, values in of_span:
            pulls = values @ jacobian
            lengths = np.vecdot(values, values) - np.vecdot(pulls @ bread, pulls)
            mean, own_squares = mean + lengths.sum(), own_squares + lengths @ lengths
            reached += values.T @ pulls
            products.add(values)
        squares += products.squared() - 2 * np.vdot(reached @ bread, reached)
        inner[np.ix_(columns, columns)] += jacobian.T @ reached
    inner = fitted.bread @ inner
    return mean, squares + np.vdot(inner, inner.T), own_squares


class _Products:
    """The squares of V'V, which are those of VV', for rows V that come a few at a time."""

    def __init__(self) -> None:
        self._held: list[Floats] = []
        self._by_column: Floats | None = None

    def add(self, rows: Floats) -> None:
        if self._by_column is None and sum(map(len, self._held)) + len(rows) > rows.shape[1]:
            self._by_column = np.zeros((rows.shape[1], rows.shape[1]))
        self._held.append(rows)
        while self._by_column is not None and self._held:
            rows = self._held.pop()
            self._by_column += rows.T @ rows

    def squared(self) -> float:
        products = self._by_column
        if products is None:
            rows = np.vstack(self._held) if len(self._held) > 1 else self._held[0]
            products = rows @ rows.T
        return float(np.vdot(products, products))


def _cluster_totals(places: Ints, blocks: Iterable[Shares], size: int) -> Shares:
    totals = np.zeros((places.max() + 1, size))
    for people, span, values in blocks:
        np.add.at(totals[:, span], places[people], values)
    return Shares(slice(None), slice(0, size), totals)
