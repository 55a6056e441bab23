"""Each person's trait, averaged over draws of the item parameters.

Only running sums are kept, so memory does not grow with the number of draws.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp, ndtri

from lvmodels.arrays import Floats, Ints
from lvmodels.bayes.residuals import covarying_items, locally_independent
from lvmodels.data.items import Items, with_far
from lvmodels.data.responses import distinct_patterns
from lvmodels.errors import ModelError
from lvmodels.estimation import mixture
from lvmodels.estimation.quadrature import node_counts
from lvmodels.graphs import compiled
from lvmodels.graphs.structure import standard_form
from lvmodels.scoring.calibration import Calibration
from lvmodels.scoring.priors import Normal, Prior
from lvmodels.scoring.scores import score
from lvmodels.spec.matrices import Matrices

SUMMARIES = ("score", "sd", "lower", "upper", "calibration_sd")
_PEOPLE_AT_ONCE = 8192
_REFINEMENT = 8

#: One group's item parameters and scoring prior at one draw.
type Draw = tuple[Matrices, Normal]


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
    values, group = encode(first, data, prior, within_group)
    found = np.full((len(SUMMARIES), len(values), len(first.factors)), np.nan)
    for g, rows in answering_rows(values, group):
        draws = [own_draw(calibration, g, prior, within_group) for calibration in calibrations]
        found[:, rows] = summarise(first.codebook.items, draws, values[rows], tails)
    return xr.Dataset(
        {name: (("person", "factor"), part) for name, part in zip(SUMMARIES, found, strict=True)},
        person_coords(data.index, first.factors),
        {"prior": str(prior), "interval": interval, "draws": len(calibrations)},
    )


def tail_shares(interval: float) -> Floats:
    """The probabilities at the ends of an equal-tailed interval."""
    if not 0 < interval < 1:
        raise ModelError(f"interval must be between 0 and 1, such as 0.9, not {interval!r}.")
    return np.array([1 - interval, 1 + interval]) / 2


def person_coords(index: pd.Index, factors: Sequence[str]) -> dict[str, Any]:
    """Coordinates on the data's index."""
    return {"person": index.to_flat_index().rename("person"), "factor": list(factors)}


def encode(
    calibration: Calibration, data: pd.DataFrame, prior: Prior, within_group: bool
) -> tuple[Floats, Ints]:
    """Answers and groups. With invariant items and one prior, the data need name no group."""
    values = calibration.codebook.values(data)
    shared = calibration.shared_prior(prior, within_group)
    if shared is not None and calibration.has_invariant_items:
        return values, np.zeros(len(values), np.intp)
    return values, calibration.codebook.groups(data, values)


def answering_rows(values: Floats, group: Ints) -> Iterator[tuple[int, Ints]]:
    """Each group's rows that have an answer."""
    answering = ~np.isnan(values).all(axis=1)
    for g in np.unique(group[answering]).tolist():
        yield g, np.flatnonzero(answering & (group == g))


def own_draw(calibration: Calibration, group: int, prior: Prior, within_group: bool) -> Draw:
    """A group's matrices and scoring prior."""
    shared = calibration.shared_prior(prior, within_group)
    return calibration.groups[group], shared or calibration.distributions[group]


def summarise(items: Items, draws: Sequence[Draw], values: Floats, tails: Floats) -> Floats:
    """`SUMMARIES` x people x factors, for people of one group."""
    values, places = distinct_patterns(items, values)
    m, prior = draws[0]
    exact = len(prior.mean) == 1 and items.ordinal.all() and not len(covarying_items(m))
    blocks = np.split(values, range(_PEOPLE_AT_ONCE, len(values), _PEOPLE_AT_ONCE))
    method = _on_one_grid if exact else _by_moments
    found = np.concatenate([method(items, draws, block, tails) for block in blocks], axis=1)
    return found if places is None else found[:, places]


