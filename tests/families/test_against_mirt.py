"""Partial credit and three-parameter items give the numbers that R's mirt gives."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lvmodels as lv

FOLDER = Path(__file__).parents[1] / "reference" / "families"
every_case = pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.json")))


@cache
def fitted(name):
    case = json.loads((FOLDER / f"{name}.json").read_text())
    data, items = getattr(lv.datasets, case["data"])(), [row["item"] for row in case["estimates"]]
    model = getattr(lv, case["family"])(items, equal_slopes=case["equal_slopes"])
    fit = model.fit(data, priors=case["prior"] and {"logit_guess": case["prior"]})
    return case, fit, data.iloc[case["rows"]]


@every_case
def test_the_likelihood_and_item_parameters_agree(name):
    case, fit, _ = fitted(name)
    assert fit.converged and fit.admissible
    assert fit.measures["loglik"] == pytest.approx(case["loglik"], abs=0.01)
    ours = fit.irt_parameters.select_dtypes("number")
    assert_allclose(
        ours.iloc[:, ::2], pd.DataFrame(case["estimates"]).filter(regex="^[abg]"), atol=0.005
    )
    errors = pd.DataFrame(case["errors"]).drop(columns="b1", errors="ignore")  # see the README
    ours = ours.drop(columns="location1_se", errors="ignore").filter(like="_se")
    assert_allclose(ours, errors, rtol=0.01)


@every_case
def test_scores_agree(name):
    case, fit, rows = fitted(name)
    for method in ("eap", "map"):
        assert_allclose(fit.scores(rows, method), case[method], atol=0.005)
    for method in {"ml", "wle"} & case.keys():
        ours = fit.scores(rows, method)["theta"].replace([-np.inf, np.inf], np.nan)
        assert_allclose(ours, np.array(case[method], float), atol=0.005)


@every_case
def test_both_of_mirts_tables_give_its_scores(name):
    case, fit, rows = fitted(name)
    categories = fit.calibration.codebook.categories
    for table, family in ((case["intercepts"], None), (case["estimates"], case["family"])):
        scale = lv.from_item_parameters(pd.DataFrame(table), categories, family=family)
        assert_allclose(scale.scores(rows), case["eap"], atol=0.001)
