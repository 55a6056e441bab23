"""The score test of freeing one item across groups, for any estimator and sampling design.

It is Boos's (1992) generalised score test. An ordinal item's contributions get their variance from
people simulated under the estimates: the sample's own understates it wherever a rare category
happens to be rarer still, which rejected 18% of clean items in a group of 120.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lvmodels.analysis.simulate import simulate_like
from lvmodels.arrays import Floats
from lvmodels.data.responses import Responses
from lvmodels.estimation.base import inverse, whitener
from lvmodels.estimation.solve import Solution, revisit
from lvmodels.problem import Problem
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices
from lvmodels.stability.pvalues import log_chi2_tail

_SIMULATED_PER_GROUP = 8000
_MOST_SIMULATED = 100_000


@dataclass(frozen=True)
class ItemTest:
    """`groups` are the estimates with the item freed, one Newton step from where it was tied."""

    statistic: float
    df: int
    groups: Sequence[Matrices]

    @property
    def log_p(self) -> float:
        """The log of the p-value."""
        return log_chi2_tail(self.statistic, float(self.df))


def untie(
    problem: Problem, layout: Layout, items: Collection[str]
) -> tuple[Layout, dict[str, list[int]], Floats]:
    """A layout in which each group has its own loadings and locations for these items.

    Also each item's new parameters, and how all parameters move with each of the old ones.
    """
    table, seen, added = [], set(), dict[str, list[int]]()
    sources = list(range(layout.n_free))
    for row in layout.table:
        measures = (row.op == "=~" and row.value != 0) or layout.is_location(row)
        asked = row.subject not in problem.codebook.unasked[row.group]
        tie = row.key, row.free, row.value
        if measures and asked and row.subject in items:
            if tie in seen:
                added.setdefault(row.subject, []).append(len(sources))
                sources.append(row.free)
                row = replace(row, free=len(sources) - 1, value=None, label="")
            seen.add(tie)
        table.append(row)
    wide = Layout(table, layout.items, layout.factors, layout.n_first_order)
    return wide, added, np.equal.outer(sources, np.arange(layout.n_free)) * 1.0


def score_tests(problem: Problem, solution: Solution, items: list[str]) -> dict[str, ItemTest]:
    """Test each item, leaving out changes that a group's trait distribution could make as well."""
    sample, n = problem.sample, len(problem.sample)
    wide, added, tied = untie(problem, solution.point.layout, items)
    ordinal = added.keys() & problem.codebook.categories.keys()
    copies = _copies(sample) if ordinal and not solution.defects else 0
    everyone = _with_simulated(sample, solution.groups, copies)
    point = revisit(wide, everyone, problem.estimator, None, wide.project(solution.groups)).point
    information = point.expected_information() / (1 + copies)
    # Freeing a parameter moves the old ones too, as they stop making up for it.
    refitted = tied @ inverse(tied.T @ information @ tied) @ tied.T @ information
    directions = np.eye(wide.n_free) - refitted
    contributions, tests = point.contributions(), {}
    for item, columns in added.items():
        moves = directions[:, columns] @ whitener(information[np.ix_(columns, columns)])
        left, axes = np.linalg.eigh(moves.T @ information @ moves)
        moves = moves @ axes[:, left > 1e-7] / np.sqrt(left[left > 1e-7])
        real, simulated = np.split(contributions @ moves, [n])
        if 0 < moves.shape[1] < len(sample.cluster_totals(real)) - 1:
            typical = simulated / np.sqrt(copies) if copies and item in ordinal else real
            white = _whitened_sum(real @ whitener(typical.T @ typical), sample)
            groups = wide.all_matrices(point.theta + moves @ real.sum(axis=0))
            tests[item] = ItemTest(float(white @ white), len(white), groups)
    return tests


def _whitened_sum(rows: Floats, sample: Responses) -> Floats:
    """The sum of rows that are white if independent, corrected for the clusters' design effects."""
    if sample.cluster is None:
        return rows.sum(axis=0)
    spread, axes = np.linalg.eigh(rows.T @ rows)
    totals = sample.cluster_totals(rows) @ (axes / np.sqrt(spread.clip(1e-12))) @ axes.T
    return rows.sum(axis=0) @ whitener(totals.T @ totals)


def _copies(sample: Responses) -> int:
    wanted = _SIMULATED_PER_GROUP / np.bincount(sample.group).min()
    return int(np.ceil(min(wanted, _MOST_SIMULATED / len(sample))))


def _with_simulated(sample: Responses, groups: Sequence[Matrices], copies: int) -> Responses:
    """The sample, then copies of its people with the same weights and gaps but new answers."""
    order = np.lexsort((sample.weights, *sample.observed.T, sample.group))  # ignores row order
    everyone = sample.take(np.concatenate([np.arange(len(sample)), np.repeat(order, copies)]))
    if copies:
        models = sample.take(np.repeat(order, copies))
        everyone.values[len(sample) :] = simulate_like(models, groups, np.random.default_rng(0))
    return replace(everyone, cluster=None)
