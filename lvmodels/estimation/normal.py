"""Normal-theory full-information maximum likelihood for numeric items."""

from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.responses import Responses
from lvmodels.estimation.base import ChiSquare, Estimator, Point, root_mean_square
from lvmodels.estimation.gaussian import Gaussian, NormalSample
from lvmodels.graphs import compiled
from lvmodels.linalg import correlations, inverse, whitener
from lvmodels.spec.layout import Layout


class NormalML(Estimator):
    """As in lavaan, the information is expected for complete simple samples and else observed."""

    description = "normal-theory ML"

    def __init__(self, layout: Layout, responses: Responses) -> None:
        super().__init__(layout, responses)
        self.samples = {
            g: NormalSample(responses.values[rows], responses.weights[rows])
            for g, rows in responses.group_rows.items()
        }

    def at(self, layout: Layout, theta: Floats) -> NormalPoint:
        return NormalPoint(self, layout, theta)

    def test(self, point: Point) -> ChiSquare:
        information = point.expected_information()
        effect = 0.0
        if self.responses.is_complex:
            effect = self._design_effect(point.information(), point.contributions(), slice(None))
        return self._against_saturated(point.value, whitener(information).shape[1], effect)

    def baseline(self) -> ChiSquare:
        value, n_free, effect = 0.0, 0, 0.0
        for g, sample in self.samples.items():
            variances = np.diag(sample.together.diagonal())
            value, n_free = value + sample.independent.value, n_free + 2 * int(variances.sum())
            effect += self._free_moments_effect(g, sample.independent, variances)
        return self._against_saturated(value, n_free, effect)

    def residuals(self, point: Point) -> tuple[dict[int, Floats], float]:
        assert isinstance(point, NormalPoint)
        found, standardised = {}, {}
        for g, (implied, _, _) in point.parts.items():
            best, seen = implied.sample.saturated, np.where(implied.sample.together, 1.0, np.nan)
            found[g] = (correlations(best.cov) - correlations(implied.cov)) * seen
            sd = np.sqrt(best.cov.diagonal()) * seen.diagonal()
            by_cov = ((best.cov - implied.cov) / sd / sd[:, None] * seen)[np.tril_indices(len(sd))]
            standardised[g] = np.concatenate([by_cov, (best.mean - implied.mean) / sd])
        return found, root_mean_square(standardised, self.responses)

    def _against_saturated(self, value: float, n_free: int, effect: float) -> ChiSquare:
        best, df, best_effect = 0.0, -n_free, 0.0
        for g, sample in self.samples.items():
            best += sample.saturated.value if np.isfinite(sample.saturated.value) else np.inf
            df += int(np.tril(sample.together).sum() + sample.together.trace())
            best_effect += self._free_moments_effect(g, sample.saturated, sample.together)
        # Yuan and Bentler's correction, in the form that Mplus and lavaan's MLR use.
        scaling = (best_effect - effect) / df if self.responses.is_complex and df > 0 else 1.0
        n, n_groups = len(self.responses), len(self.samples)
        return ChiSquare("chi-square", 2 * (best - value), df, n, n_groups, scaling)

    def _free_moments_effect(self, group: int, fit: Gaussian, free: Mask) -> float:
        """The design effect of a model whose parameters are the means and these covariances."""
        if not self.responses.is_complex:
            return 0.0
        p = len(free)
        a, b = np.nonzero(np.tril(free))
        d_mean, d_cov = np.eye(p + len(a), p), np.zeros((p + len(a), p, p))
        d_cov[p + np.arange(len(a)), a, b] = d_cov[p + np.arange(len(a)), b, a] = 1.0
        information = fit.information(d_mean, d_cov, observed=True)
        rows = self.responses.group_rows[group]
        return self._design_effect(information, fit.contributions(d_mean, d_cov), rows)

    def _design_effect(
        self, information: Floats, contributions: Floats, rows: Ints | slice
    ) -> float:
        everyone = np.zeros((len(self.responses), len(information)))
        everyone[rows] = contributions
        totals = self.responses.cluster_totals(everyone)
        return float((inverse(information) * (totals.T @ totals)).sum())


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
