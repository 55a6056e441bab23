"""Each person's trait, averaged over draws of the item parameters.

Only running sums are kept, so memory does not grow with the number of draws.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from lvmodels.arrays import Floats
from lvmodels.bayes.draws import AtDraw
from lvmodels.data.items import Items
from lvmodels.data.responses import distinct_patterns
from lvmodels.scoring.densities import Draw, has_density, summarise_density, tail_shares
from lvmodels.scoring.people import answering_rows, person_coords
from lvmodels.scoring.plausible import as_plausible_values
from lvmodels.scoring.priors import Prior
from lvmodels.scoring.scores import score

SUMMARIES = ("score", "sd", "lower", "upper", "calibration_sd")
_PEOPLE_AT_ONCE = 2**14


def posterior_scores(
    calibrations: Sequence[AtDraw],
    data: pd.DataFrame,
    prior: Prior,
    within_group: bool,
    interval: float,
) -> xr.Dataset:
    """See `Posterior.scores`."""
    tails = tail_shares(interval)
    first = calibrations[0]
    own_priors = first.shared_prior(prior, within_group) is None
    values, group = first.encode(data, own_priors)
    summaries = np.full((len(SUMMARIES), len(values), len(first.factors)), np.nan)
    for g, rows in answering_rows(values, group):
        if first.differs_by_person(own_priors):
            integrals = (c.integral(g, rows, values, prior, within_group) for c in calibrations)
            summaries[:, rows] = _mixed((integral.moments() for integral in integrals), tails)
        else:
            draws = [calibration.for_group(g, prior, within_group) for calibration in calibrations]
            summaries[:, rows] = _summarise(first.codebook.items, draws, values[rows], tails)
    return _labelled(summaries, data.index, first.factors, prior, interval, len(calibrations))


def mixed_scores(frames: Sequence[pd.DataFrame], prior: Prior, interval: float) -> xr.Dataset:
    """The same from what `Fit.scores` gives at each draw."""
    tables = (frame.to_numpy() for frame in frames)
    summaries = _mixed(((t[:, ::2], t[:, 1::2] ** 2) for t in tables), tail_shares(interval))
    index, factors = frames[0].index, frames[0].columns[::2]
    return _labelled(summaries, index, factors, prior, interval, len(frames))


def _labelled(
    summaries: Floats, index: pd.Index, factors: Sequence[str], prior: Prior, interval: float,
    draws: int,
) -> xr.Dataset:  # fmt: skip
    return xr.Dataset(
        {n: (("person", "factor"), part) for n, part in zip(SUMMARIES, summaries, strict=True)},
        person_coords(index, factors),
        {"prior": str(prior), "interval": interval, "draws": draws},
    )


def _summarise(items: Items, draws: Sequence[Draw], values: Floats, tails: Floats) -> Floats:
    """`SUMMARIES` x people x factors, for people of one group."""
    values, places = distinct_patterns(items, values)
    blocks = np.split(values, range(_PEOPLE_AT_ONCE, len(values), _PEOPLE_AT_ONCE))
    method = _by_density if has_density(items, draws[0]) else _by_moments
    summaries = np.concatenate([method(items, draws, block, tails) for block in blocks], axis=1)
    return summaries if places is None else summaries[:, places]


def _by_density(items: Items, draws: Sequence[Draw], values: Floats, tails: Floats) -> Floats:
    """With the exact interval, from a single factor's whole posterior."""
    shares = np.tile(tails[:, None], len(values))
    mean, sd, between, lower, upper = summarise_density(items, draws, values, shares)
    return np.array([mean, sd, lower, upper, between])[..., None]


def _by_moments(items: Items, draws: Sequence[Draw], values: Floats, tails: Floats) -> Floats:
    def moments() -> Iterator[tuple[Floats, Floats]]:
        for draw in draws:
            scores, errors = score(items, *draw, values, "eap")
            yield scores, errors**2

    return _mixed(moments(), tails)


def _mixed(moments: Iterable[tuple[Floats, Floats]], tails: Floats) -> Floats:
    """A mixture's exact mean and SD, with the normal interval that they imply."""
    mean = between = within = np.zeros(())
    for count, (scores, variances) in enumerate(moments, 1):
        step = scores - mean
        mean = mean + step / count
        between, within = between + step * (scores - mean), within + variances
    sd = np.sqrt((between + within) / count)
    lower, upper = mean + ndtri(tails)[:, None, None] * sd
    return np.array([mean, sd, lower, upper, np.sqrt(between / count)])


def personal_values(
    calibrations: Sequence[AtDraw],
    data: pd.DataFrame,
    prior: Prior,
    within_group: bool,
    rng: np.random.Generator,
) -> xr.DataArray:
    """Plausible values for the fitted people, each under their own parameters."""
    first = calibrations[0]
    own_priors = first.shared_prior(prior, within_group) is None
    values, group = first.encode(data, own_priors)
    drawn = np.full((len(calibrations), len(values), len(first.factors)), np.nan)
    for factors, calibration in zip(drawn, calibrations, strict=True):
        for g, rows in answering_rows(values, group):
            factors[rows] = calibration.integral(g, rows, values, prior, within_group).draw(rng)
    means_differ = np.ptp([normal.mean for normal in first.distributions], axis=0).any()
    known = [first.codebook.group] if first.codebook.group and own_priors and means_differ else []
    return as_plausible_values(drawn, data.index, first.factors, known)
