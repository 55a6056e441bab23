"""The work done at one node: fit, test, split, or check it as a leaf."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from forest.records import Cut, LeafFit
from forest.rules import CovariateSpace
from forest.search import cutting
from forest.search.drawing import NO_WINNER, Draw
from forest.search.drivers import Drivers
from forest.settings import Settings
from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.covariates import RankedCovariates
from lvmodels.data.responses import Responses
from lvmodels.errors import FitError
from lvmodels.estimation.penalty import Penalty
from lvmodels.estimation.solve import Solution, rough_tolerance, solve
from lvmodels.spec.layout import Layout
from lvmodels.stability.focus import Focus
from lvmodels.stability.process import Process
from lvmodels.stability.scan import division_statistic

_FINE = 1e-3  # a relevant leaf's estimates are within 0.05 standard errors of the maximum
_MOST_STEPS = 40


@dataclass(frozen=True)
class Fitter:
    """A model and an estimator, to be fitted to any of the rows."""

    layout: Layout
    responses: Responses
    estimator: str
    penalty: Penalty | None

    def roughly(self, rows: Ints) -> Solution:
        """A fit that is good enough to test and split on."""
        return self._fit(rows, None, rough_tolerance(self.layout))

    def finely(self, rows: Ints, start: Floats | None = None) -> Solution:
        """A fit that is good enough to report."""
        return self._fit(rows, start, _FINE)

    def _fit(self, rows: Ints, start: Floats | None, tolerance: float) -> Solution:
        responses = self.responses.take(rows)
        solution = solve(
            self.layout, responses, self.estimator, self.penalty, start, tolerance, _MOST_STEPS
        )
        if not solution.converged:
            raise FitError("; ".join(["no convergence", *solution.defects]))
        return solution


class Visit(NamedTuple):
    """Some trees at a node. They search on `search_rows`, which may be a subsample of `rows`.

    With no trees, the node is only checked as a leaf. `luck` is their random numbers.
    """

    trees: Ints
    rows: Ints
    search_rows: Ints
    depth: int
    luck: Floats


class Division(NamedTuple):
    """A cut, the trees that chose it, and which of the searched rows go left."""

    cut: Cut
    trees: Ints
    goes_left: Mask


class Outcome(NamedTuple):
    """What became of a visit. `leaf` is missing if no tree ended, or only a subsample was seen."""

    divisions: list[Division]
    ended: Ints
    leaf: LeafFit | None


@dataclass(frozen=True)
class Grower:
    """All that a worker needs. Trees split on `search`'s fits, and leaves keep `final`'s."""

    settings: Settings
    search: Fitter
    final: Fitter
    focus: Focus
    drivers: Drivers | None
    ranked: RankedCovariates
    space: CovariateSpace
    min_leaf: int

    def visit(self, visit: Visit, known: tuple[Solution, Solution] | None = None) -> Outcome:
        """`known` holds the search and final fits on `rows`, if they were made before."""
        is_whole = len(visit.search_rows) == len(visit.rows)
        known = known if is_whole else None
        try:
            solution = known[0] if known else self.search.roughly(visit.search_rows)
            node = _Node(self, visit.search_rows, solution)
            divisions, ended = node.divide(visit)
            is_leaf = is_whole and (len(ended) or not len(visit.trees))
            leaf = node.check(known[1] if known else None) if is_leaf else None
            return Outcome(divisions, ended, leaf)
        except (FitError, np.linalg.LinAlgError) as error:
            return Outcome([], visit.trees, LeafFit("failed", str(error)) if is_whole else None)


class _Node:
    def __init__(self, grower: Grower, rows: Ints, solution: Solution) -> None:
        self.grower, self.settings = grower, grower.settings
        self.rows, self.solution = rows, solution
        self.process = Process(
            solution,
            grower.focus,
            grower.ranked,
            rows,
            self.settings.trim,
            self.settings.small_sample,
        )

    def divide(self, visit: Visit) -> tuple[list[Division], Ints]:
        """Each tree's division, and the trees that found none."""
        trees, min_size = visit.trees, math.ceil(self.grower.min_leaf * self.settings.subsample)
        if not len(trees) or len(self.rows) < 2 * min_size:
            return [], trees
        draw, space = Draw(self.settings, visit.depth, visit.luck), self.grower.space
        log_p, cut_after = self.process.quick_tests(draw.to_test(), min_size)
        log_level = self._log_level(draw.n_tests(log_p))
        sides: dict[int, cutting.Sides | None] = {}
        while True:
            winners = draw.winners(log_p, log_level)
            chosen = sorted(set(winners.tolist()) - {NO_WINNER})
            for c in set(chosen) - set(sides):
                sides[c] = cutting.divide(self.process, space, c, cut_after[c], min_size)
            if not (too_uneven := [c for c in chosen if sides[c] is None]):
                break
            log_p[too_uneven] = np.inf  # their trees choose again
        divisions = [
            self._division(side, log_p[c], trees[winners == c])
            for c in chosen
            if (side := sides[c])
        ]
        return divisions, trees[winners == NO_WINNER]

    def check(self, known: Solution | None) -> LeafFit:
        """Stability along every covariate, then fit; no more than the settings will use."""
        settings = self.settings
        leaf = self._stability() if settings.check_leaves else LeafFit("relevant")
        if leaf.verdict != "relevant" and not settings.fallback:
            return leaf
        try:
            solution = known or self._final_fit(is_candidate=leaf.verdict == "relevant")
            if solution.defects or not solution.converged:
                return replace(leaf, verdict="inadmissible", detail="; ".join(solution.defects))
            test = solution.test if leaf.verdict == "relevant" else None
        except (FitError, np.linalg.LinAlgError) as error:
            return replace(leaf, verdict="failed", detail=str(error))
        if test and settings.check_leaves and not test.rmsea <= settings.rmsea:
            untested = replace(leaf, verdict="untested", detail="no degrees of freedom")
            leaf = replace(leaf, verdict="misfit") if test.df > 0 else untested
        responses = solution.estimator.responses
        answers = np.eye(responses.n_groups)[responses.group].T @ responses.observed
        return replace(leaf, theta=solution.point.theta, answers=answers, test=test)

    def _final_fit(self, is_candidate: bool) -> Solution:
        final = self.grower.final
        if final is not self.grower.search:
            return final.finely(self.rows)
        return final.finely(self.rows, self.solution.point.theta) if is_candidate else self.solution

    def _stability(self) -> LeafFit:
        if not self.process.is_testable:
            return LeafFit("untested", "too few people for so many parameters")
        # The leaf's own test tries every usual cut, not just those that would leave two leaves.
        everything = np.arange(len(self.settings.covariates))
        enough = self._log_level(len(everything))
        log_p, _ = self.process.quick_tests(everything, enough=enough)
        worst = int(np.fmin(log_p, np.inf).argmin())
        if math.isnan(log_p[worst]):
            return LeafFit("relevant", pvalue=1.0)  # every covariate is constant here
        level = enough if log_p[worst] < enough else self._log_level(np.isfinite(log_p).sum())
        pvalue = min(math.exp(log_p[worst] - level) * self.settings.alpha, 1.0)
        if log_p[worst] < level:
            return LeafFit("unstable", self.grower.space.covariates[worst].name, pvalue=pvalue)
        return LeafFit("relevant", pvalue=pvalue)

    def _log_level(self, n_tests: int) -> float:
        return math.log(self.settings.alpha / (max(n_tests, 1) if self.settings.bonferroni else 1))

    def _division(self, sides: cutting.Sides, log_p: float, trees: Ints) -> Division:
        z, (left, right, goes_left) = self.process.z, sides
        gain = max(division_statistic(z, goes_left) - z.shape[1], 0.0)
        names = self._explain(goes_left) if self._explain else ()
        return Division(Cut(left, right, float(log_p), gain, names), trees, goes_left)

    @cached_property
    def _explain(self) -> Callable[[Mask], tuple[str, ...]] | None:
        drivers = self.grower.drivers
        return drivers.at(self.solution) if drivers else None
