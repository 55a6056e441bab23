"""Weighted least squares on thresholds and polychoric, polyserial and Pearson moments."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from lvmodels import limits
from lvmodels.arrays import Floats, Mask
from lvmodels.data.responses import Responses, empty_categories
from lvmodels.errors import FitError, ModelError
from lvmodels.estimation.base import ChiSquare, Estimator, Point, between, root_mean_square
from lvmodels.estimation.blocks import Block, Blocks
from lvmodels.estimation.defects import RUNAWAY_SLOPE
from lvmodels.estimation.marginal import uninformed_categories
from lvmodels.estimation.moments import SampleMoments
from lvmodels.estimation.obstacles import is_strained
from lvmodels.estimation.spread import Fitted, Shares, Spread, traces
from lvmodels.graphs import compiled
from lvmodels.linalg import column_dots, correlations, flat_variables, row_root, whitener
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
        self.inflation = np.repeat(np.sqrt(counts / np.maximum(counts - 1, 1)), sizes)
        self.errors = self._errors()

    @abstractmethod
    def whiten(self, moments: Blocks, transposed: bool = False) -> Blocks:
        """Multiply moments x anything by the root of the weight matrix, or by its transpose."""

    @abstractmethod
    def _chi_square(self, statistic: float, fitted: Fitted) -> ChiSquare:
        """Refer the minimum to chi-square."""

    @abstractmethod
    def _of_zeros(self, tested: Mask) -> ChiSquare:
        """The test that these moments are 0, with the others free."""

    def at(self, layout: Layout, theta: Floats) -> LeastSquaresPoint:
        return LeastSquaresPoint(self, layout, theta)

    def loglik(self, point: Point) -> float:
        return np.nan

    def sandwich(self, point: Point, bread: Floats) -> Floats:
        assert isinstance(point, LeastSquaresPoint)
        carry = self.whiten(point.jacobian, transposed=True)
        if len(self.noise) < len(carry.parts):  # clusters span the groups
            carried = carry.pulled(self.noise[slice(0, len(self.sample))].T).T
            return between(bread, Blocks.whole(carried))
        parts, end = [], 0
        for noise, (_, columns, values) in zip(self.noise.values(), carry.parts, strict=True):
            parts.append(Block(slice(end, end := end + len(noise)), columns, noise @ values))
        return between(bread, Blocks((end, len(bread)), parts))

    def test(self, point: Point) -> ChiSquare:
        assert isinstance(point, LeastSquaresPoint)
        return self._chi_square(-2 * point.value, Fitted(point.jacobian))

    def baseline(self) -> ChiSquare:
        by_group = [np.arange(len(m.values)) >= m.n_margins for m in self.moments.values()]
        return self._of_zeros(np.concatenate(by_group))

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

    @cached_property
    def noise(self) -> dict[slice, Floats]:
        """By span, a few rows whose cross-product is the covariance of its moments."""
        return {span: row_root(rows) * self.inflation[span] for span, rows in self.errors.items()}

    def _errors(self) -> dict[slice, Floats]:
        """By span, each independent unit's influence. With clusters, all moments are one span."""
        if self.responses.cluster is None:
            return {self.spans[g]: moments.influence for g, moments in self.moments.items()}
        n, every = len(self.responses), np.arange(len(self.sample))
        real, padding = [], []
        for g, moments in self.moments.items():
            rows, columns = self.rows[g][self.rows[g] < n], every[self.spans[g]]
            real.append(Block(rows, columns, moments.influence[: len(rows)]))
            padding.append(np.zeros((len(self.rows[g]) - len(rows), len(every))))
            padding[-1][:, columns] = moments.influence[len(rows) :]
        totals = Blocks((n, len(every)), real).cluster_totals(self.responses).dense()
        return {slice(0, len(every)): np.vstack([totals, *padding])}

    def _unscaled(
        self, name: str, statistic: float, df: int, correction: tuple[float, float] = (1.0, 0.0)
    ) -> ChiSquare:
        n_groups = len(self.moments)
        return ChiSquare(name, statistic, df, len(self.responses) - n_groups, n_groups, *correction)


class FullWLS(_LeastSquares):
    """Weighs by the inverse of the moments' whole covariance matrix."""

    description = "WLS"

    @cached_property
    def _covs(self) -> dict[slice, Floats]:
        covs = {}
        if all(len(errors) >= errors.shape[1] for errors in self.errors.values()):
            covs = {span: noise.T @ noise for span, noise in self.noise.items()}
        if not covs or any(flat_variables(cov).any() for cov in covs.values()):
            raise FitError(
                f"The weight matrix of {len(self.sample)} moments is singular: full WLS needs far "
                "more people (or clusters) than moments. Use estimator='wlsmv'."
            )
        return covs

    @cached_property
    def _roots(self) -> list[Floats]:
        roots = map(np.linalg.cholesky, self._covs.values())
        return [solve_triangular(root, np.eye(len(root)), lower=True) for root in roots]

    def whiten(self, moments: Blocks, transposed: bool = False) -> Blocks:
        if len(self._roots) < len(moments.parts):  # clusters span the groups
            moments = Blocks.whole(moments.dense())
        parts = [
            part._replace(values=(root.T if transposed else root) @ part.values)
            for root, part in zip(self._roots, moments.parts, strict=True)
        ]
        return Blocks(moments.shape, parts)

    def _chi_square(self, statistic: float, fitted: Fitted) -> ChiSquare:
        return self._unscaled("chi-square", statistic, fitted.df)

    def _of_zeros(self, tested: Mask) -> ChiSquare:
        statistic = 0.0
        for span, cov in self._covs.items():
            white = self.sample[span][tested[span]] @ whitener(cov[tested[span]][:, tested[span]])
            statistic += float(white @ white)
        return self._unscaled("chi-square", statistic, int(tested.sum()))

    @cached_property
    def obstacle(self) -> str:
        if not (obstacle := super().obstacle) and is_strained(self.responses, len(self.sample)):
            return "uneven weights or few clusters leave too few effective people for full WLS"
        return obstacle


