"""Covariates as they come."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import lvmodels as lv


def flagged(moderated):
    return set(moderated.bias().items.query("flagged")[["item", "covariate"]].itertuples(False))


def test_a_missing_covariate_drops_nobody(moderated, messy):
    assert moderated.scores(prior="group")["f"].isna().tolist() == list(messy.index == 5)
    assert moderated.loglik()[5] == 0
    assert flagged(moderated) == {("q3", "region"), ("q4", "age")}


@pytest.mark.parametrize(
    "make",
    [
        lambda data: 1.0,
        lambda data: "a",
        lambda data: np.nan,
        lambda data: data.index < 2,
        lambda data: data["person"],
        lambda data: data["person"].where(data.index > 40),
        lambda data: data["person"].where(data.index < 40, "capital"),
        lambda data: "p" + (data.index // 3).astype(str),
        lambda data: data["age"] * 12,
        lambda data: data["region"].str.upper(),
        lambda data: data["age"].replace(30.0, np.inf),
    ],
)
def test_a_useless_covariate_is_refused_by_name(model, survey, make):
    with pytest.raises(lv.DataError, match="'odd'"):
        model.moderate(survey.assign(odd=make), ["age", "region", "odd"])


@pytest.mark.parametrize(
    "make",
    [
        lambda age: pd.Timestamp("1950-01-01") + pd.to_timedelta(age * 365, "D"),
        lambda age: age > 50,
        lambda age: (0 * age + 1).where(age > 50),
        lambda age: (age > 50).astype("boolean").mask(age.index % 9 == 0),
        lambda age: (age > 50) * 1.0 + 99 * (age.index == 3),
        lambda age: pd.cut(age, [0, 30, 50, 65, 99]),
        lambda age: age.mask(age.index % 100 == 0, 1e12),
        lambda age: age.where(age > 50).notna().map({True: "old", False: None}),
        lambda age: (age // 5).astype(int).astype(str) + " <b>$x$",
    ],
)
def test_bias_is_found_along_any_kind_of_column(model, survey, make, tmp_path):
    data = survey.assign(x=make(survey["age"]))
    moderated = model.moderate(data, ["x", "region"])
    assert moderated.converged and flagged(moderated) == {("q3", "region"), ("q4", "x")}
    moderated.save(tmp_path / "m.lvm")
    loaded = lv.load(tmp_path / "m.lvm")
    assert_frame_equal(loaded.scores(data), moderated.scores())
    assert "<b>$x" not in loaded._repr_html_()
    assert loaded.plot_effects("x", "q4").axes[0].get_xlabel() == "x"


def test_nearly_equal_covariates_share_the_work(model, survey):
    noisy = survey["age"] + np.random.default_rng(1).normal(0, 1.5, len(survey))
    both = model.moderate(survey.assign(reported=noisy), ["age", "reported", "region"])
    one = model.moderate(survey, ["age", "region"])
    assert both.converged and (both.scores() - one.scores())["f"].std() < 0.03


def test_a_new_level_gets_the_average_as_a_rare_one_does(moderated, messy):
    new, rare = (messy[10:14].assign(region=name) for name in ("north", "Pitcairn"))
    assert_frame_equal(moderated.scores(new, "group"), moderated.scores(rare, "group"))
    with pytest.warns(UserWarning, match="'region'"):
        moderated.scores(messy.assign(region=messy["region"].str.upper()))
    with pytest.raises(lv.DataError, match="'age'"):
        moderated.scores(messy.drop(columns="age"))


def test_shuffled_rows_and_renamed_levels_change_nothing(moderated, messy):
    names = {"east": "z", "süd": "y", "west": "x"}
    other = messy.replace({"region": names}).sample(frac=1, random_state=1)
    again = moderated.single.model.moderate(other, moderated.covariates)
    scores = again.scores(prior="group").sort_index()
    assert_frame_equal(scores, moderated.scores(prior="group"), atol=1e-4)
    numbers = ["naive", "adjusted", "lower", "upper"]
    assert_frame_equal(again.bias().gaps[numbers], moderated.bias().gaps[numbers], atol=1e-4)
