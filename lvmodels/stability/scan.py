"""Loops that sum decorrelated contributions along covariates and find the largest LM statistic."""

import math

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask, kernel
from lvmodels.stability.pvalues import (
    as_chi2,
    leverage_excess,
    log_chi2_tail,
    log_maximum_tail,
    permutation_moments,
)

# A nominal level is rare if it has both fewer people, and a smaller share of them, than these.
_RARE_SIZE, _RARE_SHARE = 50, 0.05
_FEWEST_POOLED = 3

#: What a log p-value pays for being the lower of two: with rare levels apart, and pooled.
LOG_TWO_TESTS = math.log(2)


def division_statistic(z: Floats, members: Mask) -> float:
    """The LM statistic of some people against the rest."""
    total, share = members @ z, np.count_nonzero(members) / len(z)
    return float(total @ total / (share * (1 - share)))


@kernel
def level_totals(z: Floats, ranks: Ints, rows: Ints, n_ranks: int) -> tuple[Ints, Floats, Floats]:
    """The ranks that occur among the rows, with each one's count and sum of z."""
    counts, place = np.zeros(n_ranks + 1, np.uint32), np.empty(n_ranks + 1, np.uint32)
    row_levels = np.empty(len(rows), np.uint32)
    for i in range(len(rows)):
        row_levels[i] = ranks[rows[i]] + 1
        counts[row_levels[i]] += 1
    present, sizes, n_levels = np.empty(len(rows), np.int64), np.empty(len(rows)), 0
    for rank in range(n_ranks):
        if counts[rank + 1]:
            present[n_levels], sizes[n_levels], place[rank + 1] = rank, counts[rank + 1], n_levels
            n_levels += 1
    place[0] = n_levels  # the missing go to a row that is dropped
    totals = np.zeros((n_levels + 1, z.shape[1]))
    for i in range(len(rows)):
        level = place[row_levels[i]]
        for j in range(z.shape[1]):
            totals[level, j] += z[i, j]
    return present[:n_levels], sizes[:n_levels], totals[:n_levels]


@kernel
def possible_cuts(sizes: Floats, trim: float, min_size: float) -> tuple[int, int]:
    """The range of levels after which a cut may fall. Ties are never cut through.

    If trimming would leave no cut, as when nine in ten share a value, the most even one stays.
    """
    n = sizes.sum()
    low, high = max(math.floor(trim * n), min_size), min(math.floor((1 - trim) * n), n - min_size)
    first, end, evenest, most, left = 0, 0, 0, 0.0, 0.0
    for level in range(len(sizes) - 1):
        left += sizes[level]
        first, end = first + (left < low), end + (left <= high)
        if min(left, n - left) > most:
            evenest, most = level, min(left, n - left)
    if first >= end and most >= min_size:
        return evenest, evenest + 1
    return first, max(first, end)


@kernel
def scan_cuts(
    sizes: Floats, totals: Floats, n: float, trim: float, min_size: float, excess: float
) -> tuple[float, float, int, Floats]:
    """The largest LM, the largest on the chi-square scale, its level, and all cuts' times.

    `excess` is the contributions' leverage excess, or NaN to take LM as chi-square.
    """
    first, end = possible_cuts(sizes, trim, min_size)
    k, observed = totals.shape[1], sizes.sum()
    mean, process = np.zeros(k), np.zeros(k)
    for level in range(len(sizes)):
        for j in range(k):
            mean[j] += totals[level, j] / observed
    times, largest, calibrated, best, left = np.empty(end - first), 0.0, 0.0, first, 0.0
    for level in range(end):
        left, square = left + sizes[level], 0.0
        for j in range(k):
            process[j] += totals[level, j] - sizes[level] * mean[j]
            square += process[j] * process[j]
        if level >= first:
            right = observed - left
            times[level - first] = math.log(left / right)
            value = square * n * observed / (left * right)
            largest = max(largest, value)
            # Calibration cannot lift a value this far below the best above it.
            if not math.isnan(excess) and value > 0.7 * calibrated:
                leverages = (right * right / left + left * left / right) / observed**2
                centre, spread = permutation_moments(
                    n, k, 1.0, excess * leverage_excess(n, 1.0, leverages)
                )
                value = as_chi2(value, centre, spread, n, k)
            if value > calibrated:
                calibrated, best = value, level
    return largest, calibrated, best, times


