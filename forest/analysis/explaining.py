"""What a forest found: which covariates and items matter, and how parameters change."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from forest.averaging import ROOT
from lvmodels.errors import ModelError, suggestion

if TYPE_CHECKING:
    from forest.grown import GrownForest

_MOST_GRID_VALUES = 20
_MOST_PEOPLE = 5000


def importance(grown: "GrownForest") -> pd.DataFrame:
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


def drivers(grown: "GrownForest") -> pd.DataFrame:
    """See `GrownForest.drivers`."""
    splits = grown.splits.assign(
        driver=[list(split.cut.drivers) for split in grown.trees.splits],
        evidence=lambda table: table["gain"] * table["n_trees"],
    )
    totals = splits.groupby("covariate")["evidence"].sum()
    named = splits.explode("driver").groupby(["covariate", "driver"])["evidence"].sum()
    table = named.div(totals, level="covariate").unstack(fill_value=0.0)
    return table.reindex([name for name in grown.importance.index if name in table.index])


def partial_dependence(
    grown: "GrownForest", covariate: str, data: pd.DataFrame | None
) -> pd.DataFrame:
    """See `GrownForest.partial_dependence`."""
    space, ensemble, layout = grown.space, grown.ensemble, grown.root.problem.layout
    if covariate not in space.names:
        raise ModelError(
            f"{covariate!r} is not a covariate of this forest.{suggestion(covariate, space.names)}"
        )
    c, numbers = space.names.index(covariate), grown.people(data)[0].numbers
    values = np.unique(numbers[c][~np.isnan(numbers[c])])
    if len(values) > _MOST_GRID_VALUES and space.covariates[c].kind != "nominal":
        shares = np.linspace(0.025, 0.975, _MOST_GRID_VALUES)
        values = np.unique(np.nanquantile(numbers[c], shares, method="nearest"))
    numbers = numbers[:, :: 1 + numbers.shape[1] // _MOST_PEOPLE].copy()
    leaves = [leaf for tier in ensemble.tiers for leaf in tier]
    estimates = {leaf: layout.read(ensemble.calibration(leaf).groups) for leaf in [*leaves, ROOT]}
    means = []
    for value in values:
        numbers[c] = value
        people = {
            leaf: len(rows) * len(grown.trees.leaves[leaf].trees)
            for leaf, rows in grown.trees.members(leaves, numbers)
        }
        people = people or {ROOT: 1}
        means.append(np.average([estimates[leaf] for leaf in people], 0, list(people.values())))
    index = pd.Index([space.label(c, value) for value in values], name=covariate)
    table = pd.DataFrame(means, index, [row.name for row in layout.table])
    shown = [
        row.group == 0
        and (row.free >= 0 or row.op == "=~" or row.lhs in layout.factors or row.op == "|")
        for row in layout.table
    ]
    return table.loc[:, shown]


def coverage(grown: "GrownForest", data: pd.DataFrame | None) -> pd.Series:
    """See `GrownForest.coverage`."""
    people, n_trees = grown.people(data)[0], grown.settings.n_trees
    first_tree = np.full(len(people.values), n_trees)
    for leaf, rows in grown.trees.members(grown.ensemble.tiers[0], people.numbers):
        first_tree[rows] = np.minimum(first_tree[rows], grown.trees.leaves[leaf].trees[0])
    counts = np.bincount(first_tree[people.answered], minlength=n_trees)[:n_trees]
    index = pd.RangeIndex(1, n_trees + 1, name="n_trees")
    return pd.Series(counts.cumsum() / people.answered.sum(), index, name="share_relevant")
