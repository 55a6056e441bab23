"""What follows a fit with regressions is right, or refused by name."""

import itertools

import numpy as np
import pandas as pd
import pytest

import forest
import lvmodels as lv

TRAIT, ITEMS = "f =~ q1 + q2 + q3 + q4\n", ["q1", "q2", "q3", "q4"]


@pytest.fixture(scope="module")
def data():
    truth = TRAIT + "f ~ .6*age + .5*z; q4 ~ .7*z; grade ~ .8*f; q1 + q2 + q3 + q4 | -.5*t1 + 1*t2"
    people = lv.Model(truth, ordered=ITEMS).simulate(900, seed=2, with_factors=True)
    people = people.rename(columns={"f": "trait"})
    return people.assign(sex=np.where(people["z"] > 0, "m", "f"), half=np.arange(900) % 2)


@pytest.fixture(scope="module", params=[(), ITEMS], ids=["numeric", "ordinal"])
def fit(request, data):
    return lv.Model(TRAIT + "f ~ age + sex; grade ~ f", ordered=request.param).fit(data)


def test_default_scores_depend_on_the_items_alone(fit, data):
    pd.testing.assert_frame_equal(fit.scores(data[ITEMS]), fit.scores())
    plain = lv.Model(TRAIT, ordered=fit.model.ordered).fit(data).scores()["f"]
    assert fit.scores()["f"].corr(plain) > 0.995
    assert fit.scores()["f"].std() == pytest.approx(plain.std(), rel=0.1)


@pytest.mark.parametrize("method", ["eap", "map"])
def test_the_group_prior_uses_covariates_but_no_outcome(fit, data, method):
    people = data.head(150)
    given, pooled = (fit.scores(people, method, prior)["f"] for prior in ("group", "pooled"))
    assert given.corr(people["trait"]) > pooled.corr(people["trait"])
    alone = fit.scores(people.drop(columns="grade").iloc[[7]], method, "group")["f"]
    assert alone.item() == pytest.approx(given[7], abs=1e-4)
    unknown = fit.scores(people.assign(age=np.nan, sex=None), method, "group")["f"]
    np.testing.assert_allclose(unknown, pooled, atol=1e-4)


@pytest.mark.parametrize("ordered", [(), ITEMS])
@pytest.mark.parametrize("method", ["eap", "wle"])
def test_scores_discount_a_direct_effect_as_partial_invariance_does(ordered, method, data):
    mimic = lv.Model(TRAIT + "f ~ sex; q4 ~ sex", ordered=ordered).fit(data)
    same = data.head(1).loc[[0, 0]].assign(sex=["f", "m"], q1=2, q2=2, q3=2, q4=2)
    female, male = mimic.scores(same, method)["f"]
    assert male < female - 0.05
    if not ordered:
        effect = mimic.parameters.set_index(["lhs", "rhs"])["est"]["q4", "sex[m]"]
        assert np.ptp(mimic.scores(same.assign(q4=[2, 2 + effect]), method)["f"]) < 1e-9
    with pytest.raises(lv.DataError, match="no column 'sex'"):
        mimic.scores(data[ITEMS])


def test_a_new_level_is_named(fit, data):
    with pytest.raises(lv.DataError, match="'sex' is 'x' in row 0"):
        fit.scores(data.assign(sex="x"), prior="group")


def test_the_chances_of_all_answers_sum_to_one_given_the_covariates(data):
    fit = lv.Model(TRAIT + "f ~ age; q4 ~ sex", ordered=True).fit(data)
    patterns = pd.DataFrame(itertools.product([1, 2, 3], repeat=4), columns=ITEMS)
    assert np.exp(fit.loglik(patterns.assign(age=2.5, sex="m"))).sum() == pytest.approx(1)


def test_simulated_people_give_the_estimates_back(fit):
    again = fit.model.fit(fit.simulate(5000, seed=1)).parameters
    assert (abs(again["est"] - fit.parameters["est"]) < 4 * again["se"])[again["free"]].all()


def test_a_saved_fit_scores_and_reads_the_same(fit, data, tmp_path):
    for include_data in (False, True):
        fit.save(tmp_path / "fit.lvm", include_data)
        loaded = lv.load(tmp_path / "fit.lvm")
        assert loaded.model == fit.model
        pd.testing.assert_frame_equal(loaded.parameters, fit.parameters)
        pd.testing.assert_frame_equal(loaded.scores(data, prior="group"), fit.scores(prior="group"))
        pd.testing.assert_series_equal(loaded.loglik(data), fit.loglik())
    assert loaded.summary() == fit.summary()


def test_comparisons_are_likelihood_ratios_whether_a_covariate_is_fixed_or_absent(fit, data):
    fixed, absent = (
        fit.model.replace(syntax=f"{TRAIT}f ~ {terms}; grade ~ f").fit(data)
        for terms in ("age + 0*sex", "age")
    )
    tests = [lv.compare(fit, other).iloc[1] for other in (fixed, absent)]
    ratio = 2 * (fit.loglik() - absent.loglik()).sum()
    assert [test["chisq_diff"] for test in tests] == pytest.approx([ratio, ratio], abs=1e-3)
    assert [test["df_diff"] for test in tests] == [1, 1]
    with pytest.raises(lv.ModelError, match="not a restriction"):
        lv.compare(fit, fit.model.replace(syntax=f"{TRAIT}f ~ z; grade ~ f").fit(data))


def test_stability_sees_a_covariate_that_was_left_out(fit):
    assert np.abs(fit.contributions().sum()).max() < 0.05
    for parameters in ("all", "items"):
        pvalues = fit.stability(["z", "half"], parameters)["pvalue"]
        assert pvalues["z"] < 0.001 < pvalues["half"]
    with pytest.raises(lv.ModelError, match="'age' is part of the model"):
        fit.stability(["age"])


def test_what_cannot_allow_for_regressions_says_so(fit, data):
    model = fit.model
    for name, call in {
        "WLSMV": lambda: model.fit(data, "wlsmv"),
        "moderate": lambda: model.moderate(data, ["z"]),
        "forests": lambda: forest.LVForest(model, ["z"]),
        "dif": fit.dif,
        "consistency": fit.consistency,
    }.items():
        with pytest.raises(lv.ModelError, match=f"Regressions.*{name}"):
            call()


@pytest.mark.parametrize(
    "syntax, options",
    [
        ("f =~ q1 + q2 + q3 + q4; f ~ age + sex; q4 ~ sex", ["--ordered", "--group", "half"]),
        ("grade ~ b*q1 + sex; q1 ~ a*age; ab := a*b", ["--group", "half"]),
    ],
)
def test_the_command_line_fits_and_reports(syntax, options, data, run, tmp_path):
    data.to_csv("people.csv", index=False)
    printed = run("fit", "people.csv", "--model", syntax, "--out", "out", *options).out
    assert "sex (levels against 'f')" in printed and "~ sex[m]" in printed
    assert "sex[m]" in (tmp_path / "out" / "report.html").read_text()
    if "=~" in syntax:
        run("score", "out/fit.lvm", "people.csv", "--out", "again")
        assert pd.read_csv("again/scores.csv").equals(pd.read_csv("out/scores.csv"))
