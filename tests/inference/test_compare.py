"""Tests between nested fits, and the ladder of invariance."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lvmodels as lv
from two_groups import ITEMS, survey


def test_one_factor_is_nested_in_two_whatever_the_order_of_items_and_rows():
    data = lv.datasets.holzinger_swineford()
    one = lv.Model("g =~ x1 + x2 + x3 + x4 + x5 + x6").fit(data)
    two = lv.Model("t =~ x4 + x5 + x6; v =~ x1 + x2 + x3", std_lv=True).fit(data[::-1])
    row = lv.compare(one=one, two=two).loc["one"]
    assert row["df_diff"] == 1
    assert row["chisq_diff"] == pytest.approx(one.measures["chisq"] - two.measures["chisq"])


@pytest.mark.parametrize(
    ("extra", "rows", "estimator", "message"),
    [
        ("x1 ~~ x2; x4 ~~ x5", 301, "ml", "not a restriction"),
        ("x1 ~~ x2", 301, "ml", "not a restriction"),
        ("", 300, "ml", "different rows"),
        ("", 301, "wlsmv", "different estimators"),
        ("g =~ x7", 301, "ml", "different items"),
    ],
)
def test_fits_that_are_not_nested_are_refused(extra, rows, estimator, message):
    data, syntax = lv.datasets.holzinger_swineford(), "g =~ x4 + x5 + x6 + x1 + x2 + x3"
    one = lv.Model(f"{syntax}; x2 ~~ x3").fit(data)
    other = lv.Model(f"{syntax}; {extra}").fit(data[:rows], estimator)
    with pytest.raises(lv.LVError, match=message):
        lv.compare(one, other)


@pytest.mark.parametrize("estimator", ["ml", "wlsmv"])
def test_the_ladder_stops_at_the_rung_that_fails_and_partial_invariance_mends_it(estimator):
    model, data = survey(ITEMS, shift=0.6)
    pvalue = lv.invariance(model, data, estimator=estimator).table["pvalue"]
    assert pvalue["scalar"] < 0.001 < pvalue["metric"]
    partial = lv.invariance(model.replace(group_partial=["a"]), data, estimator=estimator)
    assert partial.table["pvalue"].min() > 0.001


def test_a_scaled_difference_test_does_not_depend_on_an_items_unit():
    model, data = survey([])
    data["w"] = np.random.default_rng(2).uniform(0.3, 2, len(data))
    plain, stretched = (
        lv.invariance(model, data.assign(d=data["d"] * unit), weights="w").table["chisq_diff"]
        for unit in (1, 1e4)
    )
    assert (plain[1:] > 0).all()
    assert_allclose(stretched, plain, rtol=1e-3)
