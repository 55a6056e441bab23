"""Each person's trait, averaged over draws of the item parameters.

Only running sums are kept, so memory does not grow with the number of draws.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from lvmodels.arrays import Floats
from lvmodels.data.items import Items
from lvmodels.data.responses import distinct_patterns
from lvmodels.scoring.calibration import Calibration
from lvmodels.scoring.densities import Draw, has_density, summarise_density, tail_shares
from lvmodels.scoring.people import answering_rows, person_coords
from lvmodels.scoring.priors import Prior
from lvmodels.scoring.scores import score

SUMMARIES = ("score", "sd", "lower", "upper", "calibration_sd")
_PEOPLE_AT_ONCE = 2**14


def posterior_scores(
    calibrations: Sequence[Calibration],
    data: pd.DataFrame,
    prior: Prior,
    within_group: bool,
    interval: float,
) -> xr.Dataset:
    """See `Posterior.scores`."""
    tails = tail_shares(interval)
    first = calibrations[0]
    values, group = first.encode(data, own_priors=first.shared_prior(prior, within_group) is None)
    found = np.full((len(SUMMARIES), len(values), len(first.factors)), np.nan)
    for g, rows in answering_rows(values, group):
        draws = [calibration.for_group(g, prior, within_group) for calibration in calibrations]
        found[:, rows] = _summarise(first.codebook.items, draws, values[rows], tails)
    return xr.Dataset(
        {name: (("person", "factor"), part) for name, part in zip(SUMMARIES, found, strict=True)},
        person_coords(data.index, first.factors),
        {"prior": str(prior), "interval": interval, "draws": len(calibrations)},
    )


def _summarise(items: Items, draws: Sequence[Draw], values: Floats, tails: Floats) -> Floats:
    """`SUMMARIES` x people x factors, for people of one group."""
    values, places = distinct_patterns(items, values)
    blocks = np.split(values, range(_PEOPLE_AT_ONCE, len(values), _PEOPLE_AT_ONCE))
    method = _by_density if has_density(items, draws[0]) else _by_moments
    found = np.concatenate([method(items, draws, block, tails) for block in blocks], axis=1)
    return found if places is None else found[:, places]


def _by_density(items: Items, draws: Sequence[Draw], values: Floats, tails: Floats) -> Floats:
    """With the exact interval, from a single factor's whole posterior."""
    shares = np.tile(tails[:, None], len(values))
    mean, sd, between, lower, upper = summarise_density(items, draws, values, shares)
    return np.array([mean, sd, lower, upper, between])[..., None]


def _by_moments(items: Items, draws: Sequence[Draw], values: Floats, tails: Floats) -> Floats:
    """The mixture's exact mean and SD, with the normal interval that they imply."""
    n_factors = len(draws[0][1].mean)
    mean, between, within = np.zeros((3, len(values), n_factors))
    for count, draw in enumerate(draws, 1):
        scores, errors = score(items, *draw, values, "eap")
        step = scores - mean
        mean += step / count
        between += step * (scores - mean)
        within += errors**2
    sd = np.sqrt((between + within) / len(draws))
    lower, upper = mean + ndtri(tails)[:, None, None] * sd
    return np.array([mean, sd, lower, upper, np.sqrt(between / len(draws))])
