"""LM statistics under weights or clusters, calibrated by flipping whole clusters' signs.

Over those flips a statistic's mean and variance have closed forms, so nothing is simulated.
"""

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.data.responses import Responses, sum_by
from lvmodels.linalg import column_basis
from lvmodels.stability.pvalues import as_chi2


def statistic(z: Floats, responses: Responses, sides: Ints) -> tuple[float, float]:
    """LM for a difference between the sides (-1 is left out), and its chi-square value."""
    members, included = sides[:, None] == np.unique(sides[sides >= 0])[1:], sides >= 0
    shares = responses.weights @ members / (responses.weights @ included)
    contrasts = members - np.outer(included, shares)
    weights = responses.weights[:, None]
    contrasts = column_basis(contrasts * weights) / weights * np.sqrt(weights.T @ weights)
    parts = [z * contrast[:, None] for contrast in contrasts.T]
    if responses.cluster is not None:
        parts = [sum_by(part, responses.cluster) for part in parts]
    terms = np.hstack(parts)
    lengths = np.vecdot(terms, terms)
    gram = terms @ terms.T if len(terms) < terms.shape[1] else terms.T @ terms
    value, n_units = (terms.sum(axis=0) ** 2).sum(), len(terms)
    # Estimating the parameters and centring the contrast each tie up one unit's worth of terms.
    mean = lengths.sum() * n_units / max(n_units - 1, 1)
    variance = 2 * ((gram**2).sum() - lengths @ lengths) * (n_units / max(n_units - 1, 1)) ** 2
    df = terms.shape[1]
    return value * df / mean, as_chi2(value, mean, variance, 1e6 * mean, float(df))
