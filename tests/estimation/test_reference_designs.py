"""We give R's numbers for weights, clusters, ordinal groups, two factors and difference tests."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lvmodels as lv

CASES = {
    path.stem: json.loads(path.read_text())
    for path in sorted((Path(__file__).parents[1] / "reference" / "designs").glob("*.json"))
}


def rows_for(model, rows="complete"):
    data = lv.datasets.bfi()
    data["weight"] = 1 + np.arange(len(data)) % 4 + 2 * (data["age"] > 30)
    data["cluster"] = data["age"]
    return data.dropna(subset=model.items) if rows == "complete" else data


@cache
def fitted(name):
    case = CASES[name]
    model = lv.Model(case["model"], **case["options"])
    return model.fit(rows_for(model, case["rows"]), **case["fit_options"])


@pytest.mark.parametrize("name", [name for name in CASES if "parameters" in CASES[name]])
def test_estimates_errors_and_fit_agree_with_lavaan(name):
    case, fit = CASES[name], fitted(name)
    ours = fit.parameters.query("free")
    ours = ours.assign(group=1 + (ours["group"] == "male"))
    both = ours.merge(pd.DataFrame(case["parameters"]), on=["lhs", "op", "rhs", "group"])
    assert len(both) == len(ours) == len(case["parameters"])
    assert_allclose(both["est_x"], both["est_y"], atol=0.005)
    assert_allclose(both["se_x"], both["se_y"], rtol=0.01)
    for measure, theirs in case["measures"].items():
        tolerance = {"abs": 0.01} if measure == "loglik" else {"rel": 0.01}
        assert fit.measures[measure] == pytest.approx(theirs, **tolerance)


@pytest.mark.parametrize("name", ["two_factor_graded", "weights_graded"])
def test_marginal_ml_agrees_with_mirt(name):
    case, fit = CASES[name], fitted(name)
    ours, items = fit.calibration.groups[0], pd.DataFrame(case["items"])
    assert fit.measures["loglik"] == pytest.approx(case["loglik"], abs=0.01)
    assert_allclose(ours.loadings, items.filter(regex=r"^a\d"), atol=0.005)
    assert_allclose(-ours.thresholds, items.filter(regex=r"^d\d"), atol=0.005)
    assert_allclose(ours.factor_cov, case["factor_cov"], atol=0.005)
    columns = [name + end for end in ("", "_se") for name in fit.model.factors]
    assert_allclose(fit.scores()[columns][:20], case["scores"], atol=0.005)


def test_discrimination_and_location_agree_with_mirt():
    data = lv.datasets.lsat7()
    ours = lv.twopl(list(data)).fit(data).irt_parameters
    theirs = pd.DataFrame(CASES["lsat7_irt_parameters"]).T
    assert_allclose(ours[theirs.columns], theirs, rtol=0.002)


def assert_difference(row, name):
    theirs = CASES["differences"][name]
    assert row["df_diff"] == theirs["df_diff"]
    assert row["chisq_diff"] == pytest.approx(theirs["chisq_diff"], rel=0.01)


def test_the_scaled_difference_under_wlsmv_agrees_with_lavaan():
    table = lv.compare(fitted("groups_scalar_wlsmv"), fitted("groups_configural_wlsmv"))
    assert_difference(table.loc["fit 1"], "wlsmv")


def test_the_scaled_difference_under_weights_agrees_with_lavaan():
    model = lv.Model("A =~ A2 + a*A3 + a*A4 + a*A5 + A1")
    equal = model.fit(rows_for(model), weights="weight")
    assert_difference(lv.compare(free=fitted("weights_ml"), equal=equal).loc["equal"], "weights")


def test_the_invariance_ladder_agrees_with_lavaan():
    model = lv.Model("A =~ A2 + A3 + A4 + A5 + A1", group="gender")
    table = lv.invariance(model, rows_for(model)).table
    assert list(table.index) == ["configural", "metric", "scalar", "strict"]
    for rung in ("metric", "scalar"):
        assert_difference(table.loc[rung], rung)
