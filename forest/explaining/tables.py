"""A forest's leaves and splits as tables, which covariates and items matter, and whom it covers."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from forest.explaining.diagnosis import Diagnosis
from forest.scale.links import Link
from forest.scale.verdicts import biased_along
from forest.scoring.ensemble import ROOT, Ensemble
from forest.scoring.moderated import score_table
from lvmodels.partition import Bias


class Findings(NamedTuple):
    """An ensemble with the tables below, computed once for all that a summary or report shows."""

    ensemble: Ensemble
    leaves: pd.DataFrame
    subgroups: pd.DataFrame
    importance: pd.DataFrame
    drivers: pd.DataFrame
    overview: pd.Series
    diagnosis: Diagnosis | None
    link: Link

    @property
    def bias(self) -> Bias | None:
        """The moderated model's, where the scores come from it."""
        return self.ensemble.correction.moderation.bias if self.ensemble.is_moderated else None


def leaves(ensemble: Ensemble) -> pd.DataFrame:
    """See `GrownForest.leaves`."""
    nodes = ensemble.trees.nodes
    table = pd.DataFrame(
        {
            "rule": ensemble.space.describe(nodes[leaf.node].rule),
            "n": nodes[leaf.node].n,
            "rmsea": leaf.fit.test.rmsea if leaf.fit.test else np.nan,
            "n_trees": len(leaf.trees),
            "stability_pvalue": leaf.fit.pvalue,
            "confidence": leaf.fit.confidence,
            "verdict": leaf.fit.verdict,
            "detail": leaf.fit.detail,
        }
        for leaf in ensemble.trees.leaves
    )
    return table.rename_axis("leaf").sort_values(["n_trees", "n"], ascending=False, kind="stable")


def subgroups(ensemble: Ensemble, leaves: pd.DataFrame) -> pd.DataFrame:
    """See `GrownForest.subgroups`."""
    table = leaves.query("verdict == 'relevant'").drop(columns=["verdict", "detail"])
    normals = [ensemble.calibration(leaf).population for leaf in table.index]
    for f, factor in enumerate(ensemble.settings.model.factors):
        table[f"{factor}_mean"] = np.array([normal.mean[f] for normal in normals])
        table[f"{factor}_sd"] = np.sqrt([normal.cov[f, f] for normal in normals])
    return table


def splits(ensemble: Ensemble) -> pd.DataFrame:
    """See `GrownForest.splits`."""
    splits, describe = ensemble.trees.splits, ensemble.space.describe
    nodes = [ensemble.trees.nodes[split.node] for split in splits]
    cuts, names = [split.cut for split in splits], ensemble.space.names
    columns = {
        "node": [describe(node.rule) for node in nodes],
        "covariate": [names[cut.left.covariate] for cut in cuts],
        "left": [describe((cut.left,)) for cut in cuts],
        "right": [describe((cut.right,)) for cut in cuts],
        "n": [node.n for node in nodes],
        "n_trees": [len(split.trees) for split in splits],
        "pvalue": np.exp([cut.log_pvalue for cut in cuts]),
        "gain": [cut.gain for cut in cuts],
        "drivers": [", ".join(named) for named in split_drivers(ensemble)],
    }
    return pd.DataFrame(columns).rename_axis("split")


def importance(ensemble: Ensemble) -> pd.DataFrame:
    """See `GrownForest.importance`."""
    names = ensemble.space.names
    gain, used = np.zeros(len(names)), np.zeros((len(names), ensemble.settings.n_trees), bool)
    for split in ensemble.trees.splits:
        gain[split.cut.left.covariate] += split.cut.gain * len(split.trees)
        used[split.cut.left.covariate, split.trees] = True
    table = pd.DataFrame(
        {"importance": gain / (gain.sum() or 1.0), "share_of_trees": used.mean(axis=1)},
        pd.Index(names, name="covariate"),
    )
    return table.sort_values("importance", ascending=False, kind="stable")


def drivers(ensemble: Ensemble) -> pd.DataFrame:
    """See `GrownForest.drivers`."""
    names = ensemble.space.names
    rows = [
        (names[split.cut.left.covariate], named, split.cut.gain * len(split.trees))
        for split, named in zip(ensemble.trees.splits, split_drivers(ensemble), strict=True)
    ]
    splits = pd.DataFrame(rows, columns=["covariate", "driver", "evidence"])
    totals = splits.groupby("covariate")["evidence"].sum()
    named = splits.explode("driver").groupby(["covariate", "driver"])["evidence"].sum()
    table = named.div(totals, level="covariate").unstack(fill_value=0.0)
    return table.reindex([name for name in importance(ensemble).index if name in table.index])


def split_drivers(ensemble: Ensemble) -> list[tuple[str, ...]]:
    """By split. In a moderated forest an item counts only if it is biased along the covariate, as a
    split also picks up the bias along any other that goes with it.
    """
    cuts, names = [split.cut for split in ensemble.trees.splits], ensemble.space.names
    if not (ensemble.is_moderated and any(cut.drivers for cut in cuts)):
        return [cut.drivers for cut in cuts]
    is_biased = biased_along(ensemble.correction.moderation.bias).stack().to_dict()
    return [
        tuple(d for d in cut.drivers if is_biased.get((names[cut.left.covariate], d), True))
        for cut in cuts
    ]


def coverage(ensemble: Ensemble, data: pd.DataFrame | None) -> pd.Series:
    """See `GrownForest.coverage`."""
    people, n_trees = ensemble.people(data), ensemble.settings.n_trees
    first_tree = np.full(len(people.values), n_trees)
    for leaf, rows in ensemble.trees.members(ensemble.tiers.relevant, people.numbers):
        first_tree[rows] = np.minimum(first_tree[rows], ensemble.trees.leaves[leaf].trees[0])
    counts = np.bincount(first_tree[people.answered], minlength=n_trees)[:n_trees]
    index = pd.RangeIndex(1, n_trees + 1, name="n_trees")
    return pd.Series(counts.cumsum() / people.answered.sum(), index, name="share_relevant")


def overview(ensemble: Ensemble) -> pd.Series:
    """See `GrownForest.overview`."""
    people, method = ensemble.people(), ensemble.settings.method
    single = ensemble.calibration(ROOT)
    factors, table = list(single.factors), score_table(ensemble, None, None, "group")
    scores, counts = table[factors].to_numpy(), table["n_subgroups"].to_numpy()
    scored = ~np.isnan(scores).all(axis=1)
    under_one_prior = score_table(ensemble, None, None, "pooled")[factors].to_numpy()
    with np.errstate(invalid="ignore"):  # ML scores may be infinite
        in_sds = (under_one_prior - scores) / np.sqrt(single.population.cov.diagonal())
    moved, agreement = pd.Series(np.abs(in_sds).ravel()), np.nan
    if ensemble.root.admissible:
        by_single = single.score_values(people.values, people.group, method, None)[0]
        finite = pd.DataFrame(scores).where(np.isfinite(scores))
        agreement = finite.corrwith(pd.DataFrame(by_single)).min()
    return pd.Series(
        {
            "relevant": (counts > 0).sum(),
            "fallback": (scored & (counts == 0)).sum(),
            "unscored": (people.answered & ~scored).sum(),
            "no_answers": (~people.answered).sum(),
            "prior_shift_mean": moved.mean(),
            "prior_shift_largest": np.round(moved.max(), 2),  # it is one person's
            "correlation_with_single": agreement,
        },
        dtype=float,
    )
