"""The mean and covariance that a model with regressions implies for its observed variables."""

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.spec.paths import PathLayout


class JointMoments:
    """One group's, of the items and then the covariates' terms.

    With `effects` = loadings (I - paths)^-1, the covariance is effects factor_cov effects.T plus
    the residuals', and `effects` move by (d loadings + effects @ d paths) (I - paths)^-1.
    """

    def __init__(self, layout: PathLayout, theta: Floats, group: int) -> None:
        self.layout, self.group, m = layout, group, layout.matrices(theta, group)
        p, reach = len(m.intercepts), m.reach()
        self._effects = np.concatenate([m.loadings @ reach, reach[layout.n_latent :]])
        shared = self._effects @ m.factor_cov
        self._factor_means, self._with_factors = reach @ m.factor_means, shared @ reach.T
        self.mean, self.cov = self._effects @ m.factor_means, shared @ self._effects.T
        self.mean[:p] += m.intercepts
        self.cov[:p, :p] += m.residual_cov

    def gradient(self, by_mean: Floats, by_cov: Floats) -> Floats:
        """The chain rule, from a gradient in the moments to the group's free parameters."""
        placement, effects = self.layout.placements[self.group], self._effects
        entries = np.zeros(len(placement.fixed))
        by = self.layout.unflatten(entries)
        p = len(by.intercepts)
        by_loading = 2 * by_cov @ self._with_factors + by_mean[:, None] * self._factor_means
        by.loadings[:], by.paths[:] = by_loading[:p], effects.T @ by_loading
        by.factor_cov[:], by.factor_means[:] = effects.T @ by_cov @ effects, by_mean @ effects
        by.residual_cov[:], by.intercepts[:] = by_cov[:p, :p], by_mean[:p]
        pulls = placement.weights * entries[placement.slots]
        return np.bincount(placement.sources, pulls)[placement.columns]

    def moves(self) -> tuple[Floats, Floats]:
        """How the mean and the covariance move with each of those parameters (the first axis)."""
        d, effects = self.layout.directions[self.group], self._effects
        p, d_loadings = d.intercepts.shape[1], effects @ d.paths
        d_loadings[:, :p] += d.loadings
        d_mean = d_loadings @ self._factor_means + d.factor_means @ effects.T
        d_mean[:, :p] += d.intercepts
        half = d_loadings @ self._with_factors.T + effects @ d.factor_cov @ (effects.T / 2)
        d_cov = half + half.mT
        d_cov[:, :p, :p] += d.residual_cov
        return d_mean, np.ascontiguousarray(d_cov)
