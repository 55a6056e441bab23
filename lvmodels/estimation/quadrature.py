"""Grids for integrating over x ~ N(0, I), and the items' log-probabilities on them."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import logsumexp

from lvmodels.arrays import Floats
from lvmodels.data.items import Items, with_far
from lvmodels.estimation.mixture import NODE_BLOCK
from lvmodels.graphs import compiled

# By number of dimensions. Equal spacing h errs by about 2 exp(-2 pi^2 (sd / h)^2) on a posterior
# of that SD, so h follows the narrowest posterior that the items can produce.
_SPACING_IN_SDS = {1: 1.3, 2: 1.35, 3: 1.5}
_RADIUS = {1: 6.0, 2: 5.75, 3: 5.25}
_MOST_NODES = {1: 512, 2: 81, 3: 35}


@dataclass(frozen=True, eq=False)
class Grid:
    """Equally spaced nodes within a ball, with normalised normal weights."""

    nodes: Floats  # dimensions x nodes
    log_weights: Floats
    counts: tuple[int, ...]

    @cached_property
    def levers(self) -> Floats:
        """How a cell's two arguments move with its slopes, lower cut and upper cut."""
        ones = np.ones_like(self.log_weights)
        return np.array([[*self.nodes, -ones, 0 * ones], [*self.nodes, 0 * ones, -ones]])

    @cached_property
    def lever_products(self) -> Floats:
        """What multiplies a cell's three second derivatives in its local Hessian."""
        outer = np.einsum("alq,bmq->abqlm", self.levers, self.levers)
        products = np.array([outer[0, 0], outer[0, 1] + outer[1, 0], outer[1, 1]])
        return products.reshape(3, len(self.log_weights), -1)


def node_counts(items: Items, slopes: Floats, share: float = 1.0) -> tuple[int, ...]:
    """Nodes per dimension that resolve any posterior, or a share of them."""
    r = slopes.shape[1]
    multiple, counts = NODE_BLOCK if r == 1 else 2, []
    for information in (items.most_information @ slopes**2).tolist():
        count = 1 + 2 * _RADIUS[r] * math.sqrt(1 + information) / _SPACING_IN_SDS[r]
        counts.append(math.ceil(min(max(count, 15), _MOST_NODES[r]) * share / multiple) * multiple)
    return tuple(counts)


@lru_cache(maxsize=32)
def grid(counts: tuple[int, ...], reach: float = 1.0) -> Grid:
    """The grid with this many nodes along each dimension."""
    radius = _RADIUS[len(counts)] * reach
    axes = np.meshgrid(*(np.linspace(-radius, radius, count) for count in counts), indexing="ij")
    nodes = np.array([axis.ravel() for axis in axes])
    squares = (nodes**2).sum(axis=0)
    n_inside = int((squares <= radius**2 * (1 + 1e-9)).sum())
    keep = np.sort(np.argsort(squares, kind="stable")[: n_inside + -n_inside % NODE_BLOCK])
    log_weights = -0.5 * squares[keep]
    return Grid(np.ascontiguousarray(nodes[:, keep]), log_weights - logsumexp(log_weights), counts)


def cell_table(items: Items, slopes: Floats, cuts: Floats, nodes: Floats) -> Floats:
    """6 x table rows x nodes: log-probabilities, two first and three second derivatives."""
    predictor = (slopes @ nodes).take(items.row_item, axis=0)
    past_cuts = predictor - with_far(cuts).take(items.row_cuts.T[:, :, None])
    table = compiled.category_logp[items.link].of_stacked(past_cuts)
    if not items.all_ordinal:
        numeric = ~items.ordinal[items.row_item]
        powers = items.row_level[numeric, None]
        table[:, numeric] = compiled.numeric_coefficient(*past_cuts[:, numeric], powers)
    return table
