"""The loops of expectation propagation. Like `mixture`, they know nothing of items or parameters.

Sites are normal variables z = directions @ x, for x with a given normal prior. Each
has a log-likelihood on one row of nodes, which a normal term `pull z - precision z^2 / 2` stands in
for. A sweep makes each term give its site the mean and variance that the true likelihood would.

People go through in lanes, side by side on the last axis, so that every inner loop vectorises.
"""

import math

import numpy as np

from lvmodels.arrays import Floats, Ints, kernel
from lvmodels.likelihood.mixture import fast_exp

_LANES = 56  # not a power of two, whose strides would collide in the cache
NODES_A_PASS = 4  # nodes come in multiples of this
TOLERANCE = 1e-5  # of a sweep's largest change, in posterior SDs
_MOST_DRIFT = 30.0  # of a log density from its anchor, whose smallest values are exp(-48)
_UNDAMPED_SWEEPS, _MOST_SWEEPS = 12, 60


@kernel
def propagate(
    rows: Ints, amounts: Floats, sites: Ints, table: Floats, nodes: Floats, directions: Floats,
    means: Floats, covs: Floats, classes: Ints, tolerance: float,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:  # fmt: skip
    """People's log-likelihoods and posterior shares, the gradients of the log-likelihoods in the
    sites' means and in their covariances, and the sites' posterior covariances.

    Each person's prior of x has their row of `means`, and the covariances of their class.
    """
    n, (n_sites, rank), n_nodes = len(rows), directions.shape, len(nodes)
    loglik, shares = np.zeros(n), np.empty((n_sites, n, n_nodes))
    by_mean = np.empty((n, n_sites))
    by_cov, site_cov = np.empty((n, n_sites, n_sites)), np.empty((n, n_sites, n_sites))
    joint, tilted = np.zeros((n_sites, n_nodes, _LANES)), np.empty((n_nodes, _LANES))
    anchors, anchored = np.empty((n_sites, 3, _LANES)), np.empty((n_sites, n_nodes, _LANES))
    mean, cov = np.empty((rank, _LANES)), np.empty((rank, rank, _LANES))
    pull, precision = np.empty((n_sites, _LANES)), np.empty((n_sites, _LANES))
    narrowing, lever = np.empty((n_sites, _LANES)), np.empty((rank, _LANES))
    marginal, drift, moments = np.empty((2, _LANES)), np.empty((2, _LANES)), np.empty((3, _LANES))
    step, change, between = np.empty(_LANES), np.empty(_LANES), np.empty(_LANES)
    spacing = nodes[1] - nodes[0]
    for first in range(0, n, _LANES):
        count = min(_LANES, n - first)
        _sum_rows(rows, amounts, sites, table, first, count, joint)
        for i in range(_LANES):
            at = first + min(i, count - 1)
            for a in range(rank):
                mean[a, i] = means[at, a]
                for b in range(rank):
                    cov[a, b, i] = covs[classes[at], a, b]
        pull.fill(0.0)
        precision.fill(0.0)
        narrowing.fill(1.0)
        step.fill(1.0)
        anchors.fill(1e9)
        for sweep in range(_MOST_SWEEPS):
            change.fill(0.0)
            for s in range(n_sites):
                _project(directions[s], mean, cov, lever, marginal)
                _anchor(
                    joint[s], nodes, marginal, pull[s], precision[s], anchors[s], anchored[s], drift
                )
                _tilt(anchored[s], nodes, drift, tilted, moments)
                for i in range(_LANES):
                    m, v = marginal[0, i], marginal[1, i]
                    shift = step[i] * (moments[1, i] - m)
                    growth = step[i] * (max(moments[2, i], 0.01 * spacing**2) - v)
                    change[i] = max(change[i], (shift**2 + growth**2 / v) / v)
                    pull[s, i] += (m + shift) / (v + growth) - m / v
                    precision[s, i] += 1 / (v + growth) - 1 / v
                    narrowing[s, i] *= 1 + growth / v
                    marginal[0, i], marginal[1, i] = shift / v, growth / v**2
                _move(lever, marginal, mean, cov)
            # Each person stops alone, so that their result does not depend on their neighbours.
            unsettled = 0.0
            for i in range(_LANES):
                damped = 1.0 if sweep < _UNDAMPED_SWEEPS else 0.5
                step[i] = damped if change[i] > tolerance**2 else 0.0
                unsettled += step[i]
            if not unsettled or n_sites == 1:  # a single site is exact at once
                break
        for s in range(n_sites):
            _project(directions[s], mean, cov, lever, marginal)
            _anchor(
                joint[s], nodes, marginal, pull[s], precision[s], anchors[s], anchored[s], drift
            )
            _tilt(anchored[s], nodes, drift, tilted, moments)
            for i in range(count):
                m, v, total = marginal[0, i], marginal[1, i], moments[0, i]
                width = spacing * math.sqrt(narrowing[s, i] / (2 * math.pi * v))
                loglik[first + i] += anchors[s, 2, i] + math.log(total * width)
                loglik[first + i] += 0.5 * m * (pull[s, i] - m / v)
                by_mean[first + i, s] = pull[s, i] - precision[s, i] * m
                for a in range(rank):
                    prior_mean = directions[s, a] * means[first + i, a]
                    loglik[first + i] += 0.5 * by_mean[first + i, s] * prior_mean
                for q in range(n_nodes):
                    shares[s, first + i, q] = tilted[q, i] / total
            for t in range(s + 1):
                between.fill(0.0)
                for a in range(rank):
                    for i in range(_LANES):
                        between[i] += directions[t, a] * lever[a, i]
                for i in range(count):
                    at = first + i
                    site_cov[at, s, t] = site_cov[at, t, s] = between[i]
                    shrinkage = precision[s, i] * ((s == t) - between[i] * precision[t, i])
                    gradient = 0.5 * (by_mean[at, s] * by_mean[at, t] - shrinkage)
                    by_cov[at, s, t] = by_cov[at, t, s] = gradient
    return loglik, shares, by_mean, by_cov, site_cov


@kernel
def _sum_rows(
    rows: Ints, amounts: Floats, sites: Ints, table: Floats, first: int, count: int, joint: Floats
) -> None:
    """Each site's log-likelihood at the nodes, for the people from `first` on."""
    n_sites, n_nodes, _ = joint.shape
    sums = np.empty((n_sites, n_nodes))
    for i in range(count):
        sums.fill(0.0)
        for column in range(rows.shape[1]):
            site, row, amount = sites[column], rows[first + i, column], amounts[first + i, column]
            for q in range(n_nodes):
                sums[site, q] += amount * table[row, q]
        for s in range(n_sites):
            for q in range(n_nodes):
                joint[s, q, i] = sums[s, q]


@kernel
def _project(direction: Floats, mean: Floats, cov: Floats, lever: Floats, marginal: Floats) -> None:
    """A site's covariances with x into `lever`, and its mean and variance into `marginal`."""
    lever.fill(0.0)
    marginal.fill(0.0)
    for a in range(len(direction)):
        for b in range(len(direction)):
            weight = direction[b]
            for i in range(_LANES if weight else 0):
                lever[a, i] += cov[a, b, i] * weight
        weight = direction[a]
        for i in range(_LANES):
            marginal[0, i] += mean[a, i] * weight
            marginal[1, i] += lever[a, i] * weight


@kernel
def _anchor(
    joint: Floats, nodes: Floats, marginal: Floats, pull: Floats, precision: Floats, anchor: Floats,
    anchored: Floats, drift: Floats,
) -> None:  # fmt: skip
    """Express a site's *tilted* density, which has the true likelihood in its normal term's place.

    It is `anchored`, times the exponential of `drift`'s coefficients of z and z^2. Only a large
    drift renews `anchored`, and `anchor`: its own two coefficients, and the log of its peak.
    """
    reach, furthest = max(nodes[-1], -nodes[0]), 0.0
    for i in range(_LANES):
        drift[0, i] = marginal[0, i] / marginal[1, i] - pull[i] - anchor[0, i]
        drift[1, i] = 0.5 * (precision[i] - 1 / marginal[1, i]) - anchor[1, i]
        furthest = max(furthest, 2 * reach * abs(drift[0, i]) + reach**2 * abs(drift[1, i]))
    if furthest < _MOST_DRIFT:
        return
    drift.fill(0.0)
    for i in range(_LANES):
        anchor[0, i] = marginal[0, i] / marginal[1, i] - pull[i]
        anchor[1, i], anchor[2, i] = 0.5 * (precision[i] - 1 / marginal[1, i]), -1e300
    for q in range(len(nodes)):
        z = nodes[q]
        for i in range(_LANES):
            exponent = anchored[q, i] = joint[q, i] + z * (anchor[0, i] + z * anchor[1, i])
            anchor[2, i] = exponent if exponent > anchor[2, i] else anchor[2, i]
    for q in range(len(nodes)):
        for i in range(_LANES):
            anchored[q, i] = fast_exp(anchored[q, i] - anchor[2, i])


@kernel
def _tilt(anchored: Floats, nodes: Floats, drift: Floats, tilted: Floats, moments: Floats) -> None:
    """The tilted density at the nodes, and its total, mean and variance.

    On equally spaced nodes, the drift's exponential needs only two products for each.
    """
    start, spacing = nodes[0], nodes[1] - nodes[0]
    sums, factors = np.zeros((3, _LANES)), np.empty((3, _LANES))
    for i in range(_LANES):
        linear, square = drift[0, i], drift[1, i]
        factors[0, i] = fast_exp(start * (linear + start * square))
        factors[1, i] = fast_exp(spacing * (linear + (2 * start + spacing) * square))
        factors[2, i] = fast_exp(2 * spacing**2 * square)
    for q in range(0, len(nodes), NODES_A_PASS):  # as the passes cost more than the sums
        for i in range(_LANES):
            factor, ratio, total, first, second = factors[0, i], factors[1, i], 0.0, 0.0, 0.0
            for k in range(NODES_A_PASS):
                z, density = nodes[q + k], anchored[q + k, i] * factor
                tilted[q + k, i], factor, ratio = density, factor * ratio, ratio * factors[2, i]
                total, first, second = (
                    total + density,
                    first + density * z,
                    second + density * z * z,
                )
            factors[0, i], factors[1, i] = factor, ratio
            sums[0, i] += total
            sums[1, i] += first
            sums[2, i] += second
    for i in range(_LANES):
        mean = sums[1, i] / sums[0, i]
        moments[0, i], moments[1, i] = sums[0, i], mean
        moments[2, i] = sums[2, i] / sums[0, i] - mean**2


@kernel
def _move(lever: Floats, sizes: Floats, mean: Floats, cov: Floats) -> None:
    """Add multiples of the lever to the mean, and of its outer product to the covariance."""
    for a in range(len(lever)):
        for i in range(_LANES):
            mean[a, i] += sizes[0, i] * lever[a, i]
        for b in range(len(lever)):
            for i in range(_LANES):
                cov[a, b, i] += sizes[1, i] * lever[a, i] * lever[b, i]


@kernel
def add_products_across_sites(
    rows: Ints, amounts: Floats, sites: Ints, shares: Floats, weights: Floats, slopes: Floats,
    nodes: Floats, site_cov: Floats, outer: Floats,
) -> None:  # fmt: skip
    """What `expected_outer_product` gives within a site, for each pair of columns on two sites.

    Each gradient is expanded in its site's first Hermite polynomials, which correlate by powers of
    the sites' posterior correlation. Only one order of each pair is added.
    """
    n_sites, _, n_nodes = shares.shape
    width, n_local = rows.shape[1], slopes.shape[1]
    basis, terms = np.empty((n_sites, 2, n_nodes)), np.empty((width, n_local, 3))
    for i in range(len(rows)):
        for s in range(n_sites):
            centre, precision = 0.0, 1 / site_cov[i, s, s]
            for q in range(n_nodes):
                centre += shares[s, i, q] * nodes[q]
            for q in range(n_nodes):
                z = (nodes[q] - centre) * math.sqrt(precision)
                basis[s, 0, q] = shares[s, i, q] * z
                basis[s, 1, q] = shares[s, i, q] * (z * z - 1) * math.sqrt(0.5)
        for c in range(width):
            s, row, amount = sites[c], rows[i, c], amounts[i, c]
            for u in range(n_local):
                level = line = bend = 0.0
                for q in range(n_nodes):
                    level += shares[s, i, q] * slopes[row, u, q]
                    line += basis[s, 0, q] * slopes[row, u, q]
                    bend += basis[s, 1, q] * slopes[row, u, q]
                terms[c, u, 0], terms[c, u, 1] = amount * level, amount * line
                terms[c, u, 2] = amount * bend
        for c in range(width):
            for d in range(c):
                s, t, a, b = sites[c], sites[d], rows[i, c], rows[i, d]
                if s != t:
                    rho = site_cov[i, s, t] / math.sqrt(site_cov[i, s, s] * site_cov[i, t, t])
                    for u in range(n_local):
                        level, line = weights[i] * terms[c, u, 0], weights[i] * rho * terms[c, u, 1]
                        bend = weights[i] * rho * rho * terms[c, u, 2]
                        for v in range(n_local):
                            outer[a, u, b, v] += (
                                level * terms[d, v, 0]
                                + line * terms[d, v, 1]
                                + bend * terms[d, v, 2]
                            )
