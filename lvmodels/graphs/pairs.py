"""Log-probabilities of pairs of answers, for polychoric, polyserial and Pearson correlations."""

from typing import Any

from lvmodels import symbolic as pt
from lvmodels.families.graded import interval_logp, normal_cdf


def bivariate_cdf(h: Any, k: Any, rho: Any) -> Any:
    """The standard bivariate normal distribution function, by Owen's T. Needs h, k != 0."""
    spread = pt.sqrt(1 - rho**2)
    corners = pt.owens_t(h, (k / h - rho) / spread) + pt.owens_t(k, (h / k - rho) / spread)
    return 0.5 * (normal_cdf(h) + normal_cdf(k)) - corners - 0.5 * (h * k < 0)


def polyserial_logp(rho: Any, mean: Any, sd: Any, lower: Any, upper: Any, y: Any) -> Any:
    """The joint log density of a numeric answer and an ordinal one, up to a constant."""
    z, spread = (y - mean) / sd, pt.sqrt(1 - rho**2)
    category = interval_logp("probit", (rho * z - lower) / spread, (rho * z - upper) / spread)
    return category - 0.5 * z**2 - pt.log(sd)


def pearson_logp(rho: Any, mean1: Any, sd1: Any, mean2: Any, sd2: Any, y1: Any, y2: Any) -> Any:
    """The joint log density of two numeric answers, up to a constant."""
    z1, z2, rest = (y1 - mean1) / sd1, (y2 - mean2) / sd2, 1 - rho**2
    return -0.5 * (z1**2 + (z2 - rho * z1) ** 2 / rest + pt.log(rest)) - pt.log(sd1 * sd2)
