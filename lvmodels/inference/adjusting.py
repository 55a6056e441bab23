"""P-values that allow for the number of tests."""

import numpy as np
import scipy

from lvmodels.arrays import Floats


def adjusted(pvalues: Floats, adjust: str) -> Floats:
    """By "holm", "bonferroni", "fdr" or "none". A NaN is no test, and stays one."""
    tested = ~np.isnan(pvalues)
    corrected = np.full(len(pvalues), np.nan)
    corrected[tested] = _adjusted(pvalues[tested], adjust)
    return corrected


def _adjusted(pvalues: Floats, adjust: str) -> Floats:
    if adjust == "none" or not len(pvalues):
        return pvalues
    if adjust == "fdr":
        return scipy.stats.false_discovery_control(pvalues)
    if adjust == "bonferroni":
        return np.minimum(pvalues * len(pvalues), 1.0)
    order = np.argsort(pvalues)
    steps = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(steps, 1.0)[np.argsort(order)]
