"""Keeping out of a forest what only a few people have: rare levels, and exact values.

This is done before growing, so that rules, reports and saved files all agree.
"""

import math
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.partition import RankedCovariates

#: A level or value is named only if this many people share it.
FEWEST = 5
#: More levels than this could be an ID with a few rows for each person, and need twice as many.
LONG_LIST = 20
#: The level that stands for all rarer ones of a nominal covariate.
RARE = "(rare levels)"

_DAY = 24 * 3600


class Tally(NamedTuple):
    """A covariate's distinct numbers in order, how many people have each, and their unit."""

    values: Floats
    counts: Ints
    unit: int

    @classmethod
    def of(cls, ranked: RankedCovariates, c: int) -> Tally:
        """Count covariate c."""
        ranks, values = ranked.ranks[c], ranked.values[c]
        unit = _DAY if ranked.covariates[c].kind == "date" else 1
        return cls(values, np.bincount(ranks[ranks >= 0], minlength=len(values)), unit)

    def bound_after(self, rank: int) -> float:
        """A number of few digits that divides people after this rank."""
        low, high = self.values[rank : rank + 2].tolist()
        if self.counts[rank] < FEWEST and (bound := self._between(low, high)) is not None:
            return bound
        for digits in range(16):
            bound = math.ceil(low * 10**digits) / 10**digits
            if low <= bound < high:
                return bound
        return low

    def middle(self) -> float:
        """The median, or a round number among the people around it if few have that value."""
        running = self.counts.cumsum()
        places = running[-1] / 2 + np.array([-FEWEST, 0, FEWEST])
        below, rank, above = np.searchsorted(running, places).clip(max=len(running) - 1)
        if self.counts[rank] < FEWEST:
            around = self._between(self.values[below], self.values[above])
            if around is not None:
                return around
        return float(self.values[rank])

    def _between(self, low: float, high: float) -> float | None:
        """The roundest number strictly between two, if one has no more decimals than `low`."""
        start, end = low / self.unit, high / self.unit
        for digits in range(-15, 16):
            bound = round((math.floor(start * 10**digits) + 1) / 10**digits, digits)
            if start < bound < end:
                return float(bound * self.unit)
            if digits >= 0 and round(start, digits) == start:
                break
        return None


def without_rare_labels(ranked: RankedCovariates) -> tuple[RankedCovariates, list[int]]:
    """The covariates with rare nominal levels pooled, and rare numbers no longer listed.

    Also returns, by covariate, how many people had one.
    """
    covariates, values, ranks = list(ranked.covariates), list(ranked.values), ranked.ranks.copy()
    n_rare = [0] * len(covariates)
    for c, covariate in enumerate(ranked.covariates):
        if covariate.kind not in ("nominal", "numeric") or not covariate.labels:
            continue
        counts = Tally.of(ranked, c).counts
        fewest = FEWEST * (2 if len(covariate.labels) > LONG_LIST else 1)
        is_common = counts[: len(covariate.labels)] >= fewest  # a missing level would come after
        if is_common.all():
            continue
        n_rare[c] = int(counts[: len(is_common)][~is_common].sum())
        labels = [label for label, keep in zip(covariate.labels, is_common, strict=True) if keep]
        if covariate.kind == "nominal":
            places = np.where(is_common, is_common.cumsum() - 1, len(labels))
            labels.append(RARE)
            ranks[c] = np.append(places, len(labels))[ranks[c]]
            values[c] = np.arange(ranks[c].max() + 1.0)
            _warn_if_mostly_rare(covariate.name, n_rare[c] / counts.sum())
        covariates[c] = replace(covariate, labels=labels)
    n_ranks = np.array([len(distinct) for distinct in values])
    return replace(
        ranked, covariates=covariates, ranks=ranks, values=values, n_ranks=n_ranks
    ), n_rare


def _warn_if_mostly_rare(name: str, share: float) -> None:
    if share > 0.5:
        warnings.warn(
            f"{share:.0%} of people have a level of {name!r} that few others share. Those levels "
            "count as one. If it is an ID, leave it out.",
            stacklevel=4,
        )
