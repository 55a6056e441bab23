"""A quicker way through the grid for many people whose items are all ordinal.

A few items together are a *bundle*, which has a table row for each pattern of answers to them. A
person then selects a few rows instead of many. The rows hold chances, not their logarithms, so
that nobody's posterior needs an exponential.
"""

from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints, kernel
from lvmodels.data.items import Items
from lvmodels.likelihood import mixture
from lvmodels.likelihood.lanes import WIDTH, aligned, filled, load, store, total
from lvmodels.likelihood.mixture import Design
from lvmodels.threads import in_threads

_FEWEST_PEOPLE, _PEOPLE_PER_PATTERN = 800, 8  # who repay the making of the rows
_BINARY_PAIR = 4  # patterns, which are no more rows than the two items have apart
_CACHED_CELLS = 2**16
_UNDERFLOWING = 1e-250  # a likelihood below this may have lost some of its nodes


class Bundles(NamedTuple):
    """Each person's `rows`, one for each bundle, and each row's `members` in the items' table.

    A member just past the end of that table stands for no answer.
    """

    rows: Ints
    members: Ints

    def part(self, people: slice) -> Bundles:
        """Those of some people."""
        return Bundles(self.rows[people], self.members)

    def expected_counts(self, shares: Floats, weights: Floats, n_rows: int) -> Floats:
        """The gradient of the weighted log-likelihood in the items' table."""
        by_pattern = _totals(self.rows, shares, weights, len(self.members))
        return _totals(self.members, by_pattern, np.ones(len(by_pattern)), n_rows + 1)[:-1]


