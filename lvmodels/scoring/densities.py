"""The whole posterior of one factor behind ordinal items, averaged over draws of the parameters.

All draws share one row of nodes. A person's posterior covers few of them, so each person is
computed only on their own window of the row.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.items import Items
from lvmodels.errors import ModelError
from lvmodels.graphs.structure import standard_form
from lvmodels.likelihood import mixture
from lvmodels.likelihood.choice import covarying_items
from lvmodels.likelihood.form import Form
from lvmodels.likelihood.grid import node_counts
from lvmodels.scoring.priors import Normal
from lvmodels.spec.matrices import Matrices

#: One group's item parameters and scoring prior at one draw.
type Draw = tuple[Matrices, Normal]

_RADIUS = 6.0  # in prior SDs
_MOST_NODES = 1024
_MOST_WIDENINGS = 4
_PILOT_DRAWS = 4
_IN_WINDOW = 1e-7  # the share of a pilot posterior that puts a node in the window
_MOST_AT_EDGES = 1e-6
_REFINEMENT = 8


def tail_shares(interval: float) -> Floats:
    """The probabilities at the ends of an equal-tailed interval."""
    if not 0 < interval < 1:
        raise ModelError(f"interval must be between 0 and 1, such as 0.9, not {interval!r}.")
    return np.array([1 - interval, 1 + interval]) / 2


def has_density(items: Items, draw: Draw) -> bool:
    """Whether `summarise_density` applies."""
    m, prior = draw
    return len(prior.mean) == 1 and items.all_ordinal and not len(covarying_items(m))


def summarise_density(
    items: Items, draws: Sequence[Draw], values: Floats, shares: Floats, widened: int = 0
) -> Floats:
    """Rows for the mean, the SD, the SD between draws and then quantiles; a column per person.

    `shares` is quantiles x people: the probability below each. People whose posterior reaches the
    edge of their window are computed again, on the whole of a row that is `widened` once more.
    """
    nodes, design = _shared_nodes(items, draws, 1.25 * 2**widened), mixture.Design.of(items, values)
    if widened:
        windows = [_Window(np.arange(len(values)), design, nodes, slice(None))]
    else:
        windows = _pilot_windows(items, draws, design, nodes)
    for draw in draws:
        tables = _tables(items, draw, nodes)
        for window in windows:
            window.add(*tables)
    summaries, cramped = np.empty((3 + len(shares), len(values))), np.empty(len(values), bool)
    for window in windows:
        summaries[:, window.people] = window.summary(shares[:, window.people])
        cramped[window.people] = window.is_cramped()
    if cramped.any() and widened < _MOST_WIDENINGS:
        summaries[:, cramped] = summarise_density(
            items, draws, values[cramped], shares[:, cramped], widened + 1
        )
    return summaries


class _Window:
    """Running means over draws, for the people whose posteriors lie on one span of the nodes."""

    def __init__(self, people: Ints, design: mixture.Design, nodes: Floats, span: slice) -> None:
        self.people, self.span, self.nodes = people, span, nodes[span]
        self.design = mixture.Design(design.rows[people], design.amounts[people])
        self.density = np.zeros((len(people), len(self.nodes)))
        self.squared_mean = np.zeros(len(people))
        self.n_draws = 0

    def add(self, table: Floats, log_prior: Floats) -> None:
        spanned = np.ascontiguousarray(table[:, self.span])
        density = mixture.posterior(self.design, spanned, log_prior[self.span])[1]
        self.density += density
        self.squared_mean += (density @ self.nodes) ** 2
        self.n_draws += 1

    def summary(self, shares: Floats) -> Floats:
        density = self.density / self.n_draws
        mean = density @ self.nodes
        variance = density @ self.nodes**2 - mean**2
        between = self.squared_mean / self.n_draws - mean**2
        sds = np.sqrt(np.maximum([variance, between], 0))
        return np.array([mean, *sds, *quantiles(density, self.nodes, shares)])

    def is_cramped(self) -> Mask:
        return self.density[:, 0] + self.density[:, -1] > _MOST_AT_EDGES * self.n_draws


def _pilot_windows(
    items: Items, draws: Sequence[Draw], design: mixture.Design, nodes: Floats
) -> list[_Window]:
    """Group people by the span of nodes that their posterior needs under a few of the draws."""
    needed = np.zeros((len(design.rows), len(nodes)), bool)
    for draw in draws[:: math.ceil(len(draws) / _PILOT_DRAWS)]:
        needed |= mixture.posterior(design, *_tables(items, draw, nodes))[1] > _IN_WINDOW
    first, end = needed.argmax(axis=1), len(nodes) - needed[:, ::-1].argmax(axis=1)
    blocks = np.ceil((end - first + 2) / mixture.NODE_BLOCK).astype(int)  # a spare node at each end
    widths = np.minimum(blocks * mixture.NODE_BLOCK, len(nodes))
    starts = np.clip((first + end - widths) // 2, 0, len(nodes) - widths)
    spans = pd.DataFrame({"start": starts, "stop": starts + widths}).groupby(["start", "stop"])
    return [_Window(people, design, nodes, slice(*span)) for span, people in spans.indices.items()]


def _tables(items: Items, draw: Draw, nodes: Floats) -> tuple[Floats, Floats]:
    """At the nodes: every category's log-probability, and the log prior up to a constant."""
    m, prior = draw
    form = Form(*standard_form(m, np.zeros(1), np.eye(1)), m.extras)
    table = form.table(items, nodes[None]).logp
    return table, -0.5 * (nodes - prior.mean) ** 2 / prior.cov.item()


def _shared_nodes(items: Items, draws: Sequence[Draw], reach: float) -> Floats:
    """Nodes that span every draw's prior, as close together as the steepest draw needs."""
    means = np.array([prior.mean.item() for _, prior in draws])
    sds = np.sqrt([prior.cov.item() for _, prior in draws])
    low, high = (means - _RADIUS * reach * sds).min(), (means + _RADIUS * reach * sds).max()
    slopes = (standard_form(m, prior.mean, np.sqrt(prior.cov))[0] for m, prior in draws)
    counts = np.array([node_counts(1 + items.most_information @ each**2)[0] for each in slopes])
    needed = min((high - low) * (counts / (2 * _RADIUS * sds)).max(), _MOST_NODES)
    return np.linspace(low, high, math.ceil(needed / mixture.NODE_BLOCK) * mixture.NODE_BLOCK)


def quantiles(density: Floats, nodes: Floats, shares: Floats) -> Floats:
    """Quantiles x people, of people x nodes densities.

    The nodes can be an SD apart, so the log density, nearly a parabola, is interpolated.
    """
    fine = np.exp(np.log(density + 1e-300) @ _refiner(len(nodes)))
    edges, width = np.linspace(nodes[0], nodes[-1], fine.shape[1] + 1, retstep=True)
    below, people, ends = fine.cumsum(axis=1), np.arange(len(fine)), []
    for mass in shares * below[:, -1]:
        cell = (below >= mass[:, None]).argmax(axis=1)
        ends.append(edges[cell + 1] - width * (below[people, cell] - mass) / fine[people, cell])
    return np.array(ends)


@cache
def _refiner(n_nodes: int) -> Floats:
    """What turns values at the nodes into a spline's at the middles of narrower cells."""
    middles = (np.arange((n_nodes - 1) * _REFINEMENT) + 0.5) / _REFINEMENT
    return CubicSpline(np.arange(n_nodes), np.eye(n_nodes), axis=1)(middles)
