"""Groups whose items offered other response options, which cannot share those items' parameters.

A group may miss a category because it is small, or far along the trait. So its people are compared
with people of other groups who answered the other items alike, and gave the missing answer or the
one beside it. Evidence is minus the log chance that all the missing answers fell to the others.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from lvmodels.arrays import Floats, Ints, Mask, kernel
from lvmodels.data.codebook import Codebook
from lvmodels.data.columns import listed, plain
from lvmodels.data.company import predictions, thinned
from lvmodels.data.responses import Responses
from lvmodels.data.tally import MOST_SCALE_POINTS
from lvmodels.errors import DataError

#: By item and threshold ("" for an intercept), a key that is equal in groups that share it.
type Ties = Mapping[tuple[str, str], Mapping[int, object]]

_DECISIVE = 8.0
_DECISIVE_FOR_ONE_ANSWER = 30.0  # selecting people, or bias in an item, can empty one category
_ODDS = 0.5  # equal answers elsewhere leave some of a group's difference in the trait
_STRATA = np.linspace(-1.5, 1.5, 7)
_WIDEST = 100


class _Hole(NamedTuple):
    """Answers that a group never gave: those between `low` and `high`, which it did give."""

    item: int
    low: float
    high: float
    n_missed: int
    donors: Mask  # the groups that gave them, under the same parameters


class _Usage(NamedTuple):
    """An item's distinct values, and groups x values: how many people gave each."""

    values: Floats
    counts: Ints

    def of(self, groups: int | Mask) -> Floats:
        return self.values[np.atleast_2d(self.counts[groups]).any(axis=0)]


def refuse_mixed_formats(codebook: Codebook, responses: Responses, ties: Ties) -> None:
    """Refuse to pool an item over groups that clearly did not have the same answers to choose."""
    usages = _usages(responses)
    families: dict[tuple[int, float, float], list[_Hole]] = defaultdict(list)
    for j, usage in usages.items():
        for g, hole in _holes(codebook, j, usage, ties):
            families[g, hole.low, hole.high].append(hole)
    sizes, worst = np.bincount(responses.group), None
    for (g, *_), holes in families.items():
        needed = _needed(g, holes, usages) + math.log(codebook.n_groups / 2)
        if sizes[g] < 2 * needed or _most_evidence(g, holes, usages) < needed:
            continue
        margin = _evidence(g, holes, responses) - needed
        if margin >= 0 and (worst is None or margin > worst[0]):
            worst = margin, g, holes
    if worst:
        raise _refusal(codebook, *worst[1:], usages)


def _usages(responses: Responses) -> dict[int, _Usage]:
    """The items whose answers are whole numbers, and few enough to be options on a scale."""
    counts = np.zeros((len(responses.items.names), responses.n_groups, 2 * _WIDEST + 1), np.intp)
    origins = _count(responses.values, responses.group, responses.usable, counts)
    usages = {}
    for j in np.flatnonzero(np.isfinite(origins)).tolist():
        places = np.flatnonzero(counts[j].any(axis=0))
        usages[j] = _Usage(origins[j] + places, counts[j][:, places])
    return usages


@kernel
def _count(values: Floats, group: Ints, usable: Mask, counts: Ints) -> Floats:
    """Fill items x groups x values, and return each item's first value; inf if it does not fit."""
    origins = np.full(values.shape[1], np.nan)
    for i in range(len(values)):
        for j in range(values.shape[1]):
            if usable[i] and not np.isnan(values[i, j]):
                if np.isnan(origins[j]):
                    origins[j] = np.floor(values[i, j]) - _WIDEST
                place = values[i, j] - origins[j]
                if 0 <= place <= 2 * _WIDEST and place == int(place):
                    counts[j, group[i], int(place)] += 1
                else:
                    origins[j] = np.inf
    return origins


def _holes(codebook: Codebook, j: int, usage: _Usage, ties: Ties) -> Iterator[tuple[int, _Hole]]:
    """Each run of an item's answers that a group never gave."""
    name, used = codebook.names[j], usage.counts > 0
    if used.all():
        return
    n_used, n_values = used.sum(axis=1), len(usage.values)
    ends = np.concatenate([[-np.inf], usage.values, [np.inf]])
    is_ordinal = name in codebook.categories
    is_short = is_ordinal | (n_used <= MOST_SCALE_POINTS)
    for g in np.flatnonzero((n_used > 1) & (n_used < n_values) & is_short).tolist():
        places = np.flatnonzero(np.concatenate([[True], used[g], [True]]))
        for k in np.flatnonzero(np.diff(places) > 1):
            below, above = places[k : k + 2]
            if not is_ordinal and 0 < below < above <= n_values:
                continue  # a coarser scale of the same range is a fair number
            threshold = int(ends[below] + 1 if below else ends[above])
            keys = ties[name, f"t{threshold}" if is_ordinal else ""]
            donors = used[:, below : above - 1].any(axis=1)
            donors[donors] = [keys[h] == keys[g] for h in np.flatnonzero(donors).tolist()]
            if donors.any():
                yield g, _Hole(j, ends[below], ends[above], above - below - 1, donors)


