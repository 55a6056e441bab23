"""The company that an answer keeps: how those who give it answer the other items."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.tally import Tally

_ENOUGH_ROWS = 3000


class Company(NamedTuple):
    """The people whose answers lie past the end of what may be the scale.

    Attributes
    ----------
    shortfall
        0 if their other answers are as extreme as those of people at the scale's end, 1 if average.
    precision
        One over the shortfall's variance.
    clustering
        How much likelier such an answer is after another one.
    unasked
        The evidence, from rows that hold nothing else, that these people were not asked.
    """

    shortfall: float
    precision: float
    clustering: float
    unasked: float

    @classmethod
    def of(cls, answers: Floats, side: int, scales: Mapping[int, Tally]) -> Company:
        """`scales` has some items' answers up to their common end, as they face this `side`."""
        items = list(scales)
        end = scales[items[0]].values[-1]
        rows = typical = thinned(np.arange(len(answers)))
        if len(typical) < len(answers):
            is_holder = (side * answers[:, items] > end).any(axis=1)
            is_holder[typical] = False
            rows = np.concatenate([typical, thinned(np.flatnonzero(is_holder))])
        cleared = side * answers[rows]
        suspected = cleared[:, items]
        is_outer = suspected > end
        cleared[:, items] = np.where(is_outer, np.nan, suspected)
        predicted = predictions(cleared, len(typical))[:, items]
        is_inner = ~is_outer & (suspected >= [_last_stretch(scale) for scale in scales.values()])
        n_given, n_outer = (~np.isnan(suspected)).sum(axis=1), is_outer.sum(axis=1)
        base_rate = n_outer[: len(typical)].sum() / max(n_given[: len(typical)].sum(), 1)
        again = n_outer @ (n_outer - 1) / max(n_outer @ (n_given - 1), 1)
        return cls(
            *_shortfall(predicted, is_inner, is_outer, len(typical)),
            max(again - base_rate, 0.0),
            _unasked(n_outer, (suspected == end).sum(axis=1), n_given),
        )

    def evidence(self, bar: float) -> float:
        """For codes, as far as the shortfall tops the `bar`.

        Extremes that come together raise the bar, as leaving them out makes their people look mild.
        """
        bar += min(3 * self.clustering, 0.3)
        return self.unasked + self.precision * (self.shortfall - bar)

    @property
    def lenient_evidence(self) -> float:
        """For codes, allowing that those who decline to answer may be rather extreme."""
        shortfalls = np.array([0.25, 0.5, 1.0])
        log_ratios = self.precision * shortfalls * (self.shortfall - shortfalls / 2)
        return float(np.logaddexp.reduce(log_ratios) - math.log(len(shortfalls)))


def thinned(rows: Ints) -> Ints:
    """Evenly spaced rows, few enough to be quick and enough to be decisive."""
    return rows[:: 1 + len(rows) // _ENOUGH_ROWS]


def predictions(answers: Floats, n_typical: int | None = None) -> Floats:
    """People x items: a weighted mean of the other answers, in SDs; NaN if there are none.

    The weights are the items' correlations in the first `n_typical` rows, less what chance could
    give, so that reverse-keyed items and several factors need no model.
    """
    missing, typical = np.isnan(answers), slice(n_typical)
    given, standard = 1.0 - missing, np.where(missing, 0.0, answers)
    pairs = np.maximum(given[typical].T @ given[typical], 1.0)
    standard -= given * (standard[typical].sum(axis=0) / pairs.diagonal())
    cov = standard[typical].T @ standard[typical] / pairs
    sd = np.maximum(np.sqrt(cov.diagonal()), 1e-100)
    strength = np.maximum(np.abs(cov) / sd / sd[:, None] - 2.5 / np.sqrt(pairs), 0.0)
    np.fill_diagonal(strength, 0.0)
    total = given @ strength
    return standard @ (np.sign(cov) * strength / sd[:, None]) / np.where(total, total, np.nan)


def _shortfall(
    predicted: Floats, is_inner: Mask, is_outer: Mask, n_typical: int
) -> tuple[float, float]:
    known, typical = ~np.isnan(predicted), slice(n_typical)
    predicted = np.where(known, predicted, 0.0)
    n_known = np.maximum(known[typical].sum(axis=0), 1)
    variance = (predicted[typical] ** 2).sum(axis=0) / n_known + 1e-100
    n_inner = np.maximum((is_inner & known)[typical].sum(axis=0), 1)
    at_the_end = (predicted * is_inner)[typical].sum(axis=0) / n_inner
    at_least = np.maximum(at_the_end - np.sqrt(variance / n_inner), 0.0)
    counted = is_outer & known
    # A person counts once, however many such answers they gave.
    weights = counted / np.maximum(counted.sum(axis=1, keepdims=True), 1) * (at_least / variance)
    if not (precision := float(weights.sum(axis=0) @ at_least)):
        return 0.0, 0.0
    return min(1 - float(np.vdot(weights, predicted)) / precision, 1.25), precision


def _last_stretch(scale: Tally) -> float:
    """The value from which on the scale has a twentieth of its answers, and at least ten."""
    from_top = scale.counts[::-1].cumsum()
    place = np.searchsorted(from_top, max(from_top[-1] / 20, min(10, from_top[-1])))
    return float(scale.values[::-1][place])


def _unasked(n_outer: Ints, n_at_end: Ints, n_given: Ints) -> float:
    """A real extreme is seldom all that someone says, unless the answer beside it often is."""
    (whole, partly), (end_whole, end_partly) = (
        (np.count_nonzero((n == n_given) & (n >= 3)), np.count_nonzero((n > 0) & (n < n_given)))
        for n in (n_outer, n_at_end)
    )
    if_real = min(0.3 + 2 * int(end_whole) / max(int(end_whole + end_partly), 1), 0.9)
    return max(whole * math.log(0.9 / if_real) + partly * math.log(0.1 / (1 - if_real)), 0.0)
