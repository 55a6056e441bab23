"""One sample's decorrelated contributions, ready to be tested along any covariate."""

from functools import cached_property
from typing import NamedTuple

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


class _Test(NamedTuple):
    statistic: float
    log_pvalue: float
    cut_after: int = 0  # a rank


_UNTESTED = _Test(np.nan, np.nan)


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
        self.responses, self.covariates = solution.estimator.responses, covariates
        self.rows = np.asarray(rows, np.intp)  # each further type would be compiled anew
        self.is_testable = 0 < self.z.shape[1] < len(rows) - 3
        self._trims, self._small_sample = covariates.trims(trim), small_sample
        self._strata = Strata(self.responses)

    def ranks(self, c: int) -> Ints:
        """These people's ranks on covariate c; -1 if missing."""
        return self.covariates.ranks[c].take(self.rows)

    def level_totals(self, c: int) -> tuple[Ints, Floats, Floats]:
        """Covariate c's ranks that occur here, with their counts and sums of z."""
        ranked = self.covariates
        return scan.level_totals(self.z, ranked.ranks[c], self.rows, ranked.n_ranks[c])

    def pooled_levels(self, sizes: Floats, totals: Floats) -> Mask:
        """Of a nominal covariate's `level_totals`, the rare ones, if they say more as one level."""
        *_, is_pooled = scan.nominal_test(sizes, totals, float(len(self.z)), self._excess)
        return scan.rare_levels(sizes) & is_pooled

    def quick_tests(
        self, chosen: Ints, min_size: int = 1, enough: float = -np.inf
    ) -> tuple[Floats, Ints]:
        """Each covariate's log p-value (NaN if untested) and best rank to cut after.

        Only the chosen are tested, and testing may stop at the first log p-value below `enough`.
        """
        chosen = chosen if self.is_testable else chosen[:0]
        costly = self._costly(chosen)
        plain = np.setdiff1d(chosen, costly) if costly else chosen
        log_p, cut_after = self._scan(self.z, self._excess, plain, min_size, enough)
        for c in costly:
            _, log_p[c], cut_after[c] = self._test(c, True, min_size, precise=False)
        return log_p, cut_after

    def table(self) -> pd.DataFrame:
        """Every covariate's test, Bonferroni-adjusted over those that could be tested."""
        ranked = self.covariates
        outcomes = np.tile(_UNTESTED, (len(ranked.tests), 1))
        if self.is_testable:
            costly = self._costly(np.arange(len(outcomes)))
            outcomes[:] = [
                self._test(c, c in costly, 1, precise=True) for c in range(len(outcomes))
            ]
        statistic, log_pvalue, _ = outcomes.T
        pvalue = np.exp(log_pvalue)
        return pd.DataFrame(
            {
                "test": np.where(np.isnan(pvalue), "untested", ranked.tests),
                "statistic": statistic,
                "pvalue": pvalue,
                "pvalue_adjusted": np.minimum(pvalue * np.isfinite(pvalue).sum(), 1.0),
                "n": (ranked.ranks[:, self.rows] >= 0).sum(axis=1),
            },
            pd.Index([covariate.name for covariate in ranked.covariates], name="covariate"),
        )

    @cached_property
    def _excess(self) -> float:
        return _leverage_excess(self.z) if self._small_sample and self.is_testable else np.nan

    def _scan(
        self, z: Floats, excess: float, chosen: Ints, min_size: int, enough: float
    ) -> tuple[Floats, Ints]:
        ranked = self.covariates
        where = ranked.ranks, self.rows, ranked.n_ranks, self._trims
        return scan.scan_covariates(z, *where, chosen, float(min_size), excess, enough)

    def _costly(self, chosen: Ints) -> list[int]:
        """The covariates whose sides do not share one covariance of the contributions.

        All under weights or clusters; else those that go with people's groups or missing answers.
        """
        if self.responses.is_complex:
            return chosen.tolist()
        marks = self._strata.marks
        if not 0 < marks.shape[1] < len(marks) - 3:
            return []
        log_p, _ = self._scan(marks, _leverage_excess(marks), chosen, 1, -np.inf)
        return [c for c in chosen if log_p[c] < _LOG_UNEVEN or self._has_uneven_gaps(c)]

    def _has_uneven_gaps(self, c: int) -> bool:
        lacking, marks = self.ranks(c) < 0, self._strata.marks
        if not 0.05 < lacking.mean() < 1:
            return False
        statistic = scan.division_statistic(marks, lacking)
        return pvalues.log_chi2_tail(statistic, 1.0 * marks.shape[1]) < _LOG_UNEVEN

    def _test(self, c: int, is_costly: bool, min_size: int, precise: bool) -> _Test:
        present, sizes, totals = self.level_totals(c)
        if len(sizes) < 2 or sizes.sum() - sizes.max() < min_size:
            return _UNTESTED
        n, k = map(float, self.z.shape)
        if np.isnan(trim := self._trims[c]):
            if len(sizes) >= n - 1:
                return _UNTESTED
            if not is_costly:
                return _Test(*scan.nominal_test(sizes, totals, n, self._excess)[:2])
            return self._costly_nominal_test(self.ranks(c), present, sizes)
        statistic, value, best, times = scan.scan_cuts(
            sizes, totals, n, trim, float(min_size), self._excess
        )
        if not len(times):
            return _UNTESTED
        cut_after = present[best]
        if is_costly:
            cuts = present[slice(*scan.possible_cuts(sizes, trim, float(min_size)))]
            # The plain scan chose one of these among all cuts, so the p-value is for all.
            tried = np.union1d(cuts[_evenly_spaced(times)], cut_after)
            statistic, value, cut_after = self._best_costly_cut(self.ranks(c), tried)
        tail = pvalues.precise_log_maximum_tail if precise else pvalues.log_maximum_tail
        return _Test(statistic, tail(value, k, times), cut_after)

    def _costly_nominal_test(self, ranks: Ints, present: Ints, sizes: Floats) -> _Test:
        """As `scan.nominal_test`."""

        def compare(sides: Ints) -> _Test:
            statistic, value = self._costly_statistic(sides)
            df = self.z.shape[1] * (len(np.unique(sides)) - 1.0)
            return _Test(statistic, pvalues.log_chi2_tail(value, df))

        apart, rare = compare(ranks), present[scan.rare_levels(sizes)]
        if not (self._small_sample and len(rare)):
            return apart
        pooled = compare(np.where(np.isin(ranks, rare), rare[0], ranks))
        statistic, log_p, _ = min(pooled, apart, key=lambda test: test.log_pvalue)
        return _Test(statistic, min(log_p + scan.LOG_TWO_TESTS, 0.0))

    def _best_costly_cut(self, ranks: Ints, cuts: Ints) -> tuple[float, float, int]:
        sides = (np.where(ranks < 0, -1, ranks > cut) for cut in cuts)
        statistics, values = np.array([self._costly_statistic(side) for side in sides]).T
        return statistics.max(), values.max(), cuts[values.argmax()]

    def _costly_statistic(self, sides: Ints) -> tuple[float, float]:
        if self.responses.is_complex:
            return design.statistic(self.z, self.responses, sides)
        return self._strata.statistic(self.z, self._nuisance, sides, self._excess)


def _evenly_spaced(times: Floats) -> Ints:
    if len(times) <= _MOST_COSTLY_CUTS:
        return np.arange(len(times))
    return np.searchsorted(times, np.linspace(times[0], times[-1], _MOST_COSTLY_CUTS))


def _leverage_excess(z: Floats) -> float:
    leverages = np.vecdot(z, z)
    return pvalues.leverage_excess(*map(float, z.shape), leverages @ leverages)
