"""Residual covariances rewritten as extra factors, given which the items are independent."""

from typing import Any

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.data.items import Items
from lvmodels.likelihood.choice import covarying_items
from lvmodels.linalg import correlations
from lvmodels.scoring.priors import Normal
from lvmodels.spec.matrices import Matrices

_LEAST_EIGENVALUE = 0.005


def as_factors(m: Matrices, covarying: Ints, shape: tuple[int, int], xp: Any = np) -> Matrices:
    """The same model with a last factor for each covarying item; `xp` is NumPy or PyTensor.

    `shape` is that of the loadings.
    """
    if not len(covarying):
        return m
    (n_items, n_factors), k = shape, len(covarying)
    pick = np.eye(n_items)[:, covarying]
    old, new = np.vsplit(np.eye(n_factors + k), [n_factors])
    block, variances = pick.T @ m.residual_cov @ pick, m.residual_var[covarying]
    # Each item keeps a share of its variance that is below the correlations' least eigenvalue.
    # trace(inverse^4)^(-1/4) is just below it, and is smooth for the sampler.
    inverse = xp.linalg.inv(block) * variances
    square = inverse @ inverse
    kept = 0.9 * (square * square.T).sum() ** -0.25 * variances
    residual_var = m.residual_var + pick @ (kept - variances)
    return m._replace(
        loadings=m.loadings @ old + pick @ new,
        paths=old.T @ m.paths @ old,
        factor_cov=old.T @ m.factor_cov @ old + new.T @ (block - np.eye(k) * kept) @ new,
        factor_means=m.factor_means @ old,
        residual_cov=np.eye(n_items) * residual_var,
        residual_var=residual_var,
    )


def locally_independent(items: Items, m: Matrices, prior: Normal) -> tuple[Matrices, Normal]:
    """The same model with independent residuals, if an ordinal item's covaries with another."""
    covarying = covarying_items(m)
    if not items.ordinal[covarying].any():
        return m, prior
    flat = m._replace(
        paths=0 * prior.cov,
        factor_means=prior.mean,
        factor_cov=prior.cov,
        residual_cov=made_possible(m.residual_cov),
    )
    wide = as_factors(flat, covarying, m.loadings.shape)
    return wide, Normal(wide.factor_means, wide.factor_cov)


def made_possible(cov: Floats) -> Floats:
    """Shrink an inadmissible fit's covariances until they could occur, so that it still scores."""
    least = np.linalg.eigvalsh(correlations(cov))[0]
    if least > 0 or not cov.diagonal().all():
        return cov
    variances = np.diag(cov.diagonal())
    return variances + (cov - variances) * (1 - _LEAST_EIGENVALUE) / (1 - least)
