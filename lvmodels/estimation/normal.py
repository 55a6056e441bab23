"""Normal-theory full-information maximum likelihood for numeric items."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.responses import Responses
from lvmodels.estimation.base import ChiSquare, Estimator, Point, root_mean_square
from lvmodels.estimation.normal_point import NormalPoint, PathPoint
from lvmodels.estimation.obstacles import is_strained
from lvmodels.estimation.spread import Shares, Spread
from lvmodels.likelihood.normal_sample import Gaussian, NormalSample
from lvmodels.linalg import column_basis, correlations, inverse, whitener
from lvmodels.spec.layout import Layout
from lvmodels.spec.paths import PathLayout


class NormalML(Estimator):
    """As in lavaan, the information is expected for complete simple samples and else observed.

    Covariates join the items, with their moments fixed at the sample's. Their share of the
    likelihood is then a constant, and in tests those moments count as parameters.
    """

    description = "normal-theory ML"
    fits_sample_moments = True

    def __init__(self, layout: Layout, responses: Responses) -> None:
        super().__init__(layout, responses)
        values = responses.values
        if responses.covariates is not None:
            values = np.hstack([values, responses.covariates])
        #: Which variables are covariates.
        self.given = np.arange(values.shape[1]) >= responses.values.shape[1]
        self.samples = {
            g: NormalSample(values[rows], responses.weights[rows])
            for g, rows in responses.group_rows.items()
        }

    def at(self, layout: Layout, theta: Floats) -> NormalPoint:
        kind = PathPoint if isinstance(layout, PathLayout) else NormalPoint
        return kind(self.responses, self.samples, layout, theta)

    def loglik(self, point: Point) -> float:
        return point.value - sum(fit.value for fit in self._covariates.values())

    def test(self, point: Point) -> ChiSquare:
        assert isinstance(point, NormalPoint)
        n_free = whitener(point.expected_information()).shape[1]
        n_free += sum(_n_moments(fit.sample.together) for fit in self._covariates.values())
        test = self._against_saturated(point.value, n_free)
        if test.obstacle or test.df <= 0 or not self.responses.is_complex:
            return test
        if not is_strained(self.responses, test.df):
            effect = self._design_effect(point.information(), point.contributions(), slice(None))
            effect += sum(
                self._free_moments_effect(g, fit, fit.sample.together)
                for g, fit in self._covariates.items()
            )
            # Yuan and Bentler's correction, in the form that Mplus and lavaan's MLR use.
            if (scaling := (self._saturated_effect - effect) / test.df) > 0:
                return replace(test, scaling=scaling)
        scaling, shift = self._spread(point).correction(test.df)
        return replace(test, scaling=scaling, shift=shift)

    def baseline(self) -> ChiSquare:
        fits = {g: self._independent(sample) for g, sample in self.samples.items()}
        n_free = sum(_n_moments(free) for _, free in fits.values())
        test = self._against_saturated(sum(fit.value for fit, _ in fits.values()), n_free)
        if test.obstacle or test.df <= 0 or not self.responses.is_complex:
            return test
        effect = sum(self._free_moments_effect(g, *fit) for g, fit in fits.items())
        scaling = (self._saturated_effect - effect) / test.df
        if scaling <= 0 or is_strained(self.responses, test.df):
            scaling = self._saturated_effect / (test.df + n_free)
        return replace(test, scaling=scaling)

    def residuals(self, point: Point) -> tuple[dict[int, Floats], float]:
        assert isinstance(point, NormalPoint)
        by_group, standardised = {}, {}
        for g, (implied, _, _) in point.parts.items():
            best, seen = implied.sample.saturated, np.where(implied.sample.together, 1.0, np.nan)
            by_group[g] = (correlations(best.cov) - correlations(implied.cov)) * seen
            sd = np.sqrt(best.cov.diagonal()) * seen.diagonal()
            by_cov = ((best.cov - implied.cov) / sd / sd[:, None] * seen)[np.tril_indices(len(sd))]
            standardised[g] = np.concatenate([by_cov, (best.mean - implied.mean) / sd])
        return by_group, root_mean_square(standardised, self.responses)

    @cached_property
    def _covariates(self) -> dict[int, Gaussian]:
        """By group, the best fit to the covariates alone."""
        samples = self.samples.items() if self.given.any() else ()
        return {
            g: NormalSample(np.ascontiguousarray(s.values[:, self.given]), s.weights).saturated
            for g, s in samples
        }

    def _independent(self, sample: NormalSample) -> tuple[Gaussian, Mask]:
        """The best fit in which only covariates covary, and which covariances it has."""
        fit, among = sample.independent, np.outer(self.given, self.given)
        if among.any():
            fit = Gaussian(sample, fit.mean, np.where(among, sample.saturated.cov, fit.cov))
        return fit, np.diag(sample.together.diagonal()) | among

    def _against_saturated(self, value: float, n_free: int) -> ChiSquare:
        samples = self.samples.values()
        df = sum(_n_moments(sample.together) for sample in samples) - n_free
        statistic = 2 * (sum(sample.saturated.value for sample in samples) - value)
        test = ChiSquare("chi-square", statistic, df, len(self.responses), len(samples))
        if all(sample.has_maximum for sample in samples):
            return test
        return test.withheld(
            "the saturated model, which the test compares with, has no proper maximum: its "
            "covariance matrix turns singular, as when too few people answered items together"
        )

    @cached_property
    def _saturated_effect(self) -> float:
        samples = self.samples.items()
        return sum(self._free_moments_effect(g, s.saturated, s.together) for g, s in samples)

    def _free_moments_effect(self, group: int, fit: Gaussian, free: Mask) -> float:
        """The design effect of a model whose parameters are the means and these covariances."""
        moves, rows = _free_moments(free), self.responses.group_rows[group]
        information = fit.information(*moves, observed=True)
        return self._design_effect(information, fit.contributions(*moves), rows)

    def _spread(self, point: NormalPoint) -> Spread:
        """From people's gradients of the saturated model, at the moments that this one implies."""
        shares, jacobians, by_given, end = [], [], [], 0
        for g, (fit, d_mean, d_cov) in point.parts.items():
            moves = _free_moments(fit.sample.together)
            information = fit.information(*moves, observed=False)
            root = whitener(information)
            span, end = slice(end, end + root.shape[1]), end + root.shape[1]
            shares.append(
                Shares(self.responses.group_rows[g], span, fit.contributions(*moves) @ root)
            )
            lower = np.tril(fit.sample.together)
            by_moment = np.hstack([d_mean, d_cov[:, lower]])
            jacobian = np.zeros((root.shape[1], point.layout.n_free))
            jacobian[:, point.layout.placements[g].columns] = (by_moment @ information @ root).T
            jacobians.append(jacobian)
            d_mean, d_cov = _given_moments(fit.cov, self.given)
            by_given.append((np.hstack([d_mean, d_cov[:, lower]]) @ information @ root).T)
        basis = column_basis(np.hstack([np.vstack(jacobians), block_diag(*by_given)]))
        return Spread.of(self.responses, shares, basis)

    def _design_effect(
        self, information: Floats, contributions: Floats, rows: Ints | slice
    ) -> float:
        everyone = np.zeros((len(self.responses), len(information)))
        everyone[rows] = contributions
        totals = self.responses.cluster_totals(everyone)
        return float((inverse(information) * (totals.T @ totals)).sum())


def _free_moments(free: Mask) -> tuple[Floats, Floats]:
    """How the mean and covariance move with the means and then these covariances."""
    p = len(free)
    a, b = np.nonzero(np.tril(free))
    d_mean, d_cov = np.eye(p + len(a), p), np.zeros((p + len(a), p, p))
    d_cov[p + np.arange(len(a)), a, b] = d_cov[p + np.arange(len(a)), b, a] = 1.0
    return d_mean, d_cov


def _n_moments(free: Mask) -> int:
    return int(np.tril(free).sum() + free.trace())


def _given_moments(cov: Floats, given: Mask) -> tuple[Floats, Floats]:
    """How the mean and covariance move with the covariates' own, while the regressions stay."""
    among = np.ix_(given, given)
    d_mean, d_cov = _free_moments(np.ones_like(cov[among], bool))
    slopes = np.linalg.solve(cov[among], cov[given])
    return d_mean @ slopes, slopes.T @ d_cov @ slopes
