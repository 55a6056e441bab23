"""Scoring people from the leaves that they fall in."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from forest.scoring.ensemble import ROOT, Ensemble, People
from lvmodels.arrays import Floats, Ints
from lvmodels.partition import (
    Normal,
    Prior,
)


class Averages(NamedTuple):
    """People x factors, with all the leaves' uncertainty in the errors; and a count by person."""

    scores: Floats
    errors: Floats
    n_subgroups: Ints


def score_table(
    ensemble: Ensemble, data: pd.DataFrame | None, method: str | None, prior: Prior
) -> pd.DataFrame:
    """See `GrownForest.scores`."""
    people, shared = ensemble.people(data), ensemble.calibration(ROOT).shared_prior(prior)
    scores, errors, counts = average(ensemble, people, method or ensemble.settings.method, shared)
    basis = np.select([counts > 0, ~np.isnan(scores).all(axis=1)], ["relevant", "fallback"], "none")
    table = ensemble.measurement.score_table(scores, errors, people.index)
    return table.assign(basis=basis, n_subgroups=counts)


def average(ensemble: Ensemble, people: People, method: str, shared: Normal | None) -> Averages:
    """Each person's scores in their leaves, under a `shared` prior or else each leaf's own."""
    n, n_factors = len(people.values), len(ensemble.root.model.factors)
    # Sums of gaps from a person's first score keep the variance exact, and ML's infinities.
    first = np.full((n, n_factors), np.nan)
    gaps, squares = np.zeros((2, n, n_factors))
    weights, n_subgroups = np.zeros((n, 1)), np.zeros(n, int)
    for leaf, rows, weight, is_relevant in ensemble.sources(people):
        calibration = ensemble.calibration(leaf)
        scores, errors = calibration.score_values(
            people.values[rows], people.group[rows], method, shared
        )
        variances = errors**2
        if leaf != ROOT:
            trait = calibration.distributions[0]
            z = (scores - trait.mean) / np.sqrt(trait.cov.diagonal())
            variances += ensemble.link.error_variances(leaf, np.where(np.isfinite(z), z, 0))
        origin = first[rows] = np.where(weights[rows] > 0, first[rows], scores)
        gap = np.subtract(scores, origin, out=np.zeros_like(scores), where=np.isfinite(origin))
        weights[rows] += weight
        gaps[rows] += weight * gap
        squares[rows] += weight * (gap**2 + variances)
        n_subgroups[rows] += is_relevant
    with np.errstate(invalid="ignore"):
        mean_gap = gaps / weights
        return Averages(first + mean_gap, np.sqrt(squares / weights - mean_gap**2), n_subgroups)