def _needed(g: int, holes: Sequence[_Hole], usages: dict[int, _Usage]) -> float:
    """The evidence that it takes, given how many sets of items chance could have picked."""
    hole, chance = holes[0], math.log(math.comb(len(usages), len(holes)))
    mine, theirs = usages[hole.item].of(g), usages[hole.item].of(hole.donors)
    is_lone = len(holes) == hole.n_missed == 1 and np.isin(mine, theirs).all()
    return chance + (_DECISIVE_FOR_ONE_ANSWER if is_lone else _DECISIVE)


def _most_evidence(g: int, holes: Sequence[_Hole], usages: dict[int, _Usage]) -> float:
    """The evidence before people are matched, which spares most holes the matching."""
    total = 0.0
    for hole in holes:
        values, counts = usages[hole.item]
        near, inside = _near_and_inside(values, hole)
        theirs = counts[hole.donors].sum(axis=0)
        total += _surprise(counts[g] @ near, theirs @ near, theirs @ inside)
    return total


def _evidence(g: int, holes: Sequence[_Hole], responses: Responses) -> float:
    donors = np.any([hole.donors for hole in holes], axis=0)
    mine, theirs = responses.group == g, donors[responses.group]
    rows = np.concatenate([thinned(np.flatnonzero(m & responses.usable)) for m in (mine, theirs)])
    answers, group = responses.values[rows], responses.group[rows]
    merged = answers.copy()  # coded alike in all groups, for matching
    for hole in holes:
        inside = _near_and_inside(answers[:, hole.item], hole)[1]
        merged[inside, hole.item] = hole.low if np.isfinite(hole.low) else hole.high
    strata = np.digitize(predictions(merged), _STRATA)
    total, n_near = 0.0, np.zeros(len(rows))
    for hole in holes:
        near, inside = _near_and_inside(answers[:, hole.item], hole)
        masks = near & (group == g), near & hole.donors[group], inside & hole.donors[group]
        stratum = strata[:, hole.item]
        total += _surprise(*(np.bincount(stratum, mask, len(_STRATA) + 1) for mask in masks))
        n_near += masks[0]
    # One person's answers are not independent, since people have response styles.
    n_people = np.count_nonzero(n_near)
    return min(total * math.sqrt(n_people / max(n_near.sum(), 1)), n_people / 2)


def _near_and_inside(answers: Floats, hole: _Hole) -> tuple[Mask, Mask]:
    near = (answers >= hole.low) & (answers <= hole.high)
    return near, near & (answers != hole.low) & (answers != hole.high)


def _surprise(mine: np.ndarray, theirs: np.ndarray, inside: np.ndarray) -> float:
    """Minus the log chance that `inside` draws from both groups' people all come from theirs."""
    both = _ODDS * mine + theirs
    ways = gammaln(both + 1) - gammaln(both - inside + 1)
    return float(np.sum(ways - gammaln(theirs + 1) + gammaln(theirs - inside + 1)))


def _refusal(
    codebook: Codebook, g: int, holes: Sequence[_Hole], usages: dict[int, _Usage]
) -> DataError:
    items, usage = [codebook.names[hole.item] for hole in holes], usages[holes[0].item]
    categories = codebook.categories.get(items[0])

    def answers(groups: int | Mask) -> str:
        given = [categories[int(v)] if categories else plain(v) for v in usage.of(groups)]
        return str(given) if len(given) <= MOST_SCALE_POINTS else f"{given[0]!r} to {given[-1]!r}"

    others = [codebook.group_labels[h] for h in np.flatnonzero(holes[0].donors).tolist()]
    who = f"Item {items[0]!r} seems" if len(items) == 1 else f"Items {listed(items)} seem"
    return DataError(
        f"{who} to have other response options in the group {codebook.group_labels[g]!r} than in "
        f"{listed(others)}: the answers to {items[0]!r} are {answers(g)} against "
        f"{answers(holes[0].donors)}, which neither chance nor the trait explains. Recode the "
        "answers to one scale, declare any code for no answer with lv.read(..., missing=[...]) or "
        f"--missing, or give each group its own parameters with group_partial={items} or --partial."
    )
