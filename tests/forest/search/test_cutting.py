"""Dividing a node along a covariate with many levels."""

import numpy as np
import pandas as pd

import lvmodels as lv
from forest import LVForest, LVTree

MODEL = lv.Model("f =~ a + b + c + d")


def survey(level, is_shifted, seed=0):
    rng = np.random.default_rng(seed)
    answers = rng.normal(size=(len(level), 1)) + rng.normal(size=(len(level), 4))
    answers[:, 1] += is_shifted
    return pd.DataFrame(answers, columns=list("abcd")).assign(country=level)


def test_rare_levels_that_are_alike_stay_on_one_side():
    level = np.repeat(["US", "GB", *(f"c{i}" for i in range(60))], [600, 300, *[10] * 60])
    tree = LVTree(MODEL, ["country"]).fit(survey(level, 0.6 * (level == "GB")))
    assert set(tree.splits.loc[0, ["left", "right"]]) == {"country = GB", "country != GB"}


def test_a_long_list_is_cut_to_its_most_frequent_levels_but_members_stay_exact(tmp_path):
    sizes = 60 + np.arange(24)
    number = np.repeat(np.arange(24), sizes)
    data = survey([f"c{i:02}" for i in number], 2.0 * (number % 2))
    LVTree(MODEL, ["country"]).fit(data).save(tmp_path / "tree.lvm")
    tree = LVForest.load(tmp_path / "tree.lvm")
    (leaf,) = tree.leaves.query(
        "rule == 'country in {c23, c21, c19, c17 and 8 rarer levels}'"
    ).index
    assert tree.members(leaf, data).index.equals(data.index[number % 2 == 1])
