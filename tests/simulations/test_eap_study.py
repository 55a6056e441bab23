import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lvmodels as lv
from lvmodels.cli import app
from simulations.studies import eap, eap_analysis


def simulate(*words):
    app(["simulate", *map(str, words), "--n-jobs", "1"], result_action="return_value")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eap")
    simulate("eap", "--replications", 3, "--out", folder)
    return folder


@pytest.fixture(scope="module")
def table(out):
    return pd.read_csv(out / "results.csv")


def draw(seed=1, **options):
    return eap.Questionnaire(**options).draw(np.random.default_rng(seed), "large", "large")


def test_the_command_sets_every_published_value_beside_ours(out):
    summary = pd.read_csv(out / "summary.csv", index_col="quantity")
    assert summary["published"].dropna().to_dict() == eap_analysis.PUBLISHED
    assert summary[["ours", "mcse"]].notna().all(axis=None)
    assert {path.stem for path in out.glob("*.png")} == {"figure1", "figure2", "figure3"}


def test_a_small_run_has_the_papers_findings(out):
    ours = pd.read_csv(out / "summary.csv", index_col="quantity")["ours"]
    assert ours["mean reliability index: MGM"] == pytest.approx(0.84, abs=0.02)
    assert ours["r(group mean, raw difference): MGM"] < -0.8
    assert ours["r(group mean, raw difference): SGM"] > 0.8
    assert ours["ANCOVA interaction: SGM"] < 0


def test_sgm_and_mmgm_agree_since_they_share_a_likelihood(table):
    sgm, mmgm = (table.loc[table["method"] == name, "rmsd"] for name in ("SGM", "MMGM"))
    np.testing.assert_allclose(sgm, mmgm, atol=1e-4)


def test_the_ancova_is_the_regression_on_dummies_and_their_products(table):
    rows = table[table["method"] != "two-step"]
    dummies = np.column_stack([np.ones(len(rows)), *(rows["method"] == m for m in ("SGM", "MMGM"))])
    design = np.hstack([dummies, dummies * rows[["true_sd"]].to_numpy()])
    b = np.linalg.lstsq(design, rows["rmsd"])[0]
    statistics = eap_analysis.statistics(table)
    assert statistics["ANCOVA interaction: SGM"] == pytest.approx(b[4])
    assert statistics["ANCOVA crossover SD: MMGM"] == pytest.approx(-b[2] / b[5])


@settings(derandomize=True, max_examples=10, deadline=None)
@given(shift=st.floats(-5, 5), scale=st.floats(0.1, 10))
def test_the_trait_on_any_scale_is_a_perfect_score(shift, scale):
    sample = draw()
    scores = pd.DataFrame({"theta": shift + scale * sample.trait, "theta_se": 0.0})
    outcomes = eap.accuracy(sample, scores)
    np.testing.assert_allclose(outcomes[["raw_difference", "rmsd"]], 0, atol=1e-9)
    np.testing.assert_allclose(outcomes["reliability_index"], 1)


def test_unscaled_traits_leave_the_first_groups_sampling_error_in_the_difference():
    sample = draw()
    scores = pd.DataFrame({"theta": sample.trait, "theta_se": 0.0})
    first = eap.accuracy(sample, scores, unscaled_traits=True).iloc[0]
    assert first["raw_difference"] == pytest.approx(sample.trait[sample.data["group"] == 1].mean())


def test_the_multigroup_model_recovers_the_generated_populations():
    sample = draw(items=20, categories=3)
    fit = lv.grm(sample.items, group="group").fit(sample.data)
    moments = [(d.mean[0], np.sqrt(d.cov[0, 0])) for d in fit.calibration.distributions]
    np.testing.assert_allclose(moments, sample.populations[["true_mean", "true_sd"]], atol=0.25)


def test_each_option_changes_only_what_it_names():
    plain, biased, patchy = draw().data, draw(biased_items=2).data, draw(missing=0.3).data
    changed = biased != plain
    assert list(changed.columns[changed.any()]) == ["y1", "y2"]
    assert not changed[plain["group"] == 1].any(axis=None)
    assert patchy.drop(columns="group").isna().mean(axis=None) == pytest.approx(0.3, abs=0.01)
    assert (patchy.fillna(plain) == plain).all(axis=None)
    graded = draw(items=4, categories=5)
    assert graded.data[graded.items].nunique().tolist() == [5] * 4


def test_people_without_answers_are_left_out_of_the_outcomes():
    sample = draw(items=5, missing=0.6)
    outcomes = eap.accuracy(sample, eap.single_group(sample, "map"))
    assert outcomes["size"].sum() == sample.data[sample.items].notna().any(axis=1).sum()
    assert outcomes.notna().all(axis=None)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["eap", "--trees", 5], "--trees is not an option of eap"),
        (["forest2", "--biased-items", 0], "--biased-items is not an option of forest2"),
        (["eap", "--missing", 20], "missing must be from 0 to 0.9"),
        (["eap", "--biased-items", 16], "biased_items must be from 0 to 15"),
        (["eap", "--replications", 0], "replications must be at least 1"),
        (["eap", "--method", "map"], "changed: methods"),
        (["eap", "--items", 10], "changed: generate"),
        (["forest3"], "other settings"),
    ],
)
def test_the_command_refuses_what_it_cannot_honour(out, words, message):
    with pytest.raises(lv.ModelError, match=message):
        simulate(*words, "--out", out)
