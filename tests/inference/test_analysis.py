"""Simulation, summaries, plots, comparisons and DIF tests."""

from dataclasses import replace
from functools import cache
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import lvmodels as lv
from lvmodels.reporting import curves, summary
from lvmodels.scoring.simulate import population

ITEMS = list("abcdeg")
SYNTAX = "f =~ " + " + ".join(ITEMS)


def survey(ordered, shift=0.0, n=800, seed=1):
    """Group y is 0.5 higher in the trait, and finds the first item harder by `shift`."""
    lines = [SYNTAX, "f ~ c(0, 0.5)*1"]
    for item in ITEMS:
        by = shift * (item == "a")
        graded = f"{item} | c(-0.5, {by - 0.5})*t1 + c(0.7, {by + 0.7})*t2"
        lines.append(graded if item in ordered else f"{item} ~ c(0, {-by})*1")
    model = lv.Model("\n".join(lines), ordered=ordered, group="group")
    return model.replace(syntax=SYNTAX), model.simulate({"x": n, "y": n}, seed)


@cache
def agreeableness():
    return lv.grm(lv.datasets.BFI_SCALES["agree"], group="gender").fit(lv.datasets.bfi())


def test_simulated_answers_have_the_moments_that_the_syntax_states():
    model = lv.Model("f =~ a + 0.5*b + c; a ~~ 0.3*b; b ~ 2*1; c | 0.4*t1", ordered=["c"])
    data = model.simulate(100_000, seed=1)
    assert_allclose(data[["a", "b"]].cov(), [[2, 0.8], [0.8, 1.25]], atol=0.03)
    assert_allclose(data.mean(), [0, 2, stats.norm.sf(0.4 / np.sqrt(2))], atol=0.015)


def test_a_fit_simulates_data_like_its_own_and_the_same_for_a_seed():
    fit, real = agreeableness(), lv.datasets.bfi()
    data, items = fit.simulate(28_000, seed=1), list(fit.model.items)
    assert data.equals(fit.simulate(28_000, seed=1))
    assert data["gender"].value_counts().to_dict() == {"female": 18_810, "male": 9190}
    assert_allclose(data[items].mean(), real[items].mean(), atol=0.05)


@pytest.mark.parametrize(
    ("syntax", "n", "message"),
    [
        ("f =~ a + b; a | 1*t1 + 0*t2", 5, "thresholds of 'a' must increase"),
        ("f =~ a + b; f ~~ -1*f", 5, "variance is negative"),
        ("f =~ a + b", 2.5, "whole numbers"),
        ("f =~ a + b", {"x": 5}, "one number"),
    ],
)
def test_an_impossible_population_is_refused(syntax, n, message):
    with pytest.raises(lv.ModelError, match=message):
        lv.Model(syntax, ordered=True).simulate(n)


def test_the_summary_says_what_was_done():
    text = " ".join(agreeableness().summary().split())
    for phrase in (
        "marginal ML, logit link",
        "C2 = ",
        "prior 'pooled'",
        "The fit converged",
        "2,800 of 2,800 used, 91 of them incomplete",
        "A1 ordinal 1 < 2 < 3 < 4 < 5 < 6 theta (reversed)",
        "higher A2, A3, A4, A5 and lower A1",
    ):
        assert phrase in text


def test_groups_are_compared_by_latent_means_which_mean_scores_understate():
    fit = agreeableness()
    male = summary.group_table(fit).loc["theta", "male"]
    row = fit.parameters.query("op == '~1' and free").iloc[0]
    assert_allclose(male[["mean", "mean_se"]], row[["est", "se"]].astype(float), rtol=1e-6)
    assert male["mean"] < male["mean_score"] < 0


def test_a_fit_without_its_rows_still_summarises():
    fit = agreeableness()
    bare = replace(fit, problem=replace(fit.problem, _data=None, _responses=None))
    bare.covariance, bare.measures, bare.residuals = fit.covariance, fit.measures, fit.residuals
    assert "the rows were not saved" in bare.summary()
    assert repr(bare) == repr(fit)
    assert bare.irt_parameters.equals(fit.irt_parameters)


def test_curves_and_information_follow_the_two_parameter_formulas():
    table = pd.DataFrame({"a": [1.5, 0.8], "b": [0.5, -1.0]}, ["p", "q"])
    calibration = lv.from_item_parameters(table)
    chance = curves.item_curves(calibration, "p")[1]
    assert_allclose(chance, special.expit(1.5 * (chance.index - 0.5)))
    assert_allclose(curves.information(calibration, "theta")["p"], 1.5**2 * chance * (1 - chance))


def test_a_numeric_items_information_is_its_squared_loading_over_its_residual_variance():
    calibration = population(lv.Model("f =~ a + 2*b; b ~~ 0.5*b"), 1)
    assert_allclose(curves.information(calibration, "f")["b"], 8.0)


def test_plots_show_labels_as_text_and_leave_pyplot_alone():
    from matplotlib import pyplot

    label, open_before = r"$\nonsense{$", pyplot.get_fignums()
    data = survey(ITEMS[:3], n=150)[1].rename(columns={"a": label})
    data["group"] = data["group"].cat.rename_categories(["_x", label])
    syntax = f"`{label}f` =~ `{label}` + b + c + d"
    fit = lv.Model(syntax, ordered=[label, "b", "c"], group="group").fit(data)
    for figure in (fit.plot_items(), fit.plot_information(), fit.consistency().plot()):
        figure.savefig(BytesIO(), format="svg")  # mathtext would fail on the label
        assert len(figure.legends[0].get_texts()) == 2
    assert pyplot.get_fignums() == open_before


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
