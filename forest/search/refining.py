"""Fitting in full the few rejected leaves that somebody's score must rest on."""

import numpy as np

from forest.search.nodes import Grower
from forest.trees.records import Leaf, Trees
from lvmodels import FitError
from lvmodels.arrays import Floats, Ints
from lvmodels.partition import Refitter

_WORTHWHILE = 0.1  # what a leaf must add to the weight that heavier ones give some person


def refine_fallback(grower: Grower, trees: Trees, numbers: Floats, rows: Ints) -> None:
    """Replace search fits, heaviest first, for the rows that no better tier of leaves covers."""
    settings, waiting = grower.settings, rows
    for tier in trees.tiers(settings.fallback):
        weights = {i: trees.weight(i, settings.size_power) for i in tier}
        carried = np.zeros(numbers.shape[1])
        rough = [i for i in tier if trees.leaves[i].fit.is_rough]
        for i, members in trees.members(sorted({*tier} - {*rough}), numbers, waiting):
            carried[members] += weights[i]
        needed_by = dict(trees.members(rough, numbers, waiting))
        for i in sorted(needed_by, key=lambda i: (-weights[i], i)):
            if weights[i] > _WORTHWHILE * carried[needed_by[i]].min():
                ((_, members),) = trees.members([i], numbers, rows)
                if _refit(grower.refitter, trees.leaves[i], members):
                    carried[needed_by[i]] += weights[i]
        waiting = waiting[carried[waiting] == 0]


def _refit(refitter: Refitter, leaf: Leaf, rows: Ints) -> bool:
    try:
        estimates = refitter.refined(rows, np.asarray(leaf.fit.theta))
    except FitError, np.linalg.LinAlgError:
        return False
    if estimates.admissible:
        leaf.fit = leaf.fit.with_estimates(estimates)
    return estimates.admissible
