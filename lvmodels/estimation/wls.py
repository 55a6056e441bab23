"""Weighted least squares on thresholds and polychoric, polyserial and Pearson moments."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from lvmodels import limits
from lvmodels.arrays import Floats
from lvmodels.data.responses import Responses, empty_categories
from lvmodels.errors import FitError, ModelError
from lvmodels.estimation.base import ChiSquare, Estimator, Point, root_mean_square
from lvmodels.estimation.defects import RUNAWAY_SLOPE
from lvmodels.estimation.marginal import uninformed_categories
from lvmodels.estimation.moments import SampleMoments
from lvmodels.estimation.obstacles import is_strained
from lvmodels.estimation.spread import Spread
from lvmodels.graphs import compiled
from lvmodels.linalg import column_basis, correlations
from lvmodels.spec.layout import Layout


class _LeastSquares(Estimator):
    """Minimises the squared residuals of the moments, after whitening them by their covariance.

    All groups' moments are stacked in one vector, as clusters may span groups.
    """

    fits_sample_moments = True

    def __init__(self, layout: Layout, responses: Responses) -> None:
        super().__init__(layout, responses)
        items, n = layout.items, len(responses)
        limits.enforce(len(items.names), limits.WLS_ITEMS, "items for least squares", ModelError)
        empty = empty_categories(items, responses.category_counts)
        values, group, weights = responses.padded(empty, ~uninformed_categories(layout, responses))
        self.rows = {g: np.flatnonzero(group == g) for g in responses.group_rows}
        self.moments = {
            g: SampleMoments.of(items, values[r], weights[r]) for g, r in self.rows.items()
        }
        sizes = [len(moments.values) for moments in self.moments.values()]
        self.spans = {
            g: slice(end - size, end)
            for g, size, end in zip(self.moments, sizes, np.cumsum(sizes), strict=True)
        }
        self.sample = np.concatenate([moments.values for moments in self.moments.values()])
        # lavaan weighs a group by n - 1 rather than n.
        counts = np.array([(rows < n).sum() for rows in self.rows.values()])
        inflation = np.repeat(np.sqrt(counts / np.maximum(counts - 1, 1)), sizes)
        self.moment_cov = self._moment_cov(len(values)) * inflation * inflation[:, None]

    @abstractmethod
    def whiten(self, moments: Floats, transposed: bool = False) -> Floats:
        """Multiply moments x anything by the root of the weight matrix, or by its transpose."""

    @abstractmethod
    def _chi_square(self, statistic: float, df: int, basis: Floats) -> ChiSquare:
        """Refer the minimum to chi-square; `basis` spans what the model can fit, whitened."""

    def at(self, layout: Layout, theta: Floats) -> LeastSquaresPoint:
        return LeastSquaresPoint(self, layout, theta)

    def loglik(self, point: Point) -> float:
        return np.nan

    def sandwich(self, point: Point, bread: Floats) -> Floats:
        assert isinstance(point, LeastSquaresPoint)
        influence = self.whiten(point.jacobian, transposed=True) @ bread
        return influence.T @ self.moment_cov @ influence

    def test(self, point: Point) -> ChiSquare:
        assert isinstance(point, LeastSquaresPoint)
        basis = column_basis(point.jacobian)
        return self._chi_square(-2 * point.value, len(basis) - basis.shape[1], basis)

    def baseline(self) -> ChiSquare:
        free = [np.eye(len(m.values), m.n_margins) for m in self.moments.values()]
        basis = column_basis(self.whiten(block_diag(*free)))
        sample = self.whiten(self.sample[:, None])[:, 0]
        residual = sample - basis @ (sample @ basis)
        return self._chi_square(float(residual @ residual), len(basis) - basis.shape[1], basis)

    def residuals(self, point: Point) -> tuple[dict[int, Floats], float]:
        assert isinstance(point, LeastSquaresPoint)
        by_group, standardised = {}, {}
        for g, implied in point.covs.items():
            observed = self.covariances(g)
            by_group[g] = correlations(observed) - correlations(implied)
            sd = np.sqrt(observed.diagonal())
            in_sds = (observed - implied) / sd / sd[:, None]
            by_mean = np.empty(0)
            # lavaan counts the residuals of means and variances only if every item is numeric.
            if self.responses.items.any_ordinal:
                np.fill_diagonal(in_sds, 0.0)
            else:
                asked_sd = sd[~np.isnan(sd)]
                by_mean = point.raw_residual[self.spans[g]][: len(asked_sd)] / asked_sd
            standardised[g] = np.concatenate([in_sds[np.tril_indices(len(sd))], by_mean])
        return by_group, root_mean_square(standardised, self.responses)

    def covariances(self, group: int) -> Floats:
        """A group's sample covariance matrix; NaN for the pairs that were left out."""
        items, moments = self.responses.items, self.moments[group]
        p = len(items.names)
        entries = np.full(p * items.n_cuts + p * p, np.nan)
        entries[moments.places] = moments.values
        cov = entries[-p * p :].reshape(p, p)
        cov[items.ordinal, items.ordinal] = 1.0
        return np.where(np.isnan(cov), cov.T, cov)

    def _moment_cov(self, n_padded: int) -> Floats:
        if self.responses.cluster is None:
            return block_diag(*(m.influence.T @ m.influence for m in self.moments.values()))
        influence = np.zeros((n_padded, len(self.sample)))
        for g, moments in self.moments.items():
            influence[self.rows[g], self.spans[g]] = moments.influence
        n = len(self.responses)
        totals = np.vstack([self.responses.cluster_totals(influence[:n]), influence[n:]])
        return totals.T @ totals

    def _unscaled(
        self, name: str, statistic: float, df: int, correction: tuple[float, float] = (1.0, 0.0)
    ) -> ChiSquare:
        n_groups = len(self.moments)
        return ChiSquare(name, statistic, df, len(self.responses) - n_groups, n_groups, *correction)


