"""LM statistics under weights or clusters, calibrated by flipping whole clusters' signs.

Over those flips a statistic's mean and variance have closed forms, so nothing is simulated.
"""

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.data.responses import Responses, sum_by
from lvmodels.estimation.base import column_basis
from lvmodels.stability.pvalues import as_chi2

MOST_CUTS = 15


def cut_statistics(
    z: Floats, responses: Responses, ranks: Ints, cuts: Ints
) -> tuple[Floats, Floats, Floats]:
    """For cuts after these ranks: LM, its value on the chi-square scale, and the cut's time."""
    observed = ranks >= 0
    weights = responses.weights * observed
    found = []
    for cut in cuts:
        left = observed & (ranks <= cut)
        contrast = (left - weights @ left / weights.sum()) * observed
        share = weights**2 @ left / (weights @ weights)
        found.append((*_statistic(z, responses, contrast[:, None]), np.log(share / (1 - share))))
    return tuple(np.array(found).T.copy())  # type: ignore[return-value]


def level_statistic(z: Floats, responses: Responses, ranks: Ints) -> tuple[float, float]:
    """For a nominal covariate: LM, and its value on the chi-square scale."""
    members = (ranks[:, None] == np.unique(ranks)[1:]) * 1.0
    return _statistic(z, responses, members - responses.weights @ members / len(ranks))


def _statistic(z: Floats, responses: Responses, contrasts: Floats) -> tuple[float, float]:
    weights = responses.weights[:, None]
    contrasts = column_basis(contrasts * weights) / weights * np.sqrt(weights.T @ weights)
    parts = [z * contrast[:, None] for contrast in contrasts.T]
    if responses.cluster is not None:
        parts = [sum_by(part, responses.cluster) for part in parts]
    terms = np.hstack(parts)
    lengths = np.vecdot(terms, terms)
    gram = terms @ terms.T if len(terms) < terms.shape[1] else terms.T @ terms
    statistic, n_units = (terms.sum(axis=0) ** 2).sum(), len(terms)
    # Estimating the parameters and centring the contrast each tie up one unit's worth of terms.
    mean = lengths.sum() * n_units / max(n_units - 1, 1)
    variance = 2 * ((gram**2).sum() - lengths @ lengths) * (n_units / max(n_units - 1, 1)) ** 2
    df = terms.shape[1]
    return statistic * df / mean, as_chi2(statistic, mean, variance, 1e6 * mean, float(df))
