"""Plausible values: random draws of each person's factors, for inference about populations."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import invwishart

from lvmodels.arrays import Floats, Ints
from lvmodels.data.items import Items
from lvmodels.errors import DataError, ModelError
from lvmodels.likelihood.choice import n_informed
from lvmodels.linalg import column_basis
from lvmodels.scoring.calibration import Calibration
from lvmodels.scoring.densities import has_density, summarise_density
from lvmodels.scoring.latent import Respondents
from lvmodels.scoring.people import answering_rows, person_coords
from lvmodels.scoring.predictors import names_of, terms
from lvmodels.scoring.priors import Normal, Prior
from lvmodels.spec.matrices import Matrices

_CELLS_AT_ONCE = 2**17
_BETWEEN_CLUSTERS = 0.1  # a guess at their share of the variance, which is worth one cluster
_SWEEPS = 25  # of the latent regression for each plausible value, and twice that for the first


def draw_latent(
    items: Items, m: Matrices, prior: Normal, values: Floats, rng: np.random.Generator
) -> Floats:
    """One draw of each person's factors given their encoded answers; NaN without an answer."""
    drawn = np.full((len(values), len(prior.mean)), np.nan)
    for _, rows in _blocks(values, np.zeros(len(values), np.intp)):
        if has_density(items, (m, prior)):  # a random quantile is a draw
            shares = rng.random((1, len(rows)))
            drawn[rows, 0] = summarise_density(items, [(m, prior)], values[rows], shares)[-1]
        else:
            drawn[rows] = Respondents(items, m, prior, values[rows]).draw(prior, rng)
    return drawn


def as_plausible_values(
    draws: Floats, index: pd.Index, factors: Sequence[str], conditioned_on: Sequence[str]
) -> xr.DataArray:
    """Label draws x people x factors, noting the columns whose effects they preserve."""
    return xr.DataArray(
        draws,
        {"draw": np.arange(len(draws)), **person_coords(index, factors)},
        ("draw", "person", "factor"),
        name="plausible_values",
        attrs={"conditioned_on": names_of(conditioned_on)},
    )


def plausible_values(
    calibrations: Sequence[Calibration],
    data: pd.DataFrame,
    prior: Prior,
    within_group: bool,
    condition_on: Sequence[str],
    rng: np.random.Generator,
    weights: Floats | None = None,
    cluster: Ints | None = None,
) -> xr.DataArray:
    """One value for each calibration; see `Posterior.plausible_values`."""
    first = calibrations[0]
    own_priors = first.shared_prior(prior, within_group) is None
    values, group = first.encode(data, own_priors)
    column = first.codebook.group
    if condition_on or cluster is not None:
        if not own_priors:
            raise ModelError("condition_on gives each person a prior; leave prior out.")
        regression = _LatentRegression(
            first, values, group, terms(data, condition_on), weights, cluster
        )
        draws = np.array([regression.draw(calibration, rng) for calibration in calibrations])
        known = [*condition_on, column] if column and not first.unlinked else condition_on
        return as_plausible_values(draws, data.index, first.factors[: draws.shape[2]], known)
    draws = np.full((len(calibrations), len(values), len(first.factors)), np.nan)
    for draw, calibration in zip(draws, calibrations, strict=True):
        for g, rows in answering_rows(values, group):
            of_group = calibration.for_group(g, prior, within_group)
            draw[rows] = draw_latent(first.codebook.items, *of_group, values[rows], rng)
    means_differ = np.ptp([normal.mean for normal in first.distributions], axis=0).any()
    known = [column] if column and own_priors and means_differ else []
    return as_plausible_values(draws, data.index, first.factors, known)


