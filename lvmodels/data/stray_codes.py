"""Codes for "no answer" that nobody declared, told from real answers by the evidence.

A real extreme answer ends a tail that thins out gradually, and comes from people whose other
answers are extreme too. A code lies past an abrupt end, or comes from people like any others.
Evidence is a log-likelihood ratio, summed over the items whose scale would end at the same answer.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.data.columns import listed, plain
from lvmodels.data.company import Company
from lvmodels.data.tally import MOST_SCALE_POINTS, Tally
from lvmodels.errors import DataError

# What surveys conventionally use for "don't know", "refused" and "not asked".
_LONG_CODES = [66, 77, 88, 95, 96, 97, 98, 99, 666, 777, 888, 996, 997, 998, 999]
_LONG_CODES += [7777, 8888, 9997, 9998, 9999, 77777, 88888, 99999]
_CODES = frozenset(sign * code for sign in (1, -1) for code in (7, 8, 9, *_LONG_CODES))
_MOST_CODES = 6
_DECISIVE = 10.0


class _Suspect(NamedTuple):
    """An item's outermost answers, which may be codes. The lower end is seen in mirror image."""

    item: int
    body: Tally
    outer: Tally

    @property
    def step(self) -> float:
        return median(b - a for a, b in pairwise(self.body.values[-6:].tolist()))

    @property
    def n_skipped(self) -> int:
        """The steps of the scale that nobody used, between the body and the outer answers."""
        return max(round((self.outer.values[0] - self.body.values[-1]) / self.step) - 1, 0)

    @property
    def counts_up(self) -> bool:
        """Whether the body goes up in ones."""
        return bool((np.diff(self.body.values) == 1).all())

    @property
    def is_widening(self) -> bool:
        """Whether this is a short scale whose steps grow."""
        steps = np.diff(self.body.values)
        return len(steps) < 7 and steps[-1] > steps[0]

    @property
    def distance(self) -> float:
        """From the body to the outer answers, in the body's ranges."""
        low, high = self.body.values[[0, -1]]
        return float((self.outer.values[0] - high) / (high - low))


def refuse_stray_codes(names: Sequence[str], answers: Floats, tallies: Mapping[int, Tally]) -> None:
    """Refuse undeclared codes in the tallied items. `answers` is people x items."""
    items: set[int] = set()
    codes: set[float] = set()
    for side in (1, -1):
        facing = {j: tally.facing(side) for j, tally in tallies.items()}
        by_end = defaultdict(list)
        for j, tally in facing.items():
            for suspect in _suspects(j, tally, side):
                by_end[suspect.body.values[-1]].append(suspect)
        for suspects in by_end.values():
            # Items with a gap are also judged alone, as the others may have a longer scale.
            apart = [suspect for suspect in suspects if suspect.n_skipped]
            if not _are_codes(suspects, facing, answers, side):
                is_part = 0 < len(apart) < len(suspects)
                suspects = apart if is_part and _are_codes(apart, facing, answers, side) else []
            items.update(suspect.item for suspect in suspects)
            codes.update(side * code for suspect in suspects for code in suspect.outer.values)
    if codes:
        raise _refusal([names[j] for j in sorted(items)], sorted(codes))


def possible_ranges(tallies: Mapping[int, Tally]) -> dict[int, tuple[float, float]]:
    """Where new answers may lie: up to the end of a scale, and some way past a thinning tail."""
    scales = {j: t for j, t in tallies.items() if len(t.values) <= MOST_SCALE_POINTS and t.is_whole}
    lowest = min((t.values[0] for t in scales.values()), default=np.inf)
    highest = max((t.values[-1] for t in scales.values()), default=-np.inf)
    floors, ceilings = (_closed_ends(scales, side) for side in (-1, 1))
    ranges = {}
    for j, tally in tallies.items():
        low, high = tally.values.item(0), tally.values.item(-1)
        floor, ceiling = low - (high - low) // 4, high + (high - low) // 2
        if j in scales:
            floor, ceiling = min(floor, lowest), max(ceiling, highest, 9 if low == 0 else high)
            floor = max(floor, 0) if ceilings and lowest >= 0 else floor
        if low % 1 == high % 1 == 0:
            is_floor = j in floors or (low == 0 and _abruptness(tally.facing(-1)) > 3)
            low, high = low if is_floor else floor, high if j in ceilings else ceiling
        ranges[j] = plain(low), plain(high)
    return ranges


def refuse_new_codes(item: str, answers: Floats, low: float, high: float) -> None:
    """Refuse codes in new rows of a numeric item, whose possible range is known."""
    margin = high - low if low % 1 or high % 1 else 0.0  # new people may top a continuous measure
    outside = np.unique(answers[(answers < low - margin) | (answers > high + margin)])
    if codes := [v for v in outside if v in _CODES or (low >= 0 and -9 <= v <= 0 and not v % 1)]:
        raise _refusal([item], codes)


def _refusal(items: Sequence[str], values: Sequence[float]) -> DataError:
    codes = [plain(value) for value in values]
    who = f"Item {items[0]!r} has" if len(items) == 1 else f"Items {listed(items)} have"
    what, it = ("the value", "it means") if len(codes) == 1 else ("the values", "they mean")
    return DataError(
        f"{who} {what} {listed(codes)}, out of keeping with the other answers. If {it} no answer, "
        f"say so with lv.read(..., missing={codes}) or "
        f"{' '.join(f'--missing={code}' for code in codes)}. To keep real answers, make each "
        "item a pandas ordered Categorical of its numbers."
    )


