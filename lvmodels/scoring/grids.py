"""Scoring from tables of the items' log-probabilities, which all people share."""

import numpy as np

from lvmodels import limits
from lvmodels.arrays import Floats, Ints
from lvmodels.data.items import Items
from lvmodels.estimation import mixture
from lvmodels.estimation.quadrature import cell_table, grid, node_counts
from lvmodels.scoring.evidence import in_predictor, information_and_skew, n_informed
from lvmodels.scoring.priors import Normal
from lvmodels.scoring.residuals import covarying_items
from lvmodels.spec.matrices import Matrices

_STEEPEST_NUMERIC = 10.0  # the SD that an item's factors give it, over its residual's
_STRIDE, _STRIDES = 0.5, 6
_MOST_HALVINGS = 7
_PEOPLE_PER_NODE = 32  # of a stride
_TINY = 1e-300  # keeps a dimension without answers at 0


def suits_a_grid(items: Items, m: Matrices, prior: Normal) -> bool:
    """Whether the factors are few, the items independent, and no numeric one nearly exact."""
    explained = np.vecdot(m.loadings @ prior.cov, m.loadings)
    nearly_exact = ~items.ordinal & (explained >= _STEEPEST_NUMERIC**2 * m.residual_var)
    few = n_informed(m) <= limits.QUADRATURE_FACTORS
    return few and not len(covarying_items(m)) and not nearly_exact.any()


def grid_moments(
    items: Items, slopes: Floats, cuts: Floats, values: Floats, reach: float = 1.0
) -> tuple[Floats, Floats]:
    """The posterior mean and covariance of x, on a grid widened for anyone near its edge."""
    r = slopes.shape[1]
    on = grid(node_counts(items, slopes, reach), reach)
    table = cell_table(items, slopes, cuts, on.nodes)[0]
    powers = np.vstack([on.nodes, (on.nodes * on.nodes[:, None]).reshape(r * r, -1)]).T
    moments = np.empty((len(values), r + r * r))
    for rows in mixture.blocks(len(values), len(powers)):
        design = mixture.Design.of(items, values[rows])
        moments[rows] = mixture.posterior(design, table, on.log_weights)[1] @ powers
    x = moments[:, :r]
    x_cov = moments[:, r:].reshape(-1, r, r) - x[:, :, None] * x[:, None]
    distance = np.sqrt(np.vecdot(x, x))
    sd = np.sqrt(np.einsum("nrr->n", x_cov).clip(0) / r)
    cramped = distance + 3.5 * sd > on.nodes.max()
    if cramped.any() and reach < 1 + 8 / r**2:  # more dimensions can afford less widening
        x[cramped], x_cov[cramped] = grid_moments(items, slopes, cuts, values[cramped], 1.5 * reach)
    return x, x_cov


def start_of_modes(
    items: Items, slopes: Floats, cuts: Floats, values: Floats, method: str
) -> Floats:
    """Where `Evidence.mode` should start: 0, or nearly the mode if a table can find it.

    If each item is ordinal and informs one dimension, each dimension has its own equation. Warm's
    can have several roots, so the search strides uphill from 0 to the first, and then bisects.
    """
    n, r = len(values), slopes.shape[1]
    start = np.zeros((n, r))
    if not items.all_ordinal or (np.count_nonzero(slopes, axis=1) > 1).any():
        return start
    steps = _steps(n, method)
    origin, spacing = sum(steps) + 1, _STRIDE / steps[0]
    nodes = spacing * np.arange(-origin, origin + 1)
    table = cell_table(items, slopes, cuts, np.tile(nodes, (r, 1)))
    slope = in_predictor(table)[0]
    information, skew = (part[items.row_item] for part in information_and_skew(items, table))
    dimension = np.abs(slopes).argmax(axis=1)

    def gradient(design: mixture.Design, at: Ints) -> Floats:
        cells = design.rows * len(nodes) + at[:, dimension]

        def summed(by_cell: Floats, power: int) -> Floats:
            return (by_cell.take(cells) * design.amounts) @ slopes**power

        if method == "wle":
            return summed(slope, 1) + 0.5 * summed(skew, 3) / (summed(information, 2) + _TINY)
        return summed(slope, 1) - nodes[at] if method == "map" else summed(slope, 1)

    for rows in mixture.blocks(n, len(slopes)):
        design = mixture.Design.of(items, values[rows])
        at = np.full(start[rows].shape, origin)
        for step in steps:
            at += step * np.sign(gradient(design, at)).astype(np.intp)
        here = gradient(design, at)
        beyond = gradient(design, at + np.sign(here).astype(np.intp))
        start[rows] = nodes[at] + spacing * here / (np.abs(here) + np.abs(beyond) + _TINY)
    return start


def _steps(n_people: int, method: str) -> list[int]:
    """The strides and then their halves, counted in the table's nodes.

    Few people repay no fine table. WLE always bisects some way, so that the root that a person
    gets does not depend on how many others are scored.
    """
    worthwhile = (n_people // _PEOPLE_PER_NODE).bit_length() - 1
    halvings = min(max(worthwhile, 4 if method == "wle" else 0), _MOST_HALVINGS)
    return [2**halvings] * _STRIDES + [2**power for power in reversed(range(halvings))]
