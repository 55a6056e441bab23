"""Which items or trait moments account for the difference between a split's two sides."""

import math
from collections.abc import Callable

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask, kernel
from lvmodels.estimation.solve import Solution
from lvmodels.spec.layout import Layout
from lvmodels.spec.parameter import Parameter
from lvmodels.stability.focus import centred, with_every_anchor_free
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
        owners = [self.names.index(name) for name in candidates]
        self._order = np.argsort(owners, kind="stable")
        self._starts = np.cumsum([0, *np.bincount(owners)])
        self._given = np.array([net_of_trait and n not in layout.items.names for n in self.names])

    def at(self, solution: Solution) -> Callable[[Mask], tuple[str, ...]]:
        """What names the drivers of any division of this solution's people."""
        contributions, order = centred(solution.contributions(self.layout), solution), self._order
        gram = (contributions.T @ contributions).take(order, axis=0).take(order, axis=1)

        def explain(goes_left: Mask) -> tuple[str, ...]:
            share = np.count_nonzero(goes_left) / len(goes_left)
            difference = (goes_left @ contributions)[order] / math.sqrt(share * (1 - share))
            chosen = _select(gram.copy(), difference, self._starts, self._given)
            return tuple(self.names[i] for i in chosen.tolist())

        return explain


def _candidate(row: Parameter, layout: Layout) -> str:
    if row.subject not in layout.factors:
        return row.subject
    if row.op == "~1":
        return f"mean of {row.lhs}"
    return f"variance of {row.lhs}" if row.lhs == row.rhs else "factor correlations"


@kernel
def _select(gram: Floats, difference: Floats, starts: Ints, given: Mask) -> Ints:
    """Forward selection, in place: each driver is the strongest, net of those before it."""
    floors = np.empty(len(gram))
    for j in range(len(gram)):
        floors[j] = 1e-8 * gram[j, j]
    for c in range(len(given)):
        if given[c]:
            _eliminate(gram, difference, floors, starts[c], starts[c + 1])
    chosen = np.empty(_MOST_DRIVERS, np.int64)
    for place in range(_MOST_DRIVERS):
        best, best_log_p = -1, math.log(0.05 / len(given))
        for c in range(len(given)):
            a, b = starts[c], starts[c + 1]
            block, leads = gram[a:b, a:b].copy(), difference[a:b].copy()
            statistic, df = _eliminate(block, leads, floors[a:b], np.intp(0), b - a)
            log_p = log_chi2_tail(statistic, df)
            if log_p < best_log_p:
                best, best_log_p = c, log_p
        if best < 0:
            return chosen[:place]
        chosen[place] = best
        _eliminate(gram, difference, floors, starts[best], starts[best + 1])
    return chosen


@kernel
def _eliminate(
    gram: Floats, difference: Floats, floors: Floats, start: int, end: int
) -> tuple[float, float]:
    """Regress a run of columns out, in place; the LM statistic that they held, and its df."""
    statistic, df, row = 0.0, 0.0, np.empty(len(gram))
    for j in range(start, end):
        pivot, lead = gram[j, j], difference[j]
        if pivot > floors[j]:
            statistic, df = statistic + lead * lead / pivot, df + 1
            for a in range(len(row)):
                row[a] = gram[j, a]
            for a in range(len(row)):
                slope = row[a] / pivot
                difference[a] -= slope * lead
                for b in range(len(row)):
                    gram[a, b] -= slope * row[b]
    return statistic, df
