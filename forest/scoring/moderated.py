"""Scores and likelihoods as the settings say: from the moderated model, or from the leaves."""

import numpy as np
import pandas as pd

from forest.scoring import averaging
from forest.scoring.ensemble import ROOT, Ensemble, People
from lvmodels.arrays import Ints
from lvmodels.partition import Prior


def score_table(
    ensemble: Ensemble, data: pd.DataFrame | None, method: str | None, prior: Prior
) -> pd.DataFrame:
    """See `GrownForest.scores`."""
    settings = ensemble.settings
    if not ensemble.is_moderated or (method or settings.method) != "eap":
        return averaging.score_table(ensemble, data, method, prior)
    data = ensemble.root.problem.data if data is None else data
    people = ensemble.people(data)
    scores = ensemble.correction.moderation.calibration.scores(data, prior)
    counts = _n_subgroups(ensemble, people)
    is_scored = people.answered & ((counts > 0) | settings.fallback)
    scores.iloc[~is_scored] = np.nan
    basis = np.select([counts > 0, is_scored], ["relevant", "fallback"], "none")
    return scores.assign(basis=basis, n_subgroups=counts)


def loglik(ensemble: Ensemble, data: pd.DataFrame | None) -> pd.Series:
    """See `GrownForest.loglik`."""
    data = ensemble.root.problem.data if data is None else data
    if ensemble.is_moderated:
        return ensemble.correction.moderation.calibration.loglik(data)
    mixed, weights = np.full(len(data), -np.inf), np.zeros(len(data))
    for leaf, rows, weight, _ in ensemble.sources(ensemble.people(data)):
        theirs = ensemble.calibration(leaf).loglik(data.iloc[rows]).to_numpy()
        mixed[rows] = np.logaddexp(mixed[rows], theirs + np.log(weight))
        weights[rows] += weight
    if (outside := weights == 0).any():
        mixed[outside], weights[outside] = ensemble.calibration(ROOT).loglik(data[outside]), 1.0
    return pd.Series(mixed - np.log(weights), data.index, name="loglik")


def _n_subgroups(ensemble: Ensemble, people: People) -> Ints:
    counts, answering = np.zeros(len(people.index), int), np.flatnonzero(people.answered)
    for _, rows in ensemble.trees.members(ensemble.tiers.relevant, people.numbers, answering):
        counts[rows] += 1
    return counts
