"""Where to divide a node along the covariate that won."""

import math
from functools import cache

import numpy as np

from forest.rules import Condition, CovariateSpace
from lvmodels.arrays import Floats, Mask
from lvmodels.stability.process import Process
from lvmodels.stability.scan import division_statistic

_MOST_LEVELS_ENUMERATED = 10


def divide(
    process: Process, space: CovariateSpace, c: int, cut_after: int, min_size: int
) -> tuple[Condition, Condition, Mask] | None:
    """The two sides' conditions and who goes left; None if no division leaves both big enough."""
    ranked = process.covariates
    ranks, values = ranked.ranks[c].take(process.rows), ranked.values[c]
    if space.covariates[c].kind == "nominal":
        present, sizes, totals = process.level_totals(c)
        chosen = _best_partition(sizes, totals, min_size)
        if chosen is None:
            return None
        # Levels that this node lacks follow its larger side, so that new people have a leaf.
        on_left = np.full(len(space.covariates[c].labels) + 1, 2 * sizes @ chosen >= len(ranks))
        on_left[values[present].astype(int)] = chosen
        known = np.arange(len(on_left) - 1 + space.had_missing[c])
        left, right = (tuple(known[on_left[known] == side].tolist()) for side in (True, False))
        goes_left = on_left[values.astype(int)].take(ranks)
        return Condition(c, levels=left), Condition(c, levels=right), goes_left
    bound, goes_left = (
        _roundest(*values[cut_after : cut_after + 2]),
        ranks <= cut_after,
    )  # missing is rank -1
    missing_left = missing_right = False
    if space.had_missing[c]:
        without = goes_left & (ranks >= 0)
        missing_left = space.typical[c] <= bound
        if (ranks < 0).any():
            missing_left = division_statistic(process.z, goes_left) > division_statistic(
                process.z, without
            )
        goes_left, missing_right = goes_left if missing_left else without, not missing_left
    return (
        Condition(c, high=bound, missing=missing_left),
        Condition(c, low=bound, missing=missing_right),
        goes_left,
    )


def _best_partition(sizes: Floats, totals: Floats, min_size: int) -> Mask | None:
    if len(sizes) <= _MOST_LEVELS_ENUMERATED:
        sides = _all_partitions(len(sizes))
    else:  # order the levels along the direction in which they differ most, and cut that order
        direction = np.linalg.svd(totals / np.sqrt(sizes)[:, None], full_matrices=False).Vh[0]
        direction *= np.sign(direction[np.abs(direction).argmax()])
        place = np.argsort(np.argsort(totals @ direction / sizes))
        sides = (place <= np.arange(len(sizes) - 1)[:, None]).astype(float)
    left, sums = sides @ sizes, sides @ totals
    right = sizes.sum() - left
    statistics = np.vecdot(sums, sums) / (left * right) * (np.minimum(left, right) >= min_size)
    best = statistics.argmax()
    return sides[best] == sides[best, 0] if statistics[best] > 0 else None


@cache
def _all_partitions(n_levels: int) -> Floats:
    return (np.arange(1, 2 ** (n_levels - 1))[:, None] >> np.arange(n_levels) & 1).astype(float)


def _roundest(low: float, high: float) -> float:
    """A number of few digits from `low` up to just below `high`, which divides people alike."""
    for digits in range(16):
        bound = math.ceil(low * 10**digits) / 10**digits
        if low <= bound < high:
            return bound
    return float(low)
