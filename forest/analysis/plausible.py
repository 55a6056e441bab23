"""Plausible values from a forest: a leaf drawn for each person, then a trait drawn within it."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from lvmodels.bayes.plausible import as_plausible_values, draw_latent
from lvmodels.errors import ModelError

if TYPE_CHECKING:
    from forest.grown import GrownForest


def plausible_values(
    grown: "GrownForest", n_draws: int, data: pd.DataFrame | None, seed: int | None
) -> xr.DataArray:
    """See `GrownForest.plausible_values`."""
    if n_draws < 1:
        raise ModelError(f"Ask for at least one plausible value, not {n_draws}.")
    (people, index), rng = grown.people(data), np.random.default_rng(seed)
    factors, codebook = grown.settings.model.factors, grown.root.problem.codebook
    chosen, total = np.full((n_draws, len(index)), -2), np.zeros(len(index))
    sources = list(grown.ensemble.sources(people))
    for (
        leaf,
        rows,
        weight,
        _,
    ) in sources:  # each leaf takes over with its share of the weight so far
        total[rows] += weight
        chosen[:, rows] = np.where(
            rng.random((n_draws, len(rows))) * total[rows] < weight, leaf, chosen[:, rows]
        )
    draws = np.full((n_draws, len(index), len(factors)), np.nan)
    for leaf, rows, _, _ in sources:
        calibration = grown.ensemble.calibration(leaf)
        for g, (matrices, prior) in enumerate(
            zip(calibration.groups, calibration.distributions, strict=True)
        ):
            draw, at = np.nonzero((chosen[:, rows] == leaf) & (people.group[rows] == g))
            if len(at):
                draws[draw, rows[at]] = draw_latent(
                    codebook.items, matrices, prior, people.values[rows[at]], rng
                )
    # Only differences that the trees followed reach the priors; others would be attenuated.
    split_on = grown.importance.query("share_of_trees >= 0.5").index
    known = [
        *(split_on if grown.settings.parameters == "all" else ()),
        *filter(None, [codebook.group]),
    ]
    return as_plausible_values(draws, index, factors, known)
