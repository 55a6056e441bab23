"""One verdict on each item."""

import numpy as np
import pandas as pd
import pytest

import lvmodels as lv
from forest import LVForest
from simulations import designs


def test_the_link_and_the_drivers_name_the_items_that_bias_flags(grown):
    flagged = grown.bias().items.query("flagged")
    pairs = set(zip(flagged["covariate"], flagged["item"], strict=True))
    driving = grown.drivers.filter(regex=r"^y\d").stack()
    assert pairs == {("group", "y1")} == set(driving.index[driving > 0])
    table = grown.link.table.set_index("indicator")
    assert table.loc[~table["supports"], "biased_along"].to_dict() == {"y1": "group"}


def test_comparisons_are_trusted_though_every_item_is_biased_somewhere():
    rng, n = np.random.default_rng(0), 3000
    covariates = rng.integers(0, 2, (n, 3))
    answers = (
        rng.normal(size=(n, 1))
        + 0.7 * rng.normal(size=(n, 6))
        + covariates.repeat(2, 1) * [0.6, -0.6, 0.6, -0.6, 0.6, -0.6]
    )
    data = pd.DataFrame(np.hstack([answers, covariates]), columns=list("abcdefxyz"))
    model = lv.Model("t =~ a + b + c + d + e + f")
    link = LVForest(model, list("xyz"), n_trees=5, seed=1).fit(data).link
    assert link.table["biased_along"].tolist() == list("xxyyzz") and link.is_trusted("t")


def test_trust_is_stated_for_each_covariate():
    survey = designs.group_gap(np.random.default_rng(0), biased=(0, 2, 4))
    grown = LVForest(survey.model, survey.covariates, n_trees=5, seed=1).fit(survey.data)
    link = grown.link
    assert grown.bias().ambiguous == ["group"] and "Ambiguous along group" in link.describe()[0]
    assert link.is_trusted("eta", "age")
    assert not link.is_trusted("eta", "group") and not link.is_trusted("eta")
    with pytest.raises(lv.ModelError, match="covariate"):
        link.is_trusted("eta", "sex")


def test_anchors_that_disagree_are_not_trusted(biased):
    forest = LVForest(biased.model, ["group"], n_trees=1, anchors=["y1", "y4"])
    assert not forest.fit(biased.data).link.is_trusted("eta", "group")
