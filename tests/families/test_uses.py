"""Partial credit and three-parameter items work wherever graded ones do."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import lvmodels as lv
from lvmodels.reporting.curves import information, item_curves

ITEMS = [f"y{j}" for j in range(8)]
NEUROTIC = lv.datasets.BFI_SCALES["neurotic"]
MIXED = {"N1": "threepl", "N2": "gpcm", "N3": "graded", "N4": "grm"}


@cache
def exam():
    """Two schools, of which the second is abler, and finds y3 harder than that would suggest."""
    lines = [
        f"theta =~ 1.8*{y}; {y} | c({0.5 * j - 1.5}, {0.5 * j - 1.5 + 1.2 * (j == 3)})*t1"
        for j, y in enumerate(ITEMS)
    ]
    model = lv.threepl(ITEMS, group="school")
    truth = model.replace(syntax="\n".join([*lines, "theta ~ c(0, 0.5)*1"]))
    return model, truth.simulate({"a": 1500, "b": 1500}, seed=1)


@cache
def mixed():
    data = lv.datasets.bfi().dropna(subset="N1")[:800]
    data["N1"] = 1 * (data["N1"] > 3)
    return lv.Model("f =~ N2 + N1 + N3 + N4 + N5", family=MIXED, std_lv=True), data


def test_the_summary_and_report_name_the_families_and_the_prior(tmp_path):
    model, data = mixed()
    fit = model.fit(data, priors={"logit_guess": (-2, 0.5)})
    fit.report(tmp_path / "report.html")
    for text in (" ".join(fit.summary().split()), (tmp_path / "report.html").read_text("utf-8")):
        assert "1 generalized partial credit, 1 three-parameter logistic, 1 graded probit" in text
        assert "logit_guess has a normal prior with mean -2 and SD 0.5" in text
        assert "probit link" not in text
    assert "mean -1.4 and SD 1" in " ".join(model.fit(data).summary().split())


def test_a_mixed_fits_item_parameters_give_its_scores_again():
    model, data = mixed()
    fit = model.fit(data)
    assert fit.irt_parameters["guessing"].notna().tolist() == [False, True, False, False]
    scale = lv.from_item_parameters(fit.irt_parameters, fit.calibration.codebook.categories)
    assert_allclose(scale.scores(data), fit.scores(data.assign(N5=np.nan)), atol=1e-4)


def test_a_manuals_table_of_three_kinds_of_item_gives_their_curves():
    table = pd.DataFrame(
        [[1.1, 0.3, 0.2, None, None], [0.8, -0.4, None, None, None], [0.6, 0.5, None, -0.7, 0.7]],
        ["choice", "short", "essay"],
        ["a", "b", "c", "d1", "d2"],
    )
    scale = lv.from_item_parameters(table, {"essay": [0, 1, 2]}, family="gpcm", scaling=1.7)
    choice, short, essay = (item_curves(scale, item) for item in table.index)
    trait = choice.index.to_numpy()
    right = 0.2 + 0.8 * special.expit(1.7 * 1.1 * (trait - 0.3))
    assert_allclose(choice[1], right)
    assert_allclose(short[1], special.expit(1.7 * 0.8 * (trait + 0.4)))
    steps = 1.7 * 0.6 * (trait[:, None] - 0.5 + [0, -0.7, 0.7])
    assert_allclose(essay, special.softmax(steps.cumsum(axis=1), axis=1))
    birnbaums = (1.7 * 1.1 * (right - 0.2) / 0.8) ** 2 * (1 - right) / right
    assert_allclose(information(scale, "theta")["choice"], birnbaums)
    with pytest.raises(lv.DataError, match="needs family='gpcm'"):
        lv.from_item_parameters(table, {"essay": [0, 1, 2]})


def test_partial_credit_is_tested_against_generalized_partial_credit():
    data = lv.datasets.bfi()
    free, equal = (lv.gpcm(NEUROTIC, equal_slopes=tied).fit(data) for tied in (False, True))
    test = lv.compare(free, equal).iloc[1]
    assert test["df_diff"] == 4 and test["pvalue"] < 1e-10
    with pytest.raises(lv.ModelError, match="not nested"):
        lv.compare(lv.grm(NEUROTIC).fit(data), equal)


def test_binary_partial_credit_items_are_two_parameter_ones():
    data = lv.datasets.lsat7()
    free = lv.twopl(list(data)).fit(data)
    tests = (
        lv.compare(free, preset(list(data), equal_slopes=True).fit(data)).iloc[1]["chisq_diff"]
        for preset in (lv.twopl, lv.gpcm)
    )
    assert_allclose(*tests, atol=1e-3)


def test_a_test_of_guessing_itself_is_refused_with_the_reason():
    model, data = exam()
    fit = model.fit(data)
    with pytest.raises(lv.ModelError, match="edge of its range"):
        lv.compare(fit, lv.twopl(ITEMS, group="school").fit(data))
    with pytest.raises(lv.ModelError, match="have a prior"):
        lv.compare(fit, model.replace(group_equal=[]).fit(data))


@pytest.mark.parametrize("priors", [None, {"logit_guess": (-1.2, 0.4)}])
def test_the_ladder_and_dif_find_a_biased_item_among_three_parameter_ones(priors):
    model, data = exam()
    ladder = lv.invariance(model, data, priors=priors)
    assert ladder.table["df_diff"].tolist()[1:] == [7, 7]
    assert (ladder.table["pvalue"][1:] < 0.001).tolist() == [False, True]
    dif = ladder.fits["scalar"].dif()
    assert dif.index[dif["flagged"]].tolist() == ["y3"] and dif.loc["y3", "signed"] < -0.1


def test_groups_that_differ_only_in_guessing_score_the_same_answers_differently():
    model, data = exam()
    fit = model.replace(group_partial=["y3 | logit_guess"]).fit(data)
    assert fit.consistency().summary().loc[("theta", "pooled"), "max_spread"] > 0.01
    assert fit.irt_parameters["guessing"].xs("y3", level="item").nunique() == 2


def test_a_preset_takes_exceptions_but_no_other_link():
    assert lv.threepl(["a", "b"], family={"b": "gpcm"}).families == {"a": "threepl", "b": "gpcm"}
    with pytest.raises(lv.ModelError, match="logit link"):
        lv.gpcm(ITEMS, link="probit")
    with pytest.raises(lv.ModelError, match="categories in item 'a'"):
        lv.Model("f =~ a + b + c; a | 0*t1 + 1*t2", family="threepl").simulate(5)


def test_the_command_line_takes_families_for_all_items_and_for_some(run, tmp_path):
    model, data = mixed()
    data.to_csv(tmp_path / "answers.csv", index=False)
    families = ["--family", "normal", "N1=threepl", "--family", "N2=gpcm", "N3=graded", "N4=grm"]
    run("fit", "answers.csv", "--model", model.syntax, "--std-lv", *families, "--out", "out")
    scores = pd.read_csv(tmp_path / "out" / "scores.csv")
    assert_allclose(scores["f"], model.fit(data).scores()["f"], atol=1e-3)
