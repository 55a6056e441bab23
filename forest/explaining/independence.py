"""The dHSIC test (Pfister and others, 2018) of a score against one covariate.

With two variables it is HSIC: the squared cross-covariance of their kernel features. A variable of
one dimension needs only a few features, so the test is linear in the number of people.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.spatial.distance import pdist
from scipy.special import chdtrc

from lvmodels.arrays import Floats, Ints, Mask

_LANDMARKS = 30
_MOST_FOR_BANDWIDTH = 500


class Features(NamedTuple):
    """Person i's features are `table[rows[i]]`. Their inner products are the kernel matrix."""

    table: Floats
    rows: Ints

    @classmethod
    def of(cls, values: Floats, is_nominal: bool) -> Features:
        """The kernel is equality for nominal values, else Gaussian with the median heuristic."""
        rows, distinct = pd.factorize(values, sort=True)
        if is_nominal or len(distinct) < 2:
            return cls(np.eye(len(distinct)), rows)
        ordered = np.repeat(distinct, np.bincount(rows))
        landmarks, width = _landmarks(ordered, distinct), _bandwidth(ordered)

        def kernel(points: Floats) -> Floats:
            return np.exp(-((points[:, None] - landmarks) ** 2) / width)

        eigenvalues, vectors = np.linalg.eigh(kernel(landmarks))
        keep = eigenvalues > 1e-9
        return cls(kernel(distinct) @ (vectors[:, keep] / np.sqrt(eigenvalues[keep])), rows)

    def among(self, people: Mask) -> Features:
        """The features of some of the people."""
        return Features(self.table, self.rows[people])


def dhsic(first: Features, second: Features) -> tuple[float, float]:
    """The statistic and p-value for two variables' features; NaN if either is constant.

    Under independence, n times it is a weighted sum of chi-squares; three cumulants are matched.
    """
    n = len(first.rows)
    (a, a_spectrum), (b, b_spectrum) = _centred(first), _centred(second)
    mean, square, cube = ((a_spectrum**k).sum() * (b_spectrum**k).sum() for k in (1, 2, 3))
    if not square > 1e-20:
        return np.nan, np.nan
    joint = coo_array((np.full(n, 1 / n), (second.rows, first.rows)), (len(b), len(a)))
    statistic, df = ((b.T @ (joint @ a)) ** 2).sum(), square**3 / cube**2
    deviation = ((n - 1) * statistic - mean) / np.sqrt(square)
    return float(statistic), float(chdtrc(df, max(df + deviation * np.sqrt(df), 0.0)))


def _landmarks(ordered: Floats, distinct: Floats) -> Floats:
    """Points whose kernels span everyone's: half where people are, and half evenly spaced."""
    if len(distinct) <= _LANDMARKS:
        return distinct
    shares = np.linspace(0, 1, _LANDMARKS // 2)
    evenly = np.linspace(distinct[0], distinct[-1], len(shares))
    return np.concatenate([np.quantile(ordered, shares), evenly])


def _bandwidth(ordered: Floats) -> float:
    """The median squared distance between people, or the mean where ties make that 0."""
    some = ordered[:: 1 + len(ordered) // _MOST_FOR_BANDWIDTH, None]
    squares = np.sort(pdist(some, "sqeuclidean"))  # np.median alone is slow among many ties
    return float(np.median(squares) or 2 * ordered.var())


def _centred(features: Features) -> tuple[Floats, Floats]:
    """The table less the people's mean, and the eigenvalues of their covariance."""
    shares = np.bincount(features.rows, minlength=len(features.table)) / len(features.rows)
    table = features.table - shares @ features.table
    return table, np.linalg.eigvalsh(table.T * shares @ table).clip(0)
