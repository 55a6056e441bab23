"""The fit of items, pairs and people, and the table from sums to scores."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import lvmodels as lv
from lvmodels.cli import main

MIRT = json.loads((Path(__file__).parents[1] / "reference" / "item_fit.json").read_text())
ITEMS = lv.datasets.BFI_SCALES["neurotic"]
TEN = list("abcdefghij")


@cache
def fitted(case):
    if case == "lsat7":
        return lv.twopl(list(lv.datasets.lsat7())).fit(lv.datasets.lsat7())
    data = lv.datasets.bfi().dropna(subset=[] if case == "graded_missing" else ITEMS)
    return (lv.gpcm if case == "gpcm" else lv.grm)(ITEMS).fit(data)


def latent(n=2000):
    rng = np.random.default_rng(1)
    return pd.DataFrame(1.6 * rng.normal(size=(n, 1)) + rng.logistic(size=(n, 10)), columns=TEN)


def answers(responses):
    return pd.DataFrame(1.0 * np.searchsorted([-1.5, -0.5, 0.5, 1.5], responses), columns=TEN)


@pytest.mark.parametrize("case", MIRT)
def test_the_figures_are_mirts(case):
    fit, mirt = fitted(case), MIRT[case]
    items, pairs, sums = fit.item_fit(True), fit.local_dependence(), fit.sum_score_table()
    assert items["df"].tolist() == mirt["df"]
    assert_allclose(items["s_x2"], mirt["s_x2"], rtol=0.002)
    assert_allclose(pairs["x2"], mirt["x2"], rtol=0.002, atol=0.005)
    assert_allclose(pairs["q3"], mirt["q3"], atol=0.001)
    assert_allclose(fit.person_fit()["lz"][:40], mirt["zh"], atol=0.005)
    assert sums.loc["theta"].index.tolist() == mirt["sum"]
    assert_allclose(sums[["score", "se"]].T, [mirt["eap"], mirt["se"]], atol=0.001)


def test_a_dependent_pair_and_careless_people_are_found():
    responses = latent()
    responses["b"] = 0.5 * responses["a"] + 0.7 * responses["b"]
    fit = lv.grm(TEN).fit(answers(responses))
    assert fit.local_dependence()["z"].idxmax() == ("a", "b")
    careless = pd.DataFrame([[0, 4] * 5, [4, 4] * 5, [np.nan] * 10], columns=TEN)
    pvalue = fit.person_fit(careless)["pvalue"]
    assert pvalue[0] < 0.01 < pvalue[1] and np.isnan(pvalue[2])


def test_an_item_that_falls_again_is_found():
    responses = latent()
    responses["c"] -= 2 * responses[TEN[3:]].mean(axis=1).clip(lower=1) - 2
    table = lv.grm(TEN).fit(answers(responses)).item_fit()
    assert table["pvalue"].idxmin() == "c" and table.loc["c", "pvalue_adjusted"] < 0.001


def test_skip_logic_is_no_misfit_whatever_the_order_of_the_rows():
    data = answers(latent())
    data.loc[data["a"] < 2, TEN[-3:]] = np.nan
    fit = lv.grm(TEN).fit(data)
    assert fit.item_fit(complete_only=True).loc["a", "pvalue"] < 1e-6
    assert fit.item_fit()["pvalue_adjusted"].min() > 0.01
    assert fit.local_dependence()["pvalue_adjusted"].min() > 0.01
    assert_frame_equal(fit.item_fit(), lv.grm(TEN).fit(data[::-1]).item_fit(), rtol=1e-4)


def test_people_counted_twice_in_clusters_add_no_evidence():
    data = answers(latent(1000)).reset_index()
    twice = lv.grm(TEN).fit(pd.concat([data, data]), cluster="index")
    once = lv.grm(TEN).fit(data).local_dependence()["z"]
    assert_allclose(twice.local_dependence()["z"], once, rtol=0.02, atol=0.01)
    assert twice.item_fit()["pvalue"].isna().all()


def test_groups_pool_their_evidence_and_an_unasked_item_gives_them_their_own_sums():
    data = answers(latent()).assign(study=np.arange(2000) % 2)
    data.loc[data["study"] == 1, "c"] = np.nan
    fit = lv.grm(TEN, group="study").fit(data)
    items, pairs = fit.item_fit(), fit.local_dependence()
    assert items.loc[["a", "c"], "n"].tolist() == [2000, 1000]
    assert pairs.loc["b"].loc[["c", "d"], "n"].tolist() == [1000, 2000]
    assert min(items["pvalue_adjusted"].min(), pairs["pvalue_adjusted"].min()) > 0.01
    assert fit.sum_score_table().groupby("group").size().tolist() == [41, 37]


def test_each_factor_is_a_scale_under_least_squares_too():
    syntax = "N =~ N1 + N2 + N3 + N4 + N5; A =~ A2 + A3 + A4 + A1"
    fit = lv.Model(syntax, ordered=True).fit(lv.datasets.bfi(), "wlsmv")
    pairs = fit.local_dependence()
    assert len(pairs) == 10 + 6 and pairs.loc[("N1", "N2"), "z"] > 5
    with pytest.warns(lv.FitWarning, match="A1 fall"):
        assert_allclose(fit.sum_score_table().groupby("factor")["share"].sum(), 1)
    crossed = lv.Model(f"{syntax} + N4", ordered=True).fit(lv.datasets.bfi(), "wlsmv")
    with pytest.raises(lv.ModelError, match="'N4' loads on several"):
        crossed.item_fit()


def test_the_command_writes_the_tables_and_the_report_names_the_misfits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lv.datasets.bfi().to_csv("bfi.csv", index=False)
    model = ["--model", f"theta =~ {' + '.join(ITEMS)}", "--ordered", "--link", "logit", "--std-lv"]
    main(["fit", "bfi.csv", *model, "--item-fit", "--out", "out"])
    fit = fitted("graded_missing")
    assert_allclose(pd.read_csv("out/pair-fit.csv")["z"], fit.local_dependence()["z"], rtol=1e-6)
    assert len(pd.read_csv("out/person-fit.csv")) == 2800
    assert "Items that misfit" in Path("out/report.html").read_text("utf-8")
