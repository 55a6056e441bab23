"""Forests and trees, from settings to scores."""

import numpy as np
import pandas as pd
import pytest

import lvmodels as lv
from forest import LVForest, LVTree, marker_delta_scores
from simulations import designs


def test_an_unsplit_forest_returns_the_single_models_scores():
    survey = designs.simulation3(np.random.default_rng(0), n=1500)
    grown = LVForest(survey.model, survey.covariates, n_trees=20, seed=1).fit(survey.data)
    assert grown.subgroups[["rule", "n", "n_trees"]].to_numpy().tolist() == [["everyone", 1500, 20]]
    expected = survey.model.fit(survey.data).scores().assign(basis="relevant", n_subgroups=1)
    by_leaves = LVForest(survey.model, survey.covariates, n_trees=20, seed=1, scoring="leaves")
    pd.testing.assert_frame_equal(by_leaves.fit(survey.data).scores(), expected, atol=1e-9)
    # The moderated model shrinks chance effects rather than dropping them.
    assert (grown.scores()["eta"] - expected["eta"]).std() < 0.05 * expected["eta"].std()


def test_a_root_that_fails_raises(biased):
    with pytest.raises(lv.FitError, match=r"loading of y[12]"), pytest.warns(lv.FitWarning):
        LVForest(biased.model, ["age"]).fit(biased.data.assign(y2=biased.data["y1"]))


@pytest.mark.parametrize(
    ("model", "fitting"),
    [
        ({}, {"estimator": "wlsmv"}),
        ({}, {"weights": "w", "cluster": "school"}),
        ({"group": "noise2"}, {}),
        ({"ordered": ["y1", "y2", "y3"]}, {}),
        ({"ordered": ["y1", "y2", "y3"]}, {"estimator": "wls"}),
        ({"ordered": False}, {}),
    ],
)
def test_estimator_groups_and_design_reach_every_node(biased, model, fitting):
    data = biased.data.assign(w=1 + biased.data.index % 3, school=biased.data.index // 10)
    model = biased.model.replace(**model)
    tree = LVTree(model, ["group"]).fit(data, **fitting)
    leaf = tree.trees.leaves[0]
    alone = model.fit(tree.members(0), **fitting)
    assert len(tree.leaves) == 2 and tree.leaves.at[0, "rmsea"] == pytest.approx(
        alone.measures["rmsea"], abs=2e-3
    )
    assert (np.abs(leaf.fit.theta - alone.theta) < 0.1 * np.sqrt(np.diag(alone.covariance))).all()


def test_a_forest_runs_on_all_five_bfi_factors():
    syntax = "\n".join(f"{f} =~ {' + '.join(items)}" for f, items in lv.datasets.BFI_SCALES.items())
    forest = LVForest(lv.Model(syntax, ordered=True), ["age", "gender"], n_trees=4, seed=1)
    grown = forest.fit(lv.datasets.bfi(), "wlsmv")
    factors = list(lv.datasets.BFI_SCALES)
    assert grown.root.estimator == "wlsmv" and len(grown.leaves) > 1
    assert (grown.scores()[factors].corrwith(grown.root.scores()[factors]) > 0.95).all()


def test_the_published_forest_scores_only_relevant_leaves_as_lavaan_would():
    survey = designs.simulation2(np.random.default_rng(4))
    model = survey.papers_model
    grown = LVForest.published(model, survey.covariates, n_trees=30, seed=1).fit(survey.data)
    scores = grown.scores()
    assert set(scores["basis"]) <= {"relevant", "none"} and grown.leaves["n"].min() >= 200
    assert (scores["eta"].isna() == (scores["basis"] == "none")).all()
    weighted = pd.DataFrame(0.0, scores.index, ["total", "trees"])
    for leaf, n_trees in grown.subgroups["n_trees"].items():
        refitted = marker_delta_scores(model.fit(grown.members(leaf), "wls"))["eta"]
        weighted.loc[refitted.index] += n_trees * np.c_[refitted, np.ones(len(refitted))]
    assert scores["eta"].notna().sum() > 400
    np.testing.assert_allclose(scores["eta"], weighted["total"] / weighted["trees"], atol=0.01)
