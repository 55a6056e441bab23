"""A model with regressions, as a plain factor model that each person's covariates move.

Like `effects`, this runs on PyTensor and NumPy alike, along any leading axis of groups.
"""

from typing import Any

import numpy as np

from lvmodels.bayes.effects import Effects, of_group
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.paths import PathLayout


def plain(layout: Layout, m: Matrices, xp: Any = np) -> Matrices:
    """The matrices where every covariate is 0, with paths that reach their ends in one step."""
    if not isinstance(layout, PathLayout):
        return m
    k = layout.n_latent
    return m._replace(
        loadings=m.loadings[..., :k],
        paths=xp.linalg.inv(np.eye(k) - m.paths[..., :k, :k]) - np.eye(k),
        factor_cov=m.factor_cov[..., :k, :k],
        factor_means=m.factor_means[..., :k],
    )


def plain_pattern(layout: Layout) -> Matrices:
    """Nonzero wherever the `plain` loadings and residuals can be."""
    return layout.conditional_pattern if isinstance(layout, PathLayout) else layout.pattern


def covariate_effects(layout: PathLayout, stacked: Matrices, terms: Any, group: Any) -> Effects:
    """What people x terms add to the factors' means, and directly to any items."""
    k = layout.n_latent

    def moved(slopes: Any) -> Any:
        return (of_group(slopes[..., k:], group) * terms[:, None]).sum(axis=-1)

    shift = moved(stacked.loadings) if layout.has_direct_effect.any() else None
    return Effects(person_trait_mean=moved(stacked.paths[:, :k]), person_item_shift=shift)
