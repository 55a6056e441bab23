"""The sample moments that least squares fits, and how much each person moves them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.items import Items
from lvmodels.data.pairwise import pairwise_moments
from lvmodels.errors import FitError
from lvmodels.estimation import polychoric
from lvmodels.graphs import compiled
from lvmodels.linalg import inverse

_FEWEST_IN_PAIR = 5
_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True)
class SampleMoments:
    """Thresholds, negated means, variances and covariances, ordinal items having variance 1.

    `places` locates each in the model's thresholds followed by its covariance matrix, both flat.
    The sampling error of `values` is the sum of the rows of `influence`.
    """

    values: Floats
    places: Ints
    influence: Floats
    n_margins: int  # the leading moments, which concern one item

    @classmethod
    def of(cls, items: Items, values: Floats, weights: Floats) -> SampleMoments:
        """Estimate them, leaving out items and pairs that too few people answered."""
        given = ~np.isnan(values)
        asked, share = given.any(axis=0), weights[:, None] * given
        share /= np.maximum(share.sum(axis=0), 1e-300)
        mean, sd = _means_and_sds(items, values, share)
        values = (values - mean) / sd
        first, second = pairs = _usable_pairs(values, given)
        margins, by_margin = _margins(items, values, weights, share)
        if items.any_ordinal:
            rho, by_rho = _correlations(items, values, weights, margins, by_margin, pairs)
        else:
            rho, by_rho = _product_moments(values, weights, by_margin, pairs)

        p, width = len(items.names), items.n_cuts
        cuts = np.flatnonzero(items.has_cut & asked[:, None])
        blocks = [(margins.ravel()[cuts], cuts, by_margin.reshape(len(values), -1)[:, cuts])]
        if len(numeric := np.flatnonzero(asked & ~items.ordinal)):
            by_mean, by_log_sd = by_margin[:, :, 0] * sd, by_margin[:, :, 1] * ~items.ordinal
            by_variance = 2 * sd**2 * by_log_sd
            blocks += [
                (-mean[numeric], numeric * width, -by_mean[:, numeric]),
                (sd[numeric] ** 2, p * width + numeric * (p + 1), by_variance[:, numeric]),
            ]
            by_rho += rho * (by_log_sd[:, first] + by_log_sd[:, second])
            by_rho *= sd[first] * sd[second]
        blocks.append((rho * sd[first] * sd[second], p * width + first * p + second, by_rho))
        estimates, places, influence = (np.hstack(parts) for parts in zip(*blocks, strict=True))
        return cls(estimates, places, influence, len(estimates) - len(rho))


def _means_and_sds(items: Items, values: Floats, share: Floats) -> tuple[Floats, Floats]:
    """Of the numeric items that were asked; 0 and 1 for the rest."""
    numeric = ~items.ordinal & share.any(axis=0)
    mean = np.nansum(share * values, axis=0) * numeric
    sd = np.where(numeric, np.nansum(share * (values - mean) ** 2, axis=0) ** 0.5, 1.0)
    if not sd.all():
        raise FitError(f"Item {items.names[np.argmin(sd)]!r} does not vary.")
    return mean, sd


def _usable_pairs(values: Floats, given: Mask) -> Ints:
    """Pairs in which both items vary among enough people who answered both."""
    filled, gave = np.nan_to_num(values), given.astype(float)
    together, sums = gave.T @ gave, filled.T @ gave
    varies = (filled**2).T @ gave * together - sums**2 > 1e-9 * together**2
    return np.array(np.nonzero(np.triu(varies & varies.T & (together >= _FEWEST_IN_PAIR), 1)))


def _margins(items: Items, values: Floats, weights: Floats, share: Floats) -> tuple[Floats, Floats]:
    """Thresholds, and people's influence on them, or on a standardised item's mean and SD."""
    below = values[:, :, None] <= np.arange(items.n_cuts)
    cumulative = np.einsum("ij,ijk->jk", share, below)
    real = items.has_cut & share.any(axis=0)[:, None]
    thresholds = ndtri(np.where(real, cumulative, 0.5))
    density = np.exp(-0.5 * thresholds**2) / np.sqrt(2 * np.pi)
    influence = (below - cumulative) * (real / density) * share[:, :, None]
    for j in np.flatnonzero(~items.ordinal):
        given = share[:, j] > 0
        y, w = values[given, j], weights[given]
        if items.any_ordinal:
            gradients = compiled.pearson_logp(0.0, 0.0, 1.0, 0.0, 1.0, y, 0.0)[2:4].T
            weighted = gradients * w[:, None]
            influence[given, j, :2] = weighted @ inverse(weighted.T @ gradients)
        else:
            influence[given, j, :2] = np.column_stack([y, (y**2 - 1) / 2]) * share[given, j, None]
    return thresholds, influence


def _correlations(
    items: Items, values: Floats, weights: Floats, margins: Floats, by_margin: Floats, pairs: Ints
) -> tuple[Floats, Floats]:
    rho = pairwise_moments(values)[2][pairs[0], pairs[1]]
    influence = np.empty((pairs.shape[1], len(values))).T
    both_ordinal = items.ordinal[pairs].all(axis=0)
    codes = np.where(items.ordinal, values, np.nan)
    size = max(_CELLS_AT_ONCE // max(len(values), 4 * (items.n_cuts + 2) ** 2), 256)
    for estimate, answers, kind in (
        (polychoric.polychoric, codes, both_ordinal),
        (polychoric.with_numeric, values, ~both_ordinal),
    ):
        for start in range(0, np.count_nonzero(kind), size):
            at = np.flatnonzero(kind)[start : start + size]
            rho[at], gradients, sensitivities = estimate(
                items, answers, weights, margins, pairs.take(at, axis=1), rho[at]
            )
            information = np.maximum(weights @ gradients**2, 1e-12)
            through_margins = (sensitivities @ by_margin.reshape(len(values), -1).T).T
            influence[:, at] = (gradients * weights[:, None] - through_margins) / information
    return rho, influence


def _product_moments(
    values: Floats, weights: Floats, by_margin: Floats, pairs: Ints
) -> tuple[Floats, Floats]:
    """With numeric items only, Browne's distribution-free moments assume no normality."""
    products = values[:, pairs[0]] * values[:, pairs[1]]
    share = weights[:, None] * ~np.isnan(products)
    share /= share.sum(axis=0)
    rho = np.nansum(share * products, axis=0)
    by_sds = by_margin[:, pairs[0], 1] + by_margin[:, pairs[1], 1]
    return rho, share * np.nan_to_num(products - rho) - rho * by_sds
