"""Plausible values from a forest: a leaf drawn for each person, then a trait drawn within it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from forest.scoring.ensemble import Ensemble, Source
from lvmodels import ModelError
from lvmodels.arrays import Ints


def plausible_values(
    ensemble: Ensemble,
    share_of_trees: pd.Series,
    n_draws: int,
    data: pd.DataFrame | None,
    seed: int | None,
) -> xr.DataArray:
    """See `GrownForest.plausible_values`. `share_of_trees` is by covariate."""
    if n_draws < 1:
        raise ModelError(f"Ask for at least one plausible value, not {n_draws}.")
    people, rng, measurement = (
        ensemble.people(data),
        np.random.default_rng(seed),
        ensemble.measurement,
    )
    sources = list(ensemble.sources(people))
    chosen = _choose_sources(sources, (n_draws, len(people.index)), rng)
    draws = np.full((n_draws, len(people.index), len(measurement.factors)), np.nan)
    for place, source in enumerate(sources):
        calibration = ensemble.calibration(source.leaf)
        is_chosen = chosen[:, source.rows] == place
        for g in range(len(calibration.groups)):
            draw, at = np.nonzero(is_chosen & (people.group[source.rows] == g))
            rows = source.rows[at]
            draws[draw, rows] = measurement.draw_traits(calibration, g, people.values[rows], rng)
    return measurement.plausible_values(
        draws, people.index, _conditioned_on(ensemble, share_of_trees)
    )


def _choose_sources(
    sources: Sequence[Source], shape: tuple[int, int], rng: np.random.Generator
) -> Ints:
    """Draws x people: a place in `sources`, drawn by weight from those that score the person."""
    chosen, total = np.full(shape, -1), np.zeros(shape[1])
    for place, (_, rows, weight, _) in enumerate(sources):
        total[rows] += weight
        takes_over = rng.random((len(chosen), len(rows))) < weight / total[rows]
        chosen[:, rows] = np.where(takes_over, place, chosen[:, rows])
    return chosen


def _conditioned_on(ensemble: Ensemble, share_of_trees: pd.Series) -> list[str]:
    """Only differences that the trees followed reach the priors; others would be attenuated."""
    group = ensemble.settings.model.group
    split_on = share_of_trees.index[share_of_trees >= 0.5]
    followed = list(split_on) if ensemble.settings.parameters == "all" else []
    return [*followed, group] if group else followed
