"""A moderated model's estimates, and what they make of any rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats, Ints
from lvmodels.graphs.structure import factor_moments
from lvmodels.moderation.basis import Basis, Term
from lvmodels.moderation.directions import Directions
from lvmodels.moderation.offsets import Offsets
from lvmodels.moderation.population import Evaluation, Population
from lvmodels.scoring.calibration import Calibration, score_frame
from lvmodels.scoring.priors import Prior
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
    def centres(self) -> Floats:
        """Groups x factors: their means there."""
        return np.array([factor_moments(m)[0] for m in self.groups])

    @cached_property
    def covs(self) -> Floats:
        """Groups x factors x factors: their covariances there."""
        return np.array([factor_moments(m)[1] for m in self.groups])

    @cached_property
    def scales(self) -> Floats:
        """By direction: what states a factor's mean in the whole sample's SDs."""
        k, scales = self.mimicry.shape[1], np.ones(len(self.directions.each))
        sds = np.average(np.sqrt(self.covs.diagonal(axis1=1, axis2=2)), 0, self.single.sizes)
        scales[:k] = (sds / self.unit)[:k]
        return scales

    @cached_property
    def stretch(self) -> Floats:
        """What turns the factors' units into the single model's."""
        return np.sqrt(self.single.population.cov.diagonal()) / self.unit

    def offsets(self, data: pd.DataFrame) -> Floats:
        """People x offsets."""
        self.basis.warn_of_new_levels(data)
        by_column = self.coefficients @ self.directions.matrix
        return self.basis.combined(self.basis.columns(data), by_column)

    def drawn_offsets(
        self, data: pd.DataFrame, n: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """People x offsets, under each of `n` draws of the coefficients."""
        self.basis.warn_of_new_levels(data)
        columns = self.basis.columns(data)
        for draw in np.resize(rng.permutation(len(self.draws)), n):
            yield self.basis.combined(columns, self.draws[draw] @ self.directions.matrix)

    def along(
        self, term: Term, numbers: Floats, subject: str, parameter: str
    ) -> tuple[Floats, Floats]:
        """One effect at a covariate's numbers, against the average person; and its draws."""
        d = self.directions.place(subject, parameter)
        is_its = self.basis.term_of == self.basis.names.index(term.covariate.name)
        centred = (term.columns(numbers).toarray() - self.basis.means[is_its]) * self.scales[d]
        return centred @ self.coefficients[is_its, d], self.draws[:, is_its, d] @ centred.T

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
        doubts = np.hstack(list((self.draws - self.coefficients) @ self.mimicry))
        doubts = self.basis.combined(self.basis.columns(data), doubts)
        doubts = doubts.reshape(len(data), len(self.draws), k)
        following = (1 - variances / people.prior_variances)[:, :k]
        variances[:, :k] += (doubts**2).mean(axis=1) * following**2 * people.prior_variances[:, :k]
        scores = self.single.population.mean + (people.means - self.origin) * self.stretch
        errors = np.sqrt(variances) * self.stretch
        blank = np.isnan(values).all(axis=1)
        scores[blank] = errors[blank] = np.nan
        return score_frame(self.single.factors, scores, errors, data.index)

    def evaluate(self, values: Floats, group: Ints, offsets: Floats, prior: Prior) -> Evaluation:
        """People with these offsets, under their own prior ("group") or a common one."""
        shared, k = self.single.shared_prior(prior), self.population.layout.n_first_order
        if shared is None:
            return self.population.evaluate(self.groups, values, group, offsets)
        mean = self.origin + (shared.mean - self.single.population.mean) / self.stretch
        covs = np.broadcast_to(shared.cov / self.stretch / self.stretch[:, None], self.covs.shape)
        offsets = offsets.copy()
        Offsets.of(offsets, self.population.layout.items).log_sd[:] = 0.0
        people = self.evaluate_under(values, group, offsets, mean[:k], covs)
        for part in (people.means, people.prior_means):  # no offset sets a higher order's mean
            part += mean - people.prior_means
        return people

    def evaluate_under(
        self, values: Floats, group: Ints, offsets: Floats, means: Floats, covs: Floats
    ) -> Evaluation:
        """With other means of the first-order factors by person, and covariances by group."""
        # The items keep their group's mean to turn about, and an offset carries it to the prior's.
        groups = [
            m._replace(paths=0 * m.paths, factor_means=centre, factor_cov=cov)
            for m, centre, cov in zip(self.groups, self.centres, covs, strict=True)
        ]
        offsets, k = offsets.copy(), means.shape[-1]
        sds = np.sqrt(covs.diagonal(axis1=1, axis2=2))
        shifts = (means - self.centres[group, :k]) / sds[group, :k]
        parts = Offsets.of(offsets, self.population.layout.items)
        parts.mean[:] = shifts
        # What is added to a slope counts in SDs of the item's factors, which have changed.
        loadings = np.array([m.loadings for m in self.groups])
        now, before = (np.vecdot(loadings @ cov, loadings) + 1e-300 for cov in (covs, self.covs))
        parts.slope[:] *= np.sqrt(now / before)[group]
        return self.population.evaluate(groups, values, group, offsets)
