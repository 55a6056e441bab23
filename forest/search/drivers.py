"""Which items or trait moments account for the difference between a split's two sides."""

import math

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask, kernel
from lvmodels.spec.layout import Layout
from lvmodels.spec.table import Parameter
from lvmodels.stability.focus import with_every_anchor_free
from lvmodels.stability.pvalues import log_chi2_tail

_MOST_DRIVERS = 5


class Drivers:
    """Candidates are each item's parameters, each factor's mean, its variance and its relations.

    Anchors are freed too, as a marker can be as biased as any item.
    """

    def __init__(self, layout: Layout, net_of_trait: bool) -> None:
        self.layout = with_every_anchor_free(layout)
        candidate_of = {row.free: _candidate(row, layout) for row in self.layout.table}
        candidates = [candidate_of[i] for i in range(self.layout.n_free)]
        self.names = list(dict.fromkeys(candidates))
        self.owners = np.array([self.names.index(name) for name in candidates])
        self.given = np.array([net_of_trait and n not in layout.items.names for n in self.names])

    def of(self, contributions: Floats, gram: Floats, goes_left: Mask) -> tuple[str, ...]:
        """Candidates by forward selection: each is the strongest, net of those before it."""
        share = goes_left.mean()
        difference = goes_left @ contributions / math.sqrt(share * (1 - share))
        return tuple(self.names[i] for i in _select(gram, difference, self.owners, self.given))


def _candidate(row: Parameter, layout: Layout) -> str:
    if row.subject not in layout.factors:
        return row.subject
    if row.op == "~1":
        return f"mean of {row.lhs}"
    return f"variance of {row.lhs}" if row.lhs == row.rhs else "factor correlations"


@kernel
def _eliminate(
    gram: Floats, difference: Floats, columns: Ints, floors: Floats
) -> tuple[float, int]:
    """Regress these columns out, in place; the LM statistic that they held, and its df."""
    statistic, df = 0.0, 0
    for j in columns:
        pivot, lead = gram[j, j], difference[j]
        if pivot > floors[j]:
            statistic, df, row = statistic + lead * lead / pivot, df + 1, gram[j].copy()
            for a in range(len(row)):
                difference[a] -= row[a] * lead / pivot
                for b in range(len(row)):
                    gram[a, b] -= row[a] / pivot * row[b]
    return statistic, df


@kernel
def _select(gram: Floats, difference: Floats, owners: Ints, given: Mask) -> list[int]:
    gram, difference, floors = gram.copy(), difference.copy(), np.empty(len(owners))
    for j in range(len(owners)):
        floors[j] = 1e-8 * gram[j, j]
    for candidate in range(len(given)):
        if given[candidate]:
            _eliminate(gram, difference, np.nonzero(owners == candidate)[0], floors)
    chosen: list[int] = [0][:0]
    while len(chosen) < _MOST_DRIVERS:
        best, best_log_p = -1, math.log(0.05 / len(given))
        for candidate in range(len(given)):
            own = np.nonzero(owners == candidate)[0]
            block, leads, own_floors = (
                np.empty((len(own), len(own))),
                np.empty(len(own)),
                np.empty(len(own)),
            )
            for a in range(len(own)):
                leads[a], own_floors[a] = difference[own[a]], floors[own[a]]
                for b in range(len(own)):
                    block[a, b] = gram[own[a], own[b]]
            statistic, df = _eliminate(block, leads, np.arange(len(own)), own_floors)
            if df and log_chi2_tail(statistic, df * 1.0) < best_log_p:
                best, best_log_p = candidate, log_chi2_tail(statistic, df * 1.0)
        if best < 0:
            break
        chosen.append(best)
        _eliminate(gram, difference, np.nonzero(owners == best)[0], floors)
    return chosen
