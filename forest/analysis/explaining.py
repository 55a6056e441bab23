"""What a forest found: which covariates and items matter, and how parameters change."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from forest.averaging import ROOT
from lvmodels.arrays import Floats
from lvmodels.errors import ModelError, suggestion

if TYPE_CHECKING:
    from forest.grown import GrownForest

_MOST_GRID_VALUES = 20
_MOST_PEOPLE = 5000


def importance(grown: GrownForest) -> pd.DataFrame:
    """See `GrownForest.importance`."""
    names = grown.space.names
    gain, used = np.zeros(len(names)), np.zeros((len(names), grown.settings.n_trees), bool)
    for split in grown.trees.splits:
        gain[split.cut.left.covariate] += split.cut.gain * len(split.trees)
        used[split.cut.left.covariate, split.trees] = True
    table = pd.DataFrame(
        {"importance": gain / (gain.sum() or 1.0), "share_of_trees": used.mean(axis=1)},
        pd.Index(names, name="covariate"),
    )
    return table.sort_values("importance", ascending=False, kind="stable")


def drivers(grown: GrownForest) -> pd.DataFrame:
    """See `GrownForest.drivers`."""
    names = grown.space.names
    rows = [
        (names[split.cut.left.covariate], split.cut.drivers, split.cut.gain * len(split.trees))
        for split in grown.trees.splits
    ]
    splits = pd.DataFrame(rows, columns=["covariate", "driver", "evidence"])
    totals = splits.groupby("covariate")["evidence"].sum()
    named = splits.explode("driver").groupby(["covariate", "driver"])["evidence"].sum()
    table = named.div(totals, level="covariate").unstack(fill_value=0.0)
    return table.reindex([name for name in grown.importance.index if name in table.index])


def partial_dependence(
    grown: GrownForest, covariate: str, data: pd.DataFrame | None
) -> pd.DataFrame:
    """See `GrownForest.partial_dependence`."""
    space, layout = grown.space, grown.root.problem.layout
    if covariate not in space.names:
        raise ModelError(
            f"{covariate!r} is not a covariate of this forest.{suggestion(covariate, space.names)}"
        )
    c, numbers = space.names.index(covariate), grown.people(data)[0].numbers
    values = _grid(numbers[c], space.covariates[c].kind == "nominal")
    weights = _leaf_weights(grown, numbers[:, :: 1 + numbers.shape[1] // _MOST_PEOPLE], c, values)
    estimates = [layout.read(grown.ensemble.calibration(leaf).groups) for leaf in weights]
    shares = np.array(list(weights.values())) / sum(weights.values())
    index = pd.Index([space.label(c, value) for value in values], name=covariate)
    table = pd.DataFrame(shares.T @ np.array(estimates), index, [row.name for row in layout.table])
    shown = [
        row.group == 0 and (row.free >= 0 or row.op in ("=~", "|") or row.lhs in layout.factors)
        for row in layout.table
    ]
    return table.loc[:, shown]


def _grid(numbers: Floats, is_nominal: bool) -> Floats:
    """A covariate's values, or some of its quantiles if it has many."""
    values = np.unique(numbers[~np.isnan(numbers)])
    if is_nominal or len(values) <= _MOST_GRID_VALUES:
        return values
    shares = np.linspace(0.025, 0.975, _MOST_GRID_VALUES)
    return np.unique(np.nanquantile(numbers, shares, method="nearest"))


def _leaf_weights(grown: GrownForest, numbers: Floats, c: int, values: Floats) -> dict[int, Floats]:
    """By leaf, its people times its trees if everyone had each of these values of covariate c."""
    trees, weights = grown.trees, {}
    fitted = [leaf for tier in grown.ensemble.tiers for leaf in tier]
    for i, rows in trees.members(fitted, numbers, ignored=c):
        leaf = trees.leaves[i]
        weights[i] = np.full(len(values), len(rows) * len(leaf.trees), float)
        for condition in trees.nodes[leaf.node].rule:
            if condition.covariate == c:
                weights[i] *= condition.holds(values)
    in_no_leaf = sum(weights.values(), np.zeros(len(values))) == 0
    weights[ROOT] = 1.0 * in_no_leaf
    return {leaf: own for leaf, own in weights.items() if own.any()}


def coverage(grown: GrownForest, data: pd.DataFrame | None) -> pd.Series:
    """See `GrownForest.coverage`."""
    people, n_trees = grown.people(data)[0], grown.settings.n_trees
    first_tree = np.full(len(people.values), n_trees)
    for leaf, rows in grown.trees.members(grown.ensemble.tiers[0], people.numbers):
        first_tree[rows] = np.minimum(first_tree[rows], grown.trees.leaves[leaf].trees[0])
    counts = np.bincount(first_tree[people.answered], minlength=n_trees)[:n_trees]
    index = pd.RangeIndex(1, n_trees + 1, name="n_trees")
    return pd.Series(counts.cumsum() / people.answered.sum(), index, name="share_relevant")
