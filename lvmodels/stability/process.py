"""One sample's decorrelated contributions, ready to be tested along any covariate."""

from functools import cached_property

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats, Ints
from lvmodels.data.covariates import RankedCovariates
from lvmodels.data.responses import Responses
from lvmodels.stability import design, pvalues, scan

DEFAULT_TRIM = 0.1


class Process:
    """`z` is people x directions with orthonormal, centred columns.

    `rows` are these people's places in the covariates. With `small_sample`, p-values allow for the
    sample's size and for rare answers; without it they are the classical asymptotic ones.
    """

    def __init__(
        self,
        z: Floats,
        responses: Responses,
        covariates: RankedCovariates,
        rows: Ints,
        trim: float = DEFAULT_TRIM,
        small_sample: bool = True,
    ) -> None:
        self.z, self.responses, self.covariates, self.rows = z, responses, covariates, rows
        self.trim, self.small_sample = trim, small_sample
        self.is_testable = 0 < z.shape[1] < len(z) - 3

    @cached_property
    def _trims(self) -> Floats:
        return self.covariates.is_trimmed * self.trim

    @cached_property
    def _excess(self) -> float:
        if not self.small_sample:
            return np.nan
        leverages = np.vecdot(self.z, self.z)
        return pvalues.leverage_excess(*map(float, self.z.shape), leverages @ leverages)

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
        if not self.is_testable or self.responses.is_complex:
            found = np.array([self._test(c, min_size, precise=False)[1:] for c in chosen])
            return found[:, 0], found[:, 1].astype(np.int64)
        ranked = self.covariates
        return scan.scan_covariates(
            self.z, ranked.ranks, self.rows, ranked.n_ranks, self._trims,
            chosen, float(min_size), self._excess, enough,
        )  # fmt: skip

    def table(self) -> pd.DataFrame:
        """Every covariate's test, Bonferroni-adjusted over those that could be tested."""
        ranked = self.covariates
        found = np.array([self._test(c, 1, precise=True) for c in range(len(ranked.tests))])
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

    def _test(self, c: int, min_size: int, precise: bool) -> tuple[float, float, int]:
        untested = np.nan, np.nan, 0
        present, sizes, totals = self.level_totals(c)
        if not self.is_testable or len(sizes) < 2 or sizes.sum() - sizes.max() < min_size:
            return untested
        n, k = map(float, self.z.shape)
        ranks, trim = self.covariates.ranks[c, self.rows], self._trims[c]
        if np.isnan(trim) and len(sizes) >= n - 1:
            return untested
        if np.isnan(trim) and self.responses.is_complex:
            statistic, value = design.level_statistic(self.z, self.responses, ranks)
            return statistic, pvalues.log_chi2_tail(value, k * (len(sizes) - 1)), 0
        if np.isnan(trim):
            statistic, log_p = scan.compare_levels(sizes, totals, n, self._excess)
            return statistic, log_p, 0
        statistic, value, best, times = scan.scan_cuts(
            sizes, totals, n, trim, float(min_size), self._excess
        )
        if not len(times):
            return untested
        if self.responses.is_complex:
            first, end = scan.possible_cuts(sizes, trim, float(min_size))
            levels = np.unique(np.linspace(first, end - 1, design.MOST_CUTS).round().astype(int))
            raw, values, times = design.cut_statistics(
                self.z, self.responses, ranks, present[levels]
            )
            statistic, value, best = raw.max(), values.max(), levels[values.argmax()]
        tail = pvalues.precise_log_maximum_tail if precise else pvalues.log_maximum_tail
        return statistic, tail(value, k, times), present[best]
