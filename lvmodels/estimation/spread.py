"""How a statistic that is the squared length of a sum of people's shares varies by chance.

With independent shares a_i of mean 0, |sum a_i|^2 has mean sum |a_i|^2 and, about that, variance
2 sum (a_i . a_j)^2 over i != j. Both hold however unequal the shares are, provided that they are
taken about the model's predictions: centring them would hide the largest.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.data.responses import Responses


class Shares(NamedTuple):
    """Some `people`'s weighted shares of the whitened residuals in `span`; 0 elsewhere."""

    people: Ints | slice
    span: slice
    values: Floats


class Spread(NamedTuple):
    """A statistic's mean and half its variance, both of which are df for a chi-square."""

    mean: float
    half_variance: float

    @classmethod
    def of(cls, responses: Responses, blocks: Iterable[Shares], basis: Floats) -> Spread:
        """Of the residuals that are left outside the span of an orthonormal `basis`."""
        if responses.cluster is not None:
            blocks = [_cluster_totals(responses.cluster, blocks, len(basis))]
        products: dict[slice, Floats] = {}
        mean = own_squares = 0.0
        for _, span, values in blocks:
            fitted = values @ basis[span]
            lengths = np.vecdot(values, values) - np.vecdot(fitted, fitted)
            mean, own_squares = mean + lengths.sum(), own_squares + lengths @ lengths
            products[span] = products.get(span, 0.0) + values.T @ values
        squares, inner = 0.0, np.zeros((basis.shape[1],) * 2)
        for span, product in products.items():
            reached = product @ basis[span]
            squares += np.vdot(product, product) - 2 * np.vdot(reached, reached)
            inner += basis[span].T @ reached
        return cls(mean, squares + np.vdot(inner, inner) - own_squares)

    def correction(self, df: int) -> tuple[float, float]:
        """The scaling and shift that give the statistic a chi-square's mean and variance."""
        if df <= 0 or self.half_variance <= 0:
            return 1.0, 0.0
        scaling = float(np.sqrt(self.half_variance / df))
        return scaling, float(df - self.mean / scaling)


def _cluster_totals(cluster: Ints, blocks: Iterable[Shares], size: int) -> Shares:
    labels, places = np.unique(cluster, return_inverse=True)
    totals = np.zeros((len(labels), size))
    for people, span, values in blocks:
        np.add.at(totals[:, span], places[people], values)
    return Shares(slice(None), slice(0, size), totals)
