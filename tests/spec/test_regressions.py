"""What regressions may be written, and what their covariates may be."""

import numpy as np
import pandas as pd
import pytest

import lvmodels as lv

TRAIT = "f =~ q1 + q2 + q3 + q4\n"


def test_variables_take_their_roles_from_the_syntax():
    model = lv.Model(TRAIT + "m ~ x; f ~ m + z; y ~ f; f ~~ w")
    assert model.items == ("q1", "q2", "q3", "q4", "m", "y", "w")
    assert model.covariates == ("x", "z")


@pytest.mark.parametrize(
    "syntax, options, message",
    [
        ("f ~ f", {}, "on itself"),
        ("q1 ~ f", {}, "is the loading"),
        ("f ~ age", {"group": "age"}, "both the group"),
        ("f ~ age", {"ordered": ["age"]}, "the covariate 'age'"),
        ("q1 ~ q2", {"ordered": True, "link": "logit"}, "'q2' is"),
        ("a + b ~ f", {"ordered": True, "link": "logit"}, "Final outcomes covary"),
    ],
)
def test_impossible_regressions_are_refused_before_any_data(syntax, options, message):
    with pytest.raises(lv.ModelError, match=message):
        lv.Model(TRAIT + syntax, **options)


def test_outcomes_without_a_normal_residual_may_be_declared_independent(survey):
    data = survey.assign(a=(survey["age"] > 50) * 1, b=(survey["region"] == "east") * 1)
    model = lv.Model(TRAIT + "a + b ~ f; a ~~ 0*b", ordered=True, link="logit")
    assert model.fit(data).converged
    model = lv.Model(TRAIT + "f ~ age; b ~ age; f ~~ 0*b", ordered=True, link="logit")
    assert model.fit(data).parameters.query("op == '~~' and lhs != rhs")["est"].tolist() == [0]


def test_a_nominal_covariate_is_its_dummies(survey):
    dummies = survey.join(pd.get_dummies(survey["region"]) * 1)
    coded = lv.Model(TRAIT + "f ~ region").fit(survey).parameters
    by_hand = lv.Model(TRAIT + "f ~ süd + west").fit(dummies).parameters
    assert coded.query("op == '~'")["rhs"].tolist() == ["region[süd]", "region[west]"]
    np.testing.assert_allclose(coded[["est", "se"]], by_hand[["est", "se"]])
    with pytest.raises(lv.ModelError, match="all levels of 'region'"):
        lv.Model(TRAIT + "f ~ b*region").fit(survey)


@pytest.mark.parametrize(
    "column, message",
    [
        (lambda d: 3.0, "'x' is constant"),
        (lambda d: "a", "'x' is constant"),
        (lambda d: np.nan, "value of 'x'"),
        (lambda d: 2020 - d["age"], "'age' and 'x' are duplicates"),
        (lambda d: "p" + d["person"], "'x'.*ID"),
        (lambda d: "p" + d["person"].where(d.index < 300), "'x' looks like an ID"),
        (lambda d: np.arange(len(d)) + 1, "'x' looks like an ID"),
        (lambda d: pd.Timestamp(2020, 1, 1), "'x' holds dates"),
        (lambda d: d["age"].replace(50, np.inf), "'x' is inf"),
    ],
)
def test_a_useless_covariate_is_named(column, message, survey):
    with pytest.raises(lv.DataError, match=message):
        lv.Model(TRAIT + "f ~ age + x").fit(survey.assign(x=column))


def test_a_covariate_that_is_constant_in_a_group_is_named_with_it(survey):
    data = survey.assign(x=survey["age"].where(survey["region"] != "west", 20))
    with pytest.raises(lv.DataError, match="'x' is constant in the group 'west'"):
        lv.Model(TRAIT + "f ~ x", group="region").fit(data)


def test_missing_covariates_leave_rows_out_and_say_so(survey):
    survey.loc[10:39, "age"] = np.nan
    with pytest.warns(lv.FitWarning, match=r"30 row.*missing covariate \(age\)"):
        fit = lv.Model(TRAIT + "f ~ age").fit(survey)
    assert "30 left out for a missing covariate" in " ".join(fit.summary().split())
    assert fit.loglik().isna().sum() == 30
    assert lv.Model(TRAIT + "f ~ age; age ~~ age").fit(survey).measures["n"] == len(survey)


def test_regressions_are_equal_across_groups_on_request_and_outcomes_are_free_by_default(survey):
    data = survey.assign(old=np.where(survey["age"] > 50, "yes", "no"))

    def n_distinct(name, **options):
        table = lv.Model(TRAIT + "f ~ region; age ~ f", group="old", **options).fit(data).parameters
        return table["est"][table["lhs"] + table["op"] + table["rhs"] == name].nunique()

    equal = ["loadings", "regressions"]
    assert n_distinct("age~1") == n_distinct("f~region[west]") == 2
    assert n_distinct("f~region[west]", group_equal=equal) == 1
    assert n_distinct("f~region[west]", group_equal=equal, group_partial=["f ~ region"]) == 2