def _by_moments(items: Items, draws: Sequence[Draw], values: Floats, tails: Floats) -> Floats:
    """The mixture's exact mean and SD, with the normal interval that they imply."""
    n_factors = len(draws[0][1].mean)
    mean, between, within = np.zeros((3, len(values), n_factors))
    for count, draw in enumerate(draws, 1):
        m, prior = locally_independent(items, *draw)
        scores, errors = (part[:, :n_factors] for part in score(items, m, *prior, values, "eap"))
        step = scores - mean
        mean += step / count
        between += step * (scores - mean)
        within += errors**2
    sd = np.sqrt((between + within) / len(draws))
    lower, upper = mean + ndtri(tails)[:, None, None] * sd
    return np.array([mean, sd, lower, upper, np.sqrt(between / len(draws))])


def _on_one_grid(
    items: Items, draws: Sequence[Draw], values: Floats, tails: Floats, reach: float = 1.25
) -> Floats:
    """A single factor's whole posterior, summed over draws on nodes that they all share."""
    nodes = _shared_nodes(items, draws, reach)
    design = mixture.Design.of(items, values)
    density, squares = np.zeros((len(values), len(nodes))), np.zeros(len(values))
    for m, prior in draws:
        slopes, cuts = standard_form(m, np.zeros(1), np.eye(1))
        past = (slopes * nodes)[items.row_item] - with_far(cuts)[items.row_cuts.T, None]
        table = compiled.category_logp_only[items.link](*past)[0]
        log_weights = -0.5 * (nodes - prior.mean) ** 2 / prior.cov.item()
        shares = mixture.posterior(design, table, log_weights - logsumexp(log_weights))[1]
        density += shares
        squares += (shares @ nodes) ** 2
    density /= len(draws)
    mean = density @ nodes
    variance = density @ nodes**2 - mean**2
    between = np.maximum(squares / len(draws) - mean**2, 0)
    ends = _quantiles(density, nodes, tails)
    found = np.array([mean, np.sqrt(variance), *ends, np.sqrt(between)])[..., None]
    cramped = density[:, 0] + density[:, -1] > 1e-6
    if cramped.any() and reach < 16:
        found[:, cramped] = _on_one_grid(items, draws, values[cramped], tails, 2 * reach)
    return found


def _shared_nodes(items: Items, draws: Sequence[Draw], reach: float) -> Floats:
    means = np.array([prior.mean.item() for _, prior in draws])
    sds = np.sqrt([prior.cov.item() for _, prior in draws])
    low, high = (means - 6 * reach * sds).min(), (means + 6 * reach * sds).max()
    per_unit = max(
        node_counts(items, standard_form(m, prior.mean, np.sqrt(prior.cov))[0])[0] / (12 * sd)
        for (m, prior), sd in zip(draws, sds, strict=True)
    )
    blocks = min(np.ceil(per_unit * (high - low) / mixture.NODE_BLOCK), 64)
    return np.linspace(low, high, int(blocks) * mixture.NODE_BLOCK)


def _quantiles(density: Floats, nodes: Floats, tails: Floats) -> Floats:
    """The nodes can be an SD apart, so the log density, nearly a parabola, is interpolated."""
    fine = np.exp(np.log(density + 1e-300) @ _refiner(len(nodes)))
    edges, width = np.linspace(nodes[0], nodes[-1], fine.shape[1] + 1, retstep=True)
    fine /= fine.sum(axis=1, keepdims=True)
    below, people, found = fine.cumsum(axis=1), np.arange(len(fine)), []
    for share in tails:
        cell = (below < share).sum(axis=1)
        found.append(edges[cell + 1] - width * (below[people, cell] - share) / fine[people, cell])
    return np.array(found)


@cache
def _refiner(n_nodes: int) -> Floats:
    """What turns values at the nodes into a spline's at the middles of narrower cells."""
    middles = (np.arange((n_nodes - 1) * _REFINEMENT) + 0.5) / _REFINEMENT
    return CubicSpline(np.arange(n_nodes), np.eye(n_nodes), axis=1)(middles)
