"""We give the numbers that lavaan, mirt and strucchange give."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from reference_cases import case_data, case_ids, fitted

ESTIMATE = {"atol": 0.005, "rtol": 0}
STATISTIC = {"rtol": 0.01, "atol": 1e-6}
LAVAAN_NAMES = {
    "chisq": "chisq",
    "df": "df",
    "baseline_chisq": "baseline.chisq",
    "baseline_df": "baseline.df",
    "cfi": "cfi",
    "tli": "tli",
    "rmsea": "rmsea",
    "rmsea_lower": "rmsea.ci.lower",
    "rmsea_upper": "rmsea.ci.upper",
}


@pytest.mark.parametrize("case_id", case_ids(""))
def test_sample_and_likelihood_agree(case_id):
    case, fit = fitted(case_id)
    expected = case["expected"]
    assert fit.converged and fit.admissible
    assert (fit.measures["n"], fit.measures["npar"]) == (expected["n"], expected["npar"])
    if "loglik" in expected:
        assert fit.measures["loglik"] == pytest.approx(expected["loglik"], abs=0.01)


@pytest.mark.parametrize("case_id", case_ids("cfa"))
def test_parameters_agree_with_lavaan(case_id):
    case, fit = fitted(case_id)
    theirs = pd.DataFrame(case["expected"]["parameters"]).query("op != '~*~'")
    ours = fit.parameters
    ours = ours.assign(group=ours["group"].map((case["group_order"] or [None]).index) + 1)
    both = ours.merge(theirs, on=["lhs", "op", "rhs", "group"], suffixes=("", "_r"))
    assert len(both) == len(ours) == len(theirs)
    assert (both["free"] == both["free_r"]).all()
    assert_allclose(both["est"], both["est_r"], **ESTIMATE)
    assert_allclose(both["std"], both["std.all"], **ESTIMATE)
    assert_allclose(both["se"], both["se_r"], **STATISTIC)


@pytest.mark.parametrize("case_id", case_ids("cfa"))
def test_fit_measures_agree_with_lavaan(case_id):
    case, fit = fitted(case_id)
    theirs = case["expected"]["fit"]
    suffix = ".scaled" if case["estimator"] == "WLSMV" else ""
    expected = {ours: theirs[name + suffix] for ours, name in LAVAAN_NAMES.items()}
    expected |= {name: theirs[name] for name in ("srmr", "aic", "bic") if name in theirs}
    assert fit.measures[list(expected)].to_dict() == pytest.approx(expected, rel=0.01, abs=1e-6)
    assert fit.measures["pvalue"] == pytest.approx(theirs["pvalue" + suffix], abs=1e-3)


@pytest.mark.parametrize("case_id", case_ids("cfa"))
def test_scores_agree_with_lavaan(case_id):
    case, fit = fitted(case_id)
    theirs = case["expected"]["scores"]
    methods = {"regression": "eap", "bartlett": "ml", "ebm": "map"}
    assert methods.keys() & theirs.keys()
    for name in methods.keys() & theirs.keys():
        ours = fit.scores(method=methods[name], prior="group").loc[
            theirs["rows"], theirs["factors"]
        ]
        expected = np.array(theirs[name], dtype=float)
        scored = ~np.isnan(expected).all(axis=0)  # lavaan's Bartlett skips second-order factors
        assert_allclose(ours.loc[:, scored], expected[:, scored], **ESTIMATE)


@pytest.mark.parametrize("case_id", case_ids("irt"))
def test_item_parameters_agree_with_mirt(case_id):
    case, fit = fitted(case_id)
    table = fit.parameters.drop_duplicates(["lhs", "op", "rhs"])
    for item in case["expected"]["item_parameters"]:
        slope = table[(table["op"] == "=~") & (table["rhs"] == item["item"])]
        thresholds = table[(table["op"] == "|") & (table["lhs"] == item["item"])]
        assert_allclose(slope["est"], item["slope"], **ESTIMATE)
        assert_allclose(slope["se"], item["slope_se"], **STATISTIC)
        assert_allclose(-thresholds["est"], item["intercepts"], **ESTIMATE)
        assert_allclose(thresholds["se"], item["intercepts_se"], **STATISTIC)


@pytest.mark.parametrize("case_id", case_ids("irt_mml"))
def test_scores_agree_with_mirt(case_id):
    case, fit = fitted(case_id)
    theirs = case["expected"]["scores"]
    rows = case_data(case).loc[theirs["rows"]]
    assert_allclose(fit.scores(rows), np.c_[theirs["eap"], theirs["eap_sd"]], **ESTIMATE)
    assert_allclose(fit.scores(rows, "map")["F"], theirs["map"], **ESTIMATE)
    if "2pl" in case_id:
        assert_allclose(fit.scores(rows, "wle")["F"], theirs["wle"], **ESTIMATE)


@pytest.mark.parametrize(
    "case_id", ["irt_mml_lsat7_2pl", "irt_mml_verbal_2pl", "irt_mml_bfi_graded"]
)
def test_m2_and_c2_agree_with_mirt(case_id):
    case, fit = fitted(case_id)
    theirs = case["expected"]["fit"]
    ours = fit.measures[["chisq", "df", "pvalue", "rmsea", "rmsea_lower", "rmsea_upper", "srmr"]]
    names = ["statistic", "df", "pvalue", "rmsea", "rmsea.ci.lower", "rmsea.ci.upper", "srmsr"]
    assert fit.measures.name == theirs["type"]
    assert_allclose(ours, [theirs[name] for name in names], **STATISTIC)


@pytest.mark.parametrize("case_id", case_ids("irt_multigroup"))
def test_groups_and_both_priors_agree_with_mirt(case_id):
    case, fit = fitted(case_id)
    focal, theirs = case["expected"]["groups"][1], case["expected"]["scores"]
    trait = fit.parameters.query("lhs == 'F' and op != '=~'")
    trait = trait[trait["group"] == focal["group"]]
    assert_allclose(trait["est"], [focal["variance"], focal["mean"]], **ESTIMATE)
    assert_allclose(trait["se"], [focal["variance_se"], focal["mean_se"]], **STATISTIC)
    for prior, name in (("group", "eap_group_prior"), ("fixed", "eap_standard_prior")):
        ours = fit.scores(prior=prior).loc[theirs["rows"]]
        assert_allclose(ours, np.c_[theirs[name], theirs[f"{name}_sd"]], **ESTIMATE)


@pytest.mark.parametrize("case_id", case_ids("fluctuation"))
def test_stability_agrees_with_strucchange(case_id):
    case, fit = fitted(case_id)
    data = case_data(case)
    for i, test in enumerate(case["tests"]):
        values = data[test["covariate"]]
        if test["levels"]:
            values = pd.Categorical(values, test["levels"], ordered=test["functional"] == "ordL2BB")
        data[f"z{i}"] = values
    names = [f"z{i}" for i in range(len(case["tests"]))]
    ours = fit.model.fit(data).stability(names, small_sample=False)
    for (_, row), theirs in zip(ours.iterrows(), case["expected"]["tests"], strict=True):
        assert row["statistic"] == pytest.approx(theirs["statistic"], rel=0.005)
        if theirs["functional"] == "catL2BB":
            assert row["pvalue"] == pytest.approx(theirs["pvalue"], rel=0.01)
        else:  # strucchange's are simulated, or interpolated from simulations
            assert row["pvalue"] == pytest.approx(theirs["pvalue"], rel=0.15, abs=0.002)
