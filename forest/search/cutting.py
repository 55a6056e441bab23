"""Where to divide a node along the covariate that won."""

from functools import cache
from typing import NamedTuple

import numpy as np

from forest.trees.anonymity import Tally
from forest.trees.rules import Condition, CovariateSpace
from lvmodels.arrays import Floats, Mask
from lvmodels.partition import (
    Subsample,
)

_MOST_LEVELS_ENUMERATED = 10


class Sides(NamedTuple):
    """The conditions on a covariate that divide a node, and which of its people meet the first."""

    left: Condition
    right: Condition
    goes_left: Mask


def divide(
    sample: Subsample, space: CovariateSpace, c: int, tally: Tally, cut_after: int, min_size: int
) -> Sides | None:
    """The best division along covariate c; None if none leaves both sides big enough."""
    if space.covariates[c].kind == "nominal":
        return _by_levels(sample, space, c, tally, min_size)
    return _by_bound(sample, space, c, tally, cut_after)


def _by_levels(
    sample: Subsample, space: CovariateSpace, c: int, tally: Tally, min_size: int
) -> Sides | None:
    present, sizes, totals = sample.level_totals(c)
    is_pooled = sample.pooled_levels(sizes, totals)
    chosen = _best_pooled_partition(sizes, totals, is_pooled, min_size)
    if chosen is None:
        return None
    level_of_rank = tally.values.astype(int)
    # So that new people have a leaf, absent levels follow the rare ones, or else the larger side.
    is_larger = 2 * sizes @ chosen >= len(sample.rows)
    absent_go_left = chosen[is_pooled][0] if is_pooled.any() else is_larger
    on_left = np.full(len(space.covariates[c].labels) + space.had_missing[c], absent_go_left)
    on_left[level_of_rank[present]] = chosen
    left, right = (
        Condition(c, levels=tuple(side.nonzero()[0].tolist())) for side in (on_left, ~on_left)
    )
    return Sides(left, right, on_left[level_of_rank].take(sample.ranks(c)))


def _by_bound(
    sample: Subsample, space: CovariateSpace, c: int, tally: Tally, cut_after: int
) -> Sides:
    ranks = sample.ranks(c)
    bound = tally.bound_after(cut_after)
    left, right = Condition(c, high=bound), Condition(c, low=bound)
    with_missing = ranks <= cut_after  # their rank is -1
    if not space.had_missing[c]:
        return Sides(left, right, with_missing)
    without = with_missing & (ranks >= 0)
    if (ranks < 0).any():
        missing_go_left = sample.statistic(with_missing) > sample.statistic(without)
    else:
        missing_go_left = space.typical[c] <= bound
    if missing_go_left:
        return Sides(left._replace(missing=True), right, with_missing)
    return Sides(left, right._replace(missing=True), without)


def _best_pooled_partition(
    sizes: Floats, totals: Floats, is_pooled: Mask, min_size: int
) -> Mask | None:
    """Pooled levels stay together, as noise alone would choose a side for each."""
    if not is_pooled.any():
        return _best_partition(sizes, totals, min_size)
    _, block = np.unique(np.where(is_pooled, -1, np.arange(len(sizes))), return_inverse=True)
    in_block = np.eye(block.max() + 1)[block].T
    chosen = _best_partition(in_block @ sizes, in_block @ totals, min_size)
    return None if chosen is None else chosen[block] == chosen[block[sizes.argmax()]]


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
