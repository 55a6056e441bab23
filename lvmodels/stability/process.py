"""One sample's decorrelated contributions, ready to be tested along any covariate."""

from functools import cached_property

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.covariates import RankedCovariates
from lvmodels.estimation.solve import Solution
from lvmodels.stability import design, pvalues, scan
from lvmodels.stability.focus import Focus
from lvmodels.stability.strata import Strata

DEFAULT_TRIM = 0.1

_MOST_COSTLY_CUTS = 15
_LOG_UNEVEN = np.log(0.001)
_UNTESTED = np.nan, np.nan, 0


class Process:
    """`z` is people x tested directions, with orthonormal, centred columns.

    `rows` are these people's places in the covariates. With `small_sample`, p-values allow for the
    sample's size and for rare answers; without it they are the classical asymptotic ones.
    """

    def __init__(
        self,
        solution: Solution,
        focus: Focus,
        covariates: RankedCovariates,
        rows: Ints,
        trim: float = DEFAULT_TRIM,
        small_sample: bool = True,
    ) -> None:
        self.z, self._nuisance = focus.decorrelated(solution)
        self.responses, self.covariates, self.rows = solution.estimator.responses, covariates, rows
        self.is_testable = 0 < self.z.shape[1] < len(rows) - 3
        self._trims, self._small_sample = covariates.trims(trim), small_sample
        self._strata = Strata(self.responses)

    def level_totals(self, c: int) -> tuple[Ints, Floats, Floats]:
        """Covariate c's ranks that occur here, with their counts and sums of z."""
        ranked = self.covariates
        return scan.level_totals(self.z, ranked.ranks[c], self.rows, ranked.n_ranks[c])

    def quick_tests(
        self, chosen: Ints, min_size: int = 1, enough: float = -np.inf
    ) -> tuple[Floats, Ints]:
        """Log p-values (NaN if untested) and the best ranks to cut after, for a tree's node.

        May stop at the first log p-value below `enough`.
        """
        log_p, cut_after = np.full(len(chosen), np.nan), np.zeros(len(chosen), np.int64)
        if self.is_testable:
            costly = self._are_uneven(chosen) | self.responses.is_complex
            log_p[~costly], cut_after[~costly] = self._scan(
                self.z, self._excess, chosen[~costly], min_size, enough
            )
            for at in costly.nonzero()[0]:
                _, log_p[at], cut_after[at] = self._test(chosen[at], True, min_size, precise=False)
        return log_p, cut_after

    def table(self) -> pd.DataFrame:
        """Every covariate's test, Bonferroni-adjusted over those that could be tested."""
        ranked = self.covariates
        found = np.tile(_UNTESTED, (len(ranked.tests), 1))
        if self.is_testable:
            costly = self._are_uneven(np.arange(len(found))) | self.responses.is_complex
            found[:] = [self._test(c, costly[c], 1, precise=True) for c in range(len(found))]
        pvalue = np.exp(found[:, 1])
        return pd.DataFrame(
            {
                "test": np.where(np.isnan(pvalue), "untested", ranked.tests),
                "statistic": found[:, 0],
                "pvalue": pvalue,
                "pvalue_adjusted": np.minimum(pvalue * np.isfinite(pvalue).sum(), 1.0),
                "n": (ranked.ranks[:, self.rows] >= 0).sum(axis=1),
            },
            pd.Index([covariate.name for covariate in ranked.covariates], name="covariate"),
        )

    @cached_property
    def _excess(self) -> float:
        return _leverage_excess(self.z) if self._small_sample else np.nan

    def _scan(
        self, z: Floats, excess: float, chosen: Ints, min_size: int, enough: float
    ) -> tuple[Floats, Ints]:
        ranked = self.covariates
        where = ranked.ranks, self.rows, ranked.n_ranks, self._trims
        return scan.scan_covariates(z, *where, chosen, float(min_size), excess, enough)

    def _are_uneven(self, chosen: Ints) -> Mask:
        """Which covariates, or their gaps, go with people's groups or missing answers."""
        marks = self._strata.marks
        if not 0 < marks.shape[1] < len(marks) - 3:
            return np.zeros(len(chosen), bool)
        uneven = self._scan(marks, _leverage_excess(marks), chosen, 1, -np.inf)[0] < _LOG_UNEVEN
        for at, c in enumerate(chosen):
            lacking = self.covariates.ranks[c].take(self.rows) < 0
            if 0.05 < lacking.mean() < 1:
                statistic = scan.division_statistic(marks, lacking)
                uneven[at] |= pvalues.log_chi2_tail(statistic, 1.0 * marks.shape[1]) < _LOG_UNEVEN
        return uneven

    def _test(
        self, c: int, is_costly: bool, min_size: int, precise: bool
    ) -> tuple[float, float, int]:
        """The statistic, its log p-value, and the best rank to cut after."""
        present, sizes, totals = self.level_totals(c)
        if len(sizes) < 2 or sizes.sum() - sizes.max() < min_size:
            return _UNTESTED
        n, k = map(float, self.z.shape)
        ranks, trim = self.covariates.ranks[c, self.rows], self._trims[c]
        if np.isnan(trim):
            if len(sizes) >= n - 1:
                return _UNTESTED
            statistic, log_p = scan.compare_levels(sizes, totals, n, self._excess)
            if is_costly:
                statistic, value = self._costly_statistic(ranks)
                log_p = pvalues.log_chi2_tail(value, k * (len(sizes) - 1))
            return statistic, log_p, 0
        statistic, value, best, times = scan.scan_cuts(
            sizes, totals, n, trim, float(min_size), self._excess
        )
        if not len(times):
            return _UNTESTED
        if is_costly:
            first = scan.possible_cuts(sizes, trim, float(min_size))[0]
            evenly = np.searchsorted(times, np.linspace(times[0], times[-1], _MOST_COSTLY_CUTS))
            tried = (
                np.arange(len(times))
                if len(times) <= _MOST_COSTLY_CUTS
                else np.union1d(evenly, best - first)
            )
            sides = (np.where(ranks < 0, -1, ranks > present[first + at]) for at in tried)
            raw, values = np.array([self._costly_statistic(own) for own in sides]).T
            # The plain scan chose one of these among all cuts, so the p-value is for all.
            statistic, value, best = raw.max(), values.max(), first + tried[values.argmax()]
        tail = pvalues.precise_log_maximum_tail if precise else pvalues.log_maximum_tail
        return statistic, tail(value, k, times), present[best]

    def _costly_statistic(self, sides: Ints) -> tuple[float, float]:
        if self.responses.is_complex:
            return design.statistic(self.z, self.responses, sides)
        return self._strata.statistic(self.z, self._nuisance, sides, self._excess)


def _leverage_excess(z: Floats) -> float:
    leverages = np.vecdot(z, z)
    return pvalues.leverage_excess(*map(float, z.shape), leverages @ leverages)
