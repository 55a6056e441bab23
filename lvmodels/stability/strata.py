"""LM statistics where groups or missing answers are spread unevenly along a covariate.

People who answered different items, or belong to different groups, inform different parameters. If
a covariate tells them apart, its sides do not share one covariance of the contributions, which the
usual statistic assumes. Here each side gets the covariance that its mix of people implies.
"""

from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.data.responses import Responses, missing_patterns, sum_by
from lvmodels.linalg import column_basis
from lvmodels.stability.pvalues import as_chi2, leverage_excess, permutation_moments

_LEAST_INFORMATION = 0.02  # of what a side's size would lead one to expect


class Strata:
    """People by group and by the set of items that they answered."""

    def __init__(self, responses: Responses) -> None:
        self.responses = responses

    @cached_property
    def marks(self) -> Floats:
        """Orthonormal, centred indicators of group and of missing answers; no columns if none."""
        responses = self.responses
        if responses.n_groups == 1 and responses.is_complete:
            return np.empty((len(responses), 0))
        marks = np.hstack([np.eye(responses.n_groups)[responses.group], responses.observed])
        return column_basis(marks - marks.mean(axis=0))

    @cached_property
    def _labels(self) -> Ints:
        labels = self.responses.group.copy()
        for s, rows in enumerate(missing_patterns(self.responses.observed)[1]):
            labels[rows] += s * self.responses.n_groups
        return labels

    def statistic(
        self, z: Floats, nuisance: Floats, sides: Ints, excess: float
    ) -> tuple[float, float]:
        """LM for a difference between the sides (-1 is left out), and its chi-square value."""
        statistic, df = self._between(np.hstack([nuisance, z]), sides)
        if nuisance.shape[1]:
            explained, nuisance_df = self._between(nuisance, sides)
            statistic, df = statistic - explained, df - nuisance_df
        sizes = sum_by(np.ones(len(sides)), sides + 1)[int(sides.min() < 0) :]
        n, q = float(len(z)), len(sizes) - 1.0
        if df < 1:
            return 0.0, 0.0
        moments, bound = (float(df), 2.0 * df), 1e6 * df
        if not np.isnan(excess):
            leverages = sizes @ (1 / sizes - 1 / sizes.sum()) ** 2
            moments = permutation_moments(n, df / q, q, excess * leverage_excess(n, q, leverages))
            bound = n * min(max(df / q, 1), q)
        return statistic, as_chi2(statistic, *moments, bound, z.shape[1] * q)

    def _between(self, z: Floats, sides: Ints) -> tuple[float, int]:
        parts = [self._within(z, sides == side) for side in np.unique(sides[sides >= 0])]
        statistic, rank = np.sum(parts, axis=0) - self._within(z, sides >= 0)
        return max(float(statistic), 0.0), int(rank)

    def _within(self, z: Floats, members: np.ndarray) -> tuple[float, int]:
        """The members' summed contributions, squared in the directions that they inform."""
        share = (
            np.bincount(self._labels, members)[self._labels]
            / np.bincount(self._labels)[self._labels]
        )
        values, vectors = np.linalg.eigh(z.T * share @ z)
        informed = values > _LEAST_INFORMATION * members.mean()
        total = members @ z @ vectors[:, informed]
        return float(total @ (total / values[informed])), int(informed.sum())
