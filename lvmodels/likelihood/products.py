"""The posterior mean of the complete-data gradient's outer product, for Louis's identity.

People are counted by pair of table rows first, a block of nodes at a time. Only those counts meet
the table's derivatives. Each matrix here is a *half*, which gives the whole with its transpose.
"""

import numpy as np

from lvmodels.arrays import Floats, Ints, kernel
from lvmodels.likelihood.bundles import Bundles
from lvmodels.likelihood.lanes import WIDTH, aligned, load, store, total
from lvmodels.likelihood.mixture import Design

#: Rows whose pairs stay in the processor's cache.
CACHED_ROWS = 128
_NEGLIGIBLE = 1e-6  # of a posterior, in one block of nodes


def expected_outer_product(
    design: Design, shares: Floats, weights: Floats, slopes: Floats, bundles: Bundles | None = None
) -> Floats:
    """For one site, in the locals. The same people's `bundles` have fewer pairs to count."""
    n_rows, n_local, n_nodes = slopes.shape
    half = np.zeros((n_rows, n_local, n_rows, n_local))
    pairs = selected = aligned(n_rows, n_rows, WIDTH)
    members = None
    if bundles and bundles.rows.shape[1] < design.rows.shape[1]:
        design, members = Design(bundles.rows, np.ones(bundles.rows.shape)), bundles.members
        selected = aligned(len(members), len(members), WIDTH)
    for first in range(0, n_nodes, WIDTH):
        selected.fill(0.0)
        if _count_pairs(*design, shares, first, weights, selected):
            if members is not None:
                pairs.fill(0.0)
                _unbundle(selected, members, pairs)
            _add_products(pairs, slopes, first, half)
    square = half.reshape(n_rows * n_local, -1)
    return square + square.T


@kernel
def _count_pairs(
    rows: Ints, amounts: Floats, shares: Floats, first: int, weights: Floats, pairs: Floats
) -> int:
    """Add to the upper triangle, at the nodes from `first` on. Return how many people counted."""
    present, n_present = np.empty(len(rows), np.uint32), 0
    for i in range(len(rows)):
        present[n_present] = i
        n_present += total(load(shares, (i, first))) >= _NEGLIGIBLE
    for s in range(rows.shape[1]):  # outermost, as one column's pairs fit in the nearest cache
        for i in present[:n_present]:
            a, share = rows[i, s], weights[i] * amounts[i, s] * load(shares, (i, first))
            store(pairs, (a, a, 0), load(pairs, (a, a, 0)) + 0.5 * amounts[i, s] * share)
            for t in range(s + 1, rows.shape[1]):
                at = a, rows[i, np.uint64(t)], 0
                store(pairs, at, load(pairs, at) + amounts[i, np.uint64(t)] * share)
    return n_present


@kernel
def _unbundle(of_bundles: Floats, members: Ints, pairs: Floats) -> None:
    """Add each pair of the bundles' rows to the pairs of their members, in the upper triangle."""
    for one in range(len(members)):
        for other in range(one, len(members)):
            count = load(of_bundles, (one, other, 0))
            for u in range(members.shape[1] if total(count) else 0):
                for v in range(members.shape[1]):
                    a, b = members[one, u], members[other, v]
                    if max(a, b) < len(pairs):
                        at = min(a, b), max(a, b), 0
                        store(pairs, at, load(pairs, at) + count)


@kernel
def _add_products(pairs: Floats, slopes: Floats, first: int, half: Floats) -> None:
    n_rows, n_local, _ = slopes.shape
    for a in range(n_rows):
        for b in range(a, n_rows):
            for u in range(n_local):
                weighted = load(pairs, (a, b, 0)) * load(slopes, (a, u, first))
                for v in range(n_local):
                    half[a, u, b, v] += total(weighted * load(slopes, (b, v, first)))
