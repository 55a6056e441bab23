"""Muraki's generalized partial credit model."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from lvmodels.arrays import Floats
from lvmodels.families.base import Family, category_moments


class PartialCredit(Family):
    """The log odds of category k against k - 1 are predictor - threshold k, in any order."""

    title = "generalized partial credit"
    is_log_concave = True

    def logp(self, predictor: Any, answer: Any, *parameters: Any) -> Any:
        steps, below = predictor - parameters[0], pt.arange(parameters[0].shape[0])
        # Of each further category against the first. `cumsum` would compile for many seconds.
        log_odds = steps @ (below[:, None] <= below).astype(steps.dtype)
        peak = (steps * (steps > 0)).sum()  # the largest of them, if the thresholds are in order
        log_total = peak + pt.log(pt.exp(-peak) + pt.exp(log_odds - peak).sum())
        return (steps * (below < answer)).sum() - log_total

    def most_information(self, n_categories: int) -> float:
        return (n_categories**2 - 1) / 8  # the variance of answers that lean to both ends

    def start(self, shares: Floats, correlations: Floats) -> tuple[Floats, Floats]:
        # The model holds exactly if the trait is normal, with one variance, in each category.
        mean, sd = category_moments(shares)
        slopes = correlations / (1 - correlations**2) / sd
        between = np.arange(0.5, shares.shape[1] - 1) - mean[:, None]
        log_odds = np.diff(np.log(shares + 1e-12))
        return slopes, (slopes * correlations / sd)[:, None] * between - log_odds
