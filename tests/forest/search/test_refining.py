"""Scores from leaves that the search fitted only roughly."""

import numpy as np
import pandas as pd

from forest import LVForest, LVTree


def test_an_unstable_leaf_scores_as_its_own_full_fit_does(biased, tmp_path):
    model = biased.model.replace(syntax=f"{biased.model.syntax}\neta ~ 1\ny2 | 0*t1")
    tree = LVTree(model, biased.covariates, min_leaf=len(biased.data) // 3).fit(biased.data)
    unstable = tree.leaves.query("verdict == 'unstable'").index
    assert len(unstable)
    for leaf in unstable:
        exact = model.fit(tree.members(leaf)).scores()
        scores = tree.scores().loc[exact.index]
        assert (scores["eta"] - exact["eta"]).abs().max() < 0.01 * exact["eta"].std()
    tree.save(tmp_path / "tree.lvm")
    loaded = LVForest.load(tmp_path / "tree.lvm")
    pd.testing.assert_frame_equal(loaded.scores(biased.data), tree.scores())


def test_errors_include_those_of_the_leafs_mean(biased):
    model = biased.model.replace(syntax=f"{biased.model.syntax}\neta ~ 1\ny2 | 0*t1")
    tree = LVTree(model, ["group"]).fit(biased.data)
    fit = model.fit(tree.members(0))
    known, mean = fit.scores(), fit.parameters.query("lhs == 'eta' and op == '~1'").iloc[0]
    central = (known["eta"] - mean["est"]).abs().idxmin()
    added = tree.scores().at[central, "eta_se"] ** 2 - known.at[central, "eta_se"] ** 2
    assert np.isclose(np.sqrt(added), mean["se"], rtol=0.15)
