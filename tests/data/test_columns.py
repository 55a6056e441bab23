"""The order that a user gives to categories outranks a file's codes."""

import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import lvmodels as lv

ORDER = ["never", "sometimes", "often"]


@pytest.fixture
def labelled(survey, tmp_path):
    """A file that codes q1's lowest answer as 3."""
    coded = survey.assign(q1=survey["q1"].map({1: 3, 2: 1, 3: 2}))
    labels = {"q1": {1: "sometimes", 2: "often", 3: "never"}}
    pyreadstat.write_sav(coded, tmp_path / "survey.sav", variable_value_labels=labels)
    return lv.read(tmp_path / "survey.sav")


def reordered(data):
    return data.assign(q1=pd.Categorical(data["q1"], ORDER, ordered=True))


def test_an_ordinal_item_follows_the_users_order_in_new_rows_too(labelled, survey, model, tmp_path):
    fit, expected = model.fit(reordered(labelled)), model.fit(survey).scores()
    fit.save(tmp_path / "fit.lvm", include_data=True)
    for scores in (fit.scores(), fit.scores(labelled), lv.load(tmp_path / "fit.lvm").scores()):
        assert_allclose(scores, expected, atol=1e-8)


def test_renamed_categories_keep_their_order(labelled, survey, model):
    data = reordered(labelled)
    data["q1"] = data["q1"].cat.rename_categories(["low", "middle", "high"])
    assert_allclose(model.fit(data).scores(), model.fit(survey).scores(), atol=1e-8)


def test_a_numeric_item_is_not_fitted_by_codes_that_contradict_its_order(labelled, model):
    with pytest.raises(lv.DataError, match=r"'q1'.*'never': 3.*ordered"):
        model.replace(ordered=False).fit(reordered(labelled))
