"""Estimates for factors and latent responses of unit variance, with their derivatives."""

from collections.abc import Sequence

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.parameter import Parameter


def standardised(
    layout: Layout, rows: Sequence[Parameter], m: Matrices, estimates: Floats, by_free: Floats
) -> tuple[Floats, Floats]:
    """One group's rows standardised, and their slopes, given those of the `estimates`.

    Each is its estimate times powers of two variances. A covariance becomes the correlation of
    the residuals or disturbances, as in lavaan's `std.all`.
    """
    p, n = len(layout.items.names), len(layout.items.names) + len(layout.factors)
    place = {name: i for i, name in enumerate((*layout.items.names, *layout.factors))}
    # A regression is standardised as a loading on its predictor.
    rows = [Parameter(r.rhs, "=~", r.lhs, r.group) if r.op == "~" else r for r in rows]
    left = np.array([place[row.lhs] for row in rows])
    right = np.array([place[row.rhs if row.op in ("=~", "~~") else row.lhs] for row in rows])
    ops = np.array([row.op for row in rows])
    is_loading, is_location = ops == "=~", (ops == "~1") | [row.is_threshold for row in rows]
    is_variance, is_covariance = (ops == "~~") & (left == right), (ops == "~~") & (left != right)
    link = np.append(layout.items.link_sd**2, np.ones(n - p))

    # The items' and factors' total variances, followed by their residual ones.
    residual = np.append(m.residual_var, m.factor_cov.diagonal())
    variances = np.append(m.total_variances(layout.items.link_sd), residual)
    moves = np.zeros((2 * n, len(rows)))
    reach = np.hstack([np.eye(n, p), m.total_effects()])  # each variable by each residual
    with_factors = reach[:, p:] @ m.factor_cov @ reach[p:, p:].T
    for kind, factor in ((is_variance, link[left]), (is_covariance, 2.0)):
        moves[:n, kind] = reach[:, left[kind]] * reach[:, right[kind]] * (kind * factor)[kind]
    moves[:n, is_loading] = 2 * reach[:, right[is_loading]] * with_factors[:, left[is_loading] - p]
    moves[n + left[is_variance], is_variance] = 1.0

    first, second = left + n * is_covariance, right + n * is_covariance
    first_power = np.select([is_loading, is_variance, is_covariance], [0.5, -1.0, -0.5])
    second_power = -0.5 * (is_loading | is_location | is_covariance)
    variances[n:] = np.where(residual == 0, np.inf, residual)  # nothing correlates with a constant
    sizes = np.append(variances[:n], np.abs(variances[n:]))
    multiplier = sizes[first] ** first_power * sizes[second] ** second_power
    multiplier[is_variance] *= link[left[is_variance]]
    moving = by_free.any(axis=1)  # the covariates' own moments are many, and fixed
    values = estimates * multiplier
    log_moves = moves[:, moving] @ by_free[moving] / variances[:, None]
    slopes = (values * first_power)[:, None] * log_moves[first]
    slopes += (values * second_power)[:, None] * log_moves[second]
    return values, slopes + multiplier[:, None] * by_free
