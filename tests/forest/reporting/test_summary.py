"""What the summary says."""

import numpy as np
import pytest

import lvmodels as lv
from forest import LVForest
from simulations import designs


def test_the_summary_says_when_too_few_items_agree():
    survey = designs.simulation2(np.random.default_rng(0))
    grown = LVForest(survey.model, survey.covariates, n_trees=10, seed=1, scoring="leaves").fit(
        survey.data
    )
    assert not grown.link.is_trusted("eta") and "Too few items agree" in " ".join(
        grown.summary().split()
    )


@pytest.mark.parametrize("scale", lv.datasets.BFI_SCALES)
def test_everyone_in_the_bfi_is_scored_and_the_summary_says_how(scale):
    model = lv.Model(f"f =~ {' + '.join(lv.datasets.BFI_SCALES[scale])}", ordered=True)
    forest = LVForest(model, ["age", "gender", "education"], n_trees=30, seed=1, rmsea=0.08)
    grown = forest.fit(lv.datasets.bfi())
    scores = grown.scores()
    relevant = {row for leaf in grown.subgroups.index for row in grown.members(leaf).index}
    assert np.isfinite(scores[["f", "f_se"]]).all(axis=None)
    assert set(scores.index[scores["basis"] == "relevant"]) == relevant
    assert (
        f"{len(relevant):,} ({len(relevant) / 2800:.1%}) in a relevant subgroup" in grown.summary()
    )
