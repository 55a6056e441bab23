"""The score test of freeing one item across groups, for any estimator and sampling design.

It is Boos's (1992) generalised score test, with the variance of the sample's own contributions.
People simulated under the estimates mend two things that make it reject too often:

- The sample understates the variance wherever a rare category happens to be rarer still. Such an
  item takes the variance's shape from the simulated people, and its size from both.
- Least squares finds people's influence on a polychoric correlation by the information equality,
  which needs normal latent responses. So its equations are set up on the simulated people, which
  makes a real person's contribution a fixed function of their answers, however these are spread.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.data.responses import Responses
from lvmodels.estimation.solve import Solution, revisit
from lvmodels.generating.answers import simulate_like
from lvmodels.inference.net_scores import REAL_WEIGHT, NetScores
from lvmodels.problem import Problem
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.parameter import Parameter
from lvmodels.stability.pvalues import log_chi2_tail

_RARE = 500  # answers in one category and group
_SIMULATED_PER_GROUP = 8000
_MOST_SIMULATED = 100_000


@dataclass(frozen=True)
class ItemTest:
    """`theta` has the estimates with the item freed, one Newton step from where it was tied."""

    statistic: float
    df: int
    layout: Layout
    theta: Floats

    @property
    def log_p(self) -> float:
        """The log of the p-value."""
        return log_chi2_tail(self.statistic, float(self.df))


class Untied(NamedTuple):
    """A wider layout, each item's `added` parameters, and the row that each of those was."""

    layout: Layout
    added: dict[str, list[int]]
    rows: list[Parameter]


def untie(problem: Problem, layout: Layout, items: Collection[str]) -> Untied:
    """Give each group its own loadings and locations for these items."""
    table, seen, added = [], set(), dict[str, list[int]]()
    untied: list[Parameter] = []
    for row in layout.table:
        measures = (row.op == "=~" and row.value != 0) or layout.is_location(row)
        asked = row.subject not in problem.codebook.unasked[row.group]
        tie = row.key, row.tie
        if measures and asked and row.subject in items:
            if tie in seen:
                place = layout.n_free + len(untied)
                added.setdefault(row.subject, []).append(place)
                untied.append(row)
                row = replace(row.freed(place), label="")
            seen.add(tie)
        table.append(row)
    wide = Layout(table, layout.items, layout.factors, layout.n_first_order)
    return Untied(wide, added, untied)


def score_tests(problem: Problem, solution: Solution, items: list[str]) -> dict[str, ItemTest]:
    """Test each item, leaving out changes that a group's trait distribution could make as well."""
    sample = problem.sample
    wide, added, untied = untie(problem, solution.point.layout, items)
    if not added:
        return {}
    rare = added.keys() & _with_rare_category(sample)
    is_polychoric = problem.estimator != "ml" and sample.items.any_ordinal
    if (rare or is_polychoric) and not solution.defects:
        everyone = _with_simulated(sample, solution.groups)
    else:
        everyone, rare = replace(sample, cluster=None), set()
    real_share = everyone.weights[: len(sample)].sum() / len(everyone)
    point = revisit(wide, everyone, problem.estimator, None, wide.project(solution.groups)).point
    scores = NetScores(point, untied, sample)
    n_units, tests = sample.cluster_places.max() + 1, {}
    for item, columns in added.items():
        move = scores.move(columns)
        if 0 < move.df < n_units - 1:
            statistic, df = scores.test(move, item in rare)
            theta = point.theta + scores.in_point(move, move.step) / real_share
            tests[item] = ItemTest(statistic, df, wide, theta)
    return tests


def _with_rare_category(sample: Responses) -> set[str]:
    counts, items = sample.category_counts, sample.items
    rare = (counts < _RARE) & items.has_category & counts.any(axis=2, keepdims=True)
    return set(compress(items.names, rare.any(axis=(0, 2))))


def _with_simulated(sample: Responses, groups: Sequence[Matrices]) -> Responses:
    """The sample, then copies of its people with new answers, which carry nearly all the weight."""
    n = len(sample)
    wanted = _SIMULATED_PER_GROUP / np.bincount(sample.group).min()
    order = np.lexsort((sample.weights, *sample.observed.T, sample.group))  # ignores row order
    copied = np.repeat(order, np.ceil(min(wanted, _MOST_SIMULATED / n)).astype(int))
    everyone = sample.take(np.concatenate([np.arange(n), copied]))
    everyone.values[n:] = simulate_like(sample.take(copied), groups, np.random.default_rng(0))
    weights = np.concatenate([REAL_WEIGHT * sample.weights, sample.weights[copied]])
    return replace(everyone, sampling_weights=weights, cluster=None)
