"""What expectation propagation's error does to estimates, and how to take it out of them.

The error matters where posteriors are skewed and correlated, as when most people deny every symptom
on several related scales. Estimates are then biased by about 3 x error x sqrt(n) standard errors.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.errors import FitError
from lvmodels.likelihood.choice import MOST_ON_GRID
from lvmodels.likelihood.integrator import Integral
from lvmodels.likelihood.mixture import Design
from lvmodels.likelihood.propagation import SiteIntegral
from lvmodels.likelihood.shared import SharedLikelihood

_NOTICEABLE = 0.04  # error x sqrt(n), at which the bias is about a tenth of a standard error
_MOST_ERROR = 0.06  # beyond this, the correction's own error and the standard errors' matter


class Correction(NamedTuple):
    """People x parameters: the errors' gradients at `theta`, to be added as straight lines."""

    theta: Floats
    gradients: Floats


def errors(likelihood: SharedLikelihood) -> Floats:
    """About what each person's log-likelihood lacks of the exact integral."""

    def of_block(_: slice, __: Design, integral: Integral) -> Floats:
        assert isinstance(integral, SiteIntegral)
        return integral.error(likelihood.grid)

    return np.concatenate(list(likelihood.over_blocks(of_block)))


def is_noticeable(mean_error: float, n_people: int) -> bool:
    """Whether errors of this mean size would show in the estimates."""
    return mean_error * n_people**0.5 > _NOTICEABLE


def require_correctable(mean_error: float) -> None:
    """Refuse a model whose errors are too large to correct."""
    if not mean_error <= _MOST_ERROR:
        raise FitError(
            "Marginal ML cannot integrate this model's factors accurately enough: it errs by "
            f"{mean_error:.2g} a person, as when steep items with one-sided answers load on "
            "closely related factors. Use estimator='wlsmv' with graded probit items, or fit up "
            f"to {MOST_ON_GRID} factors with independent residuals at a time."
        )


def correction(
    here: SharedLikelihood, theta: Floats, nearby: Callable[[int], tuple[SharedLikelihood, float]]
) -> Correction:
    """Difference the errors. `nearby` steps along a parameter, and says how far."""
    base, gradients = errors(here), np.empty((len(here.loglik), len(theta)))
    for at in range(len(theta)):
        moved, step = nearby(at)
        gradients[:, at] = (errors(moved) - base) / step
    return Correction(theta, gradients)
