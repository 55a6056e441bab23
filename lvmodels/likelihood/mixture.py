"""Loops over people for any likelihood of the form log sum_q exp(design @ table + log weight).

They know nothing of items or parameters. A person's row of the sparse design has the entries
`amounts[i]` at the table rows `rows[i]`; an amount of 0 is a missing answer. Posteriors (`shares`)
are sites x people x nodes, and `sites` says which one each column of the design depends on.
"""

from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask, finite_kernel, kernel
from lvmodels.data.items import Items

#: Nodes come in multiples of this, so that loops over them fill whole vector registers.
NODE_BLOCK = 16
_NEGLIGIBLE = 1e-6


class Design(NamedTuple):
    """The table rows that each person's answers select, and how much of each."""

    rows: Ints
    amounts: Floats

    @classmethod
    def of(cls, items: Items, values: Floats) -> Design:
        """An ordinal answer selects its category's row; a numeric one takes 1, y and y^2."""
        width = len(items.names) + 2 * int((~items.ordinal).sum())
        design = cls(np.empty((len(values), width), np.uint32), np.empty((len(values), width)))
        fill_design(np.ascontiguousarray(values), items.first_row, items.ordinal, *design)
        return design

    def part(self, people: slice) -> Design:
        """The design of some people."""
        return Design(self.rows[people], self.amounts[people])


def blocks(n_people: int, n_nodes: int) -> list[slice]:
    """Runs of people whose posteriors are small enough to hold at once."""
    size = min(4096, max(2**24 // n_nodes, 1))
    return [slice(start, start + size) for start in range(0, n_people, size)]


def posterior(design: Design, table: Floats, log_weights: Floats) -> tuple[Floats, Floats]:
    """Each person's log-likelihood and posterior over the nodes, where there is one site."""
    loglik, shares = np.empty(len(design.rows)), np.empty((len(design.rows), len(log_weights)))
    fill_posterior(*design, table, log_weights, loglik, shares)
    return loglik, shares


def expected_outer_product(
    design: Design, shares: Floats, weights: Floats, slopes: Floats
) -> Floats:
    """One site's posterior mean of the complete-data gradient's outer product, in the locals."""
    n_rows, n_local, _ = slopes.shape
    outer = np.zeros((n_rows, n_local, n_rows, n_local))
    pairs = np.empty((n_rows, n_rows, NODE_BLOCK))
    _outer_product(*design, shares, weights, slopes, pairs, outer)
    half = outer.reshape(n_rows * n_local, -1)
    return half + half.T


@kernel
def fill_design(
    values: Floats, first_row: Ints, ordinal: Mask, rows: Ints, amounts: Floats
) -> None:
    """`Design.of`, into given arrays, for other kernels to call."""
    for i in range(len(values)):
        at = 0
        for j in range(values.shape[1]):
            given = not np.isnan(values[i, j])
            y = values[i, j] if given else 0.0
            if ordinal[j]:
                rows[i, at], amounts[i, at] = first_row[j] + int(y), given
                at += 1
            else:
                amount = 1.0 * given
                for power in range(3):
                    rows[i, at], amounts[i, at] = first_row[j] + power, amount
                    at, amount = at + 1, amount * y


@finite_kernel
def fast_exp(x: float) -> float:
    """exp(x) for x up to 48 to 1e-13, in plain arithmetic, which vectorises where libm does not."""
    t = max(x, -48.0) / 128
    series = 1 / 720 + t * (1 / 5040 + t * (1 / 40320 + t * (1 / 362880 + t / 3628800)))
    y = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * series)))))
    for _ in range(7):
        y *= y
    return y


