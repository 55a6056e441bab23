"""Muraki's generalized partial credit model."""

from typing import Any

import numpy as np

from lvmodels import symbolic as pt
from lvmodels.arrays import Floats
from lvmodels.families.base import Family, category_moments


class PartialCredit(Family):
    """The log odds of category k against k - 1 are predictor - threshold k, in any order."""

    title = "generalized partial credit"
    is_log_concave = True

    def logp(self, predictor: Any, answer: Any, *parameters: Any) -> Any:
        # The sum of all categories' odds is 1 + odds 1 (1 + odds 2 (1 + ...)), from the inside.
        log_odds = log_total = 0.0
        for k, threshold in reversed(list(enumerate(parameters))):
            log_odds += pt.switch(k < answer, predictor - threshold, 0.0)
            log_total = pt.softplus(predictor - threshold + log_total)
        return log_odds - log_total

    @property
    def if_binary(self) -> str:
        return "two-parameter logit"

    def most_information(self, n_categories: int) -> float:
        return (n_categories**2 - 1) / 8  # the variance of answers that lean to both ends

    def start(self, shares: Floats, correlations: Floats) -> tuple[Floats, Floats]:
        # The model holds exactly if the trait is normal, with one variance, in each category.
        mean, sd = category_moments(shares)
        slopes = correlations / (1 - correlations**2) / sd
        between = np.arange(0.5, shares.shape[1] - 1) - mean[:, None]
        log_odds = np.diff(np.log(shares + 1e-12))
        return slopes, (slopes * correlations / sd)[:, None] * between - log_odds
