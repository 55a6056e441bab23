"""A default forest scores from a moderated model that has subgroups of its own."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lvmodels as lv
from forest import LVForest
from simulations.moderation_designs import answer, planted


def grow(survey, rows=slice(None), **options):
    settings = {"n_trees": 2, "seed": 1} | options
    return LVForest(lv.grm(survey.items), survey.covariates, **settings).fit(survey.data[rows])


@pytest.fixture(scope="module")
def corner():
    survey = planted("corner", 5)
    return survey, grow(survey)


def test_bias_in_one_corner_is_taken_out_of_the_scores(corner):
    survey, grown = corner
    moderated = lv.grm(survey.items).moderate(survey.data, survey.covariates)
    single, additive, forest = (
        survey.errors(result.scores(prior="group")["theta"].to_numpy())[1]
        for result in (grown.root, moderated, grown)
    )
    assert forest < single / 3 and forest < additive / 2


def test_the_corner_and_its_items_are_named(corner):
    survey, grown = corner
    interactions = grown.bias().interactions.head(3)
    assert set(interactions["item"]) == {"q3", "q4", "q5"} and (interactions["lower"] > 0).all()
    for part in ("age <=", "sex is f", "study is b"):
        assert interactions["subgroup"].str.contains(part).all()
    flagged = grown.bias().items.query("flagged")
    assert set(zip(flagged["item"], flagged["covariate"], strict=True)) == survey.biased


def test_held_out_people_show_that_both_parts_helped(corner):
    gains = corner[1].held_out
    assert (gains["gain"] > 3 * gains["se"]).all()
    assert gains.loc["one model", "gain"] > gains.loc["moderated", "gain"]


def test_a_saved_forest_keeps_its_subgroups_offsets(corner, tmp_path):
    survey, grown = corner
    grown.save(tmp_path / "forest.lvm")
    loaded, rows = LVForest.load(tmp_path / "forest.lvm"), survey.data.head(200)
    pd.testing.assert_frame_equal(loaded.scores(rows), grown.scores(rows))
    pd.testing.assert_frame_equal(loaded.bias().interactions, grown.bias().interactions)
    pd.testing.assert_frame_equal(loaded.held_out, grown.held_out)


def test_additive_bias_gets_the_moderated_models_scores_at_any_seed():
    survey = planted("smooth", 5)
    moderated = lv.grm(survey.items).moderate(survey.data, survey.covariates).scores(prior="group")
    for seed in (1, 2):
        assert_allclose(grow(survey, seed=seed).scores()["theta"], moderated["theta"], atol=1e-9)


@pytest.mark.parametrize("scoring", ["moderated", "leaves"])
def test_the_likelihood_sums_to_one_over_all_answers(scoring):
    survey = planted("smooth", 6)
    items = survey.items[:5]
    grown = LVForest(lv.grm(items), ["age", "sex"], n_trees=3, seed=1, scoring=scoring)
    patterns = pd.DataFrame(product([0, 1], repeat=5), columns=items).assign(age=0.7, sex="f")
    assert np.exp(grown.fit(survey.data).loglik(patterns)).sum() == pytest.approx(1, abs=1e-4)


def test_covariates_that_add_nothing_are_passed_over():
    survey = planted("clean", 5)
    data = survey.data.assign(site="here", gender=survey.data["sex"].str.upper())
    forest = LVForest(lv.grm(survey.items), ["site", "sex", "gender"], n_trees=2, seed=1)
    assert forest.fit(data).bias().gaps["covariate"].tolist() == ["sex"]


def test_moderated_scores_are_refused_where_they_cannot_be_had():
    survey = planted("clean", 5)
    forest = LVForest(lv.grm(survey.items, link="probit"), ["sex"], n_trees=1, scoring="moderated")
    with pytest.raises(lv.ModelError, match="not fitted by maximum likelihood"):
        forest.fit(survey.data, estimator="wlsmv")


def test_many_faint_interactions_improve_predictions_and_flag_nothing(monkeypatch):
    monkeypatch.setattr("lvmodels.moderation.fitting.promising_rules", lambda *_: [])
    rng = np.random.default_rng(3)
    signs = rng.choice([-1.0, 1.0], (8000, 5))
    products = np.column_stack([one * other for one, other in combinations(signs.T, 2)])
    shifts = products @ rng.normal(0, 0.07, (10, 8))
    cuts = np.array([-1.0, 0.0, 1.0]) - shifts[:, :, None]
    answers, _ = answer(np.full((8000, 8), 1.5), cuts, np.zeros(8000), np.ones(8000), rng)
    items, covariates = [f"q{j}" for j in range(8)], list("abcde")
    data = pd.DataFrame(np.hstack([answers, signs]), columns=items + covariates)
    seen, new = data[:4000], data[4000:]
    grown = LVForest(lv.grm(items), covariates, n_trees=1, seed=1).fit(seen)
    gains = grown.loglik(new) - lv.grm(items).moderate(seen, covariates).loglik(new)
    assert gains.mean() > 2 * gains.sem()
    assert grown.bias().interactions.empty and not grown.bias().items["flagged"].any()
