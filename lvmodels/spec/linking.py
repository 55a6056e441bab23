"""Which groups share the reference group's scale, through a chain of invariant items."""

from collections import defaultdict
from collections.abc import Hashable

from scipy.cluster.hierarchy import DisjointSet

from lvmodels.data.codebook import Codebook
from lvmodels.spec.layout import Layout


def unlinked_groups(layout: Layout, codebook: Codebook) -> list[int]:
    """The groups that, for some factor, no chain of shared items joins to the reference.

    Two groups share an item if both were asked it, with the same loading and a same location.
    """
    loadings: dict[tuple[str, str, int], Hashable] = {}
    locations: dict[tuple[str, int], list[Hashable]] = defaultdict(list)
    # Equal thresholds give no common origin where the item's intercept differs.
    intercepts = {(row.lhs, row.group): row.tie for row in layout.table if row.op == "~1"}
    for row in layout.table:
        if row.op == "=~" and row.value != 0 and row.rhs not in codebook.unasked[row.group]:
            loadings[row.lhs, row.rhs, row.group] = row.tie
        elif layout.is_location(row):
            intercept = intercepts.get((row.lhs, row.group))
            locations[row.lhs, row.group].append((row.rhs, row.tie, intercept))
    apart: set[int] = set()
    for factor in layout.factors[: layout.n_first_order]:
        chains = DisjointSet(range(layout.n_groups))
        for (name, item, group), loading in loadings.items():
            for location in locations[item, group] if name == factor else ():
                chains.add((item, loading, location))
                chains.merge(group, (item, loading, location))
        apart.update(g for g in range(layout.n_groups) if not chains.connected(0, g))
    return sorted(apart)


def shared_locations(layout: Layout) -> dict[tuple[str, str], dict[int, Hashable]]:
    """By item and threshold ("" for an intercept), a key that is equal in groups that share it."""
    keys: dict[tuple[str, str], dict[int, Hashable]] = defaultdict(dict)
    for row in filter(layout.is_location, layout.table):
        keys[row.lhs, row.rhs][row.group] = row.free, row.value
    return keys
