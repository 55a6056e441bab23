"""Thresholds as an item's location plus positive gaps, whatever is tied or fixed among them."""

from collections import defaultdict, deque
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.spec.layout import Layout
from lvmodels.spec.parameter import Parameter


@dataclass(frozen=True)
class Ladder:
    """Each free threshold is a location, or lies a gap above or below a neighbour.

    Thresholds that need not increase are all locations.

    `locations` and `gaps` list the free parameters that each one places. `routes` gives, for each
    free parameter, the fixed value it starts from and its steps: (free parameter, 0 for a
    location or the gap's sign).
    """

    locations: list[int]
    gaps: list[int]
    routes: dict[int, tuple[float, list[tuple[int, int]]]]

    @classmethod
    def of(cls, layout: Layout) -> Ladder:
        """Walk outward from the fixed thresholds, and else from an item's middle one."""
        rows = [row for row in layout.table if row.is_threshold]
        neighbours, item = defaultdict(list), layout.items.names.index
        for below, above in pairwise(rows):
            is_ordered = layout.items.cumulative[item(below.lhs)]
            if is_ordered and (below.lhs, below.group) == (above.lhs, above.group):
                neighbours[_node(below)].append((above, 1))
                neighbours[_node(above)].append((below, -1))
        ladder = cls([], [], {})

        def walk(start: Parameter, value: float, steps: list[tuple[int, int]]) -> None:
            queue = deque([(start, steps)])
            while queue:
                row, route = queue.popleft()
                for other, sign in neighbours[_node(row)]:
                    if other.free >= 0 and other.free not in ladder.routes:
                        ladder.gaps.append(other.free)
                        ladder.routes[other.free] = value, [*route, (other.free, sign)]
                        queue.append((other, ladder.routes[other.free][1]))

        def off_centre(row: Parameter) -> float:
            return abs(int(row.rhs[1:]) - layout.items.n_categories[item(row.lhs)] / 2)

        for row in rows:
            if row.value is not None:
                walk(row, row.value, [])
        for row in sorted(rows, key=off_centre):
            if row.free >= 0 and row.free not in ladder.routes:
                ladder.locations.append(row.free)
                ladder.routes[row.free] = 0.0, [(row.free, 0)]
                walk(row, *ladder.routes[row.free])
        return cls(sorted(ladder.locations), sorted(ladder.gaps), ladder.routes)

    def sums(self) -> tuple[Floats, Ints]:
        """Each free threshold's start, and what it adds of [locations, gaps, -gaps, 0]."""
        steps = [(i, 0) for i in self.locations] + [(i, s) for s in (1, -1) for i in self.gaps]
        place = {step: at for at, step in enumerate(steps)}
        starts, routes = zip(*(self.routes[i] for i in sorted(self.routes)), strict=True)
        padded = np.full((len(routes), max(map(len, routes))), len(steps))
        for places, route in zip(padded, routes, strict=True):
            places[: len(route)] = [place[step] for step in route]
        return np.array(starts), padded


def _node(row: Parameter) -> int | Parameter:
    return row if row.free < 0 else row.free