@kernel
def compare_levels(sizes: Floats, totals: Floats, n: float, excess: float) -> tuple[float, float]:
    """The LM statistic of a nominal covariate, and its log p-value."""
    k, q, statistic, leverages = totals.shape[1], len(sizes) - 1.0, 0.0, 0.0
    for level in range(len(sizes)):
        leverages += sizes[level] * (1 / sizes[level] - 1 / n) ** 2
        for j in range(k):
            statistic += n * totals[level, j] ** 2 / sizes[level]
    if math.isnan(excess):
        return statistic, log_chi2_tail(statistic, k * q)
    centre, spread = permutation_moments(n, k, q, excess * leverage_excess(n, q, leverages))
    return statistic, log_chi2_tail(as_chi2(statistic, centre, spread, n * min(k, q), k * q), k * q)


@kernel
def rare_levels(sizes: Floats) -> Mask:
    """The levels to pool; none if they are few, or all. Sizes alone decide, so tests stay valid."""
    is_rare = sizes < min(_RARE_SIZE, _RARE_SHARE * sizes.sum())
    return is_rare & (_FEWEST_POOLED <= is_rare.sum() < len(sizes))


@kernel
def pool_levels(sizes: Floats, totals: Floats, is_rare: Mask) -> tuple[Floats, Floats]:
    """The common levels' sizes and totals, and last the rare ones' together."""
    n_common = len(sizes) - is_rare.sum()
    pooled_sizes, pooled_totals = np.zeros(n_common + 1), np.zeros((n_common + 1, totals.shape[1]))
    n_seen = 0
    for level in range(len(sizes)):
        place = n_common if is_rare[level] else n_seen
        n_seen += not is_rare[level]
        pooled_sizes[place] += sizes[level]
        for j in range(totals.shape[1]):
            pooled_totals[place, j] += totals[level, j]
    return pooled_sizes, pooled_totals


@kernel
def nominal_test(
    sizes: Floats, totals: Floats, n: float, excess: float
) -> tuple[float, float, bool]:
    """LM and its log p-value, and whether they come from pooling the rare levels.

    Each rare level adds as many degrees of freedom as a common one, and can drown what the common
    ones show. But many small levels can also hold all the evidence, so both ways are tried.
    """
    statistic, log_p = compare_levels(sizes, totals, n, excess)
    is_rare = rare_levels(sizes)
    if math.isnan(excess) or not is_rare.any():
        return statistic, log_p, False
    pooled_sizes, pooled_totals = pool_levels(sizes, totals, is_rare)
    pooled, pooled_log_p = compare_levels(pooled_sizes, pooled_totals, n, excess)
    lowest = min(min(log_p, pooled_log_p) + LOG_TWO_TESTS, 0.0)
    return (pooled, lowest, True) if pooled_log_p <= log_p else (statistic, lowest, False)


@kernel
def scan_covariates(
    z: Floats,
    ranks: Ints,
    rows: Ints,
    n_ranks: Ints,
    trims: Floats,
    chosen: Ints,
    min_size: float,
    excess: float,
    enough: float,
) -> tuple[Floats, Ints]:
    """Each covariate's log p-value (NaN if untested) and best rank to cut after.

    A NaN trim means nominal. Stops at the first log p-value below `enough`.
    """
    n, k = float(len(rows)), float(z.shape[1])
    log_p, cut_after = np.full(len(ranks), np.nan), np.zeros(len(ranks), np.int64)
    for c in chosen:
        present, sizes, totals = level_totals(z, ranks[c], rows, n_ranks[c])
        if not math.isnan(trims[c]):
            _, value, best, times = scan_cuts(sizes, totals, n, trims[c], min_size, excess)
            if len(times):
                log_p[c], cut_after[c] = log_maximum_tail(value, k, times), present[best]
        elif 1 < len(sizes) < n - 1 and n - sizes.max() >= min_size:
            log_p[c] = nominal_test(sizes, totals, n, excess)[1]
        if log_p[c] < enough:
            break
    return log_p, cut_after
