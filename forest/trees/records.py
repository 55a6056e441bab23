"""What growing leaves behind: distinct nodes, shared by all the trees that reach them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from forest.trees.rules import Condition, Rule
from lvmodels.arrays import Floats, Ints
from lvmodels.partition import ChiSquare, Estimates

#: Why a leaf is not relevant, in the order checked.
REASONS = {
    "failed": "a failed fit",
    "inadmissible": "inadmissible estimates",
    "unlinked": "no answers to the linking items",
    "untested": "untestable stability or fit",
    "unstable": "unstable parameters",
    "misfit": "RMSEA above the cutoff",
    "chance": "a good fit that could be chance",
}


@dataclass(frozen=True)
class Node:
    """A subgroup. `parent` is the first node found to lead here, by adding `condition`."""

    rule: Rule
    n: int
    parent: int = -1
    condition: Condition | None = None


@dataclass(frozen=True)
class Cut:
    """A way to divide a node, with the evidence for it."""

    left: Condition
    right: Condition
    log_pvalue: float
    gain: float  # the LM statistic of this division, less what chance yields
    drivers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Split:
    """A cut that some trees made."""

    node: int
    cut: Cut
    children: tuple[int, int]
    trees: Ints


@dataclass(frozen=True)
class LeafFit:
    """A leaf's model on all its rows. `verdict` is "relevant" or one of `REASONS`."""

    verdict: str
    detail: str = ""
    theta: Floats | None = None
    answers: Floats | None = None  # groups x items: how many gave each
    pvalue: float = np.nan  # of the least stable covariate, adjusted as the settings say
    test: ChiSquare | None = None
    confidence: float = np.nan
    is_rough: bool = False  # a search fit, which describes the leaf but scores nobody
    moment_errors: Floats | None = None  # as in `Subsample.estimates`; needed only to link

    def with_estimates(self, estimates: Estimates) -> LeafFit:
        """The same verdict, with these estimates."""
        return replace(
            self,
            theta=estimates.theta,
            answers=estimates.answers,
            is_rough=estimates.is_rough,
            moment_errors=estimates.moment_errors,
        )


@dataclass
class Leaf:
    """A node where some trees end."""

    node: int
    fit: LeafFit
    trees: Ints


class Tiers(NamedTuple):
    """The leaves that may score people, best first. Without a fallback, only the relevant may."""

    relevant: list[int]
    stable: list[int]
    unstable: list[int]


@dataclass
class Trees:
    """Every node, split and leaf. Node 0 is the root."""

    nodes: list[Node] = field(default_factory=list)
    splits: list[Split] = field(default_factory=list)
    leaves: list[Leaf] = field(default_factory=list)

    def tiers(self, fallback: bool) -> Tiers:
        """The leaves that have estimates."""
        tiers = Tiers([], [], [])
        for i, leaf in enumerate(self.leaves):
            if leaf.fit.theta is None:
                continue
            if leaf.fit.verdict == "relevant":
                tiers.relevant.append(i)
            elif fallback:
                (tiers.unstable if leaf.fit.verdict == "unstable" else tiers.stable).append(i)
        return tiers

    def weight(self, leaf: int, size_power: float) -> float:
        """A leaf counts once for each tree that ends in it, and for more if it is large."""
        record = self.leaves[leaf]
        return len(record.trees) * (self.nodes[record.node].n / self.nodes[0].n) ** size_power

    def members(
        self,
        wanted: Sequence[int],
        numbers: Floats,
        among: Ints | None = None,
        ignored: int | None = None,
    ) -> Iterator[tuple[int, Ints]]:
        """Each wanted leaf that has any of these people, with their rows.

        `numbers` is covariates x people, and everyone meets conditions on the `ignored` one.
        A node's rows come from its parent's, never from all.
        """
        leaf_at = {self.leaves[i].node: i for i in wanted}
        below: dict[int, list[int]] = defaultdict(list)
        reached = {0}
        for node in leaf_at:
            while node not in reached:
                reached.add(node)
                below[self.nodes[node].parent].append(node)
                node = self.nodes[node].parent
        stack = [(0, np.arange(numbers.shape[1]) if among is None else among)]
        while stack:
            node, rows = stack.pop()
            condition = self.nodes[node].condition
            if condition and condition.covariate != ignored:
                rows = rows[condition.holds(numbers[condition.covariate].take(rows))]
            if len(rows):
                stack += [(child, rows) for child in below[node]]
                if node in leaf_at:
                    yield leaf_at[node], rows
