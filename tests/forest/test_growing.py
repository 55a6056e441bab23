"""What the trees find, and that growing survives what real data do."""

import numpy as np
import pandas as pd
import pytest

import lvmodels as lv
from forest import LVForest, LVTree, marker_delta_scores
from forest.search import nodes
from simulations import designs


def test_planted_subgroups_are_recovered():
    survey = designs.simulation1(np.random.default_rng(5))
    grown = LVForest(survey.papers_model, survey.covariates, n_trees=40, seed=1).fit(survey.data)
    largest = grown.subgroups.query("n >= 450").index
    truth = [np.bincount(survey.subgroup[grown.members(leaf).index]) for leaf in largest]
    assert all(counts.max() > 0.9 * counts.sum() for counts in truth)
    assert len({counts.argmax() for counts in truth}) >= 5
    accuracy = [np.corrcoef(fit.scores()["eta"], survey.trait)[0, 1] for fit in (grown, grown.root)]
    assert accuracy[0] > accuracy[1] + 0.08


def test_an_unsplit_forest_returns_the_single_models_scores():
    survey = designs.simulation3(np.random.default_rng(0), n=1500)
    grown = LVForest(survey.model, survey.covariates, n_trees=20, seed=1).fit(survey.data)
    assert grown.subgroups[["rule", "n", "n_trees"]].to_numpy().tolist() == [["everyone", 1500, 20]]
    expected = survey.model.fit(survey.data).scores().assign(basis="relevant", n_subgroups=1)
    pd.testing.assert_frame_equal(grown.scores(), expected, atol=1e-9)


def test_an_item_only_forest_ignores_real_differences():
    survey = designs.group_gap(np.random.default_rng(3))
    grown = LVForest(survey.model, survey.covariates, parameters="items", seed=1).fit(survey.data)
    by_answers = grown.scores()["eta"].groupby([survey.data[item] for item in survey.items])
    assert grown.splits.empty and (by_answers.max() - by_answers.min()).max() < 1e-12


@pytest.mark.parametrize("subsample", [1.0, 0.6])
def test_one_seed_gives_one_forest_on_any_number_of_workers(biased, subsample, monkeypatch):
    monkeypatch.setattr("forest.search.growing._ROWS_PER_TASK", 1000)
    options = {"n_trees": 8, "seed": 7, "subsample": subsample}
    one, two = (
        LVForest(biased.model, biased.covariates, n_jobs=n, **options).fit(biased.data)
        for n in (1, 2)
    )
    assert one.leaves["rule"].tolist() == two.leaves["rule"].tolist()
    pd.testing.assert_frame_equal(one.scores(), two.scores(), atol=1e-6)


@pytest.mark.parametrize("subsample", [1.0, 0.5])
def test_every_tree_divides_everyone_by_its_rules(biased, subsample):
    data = biased.data.assign(age=biased.data["age"].mask(biased.data.index % 7 == 0))
    options = {"n_trees": 4, "seed": 2, "subsample": subsample, "min_leaf": 300}
    grown = LVForest(biased.model, biased.covariates, **options).fit(data)
    times_counted = np.zeros((4, len(data)))
    for i, leaf in enumerate(grown.trees.leaves):
        members = grown.members(i).index
        assert len(members) == grown.leaves.at[i, "n"] >= 300 * subsample
        times_counted[np.ix_(leaf.trees, members)] += 1
    assert (times_counted == 1).all()
    assert grown.leaves["rule"].str.contains("or missing").any()


def test_a_covariate_with_many_levels_is_divided_by_its_effect(biased):
    rng = np.random.default_rng(0)
    data = biased.data.assign(site=[f"s{2 * rng.integers(25) + g}" for g in biased.data["group"]])
    tree = LVTree(biased.model, ["site"]).fit(data)
    left = tree.trees.splits[0].cut.left.holds(tree.space.numbers(data)[0])
    assert abs(np.corrcoef(left, data["group"].astype(int))[0, 1]) > 0.95


def test_dates_give_rules_in_dates(biased):
    born = pd.Timestamp("2020-01-01") - pd.to_timedelta(biased.data["age"] * 365, "D")
    tree = LVTree(biased.model, ["born"]).fit(biased.data.assign(born=born))
    assert tree.splits.at[0, "left"] == f"born <= {born[biased.data['age'] == 51].iloc[0].date()}"


def test_a_failed_node_is_recorded_and_its_people_are_still_scored(biased, monkeypatch):
    solve = nodes.solve

    def fail_when_small(layout, responses, *options):
        if len(responses) < 1500:
            raise lv.FitError("no luck")
        return solve(layout, responses, *options)

    monkeypatch.setattr(nodes, "solve", fail_when_small)
    grown = LVForest(biased.model, biased.covariates, n_trees=5, seed=1).fit(biased.data)
    assert set(grown.leaves["verdict"]) == {"failed"} and set(grown.leaves["detail"]) == {"no luck"}
    assert (grown.scores()["basis"] == "fallback").all() and grown.scores()["eta"].notna().all()


def test_a_root_that_fails_raises(biased):
    with pytest.raises(lv.FitError, match=r"loading of y[12]"), pytest.warns(lv.FitWarning):
        LVForest(biased.model, ["age"]).fit(biased.data.assign(y2=biased.data["y1"]))


def test_a_model_without_degrees_of_freedom_passes_no_cutoff(biased):
    grown = LVTree(lv.Model("eta =~ y2 + y3 + y4", ordered=True), ["age"]).fit(biased.data)
    assert grown.subgroups.empty and "no degrees of freedom" in set(grown.leaves["detail"])


def test_good_fits_are_put_down_to_chance_where_the_model_misfits_everywhere():
    survey = designs.misfit(np.random.default_rng(1), n=6000)
    guarded, unguarded = (
        LVForest(survey.model, survey.covariates, seed=1, **options).fit(survey.data)
        for options in ({}, {"confidence": 0})
    )
    assert guarded.subgroups.empty and not unguarded.subgroups.empty
    assert guarded.scores()["eta"].notna().all()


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
    grown = forest.fit(lv.datasets.bfi())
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
        own = marker_delta_scores(model.fit(grown.members(leaf), "wls"))["eta"]
        weighted.loc[own.index] += n_trees * np.c_[own, np.ones(len(own))]
    assert scores["eta"].notna().sum() > 400
    np.testing.assert_allclose(scores["eta"], weighted["total"] / weighted["trees"], atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": ["agee"]}, "agee"),
        ({"covariates": ["y1"]}, "item"),
        ({"covariates": []}, "covariate"),
        ({"n_trees": 0}, "n_trees"),
        ({"subsample": 1.5}, "subsample"),
        ({"anchors": ["y9"]}, "y9"),
        ({"parameters": "item"}, "'items'"),
    ],
)
def test_bad_settings_are_named(biased, options, message):
    with pytest.raises(lv.LVError, match=message):
        LVForest(biased.model, **{"covariates": ["age"]} | options).fit(biased.data)
