"""Plausible values from a forest: a leaf drawn for each person, then a trait drawn within it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from forest.averaging import Source
from lvmodels.arrays import Ints
from lvmodels.errors import ModelError
from lvmodels.scoring.plausible import as_plausible_values, draw_latent

if TYPE_CHECKING:
    from forest.grown import GrownForest


def plausible_values(
    grown: GrownForest, n_draws: int, data: pd.DataFrame | None, seed: int | None
) -> xr.DataArray:
    """See `GrownForest.plausible_values`."""
    if n_draws < 1:
        raise ModelError(f"Ask for at least one plausible value, not {n_draws}.")
    people, index = grown.people(data)
    rng, items = np.random.default_rng(seed), grown.root.problem.codebook.items
    factors = grown.settings.model.factors
    sources = list(grown.ensemble.sources(people))
    chosen = _choose_sources(sources, (n_draws, len(index)), rng)
    draws = np.full((n_draws, len(index), len(factors)), np.nan)
    for place, source in enumerate(sources):
        calibration = grown.ensemble.calibration(source.leaf)
        is_chosen = chosen[:, source.rows] == place
        for g, matrices in enumerate(calibration.groups):
            draw, at = np.nonzero(is_chosen & (people.group[source.rows] == g))
            rows, prior = source.rows[at], calibration.distributions[g]
            draws[draw, rows] = draw_latent(items, matrices, prior, people.values[rows], rng)
    return as_plausible_values(draws, index, factors, _conditioned_on(grown))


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


def _conditioned_on(grown: GrownForest) -> list[str]:
    """Only differences that the trees followed reach the priors; others would be attenuated."""
    group = grown.root.problem.codebook.group
    split_on = grown.importance.query("share_of_trees >= 0.5").index
    followed = list(split_on) if grown.settings.parameters == "all" else []
    return [*followed, group] if group else followed
