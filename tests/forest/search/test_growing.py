"""What the trees find, and that growing survives what real data do."""

import numpy as np
import pandas as pd
import pytest

import lvmodels as lv
from forest import LVForest, LVTree
from lvmodels.partition import refitting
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


def test_a_failed_node_is_recorded_and_its_people_are_still_scored(biased, monkeypatch):
    solving = refitting.solving

    def fail_when_small(layout, responses, *options):
        if len(responses) < 1500:
            raise lv.FitError("no luck")
        return solving(layout, responses, *options)

    monkeypatch.setattr(refitting, "solving", fail_when_small)
    grown = LVForest(biased.model, biased.covariates, n_trees=5, seed=1).fit(biased.data)
    assert set(grown.leaves["verdict"]) == {"failed"} and set(grown.leaves["detail"]) == {"no luck"}
    assert (grown.scores()["basis"] == "fallback").all() and grown.scores()["eta"].notna().all()


def test_a_model_without_degrees_of_freedom_passes_no_cutoff(biased):
    grown = LVTree(lv.Model("eta =~ y2 + y3 + y4", ordered=True), ["age"]).fit(biased.data)
    assert grown.subgroups.empty and "no degrees of freedom" in set(grown.leaves["detail"])
