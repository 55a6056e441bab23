"""Loops over people for any likelihood of the form log sum_q exp(design @ table + log weight).

They know nothing of items or parameters. A person's row of the sparse design has the entries
`amounts[i]` at the table rows `rows[i]`; an amount of 0 is a missing answer. Posteriors (`shares`)
are sites x people x nodes, and `sites` says which one each column of the design depends on.
"""

from typing import Any, NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask, finite_kernel, kernel
from lvmodels.data.items import Items
from lvmodels.likelihood.lanes import WIDTH, aligned, filled, largest, load, store, total
from lvmodels.threads import in_threads

#: Nodes come in multiples of this, so that loops over them fill whole vector registers.
NODE_BLOCK = WIDTH
_MOST_PEOPLE = 4096  # in one run
#: A share of a posterior that rounding hides.
NOTHING = 1e-16


class Design(NamedTuple):
    """The table rows that each person's answers select, and how much of each."""

    rows: Ints
    amounts: Floats

    @classmethod
    def of(cls, items: Items, values: Floats) -> Design:
        """An ordinal answer selects its category's row; a numeric one takes 1, y and y^2."""
        width = len(items.names) + 2 * int((~items.ordinal).sum())
        design = cls(np.empty((len(values), width), np.uint32), np.empty((len(values), width)))

        def fill(people: slice) -> None:
            answers = np.ascontiguousarray(values[people])
            fill_design(answers, items.first_row, items.ordinal, *design.part(people))

        list(in_threads(fill, blocks(*values.shape), 16 * values.size))
        return design

    def part(self, people: slice) -> Design:
        """The design of some people."""
        return Design(self.rows[people], self.amounts[people])


def blocks(n_people: int, n_nodes: int, most: int | None = None) -> list[slice]:
    """Runs of people whose posteriors are small enough to hold at once."""
    size = min(most or _MOST_PEOPLE, max(2**24 // n_nodes, 1))
    return [slice(start, start + size) for start in range(0, n_people, size)]


def short_blocks(n_people: int, n_nodes: int) -> list[slice]:
    """Runs whose posteriors stay in the processor's cache, for work that has little to set up."""
    return blocks(n_people, n_nodes, min(max(2**19 // n_nodes, 256), _MOST_PEOPLE))


def posterior(design: Design, table: Floats, log_weights: Floats) -> tuple[Floats, Floats]:
    """Each person's log-likelihood and posterior over the nodes, where there is one site."""
    loglik, shares = np.empty(len(design.rows)), aligned(len(design.rows), len(log_weights))
    fill_posterior(*design, table, log_weights, loglik, shares)
    return loglik, shares


@kernel
def expectations(shares: Floats, functions: Floats) -> Floats:
    """Functions x people: `functions @ shares.T`, a product too thin for BLAS to do well."""
    means = np.empty((len(functions), len(shares)))
    for i in range(len(shares)):
        for k in range(len(functions)):
            running = filled(0.0)
            for q in range(0, shares.shape[1], WIDTH):
                running += load(shares, (i, q)) * load(functions, (k, q))
            means[k, i] = total(running)
    return means


def as_free_slopes(slopes: Floats, jacobian: Floats) -> tuple[Ints, Ints, Floats]:
    """The table's derivatives in the few free parameters that each row depends on.

    `slopes[r, l, q]` is the derivative of the table in row r's l-th local parameter, and
    `jacobian[r, l, p]` the derivative of that local parameter in the p-th free one. Row r has the
    entries from `starts[r]` on, and each entry has its `free` parameter and a derivative by node.
    """
    rows, free = jacobian.any(axis=1).nonzero()
    derivatives = aligned(len(rows), slopes.shape[2])
    np.matmul(jacobian[rows, None, :, free], slopes[rows], out=derivatives[:, None])
    starts = rows.searchsorted(np.arange(len(slopes) + 1))
    return starts.astype(np.uint32), free.astype(np.uint32), derivatives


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
def fast_exp(x: Any) -> Any:
    """exp(x) up to 48 to 1e-13, of a float or lanes, in arithmetic that vectorises, unlike libm."""
    t = max(x, -48.0) * (1 / 128)
    series = 1 / 720 + t * (1 / 5040 + t * (1 / 40320 + t * (1 / 362880 + t * (1 / 3628800))))
    y = 1.0 + t * (1.0 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * series)))))
    for _ in range(7):
        y *= y
    return y


@finite_kernel
def fill_posterior(
    rows: Ints, amounts: Floats, table: Floats, log_weights: Floats, loglik: Floats, shares: Floats
) -> None:
    """`posterior`, into given arrays."""
    n_nodes = len(log_weights)
    joint = np.empty(n_nodes + -n_nodes % WIDTH)
    prior = np.empty(len(joint))
    for q in range(len(prior)):
        prior[q] = log_weights[q] if q < n_nodes else -1e300
    for i in range(len(rows)):
        peaks, running = filled(-1e300), filled(0.0)
        for q in range(0, n_nodes, WIDTH):
            summed = load(prior, (q,))
            for s in range(rows.shape[1]):
                summed += amounts[i, s] * load(table, (rows[i, s], q))
            store(joint, (q,), summed)
            peaks = max(peaks, summed)
        peak = largest(peaks)
        for q in range(0, n_nodes, WIDTH):
            density = fast_exp(load(joint, (q,)) - peak)
            store(shares, (i, q), density)
            running += density
        mass = total(running)
        for q in range(0, n_nodes, WIDTH):
            store(shares, (i, q), load(shares, (i, q)) * (1 / mass))
        loglik[i] = peak + np.log(mass)


@kernel
def add_expected_counts(
    rows: Ints, amounts: Floats, sites: Ints, shares: Floats, weights: Floats, counts: Floats
) -> None:
    """Add to rows x nodes the gradient of the weighted log-likelihood in the table."""
    for i in range(len(rows)):
        for s in range(rows.shape[1]):
            row, site, amount = rows[i, s], sites[s], weights[i] * amounts[i, s]
            for q in range(0, counts.shape[1], WIDTH):
                store(
                    counts, (row, q), load(counts, (row, q)) + amount * load(shares, (site, i, q))
                )


@kernel
def add_contributions(
    rows: Ints, amounts: Floats, sites: Ints, shares: Floats, starts: Ints, free: Ints,
    derivatives: Floats, out: Floats,
) -> None:  # fmt: skip
    """Add each person's gradient: the posterior mean of their rows' `as_free_slopes`."""
    n_nodes, first, end = derivatives.shape[1], 0, 0
    for i in range(len(rows)):
        for s in range(rows.shape[1]):
            row, site, amount = rows[i, s], sites[s], amounts[i, s]
            if s == 0 or site != sites[s - 1]:
                first, end = 0, n_nodes + -n_nodes % WIDTH
                while first < end and total(load(shares, (site, i, first))) < NOTHING:
                    first += WIDTH
                while first < end and total(load(shares, (site, i, end - WIDTH))) < NOTHING:
                    end -= WIDTH
            for entry in range(starts[row], starts[row + 1]):
                expected = filled(0.0)
                for q in range(first, end, WIDTH):
                    expected += load(shares, (site, i, q)) * load(derivatives, (entry, q))
                out[i, free[entry]] += amount * total(expected)
