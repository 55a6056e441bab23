"""Normal-theory estimates, with errors, tests and fit indices that assume no normality (MLR)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.estimation.base import ChiSquare, Point
from lvmodels.estimation.normal import NormalML, free_moments, given_moments
from lvmodels.estimation.normal_point import NormalPoint
from lvmodels.likelihood.normal_sample import Gaussian
from lvmodels.linalg import inverse

#: A group's fit, and how its mean and covariance move with the parameters in these columns.
type _Part = tuple[Gaussian, Floats, Floats, Ints]


class RobustML(NormalML):
    """Its indices estimate what ML's would be in the population, had everyone answered everything.

    They are Brosseau-Liard and Savalei's (2012, 2014), and with gaps Zhang and Savalei's (2023).
    """

    description = "robust ML"
    is_robust = True

    def for_indices(self, point: Point, test: ChiSquare, baseline: ChiSquare) -> list[ChiSquare]:
        assert isinstance(point, NormalPoint)
        tests = [test, baseline]
        if test.obstacle or test.df <= 0:
            return tests
        if self.responses.is_complete or not all(s.together.all() for s in self.samples.values()):
            by_chance = (each.scaling * (each.df - each.shift) for each in tests)
            return [_on_ml_scale(t, t.unscaled, k) for t, k in zip(tests, by_chance, strict=True)]
        fitted, independent = dict[int, _Part](), dict[int, _Part]()
        n_free, n_baseline = point.layout.n_free, 0
        for g, (fit, d_mean, d_cov) in point.parts.items():
            x_mean, x_cov = given_moments(fit.cov, self.given)
            columns = np.append(point.layout.placements[g].columns, n_free + np.arange(len(x_mean)))
            fitted[g] = fit, np.vstack([d_mean, x_mean]), np.vstack([d_cov, x_cov]), columns
            fit, free = self._independent(fit.sample)
            d_mean, d_cov = free_moments(free)
            independent[g] = fit, d_mean, d_cov, n_baseline + np.arange(len(d_mean))
            n_free, n_baseline = n_free + len(x_mean), n_baseline + len(d_mean)
        models = [_Model(fitted, n_free), _Model(independent, n_baseline)]
        self._hold_against_saturated(models)
        pairs = zip(tests, models, strict=True)
        return [_on_ml_scale(each, model.statistic, model.by_chance) for each, model in pairs]

    def _hold_against_saturated(self, models: list[_Model]) -> None:
        for g, sample in self.samples.items():
            information, totals = self._saturated(g)
            complete = sample.saturated.complete_information(*free_moments(sample.together))
            levers = complete @ (bread := inverse(information))
            spread = float(np.vdot(bread @ levers, totals.T @ totals))
            for model in models:
                model.add(g, _Saturated(information, complete, totals, levers, spread))


class _Saturated(NamedTuple):
    """One group's saturated model."""

    information: Floats
    complete: Floats  # the information without gaps
    totals: Floats  # clusters' contributions
    levers: Floats  # from a contribution to its error in the moments, times `complete`
    spread: float  # those errors' squares, in that metric


class _Model:
    """A model's complete-data chi-square against the saturated moments, and its mean by chance.

    That mean is the variance of the saturated less the implied moments, in the metric of complete
    data. Its sums are gathered a group at a time.
    """

    def __init__(self, parts: dict[int, _Part], n_free: int) -> None:
        self.parts, self.statistic, self.spread = parts, 0.0, 0.0
        self.information, self.complete = np.zeros((2, n_free, n_free))
        self.sums = np.empty((2, 0, n_free))  # by cluster: gradients, and weighed saturated errors

    def add(self, group: int, saturated: _Saturated) -> None:
        information, complete, totals, levers, spread = saturated
        fit, d_mean, d_cov, columns = self.parts[group]
        jacobian = np.hstack([d_mean, d_cov[:, np.tril(fit.sample.together)]])
        self.information[np.ix_(columns, columns)] += jacobian @ information @ jacobian.T
        self.complete[np.ix_(columns, columns)] += jacobian @ complete @ jacobian.T
        if not self.sums.size:
            self.sums = np.zeros((2, len(totals), len(self.complete)))
        self.sums[:, :, columns] += totals @ np.array([jacobian.T, (jacobian @ levers).T])
        self.statistic += fit.sample.size * _discrepancy(fit.sample.saturated, fit)
        self.spread += spread

    @property
    def by_chance(self) -> float:
        influence = self.sums[0] @ inverse(self.information)
        return self.spread + float(np.vdot(influence @ self.complete - 2 * self.sums[1], influence))


def _discrepancy(best: Gaussian, fit: Gaussian) -> float:
    ratio, gap = np.linalg.solve(fit.cov, best.cov), best.mean - fit.mean
    by_cov = ratio.trace() - np.linalg.slogdet(ratio).logabsdet - len(gap)
    return float(by_cov + gap @ np.linalg.solve(fit.cov, gap))


def _on_ml_scale(test: ChiSquare, statistic: float, by_chance: float) -> ChiSquare:
    """A test whose noncentrality per person is the statistic's excess over its mean by chance."""
    scaling = by_chance / test.df
    return replace(test, unscaled=statistic, scaling=scaling, shift=0.0, n=test.n / scaling)
