"""Finding the subgroups in which an additive model is wrong, from its people's gradients.

Every leaf of every tree of depth two is tried, on a covariate's knots or levels, and the best are
split once more. Nothing is random. A subgroup is kept if its evidence outweighs the search.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from lvmodels.arrays import Floats, Ints
from lvmodels.linalg import whitener
from lvmodels.moderation.basis import Term
from lvmodels.moderation.quadratic import cross_products
from lvmodels.moderation.rules import Condition, Rule, joined, members

_FEWEST = 30  # people in a subgroup, and outside it
_MARGIN = 5.0  # of a log Bayes factor, for the third conditions that were tried
_FAINT_GAIN = 0.01  # in log-likelihood, for each member
_MOST_CUTS, _MOST_LEVELS, _MOST_IN_SUBSETS = 20, 16, 5
_BEST_PER_TABLE, _DEEPENED, _SHORTLIST, _MOST_RULES = 4, 24, 240, 16


class Evidence(NamedTuple):
    """People x directions: weighted gradients, centred and scaled to unit information in all.

    `variances` are the prior's in those units, and `log_chances` theirs: directions x sizes.
    """

    gradients: Floats
    weights: Floats  # summing to 1
    variances: Floats
    log_chances: Floats

    def weigh(self, totals: Floats, information: Floats) -> Floats:
        """The log Bayes factors of columns with these gradients and shares of the information.

        In a large survey every subgroup differs faintly, and what that would gain is taken off.
        """
        spread = self.variances / (1 + information[:, None, None] * self.variances)
        logs = 0.5 * (
            totals[..., None] ** 2 * spread + np.log1p(-information[:, None, None] * spread)
        )
        faint = _FAINT_GAIN * len(self.weights) * information
        return logsumexp(self.log_chances + logs, axis=2).sum(axis=1) - faint


class _Axis(NamedTuple):
    """Each person's bin, and the bins (the columns of `sets`) that meet each of some rules."""

    bins: Ints
    sets: Floats
    rules: Sequence[Rule]

    @classmethod
    def of(cls, bins: Ints, conditions: Sequence[Condition], points: Floats) -> _Axis:
        """`points` has a value from each bin."""
        sets = np.array([condition.holds(points) for condition in conditions], float)
        return cls(bins, sets, [(condition,) for condition in conditions])


def promising_rules(
    terms: Sequence[Term], numbers: Sequence[Floats], evidence: Evidence, columns: sparse.csr_array
) -> list[Rule]:
    """The subgroups that most need parameters of their own, beyond what these columns give them."""
    axes = [axis for t, term in enumerate(terms) if (axis := _axis(t, term, numbers[t])).rules]
    table = np.column_stack([evidence.weights, evidence.gradients])
    everyone = _Axis(np.zeros(len(table), np.intp), np.ones((1, 1)), [()])
    steps = [axis for axis in axes if not axis.rules[0][0].levels]
    pairs = [*((everyone, axis) for axis in steps), *combinations(axes, 2)]
    ranked = sorted((best for pair in pairs for best in _crossed(*pair, table)), key=_strength)
    for _, rule in ranked[:_DEEPENED]:
        rows = np.flatnonzero(members(rule, numbers))
        inside, theirs = _Axis(0 * rows, everyone.sets, [rule]), table[rows]
        for axis in axes:
            ranked += _crossed(inside, axis._replace(bins=axis.bins[rows]), theirs, len(table))
    shortlist = [rule for _, rule in sorted(ranked, key=_strength)[:_SHORTLIST]]
    if not shortlist:
        return []
    n_tried = sum(len(one.rules) * len(other.rules) for one, other in pairs)
    indicators = np.array([members(rule, numbers) for rule in shortlist], np.float32)
    chosen = _forward(indicators, evidence, columns, least=math.log(10 + n_tried) + _MARGIN)
    return [_sharpened(shortlist[at], terms, numbers, table) for at in chosen]


def _sharpened(rule: Rule, terms: Sequence[Term], numbers: Sequence[Floats], table: Floats) -> Rule:
    """With each bound on a number moved to the best round number between the nearby knots."""
    for bound in rule:
        term, is_upper = terms[bound.term], bound.high < math.inf
        if bound.levels or term.covariate.kind == "ordinal" or len(term.knots) < _MOST_CUTS:
            continue
        at = int(np.searchsorted(term.knots, bound.high if is_upper else bound.low))
        low, high = term.knots[np.clip([at - 2, at + 2], 0, len(term.knots) - 1)]
        digits = math.ceil(-math.log10((high - low) / _MOST_CUTS))
        cuts = np.unique(np.linspace(low, high, 2 * _MOST_CUTS).round(digits))
        if (np.mod(numbers[bound.term], 1) > 0).sum() == 0:
            cuts = np.unique(np.floor(cuts))
        others = tuple(condition for condition in rule if condition != bound)
        rows = np.flatnonzero(members(others, numbers))
        axis = _cut_axis(bound.term, cuts.tolist(), numbers[bound.term][rows])
        side = slice(not is_upper, None, 2)
        axis = _Axis(axis.bins, axis.sets[side], axis.rules[side])
        inside = _Axis(0 * rows, np.ones((1, 1)), [others])
        _, rule = next(_crossed(inside, axis, table[rows], len(table)), (0.0, rule))
    return rule