class DiagonalWLS(_LeastSquares):
    """Weighs each moment by its own precision, then corrects the test's mean and variance."""

    description = "WLSMV"

    @cached_property
    def _weights(self) -> Floats:
        variances = np.concatenate([column_dots(e, e) for e in self.errors.values()])
        return (variances * self.inflation**2).clip(1e-300) ** -0.5

    def whiten(self, moments: Blocks, transposed: bool = False) -> Blocks:
        return moments.scaled(self._weights)

    def _chi_square(self, statistic: float, fitted: Fitted) -> ChiSquare:
        return self._corrected(statistic, fitted.df, fitted, self._weights)

    def _of_zeros(self, tested: Mask) -> ChiSquare:
        weights, none = self._weights * tested, np.arange(0)
        spans = [Block(span, none, np.empty((len(weights[span]), 0))) for span in self.errors]
        nothing = Fitted(Blocks((len(weights), 0), spans))
        statistic = float(np.sum((self.sample * weights) ** 2))
        return self._corrected(statistic, int(tested.sum()), nothing, weights)

    def _corrected(self, statistic: float, df: int, fitted: Fitted, weights: Floats) -> ChiSquare:
        shares = (Shares(slice(None), s, noise * weights[s]) for s, noise in self.noise.items())
        correction = Spread(*traces(shares, fitted)[:2]).correction(df)
        return self._unscaled("scaled chi-square", statistic, df, correction)


class LeastSquaresPoint(Point):
    """Minus half the chi-square."""

    def __init__(self, estimator: _LeastSquares, layout: Layout, theta: Floats) -> None:
        self.estimator, self.layout, self.theta = estimator, layout, theta
        self.covs, parts = {}, []
        for g, moments in estimator.moments.items():
            cuts, self.covs[g], d_cuts, d_cov = compiled.standardised_moments.linearised(
                layout.matrices(theta, g), layout.directions[g], layout.items.ordinal.astype(float)
            )
            implied = np.concatenate([cuts.ravel(), self.covs[g].ravel()])[moments.places]
            moves = np.hstack([d_cuts.reshape(len(d_cuts), -1), d_cov.reshape(len(d_cov), -1)])
            # The residual goes along as a last column, so that it is whitened in the same pass.
            block = np.vstack([moves[:, moments.places], moments.values - implied]).T
            columns = np.append(layout.placements[g].columns, layout.n_free)
            parts.append(Block(estimator.spans[g], columns, block))
        self.raw_residual = np.concatenate([part.values[:, -1] for part in parts])
        n_moments = len(self.raw_residual)
        white = estimator.whiten(Blocks((n_moments, layout.n_free + 1), parts)).parts
        self.residual = np.concatenate([part.values[:, -1] for part in white])
        parts = [Block(rows, columns[:-1], values[:, :-1]) for rows, columns, values in white]
        self.jacobian = Blocks((n_moments, layout.n_free), parts)
        self.gradient = self.jacobian.pulled(self.residual)
        chi_square = float(self.residual @ self.residual)
        self.value = -chi_square / 2 if np.isfinite(chi_square + self.gradient.sum()) else -np.inf

    @property
    def runaway(self) -> bool:
        limit = np.where(self.layout.items.ordinal, 2 * RUNAWAY_SLOPE**2, np.inf)
        return any(
            (m.loadings**2 @ np.abs(m.factor_cov.diagonal()) > limit * np.abs(m.residual_var)).any()
            for m in self.layout.all_matrices(self.theta)
        )

    def search_information(self) -> Floats:
        return self.expected_information()

    def expected_blocks(self) -> Blocks:
        return self.jacobian.gram()

    def information(self) -> Floats:
        return self.expected_information()

    def contribution_blocks(self) -> Blocks:
        """Each person's influence on the moments, carried into the estimating equations."""
        estimator, weights, parts = self.estimator, self.estimator.responses.weights, []
        carries = estimator.whiten(self.jacobian, transposed=True).parts
        if len(carries) < len(estimator.spans):  # clusters span the groups
            _, every, whole = carries[0]
            carries = [Block(span, every, whole[span]) for span in estimator.spans.values()]
        for (g, moments), (span, columns, carry) in zip(
            estimator.moments.items(), carries, strict=True
        ):
            rows = estimator.rows[g][estimator.rows[g] < len(weights)]
            carried = moments.influence[: len(rows)] @ carry
            rest = self.raw_residual[span] @ carry - carried.sum(axis=0)
            carried += np.outer(weights[rows] / weights[rows].sum(), rest)
            parts.append(Block(rows, columns, carried))
        return Blocks((len(weights), self.layout.n_free), parts)