def _suspects(item: int, tally: Tally, side: int) -> Iterator[_Suspect]:
    """Each split of the answers into a scale and what might be codes above it."""
    values, counts = tally
    low, last = float(values[0]), values[-_MOST_CODES - 1 :].tolist()
    for n_outer in range(1, min(_MOST_CODES, len(values) - 2) + 1):
        cut, edge, outer = len(values) - n_outer, last[-n_outer - 1], last[-n_outer:]
        if outer[0] % 1:
            return
        is_short = 3 <= cut <= MOST_SCALE_POINTS
        if side > 0:
            is_usual = is_short and low in (0, 1) and outer == [low + cut]
        else:
            is_negative = edge <= 0 < outer[0] and outer[-1] != -low  # unless it is bipolar
            is_usual = is_negative or (is_short and edge == -1 and outer == [0])
        is_far = cut <= MOST_SCALE_POINTS and outer[0] - edge >= 3 * (edge - low)
        is_far = is_far and counts[cut:].sum() < counts[:cut].sum()
        if is_usual or is_far or (outer[0] > 0 and _CODES.issuperset(outer)):
            body = Tally(values[:cut], counts[:cut])
            yield _Suspect(item, body, Tally(values[cut:], counts[cut:]))


def _are_codes(
    suspects: Sequence[_Suspect], tallies: Mapping[int, Tally], answers: Floats, side: int
) -> bool:
    if any(_is_plainly_code(suspect, side) for suspect in suspects):
        return True

    def company() -> Company:
        return Company.of(answers, side, {suspect.item: suspect.body for suspect in suspects})

    if n_skipped := min(suspect.n_skipped for suspect in suspects):
        gap = _gap_evidence(suspects, tallies, n_skipped)
        if n_skipped > 1 and gap >= _DECISIVE and all(suspect.counts_up for suspect in suspects):
            return True
        # A narrow gap alone will not do: there are scales without a midpoint, and 0, 1, 2, 4, 8.
        most = _DECISIVE * (0.3 if all(suspect.is_widening for suspect in suspects) else 1.5)
        return min(gap, most) + company().lenient_evidence >= _DECISIVE
    values = {side * value for suspect in suspects for value in suspect.outer.values.tolist()}
    if max(values) < 0 and (needed := _needed_if_lopsided(suspects, tallies)) is not None:
        return company().evidence(0.5) >= needed
    # Careless people give a scale's rare extremes too, so the counts must also drop sharply.
    n_outer = sum(suspect.outer.counts.sum() for suspect in suspects) / len(values)
    drop = n_outer / sum(suspect.body.counts[-1] for suspect in suspects)
    is_usual_end = len(values) == 1 and max(values) in (0, 3, 4, 5, 6, 7, 9, 10)
    if drop > (0.15 if is_usual_end else 0.35):
        return False
    return company().evidence(drop + (0.65 if is_usual_end else 0.45)) >= 0.7 * _DECISIVE


def _needed_if_lopsided(
    suspects: Sequence[_Suspect], mirrored: Mapping[int, Tally]
) -> float | None:
    """Few scales reach just below 0 and end abruptly far above it, and none runs from -2 to 10."""
    tallies = {j: tally.facing(-1) for j, tally in mirrored.items()}
    top = max(tallies[suspect.item].values[-1] for suspect in suspects)
    depth = max(suspect.outer.values[-1] for suspect in suspects)
    if top in (10, 100) and any(tallies[j].values[-1] == top for j in _closed_ends(tallies, 1)):
        return -2.0
    return 0.7 * _DECISIVE if top >= max(3 * depth, 6) else None


def _is_plainly_code(suspect: _Suspect, side: int) -> bool:
    """Long codes far from the answers, and -7 to -9 well below answers that are never negative."""
    outer = suspect.outer.values
    if not _CODES.issuperset(outer.tolist()):
        return False
    if np.abs(outer).min() >= min(_LONG_CODES):
        return suspect.distance >= 1
    return side < 0 and suspect.body.values[-1] <= 0 < outer[0] and suspect.n_skipped >= 6


def _abruptness(tally: Tally) -> float:
    """Evidence that a tail ends at its top value: a smooth one would have gone on."""
    before, last = tally.counts[-2:].tolist()
    return last * math.log1p(min(last / before, 1.0) / 3)


def _selection(n_chosen: int, n_items: int) -> float:
    """The evidence that picking the most striking items yields by chance."""
    return math.log(math.comb(n_items, n_chosen))


def _closed_ends(tallies: Mapping[int, Tally], side: int) -> set[int]:
    """The items that clearly offer no answer past their outermost one on this side."""
    facing = {j: tally.facing(side) for j, tally in tallies.items()}
    ends = {j: tally.values[-1] for j, tally in facing.items()}
    closed = set()
    for end in set(ends.values()):
        items = [j for j in ends if ends[j] == end]
        evidence = sum(min(_abruptness(facing[j]) + 0.5, _DECISIVE) for j in items)
        chance = _selection(len(items), sum(other >= end for other in ends.values()))
        if evidence - chance >= _DECISIVE / 2:
            closed.update(items)
    return closed


def _gap_evidence(
    suspects: Sequence[_Suspect], tallies: Mapping[int, Tally], n_skipped: int
) -> float:
    """Evidence against a tail that thins out, from the values that these items skip."""
    evidence, edge = 0.0, suspects[0].body.values[-1]
    for suspect in suspects:
        n_steps = (suspect.outer.values[-1] - edge) / suspect.step
        jumps = suspect.outer.counts.sum() * math.log(n_steps / len(suspect.outer.values))
        evidence += _abruptness(suspect.body) + max(jumps - 1, 0.0)
    alike = [tally for tally in tallies.values() if tally.values[-1] == edge]
    evidence += min(sum(map(_abruptness, alike)), 3.0 * n_skipped + 3.0)
    n_reaching = sum(tally.values[-1] >= edge for tally in tallies.values())
    return evidence - _selection(len(suspects) + len(alike), n_reaching)
