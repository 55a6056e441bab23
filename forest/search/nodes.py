"""The work done at one node: fit, test, split, or check it as a leaf."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from forest.search import cutting
from forest.search.drawing import NO_WINNER, Draw
from forest.settings import Settings
from forest.trees.anonymity import Tally
from forest.trees.records import Cut, LeafFit
from forest.trees.rules import CovariateSpace
from lvmodels import FitError
from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.lockstep import Steps, in_lockstep
from lvmodels.partition import Refitter, Subsample

_LEAST_ROWS = 200  # that a node counts as, since much of its time and memory is fixed


class Visit(NamedTuple):
    """Some trees at a node. They search on `search_rows`, which may be a subsample of `rows`.

    With no trees, the node is only checked as a leaf. `luck` is their random numbers.
    """

    trees: Ints
    rows: Ints
    search_rows: Ints
    depth: int
    luck: Floats


def runs(visits: Iterable[Visit], n_rows: int) -> Iterator[list[Visit]]:
    """The visits in order, in runs that end once they have this many rows to search."""
    run, size = [], 0
    for visit in visits:
        run.append(visit)
        size += max(len(visit.search_rows), _LEAST_ROWS)
        if size >= n_rows:
            yield run
            run, size = [], 0
    if run:
        yield run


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
    """All that a worker needs."""

    settings: Settings
    refitter: Refitter
    space: CovariateSpace
    tallies: Sequence[Tally]
    min_leaf: int

    def outcomes(
        self, visits: Iterable[Visit], fitted: Callable[[], Subsample] | None = None
    ) -> Iterator[Outcome]:
        """`fitted` gives the subsample of all the visits' `rows`, if they were fitted before."""
        for run in runs(visits, self.refitter.rows_in_lockstep):
            yield from in_lockstep(self._visit(visit, fitted) for visit in run)

    def _visit(self, visit: Visit, fitted: Callable[[], Subsample] | None) -> Steps[Outcome]:
        is_whole = len(visit.search_rows) == len(visit.rows)
        try:
            if fitted and is_whole:
                node = _Node(self, fitted())
            else:
                node = _Node(self, (yield from self.refitter.on(visit.search_rows)))
            yield
            divisions, ended = node.divide(visit)
            yield
            is_leaf = is_whole and (len(ended) or not len(visit.trees))
            return Outcome(divisions, ended, (yield from node.check()) if is_leaf else None)
        except (FitError, np.linalg.LinAlgError) as error:
            return Outcome([], visit.trees, LeafFit("failed", str(error)) if is_whole else None)


class _Node:
    def __init__(self, grower: Grower, sample: Subsample) -> None:
        self.grower, self.settings, self.sample = grower, grower.settings, sample

    def divide(self, visit: Visit) -> tuple[list[Division], Ints]:
        """Each tree's division, and the trees that found none."""
        trees, min_size = visit.trees, math.ceil(self.grower.min_leaf * self.settings.subsample)
        if not len(trees) or len(self.sample.rows) < 2 * min_size:
            return [], trees
        draw, space = Draw(self.settings, visit.depth, visit.luck), self.grower.space
        log_p, cut_after = self.sample.tests(draw.to_test(), min_size)
        log_level = self._log_level(draw.n_tests(log_p))
        sides: dict[int, cutting.Sides | None] = {}
        while True:
            winners = draw.winners(log_p, log_level)
            chosen = sorted(set(winners.tolist()) - {NO_WINNER})
            for c in set(chosen) - set(sides):
                tally = self.grower.tallies[c]
                sides[c] = cutting.divide(self.sample, space, c, tally, cut_after[c], min_size)
            if not (too_uneven := [c for c in chosen if sides[c] is None]):
                break
            log_p[too_uneven] = np.inf  # their trees choose again
        divisions = [
            self._division(side, log_p[c], trees[winners == c])
            for c in chosen
            if (side := sides[c])
        ]
        return divisions, trees[winners == NO_WINNER]

    def check(self) -> Steps[LeafFit]:
        """Stability along every covariate, then fit; no more than the settings will use."""
        settings = self.settings
        leaf = self._stability() if settings.check_leaves else LeafFit("relevant")
        if leaf.verdict != "relevant" and not settings.fallback:
            return leaf
        yield
        try:
            estimates = yield from self.sample.estimates(to_report=leaf.verdict == "relevant")
        except (FitError, np.linalg.LinAlgError) as error:
            return replace(leaf, verdict="failed", detail=str(error))
        if not estimates.admissible:
            return replace(leaf, verdict="inadmissible", detail="; ".join(estimates.defects))
        test = estimates.test
        if test and test.obstacle:
            if settings.check_leaves:
                leaf = replace(leaf, verdict="untested", detail=test.obstacle)
            test = None
        if test and settings.check_leaves and not test.rmsea <= settings.rmsea:
            untested = replace(leaf, verdict="untested", detail="no degrees of freedom")
            leaf = replace(leaf, verdict="misfit") if test.df > 0 else untested
        return replace(leaf.with_estimates(estimates), test=test)

    def _stability(self) -> LeafFit:
        if not self.sample.is_testable:
            return LeafFit("untested", "too few people for so many parameters")
        # The leaf's own test tries every usual cut, not just those that would leave two leaves.
        everything = np.arange(len(self.settings.covariates))
        enough = self._log_level(len(everything))
        log_p, _ = self.sample.tests(everything, enough=enough)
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
        left, right, goes_left = sides
        gain = max(self.sample.statistic(goes_left) - self.sample.df, 0.0)
        cut = Cut(left, right, float(log_p), gain, self.sample.drivers(goes_left))
        return Division(cut, trees, goes_left)
