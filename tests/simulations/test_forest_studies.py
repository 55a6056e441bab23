import numpy as np
import pandas as pd
import pytest

import lvmodels as lv
from forest import LVTree
from lvmodels.cli import app
from simulations import designs
from simulations.studies import forest_analysis, forests, old_lavaan
from simulations.studies.forests import FOREST, NAIVE, OUR_FOREST, TREE, TRUE, Sample, Scored


def summary(out, study, *options):
    command = ["simulate", study, *map(str, options), "--n-jobs", "1", "--out", str(out)]
    app(command, result_action="return_value")
    table = pd.read_csv(out / "summary.csv", index_col="quantity")
    assert table["published"].dropna().to_dict() == forest_analysis.PUBLISHED[int(study[-1])]
    assert len(list(out.glob("*.png"))) == 1
    return table["ours"]


def test_in_simulation_1_a_tree_beats_one_model_and_the_true_subgroups_beat_both(tmp_path):
    ours = summary(tmp_path, "forest1", "--trees", 5)
    naive, tree, true = (ours[f"correlation with the trait: {m}"] for m in (NAIVE, TREE, TRUE))
    assert naive < tree < true
    assert ours[f"distance to true subgroups: {NAIVE}"] == pytest.approx(true - naive)


def test_run_as_its_authors_did_simulation_1_gives_their_figures(tmp_path):
    ours = summary(tmp_path, "forest1", "--trees", 1, "--as-run")
    # Between data sets these figures have standard deviations of about .007.
    assert ours[f"correlation with the trait: {TRUE}"] == pytest.approx(0.830, abs=0.03)
    assert ours[f"r with {TRUE}: {NAIVE}"] == pytest.approx(0.899, abs=0.03)
    assert ours[f"rmsea: {NAIVE}"] == pytest.approx(0.090, abs=0.02)


def test_in_simulation_2_both_forests_come_close_to_the_true_subgroups(tmp_path):
    ours = summary(tmp_path, "forest2", "--replications", 3, "--trees", 20)
    for forest in (FOREST, OUR_FOREST):
        assert abs(ours[f"distance to true subgroups: {forest}"]) < 0.02
    assert ours[f"distance to true subgroups: {NAIVE}"] > 0.05
    assert ours[f"% of people unscored: {OUR_FOREST}"] == 0


def test_in_simulation_3_a_forest_without_splits_gives_the_naive_scores(tmp_path):
    summary(tmp_path, "forest3", "--replications", 4)
    table = pd.read_csv(tmp_path / "results.csv")
    unsplit = table[table["trees that split"] == 0]
    assert set(unsplit["method"]) == {FOREST, OUR_FOREST}
    assert unsplit["largest gap to naive"].max() < 1e-3


def test_the_distance_compares_the_same_people_and_a_failure_leaves_all_unscored():
    survey = designs.simulation3(np.random.default_rng(1), n=200)
    noisy = pd.Series(survey.trait + np.random.default_rng(2).normal(size=200))
    results = {TRUE: Scored(noisy, {}), FOREST: Scored(noisy.where(survey.trait > 0), {})}
    outcomes = forests.compare(Sample(survey, 1, []), results)
    assert outcomes[FOREST]["accuracy"] < outcomes[TRUE]["accuracy"]
    assert outcomes[FOREST]["distance"] == pytest.approx(0)
    table = pd.DataFrame([outcomes[TRUE], outcomes[FOREST], {}])
    assert forest_analysis.unscored(table).tolist() == [0, np.mean(survey.trait <= 0), 1]


def test_counting_the_mean_twice_gives_the_scores_of_lavaan_0_6_15():
    model = lv.Model("eta =~ N1 + N2 + N3 + N4 + N5; eta ~ 1; N1 | 0*t1", ordered=True)
    fit = model.fit(lv.datasets.bfi().dropna(subset=list(model.items)), "wls")
    lav_predict = [0.0207, 0.1844, 0.5254, 0.0261, -0.0275, 0.1936]
    np.testing.assert_allclose(old_lavaan.fit_scores(fit)["eta"][:6], lav_predict, atol=1e-3)


def test_old_lavaans_scores_are_the_same_from_a_fit_and_from_an_unsplit_forest():
    survey = designs.simulation3(np.random.default_rng(1), n=500)
    model, data = survey.papers_model, survey.data
    grown = LVTree.published(model, ["num1"], min_leaf=400).fit(data)
    old = old_lavaan.fit_scores(model.fit(data, "wls"))["eta"]
    np.testing.assert_allclose(old_lavaan.forest_scores(grown)["eta"], old, atol=1e-3)
    assert old.mean() < 0.5 * grown.scores()["eta"].mean()


@pytest.mark.parametrize("design", [designs.simulation1, designs.simulation2])
def test_each_subgroup_is_exactly_the_people_who_meet_its_rule(design):
    survey = design(np.random.default_rng(1))
    data = survey.data
    for h in range(1, survey.subgroup.max() + 2):
        meets = (data[f"num{h}"] <= 50) & (data[f"ord{h}"] >= 4)
        if f"cat{h}" in data:
            meets &= data[f"cat{h}"].isin([1, 3, 5])
        np.testing.assert_array_equal(meets, survey.subgroup == h - 1)
