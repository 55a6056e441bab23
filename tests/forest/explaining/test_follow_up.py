"""The first paper's follow-up analyses."""

import pytest
from scipy import stats


def test_regressions_match_scipy_and_show_the_bias_in_the_single_model(grown, biased):
    table = grown.regressions().loc["eta"]
    line = stats.linregress(biased.data["age"], grown.scores()["eta"])
    assert table.loc[("age", "slope"), ["forest", "forest_se"]].tolist() == pytest.approx(
        [line.slope, line.stderr], rel=0.05
    )
    assert table.at[("group", "1 vs 0"), "single"] > table.at[("group", "1 vs 0"), "forest"]


def test_scores_are_independent_of_covariates_within_subgroups(grown):
    pvalues = grown.independence_tests(top=4)
    assert pvalues["group"].isna().all() and pvalues.drop(columns="group").min(axis=None) > 0.001
