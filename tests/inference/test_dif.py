"""Tests of differential item functioning."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lvmodels as lv
from two_groups import ITEMS, SYNTAX, survey


@pytest.mark.parametrize("estimator", ["ml", "wls", "wlsmv"])
@pytest.mark.parametrize("ordered", [[], ITEMS[:3], ITEMS])
def test_dif_finds_a_biased_marker_and_measures_its_effect(ordered, estimator):
    model, data = survey(ordered, shift=0.6, n=1500)
    table = model.fit(data, estimator).dif(alpha=0.001)
    assert table.index[table["flagged"]].tolist() == table.index[~table["anchor"]].tolist() == ["a"]
    cuts = (0.5 - np.array([-0.5, 0.7])) / np.sqrt(2)
    graded = (stats.norm.cdf(cuts - 0.6 / np.sqrt(2)) - stats.norm.cdf(cuts)).sum()
    assert table.loc["a", "signed"] == pytest.approx(graded if ordered else -0.6, rel=0.25)
    assert table["unsigned"][1:].max() < table.loc["a", "unsigned"] / 2


def test_the_dif_statistic_is_close_to_the_likelihood_ratio():
    model, data = survey(ITEMS, shift=0.2, n=3000)
    fit = model.fit(data)
    ratio = lv.compare(fit, model.replace(group_partial=["a"]).fit(data)).iloc[1]
    table = fit.dif(anchors=ITEMS[1:])
    assert table.loc["a", "df"] == ratio["df_diff"]
    assert table.loc["a", "statistic"] == pytest.approx(ratio["chisq_diff"], rel=0.05)
    assert table["pvalue"][1:].isna().all()


@pytest.mark.parametrize("estimator", ["ml", "wlsmv"])
def test_dif_honours_clusters_and_weights(estimator):
    model, data = survey(ITEMS, n=400)
    data = data.assign(person=data.index, w=1.0)
    expected = model.fit(data, estimator).dif()["statistic"]
    copied = model.fit(pd.concat([data] * 3), estimator, cluster="person")
    simulation_error = {"rtol": 0.1}  # each fit simulates its own variances, to about 2%
    assert_allclose(copied.dif()["statistic"], expected, **simulation_error)
    biased = survey(ITEMS, shift=1.5, n=400, seed=2)[1].assign(w=1e-6)
    weighted = model.fit(pd.concat([data, biased]), estimator, weights="w")
    assert_allclose(weighted.dif()["statistic"], expected, **simulation_error)


@pytest.mark.parametrize("estimator", ["ml", "wlsmv"])
def test_a_rare_category_that_a_small_group_happens_to_miss_is_not_dif(estimator):
    thresholds = "; ".join(f"{item} | -1*t1 + 0.95*t2 + 1*t3" for item in ITEMS)
    model = lv.Model(f"{SYNTAX}; {thresholds}", ordered=True, group="group")
    data = model.simulate({"x": 1000, "y": 80}, seed=1)
    assert (data.query("group == 'y'")[ITEMS] != 3).all().any()
    table = model.replace(syntax=SYNTAX).fit(data, estimator).dif()
    assert table["pvalue"].min() > 0.001
    backwards = model.replace(syntax=SYNTAX).fit(data[::-1], estimator).dif()
    assert_allclose(backwards["statistic"], table["statistic"], rtol=1e-3)


@pytest.mark.parametrize("estimator", ["ml", "wlsmv"])
def test_dif_holds_its_level_on_random_halves_of_answers_that_misfit(estimator):
    data, rng = lv.datasets.bfi(), np.random.default_rng(0)
    model = lv.grm(["N1", "N2", "N3", "N4", "N5"], link="probit", group="half")
    halves = (data.assign(half=rng.integers(2, size=len(data))) for _ in range(120))
    tests = pd.concat(model.fit(half, estimator).dif(alpha=1e-9) for half in halves)
    assert (tests["statistic"] / tests["df"]).mean() == pytest.approx(1, abs=0.08)  # 3 SEs


def test_dif_corrects_for_the_number_of_items():
    model, data = survey([], n=200)
    fit = model.fit(data)
    raw, holm = fit.dif(adjust="none", alpha=1e-9), fit.dif(alpha=1e-9).sort_values("pvalue")
    expected = np.maximum.accumulate(np.sort(raw["pvalue_adjusted"]) * np.arange(6, 0, -1))
    assert_allclose(holm["pvalue_adjusted"], expected.clip(max=1))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"group": None}, {}, "group="),
        ({"group_equal": []}, {}, "invariant items"),
        ({"group_equal": ["loadings", "intercepts", "means"]}, {}, "own trait distribution"),
        ({}, {"anchors": []}, "do not link"),
        ({}, {"anchors": ["z"]}, "not 'z'"),
    ],
)
def test_dif_refuses_what_it_cannot_tell_from_a_trait_difference(changes, options, message):
    model, data = survey([], n=200)
    with pytest.raises(lv.ModelError, match=message):
        model.replace(**changes).fit(data).dif(**options)