@finite_kernel
def fill_posterior(
    rows: Ints, amounts: Floats, table: Floats, log_weights: Floats, loglik: Floats, shares: Floats
) -> None:
    """`posterior`, into given arrays."""
    n_nodes, in_fours = len(log_weights), rows.shape[1] // 4 * 4
    joint = np.empty(n_nodes)
    for i in range(len(rows)):
        for q in range(n_nodes):
            joint[q] = log_weights[q]
        for s in range(0, in_fours, 4):  # four rows a pass, as the passes cost more than the sums
            a, b, c, d = rows[i, s], rows[i, s + 1], rows[i, s + 2], rows[i, s + 3]
            u, v, w, x = amounts[i, s], amounts[i, s + 1], amounts[i, s + 2], amounts[i, s + 3]
            for q in range(n_nodes):
                joint[q] += u * table[a, q] + v * table[b, q] + w * table[c, q] + x * table[d, q]
        for s in range(in_fours, rows.shape[1]):
            a, u = rows[i, s], amounts[i, s]
            for q in range(n_nodes):
                joint[q] += u * table[a, q]
        peak = joint[0]
        for q in range(n_nodes):
            peak = joint[q] if joint[q] > peak else peak
        total = 0.0
        for q in range(n_nodes):
            joint[q] = fast_exp(joint[q] - peak)
            total += joint[q]
        for q in range(n_nodes):
            shares[i, q] = joint[q] / total
        loglik[i] = peak + np.log(total)


@kernel
def add_expected_counts(
    rows: Ints, amounts: Floats, sites: Ints, shares: Floats, weights: Floats, counts: Floats
) -> None:
    """Add to rows x nodes the gradient of the weighted log-likelihood in the table."""
    share = np.empty(shares.shape[2])  # a local copy, which the compiler knows is not `counts`
    for i in range(len(rows)):
        for s in range(rows.shape[1]):
            if s == 0 or sites[s] != sites[s - 1]:
                site = sites[s]
                for q in range(len(share)):
                    share[q] = weights[i] * shares[site, i, q]
            row, amount = rows[i, s], amounts[i, s]
            for q in range(len(share)):
                counts[row, q] += amount * share[q]


@kernel
def add_contributions(
    rows: Ints, amounts: Floats, sites: Ints, shares: Floats, slopes: Floats, jacobian: Floats,
    out: Floats,
) -> None:  # fmt: skip
    """Add each person's gradient, by the chain rule.

    `slopes[r, l, q]` is the derivative of the table in row r's l-th local parameter, and
    `jacobian[r, l, p]` the derivative of that local parameter in the p-th free one.
    """
    n_rows, n_local, n_nodes = slopes.shape
    # A local parameter depends on few free ones, so list those.
    n_linked, linked = np.zeros((n_rows, n_local), np.uint32), np.empty(jacobian.shape, np.uint32)
    for row in range(n_rows):
        for local in range(n_local):
            for free in range(jacobian.shape[2]):
                if jacobian[row, local, free] != 0:
                    linked[row, local, n_linked[row, local]] = free
                    n_linked[row, local] += 1
    for i in range(len(rows)):
        for s in range(rows.shape[1]):
            row, site = rows[i, s], sites[s]
            for local in range(n_local):
                if n_linked[row, local]:
                    expected = 0.0
                    for q in range(n_nodes):
                        expected += shares[site, i, q] * slopes[row, local, q]
                    for at in range(n_linked[row, local]):
                        free = linked[row, local, at]
                        out[i, free] += amounts[i, s] * expected * jacobian[row, local, free]


@kernel
def _outer_product(
    rows: Ints,
    amounts: Floats,
    shares: Floats,
    weights: Floats,
    slopes: Floats,
    pairs: Floats,
    outer: Floats,
) -> None:
    """Counts the pairs of rows first, a block of nodes at a time; fills half of `outer`."""
    n_rows, n_local, n_nodes = slopes.shape
    width = pairs.shape[2]
    share = np.empty(width)
    for block in range(n_nodes // width):
        first = np.uint64(block * width)
        pairs.fill(0.0)
        for i in range(len(rows)):
            mass = 0.0
            for q in range(width):
                share[q] = weights[i] * shares[i, first + np.uint64(q)]
                mass += share[q]
            if mass < _NEGLIGIBLE * weights[i]:
                continue
            for s in range(rows.shape[1]):
                a = rows[i, s]
                for t in range(s, rows.shape[1]):
                    b, amount = rows[i, t], amounts[i, s] * amounts[i, t]
                    for q in range(width):
                        pairs[a, b, q] += amount * share[q]
        for a in range(n_rows):
            for b in range(a, n_rows):
                for u in range(n_local):
                    for q in range(width):
                        share[q] = pairs[a, b, q] * slopes[a, u, first + np.uint64(q)]
                    for v in range(n_local):
                        total = 0.0
                        for q in range(width):
                            total += share[q] * slopes[b, v, first + np.uint64(q)]
                        outer[a, u, b, v] += total if a < b else total / 2
