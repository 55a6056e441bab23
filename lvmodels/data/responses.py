"""People's answers as arrays, with their groups and sampling design."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask, kernel
from lvmodels.data.items import Items

_SURELY_USED = 6.0  # answers that the other groups' share of a category would give this one
_TRACE = 0.005  # of an answer


@dataclass(frozen=True)
class Responses:
    """`values` is people x items: a number, a category counted from 0, or NaN if missing.

    A regression's `covariates` are people x terms, and NaN if missing too.
    """

    items: Items
    values: Floats
    group: Ints
    n_groups: int = 1
    sampling_weights: Floats | None = None
    cluster: Ints | None = None
    covariates: Floats | None = None

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def weights(self) -> Floats:
        """Weights that average 1 in each group, so that a group counts as the people it has."""
        raw = self.sampling_weights
        if raw is None:
            return np.ones(len(self))
        means = np.bincount(self.group, raw)[self.group] / np.bincount(self.group)[self.group]
        return raw / np.where(means > 0, means, 1.0)

    @cached_property
    def population_weights(self) -> Floats:
        """Weights that average 1 over everyone, and so keep the population's mix of groups."""
        raw = self.sampling_weights
        return self.weights if raw is None else raw / raw.mean()

    @property
    def group_sizes(self) -> Floats:
        """The sample's size, shared out as the groups are in the population."""
        return np.bincount(self.group, self.population_weights, self.n_groups)

    @property
    def is_complex(self) -> bool:
        """Whether weights or clusters make this other than a simple random sample."""
        return self.sampling_weights is not None or self.cluster is not None

    @cached_property
    def observed(self) -> Mask:
        """Which answers were given."""
        return ~np.isnan(self.values)

    @cached_property
    def is_complete(self) -> bool:
        """Whether everyone gave every answer."""
        return not np.count_nonzero(np.isnan(self.values))

    @cached_property
    def usable(self) -> Mask:
        """Who informs an estimate: people with an answer, a positive weight and any covariates."""
        usable = self.weights > 0
        if not self.is_complete:
            usable &= self.observed.any(axis=1)
        if self.covariates is None:
            return usable
        return usable & ~np.isnan(self.covariates).any(axis=1)

    @cached_property
    def group_rows(self) -> dict[int, Ints | slice]:
        """The rows of each group that has any."""
        if self.n_groups == 1:
            return {0: slice(None)}
        return {int(g): np.flatnonzero(self.group == g) for g in np.unique(self.group)}

    @cached_property
    def category_counts(self) -> Floats:
        """Weighted counts by group, item and category."""
        counts = np.zeros((self.n_groups, len(self.items.names), self.items.n_cuts + 1))
        if self.items.any_ordinal:
            _count(self.values, self.group, self.weights, self.items.ordinal, counts)
        return counts

    def take(self, rows: Ints) -> Responses:
        """Some of the people."""
        weights, cluster = self.sampling_weights, self.cluster
        return Responses(
            self.items,
            self.values.take(rows, axis=0),
            self.group.take(rows),
            self.n_groups,
            None if weights is None else weights.take(rows),
            None if cluster is None else cluster.take(rows),
            None if self.covariates is None else self.covariates.take(rows, axis=0),
        )

    def padded(self, empty: Mask, shared: Mask | bool = False) -> tuple[Floats, Ints, Floats]:
        """Values, groups and weights, plus half an answer in each empty group x item x category.

        Without it, the thresholds around an empty category would meet or run to infinity, and a
        new person who used that category could not be scored. An option that a group evidently
        was not offered gets next to nothing instead, unless its thresholds are `shared`.
        """
        group, item, category = np.nonzero(empty)
        if not len(group):
            return self.values, self.group, self.weights
        counts = self.category_counts
        answers = counts.sum(axis=2, keepdims=True)
        expected = answers * counts.sum(axis=0) / np.maximum(answers.sum(axis=0) - answers, 1)
        is_unoffered = (expected > _SURELY_USED) & np.logical_not(shared)
        extra = np.full((len(group), self.values.shape[1]), np.nan)
        extra[np.arange(len(group)), item] = category
        return (
            np.concatenate([self.values, extra]),
            np.concatenate([self.group, group]),
            np.concatenate([self.weights, np.where(is_unoffered[empty], _TRACE, 0.5)]),
        )

    @cached_property
    def cluster_places(self) -> Ints:
        """Each person's cluster, numbered from 0. Without clusters, each person is one."""
        if self.cluster is None:
            return np.arange(len(self))
        return np.unique(self.cluster, return_inverse=True)[1]

    def cluster_totals(self, rows: Floats) -> Floats:
        """Rows whose cross-product estimates the variance of the sum of `rows`."""
        if self.cluster is None:
            return rows
        totals = sum_by(rows, self.cluster)
        return totals * np.sqrt(len(totals) / max(len(totals) - 1, 1))


def empty_categories(items: Items, counts: Floats) -> Mask:
    """The categories that nobody used, of items that somebody answered."""
    return items.has_category & (counts == 0) & counts.any(axis=-1, keepdims=True)


def sum_by(rows: Floats, labels: Ints) -> Floats:
    """The sum of the rows that share each label that occurs."""
    order = np.argsort(labels, kind="stable")
    starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    return np.add.reduceat(rows[order], starts)


def distinct_patterns(items: Items, values: Floats) -> tuple[Floats, Ints | None]:
    """The distinct rows and each row's place among them; None where few rows could repeat."""
    if not items.all_ordinal or math.prod(items.n_categories) > 20 * len(values):
        return values, None
    keys = np.fmax(values, -1.0) @ np.cumprod([1.0, *(k + 1 for k in items.n_categories[:-1])])
    distinct, places = np.unique(keys, return_inverse=True)
    examples = np.empty(len(distinct), np.intp)
    examples[places] = np.arange(len(places))  # asking for the first would take a slower sort
    return values.take(examples, axis=0), places


def missing_patterns(observed: Mask) -> tuple[Mask, list[Ints]]:
    """The distinct sets of answered items, and the rows that have each."""
    if np.count_nonzero(observed) == observed.size:
        return observed[:1], [np.arange(len(observed))]
    packed = np.ascontiguousarray(np.packbits(observed, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, inverse, counts = np.unique(keys, True, True, True)
    return observed[first], np.split(np.argsort(inverse, kind="stable"), np.cumsum(counts)[:-1])


@kernel
def _count(values: Floats, group: Ints, weights: Floats, ordinal: Mask, counts: Floats) -> None:
    for i in range(len(values)):
        for j in range(values.shape[1]):
            if ordinal[j] and not np.isnan(values[i, j]):
                counts[group[i], j, int(values[i, j])] += weights[i]