def _strength(candidate: tuple[float, Rule]) -> tuple[float, int]:
    """Strongest first, and of equals the shortest."""
    return -round(candidate[0], 6), len(candidate[1])


def _axis(t: int, term: Term, numbers: Floats) -> _Axis:
    if term.covariate.kind != "nominal":
        step = 1 + max(len(term.knots) - 2, 0) // _MOST_CUTS
        return _cut_axis(t, term.knots[:-1:step].tolist(), numbers)
    counts = np.bincount(numbers[np.isfinite(numbers)].astype(int))
    levels = [int(k) for k in np.argsort(-counts)[:_MOST_LEVELS] if counts[k] >= _FEWEST]
    longest = len(levels) // 2 if len(levels) <= _MOST_IN_SUBSETS else 1
    subsets = (s for size in range(1, max(longest, 1) + 1) for s in combinations(levels, size))
    conditions = [Condition(t, levels=s, negated=no) for s in subsets for no in (False, True)]
    if len(levels) == 2 and counts[levels].sum() == len(numbers):  # one is not the other
        conditions = conditions[::2]
    points = np.array([*levels, np.nan])
    bins = np.argmax((numbers[:, None] == points) | np.isnan(points), axis=1)
    return _Axis.of(bins, conditions, points)


def _cut_axis(t: int, cuts: list[float], numbers: Floats) -> _Axis:
    """Up to each cut, and above it."""
    conditions = [c for cut in cuts for c in (Condition(t, high=cut), Condition(t, low=cut))]
    bins = np.where(np.isfinite(numbers), np.searchsorted(cuts, numbers), len(cuts) + 1)
    return _Axis.of(bins, conditions, np.array([*cuts, np.finfo(float).max, np.nan]))


def _crossed(
    one: _Axis, other: _Axis, table: Floats, n: int | None = None
) -> Iterator[tuple[float, Rule]]:
    """The best rules that join one of each axis, by a quick stand-in for their evidence."""
    n_one, n_other, rows = one.sets.shape[1], other.sets.shape[1], np.arange(len(table) + 1)
    cells = one.bins * n_other + other.bins
    in_cell = sparse.csc_array((np.ones(len(table)), cells, rows), (n_one * n_other, len(table)))
    by_cell = (in_cell @ table).reshape(n_one, -1)
    totals = other.sets @ (one.sets @ by_cell).reshape(len(one.sets), n_other, -1)
    shares = totals[..., 0]
    is_large = np.minimum(shares, 1 - shares) * (n or len(table)) >= _FEWEST
    squares = totals[..., 1:] ** 2 / np.where(is_large, shares * (1 - shares), np.inf)[..., None]
    strengths = (squares - 3).clip(0).sum(axis=2)
    for at in np.argsort(-strengths.round(6), axis=None, kind="stable")[:_BEST_PER_TABLE]:
        a, b = divmod(int(at), len(other.rules))
        if strengths[a, b] > 0:
            yield float(strengths[a, b]), joined(one.rules[a], other.rules[b])


def _forward(
    indicators: np.ndarray, evidence: Evidence, columns: sparse.csr_array, least: float
) -> list[int]:
    """Choose candidates one by one, each net of those before it.

    A candidate is judged both alone and net of the columns, which may or may not be in use.
    """
    weights, gradients = evidence.weights, evidence.gradients
    weighted = indicators * weights.astype(np.float32)
    shares, means = weighted.sum(axis=1, dtype=float), weights @ columns
    gram, totals = weighted @ indicators.T - np.outer(shares, shares), indicators @ gradients
    white = whitener(cross_products(columns, weights) - np.outer(means, means))
    overlap = (weighted @ columns - np.outer(shares, means)) @ white
    net = gram - overlap @ overlap.T, totals - overlap @ (white.T @ (columns.T @ gradients))
    views, chosen = [(gram, totals), net], list[int]()
    sizes = gram.diagonal().copy()
    # A few odd people can make a small subgroup's gradient large, but then its spread is too.
    noise = np.sqrt((indicators @ gradients**2 / shares[:, None]).clip(1))
    while len(chosen) < _MOST_RULES:
        alone, beside = (evidence.weigh(t / noise, g.diagonal().clip(0)) for g, t in views)
        is_new = views[1][0].diagonal() > 0.02 * sizes
        strength = np.where(is_new, np.maximum(alone, beside), -np.inf)
        if strength.max() < least:
            break
        # Corners of one table are alike net of the columns; alone, the true one stands out.
        best = int(np.where(strength >= least, alone, -np.inf).argmax())
        chosen.append(best)
        for g, t in views:
            regression = g[:, best] / g[best, best]
            t -= np.outer(regression, t[best])
            g -= np.outer(regression, g[best])
    return chosen
