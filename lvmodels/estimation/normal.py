"""Normal-theory full-information maximum likelihood for numeric items."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from lvmodels.arrays import Floats, Mask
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
        return kind(self.responses, self.samples, layout, theta, self.is_robust)

    def loglik(self, point: Point) -> float:
        return point.value - sum(fit.value for fit in self._covariates.values())

    def test(self, point: Point) -> ChiSquare:
        assert isinstance(point, NormalPoint)
        n_free = whitener(point.expected_information()).shape[1]
        n_free += sum(_n_moments(fit.sample.together) for fit in self._covariates.values())
        test = self._against_saturated(point.value, n_free)
        if test.obstacle or test.df <= 0 or not self.is_robust:
            return test
        if not is_strained(self.responses, test.df):
            totals = self.responses.cluster_totals(point.contributions())
            effect = _design_effect(point.information(), totals)
            effect += sum(
                _design_effect(*self._of_moments(g, fit, fit.sample.together))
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
        if test.obstacle or test.df <= 0 or not self.is_robust:
            return test
        effect = sum(_design_effect(*self._of_moments(g, *fit)) for g, fit in fits.items())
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
        return sum(_design_effect(*self._saturated(g)) for g in self.samples)

    def _saturated(self, group: int) -> tuple[Floats, Floats]:
        sample = self.samples[group]
        return self._of_moments(group, sample.saturated, sample.together)

    def _of_moments(self, group: int, fit: Gaussian, free: Mask) -> tuple[Floats, Floats]:
        """The information and clusters' contributions, for the means and these covariances."""
        moves = free_moments(free)
        everyone = np.zeros((len(self.responses), len(moves[0])))
        everyone[self.responses.group_rows[group]] = fit.contributions(*moves)
        return fit.information(*moves, observed=True), self.responses.cluster_totals(everyone)

    def _spread(self, point: NormalPoint) -> Spread:
        """From people's gradients of the saturated model, at the moments that this one implies."""
        shares, jacobians, by_given, end = [], [], [], 0
        for g, (fit, d_mean, d_cov) in point.parts.items():
            moves = free_moments(fit.sample.together)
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
            d_mean, d_cov = given_moments(fit.cov, self.given)
            by_given.append((np.hstack([d_mean, d_cov[:, lower]]) @ information @ root).T)
        basis = column_basis(np.hstack([np.vstack(jacobians), block_diag(*by_given)]))
        return Spread.of(self.responses, shares, basis)


def _design_effect(information: Floats, totals: Floats) -> float:
    return float((inverse(information) * (totals.T @ totals)).sum())


def free_moments(free: Mask) -> tuple[Floats, Floats]:
    """How the mean and covariance move with the means and then these covariances."""
    p = len(free)
    a, b = np.nonzero(np.tril(free))
    d_mean, d_cov = np.eye(p + len(a), p), np.zeros((p + len(a), p, p))
    d_cov[p + np.arange(len(a)), a, b] = d_cov[p + np.arange(len(a)), b, a] = 1.0
    return d_mean, d_cov


def _n_moments(free: Mask) -> int:
    return int(np.tril(free).sum() + free.trace())


def given_moments(cov: Floats, given: Mask) -> tuple[Floats, Floats]:
    """How the mean and covariance move with the covariates' own, while the regressions stay."""
    among = np.ix_(given, given)
    d_mean, d_cov = free_moments(np.ones_like(cov[among], bool))
    slopes = np.linalg.solve(cov[among], cov[given])
    return d_mean @ slopes, slopes.T @ d_cov @ slopes
