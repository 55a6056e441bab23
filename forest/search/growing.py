"""Growing all trees together, level by level, so that each distinct node is visited once."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from forest.records import Leaf, LeafFit, Node, Split, Trees
from forest.rules import Condition, Rule, narrowed
from forest.search.nodes import Division, Grower, Outcome, Visit
from lvmodels.arrays import Floats, Ints
from lvmodels.estimation.solve import Solution

_ROWS_PER_TASK = 20_000  # below this, sending work to another process costs more than it saves
_TASKS_PER_WORKER = 12
_NO_TREES = np.empty(0, int)


@dataclass
class _Pending:
    node: int
    rows: Ints
    search_rows: Ints
    trees: list[Ints] = field(default_factory=list)


def grow(grower: Grower, numbers: Floats, rows: Ints, root: tuple[Solution, Solution]) -> Trees:
    """The trees on these rows. `numbers` is covariates x people; `root` holds the root's fits."""
    settings = grower.settings
    bar = tqdm(
        total=settings.n_trees * len(rows), desc="Growing", disable=not settings.progress,
        bar_format="{l_bar}{bar}| {elapsed}", delay=2, mininterval=0.5, leave=False,
    )  # fmt: skip
    # Nodes are too small for BLAS threads to help. Copy-on-write maps stay writable for numba.
    workers = Parallel(settings.n_jobs, return_as="generator", batch_size=1, mmap_mode="c")
    with bar, workers, threadpool_limits(1):
        growth = _Growth(grower, numbers, rows.astype(np.int32), bar)
        while growth.frontier:
            level, visits = growth.next_level()
            outcomes = _outcomes(grower, visits, workers, root if growth.depth == 1 else None)
            for pending, outcome in zip(level, outcomes, strict=True):
                growth.record(pending, outcome)
    return growth.finished()


def _outcomes(
    grower: Grower, visits: list[Visit], workers: Parallel, root: tuple[Solution, Solution] | None
) -> Iterator[Outcome]:
    work = np.cumsum([len(visit.search_rows) for visit in visits])
    n_workers = effective_n_jobs(grower.settings.n_jobs)
    task_of = (work - 1) // max(work[-1] // (n_workers * _TASKS_PER_WORKER), _ROWS_PER_TASK)
    if n_workers == 1 or task_of[0] == task_of[-1]:
        yield from (grower.visit(visit, root) for visit in visits)
        return
    yield grower.visit(visits[0], root)  # what this compiles, the workers load from the cache
    ends = [1, *(np.flatnonzero(np.diff(task_of[1:])) + 2), len(visits)]
    tasks = (delayed(grower.visit_all)(visits[a:b]) for a, b in pairwise(ends))
    for outcomes in workers(tasks):
        yield from outcomes


class _Growth:
    """The bookkeeping. Its order is fixed, so the forest does not depend on the workers."""

    def __init__(self, grower: Grower, numbers: Floats, rows: Ints, bar: tqdm) -> None:
        self.settings, self.numbers, self.bar, self.depth = grower.settings, numbers, bar, 0
        self.found = Trees([Node((), len(rows))])
        self.node_of: dict[Rule, int] = {(): 0}
        self.ended: dict[int, list[Ints]] = {}
        self.fits: dict[int, LeafFit] = {}
        # Keyed by node and, under subsampling, by the tree whose own rows it is searched on.
        self.frontier: dict[tuple[int, int], _Pending] = {}
        trees = np.arange(self.settings.n_trees)
        if self.settings.subsample == 1:
            self._queue(0, rows, rows, trees)
            return
        rng, size = np.random.default_rng(self.settings.seed), self.settings.subsample * len(rows)
        for tree in trees[:, None]:
            self._queue(0, rows, np.sort(rng.choice(rows, round(size), replace=False)), tree)

    def next_level(self) -> tuple[list[_Pending], list[Visit]]:
        level, self.frontier, self.depth = list(self.frontier.values()), {}, self.depth + 1
        seed = self.settings.seed or 0
        return level, [
            Visit(
                np.concatenate(p.trees),
                p.rows,
                p.search_rows,
                self.depth - 1,
                (seed, self.depth, i),
            )
            for i, p in enumerate(level)
        ]

    def record(self, pending: _Pending, outcome: Outcome) -> None:
        for division in outcome.divisions:
            self._split(pending, division)
        if outcome.leaf:
            self.fits.setdefault(pending.node, outcome.leaf)
        if len(outcome.ended):
            if pending.node not in self.ended and pending.node not in self.fits:
                self._queue(pending.node, pending.rows, pending.rows, _NO_TREES)
            self.ended.setdefault(pending.node, []).append(outcome.ended)
            self.bar.update(len(outcome.ended) * len(pending.rows))

    def finished(self) -> Trees:
        self.found.leaves = [
            Leaf(node, self.fits[node], np.sort(np.concatenate(trees)))
            for node, trees in sorted(self.ended.items())
        ]
        return self.found

    def _split(self, parent: _Pending, division: Division) -> None:
        cut, children = division.cut, []
        for condition, side in ((cut.left, division.goes_left), (cut.right, ~division.goes_left)):
            rows = search_rows = parent.search_rows[side]
            if len(parent.rows) > len(side):
                rows = parent.rows[condition.holds(self.numbers[condition.covariate, parent.rows])]
            children.append(self._node(parent.node, condition, len(rows)))
            self._queue(children[-1], rows, search_rows, division.trees)
        self.found.splits.append(
            Split(parent.node, cut, (children[0], children[1]), division.trees)
        )

    def _node(self, parent: int, condition: Condition, n: int) -> int:
        nodes = self.found.nodes
        rule = narrowed(nodes[parent].rule, condition)
        if self.node_of.setdefault(rule, len(nodes)) == len(nodes):
            nodes.append(Node(rule, n, parent, condition))
        return self.node_of[rule]

    def _queue(self, node: int, rows: Ints, search_rows: Ints, trees: Ints) -> None:
        key = node, -1 if len(search_rows) == len(rows) else int(trees[0])
        self.frontier.setdefault(key, _Pending(node, rows, search_rows)).trees.append(trees)
