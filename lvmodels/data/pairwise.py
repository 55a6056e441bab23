"""Means, SDs and correlations of answers with gaps."""

import numpy as np

from lvmodels.arrays import Floats, kernel


def pairwise_moments(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Means, SDs and correlations from whatever was answered; 0 where nothing was."""
    return _pairwise_moments(np.ascontiguousarray(values.T))


@kernel
def _pairwise_moments(by_item: Floats) -> tuple[Floats, Floats, Floats]:
    p, n = by_item.shape
    mean, sd, corr = np.empty(p), np.empty(p), np.empty((p, p))
    for a in range(p):
        total = count = 0.0
        for i in range(n):
            given = not np.isnan(by_item[a, i])
            total, count = total + (by_item[a, i] if given else 0.0), count + given
        mean[a] = total / max(count, 1.0)
        for b in range(a, -1, -1):
            total = count = 0.0
            for i in range(n):
                product = (by_item[a, i] - mean[a]) * (by_item[b, i] - mean[b])
                given = not np.isnan(product)
                total, count = total + (product if given else 0.0), count + given
            if a == b:
                sd[a] = np.sqrt(total / max(count, 1.0))
            r = total / max(count * sd[a] * sd[b], 1e-300)
            corr[a, b] = corr[b, a] = min(max(r, -1.0), 1.0)
    return mean, sd, corr
