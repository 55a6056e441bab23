"""A moderated model's estimates, and what they make of any rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats, Ints
from lvmodels.graphs.structure import factor_moments
from lvmodels.moderation.basis import Basis
from lvmodels.moderation.directions import Directions
from lvmodels.moderation.offsets import Offsets
from lvmodels.moderation.population import Evaluation, Population
from lvmodels.scoring.calibration import Calibration, score_frame
from lvmodels.scoring.priors import Normal, Prior
from lvmodels.spec.matrices import Matrices


@dataclass(frozen=True)
class ModeratedCalibration:
    """Results are on the scale of the `single` model, which has the same items for everyone.

    Under `theta`, the whole sample's factors have the mean `origin` and the SD `unit`. `draws` are
    some of the coefficients', and `mimicry` is that of `bias.Sensitivity`.
    """

    single: Calibration
    population: Population
    basis: Basis
    directions: Directions
    theta: Floats
    coefficients: Floats  # columns x directions
    draws: Floats
    mimicry: Floats
    origin: Floats
    unit: Floats

    @cached_property
    def groups(self) -> list[Matrices]:
        """Each group's matrices, at the covariates' means."""
        return self.population.layout.all_matrices(self.theta)

    @cached_property
    def stretch(self) -> Floats:
        """What turns the factors' units into the single model's."""
        return np.sqrt(self.single.population.cov.diagonal()) / self.unit

    def offsets(self, data: pd.DataFrame) -> Floats:
        """People x offsets."""
        self.basis.warn_of_new_levels(data)
        by_column = self.coefficients @ self.directions.matrix
        return self.basis.combined(self.basis.columns(data), by_column)

    def loglik(self, data: pd.DataFrame) -> pd.Series:
        """Each row's log-likelihood given its covariates; 0 without an answer."""
        values, group = self.single.encode(data, own_priors=True)
        loglik = self.evaluate(values, group, self.offsets(data), "group").loglik
        return pd.Series(loglik * ~np.isnan(values).all(axis=1), data.index, name="loglik")

    def scores(self, data: pd.DataFrame, prior: Prior) -> pd.DataFrame:
        """Posterior means, with errors that include the uncertainty of the correction for bias."""
        values, group = self.single.encode(data, own_priors=True)
        people = self.evaluate(values, group, self.offsets(data), prior)
        variances, k = people.variances, self.mimicry.shape[1]
        # An item that moves like the trait misleads a score as far as that follows the answers.
        doubts = np.hstack((self.draws - self.coefficients) @ self.mimicry)
        doubts = self.basis.combined(self.basis.columns(data), doubts).reshape(len(data), -1, k)
        following = (1 - variances / people.prior_variances)[:, :k]
        variances[:, :k] += (doubts**2).mean(axis=1) * following**2 * people.prior_variances[:, :k]
        scores = self.single.population.mean + (people.means - self.origin) * self.stretch
        errors = np.sqrt(variances) * self.stretch
        blank = np.isnan(values).all(axis=1)
        scores[blank] = errors[blank] = np.nan
        return score_frame(self.single.factors, scores, errors, data.index)

    def evaluate(self, values: Floats, group: Ints, offsets: Floats, prior: Prior) -> Evaluation:
        """People with these offsets, under their own prior ("group") or a common one."""
        groups, shared = self.groups, self.single.shared_prior(prior)
        if shared is None:
            return self.population.evaluate(groups, values, group, offsets)
        mean = self.origin + (shared.mean - self.single.population.mean) / self.stretch
        common = Normal(mean, shared.cov / self.stretch / self.stretch[:, None])
        # The items keep their group's mean to turn about, and an offset carries it to the prior's.
        means = np.array([factor_moments(m)[0] for m in groups])
        groups = [
            m._replace(paths=0 * m.paths, factor_means=centre, factor_cov=common.cov)
            for m, centre in zip(groups, means, strict=True)
        ]
        offsets = offsets.copy()
        parts = Offsets.of(offsets, self.population.layout.items)
        shifts = (common.mean - means) / np.sqrt(common.cov.diagonal())
        parts.mean[:], parts.log_sd[:] = shifts[group, : parts.mean.shape[1]], 0.0
        return self.population.evaluate(groups, values, group, offsets)
