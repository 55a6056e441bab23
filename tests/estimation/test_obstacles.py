"""Where no test or standard error is valid there is none, and the fit says why."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lvmodels as lv
from forest import LVForest
from lvmodels.estimation.normal_point import NormalPoint

pytestmark = pytest.mark.filterwarnings("ignore::lvmodels.errors.FitWarning")

FROM_THE_TEST = ["chisq", "pvalue", "rmsea", "rmsea_lower", "rmsea_upper", "cfi", "tli"]


def numbers(rng, n, p=8):
    return pd.DataFrame(rng.normal(size=(n, 1)) + rng.normal(size=(n, p))).add_prefix("y")


def one_factor(data, **options):
    return lv.Model("f =~ " + " + ".join(data.filter(regex="^y")), **options)


def assert_untested(fit, words):
    assert fit.measures[FROM_THE_TEST].isna().all()
    assert words in fit.why_untested
    assert words in " ".join(fit.summary().split())


@pytest.mark.parametrize("estimator", ["ml", "wlsmv"])
@pytest.mark.parametrize("share_missing", [0.0, 0.05])
def test_a_sum_of_items_is_named(estimator, share_missing):
    rng = np.random.default_rng(1)
    data = numbers(rng, 300).assign(y8=lambda d: d["y1"] + d["y4"])
    data = data.mask(rng.random(data.shape) < share_missing)
    assert_untested(one_factor(data).fit(data, estimator), "one of y1, y4, y8 is")


def test_fewer_people_than_items_get_no_test():
    data = numbers(np.random.default_rng(2), 11, p=12)
    assert_untested(one_factor(data).fit(data), "11 people are too few for 12 items")


def test_a_saturated_model_without_a_maximum_gives_no_test_but_fits_still_compare():
    rng = np.random.default_rng(3)
    data = numbers(rng, 40, p=14)
    data = data.mask(rng.random(data.shape) < 0.25)
    model = one_factor(data)
    fit = model.fit(data)
    assert_untested(fit, "no proper maximum")
    equal = model.replace(syntax=model.syntax.replace("y1 ", "1*y1 ")).fit(data)
    assert 0 < lv.compare(free=fit, equal=equal).loc["equal", "pvalue"] < 1


@pytest.mark.parametrize(
    ("estimator", "ordered"), [("ml", False), ("ml", True), ("wlsmv", True), ("wls", True)]
)
def test_weights_that_leave_few_effective_people_give_no_test(estimator, ordered):
    rng = np.random.default_rng(4)
    data = numbers(rng, 1000, p=5).clip(-1, 1).round().assign(w=rng.lognormal(0, 2, 1000))
    model = one_factor(data, ordered=ordered)
    fit = model.fit(data, estimator, weights="w")
    assert_untested(fit, "too few effective people")
    equal = model.replace(syntax=model.syntax.replace("y1", "1*y1"))
    row = lv.compare(free=fit, equal=equal.fit(data, estimator, weights="w")).loc["equal"]
    assert np.isnan(row["pvalue"])
    assert row["why_untested"] == fit.why_untested


def test_the_reason_reaches_saved_files_reports_and_forests(tmp_path):
    rng = np.random.default_rng(5)
    data = numbers(rng, 600, p=5).assign(school=np.arange(600) % 6, age=rng.random(600))
    fit = one_factor(data).fit(data, cluster="school")
    fit.save(tmp_path / "fit.lvm")
    assert_untested(lv.load(tmp_path / "fit.lvm"), "too few effective clusters (6")
    fit.report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text(encoding="utf-8")
    assert "too few effective clusters" in page
    assert "RMSEA" not in page
    forest = LVForest(fit.model, ["age"], n_trees=3, seed=1, progress=False)
    grown = forest.fit(data, cluster="school")
    assert "relevant" not in set(grown.leaves["verdict"])
    grown.save(tmp_path / "forest.lvm")
    assert LVForest.load(tmp_path / "forest.lvm").root.why_untested == fit.why_untested


def test_under_uneven_weights_the_statistic_has_the_mean_of_its_chi_square():
    rng, statistics = np.random.default_rng(6), []
    for _ in range(60):
        data = numbers(rng, 1000, p=12).assign(w=rng.lognormal(0, 1.1, 1000))
        statistics.append(one_factor(data).fit(data, weights="w").solution.test.statistic)
    assert np.nanmean(statistics) == pytest.approx(54, abs=3 * np.sqrt(108 / 60))


def test_weights_count_within_groups_as_in_lavaan_and_between_them_in_the_pooled_prior():
    data = lv.datasets.bfi()
    data["w"] = (1 + np.arange(len(data)) % 4 + 2 * (data["age"] > 30)) * np.where(
        data["gender"] == "male", 5, 1
    )
    model = lv.Model(
        "A =~ A2 + A3 + A4 + A5 + A1", group="gender", group_equal=("loadings", "intercepts")
    )
    data = data.dropna(subset=model.items)
    fit = model.fit(data, weights="w")
    # lavaan 0.7-2, with estimator = "MLR" and sampling.weights = "w"
    assert fit.measures["loglik"] == pytest.approx(-21649.8489, abs=0.01)
    assert_allclose(fit.measures[["chisq", "cfi"]], [83.5368, 0.9499], rtol=0.002)
    shares = data.groupby("gender")["w"].sum() / data["w"].sum()
    assert_allclose(fit.group_sizes / len(data), shares)


def test_factors_that_correlate_perfectly_are_named_and_keep_honest_errors():
    rng, at_the_boundary = np.random.default_rng(7), 0
    model = lv.Model("f =~ y0 + y1 + y2 + y3; g =~ y4 + y5 + y6 + y7", ordered=True)
    for _ in range(6):
        fit = model.fit(numbers(rng, 300).clip(-1, 1).round())
        at_the_boundary += "the factors f and g correlate perfectly" in fit.defects
        assert fit.parameters.query("free")["se"].between(0.04, 1).all()
    assert at_the_boundary


def test_a_singular_information_costs_only_the_errors_that_it_touches(monkeypatch):
    data = numbers(np.random.default_rng(8), 200, p=4)
    fit, information = one_factor(data).fit(data), NormalPoint.information

    def tied(point):
        """The first parameter moves the likelihood exactly as the second does."""
        places = np.r_[1, 1 : len(point.theta)]
        return information(point)[np.ix_(places, places)]

    monkeypatch.setattr(NormalPoint, "information", tied)
    errors = fit.parameters.query("free")["se"]
    assert errors[:2].isna().all()
    assert (errors[2:] > 0.01).all()
    assert "none for f=~y1, f=~y2: the information is singular" in fit.summary()
