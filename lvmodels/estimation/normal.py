"""Normal-theory full-information maximum likelihood for numeric items."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.responses import Responses
from lvmodels.estimation.base import ChiSquare, Estimator, Point, root_mean_square
from lvmodels.estimation.gaussian import Gaussian, NormalSample
from lvmodels.estimation.obstacles import is_strained
from lvmodels.estimation.spread import Shares, Spread
from lvmodels.graphs import compiled
from lvmodels.linalg import column_basis, correlations, inverse, whitener
from lvmodels.spec.layout import Layout


class NormalML(Estimator):
    """As in lavaan, the information is expected for complete simple samples and else observed."""

    description = "normal-theory ML"
    fits_sample_moments = True

    def __init__(self, layout: Layout, responses: Responses) -> None:
        super().__init__(layout, responses)
        self.samples = {
            g: NormalSample(responses.values[rows], responses.weights[rows])
            for g, rows in responses.group_rows.items()
        }

    def at(self, layout: Layout, theta: Floats) -> NormalPoint:
        return NormalPoint(self, layout, theta)

    def test(self, point: Point) -> ChiSquare:
        assert isinstance(point, NormalPoint)
        test = self._against_saturated(point.value, whitener(point.expected_information()).shape[1])
        if test.obstacle or test.df <= 0 or not self.responses.is_complex:
            return test
        if not is_strained(self.responses, test.df):
            effect = self._design_effect(point.information(), point.contributions(), slice(None))
            # Yuan and Bentler's correction, in the form that Mplus and lavaan's MLR use.
            if (scaling := (self._saturated_effect - effect) / test.df) > 0:
                return replace(test, scaling=scaling)
        scaling, shift = self._spread(point).correction(test.df)
        return replace(test, scaling=scaling, shift=shift)

    def baseline(self) -> ChiSquare:
        samples = self.samples.items()
        n_free = 2 * sum(int(sample.together.trace()) for _, sample in samples)
        test = self._against_saturated(sum(s.independent.value for _, s in samples), n_free)
        if test.obstacle or test.df <= 0 or not self.responses.is_complex:
            return test
        effect = sum(
            self._free_moments_effect(g, sample.independent, np.diag(sample.together.diagonal()))
            for g, sample in samples
        )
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

    def _against_saturated(self, value: float, n_free: int) -> ChiSquare:
        samples = self.samples.values()
        df = sum(int(np.tril(s.together).sum() + s.together.trace()) for s in samples) - n_free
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
        shares, jacobians, end = [], [], 0
        for g, (fit, d_mean, d_cov) in point.parts.items():
            moves = _free_moments(fit.sample.together)
            information = fit.information(*moves, observed=False)
            root = whitener(information)
            span, end = slice(end, end + root.shape[1]), end + root.shape[1]
            shares.append(
                Shares(self.responses.group_rows[g], span, fit.contributions(*moves) @ root)
            )
            by_moment = np.hstack([d_mean, d_cov[:, np.tril(fit.sample.together)]])
            jacobian = np.zeros((root.shape[1], point.layout.n_free))
            jacobian[:, point.layout.placements[g].columns] = (by_moment @ information @ root).T
            jacobians.append(jacobian)
        return Spread.of(self.responses, shares, column_basis(np.vstack(jacobians)))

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


class NormalPoint(Point):
    """The log-likelihood, summed over groups."""

    def __init__(self, estimator: NormalML, layout: Layout, theta: Floats) -> None:
        self.estimator, self.layout, self.theta = estimator, layout, theta
        self.value, self.gradient = 0.0, np.zeros(layout.n_free)
        self.parts: dict[int, tuple[Gaussian, Floats, Floats]] = {}
        for g, sample in estimator.samples.items():
            mean, cov, d_mean, d_cov = compiled.implied_moments.linearised(
                layout.matrices(theta, g), layout.directions[g]
            )
            fit = Gaussian(sample, np.ascontiguousarray(mean), np.ascontiguousarray(cov))
            self.parts[g] = fit, d_mean, np.ascontiguousarray(d_cov)
            self.value += fit.value
            self.gradient[layout.placements[g].columns] += fit.gradient(d_mean, d_cov)

    def search_information(self) -> Floats:
        return self._complete_information

    def expected_information(self) -> Floats:
        if self.estimator.responses.is_complete:
            return self._complete_information
        parts = self.parts.items()
        return self.total(
            {g: fit.information(dm, dc, observed=False) for g, (fit, dm, dc) in parts}
        )

    def information(self) -> Floats:
        if self.estimator.responses.is_complete and not self.estimator.responses.is_complex:
            return self._complete_information
        by_group = {}
        for g, (fit, d_mean, d_cov) in self.parts.items():
            arguments = self.layout.matrices(self.theta, g), self.layout.directions[g]
            curvature = compiled.implied_moments.curvature(*arguments, (fit.by_mean, fit.by_cov))
            by_group[g] = fit.information(d_mean, d_cov, observed=True) - curvature
        return self.total(by_group)

    def contributions(self) -> Floats:
        by_group = {g: fit.contributions(*moves) for g, (fit, *moves) in self.parts.items()}
        return self.stacked(by_group, self.estimator.responses)

    @cached_property
    def _complete_information(self) -> Floats:
        return self.total({g: f.complete_information(*d) for g, (f, *d) in self.parts.items()})