class _LatentRegression:
    """A Gibbs sampler for first-order factors ~ N(terms @ coefficients, the group's covariance).

    The coefficients' prior is flat, and each covariance's is worth one person from the model.
    Each cluster has a random intercept, or its members' values would be too unlike each other.
    """

    def __init__(
        self,
        first: Calibration,
        values: Floats,
        group: Ints,
        predictors: pd.DataFrame,
        weights: Floats | None = None,
        cluster: Ints | None = None,
    ) -> None:
        self.values, self.blocks = values, _blocks(values, group)
        self.members = dict(answering_rows(values, group))
        self.n_factors = n_informed(first.groups[0])
        # Having no value is a predictor too, so that nobody is dropped.
        columns = [predictors.fillna(predictors.mean()).fillna(0), predictors.isna()]
        design = np.column_stack([*columns, *(group == g for g in self.members)]).astype(float)
        design[:, 1:] -= design[:, 1:].mean(axis=0)
        answering = ~np.isnan(values).all(axis=1)
        self.design = column_basis(design * answering[:, None])
        if answering.sum() < 5 * max(self.design.shape[1], 4):
            raise DataError(
                f"{answering.sum()} people are too few for a latent regression with "
                f"{self.design.shape[1]} terms. Condition on fewer columns."
            )
        self.weights = (
            np.ones(len(values)) if weights is None else weights / weights[answering].mean()
        )
        self.weighted = self.design * self.weights[:, None]
        self.cluster = None if cluster is None else np.unique(cluster, return_inverse=True)[1]
        self.of_cluster = np.zeros((len(values), self.n_factors))
        self.between: Floats | None = None
        self.grams = {g: self.weighted[r].T @ self.design[r] for g, r in self.members.items()}
        self.means = np.zeros((len(values), self.n_factors))
        self.covs: dict[int, Floats] = {}

    def draw(self, calibration: Calibration, rng: np.random.Generator) -> Floats:
        """Run on under one draw of the item parameters, and return the people's last factors."""
        k, items, sweeps = self.n_factors, calibration.codebook.items, _SWEEPS
        bases = [Normal(mean[:k], cov[:k, :k]) for mean, cov in calibration.distributions]
        groups = [m._replace(loadings=m.loadings[:, :k]) for m in calibration.groups]
        people = [Respondents(items, groups[g], bases[g], self.values[r]) for g, r in self.blocks]
        if not self.covs:
            sweeps *= 2
            for g, rows in self.members.items():
                self.means[rows], self.covs[g] = bases[g]
        latent = np.full_like(self.means, np.nan)
        for sweep in range(sweeps):
            for respondents, (g, rows) in zip(people, self.blocks, strict=True):
                prior = Normal(self.means[rows], self.covs[g])
                latent[rows] = respondents.draw(prior, rng, steps=2 if sweep else None)
            self._update(latent, bases, rng)
        return latent

    def _update(self, latent: Floats, bases: Sequence[Normal], rng: np.random.Generator) -> None:
        """Draw the coefficients given the factors, and then each group's covariance."""
        k = self.n_factors
        weights = {g: np.linalg.inv(cov) for g, cov in self.covs.items()}
        precision = np.sum([np.kron(self.grams[g], weights[g]) for g in weights], axis=0)
        within = latent - self.of_cluster
        pull = sum(self.weighted[r].T @ within[r] @ weights[g] for g, r in self.members.items())
        noise = np.linalg.cholesky(precision) @ rng.standard_normal(len(precision))
        coefficients = np.linalg.solve(precision, np.ravel(pull) + noise)
        self.means = self.design @ coefficients.reshape(-1, k)
        if self.cluster is not None:
            self._update_clusters(self.cluster, latent - self.means, weights, bases[0].cov, rng)
            self.means += self.of_cluster
        for g, rows in self.members.items():
            residuals = latent[rows] - self.means[rows]
            scatter = bases[g].cov + residuals.T * self.weights[rows] @ residuals
            self.covs[g] = _drawn_cov(self.weights[rows].sum(), scatter, rng)

    def _update_clusters(
        self,
        cluster: Ints,
        residuals: Floats,
        precisions: dict[int, Floats],
        scale: Floats,
        rng: np.random.Generator,
    ) -> None:
        """Draw the clusters' intercepts, and then their covariance."""
        n, k, guess = cluster.max() + 1, self.n_factors, _BETWEEN_CLUSTERS * scale
        precision = np.tile(
            np.linalg.inv(guess if self.between is None else self.between), (n, 1, 1)
        )
        pull = np.zeros((n, k))
        for g, rows in self.members.items():
            precision += np.bincount(cluster[rows], minlength=n)[:, None, None] * precisions[g]
            np.add.at(pull, cluster[rows], residuals[rows] @ precisions[g])
        pull += np.matvec(np.linalg.cholesky(precision), rng.standard_normal((n, k)))
        intercepts = np.linalg.solve(precision, pull[..., None])[..., 0]
        self.between = _drawn_cov(n, guess + intercepts.T @ intercepts, rng)
        self.of_cluster = intercepts[cluster]


def _drawn_cov(n: float, scatter: Floats, rng: np.random.Generator) -> Floats:
    return np.atleast_2d(invwishart.rvs(n + len(scatter), scatter, random_state=rng))


def _blocks(values: Floats, group: Ints) -> list[tuple[int, Ints]]:
    """`answering_rows`, in runs that are small enough to hold at once."""
    size = max(_CELLS_AT_ONCE // values.shape[1], 1)
    return [
        (g, rows[start : start + size])
        for g, rows in answering_rows(values, group)
        for start in range(0, len(rows), size)
    ]
