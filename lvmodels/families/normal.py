"""Numeric items, as they enter a likelihood beside ordinal ones."""

import math
from typing import Any

import numpy as np

from lvmodels import symbolic as pt
from lvmodels.arrays import Floats, Ints
from lvmodels.families.base import Family

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


class Normal(Family):
    """A normal answer y. Its three table rows are the coefficients of 1, y and y^2 in log p.

    Its "thresholds" are the places of y = 0 and y = 1, and so carry its origin and unit.
    """

    title = "normal"
    link = "probit"
    is_ordinal = False
    is_cumulative = is_log_concave = True

    def logp(self, predictor: Any, answer: Any, *parameters: Any) -> Any:
        zero, one = parameters
        unit, past_zero = one - zero, predictor - zero
        constant = pt.log(unit) - 0.5 * past_zero**2 - _LOG_ROOT_2PI
        return pt.switch(
            answer < 1, constant, pt.switch(answer < 2, unit * past_zero, -(unit**2) / 2)
        )

    def reads(self, n_categories: int) -> Ints:
        return np.tile([0, 1], (3, 1))

    def most_information(self, n_categories: int) -> float:
        return 1.0

    def start(self, shares: Floats, correlations: Floats) -> tuple[Floats, Floats]:
        """The slopes are in units of the answers' SD."""
        return correlations, np.arange(shares.shape[1] - 1.0)