class FullWLS(_LeastSquares):
    """Weighs by the inverse of the moments' whole covariance matrix."""

    description = "WLS"

    @cached_property
    def _root(self) -> Floats:
        if np.linalg.eigvalsh(correlations(self.moment_cov))[0] < 1e-10:
            raise FitError(
                f"The weight matrix of {len(self.sample)} moments is singular: full WLS needs far "
                "more people (or clusters) than moments. Use estimator='wlsmv'."
            )
        return solve_triangular(
            np.linalg.cholesky(self.moment_cov), np.eye(len(self.sample)), lower=True
        )

    def whiten(self, moments: Floats, transposed: bool = False) -> Floats:
        return (self._root.T if transposed else self._root) @ moments

    def _chi_square(self, statistic: float, df: int, basis: Floats) -> ChiSquare:
        return self._unscaled("chi-square", statistic, df)

    @cached_property
    def obstacle(self) -> str:
        if not (obstacle := super().obstacle) and is_strained(self.responses, len(self.sample)):
            return "uneven weights or few clusters leave too few effective people for full WLS"
        return obstacle


class DiagonalWLS(_LeastSquares):
    """Weighs each moment by its own precision, then corrects the test's mean and variance."""

    description = "WLSMV"

    def whiten(self, moments: Floats, transposed: bool = False) -> Floats:
        return moments / np.sqrt(self.moment_cov.diagonal().clip(1e-300))[:, None]

    def _chi_square(self, statistic: float, df: int, basis: Floats) -> ChiSquare:
        cov = correlations(self.moment_cov)
        reached = cov @ basis
        inner = basis.T @ reached
        trace = cov.trace() - inner.trace()
        square_trace = (cov**2).sum() - 2 * (reached**2).sum() + (inner**2).sum()
        correction = Spread(trace, square_trace).correction(df)
        return self._unscaled("scaled chi-square", statistic, df, correction)


class LeastSquaresPoint(Point):
    """Minus half the chi-square."""

    def __init__(self, estimator: _LeastSquares, layout: Layout, theta: Floats) -> None:
        self.estimator, self.layout, self.theta = estimator, layout, theta
        stacked = np.zeros((len(estimator.sample), 1 + layout.n_free))
        self.covs = {}
        for g, moments in estimator.moments.items():
            cuts, self.covs[g], d_cuts, d_cov = compiled.standardised_moments.linearised(
                layout.matrices(theta, g), layout.directions[g], layout.items.ordinal.astype(float)
            )
            implied = np.concatenate([cuts.ravel(), self.covs[g].ravel()])[moments.places]
            moves = np.hstack([d_cuts.reshape(len(d_cuts), -1), d_cov.reshape(len(d_cov), -1)])
            block = stacked[estimator.spans[g]]
            block[:, 0] = moments.values - implied
            block[:, 1 + layout.placements[g].columns] = moves[:, moments.places].T
        self.raw_residual, white = stacked[:, 0], estimator.whiten(stacked)
        self.residual, self.jacobian = white[:, 0], white[:, 1:]
        chi_square = float(self.residual @ self.residual)
        self.value = -chi_square / 2 if np.isfinite(white.sum()) else -np.inf
        self.gradient = self.residual @ self.jacobian

    @property
    def runaway(self) -> bool:
        limit = np.where(self.layout.items.ordinal, 2 * RUNAWAY_SLOPE**2, np.inf)
        return any(
            (m.loadings**2 @ np.abs(m.factor_cov.diagonal()) > limit * np.abs(m.residual_var)).any()
            for m in self.layout.all_matrices(self.theta)
        )

    def search_information(self) -> Floats:
        return self.jacobian.T @ self.jacobian

    def information(self) -> Floats:
        return self.search_information()

    def contributions(self) -> Floats:
        """Each person's influence on the moments, carried into the estimating equations."""
        estimator, weights = self.estimator, self.estimator.responses.weights
        carry = estimator.whiten(self.jacobian, transposed=True)
        everyone = np.zeros((len(weights), self.layout.n_free))
        for g, moments in estimator.moments.items():
            span, rows = estimator.spans[g], estimator.rows[g]
            rows = rows[rows < len(weights)]
            carried = moments.influence[: len(rows)] @ carry[span]
            rest = self.raw_residual[span] @ carry[span] - carried.sum(axis=0)
            everyone[rows] = carried + np.outer(weights[rows] / weights[rows].sum(), rest)
        return everyone
