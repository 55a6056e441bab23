"""Drawing answers from a population with known parameters."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats, Ints
from lvmodels.data.columns import column
from lvmodels.data.items import Items
from lvmodels.data.responses import Responses
from lvmodels.errors import ModelError, require_choice
from lvmodels.graphs.structure import factor_moments
from lvmodels.likelihood.curves import category_chances
from lvmodels.problem import Problem
from lvmodels.scoring.calibration import Calibration
from lvmodels.scoring.regression import RegressionCalibration
from lvmodels.spec.matrices import Matrices

#: A number of people, or one for each group by its label.
type Sizes = int | Mapping[Any, int]
type Seed = int | np.random.Generator | None


def simulate_values(
    items: Items, matrices: Matrices, factors: Floats, rng: np.random.Generator
) -> Floats:
    """People x items answers, with categories counted from 0, for people x factors traits."""
    return answers_given(items, matrices, factors @ matrices.loadings.T, rng)


def answers_given(
    items: Items, matrices: Matrices, explained: Floats, rng: np.random.Generator
) -> Floats:
    """The same, for what the factors explain of each person's response to each item."""
    shape = explained.shape
    residuals = _normal(np.zeros(shape[1]), matrices.residual_cov, shape[0], rng)
    if (is_logistic := items.link_sd > 1).any():
        logistic = rng.logistic(size=shape) * np.sqrt(matrices.residual_var)
        residuals = np.where(is_logistic, logistic, residuals)
    values = matrices.intercepts + explained + residuals
    for j in np.flatnonzero(items.ordinal & items.cumulative).tolist():
        values[:, j] = np.searchsorted(matrices.thresholds[j, items.has_cut[j]], values[:, j])
    for j in np.flatnonzero(~items.cumulative).tolist():  # no latent response is cut
        below = category_chances(items, matrices, j, explained[:, j])[:-1].cumsum(axis=0)
        values[:, j] = (rng.random(len(values)) > below).sum(axis=0)
    return values


def simulate_like(
    people: Responses, groups: Sequence[Matrices], rng: np.random.Generator
) -> Floats:
    """New answers for people in the same groups, to the items that each of them answered."""
    values = np.empty_like(people.values)
    for g, rows in people.group_rows.items():
        factors = _normal(*factor_moments(groups[g]), len(people.group[rows]), rng)
        values[rows] = simulate_values(people.items, groups[g], factors, rng)
    return np.where(people.observed, values, np.nan)


def simulate(
    calibration: Calibration,
    n: Sizes,
    seed: Seed,
    with_factors: bool,
    fitted: Problem | None = None,
) -> pd.DataFrame:
    """Answers as the user's data hold them, group by group; see `Fit.simulate`.

    Any covariates are those of people drawn from the `fitted` rows, or else standard normal.
    """
    rng, codebook = np.random.default_rng(seed), calibration.codebook
    sizes = _group_sizes(calibration, n)
    groups, covariates = calibration.groups, pd.DataFrame()
    if isinstance(calibration, RegressionCalibration):
        codebook, groups = calibration.whole, calibration.structural
        covariates, drawn = _covariates_and_factors(calibration, sizes, rng, fitted)
    else:  # drawn as the loop asks, so that a group's people do not depend on later groups' sizes
        groups_and_sizes = zip(calibration.distributions, sizes, strict=True)
        drawn = (_normal(*distribution, size, rng) for distribution, size in groups_and_sizes)
    factors, values = [], []
    for g, of_group in enumerate(drawn):
        factors.append(of_group)
        values.append(simulate_values(codebook.items, groups[g], factors[g], rng))
        values[g][:, np.isin(codebook.names, codebook.unasked[g])] = np.nan
    frame = codebook.decode(np.concatenate(values)).join(covariates)
    if codebook.group is not None:
        codes = np.repeat(np.arange(len(sizes)), sizes)
        frame[codebook.group] = pd.Categorical.from_codes(codes, list(codebook.group_labels))
    if with_factors:
        frame[list(calibration.factors)] = np.concatenate(factors)[:, : len(calibration.factors)]
    return frame


def _covariates_and_factors(
    calibration: RegressionCalibration,
    sizes: Ints,
    rng: np.random.Generator,
    fitted: Problem | None,
) -> tuple[pd.DataFrame, Iterable[Floats]]:
    """The covariates' columns, and by group everything that a path may start from."""
    predictors, k = calibration.whole.predictors, calibration.layout.n_latent
    names = list(predictors.terms_by_column)
    if fitted is None:
        terms = rng.standard_normal((sizes.sum(), len(names)))
        covariates = pd.DataFrame(terms, columns=names)
    elif not fitted.has_data:
        raise ModelError(
            "Simulating draws covariates from the fitted rows, which were not saved. Save the fit "
            "with include_data=True."
        )
    else:
        chances = (fitted.sample.weights * (fitted.sample.group == g) for g in range(len(sizes)))
        drawn = [
            rng.choice(fitted.rows, n, p=p / p.sum()) for n, p in zip(sizes, chances, strict=True)
        ]
        people = fitted.data.iloc[np.concatenate(drawn)].reset_index(drop=True)
        covariates = pd.DataFrame({name: column(people, name, "a covariate") for name in names})
        terms = predictors.values(covariates)
    factors = []
    for m, given in zip(calibration.structural, np.split(terms, sizes.cumsum()), strict=False):
        disturbances = np.empty((len(given), 0))
        if k:
            disturbances = _normal(m.factor_means[:k], m.factor_cov[:k, :k], len(given), rng)
        sources = np.hstack([disturbances, given])
        factors.append(sources @ m.reach().T)
    return covariates, factors


def _group_sizes(calibration: Calibration, n: Sizes) -> Ints:
    counts = list(n.values()) if isinstance(n, Mapping) else [n]
    if not counts or not all(isinstance(count, Integral) and count > 0 for count in counts):
        raise ModelError(f"n must count people in positive whole numbers, not {n!r}.")
    if not isinstance(n, Mapping):
        ends = np.round(n * calibration.sizes.cumsum() / calibration.sizes.sum())
        return np.diff(ends, prepend=0).astype(int)
    labels = calibration.codebook.group_labels
    if not labels:
        raise ModelError("n must be one number for a model without groups.")
    for label in n:
        require_choice("Each group in n", label, labels)
    return np.array([n.get(label, 0) for label in labels])


def _normal(mean: Floats, cov: Floats, n: int, rng: np.random.Generator) -> Floats:
    try:
        return rng.multivariate_normal(mean, cov, n, check_valid="raise", method="eigh")
    except ValueError:
        raise ModelError(
            "No population has these values: a variance is negative or a correlation impossible."
        ) from None
