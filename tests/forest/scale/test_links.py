"""One scale for all leaves."""

import numpy as np
import pandas as pd
import pytest

import lvmodels as lv
from forest import LVForest, LVTree
from simulations import designs


def test_bias_on_the_marker_does_not_leak_into_the_group_gap(grown, biased, gap):
    clean = designs.group_gap(np.random.default_rng(11))
    unbiased = LVForest(clean.model, clean.covariates, n_trees=50, seed=1).fit(clean.data)
    moved = [
        gap(a.scores()["eta"], biased) - gap(b.scores()["eta"], clean)
        for a, b in ((grown, unbiased), (grown.root, unbiased.root))
    ]
    assert abs(moved[0]) < 0.03 and moved[1] > 0.08
    assert grown.link.table.query("not supports")["indicator"].tolist() == ["y1"]
    assert grown.link.is_trusted("eta")


def test_anchors_are_obeyed_even_when_biased(biased, gap):
    def gap_with(anchors):
        return gap(
            LVTree(biased.model, ["group"], anchors=anchors).fit(biased.data).scores()["eta"],
            biased,
        )

    assert gap_with(["y3", "y5"]) == pytest.approx(gap(biased.trait, biased), abs=0.08)
    assert gap_with(["y1"]) > 0.9
    own_anchor = LVTree(biased.papers_model, ["group"]).fit(biased.data)
    assert gap(own_anchor.scores()["eta"], biased) > 0.9 and "own anchor" in own_anchor.summary()


@pytest.mark.parametrize("std_lv", [False, True])
def test_signs_stay_consistent_when_the_first_item_flips_in_one_leaf(biased, std_lv):
    flipped = biased.data["y1"].where(biased.data["age"] > 35, 6 - biased.data["y1"])
    tree = LVTree(biased.model.replace(std_lv=std_lv), ["age"]).fit(biased.data.assign(y1=flipped))
    young = (biased.data["age"] <= 35).to_numpy()
    assert np.corrcoef(tree.scores()["eta"][young], biased.trait[young])[0, 1] > 0.88


def test_a_second_order_factor_is_linked_through_its_first_order_ones():
    rng, n = np.random.default_rng(0), 3000
    group = np.arange(n) % 2
    general = rng.normal(size=n) + group
    answers = np.repeat(general[:, None] + 0.6 * rng.normal(size=(n, 3)), 4, 1) + rng.normal(
        size=(n, 12)
    )
    answers[:, 0] += 2 * group
    data = pd.DataFrame(answers).add_prefix("x").assign(group=group)
    lines = [f"f{k} =~ " + " + ".join(f"x{4 * k + j}" for j in range(4)) for k in range(3)]
    scores = (
        LVTree(lv.Model("\n".join([*lines, "g =~ f0 + f1 + f2"])), ["group"]).fit(data).scores()
    )
    gaps = (
        scores[["f0", "f1", "g"]].groupby(group).mean().diff().iloc[1]
        / scores[["f0", "f1", "g"]].std()
    )
    np.testing.assert_allclose(gaps, [0.86, 0.86, 1.0], atol=0.1)


@pytest.mark.parametrize(("ordered", "answer"), [(True, 3), (True, np.nan), (False, np.nan)])
def test_a_leaf_that_fails_or_lacks_an_item_does_not_bend_the_scale(ordered, answer, gap):
    survey = designs.group_gap(np.random.default_rng(1))
    data = survey.data.assign(y6=survey.data["y6"].mask(survey.data["group"] == 1, answer))
    tree = LVTree(survey.model.replace(ordered=ordered), ["group"]).fit(data)
    assert len(tree.leaves) == 2
    assert gap(tree.scores()["eta"], survey) == pytest.approx(gap(survey.trait, survey), abs=0.08)
    new = data.iloc[[1, 1]].assign(**dict.fromkeys(survey.items[:5], np.nan), y6=[1, 5])
    assert tree.scores(new)["eta"].diff().iloc[1] > 1


def test_a_leaf_without_its_anchor_is_not_linked(biased):
    data = biased.data.assign(y6=biased.data["y6"].mask(biased.data["group"] == 1))
    tree = LVTree(biased.model, ["group"], anchors=["y6"]).fit(data)
    assert "unlinked" in set(tree.leaves["verdict"]) and tree.scores()["eta"].notna().all()


def test_anchors_that_disagree_are_not_trusted(biased):
    clean, mixed = (
        LVTree(biased.model, ["group"], anchors=a).fit(biased.data)
        for a in (["y3", "y4"], ["y1", "y4"])
    )
    assert clean.link.is_trusted("eta") and not mixed.link.is_trusted("eta")


def test_items_freed_across_groups_do_not_steer(biased):
    data = biased.data[(biased.data["group"] == 1) | (biased.data["age"] <= 50)]
    tree = LVTree(biased.model.replace(group="group", group_partial=["y1"]), ["age"]).fit(data)
    assert "y1" not in set(tree.link.table["indicator"])
    second = data[data["group"] == 1]
    assert tree.scores(second)["eta"].groupby(second["age"] > 50).mean().diff().iloc[
        1
    ] == pytest.approx(0.6, abs=0.15)


def test_steep_skewed_items_are_seldom_taken_for_biased_ones():
    data, items = lv.datasets.bfi(), lv.datasets.BFI_SCALES["agree"]
    model = lv.grm(items, link="probit")
    truth = model.fit(data).calibration.groups[0]
    links = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        trait = rng.normal(size=len(data)) + 0.03 * (data["age"] - 29) + (data["gender"] == "male")
        predictor = np.outer(trait, truth.loadings[:, 0])
        data[items] = designs.graded_answers(predictor, truth.thresholds, rng)
        links.append(LVTree(model, ["age", "gender"]).fit(data).link)
    assert all(link.is_trusted("theta") for link in links)
    assert np.mean([link.table["supports"] for link in links], axis=0).min() >= 0.8


def test_a_link_is_not_trusted_when_half_the_items_are_biased():
    survey = designs.group_gap(np.random.default_rng(0), biased=(0, 2, 4))
    assert not LVTree(survey.model, survey.covariates).fit(survey.data).link.is_trusted("eta")
