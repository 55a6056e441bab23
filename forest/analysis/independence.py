"""The dHSIC test (Pfister and others, 2018) of a score against one covariate.

With two variables it is HSIC: the squared cross-covariance of their kernel features. A variable of
one dimension needs only a few features, so the test is linear in the number of people.
"""

import numpy as np
from scipy.special import chdtrc

from lvmodels.arrays import Floats

_LANDMARKS = 30
_MOST_FOR_BANDWIDTH = 500


def features(values: Floats, is_nominal: bool) -> Floats:
    """People x features, centred, whose inner products are the centred kernel matrix.

    The kernel is equality for nominal values, and else Gaussian with the median heuristic.
    """
    landmarks = np.unique(values)
    if is_nominal or len(landmarks) < 2:
        found = 1.0 * (values[:, None] == landmarks)
        return found - found.mean(axis=0)
    if len(landmarks) > _LANDMARKS:
        spread = np.linspace(landmarks[0], landmarks[-1], _LANDMARKS // 2)
        landmarks = np.concatenate(
            [np.quantile(values, np.linspace(0, 1, _LANDMARKS // 2)), spread]
        )
    some = np.sort(values)[:: 1 + len(values) // _MOST_FOR_BANDWIDTH]
    pairs = (some[:, None] - some)[np.tril_indices(len(some), -1)] ** 2
    width = np.median(pairs) or 2 * values.var()  # the median is 0 under heavy ties
    eigenvalues, vectors = np.linalg.eigh(np.exp(-((landmarks[:, None] - landmarks) ** 2) / width))
    keep = eigenvalues > 1e-9
    found = np.exp(-((values[:, None] - landmarks) ** 2) / width) @ (
        vectors[:, keep] / np.sqrt(eigenvalues[keep])
    )
    return found - found.mean(axis=0)


def dhsic(first: Floats, second: Floats) -> tuple[float, float]:
    """The statistic and p-value for two variables' features; NaN if either is constant.

    Under independence, n times it is a weighted sum of chi-squares; three cumulants are matched.
    """
    n = len(first)
    spectra = [np.linalg.eigvalsh(part.T @ part / n).clip(0) for part in (first, second)]
    mean, square, cube = ((spectra[0] ** k).sum() * (spectra[1] ** k).sum() for k in (1, 2, 3))
    if not square > 1e-20:
        return np.nan, np.nan
    statistic, df = ((first.T @ second / n) ** 2).sum(), square**3 / cube**2
    deviation = ((n - 1) * statistic - mean) / np.sqrt(square)
    return float(statistic), float(chdtrc(df, max(df + deviation * np.sqrt(df), 0.0)))
