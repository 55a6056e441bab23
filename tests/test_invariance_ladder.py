"""The ladder of invariance, across groups and over time."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lvmodels as lv
from lvmodels.cli import main

SEMTOOLS = json.loads((Path(__file__).parent / "reference" / "invariance.json").read_text())
ITEMS = lv.datasets.BFI_SCALES["neurotic"]
BY_GENDER = lv.Model(f"f =~ {' + '.join(ITEMS)}", ordered=True, std_lv=True, group="gender")
TWICE = "t1 =~ a1 + b1 + c1 + d1; t2 =~ a2 + b2 + c2 + d2"
WAVES = ["t1", "t2"]


def assert_as_semtools(ladder, case):
    expected = pd.DataFrame(SEMTOOLS[case]).T
    assert list(ladder.table.index) == list(expected.index)
    for name in expected.columns.drop(["mean", "mean_se"]):
        assert_allclose(ladder.table[name].astype(float), expected[name], rtol=2e-3)
    mean = ladder.fits["scalar"].parameters.query("op == '~1'").iloc[-1]
    assert_allclose([mean["est"], mean["se"]], expected.loc["scalar", ["mean", "mean_se"]], 0, 2e-4)


def panel(n=1500, ordered=False, extra=""):
    cuts = (f"{x}{t} | -1*t1 + 0*t2 + 0.8*t3 + 1.6*t4" for x in "abcd" for t in "12" if ordered)
    truth = "\n".join([TWICE, "t1 ~~ 0.6*t2; t2 ~ 0.4*1; a1 ~~ 0.5*a2", extra, *cuts])
    return lv.Model(truth, ordered=ordered).simulate(n, seed=1, with_factors=True)


@pytest.mark.parametrize(
    ("case", "cuts", "ordered"),
    [
        ("six", range(1, 6), True),
        ("three", [2, 4], True),
        ("binary", [3], True),
        ("mixed", range(1, 6), ITEMS[:3]),
    ],
)
def test_the_ordinal_ladder_is_that_of_semtools(case, cuts, ordered):
    data = lv.datasets.bfi().dropna(subset=ITEMS)
    data[ITEMS] = 1 + np.searchsorted(cuts, data[ITEMS])
    model = BY_GENDER.replace(ordered=ordered)
    assert_as_semtools(lv.invariance(model, data, estimator="wlsmv"), case)


def test_the_ladder_over_time_is_that_of_semtools():
    model = lv.Model("t1 =~ N1 + N3 + N4 + N5; t2 =~ N2 + C4 + C5 + E2", ordered=True, std_lv=True)
    data = lv.datasets.bfi().dropna(subset=model.items)
    assert_as_semtools(lv.invariance(model, data, waves=WAVES, estimator="wlsmv"), "waves")


def test_the_strict_rung_is_the_default_model_and_rungs_below_scalar_share_no_scale():
    model, data = lv.grm(ITEMS, group="gender"), lv.datasets.bfi()
    fits = lv.invariance(model, data).fits
    assert fits["strict"].measures["loglik"] == pytest.approx(model.fit(data).measures["loglik"])
    with pytest.raises(lv.ModelError, match="no scale"):
        fits["metric"].scores()


def test_a_binary_item_among_graded_ones_waits_for_the_scalar_rung():
    data = lv.datasets.bfi()
    data["N1"] = np.minimum(data["N1"] // 4, 1)
    for model in (BY_GENDER, BY_GENDER.replace(std_lv=False)):
        table = lv.invariance(model, data, estimator="wlsmv").table
        assert table["df_diff"].tolist()[1:] == [4 * 3, 3, 4 + 1 - 1, 5]


def test_change_is_recovered_with_honest_errors_even_after_dropping_out():
    data = panel()
    data.loc[data["a1"] > 1, ["a2", "b2", "c2", "d2"]] = np.nan
    ladder = lv.invariance(lv.Model(TWICE), data, waves=WAVES)
    mean, change = ladder.mean_change().loc["t2"], ladder.change()
    assert abs(mean["est"] - 0.4) < 3 * mean["se"]
    errors = (change["t2"] - (data["t2"] - data["t1"])) / change["t2_se"]
    assert errors.std() == pytest.approx(1, abs=0.1)
    scores = ladder.fits["scalar"].scores()
    assert_allclose(change["t2"], scores["t2"] - scores["t1"], atol=1e-8)


@pytest.mark.parametrize("std_lv", [False, True])
def test_freeing_a_drifting_first_item_mends_the_ladder(std_lv):
    model, data = lv.Model(TWICE, std_lv=std_lv), panel(extra="a2 ~ 0.6*1")
    assert lv.invariance(model, data, waves=WAVES).table.loc["scalar", "pvalue"] < 1e-6
    table = lv.invariance(model, data, waves=WAVES, partial=["a2"]).table
    assert table["df_diff"].tolist()[1:] == [2, 2, 3]
    assert table["pvalue"].min() > 0.001


def test_a_wave_that_misses_a_category_shares_its_other_thresholds():
    model, data = lv.Model(TWICE, ordered=True), panel(ordered=True)
    data["b2"] = data["b2"].clip(lower=data["b2"].min() + 1)
    table = lv.invariance(model, data, waves=WAVES, estimator="wlsmv").table
    assert table["df_diff"].tolist()[1:] == [7, 3, 3, 4]
    assert table["pvalue"].min() > 0.001
    with pytest.raises(lv.DataError, match="'c1' and 'c2' are one item"):
        lv.invariance(model, data.assign(c2=data["c2"] + 1), waves=WAVES)


@pytest.mark.parametrize(
    ("syntax", "options", "message"),
    [
        (TWICE, {"waves": ["t1", "t3"]}, "t3"),
        (TWICE.removesuffix("+ d2"), {"waves": WAVES}, "equally many"),
        (TWICE.replace("b2", "x*b2"), {"waves": WAVES}, "label"),
        (TWICE, {"waves": WAVES, "partial": ["t1 =~ b2"]}, "not a parameter"),
        (TWICE, {}, "waves="),
    ],
)
def test_waves_that_do_not_match_are_refused(syntax, options, message):
    with pytest.raises(lv.ModelError, match=message):
        lv.invariance(lv.Model(syntax), panel(200), **options)


def test_the_command_writes_the_ladder_and_each_persons_change(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    panel(300).to_csv("panel.csv", index=False)
    main(["invariance", "panel.csv", "--model", TWICE, "--waves", "t1,t2", "--out", "out"])
    ladder = lv.invariance(lv.Model(TWICE), panel(300), waves=WAVES)
    assert_allclose(pd.read_csv("out/invariance.csv")["chisq"], ladder.table["chisq"], rtol=1e-6)
    assert_allclose(pd.read_csv("out/scores.csv")["change_t2"], ladder.change()["t2"], atol=1e-6)
