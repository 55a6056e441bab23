"""Log-probabilities of single answers and pairs of answers, as elementwise PyTensor graphs.

An answer's graph takes the linear predictor less the answer's lower cut, and less its upper cut.
"""

import math
from typing import Any

import pytensor.tensor as pt

# Below this, probabilities would underflow in second derivatives; log p goes on as a line.
_TAIL = -24.0
_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


def normal_cdf(z: Any) -> Any:
    """Phi, accurate in the lower tail."""
    return 0.5 * pt.erfc(-z * math.sqrt(0.5))


def category_logp(link: str, past_lower: Any, past_upper: Any) -> Any:
    """log(F(past_lower) - F(past_upper)): the graded response model, and the 2PL within it."""
    cdf, tail_slope = (normal_cdf, -_TAIL) if link == "probit" else (pt.sigmoid, 1.0)
    # By symmetry, work in the lower tail, where F keeps its digits.
    mirrored = past_lower + past_upper > 0
    high = pt.switch(mirrored, -past_upper, past_lower)
    low = pt.switch(mirrored, -past_lower, past_upper)
    excess = pt.switch(high < _TAIL, high - _TAIL, 0.0)
    return pt.log(cdf(high - excess) - cdf(low - excess)) + tail_slope * excess


def numeric_coefficient(past_zero: Any, past_one: Any, power: Any) -> Any:
    """The coefficient of y^power in a numeric answer's normal log density."""
    unit = past_zero - past_one
    constant = pt.log(unit) - 0.5 * past_zero**2 - _LOG_ROOT_2PI
    return pt.switch(power < 1, constant, pt.switch(power < 2, unit * past_zero, -0.5 * unit**2))


def bivariate_cdf(h: Any, k: Any, rho: Any) -> Any:
    """The standard bivariate normal distribution function, by Owen's T. Needs h, k != 0."""
    spread = pt.sqrt(1 - rho**2)
    corners = pt.owens_t(h, (k / h - rho) / spread) + pt.owens_t(k, (h / k - rho) / spread)
    return 0.5 * (normal_cdf(h) + normal_cdf(k)) - corners - 0.5 * (h * k < 0)


def polyserial_logp(rho: Any, mean: Any, sd: Any, lower: Any, upper: Any, y: Any) -> Any:
    """The joint log density of a numeric answer and an ordinal one, up to a constant."""
    z, spread = (y - mean) / sd, pt.sqrt(1 - rho**2)
    category = category_logp("probit", (rho * z - lower) / spread, (rho * z - upper) / spread)
    return category - 0.5 * z**2 - pt.log(sd)


def pearson_logp(rho: Any, mean1: Any, sd1: Any, mean2: Any, sd2: Any, y1: Any, y2: Any) -> Any:
    """The joint log density of two numeric answers, up to a constant."""
    z1, z2, rest = (y1 - mean1) / sd1, (y2 - mean2) / sd2, 1 - rho**2
    return -0.5 * (z1**2 + (z2 - rho * z1) ** 2 / rest + pt.log(rest)) - pt.log(sd1 * sd2)
