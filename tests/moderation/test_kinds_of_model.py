"""Every kind of model and design, on answers in which sex raises the trait and biases q2."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import lvmodels as lv

ONE = "f =~ q0 + q1 + q2 + q3 + q4 + q5"
TWO = ONE + "\ng =~ q6 + q7 + q8"
THREE = "f =~ q0 + q1 + q2\ne =~ q3 + q4 + q5\ng =~ q6 + q7 + q8"
ITEMS = [f"q{j}" for j in range(9)]


def survey(n=1200, cuts=(-0.8, 0.3, 1.2), numeric=(), biased=("q2",), distinct=0.0):
    """The gap is 0.5 of the trait's SD within a sex, and so 0.485 of the whole sample's."""
    rng = np.random.default_rng(4)
    sex = np.arange(n) % 2
    common = rng.normal(size=(n, 1)) + 0.5 * sex[:, None]
    traits = common + rng.normal(size=(n, 3)) * [distinct, distinct, 0.8]
    latent = pd.DataFrame(traits.repeat(3, axis=1) + 0.8 * rng.normal(size=(n, 9)), columns=ITEMS)
    latent[list(biased)] += 0.8 * sex[:, None]
    answers = {q: latent[q] if q in numeric else np.digitize(latent[q], cuts) for q in ITEMS}
    return pd.DataFrame(answers).assign(sex=sex, noise=rng.normal(size=n))


def assert_finds_the_truth(moderated, gap=0.485):
    items, gaps = moderated.bias().items, moderated.bias().gaps
    assert moderated.converged
    assert items.query("flagged")[["item", "covariate"]].to_numpy().tolist() == [["q2", "sex"]]
    row = gaps.query("covariate == 'sex'").iloc[0]
    assert row["lower"] < gap < row["upper"] < row["lower"] + 0.45
    assert row["naive"] > row["adjusted"] + 0.05


CASES = {
    "probit": (lv.Model(ONE, ordered=True), {}),
    "logit": (lv.Model(ONE, family="grm", std_lv=True), {}),
    "partial credit": (lv.Model(ONE, family="gpcm"), {}),
    "two-parameter": (lv.Model(ONE, family="twopl"), {"cuts": [0.2]}),
    "three-parameter": (lv.Model(ONE, family="threepl", std_lv=True), {"cuts": [0.2]}),
    "numeric": (lv.Model(ONE), {"numeric": ITEMS}),
    "mixed": (lv.Model(ONE, ordered=["q1", "q3", "q4"]), {"numeric": ["q0", "q2", "q5"]}),
    "two factors": (lv.Model(TWO, ordered=True), {}),
    "second order": (lv.Model(THREE + "\nh =~ f + e + g", ordered=True), {"distinct": 0.5}),
    "cross-loading": (lv.Model(TWO + " + q5", ordered=True, std_lv=True), {}),
    "residual covariance": (lv.Model(ONE + "\nq4 ~~ q5", ordered=True), {}),
    "numeric residual covariance": (lv.Model(TWO + "\nq4 ~~ q6"), {"numeric": ITEMS}),
    "groups": (lv.Model(ONE, ordered=True, group="wave"), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_every_model_finds_the_bias_and_keeps_the_single_models_scale(case):
    model, options = CASES[case]
    data = survey(**options).assign(wave=lambda data: data.index // 2 % 2)
    moderated = model.moderate(data, ["sex", "noise"])
    assert_finds_the_truth(moderated, 0.436 if "distinct" in options else 0.485)
    scores, population = moderated.scores(prior="group"), moderated.single.calibration.population
    sd = population.cov[0, 0] ** 0.5
    assert scores["f"].mean() == pytest.approx(population.mean[0], abs=0.02 * sd)
    assert np.hypot(scores["f"].std(), scores["f_se"].mean()) == pytest.approx(sd, rel=0.03)
    assert moderated.loglik().sum() > moderated.single.loglik().sum() + 20
    for prior in ("group", "pooled", (50, 10)):
        assert_frame_equal(moderated.scores(data[7:8], prior), moderated.scores(data, prior)[7:8])
    values = moderated.plausible_values(2, seed=1).sel(factor="f").to_numpy()
    assert ((values - scores["f"].to_numpy()) / scores["f_se"].to_numpy()).std() == pytest.approx(
        1, abs=0.06
    )


@pytest.mark.parametrize("syntax", ["f =~ q0 + q1 + q2 + q3", "f =~ q0 + q1 + q2; g =~ q6 + q7"])
def test_the_chances_of_all_patterns_sum_to_one(syntax):
    model = lv.Model(syntax, ordered=True)
    moderated = model.moderate(survey(cuts=[-0.4, 0.7]), ["sex", "noise"])
    patterns = pd.DataFrame(product(range(3), repeat=len(model.items)), columns=model.items)
    total = np.exp(moderated.loglik(patterns.assign(sex=1, noise=0.7))).sum()
    assert total == pytest.approx(1, abs=1e-3)


def test_weights_undo_a_selection_and_clusters_undo_a_copying():
    model, data = lv.Model(ONE, ordered=True), survey(2400)
    is_rare = (data["sex"] == 1) & (data["q0"] + data["q1"] + data["q3"] > 5)
    selected = data.assign(w=1 + 2 * is_rare)[~is_rare | (data.index % 3 == 0)]
    assert_finds_the_truth(model.moderate(selected, ["sex", "noise"], weights="w"))
    once = model.moderate(data[:600], ["sex", "noise"]).bias().gaps
    copied = pd.concat([data[:600]] * 4).reset_index(names="person")
    gaps = model.moderate(copied, ["sex", "noise"], cluster="person").bias().gaps
    np.testing.assert_allclose(gaps[["lower", "upper"]], once[["lower", "upper"]], atol=0.04)


def test_half_of_the_items_moving_together_is_ambiguous_until_anchors_settle_it():
    model, data = lv.Model(ONE, ordered=True), survey(biased=["q0", "q1", "q2"])
    bias = model.moderate(data, ["sex", "noise"]).bias()
    assert bias.ambiguous == ["sex"]
    assert bias.gaps["lower"][0] < 0.485 and bias.gaps["upper"][0] > 1.0
    anchored = model.moderate(data, ["sex", "noise"], anchors=["q4", "q5"])
    assert not anchored.bias().ambiguous and not {"q4", "q5"} & set(anchored.effects["subject"])
    assert anchored.bias().gaps["adjusted"][0] == pytest.approx(0.485, abs=0.12)


def test_a_forced_effect_is_listed_though_it_is_absent():
    model, force = lv.Model(ONE, ordered=True), [("q0", "noise"), ("q1", "sex", "slope")]
    effects = model.moderate(survey(), ["sex", "noise"], force=force).effects
    forced = effects[effects["subject"].isin(["q0", "q1"])]
    assert forced["parameter"].tolist() == ["slope", "location"]
    assert (forced["lower"] < 0).all() and (forced["upper"] > 0).all()
    with pytest.raises(lv.ModelError, match="'q0'"):
        model.moderate(survey(), ["noise"], anchors=["q0"], force=force[:1])


@pytest.mark.parametrize("covariates", [["sex", "noise"], ["sex", "study"]])
def test_studies_with_other_items_and_options_are_linked_by_the_rest(covariates):
    data = survey(2400)
    is_new = data.index // 2 % 2 == 1
    data["study"], data["q5"] = np.where(is_new, "new", "old"), data["q5"].mask(is_new)
    data["q0"] = data["q0"].mask(is_new, survey(2400, cuts=np.linspace(-1.5, 2, 6))["q0"])
    model = lv.Model(ONE, ordered=True, std_lv=True, group="study", group_partial=["q0"])
    moderated = model.moderate(data, covariates)
    assert_finds_the_truth(moderated)
    complete = lv.Model(ONE, ordered=True, std_lv=True).moderate(survey(2400), ["sex"]).scores()
    differences = (moderated.scores() - complete)["f"].groupby(data["study"]).mean()
    assert differences["new"] == pytest.approx(differences["old"], abs=0.03)


def test_a_study_that_lacks_an_item_needs_no_group():
    data = survey().assign(study=lambda data: data.index // 2 % 3).astype({"study": "category"})
    data["q5"] = data["q5"].mask(data["study"] == 1)
    assert_finds_the_truth(lv.Model(ONE, ordered=True).moderate(data, ["sex", "study"]))


def test_regressions_are_refused_by_name():
    with pytest.raises(lv.ModelError, match="Regressions"):
        lv.Model(ONE + "\nf ~ noise").moderate(survey(), ["sex"])


@pytest.mark.parametrize("share", [0.5, 0.15])
def test_an_item_that_one_study_coded_the_other_way_still_measures_there(share):
    data, model = survey(biased=[]), lv.Model(ONE, ordered=True, std_lv=True)
    turned = data.assign(study=np.arange(len(data)) < share * len(data))
    turned["q1"] = data["q1"].mask(turned["study"], 3 - data["q1"])
    moderated = model.moderate(turned, ["study", "sex"])
    flagged = moderated.bias().items.query("flagged")
    assert flagged[["item", "covariate"]].to_numpy().tolist() == [["q1", "study"]]
    for prior in ("pooled", "fixed"):
        gaps = moderated.scores(prior=prior) - model.fit(data).scores(prior=prior)
        assert gaps["f"][turned["study"]].std() < 0.07  # 0.3 or more under one model
