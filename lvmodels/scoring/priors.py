"""The distribution that scoring assumes for the trait before seeing a person's answers."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.errors import ModelError

NAMED_PRIORS = ("pooled", "fixed", "group")
#: One of those names, or (mean, sd), each a number or one number per factor.
type Prior = str | tuple[Any, Any]


class Normal(NamedTuple):
    """A distribution of the factors."""

    mean: Floats
    cov: Floats


def pooled(groups: Sequence[Normal], sizes: Floats) -> Normal:
    """The mean and covariance of the groups taken together."""
    shares = sizes / sizes.sum()
    means = np.array([group.mean for group in groups])
    centred = means - shares @ means
    within = np.tensordot(shares, np.array([group.cov for group in groups]), 1)
    return Normal(shares @ means, within + centred.T * shares @ centred)


def common_prior(prior: Prior, population: Normal, reference: Normal) -> Normal | None:
    """The prior that everyone shares, or None if each group keeps its own."""
    if isinstance(prior, str) and prior in NAMED_PRIORS:
        return {"pooled": population, "fixed": reference, "group": None}[prior]
    mean, sd = _mean_and_sd(prior, len(population.mean))
    stretch = sd / np.sqrt(population.cov.diagonal())  # the factors keep their correlations
    return Normal(mean, population.cov * stretch * stretch[:, None])


def _mean_and_sd(prior: Prior, n_factors: int) -> tuple[Floats, Floats]:
    with suppress(TypeError, ValueError):
        mean, sd = (np.full(n_factors, part, float) for part in prior)
        if not isinstance(prior, str) and np.isfinite(mean + sd).all() and (sd > 0).all():
            return mean, sd
    raise ModelError(
        "prior must be 'pooled', 'fixed', 'group' or (mean, sd) with a positive sd, each a "
        f"number or one per factor, not {prior!r}."
    )
