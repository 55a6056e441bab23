"""Finding each leaf's origin and unit from the indicators on which the leaves agree.

An indicator is summarised by a loading and a location. Rescaling a leaf's factor to
(eta - shift) / scale turns them into `loading * scale` and `location - loading * shift`.
"""

import numpy as np
from scipy.special import chdtrc

from lvmodels.arrays import Floats, Mask
from lvmodels.partition import Indicators

_ROUNDS = 25
_OUTLYING = 9.0  # the squared distance, in standard errors, at which an indicator's weight is 1/4


def align(leaves: Indicators, weights: Floats, usable: Mask, robust: bool) -> tuple[Floats, Floats]:
    """Each leaf's shift and scale to a consensus, which starts at the first one's values.

    Only `usable` indicators steer. If `robust`, one that differs between leaves in general loses
    weight everywhere, and one that is far out in a single leaf loses weight there.
    """
    reference, precision = leaves.values[:, 0], usable / leaves.variances
    shift, scale = _best_single_anchor(leaves, reference, precision)
    consensus, spread = reference[:, None], np.zeros((2, 1, len(usable)))
    for _ in range(_ROUNDS):
        residuals = _moved(leaves, shift, scale) - consensus
        trust = 1 / (leaves.variances + spread)
        if robust:
            trust /= (1 + (residuals**2 * trust).sum(axis=0) / _OUTLYING) ** 2
        consensus = consensus + _average(residuals, trust * weights[:, None])
        shift, scale = _least_squares(leaves, consensus, trust * usable, shift, scale)
        if robust:
            noise = np.where(np.isfinite(leaves.variances), leaves.variances, 0)
            excess = (_moved(leaves, shift, scale) - consensus) ** 2 - noise
            spread = _average(excess, weights[:, None] / leaves.variances).clip(0)
    return shift, scale


def alignment_errors(leaves: Indicators, usable: Mask) -> Floats:
    """Leaves x 2 x 2: the covariance of the errors in the shift and scale that `align` finds."""
    of_scale, of_shift = (leaves.values[0] ** 2 / leaves.variances) @ usable
    information = np.column_stack([of_shift, of_scale])
    variances = np.divide(1, information, out=np.zeros_like(information), where=information > 0)
    return variances[:, :, None] * np.eye(2)


def agreement_pvalues(leaves: Indicators, shift: Floats, scale: Floats, shares: Floats) -> Floats:
    """By indicator, a test that it is alike in the leaves of an average tree.

    `shares` is each leaf's share of the trees. One tree's leaves are independent samples.
    """
    moved, weights = _moved(leaves, shift, scale), shares[:, None] / leaves.variances
    statistics = ((moved - _average(moved, weights)) ** 2 * weights).sum(axis=(0, 1))
    return chdtrc(2 * np.maximum(shares @ (weights[0] > 0) - 1, 1), statistics)


def _moved(leaves: Indicators, shift: Floats, scale: Floats) -> Floats:
    loadings, locations = leaves.values
    return np.array([loadings * scale[:, None], locations - loadings * shift[:, None]])


def _average(values: Floats, weights: Floats) -> Floats:
    """Over the leaves."""
    total = weights.sum(axis=-2, keepdims=True)
    return (values * weights).sum(axis=-2, keepdims=True) / np.maximum(total, 1e-300)


def _least_squares(
    leaves: Indicators, consensus: Floats, trust: Floats, shift: Floats, scale: Floats
) -> tuple[Floats, Floats]:
    """A leaf that nothing steers stays where it is."""
    (loadings, locations), (by_loading, by_location) = leaves.values, trust
    # The ratio of weighted sums, unlike a regression, is not shrunk by noise in the loadings.
    reach = (by_loading * consensus[0] * loadings).sum(axis=1)
    scale = np.divide(
        (by_loading * consensus[0] ** 2).sum(axis=1), reach, out=scale.copy(), where=reach != 0
    )
    lever = (by_location * loadings**2).sum(axis=1)
    gap = (by_location * loadings * (locations - consensus[1])).sum(axis=1)
    return np.divide(gap, lever, out=shift.copy(), where=lever > 0), scale


def _best_single_anchor(
    leaves: Indicators, reference: Floats, precision: Floats
) -> tuple[Floats, Floats]:
    """Try each indicator as a leaf's only anchor, and keep the one that most others agree with."""
    loadings, locations = leaves.values
    n_leaves, n_indicators = loadings.shape
    shift, scale, least = np.zeros(n_leaves), np.ones(n_leaves), np.full(n_leaves, np.inf)
    for j in range(n_indicators):
        with np.errstate(all="ignore"):
            its_shift = (locations[:, j] - reference[1, j]) / loadings[:, j]
            its_scale = reference[0, j] / loadings[:, j]
            gaps = _moved(leaves, its_shift, its_scale) - reference[:, None]
            loss = np.log1p(gaps**2 * precision).sum(axis=(0, 2))
        better = (loss < least) & (precision[0, :, j] > 0) & (its_scale != 0)
        shift = np.where(better, its_shift, shift)
        scale = np.where(better, its_scale, scale)
        least = np.where(better, loss, least)
    return shift, scale
