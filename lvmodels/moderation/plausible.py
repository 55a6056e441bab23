"""Plausible values of people who each have offsets of their own.

A latent regression adds to the model's means, so that no effect in it is shrunken. It is sampled
with each person's answers as a normal term, and the values are then corrected by Metropolis steps.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from scipy.linalg import block_diag
from scipy.stats import invwishart

from lvmodels.arrays import Floats, Ints
from lvmodels.errors import DataError
from lvmodels.moderation.basis import Basis
from lvmodels.moderation.calibration import ModeratedCalibration
from lvmodels.moderation.offsets import Offsets
from lvmodels.moderation.population import Evaluation
from lvmodels.scoring.latent import Student, metropolis
from lvmodels.scoring.plausible import as_plausible_values
from lvmodels.scoring.predictors import terms

_WARM_UP, _SWEEPS, _STEPS = 4, 10, 6
_COEFFICIENT_SD = 2.0  # in trait SDs; it only keeps a level of extreme answers finite
_PEOPLE_PER_TERM, _FEWEST_TERMS = 5, 4
_NUDGE, _POINT = 0.05, 1e-8  # in SDs; and the share of the variance that counts as none


def plausible_values(
    calibration: ModeratedCalibration, data: pd.DataFrame, offsets: Iterable[Floats],
    condition_on: Sequence[str], rng: np.random.Generator,
) -> xr.DataArray:  # fmt: skip
    """One value of the first-order factors for each people x offsets array."""
    single, k = calibration.single, calibration.population.layout.n_first_order
    values, group = single.encode(data, own_priors=True)
    rows = np.flatnonzero(~np.isnan(values).all(axis=1))
    design = _design(calibration.basis, data.iloc[rows], group[rows], condition_on)
    is_regressed = len(rows) >= _PEOPLE_PER_TERM * max(design.shape[1], _FEWEST_TERMS)
    if condition_on and not is_regressed:
        raise DataError(
            f"{len(rows)} people are too few for a latent regression with {design.shape[1]} "
            "terms. Condition on fewer columns."
        )
    chain, draws = _Chain(calibration, values[rows], group[rows], design, rng), list[Floats]()
    for theirs in offsets:
        chain.use(theirs[rows])
        for _ in range(is_regressed * (1 if draws else _WARM_UP)):
            chain.regress()
        draws.append(np.full((len(data), k), np.nan))
        shifts = (chain.draw() - calibration.origin[:k]) * calibration.stretch[:k]
        draws[-1][rows] = single.population.mean[:k] + shifts
    known = [*calibration.basis.names, *condition_on, *filter(None, [single.codebook.group])]
    return as_plausible_values(np.array(draws), data.index, single.factors[:k], known)


def _design(
    basis: Basis, data: pd.DataFrame, group: Ints, condition_on: Sequence[str]
) -> sparse.csr_array:
    """Covariates, groups, and plain terms for `condition_on` and the covariates with curves."""
    curved = [term.covariate.name for term in basis.terms if len(term.knots) > 2]
    plain = terms(data, list(dict.fromkeys([*condition_on, *curved]))).iloc[:, 1:]
    is_dummy = (plain.isin([0, 1]) | plain.isna()).all()
    plain = (plain - plain.mean() * ~is_dummy) / (2 * plain.std()).mask(is_dummy, 1.0)
    is_missing = data[list(condition_on)].isna()
    parts = plain.fillna(0.0), is_missing, pd.get_dummies(group)
    columns = [sparse.csr_array(part.to_numpy(float)) for part in parts]
    design = sparse.hstack([replace(basis, rules=()).columns(data), *columns], format="csr")
    return design[:, np.flatnonzero(abs(design).sum(axis=0))]


class _Chain:
    """Factors = the model's means + design @ coefficients + roots @ N(0, spread).

    A person's root is that of their covariance under the model, so `spread` starts as the identity.
    """

    def __init__(
        self, calibration: ModeratedCalibration, values: Floats, group: Ints,
        design: sparse.csr_array, rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self.calibration, self.values, self.group = calibration, values, group
        self.design, self.rng, self.k = design, rng, calibration.population.layout.n_first_order
        self.coefficients, self.spread = np.zeros((design.shape[1], self.k)), np.eye(self.k)
        self.group_roots = np.linalg.cholesky(calibration.covs[:, : self.k, : self.k])

    def use(self, offsets: Floats) -> None:
        """Go on under these offsets."""
        calibration, roots = self.calibration, self.group_roots[self.group]
        parts = Offsets.of(offsets, calibration.population.layout.items)
        centres = calibration.centres[self.group, : self.k]
        self.model_means = centres + parts.mean * np.linalg.norm(roots, axis=2)
        self.offsets, self.roots = offsets, np.exp(parts.log_sd)[:, :, None] * roots
        self.whiteners = np.linalg.inv(self.roots)

    @property
    def means(self) -> Floats:
        """People's prior means."""
        return self.model_means + self.design @ self.coefficients

    @property
    def prior_precisions(self) -> Floats:
        """People x factors x factors."""
        return self.whiteners.mT @ np.linalg.inv(self.spread) @ self.whiteners

    def regress(self) -> None:
        """Draw the coefficients with the factors integrated out, and then the spread."""
        precisions, pulls = self._answers()
        self._draw_coefficients(precisions, pulls)
        means = self.means
        for _ in range(_SWEEPS):
            centre, root, _ = self._posterior(precisions, pulls, means)
            latent = centre + np.matvec(root, self.rng.standard_normal(centre.shape))
            white = np.matvec(self.whiteners, latent - means)
            scatter = np.eye(self.k) + white.T @ white
            drawn = invwishart.rvs(len(white) + self.k, scatter, random_state=self.rng)
            self.spread = np.atleast_2d(drawn)

    def draw(self) -> Floats:
        """People x factors, from their posteriors."""
        means, prior = self.means, self.prior_precisions
        centre, root, precision = self._posterior(*self._answers(), means)
        start = centre + np.matvec(root, self.rng.standard_normal(centre.shape))
        if not self.calibration.population.layout.items.any_ordinal:
            return start

        def log_density(x: Floats) -> Floats:
            distance = np.vecdot(np.matvec(prior, x - means), x - means)
            return self._evaluate(x, _POINT * self.spread).loglik - distance / 2

        proposal = Student(centre, root, precision, df=4 + 2 * self.k)
        return metropolis(log_density, proposal, start, _STEPS, self.rng)

    def _draw_coefficients(self, precisions: Floats, pulls: Floats) -> None:
        design, k, means, prior = self.design, self.k, self.means, self.prior_precisions
        centre, root, _ = self._posterior(precisions, pulls, means)
        weights = prior - prior @ root @ root.mT @ prior
        blocks = [[design.T * weights[:, a, b] @ design for b in range(k)] for a in range(k)]
        ridge = np.repeat((_COEFFICIENT_SD * self.calibration.unit[:k]) ** -2, design.shape[1])
        information = sparse.block_array(blocks).toarray() + np.diag(ridge)
        gradient = design.T @ np.matvec(prior, centre - means)
        pull = gradient.T.ravel() - ridge * self.coefficients.T.ravel()
        noise = np.linalg.cholesky(information) @ self.rng.standard_normal(len(pull))
        self.coefficients += np.linalg.solve(information, pull + noise).reshape(k, -1).T

    def _posterior(
        self, precisions: Floats, pulls: Floats, means: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Centres, the covariances' roots, and precisions."""
        prior = self.prior_precisions
        cov = np.linalg.inv(prior + precisions)
        centre = np.matvec(cov, pulls + np.matvec(prior, means))
        return centre, np.linalg.cholesky(cov), prior + precisions

    def _answers(self) -> tuple[Floats, Floats]:
        """The precisions and pulls of the normal terms that give people's posterior moments."""
        k, means, root = self.k, self.means, self.roots @ np.linalg.cholesky(self.spread)
        people, prior_cov = self._evaluate(means, self.spread), root @ root.mT
        cov = people.variances[:, :k, None] * np.eye(k)
        for f in range(k - 1):  # tilting the prior moves the posterior mean by its covariance
            tilt = _NUDGE / np.sqrt(prior_cov[:, f, [f]])
            tilted = self._evaluate(means + tilt * prior_cov[:, f], self.spread)
            moves = (tilted.means - people.means)[:, f + 1 : k] / tilt
            cov[:, f, f + 1 :] = cov[:, f + 1 :, f] = moves
        whitener = np.linalg.inv(root)
        shares, axes = np.linalg.eigh(whitener @ cov @ whitener.mT)
        axes = whitener.mT @ axes
        posterior, prior = axes / shares.clip(_POINT, 1)[:, None] @ axes.mT, axes @ axes.mT
        pulls = np.matvec(posterior, people.means[:, :k]) - np.matvec(prior, means)
        return posterior - prior, pulls

    def _evaluate(self, means: Floats, spread: Floats) -> Evaluation:
        higher = np.eye(len(self.calibration.unit) - self.k)
        covs = np.array([block_diag(root @ spread @ root.T, higher) for root in self.group_roots])
        return self.calibration.evaluate_under(self.values, self.group, self.offsets, means, covs)
