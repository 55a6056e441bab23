"""Each way of writing a model gives lavaan's model."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import lvmodels as lv
from lvmodels.spec.writing import written_out

CASES = json.loads((Path(__file__).parents[1] / "reference" / "syntax.json").read_text())


def fitted(case, bfi):
    estimator = "wlsmv" if "ordered" in case["options"] else "ml"
    return lv.Model(case["syntax"], **case["options"]).fit(bfi, estimator)


@pytest.mark.parametrize("name", CASES)
def test_the_test_of_fit_is_lavaans(name, bfi):
    measures = fitted(CASES[name], bfi).measures
    assert measures["df"] == CASES[name]["df"]
    assert measures["chisq"] == pytest.approx(CASES[name]["chisq"], abs=0.005)


@pytest.mark.parametrize("name", [name for name in CASES if "rows" in CASES[name]])
def test_estimates_and_errors_are_lavaans_standardized_and_defined_ones_too(name, bfi):
    table = fitted(CASES[name], bfi).parameters
    for lhs, op, rhs, group, *expected in CASES[name]["rows"]:
        rows = table[(table["lhs"] == lhs) & (table["op"] == op) & (table["rhs"] == rhs)]
        row = rows.iloc[max(group - 1, 0)]
        numbers = row[["est", "se", "std", "std_se"]].astype(float)
        assert_allclose(numbers, expected, atol=3e-4, err_msg=f"{lhs} {op} {rhs}")


@pytest.mark.parametrize("name", CASES)
def test_a_table_written_out_is_the_same_model(name, bfi):
    model = lv.Model(CASES[name]["syntax"], **CASES[name]["options"])
    again = model.replace(syntax=written_out(model.prepare(bfi).layout.table))
    measures = fitted(CASES[name] | {"syntax": again.syntax}, bfi).measures
    assert measures["df"] == CASES[name]["df"]
    assert measures["chisq"] == pytest.approx(CASES[name]["chisq"], abs=0.005)


@pytest.mark.parametrize(("estimate", "prefix"), [("est", ""), ("std", "std_")])
def test_tests_and_intervals_are_walds_and_constants_have_none(estimate, prefix, bfi):
    table = fitted(CASES["effects_coding"], bfi).parameters
    table = table.rename(
        columns={prefix + n: n.upper() for n in ("se", "z", "pvalue", "lower", "upper")}
    )
    constant = table[table["SE"] == 0]
    assert constant["lhs"].tolist() == ["f" if prefix else "mean"]
    assert constant[["Z", "PVALUE"]].isna().all(axis=None)
    assert_allclose(constant[[estimate, "LOWER", "UPPER"]], 1)
    rest = table.drop(constant.index)
    assert_allclose(
        rest["PVALUE"], stats.chi2.sf((rest[estimate] / rest["SE"]) ** 2, 1), atol=1e-12
    )
    assert_allclose(
        rest[["LOWER", "UPPER"]].T, stats.norm.interval(0.95, rest[estimate], rest["SE"])
    )


def test_standardized_errors_under_a_logit_link_are_the_delta_methods(bfi):
    fit = lv.grm(["A2", "A3", "A4"]).fit(bfi)
    loadings = fit.parameters.query("op == '=~'")
    residual = np.pi**2 / 3
    variance = loadings["est"] ** 2 + residual
    assert_allclose(loadings["std"], loadings["est"] / np.sqrt(variance))
    assert_allclose(loadings["std_se"], loadings["se"] * residual / variance**1.5)


def test_the_sparse_products_of_large_fits_give_the_same_table(bfi, monkeypatch):
    dense = fitted(CASES["effects_groups"], bfi).parameters
    monkeypatch.setattr("lvmodels.inference.parameters._DENSE_ROWS", 0)
    assert_frame_equal(fitted(CASES["effects_groups"], bfi).parameters, dense)


def test_guessing_is_the_same_on_any_scale():
    lsat = lv.datasets.lsat7()
    guessing = lv.threepl(list(lsat)).fit(lsat).parameters.query("op == '|' and rhs != 't1'")
    assert len(guessing) == 5
    assert_allclose(guessing[["std", "std_se"]], guessing[["est", "se"]])
