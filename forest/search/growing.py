"""Growing all trees together, level by level, so that each distinct node is visited once."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from forest.search.drawing import luck
from forest.search.nodes import Division, Grower, Outcome, Visit, runs
from forest.trees.records import Leaf, LeafFit, Node, Split, Trees
from forest.trees.rules import Condition, Rule, narrowed
from lvmodels.arrays import Floats, Ints
from lvmodels.parallel import is_watched, workers
from lvmodels.partition import Subsample

_ROWS_PER_TASK = 20_000  # below this, sending work to another process costs more than it saves
_TASKS_PER_WORKER = 30
_NO_TREES = np.empty(0, int)


@dataclass
class _Pending:
    node: int
    rows: Ints
    search_rows: Ints
    trees: list[Ints] = field(default_factory=list)


def grow(grower: Grower, numbers: Floats, rows: Ints, root: Callable[[], Subsample]) -> Trees:
    """The trees on these rows. `numbers` is covariates x people; `root` gives their fit."""
    settings = grower.settings
    is_silent = not (settings.progress and is_watched())
    bar = tqdm(
        total=settings.n_trees * len(rows), desc="Growing", disable=is_silent,
        bar_format="{l_bar}{bar}| {elapsed}", delay=2, mininterval=0.5, leave=False,
    )  # fmt: skip
    # Nodes are too small for BLAS threads to help. Copy-on-write maps stay writable for numba.
    pool = workers(settings.n_jobs, return_as="generator", batch_size=1, mmap_mode="c")
    with bar, pool, threadpool_limits(1):
        growth = _Growth(grower, numbers, rows.astype(np.int32), bar)
        while growth.frontier:
            level = growth.next_level()
            # Made one at a time to spare memory, but always in this order, which fixes their luck.
            visits, n_rows = map(growth.visit, level), sum(len(p.search_rows) for p in level)
            outcomes = _outcomes(grower, visits, n_rows, pool, None if growth.depth else root)
            for pending, outcome in zip(level, outcomes, strict=True):
                growth.record(pending, outcome)
    return growth.finished()


def _outcomes(
    grower: Grower,
    visits: Iterator[Visit],
    n_rows: int,
    pool: Parallel,
    root: Callable[[], Subsample] | None,
) -> Iterator[Outcome]:
    """In order. Workers get runs of visits with about equal shares of the `n_rows`."""
    first = next(visits)
    yield from grower.outcomes([first], root)  # what this compiles, workers load from the cache
    n_workers = effective_n_jobs(grower.settings.n_jobs)
    if n_workers == 1 or n_rows - len(first.search_rows) <= _ROWS_PER_TASK:
        yield from grower.outcomes(visits, root)
        return
    task_size = max(n_rows // (n_workers * _TASKS_PER_WORKER), _ROWS_PER_TASK)
    # Pickled here because joblib would weigh each of the many small arrays for memory mapping.
    tasks = map(pickle.dumps, runs(visits, task_size))
    for outcomes in pool(delayed(_visit_all)(grower, task) for task in tasks):
        yield from pickle.loads(outcomes)


def _visit_all(grower: Grower, visits: bytes) -> bytes:
    return pickle.dumps(list(grower.outcomes(pickle.loads(visits))))


class _Growth:
    """The bookkeeping. Its order is fixed, so the forest does not depend on the workers."""

    def __init__(self, grower: Grower, numbers: Floats, rows: Ints, bar: tqdm) -> None:
        self.settings, self.numbers, self.bar, self.depth = grower.settings, numbers, bar, -1
        self.rng = np.random.default_rng(self.settings.seed)
        self.trees = Trees([Node((), len(rows))])
        self.node_of: dict[Rule, int] = {(): 0}
        self.ended: dict[int, list[Ints]] = {}
        self.fits: dict[int, LeafFit] = {}
        # Keyed by node and, under subsampling, by the tree whose own rows it is searched on.
        self.frontier: dict[tuple[int, int], _Pending] = {}
        trees = np.arange(self.settings.n_trees)
        if self.settings.subsample == 1:
            self._queue(0, rows, rows, trees)
            return
        size = round(self.settings.subsample * len(rows))
        for tree in trees[:, None]:
            self._queue(0, rows, np.sort(self.rng.choice(rows, size, replace=False)), tree)

    def next_level(self) -> list[_Pending]:
        level, self.frontier, self.depth = list(self.frontier.values()), {}, self.depth + 1
        return level

    def visit(self, pending: _Pending) -> Visit:
        trees = np.concatenate(pending.trees)
        their_luck = luck(self.settings, len(trees), self.rng)
        return Visit(trees, pending.rows, pending.search_rows, self.depth, their_luck)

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
        self.trees.leaves = [
            Leaf(node, self.fits[node], np.sort(np.concatenate(trees)))
            for node, trees in sorted(self.ended.items())
        ]
        return self.trees

    def _split(self, parent: _Pending, division: Division) -> None:
        cut, children = division.cut, []
        for condition, side in ((cut.left, division.goes_left), (cut.right, ~division.goes_left)):
            rows = search_rows = parent.search_rows[side]
            if len(parent.rows) > len(side):
                rows = parent.rows[condition.holds(self.numbers[condition.covariate, parent.rows])]
            children.append(self._node(parent.node, condition, len(rows)))
            self._queue(children[-1], rows, search_rows, division.trees)
        self.trees.splits.append(
            Split(parent.node, cut, (children[0], children[1]), division.trees)
        )

    def _node(self, parent: int, condition: Condition, n: int) -> int:
        nodes = self.trees.nodes
        rule = narrowed(nodes[parent].rule, condition)
        if self.node_of.setdefault(rule, len(nodes)) == len(nodes):
            nodes.append(Node(rule, n, parent, condition))
        return self.node_of[rule]

    def _queue(self, node: int, rows: Ints, search_rows: Ints, trees: Ints) -> None:
        key = node, -1 if len(search_rows) == len(rows) else int(trees[0])
        self.frontier.setdefault(key, _Pending(node, rows, search_rows)).trees.append(trees)
