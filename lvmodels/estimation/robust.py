"""Normal-theory estimates, with errors, tests and fit indices that assume no normality (MLR)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.data.responses import Responses
from lvmodels.estimation.base import ChiSquare, Point
from lvmodels.estimation.blocks import Block, Blocks
from lvmodels.estimation.normal import NormalML
from lvmodels.estimation.normal_point import NormalPoint
from lvmodels.likelihood import normal_derivatives as derivatives
from lvmodels.likelihood.normal_sample import Gaussian
from lvmodels.linalg import inverse
from lvmodels.spec.moves import Moves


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
        (jacobians, n_free), n_baseline = self._with_given(point), 0
        fitted, independent = _Model(self.responses), _Model(self.responses)
        for g, sample in self.samples.items():
            saturated = self._saturated(g)
            fitted.add(saturated, point.parts[g].fit, *jacobians[g])
            fit, free = self._independent(sample)
            jacobian = Moves.of_free_moments(free).jacobian(sample.together)
            independent.add(saturated, fit, n_baseline + np.arange(jacobian.shape[1]), jacobian)
            n_baseline += jacobian.shape[1]
        return [
            _on_ml_scale(test, fitted.statistic, fitted.by_chance(n_free)),
            _on_ml_scale(baseline, independent.statistic, independent.by_chance(n_baseline)),
        ]

    def _saturated(self, group: int) -> _Saturated:
        best = self.samples[group].saturated
        moves = Moves.of_free_moments(best.sample.together)
        information = derivatives.information(best, moves, observed=True)
        bread, complete = inverse(information), derivatives.complete_information(best, moves)
        contributions = derivatives.contributions(best, moves)
        (errors,) = self._totals(group, contributions @ bread).parts
        spread = float(np.vdot(errors.values @ complete, errors.values))
        rows = self.responses.group_rows[group]
        return _Saturated(rows, information, bread, complete, contributions, spread)


class _Saturated(NamedTuple):
    """One group's saturated model."""

    rows: Ints | slice
    information: Floats
    bread: Floats
    complete: Floats  # the information without gaps
    contributions: Floats
    spread: float  # the squares of clusters' errors in the moments, in the metric of `complete`


class _Model:
    """A model's complete-data chi-square against the saturated moments, and its mean by chance.

    That mean is the variance of the saturated less the implied moments, in the metric of complete
    data. Its sums are gathered a group at a time.
    """

    def __init__(self, responses: Responses) -> None:
        self.responses, self.statistic, self.spread = responses, 0.0, 0.0
        self.information, self.complete = list[Block](), list[Block]()
        #: By person: gradients, and the saturated moments' errors weighed by `complete`.
        self.gradients, self.errors = list[Block](), list[Block]()

    def add(self, saturated: _Saturated, fit: Gaussian, columns: Ints, jacobian: Floats) -> None:
        rows, information, bread, complete, contributions, spread = saturated
        weighed = complete @ jacobian
        self.information.append(Block(columns, columns, jacobian.T @ information @ jacobian))
        self.complete.append(Block(columns, columns, jacobian.T @ weighed))
        self.gradients.append(Block(rows, columns, contributions @ jacobian))
        self.errors.append(Block(rows, columns, contributions @ (bread @ weighed)))
        self.statistic += fit.sample.size * _discrepancy(fit.sample.saturated, fit)
        self.spread += spread

    def by_chance(self, n_free: int) -> float:
        gradients, errors = (
            Blocks((len(self.responses), n_free), parts).cluster_totals(self.responses)
            for parts in (self.gradients, self.errors)
        )
        bread = inverse(Blocks((n_free, n_free), self.information).dense())
        weighed = Blocks((n_free, n_free), self.complete) @ bread
        squares = np.vdot(gradients.gram() @ bread, weighed.T)
        return self.spread + float(squares - 2 * np.vdot(gradients.gram(errors).dense(), bread))


def _discrepancy(best: Gaussian, fit: Gaussian) -> float:
    ratio, gap = np.linalg.solve(fit.cov, best.cov), best.mean - fit.mean
    by_cov = ratio.trace() - np.linalg.slogdet(ratio).logabsdet - len(gap)
    return float(by_cov + gap @ np.linalg.solve(fit.cov, gap))


def _on_ml_scale(test: ChiSquare, statistic: float, by_chance: float) -> ChiSquare:
    """A test whose noncentrality per person is the statistic's excess over its mean by chance."""
    scaling = by_chance / test.df
    return replace(test, unscaled=statistic, scaling=scaling, shift=0.0, n=test.n / scaling)
