"""A group's parameters as the matrices of the factor model."""

from typing import Any, NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Mask


class Matrices(NamedTuple):
    """For p items and m factors. Entries are NumPy arrays or PyTensor variables alike.

    Latent responses are y* = intercepts + loadings @ eta + residual, and factors are
    eta = factor_means + paths @ eta + disturbance. An ordinal answer is above category k when
    y* > thresholds[k]. A numeric item is y* itself; its "thresholds" are the constants 0 and 1,
    which carry its origin and unit through any standardisation.
    """

    loadings: Any  # p x m
    paths: Any  # m x m: loadings on second-order factors; regressions too, until `solved`
    factor_cov: Any  # m x m, of the disturbances
    factor_means: Any  # m
    residual_cov: Any  # p x p
    residual_var: Any  # p: the diagonal again, for graphs that need no more
    intercepts: Any  # p
    thresholds: Any  # p x (most categories - 1), padded
    extras: Any  # p x most extras: a family's further parameters, such as guessing

    def rescaled(self, shift: Floats, scale: Floats, ordinal: Mask) -> Matrices:
        """The same model for the factors (eta - shift) / scale."""
        m = self._shifted(shift, ordinal) if np.count_nonzero(shift) else self
        by_row = scale[:, None]
        return m._replace(
            loadings=m.loadings * scale,
            paths=m.paths * scale / by_row,
            factor_cov=m.factor_cov / scale / by_row,
            factor_means=m.factor_means / scale,
        )

    def reach(self) -> Floats:
        """Factors x factors: how far each moves with each disturbance, along all paths."""
        identity = np.eye(len(self.paths))
        return np.linalg.inv(identity - self.paths) if np.count_nonzero(self.paths) else identity

    def solved(self) -> Matrices:
        """The same model without paths, for graphs that take them to be one step deep."""
        reach = self.reach()
        return self._replace(
            paths=np.zeros_like(reach),
            factor_cov=reach @ self.factor_cov @ reach.T,
            factor_means=reach @ self.factor_means,
        )

    def total_effects(self) -> Floats:
        """Items and then factors x factors: how far each moves with each disturbance."""
        on_factors = self.reach()
        return np.vstack([self.loadings @ on_factors, on_factors])

    def total_variances(self, link_sd: Floats) -> Floats:
        """The variances of the items' latent responses, and then of the factors."""
        effects = self.total_effects()
        variances = np.vecdot(effects @ self.factor_cov, effects)
        variances[: len(link_sd)] += self.residual_var * link_sd**2
        return variances

    def flat(self) -> Floats:
        """All entries in one vector."""
        return np.concatenate(self, axis=None)

    def _shifted(self, shift: Floats, ordinal: Mask) -> Matrices:
        moved = self.loadings @ shift
        return self._replace(
            factor_means=self.factor_means + self.paths @ shift - shift,
            intercepts=self.intercepts + moved * ~ordinal,
            thresholds=self.thresholds - (moved * ordinal)[:, None],
        )