class Bundler:
    """Some people's answers, bundled as suits each use."""

    def __init__(self, items: Items, values: Floats) -> None:
        self.items, self.values = items, values
        has_gaps = np.isnan(np.ones(len(values)) @ values)
        self._n_options = (items.n_categories + has_gaps).tolist()
        self._made: dict[int, Bundles] = {}

    @classmethod
    def if_quicker(cls, items: Items, values: Floats) -> Bundler | None:
        """None unless the items and the number of people suit."""
        return cls(items, values) if items.all_ordinal and len(values) >= _FEWEST_PEOPLE else None

    def bundles(self, n_rows: int) -> Bundles:
        """Bundles with at most this many rows in all, unless single items have more."""
        if n_rows not in self._made:
            most = min(n_rows, len(self.values) // _PEOPLE_PER_PATTERN)
            while (split := _split(self._n_options, most))[1] > n_rows and most > _BINARY_PAIR:
                most = 3 * most // 4
            self._made[n_rows] = self._make(np.array(split[0]))
        return self._made[n_rows]

    def _make(self, edges: Ints) -> Bundles:
        items, n_options = self.items, np.array(self._n_options)
        n_patterns = np.multiply.reduceat(n_options, edges[:-1])
        rows = np.empty((len(self.values), len(n_patterns)), np.uint32)
        members = np.full((n_patterns.sum(), np.diff(edges).max()), len(items.row_item), np.uint32)
        categories = np.array(items.n_categories)
        _list_members(edges, n_options, categories, items.first_row, members)

        def fill(people: slice) -> None:
            by_item = np.ascontiguousarray(self.values[people].T)
            _number(by_item, edges, n_options, categories, rows[people])

        list(in_threads(fill, mixture.blocks(*self.values.shape), 16 * self.values.size))
        return Bundles(rows, members)


class BundledTable:
    """The bundles' chances at a grid's nodes, from the items' log-probabilities there."""

    def __init__(self, bundler: Bundler, logp: Floats, log_weights: Floats) -> None:
        self.bundler, self.logp, self.log_weights = bundler, logp, log_weights
        self.bundles = bundler.bundles(_CACHED_CELLS // len(log_weights))
        ones = np.ones(len(log_weights))
        self._chances = aligned(len(self.bundles.members), len(ones))
        _multiply(self.bundles.members, np.vstack([np.exp(logp), ones]), ones, self._chances, False)

    def posterior(self, people: slice) -> tuple[Floats, Floats]:
        """As `mixture.posterior`, to which it leaves those whose chances are too small to hold."""
        rows = self.bundles.rows[people]
        shares = aligned(len(rows), len(self.log_weights))
        likelihood = _multiply(rows, self._chances, np.exp(self.log_weights), shares, True)
        loglik = np.log(np.maximum(likelihood, _UNDERFLOWING))
        if (lost := likelihood < _UNDERFLOWING).any():
            design = Design.of(self.bundler.items, self.bundler.values[people][lost])
            loglik[lost], shares[lost] = mixture.posterior(design, self.logp, self.log_weights)
        return loglik, shares


def _split(n_options: list[int], most_patterns: int) -> tuple[list[int], int]:
    """The edges of bundles of neighbouring items, and all their patterns' number."""
    starts, sizes = [0], [n_options[0]]
    for j, count in enumerate(n_options[1:], 1):
        if sizes[-1] * count > max(most_patterns, _BINARY_PAIR):
            starts.append(j)
            sizes.append(1)
        sizes[-1] *= count
    return [*starts, len(n_options)], sum(sizes)


def _totals(rows: Ints, lines: Floats, weights: Floats, n_rows: int) -> Floats:
    totals = aligned(n_rows, lines.shape[1])
    totals.fill(0.0)
    _add_to_rows(rows, lines, weights, totals)
    return totals


@kernel
def _number(by_item: Floats, edges: Ints, n_options: Ints, n_categories: Ints, rows: Ints) -> None:
    """A pattern's number has a digit for each item: its category, or one more if unanswered."""
    numbers, first = np.empty(len(rows)), 0
    for bundle in range(len(edges) - 1):
        for i in range(len(rows)):
            numbers[i] = first
        unit = 1
        for j in range(edges[bundle], edges[bundle + 1]):
            unanswered = 1.0 * n_categories[j]
            for i in range(len(rows)):
                numbers[i] += unit * (unanswered if np.isnan(by_item[j, i]) else by_item[j, i])
            unit *= n_options[j]
        for i in range(len(rows)):
            rows[i, bundle] = numbers[i]
        first += unit


@kernel
def _list_members(
    edges: Ints, n_options: Ints, n_categories: Ints, first_row: Ints, members: Ints
) -> None:
    """Read each number's digits back, as rows of the items' table."""
    first = 0
    for bundle in range(len(edges) - 1):
        n_patterns = 1
        for j in range(edges[bundle], edges[bundle + 1]):
            n_patterns *= n_options[j]
        for pattern in range(n_patterns):
            digits = pattern
            for j in range(edges[bundle], edges[bundle + 1]):
                digits, category = digits // n_options[j], digits % n_options[j]
                if category < n_categories[j]:
                    members[first + pattern, j - edges[bundle]] = first_row[j] + category
        first += n_patterns


@kernel
def _multiply(rows: Ints, table: Floats, start: Floats, out: Floats, as_shares: bool) -> Floats:
    """Fill each line with `start` times the rows that it selects, and return the lines' sums."""
    sums = np.empty(len(rows))
    for i in range(len(rows)):
        running = filled(0.0)
        for q in range(0, len(start), WIDTH):
            product = load(start, (q,))
            for s in range(rows.shape[1]):
                product *= load(table, (rows[i, s], q))
            store(out, (i, q), product)
            running += product
        sums[i] = total(running)
        for q in range(0, len(start) * as_shares, WIDTH):
            store(out, (i, q), load(out, (i, q)) * (1 / sums[i]))
    return sums


@kernel
def _add_to_rows(rows: Ints, lines: Floats, weights: Floats, totals: Floats) -> None:
    """Add each line, weighted, to the rows that it selects."""
    for i in range(len(rows)):
        for q in range(0, lines.shape[1], WIDTH):
            if total(load(lines, (i, q))) > mixture.NOTHING:
                line = weights[i] * load(lines, (i, q))
                for s in range(rows.shape[1]):
                    store(totals, (rows[i, s], q), load(totals, (rows[i, s], q)) + line)
