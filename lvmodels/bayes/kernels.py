"""The likelihood core's loops in the shape that a compiled graph can call: arrays in, arrays out.

Each result that is differentiable comes with what its pullback needs. Arrays are contiguous, and
loops are written out, since array expressions take numba far longer to compile.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask, kernel
from lvmodels.likelihood import grid
from lvmodels.likelihood.gaussian import invert
from lvmodels.likelihood.mixture import (
    NODE_BLOCK,
    add_expected_counts,
    fill_design,
    fill_posterior,
)
from lvmodels.likelihood.sweeps import NODES_A_PASS, propagate

# By number of dimensions, from 1.
_RADIUS = tuple(grid.RADIUS.values())
_SPACING_IN_SDS = tuple(grid.SPACING_IN_SDS.values())
_MOST_NODES = tuple(grid.MOST_NODES.values())
# Of a sweep's largest change. The next one's is far smaller, and a log-likelihood errs by its
# square. An error in the gradient costs a sampler only steps, never accuracy.
_TOLERANCE = 0.02


def call(compiled: Callable[..., Any], *arrays: Any) -> Any:
    """Call a kernel on writable, contiguous arrays: it is compiled anew for every other kind."""
    return compiled(*(np.require(array, requirements=("C", "W")) for array in arrays))


@kernel
def distinct_rows(values: Floats, key: Ints) -> tuple[Ints, Ints]:
    """The first row with each distinct key and values, and each row's place among those."""
    n, p = values.shape
    bits = values.view(np.uint64)
    first, places, n_distinct = np.empty(n, np.int64), np.empty(n, np.int64), 0
    size = 2 ** int(np.log2(n + 1) + 2)
    slots = np.full(size, -1, np.int32)
    for i in range(n):
        mixed = np.uint64(key[i])
        for j in range(p):
            mixed = (mixed ^ bits[i, j] ^ (mixed >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
        at = np.int64(mixed >> np.uint64(33)) & (size - 1)
        while slots[at] >= 0:
            other = first[slots[at]]
            differences = key[other] != key[i]
            for j in range(p):
                differences |= bits[other, j] != bits[i, j]
            if not differences:
                break
            at = (at + 1) & (size - 1)
        if slots[at] < 0:
            slots[at], first[n_distinct] = n_distinct, i
            n_distinct += 1
        places[i] = slots[at]
    return first[:n_distinct], places


@kernel
def design(
    values: Floats, group: Ints, first_row: Ints, ordinal: Mask, n_rows: Ints
) -> tuple[Ints, Floats]:
    """`Design.of`, for the groups' tables one below the other."""
    width = len(ordinal) + 2 * int((~ordinal).sum())
    rows, amounts = np.empty((len(values), width), np.uint32), np.empty((len(values), width))
    fill_design(values, first_row, ordinal, rows, amounts)
    for i in range(len(rows)):
        for column in range(width):
            rows[i, column] += np.uint32(group[i] * n_rows.item())
    return rows, amounts


@kernel
def nodes_in_ball(precisions: Floats) -> tuple[Floats, Floats]:
    """`grid.grid` for posteriors this precise, chosen anew at each step: nodes and log weights."""
    r = len(precisions)
    radius, counts = _RADIUS[r - 1], np.empty(r, np.int64)
    for d in range(r):
        counts[d] = _count(2 * radius, precisions[d], r, NODE_BLOCK if r == 1 else 1)
    nodes, squares, n_inside = np.empty((r, counts.prod())), np.empty(counts.prod()), 0
    for place in range(counts.prod()):
        squares[n_inside], left = 0.0, place
        for d in range(r):
            nodes[d, n_inside] = radius * (2 * (left % counts[d]) / (counts[d] - 1) - 1)
            squares[n_inside] += nodes[d, n_inside] ** 2
            left //= counts[d]
        n_inside += squares[n_inside] <= radius**2 * (1 + 1e-9)
    log_weights = -0.5 * squares[:n_inside]
    return nodes[:, :n_inside].copy(), log_weights - np.log(np.exp(log_weights).sum())


@kernel
def nodes_in_row(
    information: Floats, correlations: Floats, means: Floats, covs: Floats, classes: Ints,
    further: Floats, count: Ints,
) -> tuple[Floats, Floats]:  # fmt: skip
    """Nodes for sites with these priors that also reach `further`, and a variance to add to each.

    `information` bounds what each group's items say about each site. The variance is 0 unless the
    priors lie too far apart to resolve, as early in tuning; it keeps the gradient pointing back.
    """
    n_sites = means.shape[1]
    low, high, least = math.inf, -math.inf, 1.0
    for place in further:
        low, high = min(low, place), max(high, place)
    for i in range(len(means)):
        for s in range(n_sites):
            variance = covs[classes[i], s, s]
            reach = _RADIUS[0] * math.sqrt(variance)
            low, high = min(low, means[i, s] - reach), max(high, means[i, s] + reach)
            least = min(least, variance)
    narrowest, every = 1.0, np.ones(n_sites, np.bool_)
    inner, inverse = np.empty((n_sites, n_sites)), np.empty((n_sites, n_sites))
    for g in range(len(information)):
        for s in range(n_sites):
            for t in range(n_sites):
                inner[s, t] = correlations[g, s, t] + (s == t) / (information[g, s] + 1e-9)
        invert(inner, every, inverse)
        for s in range(n_sites):
            variance = 1.0  # of the site's posterior
            for t in range(n_sites):
                for u in range(n_sites):
                    variance -= correlations[g, s, t] * inverse[t, u] * correlations[g, s, u]
            narrowest = min(narrowest, variance)
    n_nodes = _count(high - low, 1 / (narrowest * least), 1, NODES_A_PASS)
    if count.item():
        n_nodes = -(-count.item() // NODES_A_PASS) * NODES_A_PASS
    resolved = ((high - low) / (n_nodes - 1) / _SPACING_IN_SDS[0]) ** 2
    return np.linspace(low, high, n_nodes), np.full(1, max(resolved - least, 0.0))


@kernel
def on_grid(
    table: Floats, rows: Ints, amounts: Floats, log_weights: Floats
) -> tuple[Floats, Floats]:
    """Each person's log-likelihood, and their posterior as one site x people x nodes."""
    loglik, shares = np.full(len(rows), -np.inf), np.zeros((1, len(rows), len(log_weights)))
    if np.isfinite(table.sum()):  # not with thresholds out of order, or impossible correlations
        fill_posterior(rows, amounts, table, log_weights, loglik, shares[0])
    return loglik, shares


@kernel
def by_sites(
    table: Floats, means: Floats, covs: Floats, classes: Ints, rows: Ints, amounts: Floats,
    sites: Ints, nodes: Floats,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:  # fmt: skip
    """`sweeps.propagate`, for sites with each person's `means` and their class's `covs`."""
    n, n_sites = means.shape
    if not math.isfinite(table.sum() + covs.sum() + nodes.sum()):
        nothing, shares = np.zeros((n, n_sites, n_sites)), np.zeros((n_sites, n, len(nodes)))
        return np.full(n, -np.inf), shares, np.zeros((n, n_sites)), nothing, nothing.copy()
    directions = _span(covs)
    if directions.shape[1] < n_sites:  # the sweeps are quicker in the few dimensions that they span
        means, covs = _in_directions(means, covs, directions)
    else:
        directions = np.eye(n_sites)
    integral = propagate(
        rows, amounts, sites, table, nodes, directions, means, covs, classes, _TOLERANCE
    )
    for i in range(n):
        if not math.isfinite(integral[0][i]):
            integral[0][i] = -np.inf
    return integral


@kernel
def one_site(
    table: Floats, means: Floats, covs: Floats, classes: Ints, rows: Ints, amounts: Floats,
    sites: Ints, nodes: Floats,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:  # fmt: skip
    """`by_sites` where nothing need propagate: a prior is two more table rows, z and z^2."""
    (n, width), (n_rows, n_nodes) = rows.shape, table.shape
    longer = np.empty((n_rows + 2, n_nodes))
    for q in range(n_nodes):
        longer[n_rows, q], longer[n_rows + 1, q] = nodes[q], nodes[q] ** 2
    for row in range(n_rows):
        for q in range(n_nodes):
            longer[row, q] = table[row, q]
    all_rows, all_amounts = np.empty((n, width + 2), np.uint32), np.empty((n, width + 2))
    for i in range(n):
        for column in range(width):
            all_rows[i, column], all_amounts[i, column] = rows[i, column], amounts[i, column]
        precision = 1 / covs[classes[i], 0, 0]
        all_rows[i, width], all_amounts[i, width] = n_rows, means[i, 0] * precision
        all_rows[i, width + 1], all_amounts[i, width + 1] = n_rows + 1, -0.5 * precision
    by_mean, by_cov, site_cov = np.zeros((n, 1)), np.zeros((n, 1, 1)), np.zeros((n, 1, 1))
    if not math.isfinite(all_amounts.sum()):
        longer.fill(np.nan)
    loglik, shares = on_grid(longer, all_rows, all_amounts, np.zeros(n_nodes))
    log_widths = np.log((nodes[1] - nodes[0]) ** 2 / (2 * math.pi) / covs.ravel()) / 2
    for i in range(n):
        mean, precision, shift, square = means[i, 0], 1 / covs[classes[i], 0, 0], 0.0, 0.0
        for q in range(n_nodes):
            shift += shares[0, i, q] * (nodes[q] - mean)
            square += shares[0, i, q] * (nodes[q] - mean) ** 2
        loglik[i] += log_widths[classes[i]] - 0.5 * precision * mean**2
        by_mean[i, 0], site_cov[i, 0, 0] = shift * precision, square - shift**2
        by_cov[i, 0, 0] = 0.5 * precision * (square * precision - 1)
    return loglik, shares, by_mean, by_cov, site_cov


@kernel
def expected_counts(
    weights: Floats, table: Floats, rows: Ints, amounts: Floats, sites: Ints, shares: Floats
) -> Floats:
    """The gradient in the table of a weighted sum of log-likelihoods."""
    counts = np.zeros(table.shape)
    add_expected_counts(rows, amounts, sites, shares, weights, counts)
    return counts


@kernel
def class_totals(weights: Floats, by_cov: Floats, classes: Ints, covs: Floats) -> Floats:
    """The gradient in each class's covariances of a weighted sum of log-likelihoods."""
    totals = np.zeros(covs.shape)
    for i in range(len(weights)):
        for s in range(covs.shape[1]):
            for t in range(covs.shape[2]):
                totals[classes[i], s, t] += weights[i] * by_cov[i, s, t]
    return totals


@kernel
def missing_patterns(values: Floats, classes: Ints) -> tuple[Ints, Ints]:
    """`distinct_rows` of who answered what."""
    return distinct_rows(np.isnan(values).astype(np.float64), classes)


@kernel
def _span(covs: Floats) -> Floats:
    """Orthonormal columns that span all the matrices, by Gram and Schmidt's method."""
    size, rank = covs.shape[1], 0
    basis = np.zeros((size, size))
    for c in range(len(covs)):
        for s in range(size):
            if rank == size:
                break
            for t in range(size):
                basis[t, rank] = covs[c, s, t]
            for step in range(2 * rank):  # twice, against rounding
                overlap = 0.0
                for t in range(size):
                    overlap += basis[t, step % rank] * basis[t, rank]
                for t in range(size):
                    basis[t, rank] -= overlap * basis[t, step % rank]
            length = 0.0
            for t in range(size):
                length += basis[t, rank] ** 2
            if length > 1e-16:
                for t in range(size):
                    basis[t, rank] /= math.sqrt(length)
                rank += 1
    return basis[:, :rank].copy()


@kernel
def _in_directions(means: Floats, covs: Floats, directions: Floats) -> tuple[Floats, Floats]:
    size, rank = directions.shape
    new_means, new_covs = np.zeros((len(means), rank)), np.zeros((len(covs), rank, rank))
    for s in range(size):
        for a in range(rank):
            for i in range(len(means)):
                new_means[i, a] += means[i, s] * directions[s, a]
            for c in range(len(covs)):
                half = 0.0
                for t in range(size):
                    half += covs[c, s, t] * directions[t, a]
                for b in range(rank):
                    new_covs[c, a, b] += half * directions[s, b]
    return new_means, new_covs


@kernel
def _count(width: float, precision: float, n_dimensions: int, multiple: int) -> int:
    needed = 1 + width * math.sqrt(precision) / _SPACING_IN_SDS[n_dimensions - 1]
    bounded = min(needed, _MOST_NODES[n_dimensions - 1]) if needed > 16 else 16.0
    return math.ceil(bounded / multiple) * multiple
