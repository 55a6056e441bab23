"""Subgroups that a few conditions on the covariates describe."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Mask
from lvmodels.data.covariates import Covariate


class Condition(NamedTuple):
    """On one term's numbers: above `low` and up to `high`, or among `levels` unless `negated`."""

    term: int
    low: float = -math.inf
    high: float = math.inf
    levels: tuple[int, ...] = ()
    negated: bool = False

    def holds(self, numbers: Floats) -> Mask:
        """A missing number meets no bound, and a missing or unknown level is among none."""
        if self.levels:
            return np.isin(numbers, self.levels) != self.negated
        return np.isfinite(numbers) & (numbers > self.low) & (numbers <= self.high)

    def describe(self, covariate: Covariate) -> str:
        """In the user's own names and labels."""
        if self.levels:
            labels = " or ".join(str(covariate.labels[level]) for level in self.levels)
            return f"{covariate.name} is {'not ' * self.negated}{labels}"
        sign, bound = (">", self.low) if self.high == math.inf else ("<=", self.high)
        if covariate.kind == "date":
            return f"{covariate.name} {sign} {datetime.fromtimestamp(bound, UTC):%Y-%m-%d}"
        if covariate.kind == "ordinal":
            return f"{covariate.name} {sign} {covariate.labels[int(bound)]}"
        return f"{covariate.name} {sign} {bound:g}"


type Rule = tuple[Condition, ...]


def joined(one: Rule, other: Rule) -> Rule:
    """Both rules' conditions by covariate, less any bound that a tighter one makes idle."""
    both = sorted({*one, *other})

    if len({condition.term for condition in both}) == len(both):
        return tuple(both)

    def is_idle(c: Condition) -> bool:
        bounds = (d for d in both if d != c and d.term == c.term and not (c.levels or d.levels))
        return any(c.low <= d.low and d.high <= c.high for d in bounds)

    return tuple(condition for condition in both if not is_idle(condition))


def members(rule: Rule, numbers: Sequence[Floats]) -> Mask:
    """Who meets every condition, given each term's numbers."""
    inside = np.ones(len(numbers[0]), bool)
    for condition in rule:
        inside &= condition.holds(numbers[condition.term])
    return inside
