"""A score for everyone who answered."""

import numpy as np
import pandas as pd
import pytest

import lvmodels as lv
from forest import LVTree


def test_new_rows_score_as_they_would_in_any_batch(grown, biased):
    everyone = grown.scores()
    shuffled = biased.data.sample(50, random_state=0)
    pd.testing.assert_frame_equal(grown.scores(shuffled), everyone.loc[shuffled.index], atol=1e-9)
    pd.testing.assert_frame_equal(
        grown.scores(biased.data.iloc[[7]]), everyone.iloc[[7]], atol=1e-9
    )
    assert grown.scores(biased.data.iloc[:0]).empty


def test_a_category_that_a_leaf_never_saw_can_be_scored(biased):
    data = biased.data.assign(
        y3=biased.data["y3"].mask((biased.data["group"] == 0) & (biased.data["y3"] == 5), 4)
    )
    tree = LVTree(biased.model, ["group"]).fit(data)
    person = data.iloc[[0, 0]].assign(y3=[4, 5])
    assert (
        "failed" not in set(tree.leaves["verdict"])
        and tree.scores(person)["eta"].diff().iloc[1] > 0
    )


def test_a_common_prior_shrinks_the_gap_and_intervals_cover(grown, biased, gap):
    by_leaf, fixed, wide = (grown.scores(prior=prior) for prior in ("group", "fixed", (0, 10)))
    assert gap(fixed["eta"], biased) < gap(by_leaf["eta"], biased) - 0.04
    assert wide["eta"].std() > fixed["eta"].std()
    whole = grown.root.calibration.population
    stated = grown.scores(prior=(whole.mean, np.sqrt(whole.cov.diagonal())))
    pd.testing.assert_frame_equal(grown.scores(prior="pooled"), stated)
    trait = (
        (biased.trait - biased.trait.mean())
        / biased.trait.std()
        * np.sqrt(grown.root.calibration.distributions[0].cov[0, 0])
    )
    assert ((by_leaf["eta"] - trait).abs() < 1.645 * by_leaf["eta_se"]).mean() == pytest.approx(
        0.9, abs=0.03
    )


def test_a_missing_code_in_new_numeric_answers_is_refused(biased):
    tree = LVTree(biased.model.replace(ordered=False), ["group"]).fit(biased.data)
    assert tree.scores(biased.data.head(1).assign(y2=6))["eta"].notna().all()
    with pytest.raises(lv.DataError, match="'y2' has the value 9"):
        tree.scores(biased.data.head(1).assign(y2=9))
