"""Equally spaced nodes for integrating over standard normal variables."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import logsumexp

from lvmodels.arrays import Floats
from lvmodels.likelihood.mixture import NODE_BLOCK

# By number of dimensions. Equal spacing h errs by about 2 exp(-2 pi^2 (sd / h)^2) on a posterior
# of that SD, so h follows the narrowest posterior that the items can produce.
SPACING_IN_SDS = {1: 1.3, 2: 1.35, 3: 1.5}
RADIUS = {1: 6.0, 2: 5.75, 3: 5.25}
MOST_NODES = {1: 512, 2: 81, 3: 35}


@dataclass(frozen=True, eq=False)
class Grid:
    """Equally spaced nodes within a ball, with normalised normal weights."""

    nodes: Floats  # dimensions x nodes
    log_weights: Floats
    counts: tuple[int, ...]
    reach: float  # the radius, as a share of the usual one

    @cached_property
    def on_rim(self) -> Floats:
        """1 at the outermost nodes, where a posterior that the grid cuts off has its mass."""
        distance = np.sqrt((self.nodes**2).sum(axis=0))
        spacing = 2 * self.nodes.max() / (min(self.counts) - 1)
        return 1.0 * (distance > distance.max() - 0.99 * spacing)


def node_counts(precisions: Floats, share: float = 1.0) -> tuple[int, ...]:
    """Nodes per dimension that resolve posteriors this precise, or a share of them."""
    r = len(precisions)
    counts = (1 + 2 * RADIUS[r] * math.sqrt(p) / SPACING_IN_SDS[r] for p in precisions.tolist())
    return tuple(_rounded(min(max(count, 15), MOST_NODES[r]) * share, r) for count in counts)


def finer(one: Grid | None, other: Grid | None) -> Grid | None:
    """A grid as wide and as close as both; None if either is."""
    if one is None or other is None:
        return None
    reach = max(one.reach, other.reach)
    needs = ([count * (reach / g.reach) for count in g.counts] for g in (one, other))
    counts = tuple(_rounded(max(pair), len(one.counts)) for pair in zip(*needs, strict=True))
    return one if (counts, reach) == (one.counts, one.reach) else grid(counts, reach)


@lru_cache(maxsize=32)
def grid(counts: tuple[int, ...], reach: float = 1.0) -> Grid:
    """The grid with this many nodes along each dimension."""
    radius = RADIUS[len(counts)] * reach
    axes = np.meshgrid(*(np.linspace(-radius, radius, count) for count in counts), indexing="ij")
    nodes = np.array([axis.ravel() for axis in axes])
    squares = (nodes**2).sum(axis=0)
    n_inside = int((squares <= radius**2 * (1 + 1e-9)).sum())
    keep = np.sort(np.argsort(squares, kind="stable")[: n_inside + -n_inside % NODE_BLOCK])
    log_weights = -0.5 * squares[keep]
    log_weights -= logsumexp(log_weights)
    return Grid(np.ascontiguousarray(nodes[:, keep]), log_weights, counts, reach)


@lru_cache
def gauss_hermite(count: int) -> Grid:
    """The few nodes that suit a density close to the standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return Grid(nodes[None], np.log(weights / weights.sum()), (count,), 1.0)


def _rounded(count: float, n_dimensions: int) -> int:
    multiple = NODE_BLOCK if n_dimensions == 1 else 2
    return math.ceil(count / multiple) * multiple
