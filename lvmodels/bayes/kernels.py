"""The sampler's loops over people: two log-likelihoods, each with its pullback.

They know nothing of parameters. People with the same group and answers are computed once.
"""

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask, kernel
from lvmodels.likelihood.mixture import add_expected_counts, fill_design, fill_posterior


@kernel
def distinct_rows(values: Floats, group: Ints) -> tuple[Ints, Ints]:
    """The first person with each distinct group and row, and each person's place among those."""
    n, p = values.shape
    bits = values.view(np.uint64)
    first, places, n_found = np.empty(n, np.int64), np.empty(n, np.int64), 0
    size = 2 ** int(np.log2(n + 1) + 2)
    slots = np.full(size, -1, np.int32)
    for i in range(n):
        key = np.uint64(group[i])
        for j in range(p):
            key = (key ^ bits[i, j] ^ (key >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
        at = np.int64(key >> np.uint64(33)) & (size - 1)
        while slots[at] >= 0:
            other = first[slots[at]]
            differences = group[other] != group[i]
            for j in range(p):
                differences |= bits[other, j] != bits[i, j]
            if not differences:
                break
            at = (at + 1) & (size - 1)
        if slots[at] < 0:
            slots[at], first[n_found] = n_found, i
            n_found += 1
        places[i] = slots[at]
    return first[:n_found], places


@kernel
def mixture(
    tables: Floats, log_weights: Floats, values: Floats, answered: Mask, group: Ints,
    first_row: Ints, ordinal: Mask,
) -> tuple[Floats, Floats, Ints, Floats, Ints]:  # fmt: skip
    """Each person's log sum_q exp(design @ table + log weight), then what the pullback needs."""
    n_groups, n_rows, n_nodes = tables.shape
    answers = _with_nan(values, answered)
    first, places = distinct_rows(answers, group)
    width = len(ordinal) + 2 * int((~ordinal).sum())
    rows, amounts = np.empty((len(first), width), np.uint32), np.empty((len(first), width))
    fill_design(answers[first], first_row, ordinal, rows, amounts)
    for s in range(len(first)):
        for k in range(width):
            rows[s, k] += np.uint32(group[first[s]] * n_rows)
    loglik, shares = np.empty(len(first)), np.empty((len(first), n_nodes))
    stacked = np.ascontiguousarray(tables).reshape(n_groups * n_rows, n_nodes)
    if np.isfinite(stacked.sum()):
        fill_posterior(rows, amounts, stacked, log_weights, loglik, shares)
    else:  # thresholds out of order, or impossible correlations
        loglik.fill(-np.inf)
        shares.fill(0.0)
    return loglik[places], shares, rows, amounts, places


@kernel
def expected_counts(
    weights: Floats, tables: Floats, shares: Floats, rows: Ints, amounts: Floats, places: Ints
) -> Floats:
    """The gradient in the tables of the weighted sum of `mixture`."""
    n_groups, n_rows, n_nodes = tables.shape
    totals, counts = np.zeros(len(rows)), np.zeros((n_groups * n_rows, n_nodes))
    for i in range(len(places)):
        totals[places[i]] += weights[i]
    sites = np.zeros(rows.shape[1], np.uint32)
    add_expected_counts(rows, amounts, sites, shares.reshape(1, *shares.shape), totals, counts)
    return counts.reshape(n_groups, n_rows, n_nodes)


@kernel
def normal(
    means: Floats, covs: Floats, values: Floats, answered: Mask, group: Ints
) -> tuple[Floats, Floats, Floats, Ints]:
    """Each person's normal log density of what they answered, then what the pullback needs."""
    n, p = values.shape
    first, places = distinct_rows(answered.astype(np.float64), group)
    precisions, constants = np.empty((len(first), p, p)), np.empty(len(first))
    for s in range(len(first)):
        constants[s] = _invert(covs[group[first[s]]], answered[first[s]], precisions[s])
    loglik, pulls, deviation = np.empty(n), np.empty((n, p)), np.empty(p)
    for i in range(n):
        for a in range(p):
            deviation[a] = values[i, a] - means[group[i], a]
        distance, s = 0.0, places[i]
        for a in range(p):
            pull = 0.0
            for b in range(p):
                pull += precisions[s, a, b] * deviation[b]
            pulls[i, a] = pull
            distance += pull * deviation[a]
        loglik[i] = constants[s] - 0.5 * distance
    return loglik, pulls, precisions, places


@kernel
def normal_gradient(
    weights: Floats, covs: Floats, group: Ints, pulls: Floats, precisions: Floats, places: Ints
) -> tuple[Floats, Floats]:
    """The gradient in the means and covariances of the weighted sum of `normal`."""
    n_groups, p, _ = covs.shape
    by_mean, by_cov = np.zeros((n_groups, p)), np.zeros((n_groups, p, p))
    totals, owner = np.zeros(len(precisions)), np.zeros(len(precisions), np.int64)
    for i in range(len(pulls)):
        g = owner[places[i]] = group[i]
        totals[places[i]] += weights[i]
        for a in range(p):
            pull = weights[i] * pulls[i, a]
            by_mean[g, a] += pull
            for b in range(p):
                by_cov[g, a, b] += 0.5 * pull * pulls[i, b]
    for s in range(len(precisions)):
        for a in range(p):
            for b in range(p):
                by_cov[owner[s], a, b] -= 0.5 * totals[s] * precisions[s, a, b]
    return by_mean, by_cov


@kernel
def _with_nan(values: Floats, answered: Mask) -> Floats:
    found = np.empty(values.shape)
    for i in range(len(values)):
        for j in range(values.shape[1]):
            found[i, j] = values[i, j] if answered[i, j] else np.nan
    return found


@kernel
def _invert(cov: Floats, given: Mask, out: Floats) -> float:
    """Fill `out` with the given items' precision, and return the log normalising constant."""
    p, constant = len(cov), 0.0
    column = np.empty(p)
    out.fill(0.0)
    for j in range(p):  # border the inverse with one item at a time
        if given[j]:
            residual = cov[j, j]
            for a in range(j):
                column[a] = 0.0
                for b in range(j):
                    column[a] += out[a, b] * cov[j, b]
                residual -= column[a] * cov[j, a]
            if not residual > 0:
                return -np.inf
            column[j] = -1.0
            for a in range(j + 1):
                for b in range(j + 1):
                    out[a, b] += column[a] * column[b] / residual
            constant -= 0.5 * np.log(2 * np.pi * residual)
    return constant
