"""Samejima's graded response model, which for binary items is the two-parameter model."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtri

from lvmodels import limits
from lvmodels import symbolic as pt
from lvmodels.arrays import Floats, Ints
from lvmodels.families.base import ABOVE, BELOW, LINK_SD, Family, category_moments

# Below this, probabilities would underflow in second derivatives; log p goes on as a line.
_TAIL = -24.0
_MOST_COMMUNALITY = 0.9


class Graded(Family):
    """P(answer above category k) = link(predictor - threshold k)."""

    is_cumulative = is_log_concave = True

    def __init__(self, link: str, most_categories: int = limits.CATEGORIES) -> None:
        self.link, self.most_categories = link, most_categories
        self.title = "two-parameter logistic" if most_categories == 2 else f"graded {link}"

    def logp(self, predictor: Any, answer: Any, *parameters: Any) -> Any:
        lower, upper = parameters
        return interval_logp(self.link, predictor - lower, predictor - upper)

    def reads(self, n_categories: int) -> Ints:
        bounds = [BELOW, *range(n_categories - 1), ABOVE]
        return np.column_stack([bounds[:-1], bounds[1:]])

    @property
    def if_binary(self) -> str:
        return f"two-parameter {self.link}"

    def most_information(self, n_categories: int) -> float:
        return 1.0 if self.link == "probit" else 0.3 if n_categories == 2 else 0.5

    def start(self, shares: Floats, correlations: Floats) -> tuple[Floats, Floats]:
        quantiles = ndtri(shares.cumsum(axis=1)[:, :-1].clip(max=1 - 1e-15))
        # Category numbers correlate less than the latent responses behind them.
        density = np.exp(-0.5 * quantiles**2).sum(axis=1) / math.sqrt(2 * math.pi)
        loading = correlations * category_moments(shares)[1] / density
        loading = np.minimum(loading, math.sqrt(_MOST_COMMUNALITY))
        spread = LINK_SD[self.link] / np.sqrt(1 - loading**2)
        return loading * spread, quantiles * spread[:, None]


def normal_cdf(z: Any) -> Any:
    """Phi, accurate in the lower tail."""
    return 0.5 * pt.erfc(-z * math.sqrt(0.5))


def interval_logp(link: str, past_lower: Any, past_upper: Any) -> Any:
    """log(F(past_lower) - F(past_upper)), for a predictor that far past two thresholds."""
    cdf, tail_slope = (normal_cdf, -_TAIL) if link == "probit" else (pt.sigmoid, 1.0)
    floor = -30.0 if link == "probit" else _TAIL - 40
    # By symmetry, work in the lower tail, where F keeps its digits.
    mirrored = past_lower + past_upper > 0
    high = pt.switch(mirrored, -past_upper, past_lower)
    low = pt.switch(mirrored, -past_lower, past_upper)
    excess = pt.switch(high < _TAIL, high - _TAIL, 0.0)
    # Further out, F is negligible beside F(high), and underflowing is slow.
    low = pt.switch(low - excess < floor, floor, low - excess)
    return pt.log(cdf(high - excess) - cdf(low)) + tail_slope * excess
