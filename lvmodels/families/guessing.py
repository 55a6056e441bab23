"""Birnbaum's three-parameter logistic model."""

from typing import Any

import numpy as np
from scipy.special import expit

from lvmodels import symbolic as pt
from lvmodels.arrays import Floats
from lvmodels.families.base import Family, category_moments
from lvmodels.families.graded import Graded

# Data say little about guessing. This puts it near .2, and between .03 and .64 with 95%.
_PRIOR_MEAN, _PRIOR_SD = -1.4, 1.0


class Guessing(Family):
    """P(right) = g + (1 - g) logistic(predictor - threshold), with g on the logit scale."""

    title = "three-parameter logistic"
    most_categories = 2
    extras = {"logit_guess": (_PRIOR_MEAN, _PRIOR_SD)}  # noqa: RUF012

    def logp(self, predictor: Any, answer: Any, *parameters: Any) -> Any:
        logit_guess, threshold = parameters
        right = pt.log(pt.exp(logit_guess) + pt.sigmoid(predictor - threshold))
        wrong = -pt.softplus(predictor - threshold)
        return pt.switch(answer > 0, right, wrong) - pt.softplus(logit_guess)

    def readable(self, extras: Floats) -> dict[str, float]:
        return {"guessing": expit(extras[0])}

    def most_information(self, n_categories: int) -> float:
        return 0.3

    def start(self, shares: Floats, correlations: Floats) -> tuple[Floats, Floats]:
        guess, known = expit(_PRIOR_MEAN), np.zeros_like(shares)
        known[:, 1] = np.maximum((shares[:, 1] - guess) / (1 - guess), shares[:, 1] / 3)
        known[:, 0] = 1 - known[:, 1]
        # Lucky answers weaken the correlation that known ones have.
        weakening = (1 - guess) * category_moments(known)[1] / category_moments(shares)[1]
        return Graded("logit").start(known, correlations / weakening)
